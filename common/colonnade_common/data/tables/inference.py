"""What a column holds, where no setting and no format says so."""

import re

import numpy as np

from colonnade_common.arrays import Floats, Indices, Mask
from colonnade_common.data.tables.column import Column
from colonnade_common.data.tables.limits import FEW_VALUES, MAX_INFERRED_CATEGORIES
from colonnade_common.data.tables.reading import Reading

_ID_NAME = re.compile(
    r"(?i:(?:^|[\W_])(?:id|idx|mrn|uuid)|^(?:index|key|no\.?|nr|#|row.?(?:n\w*)?|unnamed: 0))$|[a-z]I[dD]$"
)
# With fewer rows, years and trends would pass for row numbers.
_ENOUGH_ROWS = 30


def infer_type(column: Column) -> Reading:
    """A column that is mostly numbers or dates is taken as such, so that its stray words get reported."""
    vocabulary = column.vocabulary
    words, repeats = np.unique(column.codes[~column.absent], return_counts=True)
    if not len(words):
        return Reading("number")
    numeric, datelike = _numeric(column, words), vocabulary.datelike[words]
    digits, zero_led = vocabulary.digits[words], vocabulary.zero_led[words]
    # 20240131 and 01.2024 are numbers too, but hardly all by chance.
    if datelike.all() and (zero_led.any() or (digits.all() and len(words) >= 10)):
        return Reading("date")
    # Two digits may be a padded quantity, such as an hour.
    if (zero_led & (digits > 0)).any() and numeric.all() and (len(words) <= FEW_VALUES or digits[zero_led].max() > 2):
        return Reading("category", why="codes with leading zeros")
    bands, units = vocabulary.bands[words] & ~datelike & ~numeric, vocabulary.unit_codes[words]
    steps = numeric.all() and np.ptp(units) and vocabulary.spaced[words].all()  # "1 week" beside "1 month"
    if (bands.any() or steps) and len(words) <= min(FEW_VALUES, repeats.sum() / 2):
        return Reading("category", why="bands")
    for kind, fits in (("number", numeric), ("date", datelike & ~numeric)):
        share, strays = repeats[fits].sum() / repeats.sum(), np.count_nonzero(~fits)
        many = np.count_nonzero(fits) > FEW_VALUES
        if share >= 0.9 or (share >= 0.5 and strays <= FEW_VALUES) or (many and (strays <= 3 or (fits | bands).all())):
            return Reading(kind)
    return Reading("category")


def _numeric(column: Column, words: Indices) -> Mask:
    """An unknown word is a unit only if every number has it, after a space: `3 doses`, but not `3a` or `3 Elm`."""
    vocabulary = column.vocabulary
    numeric = vocabulary.numeric[words]
    known = vocabulary.known_unit[words]
    unsure = numeric & (~known | vocabulary.lettered[words])
    if unsure.any():
        alike = not np.ptp(vocabulary.unit_codes[words[unsure]]) and (known | vocabulary.spaced[words])[unsure].all()
        numeric = numeric if alike else numeric & ~unsure
    if column.stored is not None:
        numeric = numeric | np.isin(words, column.codes[np.isfinite(column.stored)])
    return numeric


def is_free_text(distinct: int, cells: int) -> bool:
    return distinct > MAX_INFERRED_CATEGORIES or distinct > max(FEW_VALUES, cells / 2) or distinct == cells >= 10


def identifies_rows(name: str, values: Floats, *, keyless: bool, first: bool) -> bool:
    """Whether numbers are row numbers or IDs. In a table sorted by class, such a column gives the label away.

    In a `keyless` table, which names no ID, less evidence will do.
    """
    if (values[:8] % 1 > 0).any():
        return False
    values = values[~np.isnan(values)]
    if len(values) < 5 or (values != values.round()).any():
        return False
    named, span = bool(_ID_NAME.search(name)), float(values.max()) - float(values.min()) + 1
    if not (named or keyless or len(values) <= span <= 10 * len(values)):
        return False
    distinct = len(np.unique(values))
    if named and (distinct > FEW_VALUES or distinct == len(values)):
        return True
    consecutive = distinct == len(values) == span
    if len(values) < _ENOUGH_ROWS:
        return bool(keyless and consecutive and values.min() in (0, 1))
    steps = np.diff(values)
    long_code = keyless and first and distinct >= 0.9 * len(values) and np.median(values) >= 100_000
    return bool(consecutive or (steps > 0).all() or (steps < 0).all() or long_code)
