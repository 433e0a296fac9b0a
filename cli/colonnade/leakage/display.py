"""The result as a table for the terminal."""

from collections.abc import Iterator
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from colonnade.leakage.advice import MARGIN
from colonnade.leakage.attacks.labels import CHANCE, KNOWN_LABELS

_SHOWN_COLUMNS = 12

_Row = tuple[str, float, float]  # the attack, its figure and the baseline


def print_leakage(result: dict[str, Any], console: Console) -> None:
    figures = (Column(header, justify="right") for header in ("Attack", "Without\ntaking part"))
    table = Table(Column("", overflow="fold"), *figures, "", box=box.SIMPLE_HEAD, pad_edge=False)
    for name, labels in result["labels"].items():
        _add(table, f"Labels, as {name} sees them (AUC)", _label_rows(labels))
    for name, columns in result["columns"].items():
        _add(table, f"Columns of {name}, as the server sees them (R²)", _column_rows(columns))
        if bins := result["bins"].get(name):
            row = ("share of cells in the right bin", bins["recovered"], bins["baseline"])
            _add(table, f"Bins of {name}, as the server sees them", iter([row]))
    for name, jobs in result["scores"].items():
        _add(table, f"Columns of {name} in rows that are scored (mean R²)", _score_rows(jobs))
    for name, attacks in result["dishonest"].items():
        _add(table, f"Made-up tables, with {name} under real sites' rules", _dishonest_rows(name, attacks))
    if table.rows:
        console.print(table)
    lines = [
        f"Not scored at {name}, as free text or unreadable: {', '.join(columns['unscored'])}."
        for name, columns in result["columns"].items()
        if columns["unscored"]
    ]
    if tested := sum(figures["bytes"] for figures in result["masked"].values()):
        failed = sum(figures["not_uniform"] for figures in result["masked"].values())
        lines.append(f"Of {tested:,} masked bytes that were tested, {failed:,} were not uniform.")
    metric, title = ("auc", "AUC") if result["test"].get("auc") is not None else ("r2", "R²")
    if (value := result["test"].get(metric)) is not None:
        alone = (result["baseline"] or {}).get(metric)
        lines.append(
            f"Test {title} {value:.3f}" + ("." if alone is None else f"; the server alone reaches {alone:.3f}.")
        )
    for line in lines:
        console.print(Text(line))
    for line in result["advice"]:
        console.print(Text(f"\n{line}"))


def _add(table: Table, title: str, rows: Iterator[_Row]) -> None:
    table.add_row(Text(title, "bold"))
    for attack, figure, baseline in rows:
        verdict = Text("leaks", "red") if figure > baseline + MARGIN else ""
        table.add_row(Text(f"  {attack}"), f"{figure:.3f}", f"{baseline:.3f}", verdict)
    table.add_section()


def _label_rows(labels: dict[str, float]) -> Iterator[_Row]:
    yield "gradient norm", labels["gradient_norm_auc"], labels["baseline_auc"]
    yield "gradient direction", labels["gradient_direction_auc"], labels["baseline_auc"]
    yield f"its own results and {KNOWN_LABELS} known labels", labels["encoder_auc"], labels["baseline_auc"]


def _score_rows(jobs: dict[str, Any]) -> Iterator[_Row]:
    for title, figures in zip(("from one model", "from ten models"), jobs.values(), strict=True):
        if figures:
            yield title, figures["mean_r2"], figures["baseline_mean_r2"]


def _dishonest_rows(name: str, attacks: dict[str, Any]) -> Iterator[_Row]:
    for attack, title, key, baseline in (
        ("guessed_ids", "the server guesses IDs: share found", "found", 0),
        ("server_table", "the server's own table: best R²", "best_r2", 0),
        ("client_table", f"the table of {name}: AUC", "auc", CHANCE),
    ):
        own = attacks[attack]
        among = (
            f" among {own['people']:,} of {own['rows']:,} people"
            if own.get(key, baseline) > baseline and "people" in own
            else ""
        )
        yield title + (" (refused)" if "refused" in own else among), own.get(key, baseline), baseline


def _column_rows(figures: dict[str, Any]) -> Iterator[_Row]:
    ranked = sorted(figures["columns"], key=lambda column: -column["r2"])
    used = [column for column in ranked if not column["excluded"]]
    shown = f"; the highest {_SHOWN_COLUMNS} follow" if len(used) > _SHOWN_COLUMNS else ""
    if len(used) > 1:
        yield f"mean of {len(used)}{shown}", figures["mean_r2"], figures["baseline_mean_r2"]
    for column in used[:_SHOWN_COLUMNS]:
        yield _printable(column["name"]), column["r2"], column["baseline_r2"]
    for column in (column for column in ranked if column["excluded"]):
        yield f"{_printable(column['name'])} (excluded)", column["r2"], column["baseline_r2"]


def _printable(name: str) -> str:
    return name if name.isprintable() else ascii(name)
