"""`colonnade forget`."""

from pathlib import Path
from typing import Annotated

import typer

from colonnade.commands.operator import require_owner, user_name
from colonnade_common.errors import ConfigError


def forget(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The client's --out folder.")],
    parts: Annotated[
        list[str],
        typer.Argument(metavar="ID", help="As the site's table has it. For an ID of several columns, one value each."),
    ],
) -> None:
    """Remove a person from a site's locked copies and counts, and list the models that may have learned from them."""
    from colonnade.studies import register_in
    from colonnade_client.site import forgetting
    from colonnade_common.jobs.wording import amount

    register = register_in(folder)
    if any("clients" in entry for entry in register.ledger.entries("offer")):
        raise ConfigError(f"{folder} has the server's ledger. Name a client's --out folder.")
    require_owner(register.ledger.path)
    found = forgetting.forget(register, parts, by=user_name())
    removed = [f'the locked copy of the study "{name}"' for name in found.studies]
    removed += [f"the counts of {amount(found.online_scores, 'score')} online"] * bool(found.online_scores)
    removed += map(str, found.lists)
    if removed:
        print("Removed that person from:", *removed, sep="\n  ")
    else:
        print("No locked copy, count or list of scores here has that ID.")
    if found.models:
        print("\nThese models stay as they are. To stop scoring with one: colonnade models DIR --retire JOB")
    for model in found.models:
        held = "the site held the person" if model.is_certain else "the site may have held the person"
        print(f"  {model.job[:8]}  {model.day}  {model.study or '–'}: {held}{' (retired)' * model.is_retired}")
    print("\nRemove the person from the site's own `data` and `predict_data` too, and from backups of this folder.")
