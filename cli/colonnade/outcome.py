"""What the terminal shows at the end of a training job."""

from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from colonnade.runs import Run

_METRIC_NAMES = {"accuracy": "Accuracy", "f1": "F1", "auc": "AUC", "rmse": "RMSE", "r2": "R²"}


def print_outcome(run: Run) -> None:
    console, summary = Console(markup=False, highlight=False), run.summary
    rows = summary["rows"]
    console.print(f"\nTrained on {rows['train']:,} of {rows['aligned']:,} shared rows, and tested on {rows['test']:,}.")
    console.print(_metrics(summary), _bytes(summary["wire"]))
    console.print(_opened(summary))
    rest = "Everything else stayed in secret shares." if summary["protection"] == "sealed" else "This job was open."
    console.print(f"{rest} It took {summary['wire']['rounds']:,} rounds.")
    console.print(f"Report: {run.report}", soft_wrap=True)


def _metrics(summary: dict[str, Any]) -> Table:
    table = _table("Test rows", *(_METRIC_NAMES[name] for name in summary["test"]))
    results = {"Federation": summary["test"], "Server alone": summary["baseline"]}
    results |= {
        f"{name} ({part['rows']:,})": part["test"]
        for status, name in {"ok": "Complete rows", "partial": "Partial rows"}.items()
        if (part := summary.get("optional", {}).get(status))
    }
    results |= {f"Without {name}": metrics for name, metrics in summary["without"].items()}
    for label, metrics in results.items():
        if metrics:
            table.add_row(label, *("–" if value is None else f"{value:.3f}" for value in metrics.values()))
    return table


def _bytes(wire: dict[str, Any]) -> Table:
    table = _table("Link", "Messages", "Payload bytes", "Socket bytes")
    directions: dict[str, list[dict[str, Any]]] = {}
    for flow in wire["links"]:
        directions.setdefault(f"{flow['from']} → {flow['to']}", []).append(flow)
    for label, flows in {**directions, "All": wire["links"]}.items():
        columns = ([flow[key] for flow in flows] for key in ("messages", "payload_bytes", "socket_bytes"))
        table.add_row(label, *("–" if None in values else f"{sum(values):,}" for values in columns))
    return table


def _opened(summary: dict[str, Any]) -> Table:
    table = _table("Opened", "To", "Values")
    for entry in summary["opened"]:
        table.add_row(entry["what"], entry["to"], f"{entry['values']:,}")
    return table


def _table(first: str, *numeric: str) -> Table:
    table = Table(first, box=box.SIMPLE_HEAD)
    for heading in numeric:
        table.add_column(heading, justify="right")
    return table
