"""Numbers to which SPSS or Stata give a name, in a column whose other numbers have none.

Each could be a quantity ("5 or more"), a category or no answer ("Refused").
"""

from collections.abc import Mapping

import numpy as np

from colonnade_common.arrays import Floats
from colonnade_common.data.tables.cells import missing_words, numeric_codes, quote, quote_some
from colonnade_common.data.tables.formats.source import Source
from colonnade_common.data.tables.placeholders import cells_of

_MOST_SHOWN = 6


class ValueLabels:
    """Collects the unclear labels of all columns for one error, since a survey may have hundreds."""

    def __init__(self, source: Source, missing: Mapping[int, list[str]], notes: list[str]) -> None:
        self._source, self._missing, self._notes = source, missing, notes
        self._unclear: dict[str, dict[float, str]] = {}

    def missing_codes(self, position: int) -> list[float]:
        """Return the codes whose labels spell a missing value."""
        if not (labels := self._source.value_labels(position)):
            return []
        words = {*missing_words(self._source.form), *self._missing.get(position, ())} - {""}
        return [float(code) for code, label in labels.items() if label in words]

    def check(self, position: int, name: str, values: Floats) -> list[float]:
        """Return those of a column of numbers' `values` that have labels."""
        source, missing, real = self._source, self.missing_codes(position), self._source.form.not_missing
        labels = {code: label for code, label in source.value_labels(position).items() if code not in missing}
        present = [code for code in labels if cells_of(values, [code]).any()]
        unclear = {code: labels[code] for code in present if not (labels[code] in real or code in numeric_codes(real))}
        # Two values make one indicator, whatever they stand for.
        if unclear and len(distinct := np.unique(values[~np.isnan(values)])) > 2:
            steps = np.union1d(distinct, list(labels))
            if sorted(labels) == [steps[0], steps[-1]] and not np.ptp(np.diff(steps)):
                self._notes.append(
                    f"Read the column {quote(name)} as a scale with the ends {_listed(labels)}. "
                    f"If one means a missing value, {source.missing_setting(name, max(labels))}."
                )
            else:
                self._unclear[name] = unclear
        return present

    def settle(self, name: str) -> None:
        """The settings call the column a number, so its labelled values are numbers too."""
        self._unclear.pop(name, None)

    def note_lacking(self, position: int, name: str) -> None:
        """For a column that the file declares to hold categories."""
        source, stored = self._source, self._source.stored_numbers(position)
        codes = () if stored is None else np.setdiff1d(stored[~np.isnan(stored)], list(source.value_labels(position)))
        if len(codes):
            self._notes.append(
                f"Read the column {quote(name)} as categories, since it is nominal. It has no label for "
                f"{quote_some([f'{code:.10g}' for code in codes])}. "
                f"If it holds quantities, {source.type_setting(name, 'number')}."
            )

    def refuse_unclear(self) -> None:
        if not (names := list(self._unclear)):
            return
        source, word = self._source, quote(next(iter(self._unclear[names[0]].values())))
        listed = "; ".join(f"{quote(name)} has {_listed(self._unclear[name])}" for name in names[:_MOST_SHOWN])
        more = f"; likewise {quote_some(names[_MOST_SHOWN:])}" if names[_MOST_SHOWN:] else ""
        raise source.fault(
            f"has labels on only some of a column's numbers: {listed}{more}. Say what each label is. "
            f"For a missing value, {source.setting('format.missing', f'[{word}]', f'--missing {word}')}. "
            f"For a real quantity, {source.setting('format.not_missing', f'[{word}]', f'--not-missing {word}')}. "
            f"For a column of categories, {source.type_setting(names[0], 'category')}."
        )


def _listed(labels: Mapping[float, str]) -> str:
    shown = ", ".join(f"{code:.10g} {quote(label)}" for code, label in list(labels.items())[:_MOST_SHOWN])
    return f"{shown} and so on" if len(labels) > _MOST_SHOWN else shown
