"""A model's recipe for events, applied to a later table."""

import datetime

import numpy as np
import polars as pl
import pytest

from colonnade.checks.tables import check_tables
from colonnade_client.stages.events import events_state, events_to_score, read_events_to_score
from colonnade_client.stages.periods import _of_enough_people
from colonnade_common.data.event_reading import read_events
from colonnade_common.data.events import Events
from colonnade_common.errors import DataError
from colonnade_common.federation.loading import validate
from colonnade_common.federation.parties import ClientSettings


def read(site, part):
    own = site, part, {"hdl": "number"}
    return events_to_score(read_events_to_score(*own, section="clients.lab"), *own, section="clients.lab")


def test_scoring_keeps_the_models_recipe_and_refuses_a_renamed_test(tmp_path):
    def write(test):
        rows = "".join(f"p{row},13/01/2020,{test},{40 + row % 9}\n" for row in range(40))
        path.write_text(f"id,taken,test,value\n{rows}")

    path, columns = tmp_path / "lab.csv", {"hdl": {"of": "value", "where": {"test": "HDL"}}}
    write("HDL")
    site = ClientSettings(id="id", when="taken", columns=columns, lag=10)
    events = Events(read_events(path, site, site, section="clients.lab"), site)
    part = {"events": events_state(events, by_period=True), "profile": events.profile().state()}
    later = ClientSettings(id="id", when="taken", predict_data=path)

    path.write_text("id,taken,test,value\na,01/02/2024,hdl,41\na,09/02/2024,HDL,45\n")
    found, _ = read(later, part)
    assert found.on(datetime.date(2024, 2, 15)).features.rows() == [(41,)]
    write("HDL-C")
    with pytest.raises(DataError, match='no event goes into "hdl"'):
        read(later, part)


def test_a_change_in_the_unit_of_one_test_among_others_is_refused(tmp_path):
    def write(name, factor, others):
        rows = [f"p{row},2020-01-13,HDL,{(40 + row % 19) * factor:.2f}" for row in range(60)]
        rows += [f"p{row},2020-01-13,{other}" for row in range(60) for other in others]
        (tmp_path / name).write_text("\n".join(["id,taken,test,value", *rows]))

    def checked():
        return "\n".join(map(str, check_tables(config, "lab")))

    lab = {"id": "id", "when": "taken", "columns": {"hdl": {"of": "value", "where": {"test": "HDL"}}}}
    lab |= {"data": "lab.csv", "predict_data": "later.csv"}
    config = validate({"clients": {"lab": lab}}, folder=tmp_path, source="the config")
    write("lab.csv", 1, others := ["LDL,100", "K,4.1", "CRP,1.2", "SBP,130"])
    site = config.clients["lab"]
    events = Events(read_events(site.data, site, site, section="clients.lab"), site)
    part = {"events": events_state(events, by_period=True), "profile": events.profile().state()}
    write("later.csv", 1, ["HIV,negative"] * 20)
    _, summary = read(site, part)
    assert summary["stability"] == pytest.approx({"hdl": 0}) and '"hdl" 0.00' in checked()
    write("later.csv", 0.0259, others)
    with pytest.raises(DataError, match='"hdl" has values around 1'):
        read(site, part)
    assert '"hdl" has values around 1' in checked()


def test_a_category_whose_blanks_are_one_persons_is_left_out():
    owners = np.arange(20).repeat(12)
    features = pl.DataFrame({"ward": np.where(owners, "east", "isolation"), "x": owners / 2}).cast(
        {"ward": pl.Categorical}
    )
    assert _of_enough_people(features, owners, 5, None)[0].columns == ["x"]
