"""`colonnade audit`."""

from colonnade.commands.options import PartyFolder


def audit(folder: PartyFolder) -> None:
    """Write audit.html: every study, approval, job, figure shown and score in a party's ledger."""
    from colonnade.studies import register_in
    from colonnade.studies.audit import write_audit

    print(f"Wrote {' and '.join(map(str, write_audit(register_in(folder))))}.")
