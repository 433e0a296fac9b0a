"""What Table 1 and its curves suppress under groups, conditions, entry and repeated IDs, in process."""

import numpy as np
import polars as pl
import pytest

from colonnade_common.config.analysis import Analysis
from colonnade_common.data.expressions import Cells
from colonnade_common.data.row_marks import marks_to_describe
from colonnade_common.models.marking import Marking
from colonnade_common.programs.describe import method
from colonnade_common.programs.figures import Marks
from colonnade_common.programs.statistics import Brought
from common.shares.harness import plain, run

ROWS = np.arange(200)
ARM = ROWS % 2.0


def described(server, lab, *, where=None, by=None, people=ROWS, labels=ARM[:, None], times=(), on_shares=False):
    """Return the server's summary. The first label gives the classes."""
    analysis, own, titles = Analysis.of(None, where, by, ["lab"]), {}, []
    for party, columns in {"server": server, "lab": lab}.items():
        cells = Cells(pl.DataFrame(columns, nan_to_null=True), len(ROWS), party, least=10)
        noted, names = marks_to_describe(cells, analysis.asked(party))
        own[party] = method.hold(Brought(cells.features, ROWS, Marking.of(noted, rare_rows=10)))
        titles += names
    titles, terms = titles or ["0", "1"], {party: held.own for party, held in own.items()}
    plan = method.Plan(
        outputs=1 + len(titles),
        groups=[[party] for party in own],
        columns={party: held.columns for party, held in own.items()},
        widths={party: held.width for party, held in own.items()},
        marks={party: held.marking.counts for party, held in terms.items()},
        condition=analysis.condition,
        tables={"lab": {"rows": len(ROWS)}},
        train=len(ROWS),
        repeats=int(np.bincount(people).max()),
        staggered=labels.shape[1] > 2,
        times=len(times),
        shown=["server"],
        published=["lab"],
    )
    marks = Marks(np.c_[ROWS >= 0, 1 - labels[:, 0], labels[:, 0]], people, labels, times)

    def program(engine):
        held = {party: its for party, its in terms.items() if engine.holds(party)}
        places = {"lab": ROWS} if engine.deals or engine.holds("server") else {}
        return plan.run(engine, held, marks if engine.holds("server") else None, places=places)

    found = (run if on_shares else plain)(program, plan.parties, declared=plan.openings)
    keys = {party: held.key for party, held in own.items()}
    return method.present(keys, found.results["server"] if on_shares else found, titles, times)


def values(summary, column, statistic):
    lines = (line for table in summary["table_one"].values() for line in table)
    return [line["values"] for line in lines if (line["column"], line["statistic"]) == (column, statistic)]


def times_of(summary):
    return [[point["time"] for point in curve["points"]] for curve in summary["kaplan_meier"]["curves"]]


@pytest.mark.parametrize("by", ["lab.arm", "lab.arm == 1"])
def test_a_few_blanks_do_not_follow_from_a_groups_size_and_its_level(by):
    arm = 1.0 * (ROWS >= 80)
    assert [own[0] for own in values(described({"age": ROWS}, {"arm": arm}, by=by), "arm", "count")] == [80, 120]
    summary = described({"age": ROWS}, {"arm": np.where(ROWS < 3, np.nan, arm), "sex": ARM}, by=by)
    assert summary["class_sizes"] == [77, 123] and values(summary, "arm", "count") == [[None] * 3] * 2
    assert values(summary, "sex", "count")[0] == [100, 38, 62]


def test_a_rare_stage_does_not_follow_from_the_groups_sizes_and_the_mean():
    summary = described({"age": ROWS}, {"stage": np.where(ROWS < 2, 4, ROWS % 3)}, by="lab.stage")
    assert values(summary, "stage", "mean") == [[None] * 4] and all(values(summary, "age", "mean")[0])


@pytest.mark.parametrize("by", [None, "arm"])
@pytest.mark.parametrize(("left_out", "sizes"), [(1, [None, None]), (10, [70, 90])])
def test_a_partners_condition_cannot_leave_a_few_out_of_the_servers_group(by, left_out, sizes):
    """The server knows each group's sum of ages, so the mean of the rest would name whoever has the flag."""
    flag = 1.0 * (np.where(ARM, left_out, 30) > ROWS // 2)
    summary = described({"age": ROWS, "arm": ARM}, {"flag": flag}, where="lab.flag == 0", by=by)
    overall, *by_group = values(summary, "age", "mean")[0]
    assert summary["class_sizes"] == sizes and overall and list(map(bool, by_group)) == list(map(bool, sizes))


@pytest.mark.parametrize("by", [None, "arm"])
@pytest.mark.parametrize(("copies", "is_shown"), [(2, True), (16, False)])
def test_a_person_with_most_of_a_groups_rows_is_not_its_median(by, copies, is_shown):
    people, arm = ROWS.clip(copies - 1), 1.0 * (ROWS < 28)
    summary = described({"arm": arm}, {"hdl": 40.0 + people}, by=by, people=people, labels=arm[:, None])
    overall, *by_group = values(summary, "hdl", "median")[0]
    assert overall and list(map(bool, by_group)) == [is_shown] * 2


def test_no_quartile_is_taken_between_a_cell_and_one_out_of_reach():
    summary = described({"cost": np.where(ROWS < 150, ROWS, 1e6)}, {"arm": ARM})
    assert values(summary, "cost", "median")[0][0] == 99.5 and values(summary, "cost", "upper_quartile")[0][0] is None


@pytest.mark.parametrize("copies", [1, 10])
def test_no_curve_follows_an_event_at_which_few_had_entered(copies):
    """One curve would fall to 0, and so give that person's arm."""
    labels = np.c_[ROWS < 150, 10.0 + ROWS, np.full(200, 5), 0 * ROWS]
    options = {"by": "lab.arm", "labels": labels, "times": [100], "people": ROWS.clip(copies - 1)}
    assert times_of(described({"age": ROWS}, {"arm": 1.0 * (ROWS % 40 < 20)}, **options)) == [[100]] * 3
    labels[:copies, 1:3] = 2, 1
    assert times_of(described({"age": ROWS}, {"arm": 1.0 * (ROWS % 40 < 20)}, **options)) == [[]] * 3


def test_the_log_rank_test_is_not_of_two_people_among_others_who_are_alone_at_risk():
    labels = np.c_[ROWS >= 0, 1.0 + ROWS, ROWS, 0 * ROWS]
    labels[1, 2] = 0
    summary = described({"age": ROWS}, {"arm": ARM}, by="lab.arm", labels=labels, times=[100])
    assert summary["kaplan_meier"]["log_rank"] is None


def test_the_groups_points_do_not_add_up_to_an_overall_one_that_is_suppressed():
    """Each arm has its tenth event by 20, but only two people have one after 18."""
    options = {"by": "lab.arm", "labels": np.c_[ROWS >= 0, 1.0 + ROWS], "times": [18, 20, 60]}
    summary = described({"age": ROWS}, {"arm": ARM, "hdl": ROWS}, where="lab.hdl < 150", **options)
    assert times_of(summary) == [[18, 60], [60], [60]]


def test_shares_give_what_the_plain_program_does():
    tables = {"age": ROWS, "arm": ARM}, {"hdl": ROWS % 67}
    labels = np.c_[ROWS % 3 > 0, 10.0 + ROWS, ROWS % 7, 0 * ROWS]
    options = {"by": "arm", "where": "lab.hdl < 50", "labels": labels, "times": [100], "people": ROWS % 180}
    expected = described(*tables, **options)
    assert described(*tables, **options, on_shares=True) == expected and times_of(expected) == [[100]] * 3
