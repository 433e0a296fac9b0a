"""Code outside a model's folder asks its `Spec`, so that a new model needs no edit there."""

import ast
from pathlib import Path
from typing import get_args

import pytest

from colonnade_common.models import SPECS
from colonnade_common.tasks import TaskName

ROOT = Path(__file__).parents[1]
PACKAGES = "cli", "client", "common", "helper", "server"
TASKS = ROOT / "common/colonnade_common/tasks"
OWN_FOLDERS = [ROOT / "common/colonnade_common/models" / spec.folder for spec in SPECS.values()]


def lines_that_choose_by_name(source, names=SPECS):
    """Find a model's name in a comparison, in a `case`, or as a key by which to look something up."""
    choices = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Compare | ast.MatchValue):
            choices += ast.walk(node)
        elif isinstance(node, ast.Dict):
            choices += node.keys
    return [node.lineno for node in choices if isinstance(node, ast.Constant) and node.value in names]


@pytest.mark.parametrize(
    "source",
    ['model != "trees"', 'model in ("a", "linear")', 'match model:\n case "splitnn": pass', '{"trees": grow}[model]'],
)
def test_the_search_finds_each_way_to_choose(source):
    assert lines_that_choose_by_name(source)


def test_nothing_outside_a_models_folder_compares_against_its_name():
    files = [
        path
        for package in PACKAGES
        for path in (ROOT / package).rglob("*.py")
        if not any(map(path.is_relative_to, OWN_FOLDERS))
    ]
    assert len(files) > 100
    assert {path: lines for path in files if (lines := lines_that_choose_by_name(path.read_bytes()))} == {}


def test_nothing_outside_tasks_compares_against_a_tasks_name():
    sources = (path for package in PACKAGES for path in (ROOT / package).rglob("*.py"))
    files, names = [path for path in sources if not path.is_relative_to(TASKS)], get_args(TaskName)
    assert {path: lines for path in files if (lines := lines_that_choose_by_name(path.read_bytes(), names))} == {}
    pages = "".join(path.read_text() for path in (ROOT / "cli").rglob("*.html"))
    assert "task" in pages and not [name for name in names if f'"{name}"' in pages]
