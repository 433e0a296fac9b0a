from collections import Counter

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from colonnade import DataError
from end_to_end.files.study import IDS, LABELS, NOISE, ROWS, SIGNAL, assert_as_pooled

QUICK = {"linear.tolerance": 0.9}
ILL, ODD = (LABELS > 9).astype(int), np.arange(ROWS) % 4 == 0
GONE = np.arange(ROWS) % 13 == 0
# The cells, the settings, the classes, and the rows that have a label.
BINARY = {
    "1 beside 1.0": (np.where(ODD, ILL.astype(float).astype(str), ILL.astype(str)), {}, ["0", "1"], True),
    "a dot": (np.where(GONE, ".", ILL.astype(str)), {}, ["0", "1"], ~GONE),
    "unknown": (np.where(GONE, "unknown", ILL.astype(str)), {}, ["0", "1"], ~GONE),
    "two cases": (
        np.where(ILL, "malignant", np.where(ODD, "Benign", "benign")),
        {"server.positive": "malignant"},
        ["benign", "malignant"],
        True,
    ),
    "single quotes": (np.where(ILL, "'1'", "'-1'"), {"server.positive": "'1'"}, ["'-1'", "'1'"], True),
}


def server(cells):
    return pd.DataFrame({"id": IDS, "y": cells})


@pytest.mark.slow
@pytest.mark.parametrize("case", BINARY)
def test_two_classes_stay_two_however_they_are_spelt(train, case):
    cells, settings, classes, labelled = BINARY[case]
    run = train(server=server(cells), settings={**QUICK, **settings}, report=True)
    counts = np.bincount(ILL[np.broadcast_to(labelled, ROWS)]).tolist()
    assert (run.summary["task"], run.summary["classes"]) == ("binary", classes)
    assert run.summary["class_counts"] == dict(zip(classes, counts, strict=True))
    truth = ILL[np.searchsorted(IDS, run.predictions["id"].to_list())]
    assert run.predictions["label"].to_list() == [classes[value] for value in truth]
    assert run.summary["test"]["auc"] == pytest.approx(roc_auc_score(truth, run.predictions["score"]), abs=1e-3)
    assert f"{sum(counts)} of {ROWS} rows are shared" in run.report.read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        (server(LABELS).to_csv(index=False, sep=";", decimal=","), LABELS),
        (server([f"{value}%" for value in LABELS]).to_csv(index=False), LABELS / 100),
    ],
    ids=["decimal comma", "per cent"],
)
def test_a_quantity_trains_as_its_value_and_gets_a_report(train, text, meant):
    run = train(server=text, report=True)
    assert_as_pooled(run, [SIGNAL, NOISE], labels=meant)
    rows = np.searchsorted(IDS, run.predictions["id"].to_list())
    np.testing.assert_allclose(run.predictions["label"].cast(float), meant[rows])
    assert "Predicts a number." in run.report.read_text(encoding="utf-8")


def test_twelve_codes_are_classes_where_that_is_clear_and_refused_where_it_is_not(train):
    codes = np.arange(ROWS) * 7 % 12 + 1
    with pytest.raises(DataError, match=r'^server: .*class codes or a quantity.*job.task = "multiclass"'):
        train(server=server(codes))
    summary = train(server=server(codes + 100), settings={**QUICK, "server.positive": 101}).summary
    assert (summary["task"], summary["class_counts"]) == ("multiclass", Counter(map(str, codes + 100)))
    assert "as class codes" in summary["notes"][0] and "server.positive has no effect" in summary["notes"][1]
