"""From 1 to 16 clients who share 32 columns: the bytes of each sealed model's training."""

import argparse

from benchmarks.federations import normal_federation, phase_bytes, print_heading, print_row, summary_of
from colonnade.trial import Trial

ROWS, COLUMNS = 10_000, 32
MODELS: dict[str, dict[str, object]] = {"linear": {}, "trees": {"trees.rounds": 5}, "splitnn": {"splitnn.epochs": 2}}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clients", type=int, nargs="+", default=[1, 2, 4, 8, 16])
    print_heading("Clients", *(f"{model}: MB (× the first)" for model in MODELS))
    first: list[int] = []
    with Trial() as trial:
        for clients in parser.parse_args().clients:
            config = normal_federation(rows=ROWS, clients=clients, columns=COLUMNS // clients)
            sizes = [
                phase_bytes(summary_of(trial, config, {"job.model": model, **settings}), "train")
                for model, settings in MODELS.items()
            ]
            first = first or sizes
            print_row([clients, *(f"{a / 1e6:,.0f} ({a / b:.1f})" for a, b in zip(sizes, first, strict=True))])


if __name__ == "__main__":
    main()
