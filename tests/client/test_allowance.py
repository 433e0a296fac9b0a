"""The counts of online scores."""

import json
import re
import sqlite3
from contextlib import closing

import pytest

from colonnade_client.site.allowance import Allowance
from colonnade_common.federation.policy import Policy
from colonnade_common.storage.ledger import Ledger


def test_the_counts_reach_the_ledger_once_by_statements_that_sqlite_3_26_knows(tmp_path, monkeypatch):
    statements, connect = [], sqlite3.connect

    def traced(path):
        (database := connect(path)).set_trace_callback(statements.append)
        return database

    monkeypatch.setattr(sqlite3, "connect", traced)
    ledger, policy = Ledger(tmp_path / "ledger.jsonl"), Policy(max_scores_per_id=2)
    with closing(Allowance(ledger, job="j", model_job="m")) as allowance:
        assert allowance.take(["a", "a", "b"], policy).tolist() == [True, True, True]
        assert allowance.take(["a", "b"], policy).tolist() == [False, True]
        allowance.settle()
    [served] = map(json.loads, ledger.path.read_text().splitlines())
    assert (served["scored_rows"], served["limited_rows"]) == (4, 1)
    # Both came with 3.35.
    assert statements and not re.search(r"RETURNING|ON CONFLICT DO UPDATE", " ".join(statements))


@pytest.mark.parametrize("written", [False, True])
def test_a_session_that_dies_while_it_writes_the_ledger_is_counted_once(tmp_path, written):
    class Dying(Ledger):
        def append(self, *arguments, **details):
            if written:
                super().append(*arguments, **details)
            raise SystemExit

    ledger = Ledger(tmp_path / "ledger.jsonl")
    with pytest.raises(SystemExit), closing(Allowance(Dying(ledger.path), job="j", model_job="m")) as allowance:
        allowance.try_ids(6, None)
    with closing(Allowance(ledger, job="k", model_job="m")) as allowance:
        allowance.try_ids(4, None)
    assert [(entry["job"], entry["ids_tried"]) for entry in ledger.entries("served")] == [("j", 6), ("k", 4)]
