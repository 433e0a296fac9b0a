"""Linkage at a site with the default policy."""

import polars as pl
import pytest

from benchmarks.register import LINK, extract, people
from colonnade_common.errors import PolicyError
from deployment.online import Online, applicants
from deployment.sites import ROWS, UNSHARED


@pytest.mark.slow
def test_a_site_approves_the_fields_keeps_its_limits_and_scores_online(sites, command, tmp_path, monkeypatch):
    sites.provision({"clients.bank": None, "job.model": "trees", "study.name": "falls"}, ask=True)
    for seed, (party, section) in enumerate({"server": "server", "lab": "clients.lab"}.items()):
        table = pl.read_csv(path := sites.folder / party / f"{party}.csv").sort("id")
        fields = extract(people(ROWS + UNSHARED), ROWS + UNSHARED, seed).sort("person").select(*LINK)
        table.hstack(fields).with_columns(id=party + pl.col("id")).write_csv(path)
        sites.edit(party, {f"{section}.link": LINK})
    sites.start("helper"), sites.start("lab")
    out, model = sites.folder / "lab" / "out", tmp_path / "model"

    def approve(job, *arguments):
        with monkeypatch.context() as patch, pytest.raises(PolicyError, match="lab has to approve"):
            patch.setattr("colonnade_server.studies.waiting.monotonic", iter(range(0, 10**9, 10**6)).__next__)
            job(*arguments)
        status, shown = command("approve", out, "falls", "--yes")
        assert status == 0 and "by these fields, and by no ID: birth_date, first_name, last_name, postcode" in shown

    with pytest.raises(PolicyError, match="Give `link` the same roles at every party"):
        sites.train(tmp_path / "other", {"server.link.postcode": None})
    approve(sites.train, tmp_path / "proposed")
    sites.edit("lab", {"clients.lab.policy.min_rows": ROWS + UNSHARED + 1})
    with pytest.raises(PolicyError, match="shows no match"):
        sites.train(tmp_path / "few")
    sites.edit("lab", {"clients.lab.policy.min_rows": 50})
    assert sites.train(model)["linkage"]["lab"]["linked"] > 0.97 * (ROWS + UNSHARED)

    sites.edit("server", {"study.scores_a_day": ROWS + UNSHARED + 43})
    approve(sites.predict, model, tmp_path / "proposed.csv")
    batch = sites.predict(model, tmp_path / "scores.csv").to_dicts()
    online, rows = Online(sites, model), applicants(sites)
    assert [row["score"] for row in online.score(rows[:40])] == [row["score"] for row in batch[:40]]
    stranger = rows[0] | {"first_name": "Zoe", "last_name": "Quist", "birth_date": None}
    again, other_id, nobody = online.score([rows[0], rows[0] | {"id": "new"}, stranger])
    assert again["score"] == other_id["score"] == batch[0]["score"] and nobody["status"] == "unmatched"
    assert online.score(rows[:1])[0]["status"] == "limited"
    assert "birth_date" in online.post([rows[0] | {"birth_date": "soon"}]).text
    online.stop()
