"""Signals, such as ECGs, read from disk a batch at a time."""

import math
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Protocol, Self

import numpy as np

from colonnade_common.arrays import Array, Floats, Indices
from colonnade_common.config.signal import SignalSettings
from colonnade_common.data.records import lead_positions, read_record
from colonnade_common.errors import DataError
from colonnade_common.storage.files import make_folder
from colonnade_common.storage.state import State

_BATCH_CELLS = 1 << 19
_OTHER_UNIT = 50  # a ratio of amplitudes that no other patients would give
_FEWEST_RECORDS = 3  # one record may be flat by accident


class Rows(Protocol):
    """Rows that may not fit in memory: an array, or `Signals`."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __len__(self) -> int: ...

    def __getitem__(self, indices: Indices, /) -> Array: ...


@dataclass(frozen=True)
class SignalProfile:
    """What a model's signals were, kept with its part. An array has neither units nor a rate."""

    leads: list[str | int]
    units: list[str]
    hertz: float | None
    amplitude: float = 0  # the median record's deviation

    def for_another_site(self) -> Self:
        """Positions in one site's array say nothing of another's."""
        return self if self.hertz else replace(self, leads=[])

    def state(self) -> State:
        return asdict(self)

    @classmethod
    def from_state(cls, state: State | None) -> Self | None:
        """None stands for a model that was saved without one."""
        return cls(**state) if state else None


@dataclass(frozen=True, eq=False)
class Signals:
    """A view (records × leads × samples) of a memory-mapped file. Indexing it gives a float32 copy."""

    _mapped: Array
    _records: Indices
    _leads: Indices
    profile: SignalProfile

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self._records), len(self._leads), self._mapped.shape[2]

    def __len__(self) -> int:
        return len(self._records)

    def __getitem__(self, indices: Indices | slice, /) -> Floats:
        with np.errstate(over="ignore"):  # `read_signals` refuses what does not fit
            return np.ascontiguousarray(self._mapped[self._records[indices][..., None], self._leads], np.float32)

    def take(self, indices: Indices) -> Self:
        """Return a view of some of the records, without reading them."""
        return replace(self, _records=self._records[indices])


def batches(rows: Rows) -> Iterator[Array]:
    """Yield all of `rows` in order, a few megabytes at a time."""
    size = max(1, _BATCH_CELLS // math.prod(rows.shape[1:]))
    for start in range(0, len(rows), size):
        yield rows[np.arange(start, min(start + size, len(rows)))]


def lead_moments(blocks: Iterable[Array]) -> tuple[Floats, Floats]:
    """Return the mean and the variance of each lead (or column) over every record and sample."""
    origin, count, sums, squares = None, 0, np.zeros(1), np.zeros(1)
    for block in blocks:
        values = block.reshape(*block.shape[:2], -1).astype(np.float64)
        if origin is None:
            origin = values[0, :, 0].copy()  # sums around a real value lose nothing to a large offset
        values -= origin[:, None]
        count += values[:, 0].size
        sums = sums + values.sum(axis=(0, 2))
        squares = squares + np.einsum("rls,rls->l", values, values)
    if origin is None:
        raise ValueError("Moments need at least one record.")
    return origin + sums / count, np.maximum(0, squares / count - (sums / count) ** 2)


def read_signals(
    settings: SignalSettings,
    references: Sequence[str | None],
    *,
    scratch: Path,
    trained: SignalProfile | None = None,
    accept_drift: bool = False,
) -> Signals:
    """Return the signals that `references`, cells of the column `settings.column`, point to, in their order.

    Their leads, units and rate are those of `trained`, or else of the first record.
    """
    named = [reference.strip() for reference in references if reference and reference.strip()]
    if len(named) < len(references):
        raise DataError(
            f'The signal column "{settings.column}" is blank in {len(references) - len(named)} of the rows in use. '
            "Fill it in, or remove those rows."
        )
    if not named:
        raise DataError(f'The signal column "{settings.column}" names no record. Check that the table has rows.')
    if settings.array is not None:
        signals = _map_array(settings.array, settings, named)
        if trained and trained.leads and not trained.hertz and signals.profile.leads != trained.leads:
            raise DataError(
                f"The model was trained on the leads {trained.leads} of an array, not {signals.profile.leads}. "
                "Set `leads` under the client's `signal` as it was then."
            )
    else:
        assert settings.folder is not None
        signals = _cache_records(settings.folder, settings, named, scratch, trained)
    with np.errstate(invalid="ignore"):
        amplitudes = np.concatenate([batch.std(axis=2, dtype=np.float64).mean(axis=1) for batch in batches(signals)])
    if not (finite := np.isfinite(amplitudes)).all():
        raise DataError(
            f"{settings.array or settings.folder} has missing or infinite samples in {(~finite).sum()} of the records "
            f'in use (first in "{named[finite.argmin()]}"). Fill the gaps, or remove those rows from the table.'
        )
    if trained and not accept_drift:
        _check_amplitude(settings.array or settings.folder, amplitudes, trained.amplitude)
    amplitude = trained.amplitude if trained else float(np.median(amplitudes))
    return replace(signals, profile=replace(signals.profile, amplitude=amplitude))


def _map_array(path: Path, settings: SignalSettings, references: Sequence[str]) -> Signals:
    try:
        mapped = np.asarray(np.lib.format.open_memmap(path, mode="r"))  # never unpickles
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror}. Check `array` under the client's `signal`.") from error
    except ValueError as error:
        raise DataError(f"{path} is not a whole .npy file of numbers ({error}). Write it with numpy.save.") from error
    if mapped.ndim != 3 or mapped.dtype.kind not in "iuf" or not mapped.size:
        raise DataError(
            f"{path} holds {mapped.dtype} of shape {mapped.shape}. Save real numbers as records × leads × samples."
        )
    records, leads, _ = mapped.shape
    rows = [reference.removesuffix(".0") for reference in references]  # as pandas writes whole numbers beside blanks
    for row in rows:
        if not (row.isdecimal() and int(row) < records):
            raise DataError(
                f'The signal column "{settings.column}" holds "{row}", which is not a row of {path}. '
                f"Use whole numbers from 0 to {records - 1}."
            )
    positions = lead_positions(settings.leads or range(leads), [str(lead) for lead in range(leads)], path)
    return Signals(
        mapped, np.array([int(row) for row in rows]), np.array(positions), SignalProfile([*positions], [], None)
    )


