import math

import numpy as np
import pytest
from sklearn.metrics import mutual_info_score

from colonnade.splitting.information import Information
from colonnade.splitting.sharding import ORDINARY, QUASI_IDENTIFIER, SENSITIVE, deal_by_score, deal_in_order


def related_columns(random, count, rows=200):
    target = random.integers(0, 3, rows)
    columns = []
    for _ in range(count):
        parent = [target, *columns][random.integers(len(columns) + 1)]
        columns.append(np.where(random.random(rows) < random.random(), parent, random.integers(0, 4, rows)))
    return np.array(columns, np.uint8), target


def test_the_score_parts_copies_in_a_worked_case():
    """The class is three fair bits, a, b and c, and the columns are (a, b), c, a and a copy of c.

    In bits they tell 2, 1, 1 and 1 of the class, so (a, b) and c seed the shards. With one column in each, the
    first factor is ½. Column a scores ½(1 − 1) beside (a, b) and ½(1 − 0) beside c, and the copy the reverse.
    """
    a, b, c = np.indices((2, 2, 2)).reshape(3, -1)
    shards = deal_by_score(np.array([2 * a + b, c, a, c]), 4 * a + 2 * b + c, np.zeros(4, int), 2)
    assert shards == [[0, 3], [1, 2]]


@pytest.mark.parametrize(("seed", "count"), [(0, 2), (1, 2), (2, 3), (3, 4)])
def test_the_score_equals_the_papers_formula_on_scikit_learns_mutual_information(seed, count):
    columns, target = related_columns(np.random.default_rng(seed), 12)
    relevance = [mutual_info_score(column, target) for column in columns]
    shared = [[mutual_info_score(first, second) for second in columns] for first in columns]
    free = sorted(range(12), key=lambda column: -relevance[column])
    shards = [[free.pop(0)] for _ in range(count)]

    def score(pair):
        column, shard = pair
        redundancy = np.mean([shared[column][member] for member in shard])
        return (1 - len(shard) / (12 - len(free))) * (relevance[column] - redundancy)

    while free:
        column, shard = max(
            ((column, shard) for column in free for shard in shards if len(shard) < 12 / count), key=score
        )
        shard.append(column)
        free.remove(column)
    assert Information(columns).shared_with(target, np.arange(12)) == pytest.approx(relevance)
    assert deal_by_score(columns, target, np.zeros(12, int), count) == shards


@pytest.mark.parametrize("by_score", [False, True])
def test_shards_are_balanced(by_score):
    random = np.random.default_rng(0)
    for width, count in [(30, 2), (7, 3), (9, 4), (10, 6), (5, 5), (4, 1)]:
        kinds = np.zeros(width, int)
        columns, target = related_columns(random, width)
        shards = deal_by_score(columns, target, kinds, count) if by_score else deal_in_order(range(width), kinds, count)
        assert sorted(column for shard in shards for column in shard) == list(range(width))
        assert {len(shard) for shard in shards} <= {width // count, math.ceil(width / count)}


@pytest.mark.parametrize("by_score", [False, True])
def test_no_shard_holds_both_a_quasi_identifier_and_a_sensitive_column(by_score):
    random = np.random.default_rng(0)
    for _ in range(300):
        width = int(random.integers(2, 16))
        count = int(random.integers(2, min(width, 6) + 1))
        kinds = random.choice([ORDINARY, QUASI_IDENTIFIER, SENSITIVE], width, p=random.dirichlet([1, 1, 1]))
        columns, target = related_columns(random, width, rows=30)
        shards = deal_by_score(columns, target, kinds, count) if by_score else deal_in_order(range(width), kinds, count)
        assert sorted(column for shard in shards for column in shard) == list(range(width))
        assert not any({QUASI_IDENTIFIER, SENSITIVE} <= set(kinds[shard]) for shard in shards)
        sizes = sorted(map(len, shards))
        assert sizes[0] > 0
        if even_shards_can_part(kinds, count):
            assert sizes[-1] - sizes[0] <= 1


def even_shards_can_part(kinds, count):
    sizes = [len(part) for part in np.array_split(kinds, count)]
    rooms = {0}
    for size in sizes:
        rooms |= {room + size for room in rooms}
    return any(sum(kinds == QUASI_IDENTIFIER) <= room <= len(kinds) - sum(kinds == SENSITIVE) for room in rooms)
