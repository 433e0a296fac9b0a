"""The demo's files: scikit-learn's breast cancer data, dealt to a hospital and two laboratories."""

from pathlib import Path

import polars as pl

from colonnade_common.data.tables import write_csv
from colonnade_common.errors import ConfigError
from colonnade_common.storage.files import write_atomically
from colonnade_common.storage.folders import SUMMARY

_CONFIG = """\
[job]
model = "splitnn"
seed = 0

[server]
data = "hospital.csv"
predict_data = "hospital.csv"
id = "patient"
label = "diagnosis"
positive = "malignant"

[clients.cytology]
data = "cytology.csv"
predict_data = "cytology.csv"
id = "patient"
prepare = [{ step = "correlation_filter", threshold = 0.8 }]

[clients.pathology]
data = "pathology.csv"
predict_data = "pathology.csv"
id = "patient"
prepare = [{ step = "pca", variance = 0.9 }]
"""
_AT_HOSPITAL = ["mean texture", "mean smoothness", "mean symmetry", "mean fractal dimension"]


def write_demo(folder: Path, *, open_job: bool = False) -> Path:
    """Write the tables and the config, and return the config's path."""
    from sklearn.datasets import load_breast_cancer

    text = _CONFIG
    if open_job:
        text = text.replace("seed = 0", 'protection = "open"\nseed = 0').replace(
            "}]", "}]\npolicy = { allow_open = true }"
        )
    config = folder / "federation.toml"
    if (folder / "server" / SUMMARY).exists() or (config.exists() and config.read_bytes() != text.encode()):
        raise ConfigError(f"{folder} holds a finished run or another federation.toml. Choose another --out.")
    data = load_breast_cancer()
    names = data.feature_names.tolist()
    table = pl.DataFrame(data.data, schema=names, orient="row").with_columns(
        patient=pl.Series(f"P{number:04}" for number in range(len(data.data))),
        diagnosis=pl.Series(data.target_names[data.target]),
    )
    worst = [name for name in names if name.startswith("worst")]
    holdings = {
        "hospital": ["diagnosis", *_AT_HOSPITAL],
        "cytology": [name for name in names if name not in (*worst, *_AT_HOSPITAL)],
        "pathology": worst,
    }
    paths = {party: folder / f"{party}.csv" for party in holdings}
    if not config.exists() and (taken := [path for path in paths.values() if path.exists()]):
        raise ConfigError(f"{taken[0]} exists, and is never overwritten. Choose another --out.")
    write_atomically(config, text.encode())
    for seed, (party, columns) in enumerate(holdings.items()):
        if not paths[party].exists():
            write_csv(table.select("patient", *columns).sample(fraction=1, shuffle=True, seed=seed), paths[party])
    return config
