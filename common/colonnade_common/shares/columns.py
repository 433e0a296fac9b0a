"""Each party's own matrix, times shares.

An owner sends M + R to the other data parties once, where R comes from a seed that only it and the dealer have. To
multiply by a shared v, all open V = v + u, where u is the sum of the parties' own masks u_p. Then

    Mv = M(V − u_owner) − Σ_others (M + R)u_p + R(u − u_owner).

The owner computes the first term, each other party one term of the sum, and the last is dealt.
"""

import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import accumulate

import numpy as np

from colonnade_common.arrays import Array, Floats, Mask, blocks
from colonnade_common.errors import ConfigError
from colonnade_common.shares import kernels
from colonnade_common.shares.engine import BITS, Engine, Form, sums, xors
from colonnade_common.shares.masks import Masks
from colonnade_common.shares.ring import BYTE, WIDE, Ring, RingOverflowError, encode
from colonnade_common.shares.values import Bits, Shared

MEMORY_BYTES = 1 << 29  # larger matrices go to a temporary file, and the dealer draws their masks anew for each use
_BLOCK_BYTES = 1 << 21


@dataclass(frozen=True)
class Layout:
    """Whose columns stand where. The members of a group hold the same columns, each with zeros in the others' rows."""

    groups: Sequence[Sequence[str]]
    widths: Mapping[str, int]

    @property
    def spans(self) -> dict[str, slice]:
        starts = accumulate((self.widths[group[0]] for group in self.groups), initial=0)
        return {
            party: slice(start, start + self.widths[party])
            for group, start in zip(self.groups, starts, strict=False)
            for party in group
        }

    @property
    def width(self) -> int:
        return sum(self.widths[group[0]] for group in self.groups)

    def of(self, groups: Sequence[Sequence[str]]) -> "Layout":
        return Layout(groups, self.widths)


class _Drawn:
    """R at the dealer, drawn when its rows are asked for."""

    def __init__(self, seed: bytes, width: int, ring: Ring) -> None:
        self._seed, self._width, self._ring = seed, width, ring

    def __getitem__(self, rows: slice) -> Array:
        masks = Masks(self._seed, offset=rows.start * self._width * self._ring.itemsize)
        return masks.words((rows.stop - rows.start, self._width), self._ring)


