"""The PreComp paper's four data sets, its networks, and the figures that it reports."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

CLIENTS = ("first", "second")
_DIABETES_ROWS = 7386


@dataclass(frozen=True)
class DataSet:
    name: str
    file: str
    read: Callable[[Path], pl.DataFrame]
    label: str
    positive: str
    quasi_identifiers: tuple[str, ...]
    layers: tuple[int, int]  # a client's hidden layer and its cut
    head: tuple[int, ...]
    batch_size: int  # the paper gives none
    paper: dict[str, tuple[float, float]]  # accuracy and F1 by variant
    categories: tuple[str, ...] = ()  # those that are written as numbers

    def federation(self, source: Path, folder: Path) -> dict[str, Any]:
        """Write the labels for the server and half of the columns, in file order, for each client."""
        folder.mkdir(parents=True, exist_ok=True)
        table = self.read(source).with_row_index("row")
        table.select("row", self.label).write_csv(folder / "server.csv")
        columns = table.drop("row", self.label).columns
        clients = {}
        for client, own in zip(CLIENTS, (columns[: len(columns) // 2], columns[len(columns) // 2 :]), strict=True):
            table.select("row", *own).write_csv(folder / f"{client}.csv")
            types = {name: "category" for name in self.categories if name in own}
            clients[client] = {"data": str(folder / f"{client}.csv"), "id": "row", "types": types}
        return {
            "job": {"test_fraction": 0.2, "baseline": False},
            "splitnn": {"epochs": 200, "batch_size": self.batch_size, "learning_rate": 0.001, "head": list(self.head)},
            "server": {"data": str(folder / "server.csv"), "id": "row", "label": self.label, "positive": self.positive},
            "clients": clients,
        }


def _text(path: Path) -> pl.DataFrame:
    """Leave the cells as published: the parties do the cleaning."""
    return pl.read_csv(path, infer_schema=False)


def _breast(path: Path) -> pl.DataFrame:
    names = ["sample", *(f"cytology_{number}" for number in range(1, 10)), "class"]
    return pl.read_csv(path, has_header=False, new_columns=names, infer_schema=False).drop("sample")


def _kidney(path: Path) -> pl.DataFrame:
    # The file is sorted by class, so its row number predicts the label.
    return _text(path).drop("id")


def _diabetes(path: Path) -> pl.DataFrame:
    table = _text(path).unique(maintain_order=True)
    table = table.filter(pl.col("gender") != "Other", pl.col("smoking_history") != "No Info")
    generator = np.random.default_rng(0)
    classes = table.sort("diabetes", maintain_order=True).partition_by("diabetes")
    return pl.concat(rows[generator.choice(rows.height, _DIABETES_ROWS // 2, replace=False)] for rows in classes)


# fmt: off
DATA_SETS = (
    DataSet(
        "Breast", "breast-cancer-wisconsin.data", _breast, "class", "4", (), (16, 8), (), 256,
        {
            "Plain": (97.85, 96.77), "PCA": (97.85, 97.24), "AE": (98.57, 97.87),
            "MI": (97.85, 96.9), "MI + PCA": (97.85, 97.47), "MI + AE": (98.57, 98.07),
            "SCS": (97.14, 96.22), "SCS + PCA": (98.57, 98), "SCS + AE": (97.85, 96.77),
        },
    ),
    DataSet(
        "Diabetes", "diabetes_prediction_dataset.csv", _diabetes, "diabetes", "1", ("gender", "age"), (16, 8), (), 1024,
        {
            "Plain": (88.70, 89.95), "PCA": (88.22, 89.42), "AE": (87.82, 88.56),
            "QI": (87.07, 88.24), "QI + PCA": (86.67, 87.84), "QI + AE": (84.57, 85.53),
        },
    ),
    DataSet(
        "Glioma", "TCGA_InfoWithGrade.csv", _text, "Grade", "1", ("Gender", "Age_at_diagnosis", "Race"),
        (32, 16), (16, 8), 256,
        {
            "Plain": (88.09, 86.66), "PCA": (89.88, 88.59), "AE": (87.5, 84.67),
            "QI": (87.5, 86.79), "QI + PCA": (88.69, 88.19), "QI + AE": (86.3, 86.22),
            "SCS": (89.28, 86.95), "SCS + PCA": (90.47, 88.88), "SCS + AE": (87.5, 86.79),
        },
        categories=("Race",),
    ),
    DataSet(
        "Kidney", "kidney_disease.csv", _kidney, "classification", "ckd", ("age",), (32, 16), (16, 8), 256,
        {
            "Plain": (98.75, 98.55), "PCA": (98.75, 98.7), "AE": (98.75, 98.7),
            "QI": (98.75, 98.46), "QI + PCA": (98.75, 98.63), "QI + AE": (98.75, 98.46),
            "MI": (98.75, 98.41), "MI + PCA": (97.5, 97.5), "MI + AE": (96.25, 95.8),
            "SCS": (98.75, 98.66), "SCS + PCA": (97.5, 97.29), "SCS + AE": (95, 95.83),
        },
    ),
)
# fmt: on
