"""Disturb sealed jobs at random, and check that each still ends in the undisturbed scores.

Every party is a process on loopback. docs/operations.md says what is done to them.
"""

import argparse
import logging
import os
import random
import shutil
import signal
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
os.environ.setdefault("GRPC_VERBOSITY", "NONE")

from colonnade_common.config.links import HELPER, SERVER
from colonnade_common.link.transcript import replay
from colonnade_common.storage import folders
from colonnade_common.wire.job_pb2 import Offer, Phase
from deployment.gate import Gate
from deployment.sites import CLIENTS, COLONNADE, Sites, assert_same_scores, summary, wait_until

PARTIES = (SERVER, HELPER, *CLIENTS)
LINKS = [(SERVER, HELPER), *((client, peer) for client in CLIENTS for peer in (SERVER, HELPER))]
PHASES = ("join", "align", "prepare", "select", "train", "evaluate", "baseline", "save", "end")
ACTIONS = ("kill", "terminate", "pause", "cut")
FAULTS_A_JOB = 4
# A pause may be shorter or longer than it takes to count a link as dropped.
NETWORK = {"network.keepalive_seconds": 0.5, "network.silence_seconds": 1}
LONGEST_PAUSE_SECONDS = 3
COMMON = {"job.checkpoint_seconds": 0, "job.baseline": True, "select.keep": 12, "select.eliminate": False}
PATIENT = {"job.validation_fraction": 0.1, "job.patience": 2}
JOBS = {
    "linear": {**COMMON, "job.model": "linear", "linear.max_iterations": 3},
    "trees": {**COMMON, **PATIENT, "job.model": "trees", "trees.subsample": 0.8},
    "splitnn": {**COMMON, "job.model": "splitnn", "splitnn.epochs": 4, "clients.lab.encoder.layers": [4]},
}


@dataclass(frozen=True)
class Fault:
    phase: str
    pieces: int  # of traffic, that pass in this phase first
    action: str
    party: str
    link: tuple[str, str]
    seconds: float

    def __str__(self) -> str:
        return f"{self.action} {'-'.join(self.link) if self.action == 'cut' else self.party}"


class Job:
    """One job, with faults that strike while a relay holds up the traffic, so that even a short phase is hit."""

    def __init__(self, sites: Sites, gates: dict[tuple[str, str], Gate], out: Path, faults: list[Fault]) -> None:
        self.pieces: Counter[str] = Counter()
        self.struck: list[tuple[str, Fault]] = []  # each with the phase in which it fell
        self._sites, self._gates, self._out, self._due = sites, gates, out, list(faults)
        self._heard = out.with_name(f"{out.name}-heard")
        self._heard_bytes, self._announced = 0, ""
        self._signalled: set[int] = set()
        self._pauses: list[threading.Timer] = []
        self._turn = threading.Lock()

    def run(self, settings: dict[str, object]) -> None:
        self._sites.edit(CLIENTS[0], {"network.transcripts": str(self._heard), "network.transcript_megabytes": 1e-6})
        self._sites.start_server(self._out, settings)
        watchers = [gate.follow(self._watch()) for gate in self._gates.values()]
        wait_until(lambda: self._tend(settings), lambda: self._sites.processes[SERVER].log)
        for gate, watcher in zip(self._gates.values(), watchers, strict=True):
            gate.follow(iter(()))
            assert not watcher.done(), watcher.exception()
        self._sites.edit(CLIENTS[0], {"network.transcripts": None, "network.transcript_megabytes": None})
        for pause in self._pauses:
            pause.join()
        for party in HELPER, *CLIENTS:
            if self._sites.processes[party].popen.pid in self._signalled:
                self._sites.processes[party].wait()
                self._sites.start(party)

    def _watch(self) -> Iterator[None]:
        while True:
            with self._turn:
                self.pieces[self._phase()] += 1
                self._strike_if_due()
            yield

    def _tend(self, settings: dict[str, object]) -> bool:
        """Start again whatever has died, as a supervisor would. Return whether the job is over."""
        with self._turn:
            self._strike_if_due()
            for party in PARTIES:
                process = self._sites.processes[party]
                if process.popen.poll() is None:
                    continue
                if party == SERVER and (process.wait() == 0 or "holds a finished run" in process.log):
                    if "colonnade report" in process.log:
                        assert self._sites.spawn([*COLONNADE, "report", self._out], "report").wait() == 0
                    return True
                expected = (-signal.SIGKILL, -signal.SIGTERM, 128 + signal.SIGTERM if party == SERVER else 0)
                assert process.popen.pid in self._signalled and process.wait() in expected, process.log
                if party == SERVER:
                    self._sites.start_server(self._out, settings, "--resume")
                else:
                    self._sites.start(party)
        return False

    def _phase(self) -> str:
        """Return how far the job has come, by what one client has heard. It is empty before the first offer."""
        if (self._out / folders.SUMMARY).exists():
            return "end"
        if (size := sum(part.stat().st_size for part in self._heard.glob("*.from.server.*"))) != self._heard_bytes:
            self._heard_bytes = size
            for message in replay(self._heard, receiver=CLIENTS[0], sender=SERVER):
                if isinstance(message, Offer | Phase):
                    self._announced = message.name if isinstance(message, Phase) else "join"
        # The baseline is not announced, but the server dismisses the helper before it.
        if self._announced == "evaluate" and self._sites.processes[HELPER].log.endswith("closed.\n"):
            return "baseline"
        return self._announced

    def _strike_if_due(self) -> None:
        if not self._due or not (phase := self._phase()):
            return
        fault = self._due[0]
        if (PHASES.index(phase), self.pieces[phase]) < (PHASES.index(fault.phase), fault.pieces):
            return
        process = self._sites.processes[fault.party].popen
        if fault.action == "cut":
            hit = self._gates[fault.link].cut()
        elif hit := process.poll() is None and process.pid not in self._signalled:
            if fault.action == "pause":
                process.send_signal(signal.SIGSTOP)
                self._pauses.append(threading.Timer(fault.seconds, process.send_signal, [signal.SIGCONT]))
                self._pauses[-1].start()
            else:
                self._signalled.add(process.pid)
                process.send_signal(signal.SIGKILL if fault.action == "kill" else signal.SIGTERM)
        del self._due[0]
        if hit:  # a link that was not up, or a party that was down already, does not count
            self.struck.append((phase, fault))


