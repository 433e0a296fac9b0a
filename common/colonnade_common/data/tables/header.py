"""Finding the columns that settings name."""

import difflib
from collections import defaultdict
from collections.abc import Sequence

from colonnade_common.data.tables.cells import quote, quote_some
from colonnade_common.data.tables.formats.layout import tidy_names
from colonnade_common.data.tables.formats.source import Source
from colonnade_common.errors import ColonnadeError, DataError


class Header:
    """Looks names up as written, then without regard to case."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._exact: defaultdict[str, list[int]] = defaultdict(list)
        self._caseless: defaultdict[str, list[int]] = defaultdict(list)
        for position, name in enumerate(source.names):
            self._exact[name].append(position)
            self._caseless[name.casefold()].append(position)
        for name, positions in source.vectors.items():
            self._exact[name] += positions
            self._caseless[name.casefold()] += positions

    def matches(self, name: str) -> list[int]:
        if name not in self._exact:
            [name] = tidy_names([name])
        return self._exact.get(name) or self._caseless.get(name.casefold(), [])

    def require(self, names: Sequence[str], purpose: str, error: type[ColonnadeError] = DataError) -> None:
        absent = [name for name in names if not self.matches(name)]
        if absent:
            raise error(
                f"{self._source.name} has no column{'s' * (len(absent) > 1)} {quote_some(absent)}{purpose}. "
                + self._advice(absent[0])
            )

    def find(self, names: Sequence[str], purpose: str, error: type[ColonnadeError] = DataError) -> dict[str, int]:
        """Return the position of each name, which must be that of exactly one column."""
        self.require(names, purpose, error)
        positions = {}
        for name in names:
            first, *others = self.matches(name)
            if others and name:
                raise self._source.fault(
                    f"has the name {quote(name)} on both column {first + 1} and column {others[0] + 1}. Rename one."
                )
            positions[name] = first
        return positions

    def _advice(self, name: str) -> str:
        source = self._source
        if nearest := difflib.get_close_matches(name.casefold(), self._caseless, n=1, cutoff=0.7):
            return f"Did you mean {quote(source.names[self._caseless[nearest[0]][0]])}?"
        advice = f"Its columns are {quote_some(source.names)}."
        if source.form.header and sum(not any(map(str.isalpha, name)) for name in source.names) > len(source.names) / 2:
            remedy = source.setting("format.header", "false", "--no-header")
            return f"{advice} If it has no header, {remedy}, and call them column_1, column_2 and so on."
        if len(source.names) == 1 and source.separator:
            separator = source.setting("format.separator", '" "', '--separator " "')
            skip = source.setting("format.skip_rows", "1", "--skip-rows 1")
            return f"{advice} If it has more, name the separator (for spaces, {separator}). If that is a title, {skip}."
        return advice
