import pytest

from colonnade_common.config.table import TableSettings
from colonnade_common.data.tables import read_table


@pytest.fixture
def read(tmp_path):
    """Save text or bytes as the lab's file, or take a path, and read it with these settings."""

    def read(content, *, name="lab.csv", text=(), labels=(), columns=None, readings=None, **settings):
        path = content
        if isinstance(content, str | bytes):
            path = tmp_path / name
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        table = TableSettings.model_validate({"id": "id", **settings})
        return read_table(
            path, table, section="clients.lab", text=text, labels=labels, columns=columns, readings=readings
        )

    return read


@pytest.fixture
def read_column(read):
    """Read cells as the column x of a comma-separated file."""

    def read_column(cells, **settings):
        return read("id,x\n" + "".join(f'p{row},"{cell}"\n' for row, cell in enumerate(cells)), **settings)

    return read_column
