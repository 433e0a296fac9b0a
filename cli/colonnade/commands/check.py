"""`colonnade check`."""

import logging
import shutil
import textwrap
from collections import Counter
from typing import Annotated

import typer

from colonnade.commands.options import Assignments, ConfigFile

_COLOURS = {"ok": "green", "warning": "yellow", "fault": "red"}
_LABEL_WIDTH = 9
_FOR_SCORING = (".predict_data", ".accept_drift")


def check(
    file: ConfigFile,
    name: Annotated[
        str | None, typer.Option("--name", metavar="NAME", help="The party to check, if the file describes several.")
    ] = None,
    assignments: Assignments = None,
    insecure: Annotated[bool, typer.Option("--insecure", help="Check a party that runs without TLS.")] = False,
) -> None:
    """Find every fault in settings, data, certificates and reachability, and say what others can learn."""
    from colonnade.checks import check_party, exposure
    from colonnade.checks.settings import parties_of, salvage
    from colonnade_common.config.links import HELPER, SERVER
    from colonnade_common.errors import ConfigError
    from colonnade_common.federation.idle import describe_idle
    from colonnade_common.federation.loading import override, parse_assignments, read_document

    logging.getLogger("colonnade_server").setLevel(logging.ERROR)  # its notes come back as findings
    config, faults = salvage(override(read_document(file), settings := parse_assignments(assignments or [])), file)
    tally = Counter(fault.level for fault in faults)
    for fault in faults:
        _show(fault.level, fault.text)
    parties = parties_of(config, name) if config else []
    trial = len(parties) > 1
    if config and not faults and SERVER in parties:
        # `check` reads the table to score too.
        for_training = {key: value for key, value in settings.items() if not key.endswith(_FOR_SCORING)}
        for note in describe_idle(config, for_training, trial=trial):
            tally["warning"] += 1
            _show("warning", note)
    for party in parties:
        assert config is not None
        typer.secho(party, bold=True)
        proposal = None
        for finding in check_party(config, party, trial=trial, insecure=insecure):
            tally[finding.level] += 1
            _show(finding.level, finding.text)
            proposal = finding.proposal or proposal
        # With a faulty key left out, this could describe a policy that the site never meant.
        if party != HELPER and not faults:
            helped = config.helper.enabled if trial else config.helper_address is not None
            typer.secho(f"\nWhat others can learn from {party}", bold=True)
            lines = exposure.at_server(config, helped) if party == SERVER else exposure.at_client(config, party, helped)
            for line in lines:
                _show("-", line, width=2)
        if proposal and not faults:
            from colonnade.studies import display

            typer.secho(f'\nWhat each site would be asked to approve, as the study "{proposal[0]}"', bold=True)
            typer.echo("\n".join(display.lines(proposal[1])))
        typer.echo()
    if set(parties) - {HELPER} and not faults:
        from colonnade.checks.study import PROMISE

        typer.secho("The promise, with default settings and whatever table and config another party brings", bold=True)
        for line in PROMISE:
            _show("-", line, width=2)
        typer.echo()
    if trial:
        typer.echo("This file describes several parties, as for `colonnade run`. To check one's keys, give --name.")
    counts = [f"{tally[level] or 'no'} {level}{'s' * (tally[level] != 1)}" for level in ("fault", "warning")]
    typer.echo(f"Found {' and '.join(counts)}.")
    if tally["fault"]:
        raise typer.Exit(ConfigError.exit_status)


def _show(label: str, text: str, *, width: int = _LABEL_WIDTH) -> None:
    room = shutil.get_terminal_size(fallback=(10_000, 0)).columns - width - 2  # in a pipe, one line a finding
    lines = textwrap.wrap(text, max(room, 40), break_long_words=False, break_on_hyphens=False)
    typer.echo(f"  {typer.style(label.ljust(width), fg=_COLOURS.get(label))}" + f"\n  {' ' * width}".join(lines))
