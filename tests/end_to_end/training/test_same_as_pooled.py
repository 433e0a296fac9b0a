"""The open split network against the same model in one process, with torch's own autograd, losses and Adam."""

import copy
from collections import deque

import numpy as np
import pytest
import torch
from sklearn.preprocessing import StandardScaler
from sklearn.utils.class_weight import compute_sample_weight
from torch import nn

from colonnade_common.data.encoders import mlp
from colonnade_common.link.tensors import unpack
from colonnade_common.models.parts import load_part
from colonnade_common.open.network.schedule import batches
from colonnade_common.open.network.settings import SharedTraining
from colonnade_common.seeds import derive
from colonnade_common.wire.job_pb2 import Split
from support import federation, open_job, synthetic_tables

EPOCHS, BATCH, RATE = 4, 32, 0.003
CLIENTS = ("lab", "bank")
TRAINING = {"epochs": EPOCHS, "batch_size": BATCH, "learning_rate": RATE, "weight_decay": 0, "schedule": "constant"}
SETTINGS = {
    **open_job(*CLIENTS),
    "splitnn": {**TRAINING, "head": [16, 8]},
    "server.encoder.layers": [32, 2],
    **{f"clients.{name}.encoder.layers": [32, 3] for name in CLIENTS},
}


class Pooled:
    def __init__(self, tables, task, run):
        [split] = [message for message in run.received("lab", "server") if isinstance(message, Split)]
        train = unpack(split.rows)[: split.train]  # the tables are in ID order
        assert set(tables["server"]["id"][train]) == set(tables["server"]["id"]) - set(run.predictions["id"])
        columns = {party: table.drop("id", "y", strict=False).to_numpy()[train] for party, table in tables.items()}
        self.inputs = {party: torch.tensor(StandardScaler().fit_transform(x)).float() for party, x in columns.items()}
        self.labels = tables["server"]["y"].to_numpy()[train]
        seeds = {"server": 0, **{client: derive(0, "client", client) for client in CLIENTS}}
        self.parts = {
            party: mlp(x.shape[1], [32], outputs=x.shape[1], seed=derive(seeds[party], "encoder"))
            for party, x in self.inputs.items()
        }
        self.parts["head"] = mlp(8, [16, 8], outputs=3 if task == "multiclass" else 1, seed=derive(0, "head"))
        self.optimisers = {name: torch.optim.Adam(part.parameters(), lr=RATE) for name, part in self.parts.items()}
        self.task = task

    def loss(self, embeddings, batch, weights=None):
        margins = self.parts["head"](torch.cat(embeddings, dim=1))
        if self.task == "multiclass":
            classes = torch.tensor(np.unique(self.labels, return_inverse=True)[1])
            losses = nn.functional.cross_entropy(margins, classes[batch], reduction="none")
        elif self.task == "binary":
            labels = torch.tensor(self.labels[batch]).float()
            losses = nn.functional.binary_cross_entropy_with_logits(margins[:, 0], labels, reduction="none")
        else:
            scaled = (self.labels - self.labels.mean()) / self.labels.std()
            losses = (margins[:, 0] - torch.tensor(scaled[batch]).float()) ** 2
        return (losses if weights is None else losses * torch.tensor(weights[batch]).float()).mean()

    def epochs(self):
        rows, settings = np.arange(len(self.labels)), SharedTraining(**TRAINING)
        return [batches(rows, settings, order_seed=derive(0, "order"), epoch=epoch, turn=0) for epoch in range(EPOCHS)]

    def step(self, *names):
        for name in names:
            self.optimisers[name].step()
            self.optimisers[name].zero_grad()

    def assert_equal_to(self, run):
        server = load_part(run.folder / "server", party="server").state["model"]["weights"]
        saved = {"head": server["head"], "server": server["encoder"]}
        saved |= {name: load_part(run.folder / name, party=name).state["model"]["weights"] for name in CLIENTS}
        for name, part in self.parts.items():
            for key, expected in part.state_dict().items():
                found = saved[name][key if name == "head" else f"layers.{key}"]
                np.testing.assert_allclose(found, expected.numpy(), atol=1e-5, rtol=0)


@pytest.mark.parametrize(
    ("task", "class_weight"),
    [
        ("binary", None),
        ("multiclass", None),
        ("regression", None),
        ("binary", "balanced"),
        ("multiclass", {"red": 3.0}),
    ],
)
def test_networked_training_gives_the_weights_of_one_process(trial, tmp_path, task, class_weight):
    tables = synthetic_tables(task)
    settings = {**SETTINGS, "splitnn.class_weight": class_weight}
    run = trial.run(federation(tables, tmp_path), out=tmp_path / "run", settings=settings, record=True, report=False)
    pooled = Pooled(tables, task, run)
    weights = class_weight and compute_sample_weight(class_weight, pooled.labels)
    for epoch in pooled.epochs():
        for batch in epoch:
            embeddings = [pooled.parts[party](x[batch]) for party, x in pooled.inputs.items()]
            pooled.loss(embeddings, batch, None if weights is None else weights / weights.mean()).backward()
            pooled.step(*pooled.parts)
    pooled.assert_equal_to(run)


def test_a_pipeline_takes_each_gradient_at_the_weights_that_made_its_embedding(trial, tmp_path):
    tables, lag = synthetic_tables(), 3
    settings = {**SETTINGS, "splitnn.pipeline": lag}
    config = federation(tables, tmp_path)
    run = trial.run(config, out=tmp_path / "run", settings=settings, record=True, report=False, latency=3)
    pooled = Pooled(tables, "binary", run)
    for epoch in pooled.epochs():
        in_flight = deque({name: copy.deepcopy(pooled.parts[name]) for name in CLIENTS} for _ in range(lag + 1))
        for batch in epoch:
            parts = {"server": pooled.parts["server"], **in_flight.popleft()}
            pooled.loss([parts[party](x[batch]) for party, x in pooled.inputs.items()], batch).backward()
            for name in CLIENTS:
                for current, stashed in zip(pooled.parts[name].parameters(), parts[name].parameters(), strict=True):
                    current.grad = stashed.grad
            pooled.step(*pooled.parts)
            in_flight.append({name: copy.deepcopy(pooled.parts[name]) for name in CLIENTS})
    pooled.assert_equal_to(run)
