"""An analyst's connection to `colonnade serve --runs`."""

import os
import ssl
import sys
import tempfile
import time
import warnings
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote

import httpx
import polars as pl
from pydantic_core import PydanticSerializationError, to_json

from colonnade.runs import Run
from colonnade_common import errors
from colonnade_common.config.links import is_loopback
from colonnade_common.errors import ColonnadeError, ConfigError, PeerError, PolicyError
from colonnade_common.jobs.wording import printable
from colonnade_common.storage import folders
from colonnade_common.storage.files import write_atomically

_PathLike = str | os.PathLike[str]
_Settings = Mapping[str, object] | None

_POLL_SECONDS, _REPLY_SECONDS, _RESTART_SECONDS = 0.5, 60.0, 300.0
_BAR = 20
_TIME = pl.Datetime(time_zone="UTC")
_JOBS = {
    **dict.fromkeys(["id", "kind", "model", "status", "detail", "by", "study", "purpose"], pl.String()),
    **dict.fromkeys(["submitted", "started", "ended"], _TIME),
}
_SITES = {
    "name": pl.String(),
    "online": pl.Boolean(),
    "last_seen": _TIME,
    "to_approve": pl.List(pl.String),
    "key": pl.String(),
}


def connect(
    url: str, *, token: str | None = None, authority: _PathLike | None = None, insecure: bool = False
) -> "Connection":
    """Connect to a standing federation, and check the token, which is by default in COLONNADE_TOKEN.

    `authority` is a PEM file, if no public authority is behind the server's HTTPS.
    `insecure` allows plain HTTP beyond loopback.
    """
    connection = Connection(url, token=token, authority=authority, insecure=insecure)
    connection.sites()
    return connection


class _Unreachable(PeerError):
    """The server may be restarting."""


class Connection:
    """Jobs run at the server. They go on if this program ends, and `result` finds them again."""

    def __init__(
        self, url: str, *, token: str | None = None, authority: _PathLike | None = None, insecure: bool = False
    ) -> None:
        token = (token or os.environ.get("COLONNADE_TOKEN", "")).strip()
        if not (token and token.isascii() and token.isprintable()):
            raise ConfigError(
                "give a token, or set COLONNADE_TOKEN. The server's operator makes one: `colonnade users`."
            )
        try:
            address = httpx.URL(url)
        except httpx.InvalidURL:
            address = httpx.URL()
        if address.scheme not in ("http", "https") or not address.host:
            raise ConfigError(f"{errors.quote(url)} is no URL such as https://hospital.example.org:8400.")
        if address.scheme == "http" and not (insecure or is_loopback(address.host)):
            raise ConfigError(f"on {url}, the token would cross the network in the clear. Use https, or `insecure`.")
        try:
            trusted = ssl.create_default_context(cafile=authority)
        except OSError as error:
            raise ConfigError(f"{authority} is no authority's certificate: {error.strerror}.") from None
        self.url = url.rstrip("/")
        self._http = httpx.Client(
            base_url=self.url,
            headers={"Authorization": f"Bearer {token}"},
            timeout=_REPLY_SECONDS,
            verify=trusted,
            trust_env=not is_loopback(address.host),  # no proxy leads to this machine
            limits=httpx.Limits(keepalive_expiry=2),  # the server closes a quiet connection
        )

    def __repr__(self) -> str:
        return f"Connection({self.url!r})"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._http.close()

    def run(self, settings: _Settings = None, *, out: _PathLike | None = None, progress: bool = True) -> Run:
        """Train, and wait for the result. `settings` maps dotted keys to values, like `--set`."""
        _refuse_taken(out)
        return self.result(self.submit("train", settings), out=out, progress=progress)

    def describe(
        self, settings: _Settings = None, *, by: str | None = None, out: _PathLike | None = None, progress: bool = True
    ) -> Run:
        """Make Table 1 of the cohort, and wait for it. `by` divides it by any party's column, such as "lab.statin"."""
        _refuse_taken(out)
        settings = {**(settings or {}), **({"job.by": by} if by else {})}
        return self.result(self.submit("describe", settings), out=out, progress=progress)

    def submit(self, kind: str = "train", settings: _Settings = None) -> str:
        """Queue a job, and return its ID at once."""
        try:
            body = to_json({"kind": kind, "settings": dict(settings or {})}, fallback=lambda value: value.tolist())
        except (PydanticSerializationError, AttributeError):
            raise ConfigError("a setting must be a text, a number, a date, a list, a dict or None.") from None
        job = self._ask("POST", "/jobs", content=body).json()
        for note in job["notes"]:
            warnings.warn(printable(note), stacklevel=2)
        return str(job["id"])

    def job(self, job: str) -> dict[str, Any]:
        """Return a job's record as it is now. The first 8 digits of its ID are enough, here and below."""
        return dict(self._ask("GET", _path(job)).json())

    def result(self, job: str, *, out: _PathLike | None = None, progress: bool = True) -> Run:
        """Wait for a job, through restarts of the server. Keep its summary and report in `out`, or for this process."""
        _refuse_taken(out)
        record = self._follow(job, _Bar(progress))
        if record["status"] != "finished":
            kinds = {kind.__name__: kind for kind in (ConfigError, errors.DataError, PeerError, PolicyError)}
            kind = kinds.get(record["error"], PeerError if record["error"] == "AbsentError" else ColonnadeError)
            raise kind(printable(f"job {record['id'][:8]} {_ENDS[record['status']]}: {record['detail']}"))
        summary, report = (self._ask("GET", f"{_path(job)}/{name}").content for name in ("summary", "report"))
        folder = Path(tempfile.mkdtemp(dir=_scratch().name) if out is None else out)
        write_atomically(folder / (folders.TABLE_ONE if record["kind"] == "describe" else folders.REPORT), report)
        write_atomically(folder / folders.SUMMARY, summary)
        return Run(folder)

    def cancel(self, job: str) -> None:
        self._ask("POST", f"{_path(job)}/cancel")

    def jobs(self, limit: int = 1000) -> pl.DataFrame:
        """Everyone's jobs, the newest first."""
        jobs = self._ask("GET", "/jobs", params={"limit": limit}).json()
        return _frame([job | {"detail": _stage(job) or job["detail"]} for job in jobs], _JOBS)

    def sites(self) -> pl.DataFrame:
        """The clients, whether each is online, and the studies that wait for its approval."""
        return _frame(self._ask("GET", "/sites").json(), _SITES)

    def _follow(self, job: str, bar: "_Bar") -> dict[str, Any]:
        heard = time.monotonic()
        try:
            while True:
                try:
                    record, heard = self.job(job), time.monotonic()
                except _Unreachable as absence:
                    if time.monotonic() > heard + _RESTART_SECONDS:
                        raise PeerError(f"{absence} Job {job[:8]} goes on once it is back.") from None
                else:
                    bar.show(record)
                    if record["status"] in _ENDS:
                        return record
                time.sleep(_POLL_SECONDS)
        except KeyboardInterrupt:
            print(f"\nJob {job[:8]} goes on at the server, unless you cancel it.", file=sys.stderr)
            raise

    def _ask(self, method: str, path: str, **options: Any) -> httpx.Response:
        try:
            answer = self._http.request(method, path, **options)
        except httpx.HTTPError as error:
            raise _Unreachable(f"cannot reach {self.url}: {str(error).rstrip('.') or 'it does not answer'}.") from None
        if answer.is_success and (path.endswith("/report") or "json" in answer.headers.get("Content-Type", "")):
            return answer
        try:
            detail = printable(str(answer.json()["detail"]))
        except (ValueError, KeyError, TypeError):
            detail = "Not Found"
        if answer.status_code in (502, 504):  # from a proxy
            raise _Unreachable(f"cannot reach {self.url}: HTTP {answer.status_code}.")
        if detail == "Not Found":
            raise PeerError(f"{self.url} takes no jobs (HTTP {answer.status_code}). It needs `colonnade serve --runs`.")
        kind = (
            PolicyError
            if answer.status_code in (401, 403, 429)
            else PeerError
            if answer.is_server_error
            else ConfigError
        )
        raise kind(detail)


