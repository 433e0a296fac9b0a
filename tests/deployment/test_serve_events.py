"""Scoring online with a client that holds events."""

import datetime

import polars as pl
import pytest

import colonnade
from deployment.online import Online, applicants
from deployment.sites import Sites


@pytest.mark.slow
def test_online_rows_are_scored_as_of_their_own_dates_or_today(tmp_path):
    with Sites(tmp_path) as sites:
        sites.provision({"job.model": "trees", "trees.rounds": 2, "clients.lab.policy.max_scores_per_id": 100})
        lab, server = (pl.read_csv(tmp_path / party / f"{party}.csv") for party in ("lab", "server"))
        later = lab.with_columns(-pl.col("lab_0"), taken=datetime.date(2021, 3, 1))
        pl.concat([lab.with_columns(taken=datetime.date(2019, 1, 1)), later]).write_csv(tmp_path / "lab" / "lab.csv")
        server.with_columns(seen=datetime.date(2020, 5, 5)).write_csv(tmp_path / "server" / "server.csv")
        sites.edit("lab", {"clients.lab.when": "taken"})
        sites.edit("server", {"server.as_of": "seen"})
        sites.start_services().train(tmp_path / "model")
        online = Online(sites, tmp_path / "model")
        batch = colonnade.Server(sites.file("server")).predict(model=tmp_path / "model").to_dicts()[:20]

        rows = applicants(sites)[:20]
        assert online.score(rows) == online.score([row | {"seen": "2021-03-31"} for row in rows]) == batch
        today = online.score([{key: cell for key, cell in row.items() if key != "seen"} for row in rows])
        assert today == online.score([row | {"seen": "2021-04-01"} for row in rows]) != batch
        assert online.score([rows[0], rows[0] | {"seen": None}]) == [batch[0], today[0]]
        assert "before 2020" in online.post([rows[0] | {"seen": "1900-01-01"}]).text
        online.stop()
