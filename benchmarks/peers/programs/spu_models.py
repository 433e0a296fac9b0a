"""Newton's method and an epoch of a network, written in JAX, on SPU's SEMI2K with two parties and its dealer.

Its parties are threads with links in memory, so it pays for no socket and no TLS, and the dealer's bytes go uncounted.
Compiling and sharing the inputs are left out.
"""

import json
import re
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from spu import api, libspu
from spu.utils import frontend

PARTIES, BATCH, LOG = 2, 256, Path("spu.log")


def newton(x, y):
    """Six steps, as Colonnade takes on this table. The inverse is Newton and Schulz's."""
    identity = jnp.eye(x.shape[1])
    penalty = identity.at[-1, -1].set(0)

    def step(_, weights):
        chances = jax.nn.sigmoid(x @ weights)
        gradient = (x.T @ (chances - y) + penalty @ weights) / 1024
        hessian = (x.T @ (x * (chances * (1 - chances))[:, None]) + penalty) / 1024
        return (
            weights - jax.lax.fori_loop(0, 20, lambda _, z: z @ (2 * identity - hessian @ z), identity / 64) @ gradient
        )

    return jax.lax.fori_loop(0, 6, step, jnp.zeros(x.shape[1]))


def epoch(x, y, *first):
    def margins(layers, rows):
        for place in range(0, len(layers), 2):
            rows = (jax.nn.relu(rows) if place else rows) @ layers[place] + layers[place + 1]
        return rows[:, 0]

    def step(batch, layers):
        found, backward = jax.vjp(lambda layers: margins(layers, x[batch]), layers)
        [gradients] = backward(jax.nn.sigmoid(found) - y[batch])
        return tuple(layer - gradient * (0.1 / BATCH) for layer, gradient in zip(layers, gradients, strict=True))

    return jax.lax.fori_loop(0, len(x), step, first)


def measure(function, *inputs):
    config = libspu.RuntimeConfig(protocol=libspu.ProtocolKind.SEMI2K, field=libspu.FieldType.FM64)
    config.max_concurrency, config.enable_pphlo_profile = 1, True
    config.sigmoid_mode = libspu.RuntimeConfig.SigmoidMode.SIGMOID_REAL
    inputs, secret = [np.asarray(array, np.float32) for array in inputs], libspu.Visibility.VIS_SECRET
    names = [f"in{place}" for place in range(len(inputs))]
    program, _ = frontend.compile(
        frontend.Kind.JAX,
        function,
        inputs,
        {},
        names,
        [secret] * len(names),
        lambda out: [f"out{n}" for n in range(len(out))],
    )
    shares, roster = [api.Io(PARTIES, config).make_shares(array, secret) for array in inputs], libspu.link.Desc()
    roster.id, roster.recv_timeout_ms, marks = function.__name__, 600_000, []
    for rank in range(PARTIES):
        roster.add_party(f"party{rank}", f"thread{rank}")
    together = threading.Barrier(PARTIES, lambda: marks.append([time.process_time(), time.perf_counter()]))

    def play(rank):
        runtime = api.Runtime(libspu.link.create_mem(roster, rank), config)
        for name, share in zip(names, shares, strict=True):
            runtime.set_var(name, share[rank])
        together.wait()
        runtime.run(program)
        together.wait()

    with ThreadPoolExecutor(PARTIES) as pool:
        list(pool.map(play, range(PARTIES)))
    links = np.array(re.findall(r"total send bytes (\d+),.*send actions (\d+)", LOG.read_text())[-PARTIES:], float)
    cpu, seconds = np.subtract(marks[1], marks[0])
    return {"cpu": cpu, "seconds": seconds, "bytes": links[:, 0].sum(), "rounds": links[:, 1].max()}


options = libspu.logging.LogOptions()
options.enable_console_logger, options.system_log_path = False, str(LOG)
libspu.logging.setup_logging(options)
tables = np.load(json.loads(sys.argv[1])["tables"])
x, y, random = np.hstack([tables["guest"], tables["host"]]), tables["labels"], np.random.default_rng(0)
steps, layers = len(x) // BATCH, []
for inputs, outputs in (x.shape[1], 32), (32, 16), (16, 1):
    layers += [random.normal(0, (2 / inputs) ** 0.5, (inputs, outputs)), np.zeros(outputs)]
network = measure(epoch, x[: steps * BATCH].reshape(steps, BATCH, -1), y[: steps * BATCH].reshape(steps, -1), *layers)
linear = measure(newton, np.column_stack([x, np.ones(len(x))]), y)
Path("result.json").write_text(json.dumps({"linear": linear, "step": {k: v / steps for k, v in network.items()}}))
