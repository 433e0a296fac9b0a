"""Write scikit-learn's breast cancer data as one table to try `colonnade split` on: `make_patients.py FILE`."""

import sys

import polars as pl
from sklearn.datasets import load_breast_cancer

cancer = load_breast_cancer()
table = pl.DataFrame(cancer.data, schema=cancer.feature_names.tolist(), orient="row")
table.with_columns(diagnosis=cancer.target_names[cancer.target]).with_row_index("patient").write_csv(sys.argv[1])
