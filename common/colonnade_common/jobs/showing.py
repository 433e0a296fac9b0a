"""What each party may be shown under a proposal, in kind and in bits."""

from collections.abc import Iterator
from typing import Literal, get_args

from colonnade_common.config.base import Settings
from colonnade_common.jobs.request import Request
from colonnade_common.jobs.study import Proposal
from colonnade_common.models.spec import SCORES, TABLE_ONE, UNIT
from colonnade_common.programs.select.spec import KEPT
from colonnade_common.shares.disclosure import Opening, in_words

Role = Literal["server", "client", "helper"]


class Showing(Settings):
    """What one role may be shown. Bits are None where nothing bounds them."""

    kinds: dict[str, float | None]  # in words, each with its most bits in one job
    bits: float | None = None  # over the whole study

    def joined(self, other: "Showing") -> "Showing":
        kinds = self.kinds | {words: _most(bits, self.kinds.get(words, 0)) for words, bits in other.kinds.items()}
        return Showing(kinds=kinds, bits=_most(self.bits, other.bits))


def showing(proposal: Proposal, request: Request) -> dict[Role, Showing]:
    """`request` is the job at hand. The result covers it, and every other job that the proposal names."""
    return {role: Showing(kinds=dict.fromkeys(_kinds(proposal, request, role))) for role in get_args(Role)}


def _kinds(proposal: Proposal, request: Request, role: Role) -> Iterator[str]:
    if request.scores:
        yield from ["the score of each person whom it names"] * (role == "server")
        yield from in_words((opening for opening in request.openings if opening != SCORES), role)
        return
    training = request if request.kind == "train" else proposal.training
    for opening in dict.fromkeys([*(training.openings if training else ()), *[TABLE_ONE] * proposal.describes]):
        if opening != SCORES and (role != "client" or proposal.study.show_owners or not _is_own_figure(opening)):
            yield from (words + _defence(training, opening) for words in in_words([opening], role))
    if role == "client" and proposal.describes:
        yield "with Table 1, the names and sizes of the outcome's classes"


def _is_own_figure(opening: Opening) -> bool:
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
