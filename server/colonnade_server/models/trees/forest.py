"""Trees as the server keeps them. A split is a party and a reference, which only that party can turn into a rule."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields

import numpy as np

from colonnade_common.arrays import Floats, Mask
from colonnade_common.storage.state import State

LEAF = -1

# From a party and a reference to whether each row goes right.
SideOf = Callable[[int, int], Mask]


@dataclass
class Node:
    value: float  # what it adds to the margin, if it is a leaf
    rows: int  # training rows
    party: int = LEAF  # 0 is the server, and the clients follow in order
    reference: int = 0
    left: int = 0  # the right child is the next node
    gain: float = 0.0


Tree = list[Node]  # the root comes first


def predict(tree: Tree, side_of: SideOf, *, without: int | None = None) -> Floats | float:
    """Return each row's leaf value. At splits of the party `without`, a row goes both ways, as training rows did."""

    def value(node: Node) -> Floats | float:
        if node.party == LEAF:
            return node.value
        left, right = tree[node.left], tree[node.left + 1]
        if node.party == without:
            return (left.rows * value(left) + right.rows * value(right)) / node.rows
        return np.where(side_of(node.party, node.reference), value(right), value(left))

    return value(tree[0])


def trees_to_state(trees: Sequence[Tree]) -> State:
    columns = {
        field.name: np.array([getattr(node, field.name) for tree in trees for node in tree], field.type)
        for field in fields(Node)
    }
    return {"sizes": np.array([len(tree) for tree in trees], np.int64), **columns}


def trees_from_state(state: State) -> list[Tree]:
    nodes = map(Node, *(state[field.name].tolist() for field in fields(Node)))
    return [[next(nodes) for _ in range(size)] for size in state["sizes"]]
