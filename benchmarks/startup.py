"""`colonnade demo` from start to end, beside importing torch and scikit-learn."""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.federations import print_heading, print_row

REPEATS = 3


def seconds(*command: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
        return time.perf_counter() - start


def main() -> None:
    colonnade = str(Path(sys.executable).with_name("colonnade"))
    commands = {
        'python -c "import torch, sklearn"': (sys.executable, "-c", "import torch, sklearn"),
        "colonnade demo": (colonnade, "demo"),
        "colonnade --help": (colonnade, "--help"),
    }
    times = {name: statistics.median(seconds(*command) for _ in range(REPEATS)) for name, command in commands.items()}
    print_heading("Command", "Seconds", "× the imports")
    for name, taken in times.items():
        print_row([f"`{name}`", f"{taken:.2f}", f"{taken / next(iter(times.values())):.2f}"])


if __name__ == "__main__":
    main()
