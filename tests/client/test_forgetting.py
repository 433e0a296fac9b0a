import json
from contextlib import closing

import polars as pl
import pytest

from colonnade_client.site.allowance import Allowance
from colonnade_client.site.approval import approve_pending, withdraw
from colonnade_client.site.forgetting import forget
from colonnade_client.site.lock import Lock, delete_ended
from colonnade_client.site.tables import read_own
from colonnade_common.data.tables import write_csv
from colonnade_common.data.tables.writer import read_written
from colonnade_common.errors import ConfigError
from colonnade_common.federation.loading import load_config, write_document
from colonnade_common.federation.policy import Policy
from colonnade_common.jobs.register import Register
from colonnade_common.jobs.study import today
from colonnade_common.jobs.terms import Terms
from colonnade_common.models.parts import manifest_of
from colonnade_common.storage.files import write_atomically
from colonnade_common.storage.ledger import Ledger

GONE = "quixotically-long-id-xj"
TABLE = f"id,day,x,ward\n{GONE},2020-01-01,1.5,zymurgy-unit-vw\n=b,2020-01-01,2.5,east\nc,2020-01-02,0.5,east\n"
SHOWN = {role: {"kinds": []} for role in ("server", "client", "helper")}
TERMS = Terms(asked_by="s", purpose="", parties=["lab"], outcome="y", task="binary", until=today(), shown=SHOWN)


class Lab:
    def __init__(self, folder, table=TABLE, **settings):
        (folder / "lab.csv").write_text(table)
        own = {"data": "lab.csv", "id": "id", "types": {"ward": "category"}, **settings}
        write_document(file := folder / "federation.toml", {"clients": {"lab": own}})
        self.file, self.site, self.out = file, load_config(file).clients["lab"], folder / "out"
        self.register = Register(Ledger(self.out / "ledger.jsonl"))

    def train(self, study):
        self.register.file("proposed", study, TERMS, party="lab", file=str(self.file))
        approve_pending(self.register, study, self.site)
        self.register.ledger.append("offer", job=study, study=study, series=study, decision="accepted")
        write_atomically(manifest_of(self.out / "jobs" / study), b"{}")

    def locked(self, study):
        lock = Lock(**Register(self.register.ledger).study(study).in_force("").entry["lock"])
        return lock, *lock.read(self.register, self.site, "lab")


def test_the_person_is_in_no_file_and_the_study_keeps_its_lock(tmp_path):
    (lab := Lab(tmp_path)).train("ill")
    write_csv(pl.DataFrame({"id": [GONE, "=b"]}), scored := lab.out / "jobs" / "batch" / "scored.csv")
    before = lab.locked("ill")[0]

    def holders():
        files = (path for path in lab.out.rglob("*") if path.is_file())
        return {path.name for path in files if any(own in path.read_bytes() for own in (b"quixotic", b"zymurgy"))}

    with closing(Allowance(lab.register.ledger, job="j", model_job="m")) as running:
        running.take([GONE, GONE, "c"], Policy())
        assert {"online.sqlite-wal", "ids.arrow", "features.arrow", "scored.csv"} <= holders()
        found = forget(lab.register, [GONE], by="olga")
        assert holders() == set() and [row[1:] for row in running.scored()] == [("c", 1)]
    assert (found.studies, found.online_scores, found.lists) == (["ill"], 2, [scored])
    assert read_written(scored)["id"].to_list() == ["=b"] and "''" not in scored.read_text()
    delete_ended(lab.register)
    lock, table, _ = lab.locked("ill")
    assert (lock.name, lock.rows, table.ids.to_list()) == (before.name, 2, ["=b", "c"])
    lab.site.data.write_text("\n".join(line for line in TABLE.split("\n") if GONE not in line))
    assert table.features.rows() == read_own(lab.site, "lab").features.rows() and not lab.locked("ill")[2]
    withdraw(lab.register, "ill", by="olga")
    assert not list((lab.out / "locked").iterdir())


def test_it_lists_the_models_that_had_the_person_or_may_have(tmp_path):
    (lab := Lab(tmp_path)).train("held")
    lab.train("ended")
    withdraw(lab.register, "ended", by="olga")
    lab.site.data.write_text(TABLE.replace(GONE, "d"))
    lab.train("later")

    def models(name):
        return {model.job: model.is_certain for model in forget(lab.register, [name], by="olga").models}

    assert models(GONE) == {"held": True, "ended": False}
    assert models(GONE) == {"held": False, "ended": False}
    assert models("c") == {"held": True, "ended": False, "later": True}


@pytest.mark.parametrize(
    ("settings", "given", "left"),
    [
        ({"id_match": "loose"}, [GONE.upper()], 2),
        ({}, [GONE.upper()], 3),
        ({"id": ["id", "day"]}, [GONE, "2020-01-01"], 2),
        ({"when": "day"}, [GONE], 2),
    ],
)
def test_the_id_is_read_as_jobs_read_it(tmp_path, settings, given, left):
    (lab := Lab(tmp_path, TABLE + f"{GONE},2021-01-01,3,east\n" * ("when" in settings), **settings)).train("ill")
    with pytest.raises(ConfigError, match="Give one value for each"):
        forget(lab.register, ["a", "b", "c"], by="olga")
    forget(lab.register, given, by="olga")
    lock, table, _ = lab.locked("ill")
    assert lock.rows == len(table) == left
    assert GONE not in json.dumps(lab.register.ledger.read()[0]).lower()
