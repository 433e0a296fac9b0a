"""What a program on shares runs on: masks, dealt values, rounds, and `open`, the only way out.

Every party runs the same program. A protocol is therefore written once, and reads differently by role:

| Call | At a data party | At the dealer |
|---|---|---|
| `random` | its share of a fresh mask | the whole mask |
| `deal` | its share of a function of masks | computes that function, and shares it out |
| `exchange` | the sum of all parties' masked shares | nothing |

The plain role has no masks. It computes each operation's definition, which stands at the top of that operation.
"""

import secrets
from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, overload

import numpy as np
from numpy.typing import ArrayLike

from colonnade_common.arrays import Array, Floats, Indices
from colonnade_common.shares.disclosure import EVERYONE, Disclosures, Opening
from colonnade_common.shares.grid import BIT, Unrounded, Whole
from colonnade_common.shares.masks import SEED_BYTES, Masks
from colonnade_common.shares.matrices import Cluster
from colonnade_common.shares.ring import BYTE, WIDE, Ring, RingOverflowError, decode, encode, signed, size_of
from colonnade_common.shares.rounds import Rounds
from colonnade_common.shares.values import Bits, Shared

A = TypeVar("A")
B = TypeVar("B")
C = TypeVar("C")
D = TypeVar("D")
Branch = Coroutine[Any, Any, A]
Shape = tuple[int, ...]


@dataclass(frozen=True)
class Form:
    """How an array is shared. Only the low `size` bytes of a word count, and travel; a size of 0 is one bit."""

    ring: Ring
    size: int
    xor: bool = False

    def plus(self, first: Array, second: Array) -> Array:
        total: Array = first ^ second if self.xor else first + second
        return total


BITS = Form(BYTE, 0, xor=True)


@cache
def sums(ring: Ring, size: int | None = None) -> Form:
    return Form(ring, size or ring.itemsize)


@cache
def xors(ring: Ring) -> Form:
    return Form(ring, ring.itemsize, xor=True)


@dataclass(eq=False)
class Exchange:
    """A masked share on its way. After the round, `words` is the sum over all data parties."""

    engine: "Engine"
    words: Array
    form: Form


