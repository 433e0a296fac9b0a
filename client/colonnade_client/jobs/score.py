"""A scoring job: align privately, then score the shared rows with this client's saved part."""

from functools import partial

import numpy as np

from colonnade_client.attempt import Attempt
from colonnade_client.site import policy
from colonnade_client.stages.fold import Fold
from colonnade_client.training import method_for
from colonnade_common.config.request import Request
from colonnade_common.data.codes import Coder
from colonnade_common.data.preparation import Preparation
from colonnade_common.data.signals import Rows, SignalProfile
from colonnade_common.errors import ConfigError
from colonnade_common.storage import folders
from colonnade_common.storage.models import load_part


async def predict(attempt: Attempt, request: Request) -> None:
    site, link, model_job = attempt.settings, attempt.link, attempt.offer.model_job
    part = load_part(
        attempt.site.job_folder(model_job), party=attempt.site.name, job=model_job, site_key=attempt.site.key
    )
    if part.model != request.model or part.state["protection"] not in (None, request.protection):
        raise link.violation("a request for another model than the one that was trained")
    training = Request.model_validate({**part.state["request"], "protection": request.protection})
    policy.check_use(site.policy, training, consented=part.format == 1)
    preparation = Preparation.from_state(part.state["preparation"]) if part.state["preparation"] else None
    if (preparation is None) != (site.signal is not None):
        raise ConfigError(
            f"the model was trained on {'columns' if preparation else 'signals'}. Set `signal` as it was then."
        )
    coder = part.state["coder"] and Coder.from_state(part.state["coder"], device=site.device)
    table, summary = await attempt.read_to_score(part.state, preparation.needed_columns if preparation else {})
    method, request = method_for(training), request.model_copy(update={"frozen": training.frozen})
    folders.claim(attempt.folder)
    await attempt.accept(request)
    shared, unmatched = await attempt.align(table)
    # The other members of a relay group may hold all the rows.
    if not len(shared) and training.relay is None:
        raise await attempt.explain_no_rows(table)
    policy.check_scored_rows(site.policy, len(shared))
    attempt.entry.scored_rows = len(shared)

    await attempt.enter("evaluate")
    fold = await Fold.receive(link, shared, table.ids, holds_all=training.relay is None)
    if fold.sizes.train or fold.sizes.validation:
        raise link.violation("training rows in a scoring job")
    features: Rows = np.empty((0, 0))
    if preparation:
        features = preparation.transform(table.features, fold.rows.test, keep_missing=request.spec.raw_columns)
    elif len(shared):
        known = SignalProfile.from_state(part.state.get("signal_profile"))
        features = await attempt.signals(table, fold.rows.test, known)
    features = await attempt.compute(partial(coder.transform, features)) if coder else features
    await method.score(attempt, request, part.state, fold, features)
    summary["notes"] += unmatched
    rows = {"aligned": len(shared), "table": len(table)}
    await attempt.finish(request, {"model_job": model_job, "rows": rows, **summary})
