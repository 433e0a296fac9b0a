"""Scorecards beside optbinning, and monotone trees beside XGBoost, on two credit tables."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
from sklearn.metrics import roc_auc_score
from xgboost import XGBClassifier

from benchmarks.federations import cost_of, held_out, pair_federation, print_heading, print_row, read_pair, summary_of
from benchmarks.peers.environments import install, run_parties
from colonnade.trial import Trial
from colonnade_common.arrays import Mask

TABLES = {"default_credit": "default_credit", "Give Me Some Credit": "cs-training"}
TREES = {"rounds": 30, "depth": 4, "learning_rate": 0.2}


def by_optbinning(pooled: pl.DataFrame, test: Mask) -> float:
    with tempfile.TemporaryDirectory() as folder:
        pooled.with_columns(tested=test).write_csv(table := Path(folder, "pooled.csv"))
        [auc] = run_parties(install("optbinning", "optbinning==0.21.0"), "optbinning_card.py", [{"table": str(table)}])
    return float(auc)


def by_xgboost(pooled: pl.DataFrame, test: Mask, signs: dict[str, int]) -> float:
    x, y = pooled.drop("y").to_numpy(), pooled["y"].to_numpy()
    sizes = {"n_estimators": TREES["rounds"], "max_depth": TREES["depth"], "learning_rate": TREES["learning_rate"]}
    model = XGBClassifier(**sizes, max_bin=32, monotone_constraints=tuple(signs.values())).fit(x[~test], y[~test])
    return float(roc_auc_score(y[test], model.predict_proba(x[test])[:, 1]))


def information_gap(trial: Trial, config: dict[str, object], pooled: pl.DataFrame) -> float:
    """Return the largest relative gap between `describe`'s information values and pandas' on the same bins."""
    with tempfile.TemporaryDirectory() as folder:
        found = trial.describe(config, out=folder, settings={"clients.host.policy.publish": True}).summary
    gaps = []
    for name, own in (found["information_value"]["server"] | found["information_value"]["host"]).items():
        cells = pooled[name].to_numpy()
        bins = pd.cut(cells, [-np.inf, *own["edges"], np.inf]).codes if "edges" in own else cells
        counts = pd.crosstab(bins, pooled["y"].to_numpy())
        shares, floored = counts / counts.sum(), counts.clip(lower=0.5)
        gaps.append(abs(own["value"] / ((shares[1] - shares[0]) * np.log(floored[1] / floored[0])).sum() - 1))
    return float(max(gaps))


def accuracy(trial: Trial, data: Path) -> None:
    print_heading("Test AUC", "Scorecard", "optbinning", "Monotone trees", "XGBoost", "Largest gap in IV")
    for title, name in TABLES.items():
        guest, host = read_pair(data, name)
        pooled, test = guest.join(host, on="id").drop("id").cast(pl.Float64), held_out(len(guest), 0)
        # Each column may only go the way that its ranks go with the label in the training rows.
        train = pooled.filter(~test)
        signs = {
            own.name: int(np.sign(train.select(pl.corr(own.name, "y", method="spearman")).item()))
            for own in train.drop("y")
        }
        config = pair_federation(guest, host, test=test)
        # These are counts, of which 96 and 98 are codes that every program here takes as they are.
        for party in config["server"], config["clients"]["host"]:
            party["format"] = {"not_missing": ["96", "98"]}
        trees = {
            "job.model": "trees",
            "trees": TREES,
            "server.monotone": {name: sign for name, sign in signs.items() if name in guest.columns},
            "clients.host.monotone": {name: sign for name, sign in signs.items() if name in host.columns},
        }
        card, boosted = (summary_of(trial, config, own)["test"]["auc"] for own in ({"job.model": "scorecard"}, trees))
        peers = f"{by_optbinning(pooled, test):.4f}", f"{by_xgboost(pooled, test, signs):.4f}"
        print_row([title, card, peers[0], boosted, peers[1], f"{information_gap(trial, config, pooled):.2%}"])


def cost(trial: Trial, data: Path, repeats: int = 3) -> None:
    config, models = pair_federation(*read_pair(data, "default_credit")), ("linear", "scorecard")
    # They take turns, so that a slow spell of the machine falls on both. The first turn pays for the imports.
    turns = [[cost_of(trial, config, {"job.model": model}) for model in models] for _ in range(repeats + 1)]
    print_heading("On default_credit", "CPU seconds", "Rounds", "MB")
    for model, costs in zip(models, zip(*turns[1:], strict=True), strict=True):
        cpu = np.median([own.cpu for own in costs])
        print_row([model, f"{cpu:.2f}", f"{costs[0].rounds:,.0f}", f"{costs[0].megabytes:,.0f}"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="a folder with pairs/ and other/")
    parser.add_argument("--only", choices=["accuracy", "cost"])
    options = parser.parse_args()
    with Trial() as trial:
        for table in (own for own in (accuracy, cost) if options.only in (None, own.__name__)):
            table(trial, options.data)


if __name__ == "__main__":
    main()
