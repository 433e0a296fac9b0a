"""A scoring job: align privately, then score with the saved parts."""

import logging
import secrets
from pathlib import Path

import numpy as np
import polars as pl

from colonnade_common.arrays import Floats, Indices
from colonnade_common.config.federation import Federation, require
from colonnade_common.config.job import Protection
from colonnade_common.config.network import SERVER
from colonnade_common.config.request import Request
from colonnade_common.data.codes import Coder
from colonnade_common.data.partition import Partition
from colonnade_common.data.preparation import Preparation
from colonnade_common.data.scoring import read_to_score
from colonnade_common.data.tables import Table, write_csv
from colonnade_common.errors import ConfigError
from colonnade_common.interruption import in_thread
from colonnade_common.models import SPECS
from colonnade_common.privacy.warning import open_job_warning
from colonnade_common.storage import folders
from colonnade_common.storage.files import write_json
from colonnade_common.storage.locks import locked_file
from colonnade_common.storage.models import ModelPart, load_part
from colonnade_server.attempt import Attempt, Tally
from colonnade_server.jobs import predictions
from colonnade_server.jobs.retry import WAIT_SECONDS, retry
from colonnade_server.losses import probabilities
from colonnade_server.service import Service
from colonnade_server.stages.align import Cohort, align
from colonnade_server.stages.fold import Order
from colonnade_server.training import Scoring, method_for

log = logging.getLogger(__name__)


class Scorer:
    """The server's part of a model, loaded once for any number of tables."""

    def __init__(self, config: Federation, part: ModelPart, *, scratch: Path) -> None:
        self.part, self.groups, self._config, self._scratch = part, part.state["groups"], config, scratch
        if absent := [name for group in self.groups for name in group if name not in config.clients]:
            raise ConfigError(
                f"the model was trained with {absent[0]}, which is not on the roster. Add [clients.{absent[0]}]."
            )
        helped = config.helper_address is not None or not self.groups
        # A part of format 1 does not say whether its clients randomise their inputs. If not, they refuse.
        protection: Protection = part.state["protection"] or ("sealed" if helped else "open")
        if protection == "sealed" and not helped:
            raise ConfigError("scoring this model needs a helper. Enable one and set its address under [helper].")
        frozen = part.state.get("frozen", False)
        self.request = Request(
            kind="predict", model=part.model, protection=protection, frozen=frozen, purpose=config.job.purpose
        )
        self.preparation = Preparation.from_state(part.state["preparation"])
        self._coder = part.state["coder"] and Coder.from_state(part.state["coder"], device=config.server.device)
        self._method = method_for(SPECS[part.model], protection)

    async def score(self, attempt: Attempt | None, cohort: Cohort, table: Table) -> tuple[Indices, Floats]:
        """Return the rows of `table` that were scored, and their scores."""
        none = np.zeros(len(cohort.rows), np.bool_)
        order = Order.shuffled(cohort, Partition(none, none, ~none), np.random.default_rng())
        if attempt:
            if self.request.protection == "open":
                await attempt.dismiss_helper()
            await attempt.enter("evaluate")
            await order.announce(cohort, attempt.links)
        features = self.preparation.transform(
            table.features, order.rows.test, keep_missing=self.request.spec.raw_columns
        )
        features = await in_thread(self._coder.transform, features) if self._coder else features
        supplied = {name: rows.test for name, rows in order.supplied.items()}
        margins = await self._method.score(
            self.part.state, Scoring(self._config, features, attempt, supplied, self._scratch)
        )
        return order.rows.test, probabilities(self.part.state["task"], margins)

    def results(self, table: Table, rows: Indices, scores: Floats) -> pl.DataFrame:
        """Return every row of `table`, in order."""
        state = self.part.state
        sources = pl.repeat(None, len(table), dtype=pl.Int64, eager=True).scatter(rows, np.arange(len(rows)))
        columns = [
            *predictions.id_columns(table.id_columns),
            pl.Series("status", ["ok", "unmatched"]).gather(sources.is_null().cast(pl.Int64)),
            *(
                column.gather(sources)
                for column in predictions.prediction_columns(state["task"], state["classes"], scores)
            ),
        ]
        return pl.DataFrame({column.name: column for column in columns})


async def predict(service: Service, model_folder: Path, out: Path, *, wait: float = WAIT_SECONDS) -> None:
    """Score the rows of `predict_data`. Write every one of them to `out`, in order, and a summary beside it."""
    require(service.config, "server.predict_data", "server.id")
    with locked_file(out):
        if out.exists():
            raise ConfigError(f"{out} exists, and is never overwritten. Choose another --out.")
        await _predict(service, model_folder, out, wait)


async def _predict(service: Service, model_folder: Path, out: Path, wait: float) -> None:
    config = service.config
    scorer = Scorer(config, load_part(model_folder, party=SERVER), scratch=out.parent)
    columns = scorer.preparation.needed_columns
    table, read = await in_thread(read_to_score, config.server, scorer.part.state, columns, section=SERVER)
    job, request = secrets.token_hex(16), scorer.request
    tally = Tally(config, request.openings)

    async def run(attempt: Attempt) -> tuple[Cohort, Indices, Floats]:
        await attempt.offer(job, dict.fromkeys(attempt.links, request), model_job=scorer.part.job)
        cohort = await align(attempt, table.ids)
        found = await scorer.score(attempt, cohort, table)
        await attempt.dismiss_helper()
        return cohort, *found

    if scorer.groups:
        if request.protection == "open":
            log.warning("%s", open_job_warning(request.openings))
        cohort, rows, scores = await retry(run, service=service, groups=scorer.groups, tally=tally, wait=wait)
    else:  # selection kept only the server's columns
        rows, scores = await scorer.score(None, cohort := Cohort(np.arange(len(table)), {}), table)
    summary = {
        "format": folders.SUMMARY_FORMAT,
        "job": job,
        "status": "finished",
        "model": request.model,
        "protection": request.protection,
        "model_job": scorer.part.job,
        "rows": {"aligned": len(rows), "table": len(table)},
        **read,
        "notes": [*read["notes"], *cohort.notes],
        "opened": tally.disclosures.summary(),
        "wire": tally.wire(),
    }
    write_json(folders.scoring_summary(out), summary)
    write_csv(scorer.results(table, rows, scores), out)
    log.info("Scored %s of %s rows.", f"{len(rows):,}", f"{len(table):,}")
