import gc
import json

import numpy as np
import psutil
import pytest

from colonnade_common.errors import LinkLostError, PeerError
from colonnade_common.federation.loading import override
from colonnade_common.link.link import Link
from colonnade_common.link.tensors import pack
from colonnade_common.wire.job_pb2 import Offer
from colonnade_common.wire.link_pb2 import Frame
from colonnade_common.wire.shares_pb2 import Program
from colonnade_common.wire.splitnn_pb2 import Gradient
from deployment.sites import CLIENTS, assert_same_scores, scores
from support import QUICK

LINEAR, OPEN = QUICK["linear"], {"job.protection": "open"}
JOBS = [
    {},
    LINEAR,
    {"job.model": "trees"},
    {**OPEN, "clients.bank": None, "splitnn.codec": "int8"},
    {"clients.bank": None, "job.model": "trees", "trees.bins": 4},
    {**LINEAR, "clients.lab": None, "linear.l2": 10},
    {**OPEN, "helper.enabled": False, "job.seed": 1},
    {**LINEAR, "select.eliminate": False, "select.keep": 4},
    {**OPEN, "clients.lab.prepare": [{"step": "pca", "variance": 0.5}], "splitnn.pipeline": 1},
    {"clients.lab.encoder": {"kind": "mlp", "layers": [64, 4]}, "job.validation_fraction": 0.2},
]


def footprints(sites):
    """Return the mebibytes of memory and the open files of the helper and each client."""
    gc.collect()  # ends the connections of the server that ran here, as its exit would
    watched = [psutil.Process(sites.processes[party].popen.pid) for party in ("helper", *CLIENTS)]
    return [[process.memory_info().rss / 2**20, process.num_fds()] for process in watched]


@pytest.mark.slow
def test_twenty_jobs_in_a_row_leave_no_state_and_no_memory_behind(running, tmp_path):
    running.allow_open()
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


def plan_with(changes):
    def change(body):
        plan = override(json.loads(Program.FromString(body).plan), changes)
        return "Program", Program(plan=json.dumps(plan)).SerializeToString()

    return change


def request(**fields):
    return offer_with(request=json.dumps({"kind": "train", "model": "splitnn", **fields}))


TREES, BROKE = {"job.model": "trees"}, "server broke the protocol"
ENDLESS = plan_with({"settings.depth": 12, "settings.rounds": 100_000})
# The receiver, the job, the message to replace, what to send instead, and the complaint if it is not the usual one.
BAD_MESSAGES = {
    "malformed": ("lab", {}, "Split", lambda body: ("Split", b"\xff" * 9)),
    "out of order": ("lab", TREES, "Split", lambda body: ("Done", b"")),
    "oversized": ("lab", LINEAR, "Masked", lambda body: ("Masked", bytes(2 << 20))),
    "too short": ("lab", LINEAR, "Masked", lambda body: ("Masked", b"")),
    "not finite": ("lab", OPEN, "Gradient", with_nan),
    "a path for a job ID": ("lab", LINEAR, "Offer", offer_with(job="../../elsewhere")),
    "a vast encoder": ("lab", {}, "Offer", request(encoder={"kind": "mlp", "layers": [10**9]})),
    "frozen for the policy alone": ("lab", {}, "Offer", request(frozen=True, privacy={"code_epsilon": 1})),
    "a vast shape": ("lab", TREES, "Program", plan_with({"widths.bank": 2**32})),
    "an endless plan": ("lab", TREES, "Program", ENDLESS, "this job could not finish"),
    "another program": ("lab", LINEAR, "Program", plan_with({"program": "score"})),
    "other settings": ("lab", TREES, "Program", plan_with({"settings.depth": 4})),
    "other rows": ("lab", LINEAR, "Program", plan_with({"train": 479, "test": 121})),
    "another width": ("lab", LINEAR, "Program", plan_with({"widths.lab": 5})),
    "other columns": ("lab", LINEAR, "Program", plan_with({"columns.lab": 7})),
    "other layers": ("lab", {}, "Program", plan_with({"layers.lab": [3]})),
    "a group that it never joined": ("lab", {}, "Program", plan_with({"groups": [["server"], ["lab", "bank"]]})),
    "malformed, to the helper": ("helper", LINEAR, "Tags", lambda body: ("Tags", b"\xff" * 9)),
    "out of order, to the helper": ("helper", LINEAR, "Program", lambda body: ("Tags", b"")),
    "oversized, to the helper": ("helper", LINEAR, "Tags", lambda body: ("Tags", bytes(2 << 20))),
    "a vast shape, to the helper": ("helper", TREES, "Program", plan_with({"train": 2**32})),
    "an endless plan, to the helper": ("helper", TREES, "Program", ENDLESS, "this job could not finish"),
    "no model, to the helper": ("helper", LINEAR, "Program", plan_with({"program": "score"})),
    "a stranger, to the helper": (
        "helper",
        LINEAR,
        "Program",
        plan_with({"groups": [["server"], ["lab"], ["bank"], ["x"]], "widths.x": 1, "columns.x": 1}),
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("case", BAD_MESSAGES)
def test_a_bad_message_is_refused_with_its_cause_and_the_next_job_runs(running, tmp_path, monkeypatch, case):
    receiver, job, target, replace, complaint, *_ = *BAD_MESSAGES[case], BROKE
    write, earlier = Link._write, len(running.allow_open().processes[receiver].log)

    async def faulty_write(link, kind, body):
        if (link.peer, kind) != (receiver, target):
            return await write(link, kind, body)
        kind, body = replace(body)
        await link._stream.write(Frame(kind=kind, body=body).SerializeToString())

    with monkeypatch.context() as patch:
        patch.setattr(Link, "_write", faulty_write)
        with pytest.raises(PeerError, match=f"{receiver}: {complaint}") as refusal:
            running.train(tmp_path / "bad", job)
    assert not isinstance(refusal.value, LinkLostError)
    # The helper logs each cause once, and several of these have the same.
    running.processes[receiver].await_line(complaint, after=0 if receiver == "helper" else earlier)
    assert running.train(tmp_path / "next", {"splitnn.epochs": 1, "splitnn.batch_size": 1000})["attempts"] == 1


def test_a_client_that_is_dialling_picks_up_new_settings_and_keys(running, tmp_path):
    lab, address = running.processes["lab"], running.config("lab").server.address
    earlier = len(lab.log)
    running.edit("lab", {"server.address": (elsewhere := running.reserve_address())})
    lab.await_line(f"cannot reach server at {elsewhere}", after=earlier)
    running.edit("lab", {"server.address": address, "tls.key": "renewed.pem"})
    lab.await_line("renewed.pem", after=earlier)
    running.edit("lab", {"tls": None})
    assert running.train(tmp_path)["status"] == "finished"
