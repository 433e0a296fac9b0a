"""The rounds of boosting, from the last checkpoint to the finished forest."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from colonnade_common.arrays import Floats, Indices, Mask
from colonnade_common.config.network import SERVER
from colonnade_common.link.link import gather
from colonnade_common.link.tensors import pack
from colonnade_common.models.trees.bins import Bins, Splits
from colonnade_common.models.trees.settings import TreesSettings
from colonnade_common.progress import progress
from colonnade_common.seeds import derive
from colonnade_common.storage.state import State
from colonnade_common.wire.trees_pb2 import ForestDone, RoundDone
from colonnade_server.losses import mean_loss
from colonnade_server.models import Trained
from colonnade_server.models.trees.forest import Tree, predict, trees_from_state, trees_to_state
from colonnade_server.models.trees.gradients import Gradients, derivatives, intercepts
from colonnade_server.models.trees.growth import Grower
from colonnade_server.models.trees.opening import BATCH, gather_owners, vectors_per_tree
from colonnade_server.models.trees.owners import MaskedOwner, OpenOwner, Owner
from colonnade_server.session import Session


async def train(session: Session) -> Trained:
    settings, features = session.config.trees, session.features
    bins = Bins.fit(features.train, settings.bins)
    own = OpenOwner(SERVER, bins.layout, np.vstack([bins.assign(features.train), bins.assign(features.validation)]))
    owners, plan = await gather_owners(session, own)

    booster = _Booster.start(session, owners)
    with progress("Round" if session.clients else "Alone: round", settings.rounds) as report:
        while not booster.finished():
            await booster.add_round()
            await gather(link.send(RoundDone()) for link in session.links)
            await session.checkpoint(booster.state)
            report(len(booster.curve), f"loss {booster.curve[-1]['train_loss']:.4f}")
    await gather(owner.matrix.release() for owner in owners if isinstance(owner, MaskedOwner))

    rounds = booster.best_round()
    trees = booster.trees[: rounds * session.labels.train.shape[1]]
    splits, gains = zip(*(_used_by(trees, party, owner) for party, owner in enumerate(owners)), strict=True)
    await gather(
        link.send(ForestDone(splits=pack(splits[party]), gains=pack(gains[party])))
        for party, link in enumerate(session.links, start=1)
    )
    state = {
        "intercepts": intercepts(session.task, session.labels.train),
        "trees": trees_to_state(trees),
        "bins": bins.state(),
        "splits": splits[0],
        "references": [len(used) for used in splits[1:]],
    }
    summary = {
        "rounds": rounds,
        "gain": {owner.name: float(gain.sum()) for owner, gain in zip(owners, gains, strict=True)},
        "column_gain": dict(zip(session.names, gains[0].tolist(), strict=True)),
        "plan": plan,
    }
    return Trained(state, booster.curve, summary)


@dataclass
class _Booster:
    session: Session
    owners: Sequence[Owner]
    trees: list[Tree]  # round by round, one for each output
    margins: Floats  # of the training rows, then the validation rows
    curve: list[dict[str, float]]

    @classmethod
    def start(cls, session: Session, owners: Sequence[Owner]) -> "_Booster":
        if saved := session.checkpoints.restored("train"):
            for owner, splits in zip(owners, saved["splits"], strict=True):
                owner.refer(splits)
            return cls(session, owners, trees_from_state(saved["trees"]), saved["margins"].copy(), saved["curve"])
        rows = len(session.labels.train) + len(session.labels.validation)
        return cls(session, owners, [], np.tile(intercepts(session.task, session.labels.train), (rows, 1)), [])

    def state(self) -> State:
        splits = [owner.splits for owner in self.owners]
        return {"trees": trees_to_state(self.trees), "splits": splits, "margins": self.margins, "curve": self.curve}

    def best_round(self) -> int:
        if not self.session.config.job.patience or not self.curve or "validation_loss" not in self.curve[0]:
            return len(self.curve)
        return int(min(self.curve, key=lambda entry: entry["validation_loss"])["step"])

    def finished(self) -> bool:
        done, config = len(self.curve), self.session.config
        return done >= config.trees.rounds or done - self.best_round() == config.job.patience

    async def add_round(self) -> None:
        session, owners, settings = self.session, self.owners, self.session.config.trees
        labels, rows = session.labels, len(session.labels.train)
        widths = [len(owner.layout.counts) for owner in owners]
        for output, values in enumerate(derivatives(session.task, self.margins[:rows], labels.train)):
            self._work_ahead()
            sample, allowed = tree_sample(session.seed, len(self.trees), rows, widths, settings)
            tree = await Grower(owners, Gradients.round(values), allowed, settings).grow(sample)
            self.margins[:, output] += predict(tree, lambda party, reference: owners[party].side(reference))
            self.trees.append(tree)
        entry = {"step": len(self.curve) + 1, "train_loss": mean_loss(session.task, self.margins[:rows], labels.train)}
        if len(labels.validation):
            entry["validation_loss"] = mean_loss(session.task, self.margins[rows:], labels.validation)
        self.curve.append(entry)

    def _work_ahead(self) -> None:
        """Keep the helper and a second thread busy with the shares of the trees to come."""
        settings = self.session.config.trees
        to_come = settings.rounds * self.margins.shape[1] - len(self.trees)
        vectors = vectors_per_tree(settings.depth)
        for owner in self.owners:
            if isinstance(owner, MaskedOwner):
                owner.matrix.prepare(min(to_come * vectors, vectors + BATCH))


def tree_sample(
    seed: int, index: int, rows: int, widths: Sequence[int], settings: TreesSettings
) -> tuple[Indices, list[Mask]]:
    """Return the rows of tree number `index`, and each party's columns. A resumed job gets the same."""
    random = np.random.default_rng(derive(seed, "tree", index))
    columns = sum(widths)
    allowed = random.permutation(columns) < max(1, int(settings.colsample_bytree * columns))
    return np.flatnonzero(random.random(rows) < settings.subsample), np.split(allowed, np.cumsum(widths)[:-1])


def _used_by(trees: Sequence[Tree], party: int, owner: Owner) -> tuple[Splits, Floats]:
    """Return a party's splits in `trees`, and the total gain of each of its columns."""
    nodes = [node for tree in trees for node in tree if node.party == party]
    references = np.array([node.reference for node in nodes], np.intp)
    # References count up in order of first use, so those of rounds that were dropped come last.
    splits = owner.splits[: references.max(initial=-1) + 1]
    gains = np.bincount(splits[references, 0], [node.gain for node in nodes], len(owner.layout.counts))
    return splits, gains.astype(np.float64)
