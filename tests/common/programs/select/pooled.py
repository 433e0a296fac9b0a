"""Federations dealt from one pooled matrix, and the references that they are compared with."""

import numpy as np
import polars as pl
import statsmodels.api as sm

PARTIES = ("server", "a", "b", "c", "d")


def federation(x, y, widths, *, train, validation=0, policy=None, task=None, **tables):
    """Deal `widths` columns to the server and each client. The first `train` rows train, and column j is called xj."""
    ids = [f"r{row:06}" for row in range(len(x))]
    parts = ["train"] * train + ["validation"] * validation + ["test"] * (len(x) - train - validation)
    labels = {"y": y} if y.ndim == 1 else {f"y{j}": y[:, j] for j in range(y.shape[1])}
    ends = np.cumsum(widths)
    frames = {
        name: pl.DataFrame({"id": ids, **{f"x{j}": x[:, j] for j in range(end - width, end)}}, nan_to_null=True)
        for name, width, end in zip(PARTIES, widths, ends, strict=False)
    }
    server = frames.pop("server").with_columns(pl.DataFrame({"part": parts, **labels}))
    job = {"model": "linear", "split_column": "part", "baseline": False, "seed": 0} | ({"task": task} if task else {})
    return {
        "job": job,
        "server": {"data": server, "id": "id", "label": "y" if y.ndim == 1 else list(labels)},
        "clients": {
            name: {"data": frame.sample(fraction=1, shuffle=True, seed=1), "id": "id", "policy": policy or {}}
            for name, frame in frames.items()
        },
        **tables,
    }


def correlated(seed, rows, columns):
    generator = np.random.default_rng(seed)
    x = generator.normal(size=(rows, columns)) @ (np.eye(columns) + 0.3 * generator.normal(size=(columns, columns)))
    return generator, x * generator.uniform(0.1, 100, columns) + generator.normal(size=columns)


def standardised(x, train=None):
    return (x - x[:train].mean(axis=0)) / x[:train].std(axis=0)


def as_joined(x, train, at_server):
    """The server standardises its columns by the training rows, and a client by its whole table."""
    return np.c_[standardised(x[:, :at_server], train), standardised(x[:, at_server:])]


def kept(run):
    """Return the pooled positions of the columns that the parties say they kept."""
    summaries = {"server": run.summary, **run.parties}
    names = [name for summary in summaries.values() for name in (summary.get("selection") or {}).get("kept", [])]
    return sorted(int(name[1:]) for name in names)


def backward_elimination(x, y, alpha=0.05):
    """Refit with statsmodels after every drop. With several columns in `y`, test by Wilks' lambda."""
    alive = list(range(x.shape[1]))
    while alive:
        design = sm.add_constant(standardised(x[:, alive]))
        if y.ndim == 1:
            fit = sm.OLS(y, design).fit()
            f, p = fit.tvalues[1:] ** 2, fit.pvalues[1:]
        else:
            hypotheses = [(str(j), np.eye(len(alive) + 1)[j + 1 : j + 2]) for j in range(len(alive))]
            results = sm.MANOVA(y, design).mv_test(hypotheses).results.values()
            f, p = np.array([r["stat"].loc["Wilks' lambda", ["F Value", "Pr > F"]] for r in results], float).T
        if p[np.argmin(f)] <= alpha:
            break
        del alive[np.argmin(f)]
    return alive
