"""Installing a peer from PyPI, and running its parties as processes on loopback."""

import json
import os
import socket
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

_ENVIRONMENTS = Path(__file__).parents[2] / ".peers"
_PROGRAMS = Path(__file__).parent / "programs"
_APART = "unshare", "--net", "--map-root-user", "sh", "-c", 'ip link set lo up && exec "$@"', "--"
_QUIET = {"FLWR_TELEMETRY_ENABLED": "0", "FLWR_DISABLE_UPDATE_CHECK": "1", "DO_NOT_TRACK": "1"}


def install(name: str, *requirements: str, base: str = sys.executable) -> Path:
    """Return the Python of .peers/`name`, which is made from the interpreter `base` on first use."""
    folder = _ENVIRONMENTS / name
    python, receipt, wanted = folder / "bin" / "python", folder / "requirements.txt", "\n".join(requirements)
    if not receipt.exists() or receipt.read_text() != wanted:
        print(f"Installing {', '.join(requirements)} into {folder}", file=sys.stderr)
        subprocess.run([base, "-m", "venv", folder], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", *requirements], stdout=sys.stderr, check=True)
        receipt.write_text(wanted)
    return python


def free_addresses(count: int) -> list[str]:
    listeners = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    addresses = [f"127.0.0.1:{listener.getsockname()[1]}" for listener in listeners]
    for listener in listeners:
        listener.close()
    return addresses


def run_parties(
    python: Path, program: str, parties: Sequence[dict[str, Any]], *, timeout: float = 600, apart: bool = False
) -> list[Any]:
    """Run programs/`program` once for each party, all at once, and return what each left in result.json.

    With `apart`, each has a network namespace of its own, with nothing but loopback, and no spinning threads.
    """
    # A proxy would capture even loopback.
    inherited = {key: value for key, value in os.environ.items() if not key.lower().endswith("_proxy")}

    def run(party: dict[str, Any]) -> Any:
        with tempfile.TemporaryDirectory() as folder:
            command = [str(python), str(_PROGRAMS / program), json.dumps(party)]
            environment = inherited | _QUIET | {"FLWR_HOME": folder}
            if apart:
                command, environment = [*_APART, *command], environment | {"OMP_THREAD_LIMIT": "1"}
            done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=timeout)
            if done.returncode:
                raise RuntimeError(f"{program} failed:\n{done.stderr[-3000:]}")
            return json.loads(Path(folder, "result.json").read_bytes())

    with ThreadPoolExecutor(len(parties)) as pool:
        return list(pool.map(run, parties))
