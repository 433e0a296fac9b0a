"""PTB-XL as the federations that the CDDSAE benchmark compares. All are variations on examples/ptbxl.py."""

import shutil
import tomllib
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from colonnade_common.arrays import Floats
from colonnade_common.config.signal import SignalSettings
from colonnade_common.data.signals import read_signals
from examples.ptbxl import LEADS, read_table, write_federation

Config = dict[str, Any]

SAMPLES = 1000
SEALED = {"sealed-kernels": "kernels", "sealed-ddsae": "ddsae"}  # and the example's name for each
_PAPER_TRAINING = {"epochs": 50, "batch_size": 64, "learning_rate": 0.001, "head": [64]}


class Ecgs:
    """Decodes the WFDB records once, so that no job has to."""

    def __init__(self, data: Path, scratch: Path) -> None:
        index = next(data.resolve().rglob("ptbxl_database.csv"), None)
        if index is None:
            raise SystemExit(f"{data} holds no ptbxl_database.csv. Give the folder of PTB-XL, or one above it.")
        self._source, self._scratch = index.parent, scratch
        records = self._source
        if (archive := records / "records100.tar.xz").exists():
            shutil.unpack_archive(archive, records := scratch, filter="data")
        rows = read_table(index)
        self._row_of = {row["ecg_id"]: number for number, row in enumerate(rows)}
        self.training = np.array([int(row["strat_fold"]) < 9 for row in rows])
        self.test = np.array([int(row["strat_fold"]) == 10 for row in rows])
        settings = SignalSettings(column="filename_lr", folder=records, leads=[*LEADS["limb"], *LEADS["chest"]])
        signals = read_signals(settings, [row["filename_lr"] for row in rows], scratch=scratch)[:]
        self.signals: dict[str, Floats] = {"limb": signals[:, :6], "chest": signals[:, 6:]}

    def federation(self, method: str) -> Config:
        """Return the federation for `method`. Its tables are data frames."""
        example = SEALED.get(method, "open")
        path = write_federation(self._source, self._scratch / "example", by_sex=method == "relay", method=example)
        config = tomllib.loads(path.read_text(encoding="utf-8"))
        for party in (config["server"], *config["clients"].values()):
            party["data"] = pl.read_csv(path.parent / party["data"], infer_schema=False)
        config["job"]["baseline"] = False
        if method in ("dense", "mlp", "pca"):
            config["splitnn"] = dict(_PAPER_TRAINING)
        for name, client in config["clients"].items():
            group, ids = client.get("relay", name), client["data"]["ecg_id"]
            signals = self.signals[group]
            if method == "pca":  # column steps need columns: one for each sample of each lead
                del client["signal"]
                client["data"] = pl.from_numpy(signals.reshape(len(signals), -1)).with_columns(ids)
                client["prepare"] = [{"step": "pca", "components": 64}]
            else:
                array = self._scratch / f"{group}.npy"
                if not array.exists():
                    np.save(array, signals)
                client["signal"] = {"column": "record", "array": str(array)}
                client["data"] = pl.DataFrame({"ecg_id": ids, "record": [self._row_of[each] for each in ids]})
            if method not in SEALED:
                client["encoder"] = _encoder(method, client["encoder"])
            client["predict_data"] = client["data"]
        return config

    def pca_losses(self, group: str, sizes: list[int]) -> list[float]:
        """Return the information loss of each number of principal components, defined as the DDSAE's is."""
        signals = self.signals[group].astype(np.float64)
        fitted = signals[self.training]
        signals = (signals - fitted.mean(axis=(0, 2), keepdims=True)) / fitted.std(axis=(0, 2), keepdims=True)
        train, test = (signals[part].reshape(part.sum(), -1) for part in (self.training, self.test))
        centre = train.mean(axis=0)
        axes = np.linalg.svd(train - centre, full_matrices=False).Vh
        total, kept = np.square(test - centre).sum(), np.square((test - centre) @ axes.T).sum(axis=0).cumsum()
        variance = signals[self.test].var(axis=(0, 2)).mean()
        return [float((total - kept[size - 1]) / test.size / variance) for size in sizes]


def _encoder(method: str, example: Config) -> Config:
    variations: dict[str, Config] = {
        "convolutional": example,
        "relay": example,
        "unpretrained": example | {"epochs": 0},
        "dense": {"kind": "ddsae", "form": "dense"},
        "mlp": {"layers": [256, 128, 64]},
        "pca": {"layers": [128, 64]},
    }
    return variations[method]
