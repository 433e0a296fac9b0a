"""From the figures that are opened about a party's columns to its lines of the scorecard."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from colonnade_common.arrays import Indices
from colonnade_common.data.fine_bins import MISSING, Cutting


def read_card(cuttings: Sequence[Cutting], groups: Indices, counts: Indices, points: Indices) -> dict[str, Any]:
    """`groups` has the merged bin of each fine one, and `counts` is classes × columns × merged bins."""
    card = {
        cutting.name: list(_lines(cutting, groups[place], counts[:, place], points[place]))
        for place, cutting in enumerate(cuttings[: len(groups)])
    }
    values = {name: round(sum(line.pop("information") for line in lines), 6) for name, lines in card.items()}
    return {"card": card, "information_value": values}


def _lines(cutting: Cutting, groups: Indices, counts: Indices, points: Indices) -> Iterator[dict[str, Any]]:
    for group in sorted({*groups[: cutting.count].tolist(), int(groups[MISSING])}):
        places = [place for place in range(cutting.count) if groups[place] == group]
        (good, bad), (goods, bads) = counts[:, group].tolist(), counts.sum(axis=1).tolist()
        evidence = math.log(good / goods * bads / bad) if good and bad else 0
        if not places:
            cells: dict[str, Any] = {}
        elif cutting.kind == "category":
            cells = {"levels": [cutting.levels[place] for place in places]}
        else:
            cells = {"above": cutting.edge(places[0]), "up_to": cutting.edge(places[-1] + 1)}
        yield {
            **cells,
            "missing": bool(groups[MISSING] == group),
            "rows": good + bad,
            "bad": bad,
            "bad_rate": round(bad / max(good + bad, 1), 6),
            "woe": round(evidence, 6),
            "points": int(points[group]),
            "information": evidence and evidence * (good / goods - bad / bads),
        }
