"""A fit with terms, a condition and missing cells on a pooled frame, in process."""

from dataclasses import replace

import numpy as np
import polars as pl

from colonnade_common.config.analysis import Analysis
from colonnade_common.data.design import Design
from colonnade_common.data.expressions import Cells
from colonnade_common.data.features import Features
from colonnade_common.data.natural_units import contrasts_of
from colonnade_common.data.partition import Partition
from colonnade_common.data.preparation import Preparation
from colonnade_common.data.row_marks import marks_of
from colonnade_common.models.context import Holding, Labels
from colonnade_common.models.linear import model
from colonnade_common.models.linear.inputs import Whitening
from colonnade_common.models.linear.settings import LinearSettings
from colonnade_common.models.marking import Marking, carrying
from colonnade_common.programs.fit import Fit
from colonnade_common.tasks import task_named
from common.programs.problems import Problem


def only_training(values):
    return Partition(values, values[:0], values[:0])


def analysis(table, terms, *, lab, ward, task="survival", where=None, weight=None, group=None, person=None, **options):
    """The labels are `y` and `time`, and any `entry` and `stratum`. The clients are joined unseen, and publish."""
    times, settings = options.pop("times", ()), LinearSettings(terms=terms, **options)
    asked, rows, task = Analysis.of(terms, where, None, ["lab", "ward"]), np.arange(len(table)), task_named(task)
    frame, own = pl.from_pandas(table), {}
    for party, columns in {"server": frame.drop(*lab, *ward), "lab": frame[lab], "ward": frame[ward]}.items():
        cells = Cells(columns, len(rows), party, least=1)
        design = Design.fit(asked.asked(party), cells, {}, indicators=settings.missing == "indicator")
        preparation = Preparation.of_terms(design, cells)
        prepared = preparation.transform(columns, rows, keep_missing=False)
        whitening = Whitening.fit(prepared[:, len(design.centres) :], l2=settings.l2, at_server=party == "server")
        inputs, contrasts = carrying(whitening, design.centres), contrasts_of(Features(None, preparation), {})
        marking = Marking.of(marks_of(cells, asked.asked(party), design), contrasts, rare_rows=10, min_rows=50)
        own[party] = Holding(inputs, only_training(inputs.apply(prepared, [])), preparation.names, contrasts, marking)
    y = table[["y", *["time"] * ("time" in table)]].to_numpy(float)
    if staggered := "entry" in table or "stratum" in table:
        y = np.column_stack([y, table.get("entry", 0 * rows - 1), table.get("stratum", 0 * rows)])
    coding, weights = task.coding(y, y, model.ROW_ROOM), weight and (table[[weight]] / table[weight].mean()).to_numpy()
    plan = Fit(
        model="linear",
        settings=settings.public(),
        task=task,
        outputs=1,
        groups=[[party] for party in own],
        columns={party: len(holding.names) for party, holding in own.items()},
        widths={party: holding.input_map.width for party, holding in own.items()},
        marks={party: holding.marking.counts for party, holding in own.items()},
        tables={party: {"rows": len(rows)} for party in ("lab", "ward")},
        train=len(rows),
        shown=["server"],
        published=["lab", "ward"],
        condition=asked.condition,
        crossings=[list(term.pieces) for term in asked.crossings],
        has_terms=True,
        staggered=staggered,
        grouped=bool(group),
        repeats=int(table[person].value_counts().max()) if person else 1,
        baseline=(1, len(times)) if times else (0, 0),
        weight_bound=weight and int(2 ** np.ceil(np.log2(weights.max()))),
        loss_power=coding.loss_power,
    )
    labels = replace(
        Labels(only_training(task.coded(y, coding)), only_training(y), coding, weight and only_training(weights)),
        legends={party: model.legend(own[party]) for party in ("lab", "ward")},
        people=table[person].to_numpy() if person else rows,
        groups=group and table[group].to_numpy(),
        analysis=asked,
        times=times,
    )
    return Problem(plan, own, labels, {"lab": rows, "ward": rows})


def fitted(*arguments, **options):
    """Return the server's summary, or why there is none."""
    fit = analysis(*arguments, **options).plain()[0]
    return fit.refusal or fit.summaries["server"] | {"notes": fit.notes["server"]}
