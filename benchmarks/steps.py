"""Steps a second of the open split network, beside the same model pooled in plain PyTorch and on Flower."""

import argparse
import statistics
import time
from collections import defaultdict

import torch
from torch import nn

from benchmarks.federations import (
    AS_PUBLISHED,
    normal_federation,
    opened,
    phase_bytes,
    print_heading,
    print_row,
    steps_a_second,
    summary_of,
)
from benchmarks.peers.flower import measure_flower
from colonnade.trial import Trial

BATCH, COLUMNS, CUT, BATCHES, EPOCHS = 256, 16, 16, 100, 20
OURS = "Colonnade, mutual TLS"


def pooled_steps_a_second(*, fused: bool) -> float:
    """Two encoders and a head in one process, on one thread, which is the fastest at this size."""
    torch.set_num_threads(1)
    encoders = [nn.Sequential(nn.Linear(COLUMNS, 32), nn.ReLU(), nn.Linear(32, CUT)) for _ in range(2)]
    head = nn.Sequential(nn.Linear(2 * CUT, 16), nn.ReLU(), nn.Linear(16, 8), nn.ReLU(), nn.Linear(8, 1))
    optimiser = torch.optim.Adam(nn.ModuleList([*encoders, head]).parameters(), fused=fused)
    tables = torch.randn(2, BATCH * BATCHES, COLUMNS)
    labels = (tables[:, :, :1].sum(dim=0) > 0).float()
    start = 0.0
    for epoch in range(EPOCHS + 1):
        start = time.perf_counter() if epoch == 1 else start  # the first epoch warms up
        for batch in torch.randperm(len(labels)).split(BATCH):
            margins = head(
                torch.cat([encoder(table[batch]) for encoder, table in zip(encoders, tables, strict=True)], 1)
            )
            optimiser.zero_grad()
            torch.autograd.backward(nn.functional.binary_cross_entropy_with_logits(margins, labels[batch]))
            optimiser.step()
    return EPOCHS * BATCHES / (time.perf_counter() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--no-peers", action="store_true", help="leave out Flower")
    options = parser.parse_args()
    config = opened(normal_federation(rows=BATCH * BATCHES * 5 // 4, clients=2, columns=COLUMNS))
    config["splitnn"] = AS_PUBLISHED
    for site in config["clients"].values():
        site["encoder"] = {"layers": [32, CUT]}
    speeds: dict[str, list[float]] = defaultdict(list)
    overheads: dict[str, float] = {}
    with Trial() as trial:
        summary_of(trial, config, {"splitnn.epochs": 1})
        # The systems take turns, so that a slow spell of the machine falls on all of them.
        for _ in range(options.repeats):
            summary = summary_of(trial, config, {"splitnn.epochs": EPOCHS})
            speeds[OURS].append(steps_a_second(summary))
            overheads[OURS] = phase_bytes(summary, "train") / (summary["splitnn"]["steps"] * 4 * BATCH * CUT * 4)
            speeds["Pooled PyTorch"].append(pooled_steps_a_second(fused=False))
            speeds["Pooled PyTorch, fused Adam"].append(pooled_steps_a_second(fused=True))
            for loop in () if options.no_peers else ("strategy", "custom"):
                run, name = measure_flower(loop=loop), f"Flower, {loop} loop"  # type: ignore[arg-type]
                speeds[name].append(run.steps_per_second)
                overheads[name] = run.socket_over_tensor_bytes
    print_heading("System", "Steps a second", "Range", "Colonnade ÷ this", "Socket bytes ÷ tensor bytes")
    for name, found in speeds.items():
        median, spread = statistics.median(found), f"{min(found):,.0f}–{max(found):,.0f}"
        ratio = "" if name == OURS else f"{statistics.median(speeds[OURS]) / median:.2f}"
        print_row([name, f"{median:,.0f}", spread, ratio, f"{overheads[name]:.3f}" if name in overheads else ""])


if __name__ == "__main__":
    main()
