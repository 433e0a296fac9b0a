"""Seeded tables that are hard to fit, and a check of their effects against statsmodels."""

import warnings
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import statsmodels.api as sm
from scipy.special import expit

from colonnade_common.data.partition import Partition
from common.programs.problems import problem

WIDTHS = 2, 3, 3
TASKS = "binary", "regression", "binary", "poisson", "survival", "binary", "gamma", "regression", "tweedie"


class _Log(sm.families.links.Log):
    def _clean(self, x):
        """statsmodels holds a mean above 2e-16 here but not in its variance, which gives such a row a vast weight."""
        return x


_FAMILIES = {
    "poisson": sm.families.Poisson(_Log()),
    "gamma": sm.families.Gamma(_Log()),
    "tweedie": sm.families.Tweedie(_Log(), var_power=1.5),
}


@dataclass
class Table:
    task: str
    x: np.ndarray
    y: np.ndarray
    weights: np.ndarray | None = None
    others: np.ndarray | None = None  # the rest of the clients' tables
    widths: tuple = WIDTHS

    @property
    def counted(self):
        return slice(None) if self.weights is None else self.weights > 0

    def posed(self, **settings):
        public, rows = {"others": self.others}, len(self.x)
        if self.weights is not None:
            weights = self.weights[:, None] / self.weights.mean()
            public["weight_bound"] = int(2 ** np.ceil(np.log2(weights.max())))
        posed = problem(
            "linear", self.task, self.x, self.y, self.widths, train=rows, settings={"l2": 0} | settings, **public
        )
        if self.weights is not None:
            posed.labels = replace(posed.labels, weights=Partition(weights, weights[:0], weights[:0]))
        return posed

    def fit(self, **settings):
        return self.posed(**settings).plain()[0]


def labels_for(task, margins, random):
    """Quantities with a log link come beside an exposure of 1, and events beside their times."""
    rows, means = len(margins), np.exp(margins.clip(-30, 30))
    if task == "binary":
        return (random.random(rows) < expit(margins)).astype(int)
    if task == "regression":
        return margins + random.normal(size=rows) * 10 ** random.uniform(-4, 0.5)
    if task == "survival":
        return np.c_[random.random(rows) < 0.7, random.exponential(size=rows) / means]
    counts = random.poisson(means)
    amounts = {"poisson": counts, "gamma": random.gamma(2, means), "tweedie": random.gamma(2 * counts, 150)}[task]
    return np.c_[amounts, np.ones(rows)]


def awkward(seed):
    """Each table has some of heavy tails, outliers, a near copy, rare levels, strong effects and zero weights."""
    random, task = np.random.default_rng(seed), TASKS[seed % len(TASKS)]
    rows, columns = int(random.choice([150, 300, 600, 1500])), sum(WIDTHS)
    x, slopes = random.normal(size=(rows, columns)), random.normal(size=columns) / 3
    tails, outlying, copy, rare, other_rare = random.permutation(columns)[:5]
    has = dict(zip(["tails", "outliers", "copy", "rare", "strong", "zeros"], random.random(6) < 0.45, strict=True))
    is_logit_or_line = task in ("binary", "regression")
    if has["tails"]:
        x[:, tails] = random.standard_t(1.5, rows) if seed % 2 else random.lognormal(0, 1.5, rows)
    if has["outliers"]:
        x[random.choice(rows, random.integers(2, 9), replace=False), outlying] *= 10 ** random.uniform(1, 5)
    if has["copy"]:
        original = (copy + 4) % columns
        x[:, copy] = x[:, original] + random.normal(size=rows) * random.choice([0, 1e-4, 1e-3, 1e-2])
    if has["rare"]:
        for column in rare, other_rare:
            x[:, column], slopes[column] = random.permutation(rows) < random.integers(1, 14), 2 * random.normal()
    if has["strong"]:
        slopes *= 10 ** random.uniform(0.5, 1.5) if is_logit_or_line else 2
    # No count or hazard follows an extreme value all the way.
    y = labels_for(task, (x if is_logit_or_line else x.clip(-4, 4)) @ slopes - random.uniform(0, 2), random)
    return Table(task, x, y, (random.random(rows) < 0.7) * 1.0 if has["zeros"] and task != "survival" else None)


def cohort(seed, *, rows=400, task=None):
    """The sickest 2% of the clients' tables: five deviations from their means, with a tenth of their spread."""
    random, task = np.random.default_rng(seed), task or TASKS[seed % len(TASKS)]
    others, own = random.normal(size=(49 * rows, sum(WIDTHS))), random.normal(size=(rows, sum(WIDTHS)))
    others[:, 3] += others[:, 2]
    y = labels_for(task, own @ (random.normal(size=sum(WIDTHS)) / 2) - 0.5, random)
    x = own * random.choice([0.1, 0.1, 1], sum(WIDTHS)) + random.choice([-5, 5], sum(WIDTHS))
    if seed % 2:
        x[:, random.integers(2, sum(WIDTHS))] = 5
    return Table(task, x, y, others=others)


