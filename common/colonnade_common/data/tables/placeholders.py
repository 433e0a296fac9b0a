"""Numbers and dates that stand for a missing value."""

from collections.abc import Sequence

import numpy as np

from colonnade_common.arrays import Floats, Mask
from colonnade_common.data.tables.spellings import MILLISECONDS_A_DAY

HUGE = 1e15
_NINES = [*(10.0**digits - 1 for digits in range(2, 10)), 999.9, 9999.9, 999.99, 9999.99]
_CODES = [*_NINES, *(-code for code in _NINES), -9, 32767, -32768, 65535, 2**31 - 1, -(2**31)]
_ENDS = {*_CODES, *np.array(_CODES, np.float32).tolist()}
# The first and last days of pandas, SPSS, SQL Server and spreadsheets, and the ends that people choose.
_FIRST_DAYS = ["1582-10-14", "1582-10-15", "1677-09-21", "1753-01-01", "1899-12-30", "1899-12-31", "1900-01-01"]
_DATES = np.array([*_FIRST_DAYS, "2079-06-06", "2099-12-31", "2199-12-31", "2262-04-11"], "M8[D]").astype(np.float64)
_IN_USE = np.array(["1001-01-01", "2899-12-31"], "M8[D]").astype(np.float64)  # by any calendar, such as Thailand's
_FAR_DAYS = 20 * 365


def cells_of(values: Floats, codes: Sequence[float]) -> Mask:
    return np.isin(values, np.array(codes, values.dtype))


def ordinary_codes(values: Floats, codes: Sequence[float]) -> list[float]:
    """Return the `codes` that lie amid the column's other values and are about as common: -1 among -3 to 3."""
    coded = cells_of(values, codes)
    if not coded.any():
        return []
    others, repeats = np.unique(values[~coded & ~np.isnan(values)], return_counts=True)
    return [
        code
        for code in codes
        if len(others) and others[0] < code < others[-1] and 0 < cells_of(values, [code]).sum() <= 3 * repeats.max()
    ]


def find_placeholders(values: Floats, known: Sequence[float] = ()) -> tuple[list[float], list[float]]:
    """Return the values that are clearly placeholders, such as 1e20 and -999, and those that may be, such as 999.

    They are judged against the other values, and against the `known` ones of training.
    """
    ends = float(np.fmin.reduce(values, initial=0)), float(np.fmax.reduce(values, initial=0))
    if all(abs(end) < HUGE and end not in _ENDS for end in ends):
        return [], []
    suspect = (np.abs(values) >= HUGE) | cells_of(values, _CODES)
    found, rest = np.unique(values[suspect]).tolist(), np.append(values[~suspect & ~np.isnan(values)], known)
    if not len(rest):
        return [], []
    size, huge = np.abs(rest).max(), [value for value in found if abs(value) >= HUGE]
    clear = [value for value in huge if len(huge) <= 2 and abs(value) > 1e6 * size]
    far = [value for value in found if abs(value) < HUGE and abs(value) > 4 * size > 0 and np.ptp(rest)]
    clear += [value for value in found if -HUGE < value <= -99 and (value in far or rest.min() >= 0)]
    return clear, [value for value in far if value not in clear and len(rest) >= 10]


def new_placeholders(values: Floats, span: Sequence[float]) -> list[float]:
    """In scoring, return the clear ones. Each is judged against training's `span` alone, not against other rows."""
    outside = values[(values < span[0]) | (values > span[1])]
    if not len(outside):
        return []
    suspects = [outside[np.abs(outside) >= HUGE], *np.unique(outside[cells_of(outside, _CODES)])[:, None]]
    return [code for cells in suspects for code in find_placeholders(cells, span)[0]]


def placeholder_dates(milliseconds: Floats, known: Sequence[float], *, epoch: bool) -> list[float]:
    """Return the far-off days that stand for none, where no other date, nor a `known` day, is near.

    With `epoch`, 1970-01-01 may be one.
    """
    days = milliseconds // MILLISECONDS_A_DAY
    suspect = np.isin(days, _DATES) | (days < _IN_USE[0]) | (days > _IN_USE[1]) | (epoch & (days == 0))
    rest = np.append(days[~suspect & ~np.isnan(days)], known)
    return [
        moment
        for moment in np.unique(milliseconds[suspect]).tolist()
        if not (np.abs(rest - moment // MILLISECONDS_A_DAY) < _FAR_DAYS).any()
    ]
