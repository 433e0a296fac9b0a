"""Each party's own matrix, times shares.

An owner sends M + R to the other data parties once, where R comes from a seed that only it and the dealer have. To
multiply by a shared v, all open V = v + u, where u is the sum of the parties' own masks u_p. Then

    Mv = M(V − u_owner) − Σ_others (M + R)u_p + R(u − u_owner).

The owner computes the first term, each other party one term of the sum, and the last is dealt.

Nobody has the job's rows of a client that is joined unseen (`join`). Their shares are opened once as X = M + R, where R
is the sum of the server's mask and the client's. Then Mv = X[v] − [R]V + [Ru], as in any product of shares.
"""

import math
from collections.abc import Awaitable, Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache, partial, reduce
from itertools import accumulate
from typing import Protocol, TypeVar, cast

import numpy as np

from colonnade_common.arrays import Array, Floats, Mask, blocks
from colonnade_common.config.links import SERVER
from colonnade_common.numeric.join import JobRows, encoded, rounded_bound
from colonnade_common.shares import kernels
from colonnade_common.shares.engine import BITS, Engine, Form, sums, xors
from colonnade_common.shares.masks import Masks
from colonnade_common.shares.matrices import (
    Drawn,
    Kernel,
    LocalMatrix,
    Matrix,
    Product,
    Readable,
    add_premultiplied,
    add_times,
    add_weighted,
    check_disk,
    row_blocks,
)
from colonnade_common.shares.ring import BYTE, WIDE, Ring
from colonnade_common.shares.values import Bits, Shared

_JOINED_BYTES = 1 << 23  # in one round
MEMORY_BYTES = 1 << 29  # larger matrices go to a temporary file, and the dealer draws their masks anew for each use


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


