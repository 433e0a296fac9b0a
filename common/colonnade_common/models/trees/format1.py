"""Trees of format 1, in which the server kept the nodes, and each party the rules of its own splits.

A party's candidates become the splits that it kept, and the server's nodes become its shares: everyone else's are zero.
"""

from collections.abc import Callable

import numpy as np

from colonnade_common.config.links import SERVER
from colonnade_common.models.plan import ModelPlan, Outline
from colonnade_common.models.trees.growth import LEAF_REACH, WHOLE_DIGITS
from colonnade_common.models.trees.inputs import NO_SPLIT
from colonnade_common.numeric.binary import digits_of
from colonnade_common.shares.ring import ceil_log2, encode
from colonnade_common.storage.state import State
from colonnade_common.tasks import task_named

_LEAF = -1
_BITS = 28


def upgrade(state: State, *, at_server: bool, site_key: Callable[[], bytes]) -> State:
    old = state["model"]
    splits, epsilon = old["splits"], (old.get("randomised") or {}).get("epsilon")
    if at_server:
        splits = np.vstack([np.array([NO_SPLIT, 0, 0], np.int32), splits])
    # The medians serve only `without`, which a scoring job does not compute.
    bins = {**old["bins"], "medians": old["bins"]["missing_bins"]}
    inputs = {"bins": bins, "splits": splits, "epsilon": epsilon, "key": site_key().hex() if epsilon else ""}
    model = _server_model(state, len(splits)) if at_server else {"plan": None, "shares": None}
    return {**state, "protection": None, "inputs": inputs, "model": model}


def _server_model(state: State, own_width: int) -> State:
    old, groups = state["model"], [[SERVER], *state["groups"]]
    nodes, widths = old["trees"], [own_width, *old["references"]]
    firsts = np.array([1, *np.cumsum(widths)[:-1]])  # the place of each party's first split
    roots = np.cumsum(nodes["sizes"]) - nodes["sizes"]
    # Walk down all trees together. A leaf above the last level stands for both of its children.
    places, choices = roots[:, None], list[np.ndarray]()
    while not choices or (nodes["party"][places] != _LEAF).any():
        inner = nodes["party"][places] != _LEAF
        choices.append(np.where(inner, firsts[nodes["party"][places]] + nodes["reference"][places], 0))
        left = np.where(inner, roots[:, None] + nodes["left"][places], places)
        places = np.stack([left, left + inner], axis=2).reshape(len(roots), -1)
    hot = np.hstack(choices)[..., None] == np.arange(sum(widths))
    leaves, intercepts = nodes["value"][places], old["intercepts"]
    centre, unit = 0.0, 2.0 ** max(ceil_log2(2 * np.abs(leaves).max() / LEAF_REACH or 1), 0)
    if task_named(state["task"]).quadratic:
        centre, unit = float(intercepts[0]), 2.0 ** ceil_log2(np.abs(leaves).max() or 1)
    digits, intercepts = (
        digits_of(encode(leaves / unit + LEAF_REACH, _BITS), WHOLE_DIGITS + _BITS),
        (intercepts - centre) / unit,
    )
    by_party = {group[0]: int(width) for group, width in zip(groups, widths, strict=True)}
    plan = ModelPlan(
        model="trees",
        settings={},
        task=state["task"],
        outputs=len(intercepts),
        groups=groups,
        columns=by_party,
        widths=by_party,
        shares={
            "choices": Outline(shape=list(hot.shape), ring=1),
            "leaves": Outline(shape=list(digits.shape), ring=1),
            "intercepts": Outline(shape=[len(intercepts)], ring=64, bits=_BITS, bound=np.abs(intercepts).max() + 1),
        },
    )
    shares = {"choices": np.packbits(hot), "leaves": np.packbits(digits), "intercepts": encode(intercepts, _BITS)}
    return {"plan": plan.model_dump(), "shares": shares, "centre": centre, "unit": unit}
