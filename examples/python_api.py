"""Train on data frames, read the results, and score new rows: `python examples/python_api.py OUT`.

It needs pandas. The same calls work in a notebook. Every party runs as a process of its own on this machine.
"""

import sys
from pathlib import Path

from sklearn.datasets import load_breast_cancer

import colonnade


def main(out: Path) -> None:
    cancer = load_breast_cancer(as_frame=True)
    table = cancer.data.assign(patient=cancer.data.index, diagnosis=cancer.target_names[cancer.target])
    known, new = table.iloc[:-10], table.iloc[-10:]
    means = ["patient", *table.filter(like="mean")]
    extremes = ["patient", *table.filter(like="worst")]

    config = {
        "job": {"model": "linear", "seed": 0},
        "server": {
            "data": known[["patient", "diagnosis"]],
            "predict_data": new[["patient"]],
            "id": "patient",
            "label": "diagnosis",
            "positive": "malignant",
        },
        "clients": {
            "lab": {"data": known[means], "predict_data": new[means], "id": "patient"},
            # This site has not seen the last patient, who comes back as unmatched.
            "imaging": {"data": known[extremes], "predict_data": new[extremes].iloc[:-1], "id": "patient"},
        },
    }
    colonnade.run(config, out=out, settings={"clients.lab.prepare": [{"step": "pca", "variance": 0.95}]})

    run = colonnade.load_run(out)
    print(f"Test AUC: {run.summary['test']['auc']:.3f}")
    print(colonnade.predict(config, model=run.folder))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
