"""Launching every party of a job on this machine."""

import logging
import os
import socket
import sys
import tempfile
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import polars as pl

from colonnade.runs import TRANSCRIPTS, Run, read_scores
from colonnade.trial.documents import party_documents
from colonnade.trial.inputs import Config, resolve
from colonnade.trial.pool import Pool
from colonnade_common.certificates import Authority
from colonnade_common.config.links import HELPER, SERVER
from colonnade_common.errors import ConfigError
from colonnade_common.federation.idle import describe_idle
from colonnade_common.federation.loading import override
from colonnade_common.federation.schema import Federation
from colonnade_common.progress import NOTICE
from colonnade_common.storage import folders
from colonnade_common.storage.files import write_atomically
from colonnade_common.storage.locks import locked_folder

if TYPE_CHECKING:
    from colonnade_common.models.parts import ModelPart

log = logging.getLogger(__name__)

_PathLike = str | os.PathLike[str]
_DAYS = 30
_LINE = ".line"
# Nobody restarts a trial's party, so there is nothing to wait for.
_NETWORK = {"network.rejoin_seconds": 0, "network.redial_seconds": 0.1}


class Trial:
    """Runs jobs, one at a time, and keeps the parties' processes between them so that they start only once.

    Use it in a `with` block. With `verbose`, the server logs its progress.
    Warnings, the shared rows and the task are always shown.
    """

    def __init__(self, *, verbose: bool = False) -> None:
        self._verbose, self._pool = verbose, Pool()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.close()

    @property
    def pids(self) -> dict[str, int]:
        return {name: worker.pid for name, worker in self._pool.workers.items()}

    def run(
        self,
        config: Config,
        *,
        out: _PathLike,
        settings: Mapping[str, object] | None = None,
        latency: float = 0,
        bandwidth: float | None = None,
        record: bool = False,
        report: bool = True,
        ledgers: _PathLike | None = None,
    ) -> Run:
        """Train, as `colonnade.run` does.

        `record` keeps every message for `Run.received`. `ledgers` is a folder in which each party keeps its ledger
        and other lasting state from job to job; by default each job starts with none.
        """
        recording = {"network.transcripts": Path(out).absolute() / TRANSCRIPTS} if record else {}
        given = {**(settings or {}), **recording}
        return self._job(
            "train", config, Path(out), given, ledgers, report=report, latency=latency, bandwidth=bandwidth
        )

    def describe(
        self,
        config: Config,
        *,
        out: _PathLike,
        settings: Mapping[str, object] | None = None,
        ledgers: _PathLike | None = None,
    ) -> Run:
        """Write Table 1, as `colonnade describe --local` does. Each party's summary has its `table_one`."""
        return self._job("describe", config, Path(out), settings or {}, ledgers, report=True)

    def _job(
        self,
        kind: str,
        config: Config,
        out: Path,
        settings: Mapping[str, object],
        ledgers: _PathLike | None,
        *,
        report: bool,
        latency: float = 0,
        bandwidth: float | None = None,
    ) -> Run:
        folder = out.absolute()
        with tempfile.TemporaryDirectory() as scratch, ExitStack() as held:
            federation = resolve(config, settings, Path(scratch))
            for note in describe_idle(federation, settings, trial=True):
                log.warning("%s", note)
            parties = [SERVER, *federation.clients]
            held.enter_context(locked_folder(folder))
            if (folder / folders.SUMMARY).exists():
                folders.claim(folder)
            for party in parties:
                folders.claim(folder / party)
            home = Path(ledgers or folder).absolute()
            places = {party: {"kind": kind, "out": folder / party, "home": home / party} for party in parties}
            self._launch(federation, places, latency, bandwidth)
        if report:
            from colonnade.report import write_report

            for party in parties:
                write_report(folder / party)
        return Run(out)

    def predict(
        self,
        config: Config,
        *,
        model: _PathLike | Run,
        out: _PathLike | None = None,
        settings: Mapping[str, object] | None = None,
        fallback: bool = False,
        reasons: int = 0,
        adverse: bool = False,
    ) -> pl.DataFrame:
        """Score, as `colonnade.predict` does. Nothing is written to the model's folder."""
        folder, part = _saved(model)
        with tempfile.TemporaryDirectory() as name:
            scratch = Path(name)
            federation = resolve(config, {**(settings or {}), "job.model": part.model}, scratch)
            for note in describe_idle(federation, settings or {}, trial=True, scoring=True):
                log.warning("%s", note)
            table = Path(out or scratch / "predictions.csv").absolute()
            needed = [client for group in part.state["groups"] for client in group if client in federation.clients]
            places = {
                client: {
                    "model": folder / client,
                    "model_job": part.job,
                    "out": scratch / client,
                    "home": scratch / client,
                }
                for client in needed
            }
            server = {
                "model": folder / SERVER,
                "out": table,
                "home": scratch / SERVER,
                "options": {"fallback": fallback, "reasons": reasons, "adverse": adverse},
            }
            self._launch(federation, {SERVER: server, **places}, 0, None)
            for client in needed:
                summary = (scratch / client / folders.SUMMARY).read_bytes()
                write_atomically(folders.scoring_summary(table, client), summary)
            return read_scores(table)

    def evaluate(
        self,
        config: Config,
        *,
        model: _PathLike | Run,
        out: _PathLike,
        by: str | None = None,
        settings: Mapping[str, object] | None = None,
    ) -> Run:
        """Judge a saved model, as `colonnade.evaluate` does."""
        from colonnade.report import write_report

        (saved, part), folder = _saved(model), Path(out).absolute()
        with tempfile.TemporaryDirectory() as scratch, locked_folder(folder):
            federation = resolve(config, {**(settings or {}), "job.model": part.model}, Path(scratch))
            clients = [name for group in part.state["groups"] for name in group if name in federation.clients]
            places = {
                party: {"model": saved / party, "model_job": part.job, "out": folder / party, "home": folder / party}
                for party in (SERVER, *clients)
            }
            for party in places:
                folders.claim(folder / party)
            self._launch(federation, {**places, SERVER: {**places[SERVER], "kind": "evaluate", "by": by}}, 0, None)
        for party in places:
            write_report(folder / party)
        return Run(Path(out))

    def _launch(
        self, config: Federation, places: Mapping[str, Mapping[str, object]], latency: float, bandwidth: float | None
    ) -> None:
        """Run the parties in `places`, with the helper and any slow line."""
        authority, orders = Authority.create(days=_DAYS), dict[str, dict[str, Any]]()
        with ExitStack() as ports:
            listening = dialled = {party: _reserve_port(ports) for party in (SERVER, HELPER)}
            if latency or bandwidth:
                dialled = {party: _reserve_port(ports) for party in listening}
                routes = {dialled[party]: listening[party] for party in listening}
                orders[_LINE] = {
                    "role": "line",
                    "routes": routes,
                    "latency": latency,
                    "bandwidth": bandwidth,
                    "log_level": logging.WARNING,
                }
            for party, document in party_documents(
                config, server_address=dialled[SERVER], helper_address=dialled[HELPER]
            ).items():
                if party != HELPER and party not in places:
                    continue
                keys = authority.issue(config.certificate_name(party), days=_DAYS)
                own = {f"{party}.listen": listening[party]} if party in listening else {}
                if party == SERVER:
                    own["server.ledger_folder"] = str(places[SERVER]["home"])
                orders[party] = {
                    "role": party if party in listening else "client",
                    "party": party,
                    "document": override(document, {**_NETWORK, **own}),
                    "credentials": [pem.decode() for pem in (keys.authority, keys.chain, keys.key)],
                    "preload": {"model": config.job.model, "protection": config.protection},
                    "log_level": logging.INFO if self._verbose and party == SERVER else NOTICE,
                    **{key: str(at) if isinstance(at, Path) else at for key, at in places.get(party, {}).items()},
                }
            self._pool.carry_out(orders, threads=max(1, _cores() // len(places)))


def _saved(model: _PathLike | Run) -> tuple[Path, "ModelPart"]:
    """Return the folder of a local run, and the server's part."""
    from colonnade_common.models.parts import load_part

    folder = (model.folder if isinstance(model, Run) else Path(model)).absolute()
    folder = folder.parent if folder.name == SERVER and not (folder / SERVER).exists() else folder
    if not (folder / SERVER).is_dir():
        raise ConfigError(f"{folder} holds no model of a local run. Name the --out folder of `colonnade run`.")
    return folder, load_part(folder / SERVER, party=SERVER)


def _reserve_port(stack: ExitStack) -> str:
    holder = stack.enter_context(socket.socket())
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    address = f"127.0.0.1:{holder.getsockname()[1]}"
    # Linux lets a party listen on a port that is held here, and meanwhile gives it to nobody else.
    if sys.platform != "linux":
        holder.close()
    return address


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
