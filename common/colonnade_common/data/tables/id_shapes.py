"""What IDs look like, so that two owners can see why they do not match without showing each other an ID."""

import math

import numpy as np
import polars as pl

from colonnade_common.arrays import Indices
from colonnade_common.data.tables.cells import count, quote

_TRAITS = {
    "start with 0": r"(?:^|\|)0\d",
    "have a small letter": r"\p{Ll}",
    "have no small letter": r"^\P{Ll}*$",
    "have an accent or another letter beyond A to Z": r"[^\x00-\x7f]",
    "have a space": r"\s",
    "have punctuation": r"[^\w\s|]",
}
_CHANCE = 0.01


def describe_ids(ids: pl.Series) -> str:
    present = ids.drop_nulls()
    if present.is_empty():
        return "they are all blank"
    zeros = ", some with leading zeros" if present.str.contains(r"^0\d").any() else ""
    return f"they look like {_usual(_shapes(present))}{zeros} ({count(len(present), 'ID')})"


def describe_unmatched(ids: pl.Series, shared: Indices) -> str | None:
    """Say how the IDs outside the rows `shared` differ in shape from those inside, if they do. For the owner alone."""
    inside = np.zeros(len(ids), bool)
    inside[shared] = True
    matched, unmatched = ids.filter(inside), ids.filter(~inside).drop_nulls()
    if matched.is_empty() or unmatched.is_empty():
        return None

    def is_telling(cells: int) -> bool:
        """Whether so many of one kind would hardly all be unmatched by chance."""
        return cells * math.log(len(unmatched) / (len(matched) + len(unmatched))) < math.log(_CHANCE)

    found = {
        trait: int(unmatched.str.contains(pattern).sum())
        for trait, pattern in _TRAITS.items()
        if not matched.str.contains(pattern).any()
    }
    usual, shapes = _shapes(matched), _shapes(unmatched)
    # Names have nearly a shape each, so a new one says nothing.
    if usual.n_unique() <= max(1, len(usual) / 10) and len(
        new := shapes.filter(~shapes.is_in(usual.unique().implode()))
    ):
        found[f"look like {_usual(new)}"] = len(new)
    trait = max(found, key=found.__getitem__, default=None)
    if trait is None or not is_telling(found[trait]):
        return None
    some = "All" if found[trait] == len(unmatched) else f"{found[trait]:,}"
    return (
        f"{some} of the {count(len(unmatched), 'unmatched ID')} here {trait}, and no matched one does: those look "
        f'like {_usual(usual)}. If another party writes them otherwise, write them alike, or set id_match = "loose" '
        "at every party."
    )


def _shapes(ids: pl.Series) -> pl.Series:
    return ids.str.replace_all(r"\p{Lu}", "A").str.replace_all(r"[\p{L}--\p{Lu}]", "a").str.replace_all(r"\d", "9")


def _usual(shapes: pl.Series) -> str:
    usual = shapes.alias("shape").value_counts().sort("count", "shape", descending=[True, False])["shape"]
    return " or ".join(map(quote, usual[:3])) + (", among others" if len(usual) > 3 else "")
