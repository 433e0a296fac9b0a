import gc
import json

import numpy as np
import psutil
import pytest
from colonnade_common.wire.products_pb2 import DealProducts

from colonnade_common.errors import LinkLostError, PeerError
from colonnade_common.link.link import Link
from colonnade_common.link.tensors import pack
from colonnade_common.wire.job_pb2 import Offer
from colonnade_common.wire.link_pb2 import Frame
from colonnade_common.wire.splitnn_pb2 import Gradient
from deployment.sites import CLIENTS, assert_same_scores, scores

JOBS = [
    {},
    {"job.model": "linear"},
    {"job.model": "trees"},
    {"clients.bank": None, "splitnn.codec": "int8"},
    {"clients.bank": None, "job.model": "trees", "trees.bins": 8},
    {"clients.lab": None, "job.model": "linear", "linear.l2": 10},
    {"helper.enabled": False, "job.seed": 1},
    {"job.model": "linear", "select.eliminate": False, "select.keep": 4},
    {"clients.lab.prepare": [{"step": "pca", "variance": 0.5}], "splitnn.pipeline": 1},
    {"clients.lab.encoder": {"kind": "mlp", "layers": [64, 4]}, "job.validation_fraction": 0.2},
]


def footprints(sites):
    """Return the mebibytes of memory and the open files of the helper and each client."""
    gc.collect()  # ends the connections of the server that ran here, as its exit would
    watched = [psutil.Process(sites.processes[party].popen.pid) for party in ("helper", *CLIENTS)]
    return [[process.memory_info().rss / 2**20, process.num_fds()] for process in watched]


def test_twenty_jobs_in_a_row_leave_no_state_and_no_memory_behind(running, tmp_path):
    for number, job in enumerate(JOBS):
        running.train(tmp_path / f"first-{number}", job)
    assert len({tuple(scores(tmp_path / f"first-{number}")["score"]) for number in range(len(JOBS))}) == len(JOBS)
    history = [footprints(running)]
    # In reverse, each job has other jobs before it than it had the first time.
    for number, job in reversed(list(enumerate(JOBS))):
        running.train(tmp_path / f"second-{number}", job)
        assert_same_scores(tmp_path / f"second-{number}", tmp_path / f"first-{number}")
        history.append(footprints(running))

    # The allocator takes a few mebibytes now and then, but a leak would show in most jobs.
    growth = np.diff(history, axis=0)
    assert (np.median(growth, axis=0) < [0.3, 1]).all() and (growth.sum(axis=0) < [24, 8]).all(), growth


def with_nan(body):
    gradient = Gradient.FromString(body)
    numbers = gradient.values.numbers
    numbers.CopyFrom(pack(np.full(tuple(numbers.shape), np.nan, np.float32)))
    return "Gradient", gradient.SerializeToString()


def offer_with(**fields):
    def change(body):
        offer = Offer.FromString(body)
        offer.MergeFrom(Offer(**fields))
        return "Offer", offer.SerializeToString()

    return change


def vast_deal(body):
    deal = DealProducts.FromString(body)
    deal.matrix.rows = deal.matrix.columns = deal.vectors = 2**32 - 1
    return "DealProducts", deal.SerializeToString()


VAST_ENCODER = json.dumps({"kind": "train", "model": "splitnn", "encoder": {"kind": "mlp", "layers": [10**9]}})

# The receiver, the model, the message to replace, and what to send instead.
BAD_MESSAGES = {
    "malformed": ("lab", "splitnn", "Split", lambda body: ("Split", b"\xff" * 9)),
    "out of order": ("lab", "trees", "Split", lambda body: ("Done", b"")),
    "oversized": ("lab", "linear", "MaskedBlock", lambda body: ("MaskedBlock", bytes(2 << 20))),
    "not finite": ("lab", "splitnn", "Gradient", with_nan),
    "a path for a job ID": ("lab", "linear", "Offer", offer_with(job="../../elsewhere")),
    "a vast encoder": ("lab", "splitnn", "Offer", offer_with(request=VAST_ENCODER)),
    "malformed, to the helper": ("helper", "linear", "Tags", lambda body: ("Tags", b"\xff" * 9)),
    "out of order, to the helper": ("helper", "linear", "DealProducts", lambda body: ("Tags", b"")),
    "oversized, to the helper": ("helper", "linear", "Tags", lambda body: ("Tags", bytes(2 << 20))),
    "a vast shape, to the helper": ("helper", "trees", "DealProducts", vast_deal),
}


@pytest.mark.parametrize("case", BAD_MESSAGES)
def test_a_bad_message_is_refused_in_its_senders_name_and_the_next_job_runs(running, tmp_path, monkeypatch, case):
    receiver, model, target, replace = BAD_MESSAGES[case]
    write, earlier = Link._write, len(running.processes[receiver].log)

    async def faulty_write(link, kind, body):
        if (link.peer, kind) != (receiver, target):
            return await write(link, kind, body)
        kind, body = replace(body)
        await link._stream.write(Frame(kind=kind, body=body).SerializeToString())

    with monkeypatch.context() as patch:
        patch.setattr(Link, "_write", faulty_write)
        with pytest.raises(PeerError, match=f"{receiver}: server broke the protocol") as refusal:
            running.train(tmp_path / "bad", {"job.model": model})
    assert not isinstance(refusal.value, LinkLostError)
    running.processes[receiver].await_line("server broke the protocol", after=earlier)
    assert running.train(tmp_path / "next", {"job.model": "linear"})["attempts"] == 1


def test_a_client_that_is_dialling_picks_up_new_settings_and_keys(running, tmp_path):
    lab, address = running.processes["lab"], running.config("lab").server.address
    earlier = len(lab.log)
    running.edit("lab", {"server.address": (elsewhere := running.reserve_address())})
    lab.await_line(f"cannot reach server at {elsewhere}", after=earlier)
    running.edit("lab", {"server.address": address, "tls.key": "renewed.pem"})
    lab.await_line("renewed.pem", after=earlier)
    running.edit("lab", {"tls": None})
    assert running.train(tmp_path, {"job.model": "linear"})["status"] == "finished"
