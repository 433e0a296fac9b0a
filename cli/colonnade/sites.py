"""Jobs with real sites, from Python."""

import asyncio
import os
import tempfile
from collections.abc import Awaitable, Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import polars as pl

from colonnade.parties import credentials_of, load_server_config
from colonnade.report import write_report
from colonnade.runs import Run, read_scores, server_folder
from colonnade_common.errors import explained
from colonnade_server.jobs import score, train
from colonnade_server.jobs.retry import WAIT_SECONDS
from colonnade_server.service import Service, start_service

_PathLike = str | os.PathLike[str]


class Server:
    """Plays the server of the federation.toml in `file`, in this process. Its clients and its helper are running."""

    def __init__(self, file: _PathLike, *, insecure: bool = False) -> None:
        self._file, self._insecure = Path(file), insecure

    def run(
        self,
        *,
        out: _PathLike,
        settings: Mapping[str, object] | None = None,
        wait: float = WAIT_SECONDS,
        resume: bool = False,
    ) -> Run:
        """Train, as `colonnade server` does."""
        folder, home = Path(out), self._file.parent
        self._play(
            lambda service: train.train(service, folder, home=home, wait=wait, resume=resume), settings, scoring=False
        )
        write_report(folder)
        return Run(folder)

    def predict(
        self,
        *,
        model: _PathLike | Run,
        out: _PathLike | None = None,
        settings: Mapping[str, object] | None = None,
        wait: float | None = None,
        fallback: bool = False,
        reasons: int = 0,
        adverse: bool = False,
    ) -> pl.DataFrame:
        """Score `predict_data`, as `colonnade predict` does, and return its rows in order."""
        folder = server_folder(model.folder if isinstance(model, Run) else Path(model))
        with tempfile.TemporaryDirectory() as scratch:
            table = Path(out or Path(scratch) / "predictions.csv")
            self._play(
                lambda service: score.predict(
                    service, folder, table, wait=wait, fallback=fallback, reasons=reasons, adverse=adverse
                ),
                settings,
                scoring=True,
            )
            return read_scores(table)

    def _play(
        self, job: Callable[[Service], Awaitable[None]], settings: Mapping[str, object] | None, *, scoring: bool
    ) -> None:
        config = load_server_config(self._file, settings or {}, scoring=scoring)

        async def role() -> None:
            async with start_service(config, credentials_of(config, insecure=self._insecure)) as service:
                await job(service)

        # A notebook's thread has an event loop already.
        with closing(asyncio.new_event_loop()) as loop, ThreadPoolExecutor(1) as thread:
            task = loop.create_task(role())
            try:
                thread.submit(loop.run_until_complete, task).result()
            except OSError as error:
                raise explained(error) from None
            finally:
                loop.call_soon_threadsafe(task.cancel)
