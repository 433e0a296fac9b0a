"""One-call trials from Python. Each launches every party as a local process; `Trial` keeps them for further jobs."""

import os
from collections.abc import Mapping

import polars as pl

from colonnade.runs import Run
from colonnade.trial import Config, Trial


def run(
    config: Config,
    *,
    out: str | os.PathLike[str],
    settings: Mapping[str, object] | None = None,
    latency: float = 0,
    bandwidth: float | None = None,
) -> Run:
    """Train as `colonnade run` does, and return the finished run.

    `config` is the path of a federation.toml, or a dict of the same shape in which `data` may be a data frame.
    `settings` maps dotted keys to values, like `--set`. `latency` is in milliseconds and `bandwidth` in Mbit/s.
    """
    with Trial() as trial:
        return trial.run(config, out=out, settings=settings, latency=latency, bandwidth=bandwidth)


def predict(
    config: Config,
    *,
    model: str | os.PathLike[str] | Run,
    out: str | os.PathLike[str] | None = None,
    settings: Mapping[str, object] | None = None,
    fallback: bool = False,
    reasons: int = 0,
    adverse: bool = False,
) -> pl.DataFrame:
    """Score each party's `predict_data` as `colonnade predict --local` does, and return the server's rows in order."""
    with Trial() as trial:
        return trial.predict(
            config, model=model, out=out, settings=settings, fallback=fallback, reasons=reasons, adverse=adverse
        )


def evaluate(
    config: Config,
    *,
    model: str | os.PathLike[str] | Run,
    out: str | os.PathLike[str],
    by: str | None = None,
    settings: Mapping[str, object] | None = None,
) -> Run:
    """Judge a model on each party's `predict_data` as `colonnade evaluate --local` does. Read the run's `summary`."""
    with Trial() as trial:
        return trial.evaluate(config, model=model, out=out, by=by, settings=settings)
