"""The PreComp benchmark's results as Markdown. Differences are paired: each variant against Plain on the same split."""

import math
import statistics
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from benchmarks.papers.precomp_sets import DATA_SETS, DataSet
from colonnade.report.wording import size

# Variants that the paper does not run. They tell the effect of its steps from that of the cut's width.
CONTROLS = ("PCA 25%", "PCA 25%, frozen", "PCA, paper's cut", "Narrow cut", "All columns")
_WITHOUT_STEPS = ("Plain", "Narrow cut", "All columns")
_TABLES = {
    "Table I: compression": ("Plain", "PCA", "PCA 25%", "AE"),
    "Table III: without quasi-identifiers": ("QI", "QI + PCA", "QI + AE"),
    "Table IV: the mutual information filter": ("MI", "MI + PCA", "MI + AE"),
    "Table V: the correlation filter": ("SCS", "SCS + PCA", "SCS + AE"),
}


@dataclass(frozen=True)
class Result:
    data: str
    variant: str
    split: int
    accuracy: float
    f1: float
    payload_bytes: int
    socket_bytes: int | None
    rows: int
    columns: list[int]  # at each client, after its steps


@dataclass(frozen=True)
class Variant:
    """All splits of one variant, beside those of Plain."""

    data: DataSet
    name: str
    splits: list[Result]
    plain: list[Result]

    def changes(self, metric: str) -> list[float]:
        return [getattr(a, metric) - getattr(b, metric) for a, b in zip(self.splits, self.plain, strict=True)]

    @property
    def sent(self) -> float:
        return statistics.mean(result.payload_bytes for result in self.splits)

    @property
    def saving(self) -> float:
        return 1 - self.sent / statistics.mean(result.payload_bytes for result in self.plain)


def render(results: Sequence[Result]) -> str:
    def splits(data: DataSet, name: str) -> list[Result]:
        return sorted((r for r in results if (r.data, r.variant) == (data.name, name)), key=lambda r: r.split)

    sets = {
        data.name: {name: Variant(data, name, splits(data, name), plain) for name in (*data.paper, *CONTROLS)}
        for data in DATA_SETS
        if (plain := splits(data, "Plain"))
    }.values()
    sections = {
        title: _scores([variants[name] for variants in sets for name in names if name in variants])
        for title, names in _TABLES.items()
    }
    sections["Table II: columns kept"] = _columns(sets)
    sections["Where the saving comes from"] = _controls(sets)
    sections["Against a client that sends all its columns"] = _all_columns(sets)
    sections["At least 30% fewer bytes for at most one point"] = _bargains(sets)
    order = sorted(sections, key=lambda title: title.partition(":")[0] if title.startswith("Table") else "Z")
    return "\n\n".join(f"### {title}\n\n{_markdown(sections[title])}" for title in order)


Rows = Iterator[list[str]]


def _scores(variants: Iterable[Variant]) -> Rows:
    yield ["Set", "Variant", "Accuracy", "Paper", "Against Plain", "F1", "Paper", "Against Plain", "Bytes", "Saved"]
    for variant in variants:
        row = [variant.data.name, variant.name]
        for index, metric in enumerate(("accuracy", "f1")):
            paper = variant.data.paper.get(variant.name)
            values = [getattr(result, metric) for result in variant.splits]
            row += [_spread(values), f"{paper[index]:.2f}" if paper else "", _change(variant, metric)]
        yield [*row, size(round(variant.sent)), f"{variant.saving:z.0%}" if variant.name != "Plain" else ""]


def _columns(sets: Iterable[dict[str, Variant]]) -> Rows:
    def widths(variant: Variant) -> list[float]:
        return [statistics.mean(client) for client in zip(*(r.columns for r in variant.splits), strict=True)]

    def both(values: Iterable[float], suffix: str = "%") -> str:
        return ", ".join(f"{value:.0f}{suffix}" for value in values)

    yield ["Set", "Columns", "PCA", "PCA 25%", "Paper's PCA", "AE", "Paper's AE", "MI", "SCS"]
    for variants in sets:
        data, whole = variants["Plain"].data, widths(variants["Plain"])
        kept = {
            name: both(100 * part / all_ for part, all_ in zip(widths(variant), whole, strict=True))
            for name, variant in variants.items()
        }
        pca, autoencoder = both(data.paper_kept["PCA"]), both(data.paper_kept["AE"])
        filters = [kept.get(name, "") for name in ("MI", "SCS")]
        yield [data.name, both(whole, ""), kept["PCA"], kept["PCA 25%"], pca, kept["AE"], autoencoder, *filters]


def _controls(sets: Iterable[dict[str, Variant]]) -> Rows:
    yield ["Set", "Variant", "Accuracy", "Against Plain", "Bytes", "Saved"]
    for variants in sets:
        for variant in (variants[name] for name in CONTROLS[1:]):
            accuracy, change = _spread([result.accuracy for result in variant.splits]), _change(variant, "accuracy")
            yield [
                variant.data.name,
                variant.name,
                accuracy,
                change,
                size(round(variant.sent)),
                f"{variant.saving:z.1%}",
            ]


def _all_columns(sets: Iterable[dict[str, Variant]]) -> Rows:
    names = ("Plain", "PCA", "PCA 25%", "AE")
    yield ["Set", "Columns once, float32", *(f"{name} saves" for name in names)]
    for variants in sets:
        once = statistics.mean(4 * result.rows * sum(result.columns) for result in variants["Plain"].splits)
        savings = (f"{1 - variants[name].sent / variants['All columns'].sent:z.0%}" for name in names)
        yield [variants["Plain"].data.name, size(round(once)), *savings]


def _bargains(sets: Iterable[dict[str, Variant]]) -> Rows:
    yield ["Set", "Variants"]
    for variants in sets:
        names = [
            name
            for name, variant in variants.items()
            if name not in _WITHOUT_STEPS
            and variant.saving >= 0.3
            and statistics.mean(variant.changes("accuracy")) >= -1
        ]
        yield [variants["Plain"].data.name, "; ".join(names) or "none"]


def _spread(values: Sequence[float]) -> str:
    return f"{statistics.mean(values):.1f} ± {statistics.stdev(values):.1f}"


def _change(variant: Variant, metric: str) -> str:
    """Return the mean difference, with its standard error in brackets."""
    if variant.name == "Plain":
        return ""
    changes = variant.changes(metric)
    return f"{statistics.mean(changes):+z.1f} ({statistics.stdev(changes) / math.sqrt(len(changes)):.1f})"


def _markdown(rows: Rows) -> str:
    header = next(rows)
    rule = ["---" if title.startswith(("Set", "Variant")) else "--:" for title in header]
    body = ([cell.replace("-", "−") for cell in row] for row in rows)
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *body))
