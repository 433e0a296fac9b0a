import asyncio
import re

import pandas as pd
import polars as pl
import pytest

import colonnade
from examples import python_api


def with_frames(config, frames):
    for name, frame in frames.items():
        (config["server"] if name == "server" else config["clients"][name]).update(data=frame, predict_data=frame)
    return config


@pytest.mark.slow
@pytest.mark.parametrize(
    "convert",
    [
        lambda table: table,
        pl.DataFrame.to_pandas,
        lambda table: table.to_pandas().set_index("id"),
        lambda table: table.to_pandas().astype(object).sample(frac=1, random_state=0),
    ],
    ids=["polars", "pandas", "pandas with IDs in the index", "pandas objects"],
)
def test_frames_give_what_files_give(trial, train, federation, tables, tmp_path, convert):
    config = with_frames(federation(), {name: convert(table) for name, table in tables.items()})
    run = trial.run(config, out=tmp_path, report=False)
    assert run.predictions.equals(train().predictions)
    assert trial.predict(config, model=run).sort("id").equals(trial.predict(federation(), model=run))


def test_a_stray_word_in_a_pandas_column_is_named(trial, federation, tables, tmp_path):
    lab = tables["lab"].to_pandas().assign(glucose=pd.Series([1.5] * 239 + ["high"]))
    with pytest.raises(colonnade.DataError, match=r'"high" at row 240 in the column "glucose"'):
        trial.run(with_frames(federation(), {"lab": lab}), out=tmp_path)


@pytest.mark.slow
def test_the_example_runs_inside_an_event_loop_as_in_a_notebook(tmp_path, capsys):
    async def cell():
        python_api.main(tmp_path)

    asyncio.run(cell())
    printed = capsys.readouterr().out
    assert float(re.search(r"Test AUC: (\S+)", printed)[1]) > 0.97
    assert (printed.count(" ok "), printed.count(" unmatched ")) == (9, 1)
    assert colonnade.load_run(tmp_path).report.is_file()


def test_a_folder_without_a_run_is_refused(tmp_path):
    with pytest.raises(colonnade.DataError, match="no finished run"):
        colonnade.load_run(tmp_path)
