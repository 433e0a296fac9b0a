"""Answering a proposal. What needs approval is put in the ledger, where `colonnade approve` finds it."""

import logging
import shlex

from colonnade_client.site import policy
from colonnade_client.site.site import Site
from colonnade_client.site.study import Study
from colonnade_common.data.preparation import Preparation
from colonnade_common.federation.parties import ClientSettings
from colonnade_common.interruption import in_thread
from colonnade_common.jobs.request import Request
from colonnade_common.models.parts import load_part
from colonnade_common.wire.job_pb2 import Offer, Verdict

log = logging.getLogger(__name__)


async def answer(site: Site, settings: ClientSettings, study: Study, offer: Offer, request: Request) -> Verdict:
    """A job that the policy refuses anyway is refused now, and troubles nobody for an approval."""
    if terms := study.due:
        study.check_model()
        study.check_dates()
        if not (study.record.is_pending(terms) or study.record.declining(terms)):
            details = await in_thread(_agree, site, settings, study, offer, request)
            file = site.file and str(site.file.absolute())
            origin = {"job": offer.job, "party": site.name, "file": file, "person": offer.person}
            site.register.file("proposed", study.name, terms, **origin, **details)
            if site.approves:
                site.approves(site.register, study.name, settings)
            elif not study.record.withdrawn:
                command = shlex.join(["colonnade", "approve", str(site.ledger.path.parent), study.name])
                log.warning('The server proposes the study "%s". To read and approve it: %s', study.name, command)
    return study.verdict()


def _agree(site: Site, settings: ClientSettings, study: Study, offer: Offer, request: Request) -> dict[str, object]:
    """In scoring, return the equations that the model gives in a person's row, and the columns that it reads."""
    if request.kind == "train":
        request = policy.agree_to_train(settings, request)
    elif request.is_statistic:
        policy.agree_to_describe(settings, request)
    elif request.judged:
        folder = site.job_folder(request.judged)
        policy.agree_to_score(
            settings, request, load_part(folder, party=site.name, job=request.judged, site_key=site.key)
        )
        policy.agree_to_dates(settings, request, dated=bool(study.proposal.years))
        return {"model_folder": str(folder.absolute())}
    if not request.scores:
        policy.agree_to_dates(settings, request, dated=bool(study.proposal.years))
        return {}
    part = load_part(site.job_folder(offer.model_job), party=site.name, job=offer.model_job, site_key=site.key)
    policy.agree_to_score(settings, request, part)
    # A client's part of format 1, or of an open model, may have no plan.
    plan = part.state["model"].get("plan") or {}
    if preparation := part.state["preparation"]:
        columns = len(Preparation.from_state(preparation).needed_columns)
    else:
        columns = plan.get("columns", {}).get(site.name, 2)
    outputs = max(study.proposal.outputs, plan.get("outputs", 1))
    # An open model sends an embedding, a code or the bins, which is as good as the row.
    outputs, by_period = (
        max(outputs, columns) if request.protocol else outputs,
        (part.state.get("events") or {}).get("by_period"),
    )
    return {"outputs": outputs, "columns": columns} | ({"by_period": True} if by_period else {})
