"""Steps a second of the split network, beside the same model pooled in plain PyTorch and on Flower."""

import argparse
import statistics
import time

import torch
from torch import nn

from benchmarks.federations import normal_federation, phase_bytes, print_heading, print_row, steps_a_second, summary_of
from benchmarks.peers.flower import measure_flower
from colonnade.trial import Trial

BATCH, COLUMNS, CUT, BATCHES, EPOCHS = 256, 16, 16, 100, 20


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
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--no-peers", action="store_true", help="leave out Flower")
    options = parser.parse_args()
    config, repeats = (
        normal_federation(rows=BATCH * BATCHES * 5 // 4, clients=2, columns=COLUMNS),
        range(options.repeats),
    )
    with Trial() as trial:
        summary_of(trial, config, {"splitnn.epochs": 1})
        summaries = [summary_of(trial, config, {"splitnn.epochs": EPOCHS}) for _ in repeats]
    ours = statistics.median(map(steps_a_second, summaries))
    tensor_bytes = summaries[0]["splitnn"]["steps"] * 4 * BATCH * CUT * 4
    print_heading("System", "Steps a second", "Colonnade ÷ this", "Socket bytes ÷ tensor bytes")
    print_row(["Colonnade, mutual TLS", f"{ours:,.0f}", "", f"{phase_bytes(summaries[0], 'train') / tensor_bytes:.3f}"])
    for name, fused in {"Pooled PyTorch": False, "Pooled PyTorch, fused Adam": True}.items():
        speed = statistics.median(pooled_steps_a_second(fused=fused) for _ in repeats)
        print_row([name, f"{speed:,.0f}", f"{ours / speed:.2f}", ""])
    for loop in () if options.no_peers else ("strategy", "custom"):
        runs = [measure_flower(loop=loop) for _ in repeats]  # type: ignore[arg-type]
        speed = statistics.median(run.steps_per_second for run in runs)
        print_row(
            [f"Flower, {loop} loop", f"{speed:,.0f}", f"{ours / speed:.2f}", f"{runs[0].socket_over_tensor_bytes:.3f}"]
        )


if __name__ == "__main__":
    main()
