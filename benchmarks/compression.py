"""Bytes in training under each codec and with frozen codes, and what they cost in AUC."""

import argparse
import statistics
from pathlib import Path

from benchmarks.federations import credit_federation, phase_bytes, print_heading, print_row, summary_of
from colonnade.trial import Trial

WIDE_HEAD = {"splitnn.head": [64, 16]}


def frozen(**sizes: dict[str, float]) -> dict[str, object]:
    steps = {f"clients.{name}.prepare": [{"step": "pca", **size}] for name, size in sizes.items()}
    return {"splitnn.frozen": True, **steps}


VARIANTS: dict[str, dict[str, object]] = {
    **{codec: {"splitnn.codec": codec} for codec in ("float32", "float16", "int8", "int4")},
    "frozen, PCA to 90% of the variance": frozen(guest={"variance": 0.9}, host={"variance": 0.9}),
    "frozen, PCA to 95%": frozen(guest={"variance": 0.95}, host={"variance": 0.95}),
    "frozen, 11 and 9 components, wide head": frozen(guest={"components": 11}, host={"components": 9}) | WIDE_HEAD,
    "float32, wide head": {**WIDE_HEAD},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="a folder with pairs/default_credit_hetero_*.csv.gz")
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    config, sizes = credit_federation(options.data), {}
    print_heading("Variant", "Socket MB in training", "× fewer", "Test AUC")
    with Trial() as trial:
        for name, settings in VARIANTS.items():
            summaries = [summary_of(trial, config, {**settings, "job.seed": seed}) for seed in range(options.seeds)]
            sizes[name] = statistics.mean(phase_bytes(summary, "train") for summary in summaries)
            auc = statistics.mean(summary["test"]["auc"] for summary in summaries)
            print_row([name, f"{sizes[name] / 1e6:.1f}", f"{sizes['float32'] / sizes[name]:.1f}", f"{auc:.4f}"])


if __name__ == "__main__":
    main()
