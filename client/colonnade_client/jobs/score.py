"""A scoring job: align privately, then score the shared rows with this client's saved part."""

from colonnade_client.jobs.attempt import Visit
from colonnade_client.models import load_model
from colonnade_client.site import policy
from colonnade_common.config.request import Request
from colonnade_common.data.preparation import Preparation
from colonnade_common.data.signals import Rows
from colonnade_common.errors import ConfigError
from colonnade_common.storage.models import load_part
from colonnade_common.wire.job_pb2 import Done


async def predict(visit: Visit, request: Request) -> None:
    site, folder = visit.settings, visit.site.job_folder(visit.offer.model_job)
    part = load_part(folder, party=visit.site.name, job=visit.offer.model_job)
    if part.model != request.model:
        raise visit.link.violation("a request for another model than the one that was trained")
    training = Request.model_validate(part.state["request"])
    policy.check_use(site.policy, training)
    preparation = Preparation.from_state(part.state["preparation"]) if part.state["preparation"] else None
    if (preparation is None) != (site.signal is not None):
        raise ConfigError(
            f"the model was trained on {'columns' if preparation else 'signals'}. Set `signal` as it was then."
        )
    table = await visit.read("predict_data", preparation.needed_columns if preparation else None)
    model = load_model(part.model)
    await visit.accept(request)
    shared = await visit.align(table)
    # The other members of a relay group may hold all the rows.
    if not len(shared) and training.relay is None:
        raise await visit.explain_no_rows(table)
    policy.check_scored_rows(site.policy, len(shared))

    await visit.enter("evaluate")
    if len(shared):
        features: Rows
        if preparation:
            features = preparation.transform(table.features, shared, keep_missing=part.model == "trees")
        else:
            features = await visit.signals(table, shared, folder)
        await model.score(part.state["model"], features, visit.link, site, table.ids.gather(shared))
    await visit.link.receive(Done)
