"""What every program provides. A program is its plan: the server sends that, and every party runs it."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import nullcontext
from dataclasses import replace
from typing import ClassVar, Generic, Self, TypeVar

from colonnade_common.arrays import Array, Indices
from colonnade_common.models.context import Context, Progress
from colonnade_common.models.plan import Forecast, LearningPlan, Plan
from colonnade_common.models.stored import restore
from colonnade_common.shares.cluster import connect
from colonnade_common.shares.disclosure import Opening, Shown
from colonnade_common.shares.engine import Engine

Own = TypeVar("Own")  # what each data party puts in
Given = TypeVar("Given")  # what else the server puts in
Result = TypeVar("Result")


class Program(Plan, Generic[Own, Given, Result]):
    on_cluster: ClassVar[bool] = False  # it uses its matrices again and again, so a party's workers may keep them

    @property
    @abstractmethod
    def openings(self) -> tuple[Opening, ...]: ...

    @abstractmethod
    def _shows(self) -> Iterable[Shown]: ...

    @property
    def bits(self) -> Counter[tuple[str, str]]:
        """The most that it opens, by recipient and kind. The engine holds it to that."""
        bits = Counter[tuple[str, str]]()
        for shown in self._shows():
            bits[shown.to, shown.what.what] += shown.bits
        return +bits

    @property
    def bits_by_publisher(self) -> dict[str, Counter[tuple[str, str]]]:
        """`bits`, divided into what each client publishes and, under no name, the rest."""
        rest, published = self.bits, dict[str, Counter[tuple[str, str]]]()
        if isinstance(self, LearningPlan) and self.published:
            unpublished = self.model_copy(update={"published": []}).bits
            for party in self.published:
                published[party] = self.model_copy(update={"published": [party]}).bits - unpublished
                rest -= published[party]
        return {"": rest, **published}

    @property
    @abstractmethod
    def _remedy(self) -> str:
        """For a job that is too large."""

    @abstractmethod
    def _cost(self) -> Forecast: ...

    @abstractmethod
    async def _run(self, context: Context[Self, Own, Given]) -> Result: ...

    def forecast(self) -> Forecast:
        """Return what it would take at one party, or refuse a program that could not finish."""
        cost = self._cost()
        # A joined table travels whole a few times, and the job's rows of it are dealt and opened.
        columns = {party: self.columns[party] for party in self.joined}
        whole, picked = (
            (24 * self.joined[p].rows * width for p, width in columns.items()),
            24 * self.joined_rows * sum(columns.values()),
        )
        memory = cost.memory + self.stored_bytes + 24 * sum(self.columns.values()) + picked
        cost = replace(cost, memory=memory, traffic=cost.traffic + max(whole, default=0) + 2 * picked)
        cost.check(self._remedy)
        return cost

    async def run(
        self,
        engine: Engine,
        own: Mapping[str, Own],
        given: Given | None = None,
        *,
        words: Mapping[str, Array] | None = None,
        progress: Progress | None = None,
        cluster: str | None = None,
        places: Mapping[str, Indices] | None = None,
    ) -> Result:
        """`words` are this party's shares of what is `stored`. The server and the dealer have the `places`."""
        context = Context(
            engine, self, own, given, restore(engine, self.stored, words), progress or Progress(), places or {}
        )
        async with connect(cluster) if cluster and self.on_cluster else nullcontext() as workers:
            engine.cluster = workers
            with engine.disclosures.held_to(self.bits):
                result = await self._run(context)
        await engine.finish()
        return result
