"""`colonnade studies`."""

from colonnade.commands.options import PartyFolder


def studies(folder: PartyFolder) -> None:
    """List a party's studies: pending, approved or ended, with the jobs and bits that each has used."""
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    from colonnade.studies import register_in
    from colonnade.studies.display import overview

    if not (rows := [overview(record) for record in register_in(folder).studies().values()]):
        return print("No study has been proposed here.")
    name, *others = rows[0]  # a name stays whole, to be copied
    table = Table(Column(name, no_wrap=True), *others, box=box.SIMPLE_HEAD)
    for row in rows:
        table.add_row(*row.values())
    return Console(markup=False, highlight=False, emoji=False).print(table)
