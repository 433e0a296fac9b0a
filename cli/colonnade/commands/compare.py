"""`colonnade compare`."""

from pathlib import Path
from typing import Annotated

import typer


def compare(
    folders: Annotated[
        list[Path],
        typer.Argument(metavar="DIR...", help="The --out folders of finished runs.", show_default=False),
    ],
) -> None:
    """Show runs side by side: the settings that differ, metrics, seconds and bytes."""
    from rich.console import Console

    from colonnade.comparison import print_comparison

    print_comparison(folders, Console())
