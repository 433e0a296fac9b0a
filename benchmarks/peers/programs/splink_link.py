"""Splink on two tables in the clear, with term frequencies. Its pairs above 0.5 are taken one to one, best first."""

import json
import sys
from itertools import combinations
from pathlib import Path

import pandas as pd
import splink.comparison_library as cl
from splink import DuckDBAPI, Linker, SettingsCreator, block_on

tables = [pd.read_csv(path, dtype=str).astype({"unique_id": int}) for path in json.loads(sys.argv[1])["paths"]]
fields = list(tables[0].columns[1:])
comparisons = [
    cl.NameComparison(field)
    if field.endswith("_name")
    else cl.DamerauLevenshteinAtThresholds(field, [1, 2]).configure(term_frequency_adjustments=True)
    for field in fields
]
settings = SettingsCreator(
    link_type="link_only",
    comparisons=comparisons,
    blocking_rules_to_generate_predictions=[block_on(field) for field in fields[:4]],
)
database = DuckDBAPI()
linker = Linker(
    [database.register(table, dataset_display_name=name) for name, table in zip("ab", tables, strict=True)], settings
)
linker.training.estimate_probability_two_random_records_match(
    [block_on(*three) for three in combinations(fields[:4], 3)], recall=0.8
)
linker.training.estimate_u_using_random_sampling(max_pairs=2e6, seed=0)
for rule in block_on("first_name", "last_name"), block_on("birth_date"):
    linker.training.estimate_parameters_using_expectation_maximisation(rule)
pairs = linker.inference.predict(threshold_match_probability=0.5).as_pandas_dataframe()
positions, taken = [-1] * len(tables[0]), set()
for pair in pairs.sort_values("match_weight", ascending=False).itertuples():
    if positions[pair.unique_id_l] < 0 and pair.unique_id_r not in taken:
        positions[pair.unique_id_l] = pair.unique_id_r
        taken.add(pair.unique_id_r)
Path("result.json").write_text(json.dumps(positions))
