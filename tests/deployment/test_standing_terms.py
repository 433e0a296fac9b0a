"""An analyst's terms, conditions and groups, at a standing federation."""

import polars as pl
import pytest

import colonnade
from deployment.sites import ROWS, Sites
from deployment.standing import Standing

pytestmark = pytest.mark.slow


def test_an_analyst_can_use_terms_and_groups_and_is_shown_no_rare_cell(tmp_path):
    with Sites(tmp_path) as sites:
        sites.provision({"job.model": "linear", "linear.tolerance": 0.01, "clients.bank": None})
        sites.edit("lab", {"clients.lab.policy.publish": True})
        table, row = pl.read_csv(path := sites.folder / "server" / "server.csv"), pl.int_range(pl.len())
        table.with_columns(
            ward=pl.when(row < 2).then(pl.lit("zSECRET")).otherwise(pl.format("w{}", row % 2)),
            bmi=pl.when(row % 5 > 0).then(row % 23 + 15.5),
        ).write_csv(path)
        sites.start("helper")
        sites.start("lab")
        ada = Standing(sites).ada

        asked = {"linear.terms": ["C(ward)", "bmi", "lab.lab_0"], "job.where": "server_0 > -1 or lab.lab_1 > 0"}
        with pytest.raises(colonnade.ConfigError, match=r'"bmi" lacks \d+. Choose .* missing = "complete"'):
            ada.run(asked)
        run = ada.run(asked | {"linear.missing": "complete"})
        assert run.effects.select("party", "column").rows() == [
            ("server", "C(ward)=w1"),
            ("server", "bmi"),
            ("lab", "lab.lab_0"),
        ]
        assert "SECRET" not in run.report.read_text() + str(run.summary)

        described = ada.describe(by="lab.lab_0 > 0").summary
        assert described["classes"] == ["no", "yes"] and sum(described["class_sizes"]) == ROWS
