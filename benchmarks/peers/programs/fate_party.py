"""One party of FATE's SecureBoost or coordinated logistic regression. Runs in .peers/fate.

The parties use FATE's standalone backend, which passes messages through files. The guest reports the seconds of one
tree or epoch alone: reading, binning and making keys are left out.
"""

import json
import sys
import time
from pathlib import Path
from typing import Any

import pandas as pd
from fate.arch.context import create_context
from fate.arch.dataframe import PandasReader
from fate.ml.ensemble.algo.secureboost.hetero.guest import HeteroSecureBoostGuest
from fate.ml.ensemble.algo.secureboost.hetero.host import HeteroSecureBoostHost
from fate.ml.ensemble.learner.decision_tree.hetero.guest import HeteroDecisionTreeGuest
from fate.ml.glm.hetero.coordinated_lr import (
    CoordinatedLRModuleArbiter,
    CoordinatedLRModuleGuest,
    CoordinatedLRModuleHost,
)
from fate.ml.glm.hetero.coordinated_lr.guest import CoordinatedLREstimatorGuest

PARTIES = [("guest", "9999"), ("host", "10000"), ("arbiter", "10001")]


def note_calls(owner: type, method: str, times: list[float]) -> None:
    original = getattr(owner, method)

    def noted(*arguments: Any, **keywords: Any) -> Any:
        times.append(time.perf_counter())
        return original(*arguments, **keywords)

    setattr(owner, method, noted)


def build(model: str, role: str, depth: int) -> Any:
    if model == "trees":
        booster = HeteroSecureBoostGuest if role == "guest" else HeteroSecureBoostHost
        return booster(num_trees=1, max_depth=depth, max_bin=32)
    shared = {
        "epochs": 1,
        "batch_size": None,
        "optimizer_param": {"method": "sgd", "penalty": "l2", "alpha": 0.001, "optimizer_params": {"lr": 0.1}},
        "learning_rate_param": {"method": "constant", "scheduler_params": {"factor": 1.0, "total_iters": 1}},
    }
    if role == "arbiter":
        return CoordinatedLRModuleArbiter(early_stop="diff", tol=1e-4, **shared)
    module = CoordinatedLRModuleGuest if role == "guest" else CoordinatedLRModuleHost
    return module(init_param={"method": "zeros", "fit_intercept": True}, **shared)


def take_part(*, model: str, role: str, table: str, store: str, depth: int, key_bits: int) -> float | None:
    context = create_context(
        local_party=(role, dict(PARTIES)[role]),
        parties=PARTIES[:2] if model == "trees" else PARTIES,
        federation_session_id=model,
        computing_conf={"computing.standalone.data_dir": store},
    )
    context.cipher.set_phe(context.device, {"kind": "paillier", "key_length": key_bits})
    module = build(model, role, depth)
    if role == "arbiter":
        module.fit(context)
        return None

    rows = pd.read_csv(table, dtype={"id": str})
    reader = PandasReader(sample_id_name="sample", match_id_name="id", label_name="y" if role == "guest" else None)
    frame = reader.to_frame(context, rows.assign(sample=rows["id"]))
    starts: list[float] = []
    note_calls(HeteroDecisionTreeGuest, "booster_fit", starts)
    note_calls(CoordinatedLREstimatorGuest, "asynchronous_compute_gradient", starts)
    module.fit(context, frame)
    return time.perf_counter() - starts[0] if role == "guest" else None


if __name__ == "__main__":
    Path("result.json").write_text(json.dumps(take_part(**json.loads(sys.argv[1]))))
