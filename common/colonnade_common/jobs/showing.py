"""What each party may be shown under a proposal, in kind and in bits."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, get_args

from colonnade_common.config.base import Settings
from colonnade_common.jobs.account import AT_CLIENT
from colonnade_common.jobs.request import Request
from colonnade_common.jobs.study import Proposal
from colonnade_common.models.spec import SCORES, UNIT
from colonnade_common.programs.select.spec import KEPT, MOST_DECISIONS
from colonnade_common.programs.statistics import STATISTICS
from colonnade_common.shares.disclosure import Opening, in_words

Role = Literal["server", "client", "helper"]


@dataclass(frozen=True)
class SiteRules:
    """What a site's policy adds to a proposal."""

    bits_per_row: float = AT_CLIENT
    publishes: bool = False


USUAL = SiteRules()


class Showing(Settings):
    """What one role may be shown."""

    kinds: list[str]  # in words
    bits: float | None = None  # over the whole study, beside decisions; None where nothing bounds them

    def joined(self, other: "Showing") -> "Showing":
        return Showing(kinds=list(dict.fromkeys([*self.kinds, *other.kinds])), bits=_most(self.bits, other.bits))


def showing(proposal: Proposal, request: Request, site: SiteRules) -> dict[Role, Showing]:
    """`request` is the job at hand. The result covers it, and every other job that the proposal names."""
    kinds = {role: list(dict.fromkeys(_kinds(proposal, request, role))) for role in get_args(Role)}
    training = request if request.kind == "train" else proposal.training
    if site.publishes and not (request.scores or request.judged):
        kinds["server"].append("those same figures of this site's columns, by name, since this site publishes them")
    bits: dict[Role, float | None] = dict.fromkeys(kinds)
    if not (request.scores or (training and training.protocol)):
        bits["server"] = site.bits_per_row * proposal.rows
        if not (proposal.study.show_owners or (training and training.select)):
            bits["client"] = 0
        elif proposal.bits_per_row is not None:
            bits["client"] = proposal.bits_per_row * proposal.rows
    return {role: Showing(kinds=kinds[role], bits=bits[role]) for role in kinds}


def most_decisions(jobs: int, training: Request | None) -> int:
    """Return the bits of all fits' decisions, up to a power of ten, so that few changes need a revision."""
    if not training:
        return jobs  # whether Table 1's condition chooses enough people
    each = training.model_settings.most_decisions(patient=training.patient) + 32 * training.patient
    each = each * (not training.protocol) + MOST_DECISIONS * training.select
    return int(10 ** len(str(jobs * (1 + training.rehearsals) * each - 1))) if each else jobs


def _kinds(proposal: Proposal, request: Request, role: Role) -> Iterator[str]:
    if role == "server" and (request.scores or request.judged):
        yield "one flag from each client: whether its columns have shifted since training"
    if request.judged:
        yield from in_words(request.openings, role)
        return
    if request.scores:
        yield from ["the score of each person whom it names"] * (role == "server")
        yield from in_words((opening for opening in request.openings if opening != SCORES), role)
        return
    training = request if request.kind == "train" else proposal.training
    for opening in dict.fromkeys(
        [*(training.openings if training else ()), *STATISTICS["describe"].opens * proposal.describes]
    ):
        if opening != SCORES and (role != "client" or proposal.study.show_owners or not is_own_figure(opening)):
            yield from (words + _defence(training, opening) for words in in_words([opening], role))
    if role == "client" and proposal.describes and proposal.study.show_owners:
        yield "with Table 1, the names of the outcome's classes"


def is_own_figure(opening: Opening) -> bool:
    return opening == UNIT or (opening.to == "owner" and opening != KEPT)


def _defence(training: Request | None, opening: Opening) -> str:
    """An open job with another defence, or with none, shows something else."""
    if not (training and (protocol := training.protocol) and opening == protocol.opens[0]):
        return ""
    if (value := getattr(training.privacy, protocol.defence)) is None:
        return ""
    delta = f" and code_delta = {training.privacy.code_delta:g}" * (protocol.defence == "code_epsilon")
    return f" (with {protocol.defence} = {value:g}{delta})"


def _most(one: float | None, other: float | None) -> float | None:
    return None if one is None or other is None else max(one, other)
