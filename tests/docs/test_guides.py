"""The guides, followed from end to end."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from colonnade import load_run
from deployment.sites import Sites

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]


def follow(guide, sites, monkeypatch):
    """Write each config, run each command, and return what those in the foreground printed. Ports become free ones."""
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    (sites.folder / "examples").symlink_to(ROOT / "examples")
    printed = []
    text = (ROOT / "docs" / "guides" / guide).read_text(encoding="utf-8")
    for address in set(re.findall(r"127\.0\.0\.1:\d{4}\b", text)):
        text = re.sub(re.escape(address) + r"\b", sites.reserve_address(), text)
    for language, block in re.findall(r"^```(sh|toml)\n(.*?)^```", text, re.MULTILINE | re.DOTALL):
        if language == "toml":
            (sites.folder / block.splitlines()[0].removeprefix("# ")).write_text(block)
            continue
        asking = None
        for command in re.split(r"\n(?=\S)", block.strip()):
            if not command.endswith("&"):
                printed.append(subprocess.check_output(["sh", "-c", command], cwd=sites.folder, text=True))
                continue
            process = sites.spawn(["sh", "-c", f"exec {command.removesuffix('&')}"], "background")
            if "sites/server/" in command:
                (asking := process).await_line("to approve")
        if asking and " serve " in block:
            for line in "Online with model", "Scoring at":
                asking.await_line(line)
        elif asking:
            assert asking.wait() == 0
    return printed


def test_the_clinical_study(tmp_path, monkeypatch):
    with Sites(tmp_path) as sites:
        follow("clinical-study.md", sites, monkeypatch)
    guide = (ROOT / "docs" / "guides" / "clinical-study.md").read_text(encoding="utf-8")
    cohort, *runs = (load_run(tmp_path / "runs" / name) for name in ("cohort", "crude", "adjusted"))
    for run in runs:
        effect = run.summary["linear"]["effects"]["registry.diabetes=yes"]
        assert "{ratio:.2f} ({ratio_low:.2f} to {ratio_high:.2f})".format(**effect) in guide
    assert all(words in run.report.read_text() for words in ("log(lab.hdl)", "probabilistic linkage", "age &lt; 90"))
    assert cohort.summary["classes"] == ["no", "yes"] and cohort.summary["kaplan_meier"]["log_rank"]["p"] < 0.001
    assert 'lab,hdl,"",median' in (tmp_path / "runs" / "cohort" / "table1.csv").read_text()
    audit = (tmp_path / "runs" / "lab" / "audit.html").read_text()
    assert "Diabetes and death after 60" in audit and "log(lab.hdl)" in audit and "registry.diabetes" not in audit
    assert [run.summary["study"][key] for key in ("name", "jobs", "approved_by")] == [
        "diabetes",
        3,
        ["lab", "registry"],
    ]


def test_the_credit_model(tmp_path, monkeypatch):
    with Sites(tmp_path) as sites:
        printed = follow("credit-model.md", sites, monkeypatch)
    guide = (ROOT / "docs" / "guides" / "credit-model.md").read_text(encoding="utf-8")
    card, trees, months, marital = (
        load_run(tmp_path / "runs" / name).summary for name in ("card", "trees", "months", "marital")
    )
    added = card["added"]["together"]
    assert f"test AUC is {card['test']['auc']:.2f}" in guide and f"trees reach {trees['test']['auc']:.2f}" in guide
    assert "adds {:.2f} ({:.2f} to {:.2f})".format(added["auc"], *added["interval"]) in guide
    assert (trees["study"]["jobs"], trees["study"]["approved_by"]) == (2, ["bureau"])
    assert "Records" in card["published"]["bureau"]["card"] and "Marital" not in json.dumps(card)
    [[row]] = (json.loads(text)["rows"] for text in printed if text.startswith('{"rows"'))
    assert (row["status"], row["prediction"]) == ("ok", "bad") and row["points"] < 550
    assert (row["reason_1"], row["reason_1_effect"]) == ("Earlier entries in the credit record", "raised")
    # The snapshots from after a default would have given an AUC near 1.
    assert 0.75 < months["test"]["auc"] < 0.87 and months["test"] == marital["test"]
    assert [own["group"] for own in months["groups"]] == [f"2025-0{month}" for month in range(1, 7)]
    assert {"married", "single"} <= {own["group"] for own in marital["groups"] if "auc" in own["metrics"]}
    assert marital["study"]["approved_by"] == ["bureau"] and marital["study"]["bits"]["bureau"]["limit"]
