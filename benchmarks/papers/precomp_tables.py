"""The PreComp benchmark's results as Markdown. Differences are paired: each variant against Plain on the same split."""

import math
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from benchmarks.papers.precomp_sets import DATA_SETS, DataSet
from colonnade.report.wording import size

CONTROL = "Narrow cut"  # which the paper does not run. It tells the effect of its steps from that of the cut's width.
SEALED = "Plain", "PCA", "AE"  # its Table I

Rows = Iterator[list[str]]


@dataclass(frozen=True)
class Result:
    data: str
    variant: str
    protection: str
    split: int
    accuracy: float
    f1: float
    payload_bytes: int
    columns: list[int]  # at each client, after its steps


@dataclass(frozen=True)
class _Results:
    results: Sequence[Result]

    def of(self, data: DataSet, variant: str, protection: str = "open") -> list[Result]:
        own = (r for r in self.results if (r.data, r.variant, r.protection) == (data.name, variant, protection))
        return sorted(own, key=lambda result: result.split)

    @property
    def sets(self) -> list[DataSet]:
        return [data for data in DATA_SETS if self.of(data, "Plain")]

    def side_by_side(self) -> Rows:
        yield ["Set", "Variant", "Paper", "Open", "Its best split", "Sealed", "Open bytes", "Sealed bytes"]
        for data in self.sets:
            for name in SEALED:
                both = self.of(data, name), self.of(data, name, "sealed")
                best, (opened, sealed) = max(r.accuracy for r in both[0]), map(_spread, both)
                sent = (size(round(_sent(own))) for own in both)
                yield [data.name, name, f"{data.paper[name][0]:.1f}", opened, f"{best:.1f}", sealed, *sent]

    def variants(self) -> Rows:
        yield ["Set", "Variant", "Accuracy", "Paper", "Against Plain", "F1", "Paper", "Columns kept", "Bytes saved"]
        for data in self.sets:
            plain = self.of(data, "Plain")
            for name in (*data.paper, CONTROL):
                own, paper = self.of(data, name), [f"{figure:.1f}" for figure in data.paper.get(name, ())] or ["", ""]
                changes = [a.accuracy - b.accuracy for a, b in zip(own, plain, strict=True)]
                change = f"{statistics.mean(changes):+z.1f} ({statistics.stdev(changes) / math.sqrt(len(changes)):.1f})"
                kept = sum(sum(r.columns) for r in own) / sum(sum(r.columns) for r in plain)
                scores = _spread(own), paper[0], change * (name != "Plain"), f"{statistics.mean(r.f1 for r in own):.1f}"
                yield [data.name, name, *scores, paper[1], f"{kept:.0%}", f"{1 - _sent(own) / _sent(plain):z.0%}"]


def render(results: Sequence[Result]) -> str:
    return "\n\n".join(map(_markdown, (_Results(results).side_by_side(), _Results(results).variants())))


def _sent(results: Sequence[Result]) -> float:
    return statistics.mean(result.payload_bytes for result in results)


def _spread(results: Sequence[Result]) -> str:
    values = [result.accuracy for result in results]
    return f"{statistics.mean(values):.1f} ± {statistics.stdev(values):.1f}"


def _markdown(rows: Rows) -> str:
    header = next(rows)
    rule = ["---" if title.startswith(("Set", "Variant")) else "--:" for title in header]
    body = ([cell.replace("-", "−") for cell in row] for row in rows)
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *body))
