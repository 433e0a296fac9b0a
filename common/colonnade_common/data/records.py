"""One WFDB record, with the leads and the units that are asked for."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from colonnade_common.arrays import Floats
from colonnade_common.errors import DataError
from colonnade_common.extras import require_extra

_VOLTS = {"v": 1.0, "mv": 1e-3, "uv": 1e-6, "nv": 1e-9, "volt": 1.0, "millivolt": 1e-3, "microvolt": 1e-6}


@dataclass(frozen=True)
class Record:
    path: Path
    samples: Floats  # leads × samples, in physical units
    leads: list[str]
    units: list[str]
    hertz: float

    @property
    def extent(self) -> str:
        return f"{self.samples.shape[1]:,} samples at {self.hertz:g} Hz"

    def converted(self, units: Sequence[str], other: str) -> Self:
        """Return the record in `units`, which are those of `other`."""
        factors = []
        for lead, own, wanted in zip(self.leads, self.units, units, strict=True):
            volts = [_VOLTS.get(unit.lower().removesuffix("s")) for unit in (own, wanted)]
            if own.lower() != wanted.lower() and None in volts:
                raise DataError(
                    f'{self.path} has the lead "{lead}" in {own}, but {other} has it in {wanted}. Convert the record.'
                )
            factors.append((volts[0] or 1) / (volts[1] or 1))
        return replace(self, samples=self.samples * np.array(factors, np.float32)[:, None], units=list(units))


def read_record(path: Path, leads: Sequence[str | int] | None, column: str) -> Record:
    require_extra("signals", "reading WFDB records")
    import wfdb

    try:
        # Parsing the header is nearly all of the cost, so it is parsed alone only if the names differ from `leads`.
        named = leads is not None and all(isinstance(lead, str) for lead in leads)
        record = wfdb.rdrecord(str(path), channel_names=leads, return_res=32) if named else None
        if record is None or record.sig_name != leads:
            names = [name or "" for name in wfdb.rdheader(str(path), rd_segments=True).sig_name]
            positions = lead_positions(leads or range(len(names)), names, path)
            record = wfdb.rdrecord(str(path), channels=positions, return_res=32)
        units = _units(path, record.sig_name, record.units)
    except FileNotFoundError as error:
        raise DataError(
            f"{error.filename or path} does not exist. "
            f'Check `folder` under the client\'s `signal`, and the column "{column}".'
        ) from error
    except DataError:
        raise
    except Exception as error:  # wfdb has no error type of its own, and a damaged file can raise nearly any
        raise DataError(f"{path} is not a readable WFDB record ({error}). Replace it, or remove its row.") from error
    return Record(path, record.p_signal.T.astype(np.float32), record.sig_name, units, record.fs)


def _units(path: Path, leads: Sequence[str | None], units: list[str]) -> list[str]:
    """wfdb drops what is not ASCII from a header, and so reads µV as V."""
    if "V" not in units:
        return units
    lines = Path(f"{path}.hea").read_bytes().splitlines()
    micro = [line.rstrip() for line in lines if re.match(rb"[^#]*/(?:\xc2?\xb5|\xce\xbc)V", line)]
    return [
        "uV" if unit == "V" and any(not lead or line.endswith(f" {lead}".encode()) for line in micro) else unit
        for lead, unit in zip(leads, units, strict=True)
    ]


def lead_positions(leads: Sequence[str | int], names: Sequence[str], source: Path) -> list[int]:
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
