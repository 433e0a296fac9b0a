"""The attacks on sealed jobs, and what each defence of an open job hides and costs."""

import argparse
import json
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import polars as pl
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from benchmarks.federations import AS_PUBLISHED, pair_federation, print_heading, print_row, read_pair
from colonnade.leakage import RESULT, measure
from colonnade.trial import Trial

_ATTACKS = ("gradient_norm_auc", "gradient_direction_auc", "encoder_auc")

Result = dict[str, Any]


@dataclass(frozen=True)
class DataSet:
    name: str
    server: pl.DataFrame
    client: pl.DataFrame  # with the quasi-identifiers `age` and `sex`


@dataclass(frozen=True)
class Defence:
    key: str  # its mark in the plot
    title: str
    settings: dict[str, Any]


def _frozen(**pca: float) -> dict[str, Any]:
    return {"clients.site.encoder": None, "splitnn.frozen": True, "clients.site.prepare": [{"step": "pca", **pca}]}


def _site(**privacy: float) -> dict[str, Any]:
    return {"clients.site.privacy": privacy}


_TREES = {"job.model": "trees", "clients.site.encoder": None}
_OPEN = {"job.protection": "open", "clients.site.policy.allow_open": True, "splitnn": AS_PUBLISHED}
_ENCODER = {"clients.site.encoder": {"layers": [32, 16]}}
SEALED = [Defence(model, model, {"job.model": model}) for model in ("splitnn", "linear", "trees")]
DEFENCES = [
    Defence("A", "Open network, undefended", {"job.baseline": True}),
    Defence("B", "`exclude` age and sex", {"clients.site.exclude": ["age", "sex"]}),
    Defence("C", "`label_epsilon = 1`", {"privacy.label_epsilon": 1}),
    Defence("D", "`gradient_noise = 15`, cosine", {"privacy.gradient_noise": 15, "splitnn.schedule": "cosine"}),
    Defence("E", "`decorrelation = 0.2`", _site(decorrelation=0.2)),
    Defence("F", "A cut of width 1", {"clients.site.encoder": {"layers": [32, 1]}}),
    Defence("G", "Frozen, `pca` to 90%", _frozen(variance=0.9)),
    Defence("H", "Frozen, one component", _frozen(components=1)),
    Defence("I", "G with `code_epsilon = 8`", _frozen(variance=0.9) | _site(code_epsilon=8)),
    Defence("J", "H with `code_epsilon = 32`", _frozen(components=1) | _site(code_epsilon=32)),
    Defence("K", "Trees, `bin_epsilon = 4`", _TREES | _site(bin_epsilon=4)),
    Defence("L", "Trees, `bin_epsilon = 1`", _TREES | _site(bin_epsilon=1)),
]
_ON_LABELS, _ON_COLUMNS = "ACDG", "ABEFGHIJKL"  # which of them each side of the plot shows


def data_sets(data: Path) -> Iterator[DataSet]:
    guest, host = read_pair(data, "default_credit")
    # The host has the first ten columns of the UCI table, in its order.
    yield DataSet("credit", guest, host.rename({"h1": "sex", "h4": "age"}))
    yield from (DataSet(name, *read_pair(data, name)) for name in ("diabetes", "glioma"))


def attacked(trial: Trial, data: DataSet, settings: dict[str, Any], out: Path, seed: int) -> Result:
    if not (out / RESULT).exists():
        config = pair_federation(data.server, data.client, seed=seed)
        measure(
            trial,
            config | {"clients": {"site": config["clients"]["host"]}},
            out=out,
            settings=settings,
            dishonest=False,
        )
    result: Result = json.loads((out / RESULT).read_bytes())
    return result


def sealed(trial: Trial, sets: list[DataSet], folder: Path, seed: int) -> None:
    print_heading(
        "Data", "Model", "Test AUC", "Gradients", "Own results", "Client's baseline", "Shuffled labels",
        "Training rows' R²", "Server's baseline", "Test rows' R²: one job", "Ten jobs", "Their baseline",
    )  # fmt: skip
    for data in sets:
        shuffled = replace(data, server=data.server.with_columns(pl.col("y").shuffle(seed=seed)))
        for job in SEALED:
            real, control = (
                attacked(trial, tables, job.settings, folder / f"{data.name}-{job.key}-{name}-{seed}", seed)
                for name, tables in {"real": data, "shuffled": shuffled}.items()
            )
            labels, columns, scores = (real[key]["site"] for key in ("labels", "columns", "scores"))
            figures = [
                real["test"]["auc"],
                max(labels[attack] for attack in _ATTACKS[:2]),
                labels["encoder_auc"],
                labels["baseline_auc"],
                max(control["labels"]["site"][attack] for attack in _ATTACKS),
                columns["mean_r2"],
                columns["baseline_mean_r2"],
                scores["one_job"]["mean_r2"],
                scores["ten_jobs"]["mean_r2"],
                scores["one_job"]["baseline_mean_r2"],
            ]
            print_row([data.name, job.key, *(f"{figure:.3f}" for figure in figures)])


