"""A sealed job's several fits. As many as every party's memory allows run side by side, in the same rounds."""

import math
from collections import Counter
from collections.abc import AsyncGenerator, Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate

from colonnade_common.link.link import gather
from colonnade_common.models import context
from colonnade_common.models.plan import MOST_AT_ONCE
from colonnade_common.programs.fit import Fit
from colonnade_common.wire.shares_pb2 import Together
from colonnade_server.attempt import Attempt
from colonnade_server.stages.fit import Fitted, Fitter, Order, Prepared
from colonnade_server.stages.sealed import Planned

_MOST_BYTES = 2e9  # whatever the clients allow, since the server and the helper need as much


@dataclass(frozen=True)
class Unjudged:
    prepared: Prepared
    planned: Planned
    fit: context.Fitted

    async def judged(self, threshold: float | None) -> Fitted:
        return self.prepared.with_model(await self.planned.evaluated(self.fit, threshold))


async def fit_together(
    fitter: Fitter, attempt: Attempt, orders: Iterable[Order], count: int
) -> AsyncGenerator[Unjudged, None]:
    """Yield the fits of `count` orders in turn. Judge each before taking the next, as the clients expect."""
    room, ready, sizes = min(attempt.memory_bytes, _MOST_BYTES), list[tuple[Prepared, Planned]](), list[float]()
    for number, order in enumerate(orders, 1):
        prepared = await fitter.prepare(order)
        ready.append((prepared, planned := await Planned.with_clients(prepared.training)))
        sizes.append(_memory(planned.start))
        while ready and (number == count or len(ready) == MOST_AT_ONCE or sum(sizes) + sizes[-1] > room):
            size = max(sum(total <= room for total in accumulate(sizes)), 1)
            wave, ready, sizes = ready[:size], ready[size:], sizes[size:]
            for own, fit in zip(wave, await _side_by_side(attempt, [planned for _, planned in wave]), strict=True):
                yield Unjudged(*own, fit)
            del wave


def _memory(plan: Fit) -> float:
    """Each fit also keeps a party's prepared table and its inputs. One that needs the disk runs alone."""
    rows = {party: table.rows for party, table in plan.tables.items()}
    cells = max(rows.get(party, plan.train + plan.validation) * count for party, count in plan.columns.items())
    return math.inf if (cost := plan.forecast()).disk else cost.memory + 24 * cells


async def _side_by_side(attempt: Attempt, plans: Sequence[Planned]) -> list[context.Fitted]:
    assert attempt.helper is not None
    attempt.count_as("train")
    present = Counter(name for planned in plans for name in (planned.training.attempt or attempt).links)
    await gather(attempt.links[name].send(Together(fits=count)) for name, count in present.items())
    await attempt.helper.send(Together(fits=sum(planned.is_on_shares for planned in plans)))
    return await attempt.rounds.share(planned.fit(quietly=planned is not plans[-1]) for planned in plans)