@dataclass(frozen=True)
class Columns:
    """The parties' matrices side by side. Slicing it gives a range of its rows."""

    engine: Engine
    layout: Layout
    matrices: Mapping[str, Readable]  # M at its owner, M + R at the other data parties, R at the dealer
    rows: range
    bits: int
    bound: float
    ring: Ring
    masks: Mapping[str, Readable]  # R at its owner, or this party's part of it
    joined: Collection[str] = ()  # the groups whose matrices nobody has, by their first members

    @classmethod
    async def share(
        cls,
        engine: Engine,
        layout: Layout,
        values: Callable[[str, slice], Floats | Mask],
        *,
        rows: int | JobRows,
        bits: int,
        bound: float,
        ring: Ring = WIDE,
        compact: Callable[[str], Awaitable[Readable]] | None = None,
        computed: Callable[[Sequence[str], slice], Awaitable[Shared]] | None = None,
        unowned: Collection[str] = (),
    ) -> "Columns":
        """`values(party, rows)` is called only at that party, for a block at a time. Bits have a `bound` of 1.

        With `compact`, an owner keeps what that returns for it, in place of its matrix. For a group that is joined
        unseen, the blocks are of each member's whole table; or `computed` gives shares of a block of the job's rows.
        It does so for the `unowned` groups too, which are named by their first members.
        """
        job = rows if isinstance(rows, JobRows) else JobRows.of(engine, rows)
        rows, groups = len(job), [group for group in layout.groups if layout.widths[group[0]]]
        joined = {group[0]: group for group in groups if group[0] in job.tables or group[0] in unowned}
        parties = [party for group in groups if group[0] not in joined for party in group]
        stored = [*(party for party in parties if not (compact and engine.holds(party))), *joined, *joined]
        size = rows * ring.itemsize * sum(layout.widths[party] for party in stored)
        matrices: dict[str, Readable] = {}
        masks: dict[str, Readable] = {}
        is_large = size > MEMORY_BYTES and not engine.cluster
        if is_large and not engine.deals:
            check_disk(engine.scratch, size)
        for party in parties:
            width, seed = layout.widths[party], None if engine.plain else engine.seed_of(party)
            mask, matrix = Drawn([seed], (rows, width), ring) if seed else None, None
            if engine.deals and is_large:
                matrices[party] = LocalMatrix(mask)
                continue
            if mask and not engine.deals:
                masks[party] = LocalMatrix(mask)
            if compact and engine.holds(party):
                matrices[party] = await compact(party)
            else:
                matrices[party] = matrix = allocate(engine, (rows, width), ring, on_disk=is_large)
            for block in row_blocks(rows, width, ring) if matrix or mask else ():
                shape = block.stop - block.start, width
                if engine.holds(party):
                    words = encoded(values(party, block), bits, bound, ring, party)
                    if mask:
                        await engine.broadcast(party, words + mask[block], shape, sums(ring))
                elif mask:
                    words = mask[block]
                else:
                    words = cast(Array, await engine.broadcast(party, None, shape, sums(ring)))
                if matrix:
                    await matrix.write(block, words.astype(ring, copy=False))

        async def picked(group: Sequence[str], block: slice) -> Shared:
            return await group_rows(job[block], layout, group, values, bits=bits, bound=bound, ring=ring)

        for first, group in joined.items():
            shares, shape = partial(computed or picked, group), (rows, layout.widths[first])
            # Every party has a part in the mask of cells that come from several.
            holders = engine.parties[1:] if first in unowned else group
            matrices[first], part = await _masked_matrix(engine, holders, shares, shape, ring, is_large=is_large)
            masks |= {first: part} if part else {}
        return cls(engine, layout, matrices, range(rows), bits, rounded_bound(bound, bits), ring, masks, set(joined))

    @property
    def width(self) -> int:
        """Of its words, as `Shared.width`."""
        return math.ceil(math.ldexp(self.bound, self.bits)).bit_length()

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
        result = np.zeros((len(self), v.shape[1]), self.ring)
        for party, matrix, operand in _terms(self, operands):
            result += await matrix.compute(Product(add_times, operand[spans[party]], result.shape), self.rows)
        return await self._result(result, v, terms=len(v))

    async def premultiplied(self, v: Shared) -> Shared:
        """Return vM, as v's rows × columns."""
        operands = await _operands(self.engine, v.share, self._form(v))
        return await self._result(await self._by_column(add_premultiplied, operands, len(v)), v, terms=len(self))

    async def weighted(self, v: Shared) -> Shared:
        """Return v's rows × columns × rows: Mᵀ, with each row of M times its weight."""
        return await self._weighted(v, await _operands(self.engine, v.share, self._form(v)))

    async def _weighted(self, v: Shared, operands: "_Operands") -> Shared:
        return await self._result(await self._by_column(add_weighted, operands, len(v), len(self)), v, terms=1)

    async def grams(self, v: Shared) -> Shared:
        """Return v's rows × columns × columns: MᵀM, with each row of M counted by its weight.

        The weighted columns are opened under a mask, to be multiplied again; those of the widest group that has
        its own rows need not be.
        """
        engine, layout, form, count = self.engine, self.layout, self._form(v), len(v)
        widest = max(layout.groups, key=lambda group: -1 if group[0] in self.joined else layout.widths[group[0]])
        widest = [] if widest[0] in self.joined else widest
        rest = self.of([group for group in layout.groups if group != widest])
        span = layout.spans[widest[0]] if widest else slice(0)
        operands = await _operands(engine, v.share, form)
        result = np.zeros((count, layout.width, layout.width), self.ring)
        for party in (party for party in widest if party in self.matrices):
            result[:, span, span] += await self._own_grams(party, operands.of(party))
        if rest.layout.width:
            weighted = await rest._weighted(v, operands)
            found = (await self.premultiplied(weighted.reshape(-1, len(self)))).share.reshape(count, -1, layout.width)
            others = np.delete(np.arange(layout.width), span)
            result[:, others] = found
            result[:, span, others] = found[:, :, span].transpose(0, 2, 1)
        return Shared(engine, result, 2 * self.bits + v.bits, self.bound * self.bound * v.bound * len(self))

    async def _own_grams(self, party: str, operand: Array) -> Array:
        """For one row m, with X = m + r, w = u − u_owner and D = wr dealt, v mᵀm is

        (V − u_owner) mᵀm − w XᵀX + DᵀX + XᵀD − Dᵀr.
        """
        engine, matrix, width, form = self.engine, self.matrices[party], self.layout.widths[party], sums(self.ring)

        async def times(matrix: Readable, left: Array) -> Array:
            product = Product(add_premultiplied, left.reshape(-1, len(self)), (len(left) * width, width))
            return (await matrix.compute(product, self.rows)).reshape(-1, width, width)

        weighted = await matrix.compute(Product(add_weighted, operand, (len(operand), width, len(self))), self.rows)
        share = await times(matrix, weighted)
        if engine.plain:
            return share
        dealt = await engine.deal(lambda: weighted, weighted.shape, form)
        if not engine.deals:
            mixed = await times(matrix, dealt)
            if engine.holds(party):
                mixed += await times(self.masks[party], dealt)
            share += mixed + mixed.transpose(0, 2, 1)
        return await _with_dealt(engine, -share if engine.deals else share, form)

    async def _by_column(self, kernel: Kernel, operands: "_Operands", count: int, *rest: int) -> Array:
        result, spans = np.zeros((count, self.layout.width, *rest), self.ring), self.layout.spans
        for party, matrix, operand in _terms(self, operands):
            own = result[:, spans[party]]
            own += await matrix.compute(Product(kernel, operand, own.shape), self.rows)
        return result

    def _form(self, v: Shared) -> Form:
        if v.ring != self.ring:
            raise TypeError("These shares are in different rings.")
        return sums(self.ring)

    async def _result(self, product: Array, v: Shared, *, terms: int) -> Shared:
        share = await _with_dealt(self.engine, product, sums(self.ring))
        return Shared(self.engine, share, self.bits + v.bits, self.bound * v.bound * terms)