_ENDS = {"finished": "finished", "failed": "failed", "cancelled": "was cancelled"}


class _Bar:
    """One line that is rewritten in a terminal or a notebook. Elsewhere, a line for each change of status."""

    def __init__(self, wanted: bool) -> None:
        self._wanted, self._shown = wanted, ""
        self._in_place = sys.stderr.isatty() or "ipykernel" in sys.modules

    def show(self, job: dict[str, Any]) -> None:
        words = job["detail"] * (job["status"] not in ("failed", "cancelled"))  # the error says that
        if self._in_place and (progress := job["progress"]):
            filled = _BAR * progress["done"] // (progress["total"] or 1)
            words = f"{'█' * filled}{'░' * (_BAR - filled)} " * bool(progress["total"]) + _stage(job)
        line = printable(f"Job {job['id'][:8]}: {job['status']}. {words}").rstrip()
        if self._wanted and line != self._shown:
            text = f"\r{line.ljust(len(self._shown))}" if self._in_place else line
            print(text, end="\n" * (not self._in_place or job["status"] in _ENDS), file=sys.stderr, flush=True)
        self._shown = line


def _stage(job: dict[str, Any]) -> str:
    if not (progress := job["progress"]):
        return ""
    return f"{progress['stage'].capitalize()}" + f" {progress['done']:,} of {progress['total']:,}" * bool(
        progress["total"]
    )


def _path(job: str) -> str:
    if not job.isalnum():
        raise ConfigError(f"{errors.quote(job)} is no job's ID.")
    return f"/jobs/{quote(job)}"


def _refuse_taken(out: _PathLike | None) -> None:
    if out is not None:
        folders.claim(Path(out))


def _frame(rows: list[dict[str, Any]], schema: Mapping[str, pl.DataType]) -> pl.DataFrame:
    times = [name for name, kind in schema.items() if kind == _TIME]
    cells = pl.DataFrame(
        [{name: row[name] for name in schema} for row in rows], {**schema, **dict.fromkeys(times, pl.String)}
    )
    return cells.with_columns(pl.col(times).str.to_datetime("%Y-%m-%dT%H:%M:%S%.fZ", time_zone="UTC"))


@cache
def _scratch() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="colonnade-")
