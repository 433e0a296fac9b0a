"""Which model answers, while models are replaced, refused and retired. The sessions here are stand-ins."""

import asyncio
from contextlib import asynccontextmanager
from types import SimpleNamespace

import pytest

from colonnade_common.errors import AbsentError, DataError, LinkLostError, PolicyError
from colonnade_common.models.parts import is_retired, manifest_of, retire
from colonnade_common.storage.files import write_atomically
from colonnade_server.online import partners as module
from colonnade_server.stability import Stability

REFUSALS = [PolicyError("lab: refuses."), AbsentError("newcomer did not join.")]


class World:
    def __init__(self, folder):
        self.folder, self.named, self.falls_back = folder, "old", False
        self.refusals, self.damaged, self.offers, self.sessions = {}, set(), [], []
        self.accepting = asyncio.Event()
        self.accepting.set()
        for name in "old", "new":
            write_atomically(manifest_of(folder / name), b"{}")

    def load(self, folder):
        if folder.name in self.damaged or is_retired(folder):
            raise DataError("it cannot be loaded.")

        async def results(table, scored, away):
            return f"fallback of {folder.name}"

        part = SimpleNamespace(job=folder.name)
        stability = Stability(None)
        return SimpleNamespace(
            part=part, groups=[["lab"]], falls_back=self.falls_back, results=results, stability=stability
        )

    async def start(self, service, scorer, *, deadline):
        self.offers.append(scorer.part.job)
        await self.accepting.wait()
        if refusal := self.refusals.get(scorer.part.job):
            raise refusal
        self.sessions.append(Session(scorer.part.job))
        return self.sessions[-1]

    @asynccontextmanager
    async def serving(self):
        self.partners = module.Partners(
            SimpleNamespace(), locate=lambda: self.folder / self.named, load=self.load, deadline=1
        )
        task = asyncio.create_task(self.partners.keep())
        async with asyncio.timeout(20):
            await self.answers("old")
            yield
        task.cancel()
        await asyncio.wait([task])

    async def answer(self):
        async with self.partners.turn:
            try:
                return await self.partners.score(None)
            except AbsentError as error:
                return str(error)

    async def answers(self, expected):
        while await self.answer() != expected:
            await asyncio.sleep(0.005)

    async def offer_new(self, refusal=None):
        self.named, self.refusals = "new", {"new": refusal}
        await until(lambda: "new" in self.offers)


class Session:
    def __init__(self, job):
        self.job, self.rounds, self.stale, self.lost, self.closed = job, 0, False, False, False

    async def check(self):
        if self.lost:
            raise LinkLostError("lost lab.")

    async def score(self, table):
        await self.check()
        return self.job

    async def close(self, error):
        self.closed = True


async def until(condition):
    while not condition():
        await asyncio.sleep(0.005)


@pytest.fixture
def play(tmp_path, monkeypatch):
    world = World(tmp_path)
    monkeypatch.setattr(module, "Session", world)
    monkeypatch.setattr(module, "_LOOK_SECONDS", 0.005)

    def play(story, **settings):
        async def whole():
            async with world.serving():
                await story(world)

        vars(world).update(settings)
        asyncio.run(whole())

    return play


@pytest.mark.parametrize("refusal", REFUSALS)
def test_a_retired_model_stops_although_the_next_one_is_refused(play, refusal):
    async def story(world):
        await world.offer_new(refusal)
        assert await world.answer() == "old"
        retire(world.folder / "old")
        await world.answers(f"this model is retired. The next model, new: {refusal}")
        assert not world.partners.can_score
        world.refusals.clear()
        await world.answers("new")

    play(story)


def test_a_retired_model_gives_no_fallback_either(play):
    async def story(world):
        await world.offer_new(REFUSALS[0])
        retire(world.folder / "old")
        await world.answers("fallback of new")
        retire(world.folder / "new")
        await until(lambda: not world.partners.can_score)
        assert "retired" in await world.answer()

    play(story, falls_back=True)


@pytest.mark.parametrize("refusal", REFUSALS)
@pytest.mark.parametrize("change", ["lost", "stale"])
def test_the_old_model_gets_a_new_session_while_the_next_one_is_refused(play, refusal, change):
    async def story(world):
        await world.offer_new(refusal)
        setattr(world.sessions[0], change, True)
        await until(lambda: len(world.sessions) == 2 and world.sessions[0].closed)
        assert await world.answer() == "old"

    play(story)


def test_retiring_the_refused_model_leaves_the_old_one_online(play):
    async def story(world):
        await world.offer_new(REFUSALS[0])
        retire(world.folder / "new")
        await asyncio.sleep(0.1)
        assert await world.answer() == "old" and len(world.sessions) == 1

    play(story)


@pytest.mark.parametrize("withdrawal", ["retired", "unlinked"])
def test_a_model_that_is_withdrawn_while_the_clients_load_it_never_answers(play, withdrawal):
    async def story(world):
        world.accepting.clear()
        await world.offer_new()
        if withdrawal == "retired":
            retire(world.folder / "new")
        else:
            world.named, world.damaged = "old", {"old"}
        await asyncio.sleep(0.1)
        world.accepting.set()
        await until(lambda: len(world.sessions) == 2 and world.sessions[1].closed)
        assert await world.answer() == "old"

    play(story)


def test_a_model_that_was_half_copied_is_loaded_once_it_is_whole(play):
    async def story(world):
        world.named = "new"
        await asyncio.sleep(0.1)
        assert await world.answer() == "old"
        world.damaged.clear()
        await world.answers("new")

    play(story, damaged={"new"})