def pooled(table):
    """Return statsmodels' estimates and errors, which are NaN for a column that has no effect of its own.

    It is given orthonormal columns, which is the same model, so that its own rounding plays no part.
    """
    x, y = table.x[table.counted], table.y[table.counted]
    deviations = np.where(np.ptp(x, axis=0), x.std(axis=0), np.inf)
    left, sizes, right = np.linalg.svd((x - x.mean(axis=0)) / deviations, full_matrices=False)
    real = sizes > 1e-12 * sizes[0]
    z, back = left[:, real] * len(x) ** 0.5, right[real].T / sizes[real] * len(x) ** 0.5 / deviations[:, None]
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        weights, covariance = _fitted(table.task, z, y)
        errors = np.sqrt(np.einsum("ij,jk,ik->i", back, covariance[: z.shape[1], : z.shape[1]], back))
    known = np.where(np.abs(right[~real]).sum(axis=0) < 1e-6, 1, np.nan)
    return back @ weights[: z.shape[1]] * known, errors * known


def _fitted(task, z, y):
    design = sm.add_constant(z, prepend=False)
    if task == "regression":
        fit = sm.OLS(y, design).fit()
        return fit.params, fit.cov_params()
    if task == "survival":
        model = sm.PHReg(y[:, 1], z, status=y[:, 0], ties="efron")
        weights = _optimum(model.loglike, model.score, model.hessian, np.zeros(z.shape[1]))
        return weights, _inverse(-model.hessian(weights))
    if task == "binary":
        model = sm.Logit(y, design)
        weights = _optimum(model.loglike, model.score, model.hessian, np.zeros(design.shape[1]))
        return weights, _inverse(-model.hessian(weights))
    model = sm.GLM(y[:, 0], design, _FAMILIES[task])
    weights = _optimum(
        lambda weights: -model.family.deviance(y[:, 0], model.predict(weights)) / 2,
        partial(model.score, scale=1),
        partial(model.hessian, scale=1),
        np.r_[np.zeros(z.shape[1]), np.log(y[:, 0].mean())],
    )
    means = model.predict(weights)
    dispersion = np.sum((y[:, 0] - means) ** 2 / model.family.variance(means)) / model.df_resid
    return weights, _inverse(-model.hessian(weights, scale=dispersion, observed=False))


def _inverse(matrix):
    """Where the classes separate, it is singular."""
    sizes, axes = np.linalg.eigh(matrix)
    return axes / sizes.clip(1e-15 * sizes[-1] + 1e-30) @ axes.T


def _optimum(likelihood, score, hessian, weights):
    """statsmodels' own solvers never halve a step, and fail in silence on some of these tables."""
    for _ in range(60):
        step, least = np.linalg.lstsq(hessian(weights), slope := score(weights))[0], likelihood(weights) - 1e-9
        while not likelihood(weights - step) >= least:
            step = step / 2
        weights = weights - step
        if abs(step @ slope) < 1e-9:
            break
    return weights


def true_reasons(table, party_columns, column, error):
    """Return words of the notes that would be true of `column`, whose standard error in statsmodels is `error`."""
    x = table.x[table.counted]
    values, own = x[:, column], np.c_[x[:, party_columns], np.ones(len(x))]
    differing = len(x) - np.unique(values, return_counts=True)[1].max()
    rest = np.c_[np.delete(x, column, 1), np.ones(len(x))]
    left = values - rest @ np.linalg.lstsq(rest, values)[0]
    typical = np.median(np.abs(values - np.median(values))) or np.ptp(values)
    is_extreme = np.ptp(values) > 1e3 * typical
    facts = {
        "have the same value": differing == 0,
        "fewer than 5 training rows differ": 0 < differing < 5,
        "stands apart": (own * np.linalg.pinv(own).T).sum(axis=1).max() > 0.85,
        "copy": left.std() < (3e-4 if table.task in ("binary", "regression") else 3e-3) * values.std(),
        "predicts the outcome perfectly": table.task != "regression" and (not error * typical < 30 or is_extreme),
        "fits the label": table.task == "regression" and _unexplained(x, table.y[table.counted]) < 1e-5,
    }
    return [words for words, holds in facts.items() if holds]


def _unexplained(x, y):
    design = np.c_[x, np.ones(len(x))]
    return (y - design @ np.linalg.lstsq(design, y)[0]).std() / y.std()


def faults(table, fit, *, gap=0.02, share=0.02):
    """Return what is wrong with `fit`'s effects, and how many of them are given."""
    (estimates, errors), found, given = pooled(table), [], 0
    for party, columns in zip(
        fit.summaries, np.split(np.arange(len(errors)), np.cumsum(table.widths)[:-1]), strict=True
    ):
        if (effects := fit.summaries[party]["effects"]) is None:
            return [fit.notes[party]], 0
        for (name, effect), column in zip(effects.items(), columns, strict=True):
            if effect is None:
                notes = [note for note in fit.notes[party] if f'"{name}"' in note.split(":")[0]]
                reasons = true_reasons(table, columns, column, errors[column])
                found += [(party, name, notes)] * (not any(words in note for words in reasons for note in notes))
                continue
            given += 1
            off = abs(effect["estimate"] - estimates[column]) / errors[column], effect["std_error"] / errors[column] - 1
            found += [(party, name, off)] * (not (off[0] < gap and abs(off[1]) < share))
    return found, given
