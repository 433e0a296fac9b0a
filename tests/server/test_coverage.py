"""The server's view of who is in the cohort."""

import datetime
import json

import numpy as np
import pytest

from colonnade.report.coverage import coverage as shown
from colonnade.report.rendering import fill
from colonnade_common.federation.schema import Federation
from colonnade_server.coverage import coverage
from colonnade_server.stages.align import Cohort

ROWS = 1000
HELD = np.arange(ROWS) < 700


def covered(table, held, *, optional=False):
    config = Federation.model_validate({"server": {"label": "y"}, "clients": {"lab": {"optional": optional}}})
    rows = table.rows if optional else table.rows[held]
    return coverage(config, table, Cohort(rows, {"lab": held[rows]}, held={"lab": int(held.sum())}))


def people(seed=0, gap=1.0):
    random, lacking = np.random.default_rng(seed), gap * ~HELD
    return {
        "y": (random.random(ROWS) < 0.15 + 0.2 * lacking).astype(int),
        "age": random.normal(50 - 10 * lacking, 10),
        "ward": np.where(random.random(ROWS) < 0.3 + 0.15 * lacking, "<north>", random.choice(["east", "west"], ROWS)),
        "income": [None if random.random() < 0.1 + 0.1 * own else random.lognormal(0, 2) for own in lacking],
        "born": [datetime.date(1960, 1, 1) + datetime.timedelta(int(day)) for day in random.integers(9000, size=ROWS)],
    }


def test_differences_are_those_of_a_balance_table_with_the_largest_first(server_table):
    columns = people()
    found, [note] = covered(server_table(columns), HELD)
    assert found["clients"] == {"lab": {"held": 700, "rate": 0.7, "optional": False}}
    lines = {(own["column"], own["level"], own["statistic"]): own for own in found["comparisons"][0]["differences"]}
    for key, values in {
        ("y", "1", "share"): columns["y"],
        ("age", None, "mean"): columns["age"],
        ("ward", "<north>", "share"): columns["ward"] == "<north>",
        ("income", None, "missing"): np.equal(columns["income"], None),
    }.items():
        one, other = values[HELD], values[~HELD]
        standardised = (one.mean() - other.mean()) / np.sqrt((one.var(ddof=1) + other.var(ddof=1)) / 2)
        figures = [lines[key][name] for name in ("matched", "unmatched", "standardised")]
        assert figures == pytest.approx([one.mean(), other.mean(), standardised])
    sizes = [abs(own["standardised"]) for own in lines.values()]
    assert sizes == sorted(sizes, reverse=True)
    assert 'not like the 300 unmatched rows of the server\'s table: they differ plainly in "y", "age"' in note
    page = fill("coverage.html", coverage=shown({"coverage": found, "rows": {"table": ROWS, "aligned": 700}}))
    assert "70.0%" in page and "ward: &lt;north&gt;" in page and "<td>1972-" in page


@pytest.mark.parametrize("unmatched", [12, 60, 500])
def test_a_cohort_drawn_by_chance_is_not_called_biased(server_table, unmatched):
    table, random = server_table(people(gap=0)), np.random.default_rng(0)
    assert not any(covered(table, random.permutation(ROWS) >= unmatched)[1] for _ in range(20))


def test_a_few_unmatched_people_are_not_shown(server_table):
    [comparison] = covered(server_table(people()), np.arange(ROWS) >= 9)[0]["comparisons"]
    assert (comparison["unmatched"], comparison["differences"]) == (9, [])


def test_a_column_that_decides_the_match_comes_first_and_huge_numbers_stay_finite(server_table):
    columns = people() | {"site": np.where(HELD, "a", "b"), "huge": people()["age"] * 1e200}
    found, _ = covered(server_table(columns), HELD)
    first = found["comparisons"][0]["differences"][0]
    assert (first["column"], first["standardised"], first["plain"]) == ("site", None, True)
    json.dumps(found, allow_nan=False)


def test_an_optional_client_biases_no_cohort_but_its_rows_are_compared(server_table):
    found, notes = covered(server_table(people()), HELD, optional=True)
    assert [(own["client"], own["matched"], own["unmatched"]) for own in found["comparisons"]] == [("lab", 700, 300)]
    lead = shown({"coverage": found, "rows": {"table": ROWS, "aligned": ROWS}})["lead"]
    assert (lead, notes) == ("Of 1,000 IDs, lab holds 700. Since lab is optional, 1,000 of 1,000 rows take part.", [])
