"""Linear models of format 1, in which each party kept its own coefficients.

A party's input becomes its own part of the margins, and the shared weights are identity matrices that add those up.
"""

from collections.abc import Callable

import numpy as np

from colonnade_common.config.links import SERVER
from colonnade_common.models.linear.inputs import Whitening
from colonnade_common.models.plan import ModelPlan, Outline
from colonnade_common.shares.ring import WIDE, ceil_log2
from colonnade_common.storage.state import State
from colonnade_common.tasks import task_named

_HEADROOM = 9  # bits by which a client's part may exceed the server's own, beyond the usual 20


def upgrade(state: State, *, at_server: bool, site_key: Callable[[], bytes]) -> State:
    old = state["model"]["own"] if at_server else state["model"]
    columns, outputs = old["coefficients"].shape
    offset = np.zeros(outputs)
    model: State = {"plan": None, "shares": None}
    if at_server:
        intercept, centre, exponent = state["model"]["intercept"], 0.0, 0
        if task_named(state["task"]).quadratic:
            centre = float(intercept[0])
            size = max(abs(centre), np.abs(old["coefficients"]).max(initial=0 if columns else 2.0**-_HEADROOM))
            exponent = ceil_log2(size) + _HEADROOM
        offset, groups = intercept - centre, [[SERVER], *state["groups"]]
        widths = {party: outputs for group in groups for party in group}
        outline = Outline(shape=[len(groups) * outputs, outputs], ring=64, bits=exponent, bound=2.0**-exponent)
        plan = ModelPlan(
            model="linear",
            settings={},
            task=state["task"],
            outputs=outputs,
            groups=groups,
            columns=widths,
            widths=widths,
            shares={"weights": outline},
        )
        shares = {"weights": np.tile(np.eye(outputs, dtype=WIDE), (len(groups), 1))}
        model = {"plan": plan.model_dump(), "shares": shares, "centre": centre, "unit": 2.0**exponent}
    inputs = Whitening(
        old["mean"], np.ones(columns), old["coefficients"], offset, np.zeros(columns, np.int8), np.zeros(columns)
    )
    return {**state, "protection": "sealed", "inputs": inputs.state(), "model": model}
