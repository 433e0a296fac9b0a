"""Why two of the PreComp paper's figures are missed, by experiments on the pooled tables with scikit-learn."""

import argparse
import io
import math
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import ShuffleSplit, cross_val_score
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import scale

from benchmarks.papers.precomp_sets import DATA_SETS, DataSet
from colonnade_common.arrays import Floats, Mask


def halves(data: DataSet, folder: Path) -> tuple[list[Floats], Mask]:
    """Return each client's columns, with categories as indicators, and the labels."""
    table = pd.read_csv(io.StringIO(data.read(next(folder.rglob(f"{data.file}*"))).write_csv()))
    labels = (table.pop(data.label).astype(str) == data.positive).to_numpy()
    table = table.astype(dict.fromkeys(data.categories, str))
    for name in table.columns[table.nunique() == 2]:  # one indicator, as in Colonnade
        table[name] = pd.factorize(table[name], sort=True)[0]
    parts = table.iloc[:, : table.shape[1] // 2], table.iloc[:, table.shape[1] // 2 :]
    return [pd.get_dummies(part).to_numpy(float) for part in parts], labels


def splits(count: int) -> ShuffleSplit:
    return ShuffleSplit(count, test_size=0.2, random_state=0)


def glioma(data: DataSet, folder: Path) -> None:
    parts, y = halves(data, folder)
    x, by_epoch = scale(np.hstack(parts)), {50: [], 200: []}
    for seed, (train, test) in enumerate(splits(10).split(x)):
        network = MLPClassifier((64, 32, 16, 8), alpha=0, batch_size=256, random_state=seed)
        for epoch in range(1, max(by_epoch) + 1):
            network.partial_fit(x[train], y[train], classes=[False, True])
            if epoch in by_epoch:
                by_epoch[epoch].append([network.score(x[rows], y[rows]) for rows in (train, test)])
    for epoch, scores in by_epoch.items():
        print(
            "Glioma, a network after {} epochs: {:.1%} in training, {:.1%} in test".format(epoch, *np.mean(scores, 0))
        )
    scores, paper = cross_val_score(LogisticRegression(), x, y, cv=splits(200)), data.paper["Plain"][0] / 100
    print(f"Glioma, logistic: {scores.mean():.1%}; {np.mean(scores >= paper):.0%} of splits reach {paper:.1%}")


def diabetes(data: DataSet, folder: Path) -> None:
    """Principal components stand in for the autoencoder, since they are the best linear code."""
    parts, y = halves(data, folder)
    scalings = {
        "all columns standardised": [scale(part) for part in parts],
        "indicators left as 0 and 1": [np.where(np.isin(part, [0, 1]).all(0), part, scale(part)) for part in parts],
    }
    for name, scaled in scalings.items():
        codes = np.hstack([PCA(math.ceil(part.shape[1] / 4)).fit_transform(part) for part in scaled])
        print(f"Diabetes, {name}: {cross_val_score(LogisticRegression(), codes, y, cv=splits(10)).mean():.1%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="a folder with the data sets, at any depth")
    folder, sets = parser.parse_args().data, {data.name: data for data in DATA_SETS}
    glioma(sets["Glioma"], folder)
    diabetes(sets["Diabetes"], folder)


if __name__ == "__main__":
    main()
