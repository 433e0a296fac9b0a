import numpy as np
import pytest
from sklearn.metrics import roc_auc_score
from xgboost import XGBClassifier

from common.programs.problems import problem
from common.shares.harness import names

SIGNS = dict(zip(names(2), [{"x0": 1}, {"x0": -1, "x1": 1}], strict=True))
BY_COLUMN = {0: 1, 2: -1, 3: 1}


def table(seed, rows):
    """Every constrained column also has a wave that goes against its sign."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, 5))
    signal = (
        x[:, 0] + np.sin(4 * x[:, 0]) - x[:, 2] / 2 + x[:, 2] * x[:, 1] + np.cos(3 * x[:, 3]) + x[:, 3] / 2 + x[:, 4]
    )
    x[random.random(x.shape) < 0.08] = np.nan
    return x, signal + random.logistic(size=rows)


def fitted(task, x, y, train, *, signs=True, **options):
    return problem("trees", task, x, y, [2, 3], train=train, monotone=SIGNS if signs else None, **options)


@pytest.mark.parametrize("seed", range(6))
def test_no_score_goes_against_a_constraint(seed):
    (x, signal), grid = table(seed, 500), np.linspace(-3, 3, 25)
    task, y = ("regression", 100 * signal) if seed % 2 else ("binary", (signal > 0) * 1)
    probes = np.repeat(table(seed + 100, 30)[0], len(grid), axis=0)
    varied = [np.where(np.arange(5) == column, np.tile(grid, 30)[:, None], probes) for column in BY_COLUMN]
    x, y = np.vstack([x, *varied]), np.append(y, np.zeros(3 * len(probes)))
    # A long table has finer bins, and so other candidates.
    options = {"others": table(seed + 200, 4000)[0]} if seed > 3 else {}
    options["settings"] = {"rounds": 8, "depth": 3 + seed % 3, "learning_rate": 0.9, "bins": 16, "l2": seed % 3}

    def worst(signs):
        margins = fitted(task, x, y, 500, signs=signs, **options).plain()[2].reshape(3, 30, len(grid))
        return (np.diff(margins) * np.array([*BY_COLUMN.values()])[:, None, None]).min(axis=(1, 2))

    assert (worst(True) >= 0).all()
    assert (worst(False) < 0).any()


def test_the_auc_is_that_of_xgboost_under_the_same_constraints():
    x, signal = table(0, 12_000)
    y, settings = (signal > 0) * 1, {"rounds": 40, "depth": 4, "learning_rate": 0.2}
    margins = fitted("binary", x, y, 4000, settings=settings).plain()[2]
    reference = XGBClassifier(
        n_estimators=40, max_depth=4, learning_rate=0.2, max_bin=32, monotone_constraints=(1, 0, -1, 1, 0), n_jobs=1
    ).fit(x[:4000], y[:4000])
    expected = roc_auc_score(y[4000:], reference.predict_proba(x[4000:])[:, 1])
    assert roc_auc_score(y[4000:], margins) == pytest.approx(expected, abs=0.003)


def test_on_shares_it_equals_the_plain_program_and_opens_no_more():
    x, signal = table(1, 240)
    options = {"settings": {"rounds": 2, "depth": 3, "bins": 6}, "others": table(2, 50)[0]}
    own, free = (fitted("binary", x, (signal > 0) * 1, 200, signs=signs, **options) for signs in (True, False))
    assert (own.run().results["server"][2] == own.plain()[2]).all()
    assert own.plan.bits == free.plan.bits
