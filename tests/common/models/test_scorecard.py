from dataclasses import replace

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from colonnade_common.config.constraints import Constraints
from colonnade_common.data.description import Description
from colonnade_common.data.fine_bins import Cutting, round_edges, slots_of
from colonnade_common.data.partition import Partition
from colonnade_common.models.context import Holding
from colonnade_common.models.owners import key_of
from colonnade_common.models.scorecard.inputs import Characteristics
from colonnade_common.models.scorecard.model import legend
from common.programs.problems import problem
from common.shares.harness import names

FACTOR = 20 / np.log(2)


def table(seed, rows, *, prevalence=-1.5):
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, 6))
    signal = prevalence + x[:, 0] - (x[:, 1] > 0.5) + 0.6 * x[:, 2] ** 2 - 0.7 * x[:, 3]
    x[:, 3], x[:, 4] = np.exp(3 * x[:, 3]), x[:, 0] * 0.8 + 0.6 * x[:, 4]
    lacking = random.random(rows) < 0.1
    x[lacking, 1], x[:3, 0] = np.nan, np.nan
    # The fifth column goes with the first, and alone seems to raise the risk. Beside it, it lowers the risk.
    return x, (signal + lacking - 0.5 * x[:, 4] + random.logistic(size=rows) > 0) * 1


def fitted(x, y, train, **options):
    """Return the base points, each column's bins, and the test rows' points."""
    fit, _, margins = problem("scorecard", "binary", x, y, [2, x.shape[1] - 2], train=train, **options).plain()
    cards = [bins for party in names(2) for bins in fit.summaries[party]["card"].values()]
    assert not fit.notes["server"]
    return fit.summaries["server"]["base_points"], cards, 600 - FACTOR * (margins[:, 0] + np.log(50))


def holds(line, cells):
    low, high = (
        default if line.get(key) is None else line[key] for key, default in (("above", -np.inf), ("up_to", np.inf))
    )
    return ((low < cells) & (cells <= high) & ("above" in line)) | (np.isnan(cells) & line["missing"])


def looked_up(cards, x, key):
    return np.array(
        [sum(line[key] * holds(line, cells) for line in bins) for bins, cells in zip(cards, x.T, strict=True)]
    ).T


@pytest.mark.parametrize(
    ("seed", "rows", "prevalence"), [(0, 3000, -1.5), (1, 300, 0), (2, 12_000, -5.5), (3, 1500, 2)]
)
def test_the_card_counts_its_rows_and_is_the_regression_on_their_evidence(seed, rows, prevalence):
    x, y = table(seed, rows + 200, prevalence=prevalence)
    base, cards, points = fitted(x, y, rows)
    assert points == pytest.approx(base + looked_up(cards, x[rows:], "points").sum(1), abs=1e-4)
    x, y = x[:rows], y[:rows]
    for bins, cells in zip(cards, x.T, strict=True):
        assert [(line["rows"], line["bad"]) for line in bins] == [
            (own.sum(), y[own].sum()) for own in (holds(line, cells) for line in bins)
        ]
        assert sum(line["rows"] for line in bins) == rows
        assert all(10 <= line["bad"] <= line["rows"] - 10 for line in bins)
        ordered = [line for line in bins if "above" in line]
        assert len(ordered) <= 8 and all(line["rows"] >= 0.02 * rows for line in ordered)
        assert len(set(np.sign(np.diff([line["bad_rate"] for line in ordered])))) <= 1
        assert (np.diff([line["points"] for line in sorted(bins, key=lambda line: line["woe"])]) >= 0).all()
    used = [any(line["points"] for line in bins) for bins in cards]
    evidence = looked_up(cards, x, "woe")[:, used]
    evidence /= np.sqrt(np.square(evidence).mean(0))
    expected = 600 - FACTOR * (LogisticRegression(tol=1e-8).fit(evidence, y).decision_function(evidence) + np.log(50))
    gaps = base + looked_up(cards, x, "points").sum(1) - expected
    assert abs(gaps.mean()) < 0.6 and np.abs(gaps).max() < 0.5 * sum(used) + 0.8


def test_missing_cells_stand_apart_unless_they_are_few():
    _, cards, _ = fitted(*table(0, 3001), 3000)
    assert [("above" in line) for bins in cards[:2] for line in bins if line["missing"]] == [True, False]


