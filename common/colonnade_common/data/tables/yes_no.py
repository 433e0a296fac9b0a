"""The ways in which programs write yes and no."""

from collections.abc import Mapping

_PAIRS = [("no", "yes"), ("false", "true"), ("n", "y"), ("f", "t")]
_DIGITS = "0", "1"
TRUTHS = {word: truth for pair in _PAIRS for truth, word in enumerate(pair)}


def yes_no_spellings(categories: Mapping[str, str], count: int) -> dict[str, str]:
    """If a column answers yes or no, return its category for each spelling of those.

    It has `count` categories, here by their gist. With a third, such as "unknown", 0 and 1 could be any of its codes.
    """
    pairs = [*_PAIRS, _DIGITS] if count == 2 else _PAIRS if count == 3 else []
    own = next((pair for pair in pairs if set(pair) <= set(categories)), None)
    return {word: categories[own[truth]] for pair in pairs for truth, word in enumerate(pair)} if own else {}
