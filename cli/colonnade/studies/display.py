"""Proposals and the list of studies, at the console."""

import shutil
import textwrap
from collections.abc import Iterator

from colonnade_common.jobs.register import TRAINING, Filed, StudyRecord
from colonnade_common.jobs.wording import Text, amount

_WIDEST = 110


def changes(text: Text, before: Text | None) -> dict[str, list[tuple[str, str]]]:
    """Return each line with its mark. In a revision, + marks what is new beside `before`, and − what it replaces."""
    marked = {}
    for heading in dict.fromkeys([*text, *(before or ())]):
        now, earlier = text.get(heading, []), (before or text).get(heading, [])
        marked[heading] = [("−", line) for line in earlier if line not in now]
        marked[heading] += [(" " if line in earlier else "+", line) for line in now]
    return marked


def lines(text: Text, before: Text | None = None) -> Iterator[str]:
    width = max(min(shutil.get_terminal_size((_WIDEST, 0)).columns, _WIDEST), 40)
    for heading, marked in changes(text, before).items():
        yield f"  {heading}"
        for mark, line in marked:
            yield from textwrap.wrap(
                line, width, initial_indent=f"  {mark}   ", subsequent_indent=" " * 8, break_on_hyphens=False
            )


def overview(record: StudyRecord) -> dict[str, str]:
    """Its row in the list of studies."""
    latest = {filed.terms.model_job: filed.terms for filed in record.approvals if _was_asked(filed)}
    training = latest.get(TRAINING)
    waiting = [f"scoring with {job[:8]}" if job else "training" for job in record.undecided]
    bits = (f"{count:,.0f} to {party}" for party, count in record.bits_used.items())
    models = sum(job != TRAINING and record.in_force(job) is not None for job in record.approved)
    state = f"ended, withdrawn {record.withdrawn[:10]}" if record.withdrawn else record.state
    return {
        "Study": record.name,
        "State": f'{state} by "all"' if state == "approved" and not latest else state,
        "Until": str(max((terms.until for job, terms in latest.items() if job in record.approved), default="–")),
        "Jobs": f"{record.jobs_used:,}" + (f" of {training.jobs:,}" if training else ""),
        "Bits": ", ".join(bits) or "0",
        "Scoring": amount(models, "model") if models else "–",
        "Waiting": ", ".join(waiting) or "–",
    }


def _was_asked(filed: Filed) -> bool:
    """The server also files terms that every client's policy took unasked. Those set no limit."""
    return "approvals" not in filed.entry or any(filed.entry["approvals"].values())
