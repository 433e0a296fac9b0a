"""The manual's generated tables are current, and the one of openings leaves nothing out."""

import pytest

from colonnade_common.models import SPECS
from colonnade_common.open.registry import PROTOCOLS
from colonnade_common.programs.select import spec as selection
from scripts import reference


@pytest.mark.parametrize("path", reference.WRITERS, ids=lambda path: path.name)
def test_the_generated_tables_are_current(path):
    assert path.read_text(encoding="utf-8") == reference.page(path), "Run `make reference`."


def test_the_security_page_names_every_opening():
    kinds = [*SPECS.values(), *PROTOCOLS]
    names = {opening.what for opens in (selection.OPENS, *(kind.opens for kind in kinds)) for opening in opens}
    text = reference.SECURITY.read_text(encoding="utf-8")
    assert [name for name in names if f"| `{name}` |" not in text] == []
