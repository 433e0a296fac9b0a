"""A scorecard by optbinning on the pooled table, with its defaults. It leaves the test AUC in result.json."""

import json
import sys
from pathlib import Path

import pandas as pd
from optbinning import BinningProcess, Scorecard
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

table = pd.read_csv(json.loads(sys.argv[1])["table"])
tested, labels = table.pop("tested"), table.pop("y")
card = Scorecard(BinningProcess(list(table)), LogisticRegression(max_iter=1000)).fit(table[~tested], labels[~tested])
Path("result.json").write_text(json.dumps(roc_auc_score(labels[tested], card.predict_proba(table[tested])[:, 1])))