def table(name: str, results: dict[str, Result]) -> Iterator[str]:
    figures_of_labels = "Norm | Direction | Encoder | Client's baseline"
    yield f"| | {name.capitalize()} | Test AUC | {figures_of_labels} | Mean R² | Age | Sex | Bins |"
    yield "|---|---|" + "--:|" * 9
    for defence in DEFENCES:
        result = results[defence.key]
        labels, columns, bins = result["labels"]["site"], result["columns"]["site"], result["bins"].get("site")
        figures = [result["test"]["auc"], *(labels[key] for key in (*_ATTACKS, "baseline_auc")), columns["mean_r2"]]
        cells = [*(f"{figure:.3f}" for figure in figures), *_identifiers(columns, "r2")]
        yield f"| {defence.key} | {defence.title} | {' | '.join(cells)} | {_share(bins, 'recovered')} |"
    columns, bins = results["A"]["columns"]["site"], results["K"]["bins"]["site"]
    cells = [f"{results['A']['baseline']['auc']:.3f}", *[""] * 4, f"{columns['baseline_mean_r2']:.3f}"]
    cells += [*_identifiers(columns, "baseline_r2"), _share(bins, "baseline")]
    yield f"| | The server alone | {' | '.join(cells)} |"


def _identifiers(columns: Result, key: str) -> list[str]:
    return [f"{column[key]:.2f}" for name in ("age", "sex") for column in columns["columns"] if column["name"] == name]


def _share(bins: Result | None, key: str) -> str:
    return f"{bins[key]:.1%}" if bins else ""


def plot(results: dict[str, dict[str, Result]], path: Path) -> None:
    figure = Figure(figsize=(10, 4.2 * len(results)), layout="constrained")
    for (name, runs), (left, right) in zip(
        results.items(), figure.subplots(len(results), 2, sharey="row", squeeze=False), strict=True
    ):
        plain = runs["A"]
        labels = {
            key: max(run["labels"]["site"][attack] for attack in _ATTACKS)
            for key, run in runs.items()
            if key in _ON_LABELS
        }
        columns = {key: run["columns"]["site"]["mean_r2"] for key, run in runs.items() if key in _ON_COLUMNS}
        _panel(left, runs, labels, plain["labels"]["site"]["baseline_auc"])
        _panel(right, runs, columns, plain["columns"]["site"]["baseline_mean_r2"])
        left.set(title=f"{name.capitalize()}: labels", xlabel="AUC of the client's best attack", ylabel="Test AUC")
        right.set(title=f"{name.capitalize()}: columns", xlabel="Mean R² of the server's attack")
    marks = {line.get_label(): line for line in (*left.lines, *right.lines)}
    titles = sorted(map(str, marks))
    figure.legend([marks[title] for title in titles], titles, loc="outside lower center", ncols=3, frameon=False)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "leakage"}):
        figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)


def _panel(axes: Axes, runs: dict[str, Result], leaks: dict[str, float], baseline: float) -> None:
    for index, defence in enumerate(DEFENCES):
        if defence.key not in leaks:
            continue
        label = f"{defence.key}  {defence.title.replace('`', '')}"
        point, colour = (leaks[defence.key], runs[defence.key]["test"]["auc"]), f"C{index % 10}"
        axes.plot(*point, "os"[index // 10], color=colour, label=label)
        offset = {"A": (-9, 5), "B": (-12, -8), "G": (4, -11), "I": (-9, -3), "J": (-9, 3)}.get(defence.key, (5, 2))
        axes.annotate(defence.key, point, xytext=offset, textcoords="offset points", color=colour)
    axes.axvline(baseline, color="grey", linestyle=":", label="Without taking part")
    axes.axhline(runs["A"]["baseline"]["auc"], color="grey", linestyle="--", label="The server alone")
    axes.margins(0.08)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="a folder with pairs/ and medical/")
    parser.add_argument("--plot", type=Path, default=Path("leakage.svg"), help="where to save the plot")
    parser.add_argument("--runs", type=Path, help="keep the runs in this folder, and reuse those that are there")
    parser.add_argument("--seed", type=int, default=0, help="of the split and the weights; never of the noise")
    parser.add_argument("--only-sealed", action="store_true", help="leave out the open jobs and their plot")
    arguments = parser.parse_args()
    results: dict[str, dict[str, Result]] = {}
    with Trial() as trial, tempfile.TemporaryDirectory() as scratch:
        folder, sets, seed = arguments.runs or Path(scratch), list(data_sets(arguments.data)), arguments.seed
        sealed(trial, sets, folder, seed)
        if arguments.only_sealed:
            return
        print()
        for data in sets[:2]:
            results[data.name] = {
                each.key: attacked(
                    trial, data, _OPEN | _ENCODER | each.settings, folder / f"{data.name}-{each.key}-{seed}", seed
                )
                for each in DEFENCES
            }
            print("\n".join(table(data.name, results[data.name])), end="\n\n", flush=True)
    plot(results, arguments.plot)


if __name__ == "__main__":
    main()
