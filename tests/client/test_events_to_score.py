"""A model's recipe for events, applied to a later table."""

import datetime

import pytest

from colonnade_client.stages.events import events_state, read_events_to_score
from colonnade_common.data.events import Events, read_events
from colonnade_common.errors import DataError
from colonnade_common.federation.parties import ClientSettings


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
    found, _ = read_events_to_score(later, part, {"hdl": "number"}, section="clients.lab")
    assert found.on(datetime.date(2024, 2, 15)).features.rows() == [(41,)]
    write("HDL-C")
    with pytest.raises(DataError, match='no event goes into "hdl"'):
        read_events_to_score(later, part, {"hdl": "number"}, section="clients.lab")