def test_a_column_that_would_turn_its_points_round_gives_none():
    _, cards, _ = fitted(*table(0, 6001), 6000)
    assert len(cards[4]) > 2 and not any(line["points"] for line in cards[4])


@pytest.mark.parametrize(
    ("settings", "direction", "signs"),
    [({}, 1, {1}), ({}, -1, {-1}), ({}, 0, {-1, 1}), ({"monotone": False}, None, {-1, 1})],
)
def test_an_owner_chooses_which_way_a_column_goes(settings, direction, signs):
    wishes = {names(2)[1]: {} if direction is None else {"x0": direction}}
    _, cards, _ = fitted(*table(0, 4001), 4000, settings=settings, monotone=wishes)
    assert set(np.sign(np.diff([line["bad_rate"] for line in cards[2]]))) == signs


def test_on_shares_it_equals_the_plain_program():
    x, y = table(0, 500)
    own = problem(
        "scorecard", "binary", x, y, [0, 4, 2], train=400, validation=50, others=table(1, 100)[0], settings={"bins": 3}
    )
    shared, (fit, _, margins) = own.run().results, own.plain()
    assert (shared["server"][2] == margins).all()
    assert all(shared[party][0].summaries == {party: fit.summaries[party]} for party in names(3))


@pytest.mark.parametrize("seed", range(20))
def test_edges_are_round_and_leave_enough_cells_in_each_bin(seed):
    random = np.random.default_rng(seed)
    values = (
        random.lognormal(0, 1 + seed % 4, 2000) * 10.0 ** random.integers(-8, 9) * (random.random(2000) > seed / 25)
    )
    edges = round_edges(values, 20, least=10)
    assert len(edges) > 10 and np.bincount(slots_of(values, edges)).min() >= 10
    assert all(float(f"{edge:.4g}") == edge for edge in edges)


def test_a_value_on_an_edge_goes_to_the_lower_bin_in_any_precision():
    values = np.repeat([0.1, 0.2, 0.3, 2e7, 2e7 + 2], 20)
    edges = round_edges(values, 20, least=10)
    assert edges[:2] == [0.1, 0.2]
    for kind in np.float32, np.float64:
        assert (slots_of(values.astype(kind), edges) == np.repeat(np.arange(5), 20)).all()


@pytest.mark.parametrize(("edge", "above"), [(99_999_999, 1e8), (0.1, 0.100_000_001), (1.1e10, 1.1e10 + 1)])
def test_a_value_just_above_an_edge_goes_to_the_upper_bin(edge, above):
    assert slots_of(np.array([edge, above]), [edge]).tolist() == [0, 1]


def test_a_time_is_on_the_same_side_of_an_edge_as_it_is_written():
    cutting, seconds = Cutting(name="opened", kind="date", edges=[19_800.002]), 19_800 * 86_400 + np.arange(170, 176)
    by_hand = seconds.astype("datetime64[s]") > np.datetime64(cutting.edge(1))
    assert (slots_of(seconds / 86_400, cutting.edges) == by_hand).all()


def test_where_a_fine_bin_of_one_person_goes_does_not_tell_their_label():
    x, y = np.repeat([0.0, 1, 2], [200, 1, 201]), np.r_[np.arange(200) < 20, 0, np.arange(201) < 180]

    def edges(label):
        y[200] = label
        own = problem("scorecard", "binary", x[:, None], y, [0, 1], train=401)
        chosen = Characteristics.fit(x[:, None], Description(["x"], constraints=Constraints(edges={"x": [0, 1]})))
        inputs = Partition(*np.split(chosen.apply(x[:, None], []), [401, 401]))
        own.own["c1"] = replace(own.own["c1"], input_map=chosen, inputs=inputs)
        return [line["up_to"] for line in own.plain()[0].summaries["c1"]["card"]["x"]]

    assert edges(0) == edges(1) == [0, None]


def test_a_site_that_publishes_sends_no_level_of_fewer_than_its_rare_rows():
    levels, cells = ["own", "rent", "boat"], np.repeat(np.eye(3), [100, 100, 15], axis=0)
    titles = [f"home={level}" for level in levels]
    about = Description(titles, dict.fromkeys(titles, "home"), categories={"home": levels}, rare_rows=20)
    sent = key_of(legend(Holding(Characteristics.fit(cells, about), None, titles)), cells)
    assert "rent" in sent and "boat" not in sent
