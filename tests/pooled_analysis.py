"""What an epidemiologist would compute on the pooled table, with statsmodels, and R's tables dealt to three parties."""

import numpy as np
import pandas as pd
import patsy
import polars as pl
import statsmodels.api as sm
from scipy.stats import rankdata

from public_tables import from_r, ids

PUBLISHING = {"publish": True}


def survival_table(name):
    """Return one of R's tables with the columns `time` and `y`."""
    table = from_r("survival", name)
    if name == "pbc":
        return table.drop(columns=["id", "status"]).assign(y=(table["status"] == 2).astype(int))
    table = table.rename(columns={"futime": "time", "status": "y", "death": "y"})
    return table.drop(columns=["id", "chapter"], errors="ignore")


def federation(table, lab, ward, **tables):
    """The server gets every column that `lab` and `ward` do not."""
    frame = pl.from_pandas(table).with_columns(id=pl.Series(ids(table)))
    server = {"data": frame.drop(*lab, *ward), "id": "id", "label": "y"} | ({"time": "time"} if "time" in table else {})
    return {
        **tables,
        "job": {"model": "linear", "seed": 0, "test_fraction": 0, "baseline": False, **tables.get("job", {})},
        "server": server | tables.get("server", {}),
        "clients": {
            name: {"data": frame.select("id", *own).reverse(), "id": "id", "policy": dict(PUBLISHING)}
            for name, own in {"lab": lab, "ward": ward}.items()
        },
    }


def design(table, terms, *, intercept=False):
    """Return patsy's columns of the complete rows, and each term's slice of them."""
    formula = " + ".join(terms).replace("lab.", "").replace("ward.", "")
    x = patsy.dmatrix(
        formula, table.assign(), eval_env=patsy.EvalEnvironment([{"log": np.log}]), return_type="dataframe"
    )
    spans = x.design_info.term_name_slices
    if intercept:
        return x, spans
    return x.iloc[:, 1:], {name: slice(own.start - 1, own.stop - 1) for name, own in spans.items() if own.start}


class Cox:
    """Efron's likelihood from its definition, with weights as R has them. It takes time in step with rows × times."""

    def __init__(self, table, x, *, strata=None, entry=None, weight=None):
        rows = table.loc[x.index]
        self.x, self.times, self.events = (x - x.mean()).to_numpy(), rows["time"].to_numpy(), rows["y"].to_numpy() > 0
        self.strata = rows[strata].to_numpy() if strata else np.zeros(len(x))
        self.entries = rows[entry].to_numpy() if entry else np.full(len(x), -1)
        self.weights = rows[weight].to_numpy() if weight else np.ones(len(x))
        # statsmodels has no weights. It has a row at risk at its very entry, and R only after it.
        later = {"entry": self.entries + 1e-6} if entry else {}
        self.model = sm.PHReg(self.times, self.x, self.events, ties="efron", strata=self.strata, **later)
        self.params = self.model.fit().params
        for _ in range(4 if weight else 1):
            self._sums()
            self.params = self.params + self.covariance @ self.scores.sum(axis=0) * bool(weight)

    def _sums(self):
        x, hazards = self.x, self.weights * np.exp(self.x @ self.params)
        self.scores, self.schoenfeld, self.steps = np.zeros(x.shape), np.zeros(x.shape), []
        expected, between = np.zeros(len(x)), 0
        for stratum, time in {*zip(self.strata[self.events], self.times[self.events], strict=True)}:
            risk = np.flatnonzero((self.strata == stratum) & (self.entries < time) & (time <= self.times))
            is_tied = self.events[risk] & (self.times[risk] == time)
            tied, count = risk[is_tied], is_tied.sum()
            # Each tied event's shares of the risk are a mix of two rows: the hazards of all, and those of the tied.
            both = np.array([hazards[risk], hazards[risk] * is_tied])
            mix = np.column_stack([np.ones(count), -np.arange(count) / count])
            mix /= (mix @ both.sum(axis=1))[:, None]
            means, shares, mean_weight = mix @ (both @ x[risk]), mix.sum(axis=0) @ both, self.weights[tied].mean()
            self.schoenfeld[tied] = x[tied] - means.mean(axis=0)
            self.scores[tied] += self.weights[tied, None] * self.schoenfeld[tied]
            self.scores[risk] -= mean_weight * (shares[:, None] * x[risk] - both.T @ (mix.T @ means))
            expected[risk] += mean_weight * shares
            between = between + mean_weight * means.T @ means
            self.steps.append((stratum, time, self.weights[tied].sum() / hazards[risk].sum()))
        self.covariance = np.linalg.inv(x.T * expected @ x - between)

    def robust(self, groups):
        sums = pd.DataFrame(self.scores).groupby(np.asarray(groups)).sum().to_numpy() @ self.covariance
        return sums.T @ sums * len(sums) / (len(sums) - 1)

    def drift(self, span):
        """Grambsch and Therneau's statistic, as lifelines has it, with tied times at their mean rank."""
        ranks = rankdata(self.times[self.events])
        ranks -= ranks.mean()
        direction = self.covariance @ (ranks @ self.schoenfeld[self.events])
        return wald(direction, self.covariance, span) * len(ranks) / (ranks @ ranks)

    def survival(self, time, stratum=0):
        return np.exp(-sum(step for own, at, step in self.steps if own == stratum and at <= time))


def wald(estimates, covariance, span):
    return estimates[span] @ np.linalg.solve(covariance[span, span], estimates[span])


def unnamed(term):
    return term.replace("lab.", "").replace("ward.", "")


def assert_equals(linear, spans, estimates, covariance):
    """Hold a summary's effects and joint tests to 0.01 standard errors and 1%. Return its terms with their slices."""
    estimates, covariance = np.asarray(estimates), np.asarray(covariance)
    by_factors = {frozenset(name.split(":")): span for name, span in spans.items() if name != "Intercept"}
    terms = [(own, name, by_factors.pop(frozenset(unnamed(name).split(":")))) for name, own in linear["terms"].items()]
    assert not by_factors and None not in linear["effects"].values()
    for own, name, span in terms:
        effects = pd.DataFrame([effect for effect in linear["effects"].values() if effect["term"] == name])
        errors = np.sqrt(covariance.diagonal()[span])
        assert len(effects) == own["df"] == len(errors)
        assert np.abs((effects["estimate"] - estimates[span]) / errors).max() < 0.01, name
        assert np.abs(effects["std_error"] / errors - 1).max() < 0.01, name
        assert_statistic(own["statistic"], wald(estimates, covariance, span))
    return [(own, span) for own, _, span in terms]


def assert_statistic(found, expected, *, errors=0.003):
    """Near 0, a hundredth of a standard error is more than 1%."""
    assert abs(found - expected) < 0.01 * expected or abs(found**0.5 - expected**0.5) < errors, (found, expected)
