"""Turn a PTB-XL folder, as PhysioNet publishes it, into a federation.

    python examples/ptbxl.py PTBXL_FOLDER --out ecg [--by-sex] [--method kernels|ddsae|open]
    colonnade run ecg/federation.toml --out ecg-run

The server holds the five diagnostic superclasses, one client the limb leads and one the chest leads.
The signals stay where they are. The job needs the extra `signals`, and any method but kernels needs `torch` too.
"""

import argparse
import ast
import csv
import json
from collections.abc import Iterable, Sequence
from pathlib import Path

SUPERCLASSES = ["NORM", "MI", "STTC", "CD", "HYP"]
LEADS = {"limb": ["I", "II", "III", "AVR", "AVL", "AVF"], "chest": ["V1", "V2", "V3", "V4", "V5", "V6"]}
SEXES = {"male": "0", "female": "1"}
HELD_OUT_FOLDS = {"9": "validation", "10": "test"}  # as the data set's authors propose

# These settings were chosen on fold 9. "open" is the CDDSAE paper's protocol, whose encoders also learn from labels.
DDSAE = 'kind = "ddsae", window = 256, epochs = 24, batch_size = 16, learning_rate = 0.003'
ENCODERS = {"kernels": 'kind = "kernels"', "ddsae": DDSAE, "open": f"{DDSAE}, jitter = 0.5"}
OPEN_JOB = """\
protection = "open"

[splitnn]
epochs = 40
batch_size = 32
head = []
learning_rate = 0.003
schedule = "cosine"
"""

JOB = f"""\
[job]
model = "splitnn"
seed = 0
split_column = "split"
{{open_job}}
[server]
data = "diagnoses.csv"
id = "ecg_id"
label = {json.dumps(SUPERCLASSES)}
"""

CLIENT = """
[clients.{name}]
data = "{name}.csv"
id = "ecg_id"
{relay}signal = {{ column = "record", folder = {folder}, leads = {leads} }}
encoder = {{ {encoder} }}
{policy}"""


def write_federation(ptbxl: Path, out: Path, *, by_sex: bool = False, method: str = "kernels") -> Path:
    """Write a table for each party, and return the path of the federation's file."""
    records = read_table(ptbxl / "ptbxl_database.csv")
    superclass_of = {row[""]: row["diagnostic_class"] for row in read_table(ptbxl / "scp_statements.csv")}
    out.mkdir(parents=True, exist_ok=True)

    diagnoses = []
    for record in records:
        found = {superclass_of[code] for code in ast.literal_eval(record["scp_codes"])}
        split = HELD_OUT_FOLDS.get(record["strat_fold"], "train")  # a patient's records all lie in one fold
        diagnoses.append([record["ecg_id"], split, *(int(name in found) for name in SUPERCLASSES)])
    write_table(out / "diagnoses.csv", ["ecg_id", "split", *SUPERCLASSES], diagnoses)

    text = JOB.format(open_job=OPEN_JOB if method == "open" else "")
    folder = json.dumps(str(ptbxl.resolve()), ensure_ascii=False)  # a JSON string is a TOML string
    for group, leads in LEADS.items():
        members = {group: records}
        if by_sex:
            members = {f"{group}_{sex}": [row for row in records if row["sex"] == code] for sex, code in SEXES.items()}
        for name, held in members.items():
            write_table(
                out / f"{name}.csv", ["ecg_id", "record"], ([row["ecg_id"], row["filename_lr"]] for row in held)
            )
            others = json.dumps([other for other in members if other != name])
            rules = [f"relay_with = {others}"] * by_sex + ["allow_open = true"] * (method == "open")
            text += CLIENT.format(
                name=name,
                relay=f'relay = "{group}"\n' if by_sex else "",
                folder=folder,
                leads=json.dumps(leads),
                encoder=ENCODERS[method],
                policy=f"policy = {{ {', '.join(rules)} }}\n" if rules else "",
            )
    federation = out / "federation.toml"
    federation.write_text(text, encoding="utf-8")
    return federation


def read_table(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([header, *rows])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("ptbxl", type=Path, metavar="PTBXL_FOLDER")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="where to write the federation")
    parser.add_argument("--by-sex", action="store_true", help="make each client a relay group of two, divided by sex")
    parser.add_argument("--method", choices=list(ENCODERS), default="kernels", help="how signals become codes")
    options = parser.parse_args()
    for name in ("ptbxl_database.csv", "scp_statements.csv", "records100"):
        if not (options.ptbxl / name).exists():
            parser.error(f"{options.ptbxl} has no {name}. Give the folder that holds the unpacked data set.")
    if (options.out / "federation.toml").exists():
        parser.error(f"{options.out} already holds a federation. Choose another --out.")
    federation = write_federation(options.ptbxl, options.out, by_sex=options.by_sex, method=options.method)
    print(f"Wrote {federation}. Train it with:\n  colonnade run {federation} --out {options.out}-run")


if __name__ == "__main__":
    main()
