"""`colonnade approve`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from colonnade.commands.operator import require_owner, user_name
from colonnade_common.errors import ConfigError, PolicyError

if TYPE_CHECKING:
    from colonnade_client.site.approval import Review

_DIGEST_DIGITS = 16


def approve(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The client's --out folder.")],
    name: Annotated[str, typer.Argument(metavar="NAME", help="The study, as `colonnade studies` lists it.")],
    yes: Annotated[bool, typer.Option("--yes", help="Ask no question.")] = False,
    digest: Annotated[
        str | None,
        typer.Option(metavar="HEX", help="Approve only the text with this digest, such as one that was signed."),
    ] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Approve a model although its scores could give people's rows away.")
    ] = False,
    decline: Annotated[
        str | None, typer.Option(metavar="REASON", help="Refuse what is pending, and tell the server why.")
    ] = None,
    withdraw: Annotated[
        bool, typer.Option("--withdraw", help="End the study, even a running job, and delete its locked copy.")
    ] = False,
) -> None:
    """Show what is pending under a study's name, and approve it."""
    from colonnade.studies import register_in
    from colonnade_client.site import approval

    register = register_in(folder)
    longer = [own.name for own in register.studies().values() if own.undecided and own.name.startswith(f"{name}-")]
    if name not in register.studies() and len(longer) == 1:
        [name] = longer
    if not (record := register.studies().get(name)):
        known = ", ".join(register.studies()) or "none"
        raise ConfigError(f'there is no study "{name}" under {folder}. Its studies are: {known}.')
    if any("party" not in filed.entry for filed in record.pending.values()) or any(
        "approvals" in filed.entry for filed in record.approvals
    ):
        raise ConfigError(f"{folder} has the server's ledger. Each client's site approves, in its own --out folder.")
    require_owner(register.ledger.path)
    if withdraw:
        if not record.withdrawn or record.pending:
            approval.withdraw(register, name, by=user_name())
        return print(f'The study "{name}" has ended here. Its jobs and its scoring stop, and no locked copy is left.')
    if not record.pending:
        raise ConfigError(f'nothing is pending under "{name}", which is {record.state}. The server\'s job proposes it.')
    decided = 0
    for filed in list(record.pending.values()):
        review = approval.Review.of(register, record, filed)
        _show(review, withdrawn=record.withdrawn)
        if declined := record.declined.get(filed.digest):
            print(f"This site declined it on {declined['time'][:10]}.")
        if digest and review.digest[:_DIGEST_DIGITS] != digest.lower()[:_DIGEST_DIGITS]:
            print(f"Not approved: this is not the text with the digest {digest}.\n")
        elif decline is not None:
            review.decline(register, by=user_name(), reason=decline)
            decided += 1
            print("Declined. A job that is waiting fails with that reason.\n")
        elif review.needs_force and not force:
            print("Not approved: so many equations could give people's rows away. To accept that, add --force.\n")
        elif yes or typer.confirm("Approve this?"):
            review.approve(register, by=user_name())
            decided += 1
            print("Approved. A job that is waiting starts now.\n")
        else:
            print("Not approved. It stays pending, unless you refuse it with --decline or --withdraw.\n")
    if not decided or (not digest and register.study(name).undecided):
        raise typer.Exit(PolicyError.exit_status)
    return None


def _show(review: "Review", *, withdrawn: str | None) -> None:
    from colonnade.studies.display import lines

    what = (
        "scoring with a model" if review.terms.model_job else "judging a model" if review.terms.judged else "training"
    )
    typer.secho(f'Study "{review.name}": {"a revision of" if review.before else "a proposal for"} {what}', bold=True)
    if withdrawn:
        print(f"This site withdrew from it on {withdrawn[:10]}.")
    if review.before:
        print("+ marks what is new since the last approval, and − what it replaces.")
    print(
        "",
        *lines(review.text, review.before),
        "",
        f"  Digest of this text: {review.digest[:_DIGEST_DIGITS]}",
        "",
        sep="\n",
    )
