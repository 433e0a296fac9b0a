"""Trees: histograms and the sides of the chosen splits, or randomised bins once.

A transcript holds histograms as shares. They are exact sums, so this recomputes them from the server's own gradients.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from colonnade.leakage.attacks.bins import Equations, histogram_attack, response_attack
from colonnade.leakage.truth import ClientTruth, Truth
from colonnade.leakage.views import BinLeak, Received, View
from colonnade_common.arrays import Floats, Indices, Mask
from colonnade_common.config.network import SERVER
from colonnade_common.link.tensors import unpack
from colonnade_common.models.trees.bins import Binned, Bins, Layout, Splits
from colonnade_common.models.trees.settings import TreesSettings
from colonnade_common.privacy.response import debias
from colonnade_common.wire.trees_pb2 import RandomisedBins, Sides, SidesRequest
from colonnade_server.models.trees.forest import LEAF, Node, Tree, predict, trees_from_state
from colonnade_server.models.trees.gradients import derivatives
from colonnade_server.models.trees.training import tree_sample

# Rows × equations. A large table is attacked with the first trees only, so its figure is a lower bound.
_MAX_CELLS = 25_000_000


@dataclass(frozen=True)
class _Holder:
    layout: Layout
    exact: Binned
    used: Binned  # randomised, under bin_epsilon
    splits: Splits  # those in the model

    def sides(self, references: slice = slice(None)) -> Mask:
        return self.layout.sides(self.used, self.splits[references])


def views(truth: Truth, received: Received) -> Iterator[View]:
    own = Bins.from_state(truth.model["bins"])
    binned = own.assign(truth.features)
    holders = [
        _Holder(own.layout, binned, binned, truth.model["splits"]),
        *(_holder(received, c) for c in truth.clients),
    ]
    equations = None
    for client, holder in zip(truth.clients, holders[1:], strict=True):
        if (epsilon := client.privacy.bin_epsilon) is not None:
            guesses, seen = _from_responses(holder, epsilon), holder.used.astype(np.intp)
        else:
            equations = equations or _equations(truth, holders)
            guesses, seen = _from_histograms(received, client.name, holder, equations)
        commonest = np.mean([np.bincount(column).max() for column in holder.exact.T]) / len(holder.exact)
        leak = BinLeak(float(np.mean(guesses == holder.exact)), float(commonest))
        forms = [form.astype(np.float32) for form in (guesses, seen)]
        yield View(holder.layout.sides(holder.exact, holder.splits).T.astype(np.float32), forms, bins=leak)


def _holder(received: Received, client: ClientTruth) -> _Holder:
    bins = Bins.from_state(client.model["bins"])
    exact = bins.assign(np.asarray(client.features))
    noisy = [
        unpack(block.bins)
        for block in received(receiver=SERVER, sender=client.name)
        if isinstance(block, RandomisedBins)
    ]
    return _Holder(bins.layout, exact, np.vstack(noisy)[: len(exact)] if noisy else exact, client.model["splits"])


def _from_responses(holder: _Holder, epsilon: float) -> Indices:
    guesses = []
    for responses, count in zip(holder.used.T, holder.layout.counts.tolist(), strict=True):
        frequencies = debias(np.bincount(responses, minlength=count) / len(responses), count, epsilon=epsilon)
        guesses.append(response_attack(responses, frequencies, epsilon=epsilon))
    # From few rows the frequencies are so noisy that it is better to believe every response.
    forms: list[Indices] = [np.column_stack(guesses), holder.used]
    return max(forms, key=lambda form: int((form == holder.exact).sum()))


def _from_histograms(
    received: Received, client: str, holder: _Holder, equations: Equations
) -> tuple[Indices, NDArray[np.intp]]:
    """Return each cell's likeliest bin, and for each cell the number of chosen splits at which it goes right."""
    layout, (rows, width) = holder.layout, holder.exact.shape
    requests = [
        unpack(order.splits) for order in received(receiver=client, sender=SERVER) if isinstance(order, SidesRequest)
    ]
    splits = np.vstack([np.empty((0, 3), np.int32), *requests])
    answers = islice(
        (answer for answer in received(receiver=SERVER, sender=client) if isinstance(answer, Sides)), len(splits)
    )
    sides = [unpack(answer.right)[0, :rows] for answer in answers]
    guesses, rights = np.empty((rows, width), np.intp), np.zeros((rows, width), np.intp)
    for column, count in enumerate(layout.counts.tolist()):
        every_bin = np.broadcast_to(np.arange(count, dtype=np.uint8)[:, None], (count, width))
        allowed = np.ones((rows, count), np.bool_)
        for index in np.flatnonzero(splits[:, 0] == column):
            allowed &= layout.sides(every_bin, splits[index, None]) == sides[index][:, None]
            rights[:, column] += sides[index]
        indicators = np.eye(count)[holder.exact[:, column]]
        # The first root's hessians are all equal, so its histogram counts each bin.
        guesses[:, column] = histogram_attack(equations, equations.sums(indicators), allowed, indicators.mean(axis=0))
    return guesses, rights


def _equations(truth: Truth, holders: Sequence[_Holder]) -> Equations:
    rows = len(truth.labels)
    weights = list(islice(_node_weights(truth, holders), max(2, _MAX_CELLS // rows)))
    return Equations(np.array(weights).reshape(-1, rows))


def _node_weights(truth: Truth, holders: Sequence[_Holder]) -> Iterator[Floats]:
    """Replay the boosting, and yield the vectors by which the server multiplied the clients' bins."""
    settings, (rows, outputs) = truth.config.trees, truth.labels.shape
    widths = [len(holder.layout.counts) for holder in holders]
    trees, margins = trees_from_state(truth.model["trees"]), np.tile(truth.model["intercepts"], (rows, 1))

    def side_of(party: int, reference: int) -> Mask:
        side: Mask = holders[party].sides(slice(reference, reference + 1))[0]
        return side

    def deepest(tree: Tree, place: int, inside: Mask) -> Iterator[tuple[Node, Mask]]:
        """A pair of nodes surely had histograms if one of them was split. A parent's is the sum of its children's."""
        node = tree[place]
        if node.party == LEAF or all(child.party == LEAF for child in tree[node.left : node.left + 2]):
            yield node, inside
            return
        right = side_of(node.party, node.reference)
        yield from deepest(tree, node.left, inside & ~right)
        yield from deepest(tree, node.left + 1, inside & right)

    for first in range(0, len(trees), outputs):
        for output, values in enumerate(derivatives(truth.task, margins, truth.trained_on)):
            tree, sampled = trees[first + output], np.zeros(rows, np.bool_)
            sampled[tree_sample(truth.seed, first + output, rows, widths, settings)[0]] = True
            for node, inside in deepest(tree, 0, sampled):
                _check_replay(node, values[:, inside], settings)
                yield from values * inside
            margins[:, output] += predict(tree, side_of)


def _check_replay(node: Node, values: Floats, settings: TreesSettings) -> None:
    """Any vectors would solve for the bins, so the attack proves something only if these are the server's."""
    gradient, hessian = values.sum(axis=1)
    same_sums = not node.value or np.isclose(
        node.value * (hessian + settings.l2), -settings.learning_rate * gradient, atol=1e-6 * np.abs(values).sum()
    )
    if values.shape[1] != node.rows or not same_sums:
        raise RuntimeError("The replayed boosting differs from the trees that were saved.")
