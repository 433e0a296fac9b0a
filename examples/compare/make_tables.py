"""Write scikit-learn's handwritten digits as three tables: the labels, and the left and right half of each image."""

from pathlib import Path

import polars as pl
from sklearn.datasets import load_digits

digits = load_digits()
folder = Path(__file__).parent / "tables"
folder.mkdir(exist_ok=True)
pl.DataFrame({"digit": digits.target}).with_row_index("image").write_csv(folder / "labels.csv")
for name, half in (("left", digits.images[:, :, :4]), ("right", digits.images[:, :, 4:])):
    pl.from_numpy(half.reshape(len(half), -1)).with_row_index("image").write_csv(folder / f"{name}.csv")
print(f"Wrote three tables to {folder}")
