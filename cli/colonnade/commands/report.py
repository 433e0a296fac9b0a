"""`colonnade report`."""

from pathlib import Path
from typing import Annotated

import typer


def report(
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", help="The --out folder of a finished run.", show_default=False)
    ],
) -> None:
    """Write a finished run's report.html again."""
    from colonnade.report import write_report
    from colonnade.runs import server_folder

    print(f"Wrote {write_report(server_folder(folder))}.")
