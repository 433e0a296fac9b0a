"""Terms in words that a data-protection officer can sign."""

from collections.abc import Iterator

from colonnade_common.jobs.showing import Role, Showing
from colonnade_common.jobs.terms import Terms
from colonnade_common.models.spec import STOP

# Under each heading, one or more sentences.
Text = dict[str, list[str]]

_ROLES: dict[Role, str] = {"server": "The server", "client": "Each client", "helper": "The helper"}
_IN_LINKAGE: dict[Role, str] = {
    "server": "How many links are in doubt, and rounded weights that say how often linked people's fields agree",
    "helper": "For two rows that agree in several fields, how the others compare, but no value; and how often fields "
    "agree within each table",
}
_VERSION_DIGITS = 8


def in_words(terms: Terms) -> Text:
    text = {
        "Asked by": [terms.asked_by],
        "Purpose": [terms.purpose or "None was given."],
        "Clients": [", ".join(terms.parties)],
        "Outcome": [f"{terms.outcome} ({terms.task})"],
        "Linked by": [f"People are matched by these fields, and by no ID: {', '.join(terms.link)}"] * bool(terms.link),
        **(_scoring(terms) if terms.model_job else _training(terms)),
        **{f"{title} may be shown": list(_shown(terms, role, terms.shown[role])) for role, title in _ROLES.items()},
    }
    return {heading: [printable(line) for line in lines] for heading, lines in text.items() if lines}


def amount(number: float, noun: str) -> str:
    return f"{number:,.0f} {noun}{'s' * (round(number) != 1)}"


def _training(terms: Terms) -> Text:
    return {
        "The server's list": [
            f"{amount(terms.rows, 'ID')}, with {amount(terms.columns, 'column')} beside the outcome",
            *(
                f"Its rows have dates from {first} to {last}, the study's years. No client is told a row's date"
                for first, last in filter(None, [terms.years])
            ),
            *[f"Code of its table, which changes with any cell: {terms.table[:_VERSION_DIGITS]}"] * bool(terms.table),
            *[f"Code of its split into training and test rows: {terms.split[:_VERSION_DIGITS]}"] * bool(terms.split),
        ],
        "Analysis": terms.asks,
        "Allows": [f"{amount(terms.jobs, 'job')} until {terms.until}. Scoring needs an approval of its own."],
        "Protection": [
            "Open jobs, which send values about every row in the clear. No limit in bits holds for them."
            if terms.is_open
            else "Sealed jobs, on secret shares. They open nothing about a row."
        ],
    }


def _scoring(terms: Terms) -> Text:
    return {
        "Model": [f"{terms.model}, trained in job {terms.model_job[:_VERSION_DIGITS]}{', open' * terms.is_open}"],
        "Allows": [
            f"{amount(terms.scores_a_day, 'ID')} tried a day, found or not, in batches and online, until {terms.until}",
            f"Up to {amount(terms.reasons, 'reason')} for a score" if terms.reasons else "No reasons for a score",
        ],
    }


def _shown(terms: Terms, role: Role, showing: Showing) -> Iterator[str]:
    if role == "server":
        yield "Which of the IDs that it tries are held" if terms.model_job else "Which IDs on its list are held"
    elif role == "helper":
        yield "How many IDs each party has, and how many match"
        if terms.years:
            yield "For a client with events, the period of each of the cohort's rows, but not whose row it is"
    elif terms.model_job:
        yield "Which of its people are scored"
    else:
        yield "Who is in the cohort" if terms.show_cohort else "How many rows the cohort has, but not who is in it"
    if terms.link and role in _IN_LINKAGE:
        yield _IN_LINKAGE[role]
    yield "The job's settings, and its numbers of rows and columns"
    for words in (words for words in showing.kinds if terms.decisions or words != STOP.words):
        most = f": at most {amount(terms.decisions, 'bit')} over all fits" * (words == STOP.words)
        words = words.replace("its own", "the server's own") if role == "server" else words
        yield words[0].upper() + words[1:] + most
    if showing.bits and role == "server":
        yield (
            f"Beside decisions, the server and the other clients together: at most {amount(showing.bits, 'bit')} over "
            f"the study, and {showing.bits / max(terms.rows, 1):.3g} for each person in the cohort whom the site holds"
        )
    elif showing.bits is not None:
        most = f"at most {amount(showing.bits, 'bit')}" if showing.bits else "no figure"
        yield f"Beside decisions, {most} over the study"


def printable(text: str) -> str:
    """Keep a user's text from starting a line of its own, or from acting as a terminal's escape sequence."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)
