"""One spelling for each class of a label column, and a refusal of what may be a class or a fault."""

import difflib
import re
from collections import Counter
from dataclasses import dataclass

import polars as pl

from colonnade_common.config.table import FormatSettings
from colonnade_common.data.tables.cells import (
    blank,
    count,
    describe_merged,
    gist,
    missing_words,
    quote,
    quote_some,
    remedy,
    respellings,
)
from colonnade_common.errors import DataError
from colonnade_common.tasks import TaskName
from colonnade_common.tasks.task import Task

MAX_CLASSES = 100
MAX_CLASS_CODES = 10  # more whole numbers than this can be a quantity
# The negative class, then the positive.
SELF_EVIDENT = (("0", "1"), ("false", "true"), ("no", "yes"), ("n", "y"))
_SAME_ANSWER = {"n": "no", "y": "yes"}
_NO_ANSWER = ("unknown", "missing", "-", "–", "—")


@dataclass(frozen=True)
class LabelSettings:
    """`section` is "server", or None when the settings are command-line options."""

    task: Task | None
    form: FormatSettings
    section: str | None

    def task_setting(self, task: TaskName) -> str:
        return f'set job.task = "{task}"' if self.section else f"pass --task {task}"

    def missing_setting(self, name: str, word: str) -> str:
        option = f"--missing-in {quote(f'{name}={word}')}"
        return remedy(self.section, f"format.missing_in.{quote(name)}", f"[{quote(word)}]", option)

    @property
    def is_survival(self) -> bool:
        return self.task is not None and self.task.measured == "time"

    def keeping(self, word: str) -> str:
        """Say how to confirm that a doubtful `word` is a label."""
        if not self.is_survival:
            return f"If it is a class of its own, {self.task_setting('multiclass')}."
        setting = remedy(self.section, "format.not_missing", f"[{quote(word)}]", f"--not-missing {quote(word)}")
        return f"If it is a status of its own, {setting}."


def plain(word: str) -> str:
    return re.sub(r"[.,]0+$", "", word.lower())


def answer(word: str) -> str:
    """Return "1" for any way to say yes, "0" for no, and otherwise `word`."""
    return next((str(pair.index(plain(word))) for pair in SELF_EVIDENT if plain(word) in pair), word)


def find_class(classes: list[str], wanted: str) -> int | None:
    for spell in str, plain, answer, gist:
        if (spelt := list(map(spell, classes))).count(spell(wanted)) == 1:
            return spelt.index(spell(wanted))
    return None


def settle(text: pl.Series, numbers: pl.Series, settings: LabelSettings, notes: list[str]) -> pl.Series:
    """Return `text` with null where it is no label, and each class in one spelling. `numbers` has its values."""
    name, text = text.name, text.str.normalize("NFC")
    words = Counter(text.filter(numbers.is_null()).drop_nulls())
    gaps = set(words).intersection(missing_words(settings.form, among_numbers=True))
    if set(words) - gaps or numbers.drop_nulls().n_unique() < 2:
        gaps &= {".", ".."}  # among words, the others can be answers
    if gaps:
        rows = sum(words.pop(word) for word in gaps)
        notes.append(f"Took {quote_some(sorted(gaps))} as no label in {quote(name)} ({count(rows, 'row')}).")
        text = blank(text, list(gaps))
    text = _by_value(text, numbers)
    if not words or text.n_unique() > 2 * MAX_CLASSES:
        return text
    counts = Counter(text.drop_nulls())
    merged, doubtful = _one_spelling(counts, settings)
    if merged:
        notes.append(f"Read {describe_merged(merged)} in the label {quote(name)}.")
        text = text.replace(merged)
    # Among many numbers, a word is a fault in a quantity, and `Labels.targets` reports it.
    if (
        (settings.task is None or settings.is_survival)
        and len(counts := Counter(text.drop_nulls())) > 2
        and len(counts) - len(words) <= MAX_CLASS_CODES
    ):
        _refuse_doubtful(name, counts, set(words), doubtful, settings)
    return text


def _by_value(text: pl.Series, numbers: pl.Series) -> pl.Series:
    """Give each number its shortest spelling, so that `1.0` is the class `1`."""
    if numbers.n_unique() > 2 * MAX_CLASSES:
        return text
    cell = pl.col("text")
    shortest = cell.sort_by(cell.str.len_bytes(), cell).first().over("number")
    frame = pl.DataFrame({"text": text, "number": numbers})
    return frame.select(pl.when(pl.col("number").is_null()).then(cell).otherwise(shortest)).to_series().alias(text.name)


def _one_spelling(counts: Counter[str], settings: LabelSettings) -> tuple[dict[str, str], list[tuple[str, str]]]:
    """Return the usual spelling of the rarer ones, and the pairs that may be one class or two."""
    answers = {
        word: _SAME_ANSWER.get(plain(word), plain(word))
        for word in sorted(counts, key=lambda word: (-counts[word], word))
    }
    pairs = [pair for pair in SELF_EVIDENT if set(pair) <= set(answers.values())]
    # A lone "N" beside 0 and 1 could mean "not assessed".
    if sum(map(len, pairs)) == len(set(answers.values())):
        sides = {word: any(answer == pair[1] for pair in pairs) for word, answer in answers.items()}
        commonest = {side: word for word, side in reversed(sides.items())}
        return {word: commonest[side] for word, side in sides.items() if word != commonest[side]}, []
    merged, doubtful = respellings(counts)
    if settings.task and settings.task.labels_are == "two classes" and len(counts) - len(merged) > 2:
        return merged | {rare: usual for usual, rare in doubtful}, []
    return merged, doubtful


def _refuse_doubtful(
    name: str, counts: Counter[str], words: set[str], doubtful: list[tuple[str, str]], settings: LabelSettings
) -> None:
    found = f"the label {quote(name)} has"
    ordered = [word for word, _ in counts.most_common()]
    rare = [
        word for word in ordered[2:] if counts[word] < counts.total() / 20 and word not in settings.form.not_missing
    ]
    misspelt = [
        (near[0], word)
        for word in rare
        if word in words and (near := difflib.get_close_matches(word, ordered[:2], 1, 0.8))
    ]
    if unclear := doubtful or (misspelt if len(misspelt) == len(counts) - 2 else []):
        usual, word = unclear[0]
        raise DataError(
            f"{found} {quote(word)} ({count(counts[word], 'row')}) beside {quote(usual)}. "
            f"If they mean the same, spell them alike. {settings.keeping(word)}"
        )
    coded = [word for word in counts if word not in words]
    answered = [word for word in counts if any(plain(word) in pair for pair in SELF_EVIDENT)]
    # Among codes or among yes and no, a word may be a note in place of an answer.
    usual_classes = coded if len(coded) >= 2 else answered if len(answered) >= 2 else []
    mostly = sum(map(counts.__getitem__, usual_classes)) > counts.total() / 2
    strays = [
        word
        for word in ordered
        if word in words and word not in settings.form.not_missing
        if (word.lower() in _NO_ANSWER and "+" not in counts)
        or (mostly and word not in usual_classes and not re.search(r"\d", word) and (coded or word.lower() == "none"))
    ]
    if strays:
        others = [word for word in sorted(counts) if word not in strays]
        raise DataError(
            f"{found} {quote(strays[0])} ({count(counts[strays[0]], 'row')}) beside {quote_some(others, 4)}. "
            f"If it means no label, {settings.missing_setting(name, strays[0])}. {settings.keeping(strays[0])}"
        )
