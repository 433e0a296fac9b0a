"""The manual's commands run, its configs are valid, its links lead somewhere and its paths stay short."""

import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from colonnade import load_run
from colonnade_common.federation.loading import validate

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("examples/**/*.md")])


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.slow
def test_the_commands_in_the_readme_run(tmp_path):
    making, *others = blocks(ROOT / "README.md", "sh")
    subprocess.run(["make", "--dry-run", *re.findall(r"^make (\S+)", making, re.MULTILINE)], cwd=ROOT, check=True)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    subprocess.run(["sh", "-ec", "".join(others)], cwd=tmp_path, env={**os.environ, "PATH": path}, check=True)
    assert load_run(tmp_path / "runs" / "network").summary["test"]["auc"] > 0.95
    assert (tmp_path / "runs" / "network" / "server" / "report.html").is_file()
    assert (tmp_path / "runs" / "leakage" / "leakage.json").is_file()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_a_page_has_valid_configs_and_no_broken_link(page):
    for block in blocks(page, "toml"):
        validate(tomllib.loads(block), folder=ROOT, source=page.name)
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
    sections = re.findall(r"\]\((?!https?:)([^)#]*)#([^)]+)", page.read_text(encoding="utf-8"))
    assert [(file, name) for file, name in sections if name not in anchors(page.parent / (file or page.name))] == []


def test_the_four_paths_come_to_at_most_15000_words():
    section = (ROOT / "README.md").read_text(encoding="utf-8").split("### Four paths\n")[1].split("\n#")[0]
    paths = [line for line in section.splitlines() if line.startswith("| **")]
    assert len(paths) == 4
    assert all(".md)" in path for path in paths)
    pages = set(re.findall(r"\]\(([^)#]+\.md)", section))
    words = {page: len((ROOT / page).read_text(encoding="utf-8").split()) for page in pages}
    assert sum(words.values()) <= 15_000, f"Move detail to the reference: {words}"