def draw_faults(chance: random.Random, count: int, pieces: Counter[str]) -> list[Fault]:
    """`pieces` is the traffic of each phase in the undisturbed job."""
    faults = []
    for phase in sorted(chance.sample(PHASES, count), key=PHASES.index):
        # Clients leave the helper once the rows are aligned.
        links = LINKS if phase in PHASES[:2] else [link for link in LINKS if SERVER in link]
        after = 0 if phase in PHASES[-3:] else int(chance.random() * pieces[phase])
        party, seconds = chance.choice(PARTIES), chance.random() * LONGEST_PAUSE_SECONDS
        faults.append(Fault(phase, after, chance.choice(ACTIONS), party, chance.choice(links), seconds))
    return faults


def check(sites: Sites, out: Path, undisturbed: Path) -> None:
    assert_same_scores(out, undisturbed)
    assert summary(out)["curve"] == summary(undisturbed)["curve"]
    assert (out / folders.REPORT).exists() and not (out / "checkpoints").exists()
    # Scoring shows that the parts of the model belong together, whichever attempt saved each.
    scored = sites.predict(out, out / "scores.csv")
    assert (out / "scores.csv").read_bytes() == (undisturbed / "scores.csv").read_bytes() and len(scored)
    for client in CLIENTS:
        sites.settled_ledger(client)
        assert (sites.folder / client / "out" / "jobs" / summary(out)["job"] / folders.SUMMARY).exists()
    for party in HELPER, *CLIENTS:
        assert "Traceback" not in sites.processes[party].log, sites.processes[party].log


def soak(sites: Sites, *, faults: int, seed: int) -> list[tuple[str, str, Fault]]:
    """Return the model and the phase of each fault."""
    sites.provision(NETWORK)
    gates = {}
    for party, peer in LINKS:
        gates[party, peer] = sites.enter_context(Gate(getattr(sites.config(peer), peer).address))
        sites.edit(party, {f"{peer}.address": gates[party, peer].address})
    sites.start_services()
    pieces: dict[str, Counter[str]] = {}
    struck: list[tuple[str, str, Fault]] = []
    for number, model in enumerate(cycle(JOBS), 1):
        if len(struck) == faults:
            break
        if model not in pieces:
            (job := Job(sites, gates, sites.folder / model, [])).run(JOBS[model])
            sites.predict(sites.folder / model, sites.folder / model / "scores.csv")
            pieces[model] = job.pieces
        drawn = draw_faults(random.Random(f"{seed} {number}"), min(FAULTS_A_JOB, faults - len(struck)), pieces[model])
        job = Job(sites, gates, out := sites.folder / f"job-{number}", drawn)
        try:
            job.run(JOBS[model])
            check(sites, out, sites.folder / model)
        finally:
            print(f"{number} {model}:", ", ".join(f"{fault} in {phase}" for phase, fault in job.struck), flush=True)
        struck += [(model, *hit) for hit in job.struck]
    return struck


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    logging.disable(logging.WARNING)  # of the server that scores in this process
    folder, start = Path(tempfile.mkdtemp(prefix="colonnade-soak-")), time.monotonic()
    print(f"After a failure, the logs are in {folder}.", flush=True)
    with Sites(folder) as sites:
        struck = soak(sites, faults=options.faults, seed=options.seed)
    shutil.rmtree(folder)
    for words in zip(*((model, phase, fault.action) for model, phase, fault in struck), strict=True):
        print(", ".join(f"{word} {count}" for word, count in Counter(words).most_common()))
    print(f"{len(struck)} faults in {time.monotonic() - start:.0f} s. Every job ended in the undisturbed scores.")


if __name__ == "__main__":
    main()