class Engine(ABC):
    """One party's side of one program. `parties` are the data parties, the server first."""

    plain = False  # it holds every value whole
    deals = False  # it is the helper, and holds no value at all
    leads = False  # it adds the public constants
    scratch: Path | None = None  # a folder for what does not fit in memory
    cluster: Cluster | None = None  # keeps the matrices instead

    def __init__(self, parties: Sequence[str], disclosures: Disclosures, rounds: Rounds | None = None) -> None:
        self.parties, self.disclosures, self._rounds = tuple(parties), disclosures, rounds or Rounds()

    # What the roles do differently.

    @abstractmethod
    def holds(self, party: str) -> bool:
        """Return whether `party`'s own inputs are here."""

    @abstractmethod
    def random(self, shape: Shape, form: Form) -> Array:
        """Draw a mask that is the sum of a uniform share from each data party."""

    @abstractmethod
    def random_by_party(self, shape: Shape, form: Form) -> dict[str, Array]:
        """As `random`, but return the shares: its own at a data party, and all of them at the dealer."""

    @abstractmethod
    def seed_of(self, party: str) -> bytes | None:
        """Draw a seed that only `party` and the dealer get."""

    @abstractmethod
    async def deal(self, value: Callable[[], Array], shape: Shape, form: Form) -> Array:
        """Share out `value()`, which only the dealer calls, from masks alone."""

    @abstractmethod
    async def broadcast(self, party: str, masked: Array | None, shape: Shape, form: Form) -> Array | None:
        """Carry what `party` has masked to the other data parties."""

    @abstractmethod
    async def to_server(self, party: str, masked: Array | None, shape: Shape, form: Form) -> Array | None:
        """Carry what the client `party` has masked to the server alone."""

    @abstractmethod
    async def carry_out(self, exchanges: Sequence[Exchange]) -> None:
        """Make one round of these, which may belong to several of this party's programs."""

    @abstractmethod
    async def _tell_dealer(self, numbers: Indices | None, *, count: int, most: int) -> Indices: ...

    async def finish(self) -> None:  # noqa: B027
        """Call this when the program has ended."""

    # Rounds.

    async def exchange(self, masked_share: Array, form: Form) -> Array:
        """Return the sum of all data parties' `masked_share`, each of which must hold a fresh uniform mask."""
        self._rounds.queued.append(exchange := Exchange(self, masked_share, form))
        await self._rounds.next()
        return exchange.words

    async def until(self, is_ready: Callable[[], bool]) -> None:
        """Let the other branches go on, until one of them has made `is_ready` true."""
        while not is_ready():
            await self._rounds.next()

    @overload
    async def together(self, a: Branch[A], b: Branch[B], /) -> tuple[A, B]: ...
    @overload
    async def together(self, a: Branch[A], b: Branch[B], c: Branch[C], /) -> tuple[A, B, C]: ...
    @overload
    async def together(self, a: Branch[A], b: Branch[B], c: Branch[C], d: Branch[D], /) -> tuple[A, B, C, D]: ...
    async def together(self, *branches: Branch[Any]) -> tuple[Any, ...]:
        """Run independent operations in the rounds of the longest."""
        return tuple(await self._rounds.share(branches))

    async def each(self, branches: Iterable[Branch[A]]) -> list[A]:
        """As `together`, for any number of one kind."""
        return await self._rounds.share(branches)

    # The ways in. An input is a share as it stands, because whatever leaves a party is masked first.

    def zeros(self, shape: Shape, bits: int = 0, ring: Ring = WIDE) -> Shared:
        return Shared(self, np.zeros(shape, ring), bits, 0)

    def constant(self, values: ArrayLike, bits: int = 0, ring: Ring = WIDE) -> Shared:
        return self.zeros(np.shape(values), bits, ring) + values

    def constant_bits(self, values: Array) -> Bits:
        return Bits(self, values.astype(BYTE) if self.leads else np.zeros(values.shape, BYTE))

    def input(
        self, party: str, values: Callable[[], ArrayLike], shape: Shape, *, bits: int, bound: float, ring: Ring = WIDE
    ) -> Shared:
        """Share `party`'s `values()`, which nobody else calls. `bound` is public."""
        words = np.zeros(shape, ring)
        if self.holds(party):
            own = np.broadcast_to(np.asarray(values(), np.float64), shape)
            if not np.abs(own).max(initial=0) <= bound:
                raise RingOverflowError(f"an input of {party} is beyond its bound of {bound:g}, or is not finite.")
            words = encode(own, bits, ring)
        return Shared(self, words, bits, float(np.ldexp(np.ceil(np.ldexp(bound, bits)), -bits)))

    def input_bits(self, party: str, values: Callable[[], ArrayLike], shape: Shape) -> Bits:
        own = np.asarray(values(), np.bool_) if self.holds(party) else False
        return Bits(self, np.broadcast_to(own, shape).astype(BYTE))

    # The ways out.

    async def open(self, value: Shared | Bits, *, to: str, what: Opening) -> Floats | None:
        """Return `value`, rounded and clamped to `what`'s grid, at the party `to` or at every data party."""
        what = what.on(BIT) if isinstance(value, Bits) else what
        self.disclosures.record(what, to=to, values=value.share.size)
        if isinstance(value, Bits) or isinstance(what.grid, Unrounded) or not value.share.size:
            return self._seen(what, await self._reveal(value, to))
        places, (first, last) = (await what.grid.places(value)).padded(0), what.grid.span
        if places.bits or what.grid.bits > size_of(places.ring):
            raise TypeError(f'"{what.what}" is declared as whole numbers that these shares do not hold.')
        if self.plain and not first <= signed(places.share).min() <= signed(places.share).max() <= last:
            raise RingOverflowError(f'"{what.what}" passed its range, which is a bug in Colonnade.')
        # Only the counted bits stay in the word. So the count holds even if a false claim has spoilt the clamp.
        spare = size_of(places.ring) - what.grid.bits
        words = await self._reveal_words((places - first).share << spare, sums(places.ring), to)
        return self._seen(what, None if words is None else what.grid.values((words >> spare).astype(np.int64) + first))

    async def publish(self, counts: Shared | Bits, *, what: Opening) -> list[int]:
        """Open a few whole numbers that shape the rest of the program, to the dealer too."""
        most = 1 if isinstance(counts, Bits) else int(counts.bound)
        what = what.on(Whole(0, most))
        self.disclosures.record(what, to=EVERYONE, values=counts.share.size)
        opened = self._seen(what, await self._reveal(counts, EVERYONE))
        numbers = None if opened is None else opened.astype(np.int64).ravel()
        published: list[int] = (await self._tell_dealer(numbers, count=counts.share.size, most=most)).tolist()
        return published

    async def decide(self, bit: Bits, *, what: Opening) -> bool:
        """Publish one bit, on which the program branches."""
        return bool((await self.publish(bit, what=what))[0])

    def _seen(self, what: Opening, values: Floats | None) -> Floats | None:
        if values is not None and self.disclosures.witness:
            self.disclosures.witness(what, values)
        return values

    async def _reveal(self, value: Shared | Bits, to: str) -> Floats | None:
        words = await self._reveal_words(
            value.share, BITS if isinstance(value, Bits) else sums(value.checked().ring), to
        )
        if words is None:
            return None
        return words.astype(np.float64) if isinstance(value, Bits) else decode(words, value.bits)

    async def _reveal_words(self, share: Array, form: Form, to: str) -> Array | None:
        learns = not self.deals and (to == EVERYONE or self.holds(to))
        if self.plain:
            return share
        # Shares of zero make each message uniform, and the recipient's pad hides their sum from the others.
        zero = await self.deal(lambda: np.zeros_like(share), share.shape, form)
        pad = np.zeros_like(share)
        if learns and to != EVERYONE:
            pad = draw(Masks(secrets.token_bytes(SEED_BYTES)), share.shape, form)
        padded = await self.exchange(form.plus(form.plus(share, zero), pad), form)
        words: Array = padded ^ pad if form.xor else padded - pad
        return words if learns else None


def draw(masks: Masks, shape: Shape, form: Form) -> Array:
    return masks.words(shape, form.ring) if form.size else masks.bits(shape)
