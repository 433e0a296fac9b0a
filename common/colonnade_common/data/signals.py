"""Signals, such as ECGs, read from disk a batch at a time."""

import math
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol, Self

import numpy as np

from colonnade_common.arrays import Array, Floats, Indices
from colonnade_common.config.signal import SignalSettings
from colonnade_common.errors import DataError

_BATCH_CELLS = 1 << 19


class Rows(Protocol):
    """Rows that may not fit in memory: an array, or `Signals`."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __len__(self) -> int: ...

    def __getitem__(self, indices: Indices, /) -> Array: ...


@dataclass(frozen=True, eq=False)
class Signals:
    """A view (records × leads × samples) of a memory-mapped file. Indexing it gives a float32 copy."""

    _mapped: Array
    _records: Indices
    _leads: Indices

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self._records), len(self._leads), self._mapped.shape[2]

    def __len__(self) -> int:
        return len(self._records)

    def __getitem__(self, indices: Indices | slice, /) -> Floats:
        with np.errstate(over="ignore"):  # `open_signals` refuses what does not fit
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


def open_signals(settings: SignalSettings, references: Sequence[str | None], *, scratch: Path) -> Signals:
    """Return the signals that `references`, cells of the column `settings.column`, point to, in their order."""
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
    else:
        assert settings.folder is not None
        signals = _cache_records(settings.folder, settings, named, scratch)
    finite = np.concatenate([np.isfinite(batch).all(axis=(1, 2)) for batch in batches(signals)])
    if not finite.all():
        raise DataError(
            f"{settings.array or settings.folder} has missing or infinite samples in {(~finite).sum()} of the records "
            f'in use (first in "{named[finite.argmin()]}"). Fill the gaps, or remove those rows from the table.'
        )
    return signals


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
    positions = _lead_positions(settings.leads or range(leads), [str(lead) for lead in range(leads)], path)
    return Signals(mapped, np.array([int(row) for row in rows]), np.array(positions))


def _cache_records(folder: Path, settings: SignalSettings, references: Sequence[str], scratch: Path) -> Signals:
    """Decode each WFDB record once, into a file that has no name and so goes when the process does."""
    paths = (folder / reference.removesuffix(".hea").removesuffix(".dat") for reference in references)
    first_path = next(paths)
    first = _read_record(first_path, settings.leads, settings.column)
    # Later records must have the first one's leads, in any order. Leads without distinct names go by position.
    has_names = all(first.leads) and len(set(first.leads)) == len(first.leads)
    leads = first.leads if has_names else settings.leads or range(len(first.leads))
    try:
        scratch.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=scratch) as cache:
            cache.write(first.samples.tobytes())
            for path in paths:
                record = _read_record(path, leads, settings.column)
                if (record.samples.shape, record.hertz) != (first.samples.shape, first.hertz):
                    raise DataError(
                        f"{path} has {record.extent}, but {first_path} has {first.extent}. "
                        "Resample and cut the records to one rate and length."
                    )
                cache.write(record.samples.tobytes())
            cache.flush()
            mapped = np.memmap(cache, np.float32, "r", shape=(len(references), *first.samples.shape))
    except OSError as error:
        raise DataError(
            f"Cannot cache the signals in {scratch}: {error.strerror}. "
            f"They need {len(references) * first.samples.nbytes / 1e6:,.0f} MB there."
        ) from error
    return Signals(np.asarray(mapped), np.arange(len(references)), np.arange(len(first.leads)))


@dataclass(frozen=True)
class _Record:
    samples: Floats  # leads × samples, in physical units
    leads: list[str]
    hertz: float

    @property
    def extent(self) -> str:
        return f"{self.samples.shape[1]:,} samples at {self.hertz:g} Hz"


def _read_record(path: Path, leads: Sequence[str | int] | None, column: str) -> _Record:
    import wfdb  # brings pandas, which nothing else in a client needs

    try:
        # Parsing the header is nearly all of the cost, so it is parsed alone only if the names differ from `leads`.
        named = leads is not None and all(isinstance(lead, str) for lead in leads)
        record = wfdb.rdrecord(str(path), channel_names=leads, return_res=32) if named else None
        if record is None or record.sig_name != leads:
            names = [name or "" for name in wfdb.rdheader(str(path), rd_segments=True).sig_name]
            positions = _lead_positions(leads or range(len(names)), names, path)
            record = wfdb.rdrecord(str(path), channels=positions, return_res=32)
    except FileNotFoundError as error:
        raise DataError(
            f"{error.filename or path} does not exist. "
            f'Check `folder` under the client\'s `signal`, and the column "{column}".'
        ) from error
    except DataError:
        raise
    except Exception as error:  # wfdb has no error type of its own, and a damaged file can raise nearly any
        raise DataError(f"{path} is not a readable WFDB record ({error}). Replace it, or remove its row.") from error
    return _Record(record.p_signal.T.astype(np.float32), record.sig_name, record.fs)


def _lead_positions(leads: Sequence[str | int], names: Sequence[str], source: Path) -> list[int]:
    """Names match in any case, because the same lead is aVR in one archive and AVR in the next."""
    known: dict[str | int, int] = {name.casefold(): position for position, name in enumerate(names)}
    known |= {position: position for position in range(len(names))}
    keys = [lead.casefold() if isinstance(lead, str) else lead for lead in leads]
    for lead, key in zip(leads, keys, strict=True):
        if key not in known:
            raise DataError(
                f'{source} has no lead "{lead}"; it has {", ".join(names)}. Set `leads` under the client\'s `signal`.'
            )
    return [known[key] for key in keys]
