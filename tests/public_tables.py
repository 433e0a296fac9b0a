"""Public tables, dealt among three data parties."""

import pandas as pd
import polars as pl


def glioma(data):
    table = pd.read_csv(data / "medical" / "TCGA_InfoWithGrade.csv")
    # No glioblastoma has NOTCH1, so its effect has no estimate.
    return table.rename(columns={"Grade": "y"}).drop(columns=["Race", "NOTCH1"])


def student(data):
    guest, host = (pd.read_csv(data / "pairs" / f"student_hetero_{side}.csv") for side in ("guest", "host"))
    return guest.merge(host, on="id", suffixes=("", "h")).drop(columns="id")


def gbsg2(data):
    return pd.read_csv(data / "survival" / "gbsg2.csv").rename(columns={"cens": "y"})


def lung(data):
    return pd.read_csv(data / "survival" / "lung.csv").rename(columns={"status": "y"}).drop(columns="inst")


def dealt(table, *, own=(), job=None, **tables):
    """Deal the columns in turn to the server, `a` and `b`. The server also gets the label and the columns `own`."""
    kept = ["y", *own, *["time"] * ("time" in table)]
    columns = [name for name in table if name not in kept]
    frame = pl.from_pandas(table).with_columns(id=pl.Series(ids(table)))
    parts = [frame.select("id", *columns[start::3], *kept * (not start)) for start in range(3)]
    server = {"data": parts[0], "id": "id", "label": "y"} | ({"time": "time"} if "time" in table else {})
    return {
        "job": {"model": "linear", "seed": 0, "baseline": False, **(job or {})},
        "server": server,
        "clients": {name: {"data": part.reverse(), "id": "id"} for name, part in zip("ab", parts[1:], strict=True)},
        **tables,
    }


def ids(table):
    return [f"r{row:05}" for row in range(len(table))]


def opened(summary):
    return {(entry["to"], entry["what"]) for entry in summary["opened"]}


def assert_opens_only(summary, declared):
    """Each opened value is declared for its recipient."""
    assert summary["opened"]
    for to, what in opened(summary):
        assert any(opening.what == what and opening.reaches(to) for opening in declared), (to, what)