@dataclass(frozen=True)
class Columns:
    """The parties' matrices side by side. Slicing it gives a range of its rows."""

    engine: Engine
    layout: Layout
    matrices: Mapping[str, Array | _Drawn]  # M at its owner, M + R at the other data parties, R at the dealer
    rows: range
    bits: int
    bound: float
    ring: Ring

    @classmethod
    async def share(
        cls,
        engine: Engine,
        layout: Layout,
        values: Callable[[str, slice], Floats | Mask],
        *,
        rows: int,
        bits: int,
        bound: float,
        ring: Ring = WIDE,
    ) -> "Columns":
        """`values(party, rows)` is called only at that party, for a block at a time. Bits have a `bound` of 1."""
        size = rows * ring.itemsize * sum(layout.widths[party] for party in layout.spans)
        matrices: dict[str, Array | _Drawn] = {}
        if size > MEMORY_BYTES and not engine.deals:
            _check_disk(engine, size)
        for party in (party for party in layout.spans if layout.widths[party]):
            width, seed = layout.widths[party], None if engine.plain else engine.seed_of(party)
            mask = _Drawn(seed, width, ring) if seed else None
            if engine.deals and mask:
                matrices[party] = mask if size > MEMORY_BYTES else mask[0:rows]
                continue
            # An owner keeps zeros and ones in a byte each.
            kept = BYTE if engine.holds(party) and bound == 1 and not bits else ring
            matrices[party] = matrix = _allocate(engine, (rows, width), kept, on_disk=size > MEMORY_BYTES)
            for block in blocks(rows, _BLOCK_BYTES // (width * ring.itemsize)):
                if not engine.holds(party):
                    matrix[block] = await engine.broadcast(party, None, matrix[block].shape, sums(ring))
                    continue
                matrix[block] = _encoded(values(party, block), bits, bound, ring, party)
                if mask:
                    await engine.broadcast(party, matrix[block] + mask[block], matrix[block].shape, sums(ring))
        return cls(engine, layout, matrices, range(rows), bits, bound + 2.0**-bits if bits else bound, ring)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, rows: slice) -> "Columns":
        return replace(self, rows=self.rows[rows])

    def of(self, groups: Sequence[Sequence[str]]) -> "Columns":
        """Return the columns of these groups alone."""
        layout = self.layout.of(groups)
        return replace(self, layout=layout, matrices={p: m for p, m in self.matrices.items() if p in layout.spans})

    def zeroed(self, parties: Sequence[str]) -> "Columns":
        return replace(self, matrices={p: m for p, m in self.matrices.items() if p not in parties})

    async def times(self, v: Shared) -> Shared:
        """Return Mv, as rows × v's columns."""
        operands, spans = await _operands(self.engine, v.share, self._form(v)), self.layout.spans

        def product() -> Array:
            result = np.zeros((len(self), v.shape[1]), self.ring)
            for party, block, matrix in self._blocks():
                result[block] += kernels.matmul(matrix, operands(party)[spans[party]])
            return result

        return await self._result(product, (len(self), v.shape[1]), v, terms=len(v))

    async def premultiplied(self, v: Shared) -> Shared:
        """Return vM, as v's rows × columns."""
        operands, spans = await _operands(self.engine, v.share, self._form(v)), self.layout.spans

        def product() -> Array:
            result = np.zeros((len(v), self.layout.width), self.ring)
            for party, block, matrix in self._blocks():
                result[:, spans[party]] += kernels.matmul(operands(party)[:, block], matrix)
            return result

        return await self._result(product, (len(v), self.layout.width), v, terms=len(self))

    async def weighted(self, v: Shared) -> Shared:
        """Return v's rows × columns × rows: Mᵀ, with each row of M multiplied by its weight."""
        operands, spans = await _operands(self.engine, v.share, self._form(v)), self.layout.spans
        shape = len(v), self.layout.width, len(self)

        def product() -> Array:
            result = np.zeros(shape, self.ring)
            for party, block, matrix in self._blocks():
                result[:, spans[party], block] += operands(party)[:, None, block] * matrix.T
            return result

        return await self._result(product, shape, v, terms=1)

    def _form(self, v: Shared) -> Form:
        if v.ring != self.ring:
            raise TypeError("These shares are in different rings.")
        return sums(self.ring)

    def _blocks(self) -> Iterator[tuple[str, slice, Array]]:
        first = self.rows.start
        for party, matrix in self.matrices.items():
            for block in blocks(len(self), _BLOCK_BYTES // (self.layout.widths[party] * self.ring.itemsize)):
                yield party, block, matrix[first + block.start : first + block.stop].astype(self.ring, copy=False)

    async def _result(self, product: Callable[[], Array], shape: tuple[int, ...], v: Shared, *, terms: int) -> Shared:
        share = await _with_dealt(self.engine, product, shape, sums(self.ring))
        return Shared(self.engine, share, self.bits + v.bits, self.bound * v.bound * terms)


@dataclass(frozen=True)
class BitColumns:
    """As `Columns`, modulo 2. Each matrix is columns × words of 64 rows."""

    engine: Engine
    layout: Layout
    matrices: Mapping[str, Array]
    rows: int

    @classmethod
    async def share(cls, engine: Engine, layout: Layout, values: Callable[[str], Mask], *, rows: int) -> "BitColumns":
        matrices = {}
        for party in (party for party in layout.spans if layout.widths[party]):
            shape, seed = (layout.widths[party], -(-rows // 64)), None if engine.plain else engine.seed_of(party)
            matrix = mask = Masks(seed).words(shape, WIDE) if seed else None
            if engine.holds(party):
                matrix = np.zeros(shape, WIDE)
                matrix.view(BYTE)[:, : -(-rows // 8)] = np.packbits(values(party).T, axis=1)
                if mask is not None:
                    await engine.broadcast(party, matrix ^ mask, shape, xors(WIDE))
            elif not engine.deals:
                matrix = await engine.broadcast(party, None, shape, xors(WIDE))
            assert matrix is not None
            matrices[party] = matrix
        return cls(engine, layout, matrices, rows)

    def of(self, groups: Sequence[Sequence[str]]) -> "BitColumns":
        layout = self.layout.of(groups)
        return replace(self, layout=layout, matrices={p: m for p, m in self.matrices.items() if p in layout.spans})

    async def chosen(self, hot: Bits) -> Bits:
        """Return hot's rows × rows: for each one-hot row, the column that it marks, or zeros if it marks none."""
        operands, spans = await _operands(self.engine, hot.share, BITS), self.layout.spans
        shape = len(hot), -(-self.rows // 64)

        def product() -> Array:
            parts = (kernels.bit_matmul(operands(p)[:, spans[p]], matrix) for p, matrix in self.matrices.items())
            return reduce(np.bitwise_xor, parts, np.zeros(shape, WIDE))

        share = await _with_dealt(self.engine, product, shape, xors(WIDE))
        return Bits(self.engine, np.unpackbits(np.ascontiguousarray(share).view(BYTE), axis=1, count=self.rows))


async def _operands(engine: Engine, share: Array, form: Form) -> Callable[[str], Array]:
    """Open v under a fresh mask, and return by what this party multiplies each owner's matrix."""
    if engine.plain:
        return lambda _: share
    masks = engine.random_by_party(share.shape, form)
    mask = reduce(form.plus, masks.values())
    public = await engine.exchange(mask if engine.deals else form.plus(share, mask), form)
    negated = mask if form.xor or engine.deals else -mask
    last: dict[str, Array] = {}

    def operand(owner: str) -> Array:
        if not engine.deals and not engine.holds(owner):
            return negated
        if owner not in last:
            last.clear()
            whole = mask if engine.deals else public
            last[owner] = whole ^ masks[owner] if form.xor else whole - masks[owner]
        return last[owner]

    return operand


async def _with_dealt(engine: Engine, product: Callable[[], Array], shape: tuple[int, ...], form: Form) -> Array:
    if engine.plain:
        return product()
    if engine.deals:
        return await engine.deal(product, shape, form)
    return form.plus(product(), await engine.deal(product, shape, form))


def _encoded(values: Floats | Mask, bits: int, bound: float, ring: Ring, party: str) -> Array:
    if values.dtype == np.bool_ and not bits:
        return values
    if not np.abs(values).max(initial=0) <= bound:
        raise RingOverflowError(f"an input of {party} is beyond its bound of {bound:g}, or is not finite.")
    return encode(values, bits, ring)


def _allocate(engine: Engine, shape: tuple[int, int], ring: Ring, *, on_disk: bool) -> Array:
    if not on_disk:
        return np.empty(shape, ring)
    # The file has no name, so it goes when the process does.
    with tempfile.TemporaryFile(dir=engine.scratch) as file:
        return np.asarray(np.memmap(file, ring, "w+", shape=shape))


def _check_disk(engine: Engine, size: int) -> None:
    """A mapped file that outgrows its disk would kill the process without a word."""
    folder = engine.scratch or tempfile.gettempdir()
    if size > (free := shutil.disk_usage(folder).free):
        needs = f"needs {size / 1e9:,.1f} GB of disk for the masked columns"
        raise ConfigError(
            f"this job {needs}, and {folder} has {free / 1e9:,.1f} GB free. Make room, or use fewer columns or bins.",
            public=f"{needs}, and has less.",
        )
