"""Cells as text: trimming, spellings that mean the same, and showing them in messages.

A Polars call costs as much as thousands of cells, so columns are stacked end to end and handled as one.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence

import polars as pl

from colonnade_common.config.table import FormatSettings
from colonnade_common.data.tables.yes_no import yes_no_spellings
from colonnade_common.errors import quote as quote
from colonnade_common.errors import quote_some as quote_some

_MISSING = {
    *("", "?", "--", "NA", "na", "N/A", "n/a", "N/a", "N.A.", "n.a.", "<NA>", "NaN", "nan", "NAN", "NaT"),
    *("NULL", "null", "Null", "\\N", "#N/A", "#NA", "#NULL!", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!"),
}
# Among words these can be answers ("none", "-" beside "+"). Among numbers and dates they cannot.
_NO_MEASUREMENT = {
    *("-", "–", "—", ".", "..", "0000-00-00", "0000-00-00 00:00:00"),
    *(case(word) for word in ("none", "missing", "unknown") for case in (str.lower, str.title, str.upper)),
}
_NUMBER = re.compile(r"[-+]?\d+(?:[.,]\d+)?(?:[eE][-+]?\d+)?")
_CODE = re.compile(rf"(?![-+]?\d+[.,]\d{{3}}$){_NUMBER.pattern}")  # 9,999 could be either of two numbers
SPACES = " \t\r\n\x00\x1a\u00a0\u2007\u2009\u200b\u202f\u3000\ufeff"


def missing_words(form: FormatSettings, *, among_numbers: bool = False) -> list[str]:
    """Return the spellings that are missing in every column. Codes such as -1 are not: they depend on the column."""
    usual = _MISSING | _NO_MEASUREMENT if among_numbers else _MISSING
    own = (word.strip() for word in form.missing)
    return [*usual.difference(form.not_missing), "", *(word for word in own if not _CODE.fullmatch(word))]


def numeric_codes(words: Iterable[str]) -> list[float]:
    """Return the values of those `words` that are numbers."""
    return [float(word.replace(",", ".")) for word in map(str.strip, words) if _NUMBER.fullmatch(word)]


def trim(cells: pl.Series) -> pl.Series:
    """Drop surrounding spaces, and the apostrophe with which `write_csv` keeps a formula as text.

    That of `'-1'` stays, because it is closed.
    """
    return cells.str.strip_chars(SPACES).str.replace(r"(?s)^'('+\s*[=+\-@].*|\s*[=+\-@](?:.*[^'])?)$", "$1")


def blank(cells: pl.Series, words: Sequence[str]) -> pl.Series:
    """Return `cells` with null in place of `words`."""
    return cells.set(cells.is_in(words).fill_null(False), None)


def gist(word: str) -> str:
    """Return what the spellings of one category share: no case, spaces, quotes, last full stop or leading zeros."""
    letters = unicodedata.normalize("NFKC", word).casefold()
    return re.sub(r"[\s_'\"]|(?<=[^\W\d])-(?=[^\W\d])|\.$|^0+(?=\d+$)", "", letters)


def respellings(counts: Mapping[str, int]) -> tuple[dict[str, str], list[tuple[str, str]]]:
    """Return the commonest spelling of each word that has a rarer one, and the pairs too short to tell.

    `Benign` is `benign`, but `Aa` and `aa` are genotypes.
    """
    commonest: dict[str, str] = {}
    merged, doubtful = {}, []
    for word in sorted(counts, key=lambda word: (-counts[word], word)):
        first = commonest.setdefault(gist(word), word)
        if first != word and (sum(map(str.isalpha, word)) > 2 or word.split() == first.split()):
            merged[word] = first
        elif first != word:
            doubtful.append((first, word))
    return merged, doubtful


def describe_merged(merged: Mapping[str, str]) -> str:
    shown = ", ".join(f"{quote(rare)} as {quote(usual)}" for rare, usual in list(merged.items())[:3])
    return f"{shown} and so on" if len(merged) > 3 else shown


def match_categories(words: Iterable[str], known: Collection[str]) -> dict[str, str]:
    """Return the known category of each new word that is another spelling of exactly one."""
    if not (new := [word for word in words if word not in known]):
        return {}
    gists = Counter(map(gist, known))
    only = {gist(category): category for category in known if gists[gist(category)] == 1}
    only = yes_no_spellings(only, len(known)) | only
    return {word: only[gist(word)] for word in new if gist(word) in only}


def unify(cells: pl.Series) -> pl.Series:
    """Give one spelling to what differs only by the program that saved it: accents, spaces, and `7.0` for `7`."""
    return cells.str.normalize("NFC").str.replace_all("\u00a0", " ", literal=True).str.replace(r"^(-?\d+)\.0+$", "$1")


def stack(columns: Sequence[pl.Series]) -> pl.Series:
    return pl.concat(columns, rechunk=True)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def remedy(section: str | None, key: str, value: str, option: str) -> str:
    """Word a remedy for the place where the user gave the settings: a section of the config, or the command line."""
    return f"set {key} = {value} under [{section}]" if section else f"pass {option}"
