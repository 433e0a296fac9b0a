import polars as pl
import pytest

from colonnade_common.federation.schema import Federation
from colonnade_server.labels.table import LabelledTable


@pytest.fixture
def server_table(tmp_path):
    """Read columns as the server's file. The first is the label, unless it is the `id`."""

    def read(columns, job=None, **server):
        frame = pl.DataFrame(columns)
        (frame if "id" in columns else frame.with_row_index("id")).write_csv(tmp_path / "server.csv")
        label = next(name for name in columns if name != "id")
        server = {"data": tmp_path / "server.csv", "id": "id", "label": label} | server
        return LabelledTable(Federation.model_validate({"job": job or {}, "server": server}))

    return read
