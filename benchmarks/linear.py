"""Sealed linear models beside scikit-learn on the pooled table: the largest difference in any test row's score."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
import scipy.io
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.federations import held_out, pair_federation, print_heading, print_row, read_pair
from colonnade.trial import Trial
from colonnade_common.arrays import Floats, Mask

SETS = {
    "breast": "binary",
    "vehicle_scale": "multiclass",
    "student": "regression",
    "default_credit": "binary",
    "cs-training": "binary",
    "ALLAML": "binary",
}


def tables(data: Path, name: str) -> tuple[pl.DataFrame, pl.DataFrame]:
    if name != "ALLAML":
        return read_pair(data, name)
    source = scipy.io.loadmat(data / "wide" / "ALLAML.mat")
    table = pl.from_numpy(source["X"].astype(np.float64)).with_row_index("id")
    half = table.width // 2
    guest = table[:, :half].with_columns(y=pl.Series(source["Y"].ravel().astype(int) - 1))
    return guest, table.select("id", *table.columns[half:])


def pooled_scores(guest: pl.DataFrame, host: pl.DataFrame, test: Mask, task: str) -> Floats:
    """Gaps take the mean before columns are scaled. A regression's scores are in the label's deviations."""
    own, theirs = (part.to_numpy().astype(np.float64) for part in (guest.drop("id", "y"), host.drop("id")))
    cleaning, y = make_pipeline(SimpleImputer(), StandardScaler()), guest["y"].to_numpy()
    # A client does not know the training rows, so it scales by its whole table.
    x = np.hstack([cleaning.fit(own[~test]).transform(own), cleaning.fit_transform(theirs)])
    if task == "regression":
        return np.asarray(Ridge().fit(x[~test], y[~test]).predict(x[test])[:, None] / y.std())
    solver = "lbfgs" if x.shape[1] > len(x) else "newton-cholesky"
    chances: Floats = LogisticRegression(solver=solver, tol=1e-12).fit(x[~test], y[~test]).predict_proba(x[test])
    return chances[:, 1:] if task == "binary" else chances


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="a folder with pairs/, other/ and wide/")
    parser.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS))
    options = parser.parse_args()
    print_heading("Data", "Training rows", "Columns", "Newton steps", "One client", "Four clients")
    with Trial() as trial:
        for name in options.sets:
            (guest, host), task = tables(options.data, name), SETS[name]
            test, errors = held_out(len(guest), 0), []
            expected = pooled_scores(guest, host, test, task)
            for clients in (1, 4):
                config = pair_federation(guest, host, test=test, clients=clients, model="linear", task=task)
                for party in (config["server"], *config["clients"].values()):
                    party["predict_data"] = party["data"].filter(test).drop("part", strict=False)
                with tempfile.TemporaryDirectory() as folder:
                    run = trial.run(config, out=folder, report=False)
                    summary, scored = run.summary, trial.predict(config, model=run)
                scores = scored.select(pl.selectors.float()).to_numpy()
                unit = guest["y"].to_numpy().std() if task == "regression" else 1
                errors.append(f"{np.abs(scores / unit - expected).max():.0e}")
            shape = f"{summary['rows']['train']:,}", f"{guest.width + host.width - 3:,}"
            print_row([name, *shape, summary["linear"]["iterations"], *errors])


if __name__ == "__main__":
    main()
