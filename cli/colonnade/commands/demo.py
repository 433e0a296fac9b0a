"""`colonnade demo`."""

import time
from pathlib import Path
from typing import Annotated

import typer

from colonnade.commands.options import Open
from colonnade.commands.run import run


def demo(
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Where to write. By default a new folder in runs/.")
    ] = None,
    files_only: Annotated[
        bool, typer.Option("--files-only", help="Write the tables and federation.toml, and stop.")
    ] = False,
    open_job: Open = False,
) -> None:
    """Train a whole federation on the Wisconsin breast cancer data."""
    from colonnade.demo import write_demo

    out = out or Path("runs") / time.strftime("demo-%Y%m%d-%H%M%S")
    file = write_demo(out, open_job=open_job)
    print(
        f"Wrote {file}: a hospital holds the diagnoses, and two laboratories hold most of the measurements.", flush=True
    )
    if not files_only:
        run(file, out)