@dataclass(frozen=True)
class BitColumns:
    """As `Columns`, modulo 2. Each matrix is columns × words of 64 rows."""

    engine: Engine
    layout: Layout
    matrices: Mapping[str, Array]
    rows: int
    masks: Mapping[str, Array]
    joined: Collection[str]

    @classmethod
    async def share(
        cls, engine: Engine, layout: Layout, values: Callable[[str], Mask], *, rows: int, joined: Mapping[str, Bits]
    ) -> "BitColumns":
        """`joined` has rows × columns for each party that does not have its own rows."""
        matrices, masks = dict[str, Array](), dict[str, Array]()
        for party, bits in joined.items():
            matrices[party] = words = _packed(bits.share)
            if not engine.plain:
                own = engine.random(words.shape, xors(WIDE))
                matrices[party] = await engine.exchange(own if engine.deals else words ^ own, xors(WIDE))
                masks |= {} if engine.deals else {party: own}
        for party in (party for party in layout.spans if layout.widths[party] and party not in joined):
            shape, seed = (layout.widths[party], -(-rows // 64)), None if engine.plain else engine.seed_of(party)
            matrix = mask = Masks(seed).words(shape, WIDE) if seed else None
            if engine.holds(party):
                matrix = _packed(values(party))
                if mask is not None:
                    await engine.broadcast(party, matrix ^ mask, shape, xors(WIDE))
            elif not engine.deals:
                matrix = await engine.broadcast(party, None, shape, xors(WIDE))
            assert matrix is not None
            matrices[party] = matrix
        return cls(engine, layout, matrices, rows, masks, set(joined))

    def of(self, groups: Sequence[Sequence[str]]) -> "BitColumns":
        layout = self.layout.of(groups)
        return replace(self, layout=layout, matrices={p: m for p, m in self.matrices.items() if p in layout.spans})

    async def chosen(self, hot: Bits) -> Bits:
        """Return hot's rows × rows: for each one-hot row, the column that it marks, or zeros if it marks none."""
        operands, spans = await _operands(self.engine, hot.share, BITS), self.layout.spans
        shape = len(hot), -(-self.rows // 64)
        parts = (kernels.bit_matmul(operand[:, spans[p]], matrix) for p, matrix, operand in _terms(self, operands))
        share = await _with_dealt(self.engine, reduce(np.bitwise_xor, parts, np.zeros(shape, WIDE)), xors(WIDE))
        return Bits(self.engine, np.unpackbits(np.ascontiguousarray(share).view(BYTE), axis=1, count=self.rows))


def _packed(bits: Array) -> Array:
    matrix = np.zeros((bits.shape[1], -(-len(bits) // 64)), WIDE)
    matrix.view(BYTE)[:, : -(-len(bits) // 8)] = np.packbits(bits.T, axis=1)
    return matrix


async def group_rows(
    rows: JobRows,
    layout: Layout,
    group: Sequence[str],
    values: Callable[[str, slice], Floats | Mask],
    *,
    bits: int,
    bound: float,
    ring: Ring = WIDE,
) -> Shared:
    """Return shares of a group's columns in these rows."""
    first, *others = [
        await rows.numbers(party, partial(values, party), layout.widths[party], bits=bits, bound=bound, ring=ring)
        for party in group
    ]
    return sum(others, first).within(first.bound, because="one member supplies each row")


async def _masked_matrix(
    engine: Engine,
    group: Sequence[str],
    shares: Callable[[slice], Awaitable[Shared]],
    shape: tuple[int, int],
    ring: Ring,
    *,
    is_large: bool,
) -> tuple[Readable, Readable | None]:
    """Return X and this party's part of R, if it has one; at the dealer, R."""
    holders, form = [SERVER, *group], sums(ring)
    seeds = [] if engine.plain else [seed for party in holders if (seed := engine.seed_of(party))]
    mask = Drawn(seeds, shape, ring) if seeds else None
    public = None if engine.deals else allocate(engine, shape, ring, on_disk=is_large)
    kept = allocate(engine, shape, ring, on_disk=is_large) if mask and not (engine.deals and is_large) else None
    for block in blocks(shape[0], _JOINED_BYTES // (shape[1] * ring.itemsize)):
        words = (await shares(block)).share
        if not engine.plain:
            if len(holders) < len(engine.parties):  # shares of zero hide the messages of the others
                words = words + await engine.deal(partial(np.zeros_like, words), words.shape, form)
            if mask and kept:
                await kept.write(block, own := mask[block])
                words = words + own
            words = await engine.exchange(words, form)
        if public:
            await public.write(block, words)
    return (public, kept) if public else (kept or LocalMatrix(mask), None)


@dataclass(frozen=True)
class _Operands:
    """By what this party multiplies each matrix, once v is opened under a fresh mask."""

    of: Callable[[str], Array]  # an owner's
    share: Array  # a joined one; at the dealer, the whole mask
    negated: Callable[[], Array]  # its part of a joined one's R


_M = TypeVar("_M")
_M_co = TypeVar("_M_co", covariant=True)


class _Kept(Protocol[_M_co]):
    @property
    def matrices(self) -> Mapping[str, _M_co]: ...
    @property
    def masks(self) -> Mapping[str, _M_co]: ...
    @property
    def joined(self) -> Collection[str]: ...


def _terms(columns: _Kept[_M], operands: _Operands) -> Iterator[tuple[str, _M, Array]]:
    for party, matrix in columns.matrices.items():
        if party not in columns.joined:
            yield party, matrix, operands.of(party)
            continue
        yield party, matrix, operands.share
        if party in columns.masks:
            yield party, columns.masks[party], operands.negated()


async def _operands(engine: Engine, share: Array, form: Form) -> _Operands:
    if engine.plain:
        return _Operands(lambda _: share, share, share.copy)
    masks = engine.random_by_party(share.shape, form)
    mask = reduce(form.plus, masks.values())
    public = await engine.exchange(mask if engine.deals else form.plus(share, mask), form)

    @lru_cache(1)
    def operand(owner: str | None) -> Array:
        if owner is None:
            return mask if form.xor else -mask
        whole = mask if engine.deals else public
        own: Array = whole ^ masks[owner] if form.xor else whole - masks[owner]
        return own

    return _Operands(
        lambda owner: operand(owner if engine.deals or engine.holds(owner) else None),
        mask if engine.deals else share,
        cache(lambda: public if form.xor else -public),
    )


async def _with_dealt(engine: Engine, product: Array, form: Form) -> Array:
    if engine.plain:
        return product
    dealt = await engine.deal(lambda: product, product.shape, form)
    return dealt if engine.deals else form.plus(product, dealt)


def allocate(engine: Engine, shape: tuple[int, int], ring: Ring, *, on_disk: bool) -> Matrix:
    if engine.cluster:
        return engine.cluster.matrix(shape[0])
    return LocalMatrix.on_disk(shape, ring, engine.scratch) if on_disk else LocalMatrix(np.empty(shape, ring))