def _cache_records(
    folder: Path, settings: SignalSettings, references: Sequence[str], scratch: Path, trained: SignalProfile | None
) -> Signals:
    """Decode each WFDB record once, into a file that has no name and so goes when the process does."""
    paths = [folder / reference.removesuffix(".hea").removesuffix(".dat") for reference in references]
    if trained and trained.hertz:
        first, other, profile = read_record(paths[0], trained.leads, settings.column), "the model", trained
        if first.hertz != trained.hertz:
            raise DataError(
                f"{first.path} has {first.hertz:g} Hz, but the model was trained on {trained.hertz:g} Hz. "
                "Resample the records."
            )
    else:
        first, other = read_record(paths[0], settings.leads, settings.column), str(paths[0])
        # Later records must have the first one's leads, in any order. Leads without distinct names go by position.
        has_names = all(first.leads) and len(set(first.leads)) == len(first.leads)
        leads = first.leads if has_names else settings.leads or range(len(first.leads))
        profile = SignalProfile(list(leads), first.units, float(first.hertz))
    try:
        make_folder(scratch)
        with tempfile.TemporaryFile(dir=scratch) as cache:
            for record in chain([first], (read_record(path, profile.leads, settings.column) for path in paths[1:])):
                if (record.samples.shape, record.hertz) != (first.samples.shape, first.hertz):
                    raise DataError(
                        f"{record.path} has {record.extent}, but {first.path} has {first.extent}. "
                        "Resample and cut the records to one rate and length."
                    )
                cache.write(record.converted(profile.units, other).samples.tobytes())
            cache.flush()
            mapped = np.memmap(cache, np.float32, "r", shape=(len(references), *first.samples.shape))
    except OSError as error:
        raise DataError(
            f"Cannot cache the signals in {scratch}: {error.strerror}. "
            f"They need {len(references) * first.samples.nbytes / 1e6:,.0f} MB there."
        ) from error
    return Signals(np.asarray(mapped), np.arange(len(references)), np.arange(len(first.leads)), profile)


def _check_amplitude(source: Path | None, amplitudes: Floats, trained: float) -> None:
    """An array records no unit, and a header may name the wrong one."""
    if len(amplitudes) < _FEWEST_RECORDS or not trained:
        return
    if not 1 / _OTHER_UNIT < (factor := float(np.median(amplitudes)) / trained) < _OTHER_UNIT:
        raise DataError(
            f"The signals in {source} are {factor:.3g} times as large as those that the model was trained on, so "
            "they are flat or in another unit. Correct them. To use them as they are, set accept_drift = true."
        )
