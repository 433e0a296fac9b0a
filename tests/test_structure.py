"""Code outside a model's folder asks its `Spec`, so that a new model needs no edit there."""

import ast
from pathlib import Path

import pytest

from colonnade_common.models import SPECS

ROOT = Path(__file__).parents[1]
OWN_FOLDERS = [ROOT / "common/colonnade_common/models" / spec.folder for spec in SPECS.values()]


def lines_that_choose_by_name(source):
    """Find a model's name in a comparison, in a `case`, or as a key by which to look something up."""
    choices = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Compare | ast.MatchValue):
            choices += ast.walk(node)
        elif isinstance(node, ast.Dict):
            choices += node.keys
    return [node.lineno for node in choices if isinstance(node, ast.Constant) and node.value in SPECS]


@pytest.mark.parametrize(
    "source",
    ['model != "trees"', 'model in ("a", "linear")', 'match model:\n case "splitnn": pass', '{"trees": grow}[model]'],
)
def test_the_search_finds_each_way_to_choose(source):
    assert lines_that_choose_by_name(source)


def test_nothing_outside_a_models_folder_compares_against_its_name():
    files = [
        path
        for package in ("cli", "client", "common", "helper", "server")
        for path in (ROOT / package).rglob("*.py")
        if not any(map(path.is_relative_to, OWN_FOLDERS))
    ]
    assert len(files) > 100
    assert {path: lines for path in files if (lines := lines_that_choose_by_name(path.read_bytes()))} == {}
