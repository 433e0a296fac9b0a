"""What the terminal shows at the end of a job."""

from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from colonnade.report import evaluation, wording
from colonnade.report.judgement import judgements
from colonnade.runs import Run


def print_outcome(run: Run, *, report: str | None = None) -> None:
    console, summary = Console(markup=False, highlight=False), run.summary
    rows = summary["rows"]
    tested = f", and tested on {rows['test']:,}" * bool(rows["test"])
    kind = "rows" if summary.get("optional") else "shared rows"
    console.print(f"\nTrained on {rows['train']:,} of {rows['aligned']:,} {kind}{tested}.")
    if judgements(summary):
        console.print(_metrics(summary))
    if isinstance(threshold := summary.get("threshold"), float) and threshold != 0.5:
        console.print(f"A score above {wording.score(threshold)} counts as {wording.printable(summary['classes'][1])}.")
    console.print(_bytes(summary["wire"]), _opened(summary))
    rest = "Everything else stayed in secret shares." if summary["protection"] == "sealed" else "This job was open."
    console.print(f"{rest} It took {summary['wire']['rounds']:,} rounds.")
    console.print(f"Report: {report or run.report}", soft_wrap=True)


def print_evaluation(run: Run) -> None:
    console, summary = Console(markup=False, highlight=False), run.summary
    names, groups = evaluation.columns(summary), evaluation.groups(summary)
    table = _table(wording.printable(summary["by"] or ""), "Rows", *names.values())
    for own in groups:
        figures = (wording.score(own["metrics"].get(key)) for key in names)
        table.add_row(wording.printable(own["group"]), f"{own['rows']:,}", *figures)
    console.print(table)
    console.print(f"No score was opened. Report: {run.report}", soft_wrap=True)


def _metrics(summary: dict[str, Any]) -> Table:
    judged, folds = judgements(summary), summary.get("cross_validation")
    results = {"Cross-validated": folds["mean"], "  deviation": folds["deviation"]} if folds else {}
    results |= {"Validation rows": summary["validation"], "Test rows": summary["test"]}
    results["  server alone"] = summary["baseline"]
    results |= {
        f"  {name} ({part['rows']:,})": part["test"]
        for status, name in {"ok": "complete rows", "partial": "partial rows"}.items()
        if (part := summary.get("optional", {}).get(status))
    }
    results |= {f"  trained without {name}": metrics for name, metrics in summary.get("contributions", {}).items()}
    results |= {f"  with {name} blank": metrics for name, metrics in summary["without"].items()}
    if fallback := summary.get("fallback"):
        results[f"Fallback ({fallback['rows']['test']:,} unmatched)"] = fallback["test"]
    names = judged[0].main
    table = _table("", *names.values())
    for label, metrics in results.items():
        if metrics:
            table.add_row(wording.printable(label), *(wording.score(metrics[key]) for key in names))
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
    table = _table("Opened", "To", "Values", "Bits")
    for entry in summary["opened"]:
        table.add_row(
            entry["what"], entry["to"], f"{entry['values']:,}", f"{entry['bits']:,}" if entry.get("bits") else "–"
        )
    return table


def _table(first: str, *numeric: str) -> Table:
    table = Table(first, box=box.SIMPLE_HEAD)
    for heading in numeric:
        table.add_column(heading, justify="right")
    return table
