"""What a party's settings let the others learn, in plain words. docs/security.md has the full account."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from colonnade.checks.findings import Finding
from colonnade_client.site.policy import agree_to_train
from colonnade_common.config.links import SERVER
from colonnade_common.config.privacy import MAX_EPSILON
from colonnade_common.data.tables.cells import quote_some
from colonnade_common.errors import PolicyError
from colonnade_common.federation.parties import ClientSettings
from colonnade_common.federation.schema import Federation
from colonnade_common.jobs.parties import PINNABLE
from colonnade_common.jobs.request import Request
from colonnade_common.jobs.settings import Protection
from colonnade_common.jobs.showing import is_own_figure
from colonnade_common.jobs.study import today
from colonnade_common.models import SPECS
from colonnade_common.models.spec import TABLE_ONE, Spec
from colonnade_common.open.registry import PROTOCOLS, ColumnDefences, OpenProtocol
from colonnade_common.programs.select import spec as selection
from colonnade_common.shares.disclosure import RARE_ROWS, Opening, in_words

_HELPER = "The helper learns counts of rows and columns, settings, and each decision to stop or go on."
_LINKAGE = "In linking, the helper sees how the fields of two unnamed rows compare if they share a key, but no value."


def check_policy(config: Federation, party: str) -> Iterator[Finding]:
    policy = config.clients[party].policy
    if policy.expires and policy.expires < today():
        yield Finding("warning", f"the policy of {party} ended on {policy.expires}, so it refuses every job.")


def at_client(config: Federation, party: str, helped: bool) -> Iterator[str]:
    site = config.clients[party]
    policy, asks = site.policy, site.policy.approve == "ask"
    yield (
        "Nothing runs until this site approves its study, nor any scoring until it approves the model."
        if asks
        else 'With approve = "all", every job runs unasked, with no lock and no limit on bits or IDs, and opens its '
        "test rows' scores. The promise does not hold here: the server can find everyone in this table, and copy it."
    )
    yield f"Never sent: {'column names, ' * (not policy.publish)}raw rows, and IDs that the server does not hold."
    yield (
        "The server is shown this site's column names, effects and gains, and its rows of Table 1 "
        f"with no cell under {max(policy.rare_rows, RARE_ROWS)} people."
        if policy.publish
        else "This site's effects, gains and rows of Table 1 stay here."
    )
    if asks:
        yield f"A study may show the other parties {policy.max_bits_per_row:g} bits for each person in its cohort."
    if site.exclude:
        yield f"Kept out of every job: {quote_some(site.exclude)}."
    yield "The server learns how many columns this site has, and which of its own IDs this site holds."
    yield "Only where a study shows the cohort, other clients learn that this site holds the people in it."
    if helped:
        yield _HELPER + " In league with the server, it learns the columns."
    if site.link:
        yield _LINKAGE
        yield "By its own choice of rows, the server can test guesses of a person's fields of `link`."
    sealed = {spec.name: helped and _agreed(site, spec, "sealed", _protocols(spec)) for spec in SPECS.values()}
    for spec in SPECS.values():
        title = f"Sealed {spec.plural.lower()}"
        yield (
            f"{title} show the server only {_listed(spec.opens, SERVER)}."
            if sealed[spec.name]
            else f"{title} are refused."
        )
    if helped and any(_agreed(site, spec, "sealed", _protocols(spec), select=True) for spec in SPECS.values()):
        yield f"Feature selection shows the server only {_listed(selection.OPENS, SERVER)}."
    else:
        yield "Feature selection is refused."
    widths = False
    for spec in SPECS.values():
        for protocol in _protocols(spec):
            if request := _agreed(site, spec, "open", [protocol]):
                yield f"{protocol.title} show the server {protocol.opens[0].words}.{_limited_by(request, protocol)}"
                widths = widths or spec.uses_encoders
            else:
                yield f"{protocol.title} {_refused(site, spec, protocol)}."
    if widths:
        yield f"An embedding or a code has up to {policy.max_width:,} numbers."
    if site.relay and policy.relay_with:
        yield f"This site's fitted steps and encoder are handed to {', '.join(policy.relay_with)}."
    share = f", or if this site holds under {100 * policy.min_match:g}% of the server's list" * asks
    yield f"Training is refused on fewer than {policy.min_rows:,} rows{share}."
    yield (
        f"Online, one person may be scored {policy.max_scores_per_id:,} times a day."
        if policy.max_scores_per_id
        else "Online scoring is refused."
    )
    texts = f"one of the texts {quote_some(sorted(set(policy.reasons.values())))}, or " if policy.reasons else ""
    yield (
        f"A score may have {policy.max_reasons} reasons, in which a column shows as {texts}this site's name. "
        "With many scores of one person, they let the server measure each column's effect."
        if policy.max_reasons
        else "Reasons for scores are refused."
    )
    yield f"Every job after {policy.expires} is refused." if policy.expires else "The policy has no end date."


def at_server(config: Federation, helped: bool) -> Iterator[str]:
    yield "Never sent: column names but the outcome's, raw rows, the seed, and IDs that a client does not hold."
    yield (
        "Each client learns which of its people are in the cohort."
        if config.study.show_cohort or config.protocol
        else "A client learns how many rows the cohort has, but not which of its people are in it."
    )
    openings = (config.protocol or config.spec).opens
    openings = tuple(dict.fromkeys((*openings, *(selection.OPENS if config.select else ()))))
    openings = tuple(opening for opening in openings if config.study.show_owners or not is_own_figure(opening))
    if not in_words(openings, "client"):
        yield "Nothing returns to the clients, so training tells them nothing about the labels."
    else:
        only = "only " if config.protection == "sealed" else ""
        yield f"This job is {config.protection}. Each client learns {only}{_listed(openings, 'client')}."
    if helped and config.study.show_owners:
        yield f"`describe` tells each client the classes' names, and {TABLE_ONE.words}."
    if config.study.show_owners or config.select:
        yield (
            "The server's limit on bits is lifted, so the clients' own figures can give the labels away."
            if config.bits_per_row is None
            else f"A study's figures may show the clients {config.bits_per_row:g} bits for each person in its cohort."
        )
    if config.privacy.gradient_noise:
        yield "gradient_noise makes the gradients harder to read, without a guarantee."
    if epsilon := config.privacy.label_epsilon:
        yield f"The labels behind all of this are first randomised, with ε = {epsilon:g} for each row."
    if helped:
        yield _HELPER + " In league with a client, it learns the labels."
    if config.server.link:
        yield _LINKAGE


def _listed(openings: Iterable[Opening], party: str) -> str:
    """At a client, "its own columns" would pass for that client's."""
    listed = "; ".join(in_words(openings, party))
    return listed.replace("its own", "the server's own") if party == SERVER else listed


def _refused(site: ClientSettings, spec: Spec, protocol: OpenProtocol) -> str:
    """A site agreed to the models of release 0.1.0 before jobs could be sealed."""
    consenting = site.model_copy(update={"policy": site.policy.model_copy(update={"allow_open": True})})
    if not _agreed(consenting, spec, "open", [protocol]):
        return "are refused"
    once = ", once approved" * (site.policy.approve == "ask")
    shows = f"and shows the server {protocol.opens[0].words}"
    return f"cannot be trained here. One that release 0.1.0 trained still scores here{once}, {shows}"


def _protocols(spec: Spec) -> list[OpenProtocol]:
    return [protocol for protocol in PROTOCOLS if protocol.model == spec.name]


def _agreed(
    site: ClientSettings, spec: Spec, protection: Protection, protocols: Sequence[OpenProtocol], *, select: bool = False
) -> Request | None:
    """Return the least defended job of this kind that the site accepts. The client's own rules decide."""
    policy = site.policy
    site = site.model_copy(update={"policy": policy.model_copy(update={"expires": None})})
    weakest = {
        "code_epsilon": policy.max_code_epsilon,
        "decorrelation": policy.min_decorrelation if protection == "open" else None,
        "bin_epsilon": policy.max_bin_epsilon or (MAX_EPSILON if protection == "open" else None),
    }
    for frozen, defence in [(protocol.frozen, protocol.defence) for protocol in protocols] or [(False, "")]:
        privacy = ColumnDefences().model_copy(update={defence: weakest[defence]} if defence else {})
        request = Request(
            kind="train",
            model=spec.name,
            protection=protection,
            frozen=frozen,
            select=select,
            privacy=privacy,
            unset=list(PINNABLE),
        )
        with suppress(PolicyError):
            return agree_to_train(site, request)
    return None


def _limited_by(request: Request, protocol: OpenProtocol) -> str:
    if (value := getattr(request.privacy, protocol.defence)) is None:
        return ""
    if protocol.defence.endswith("epsilon"):
        return f" Its {protocol.defence} is at most {value:g}, and the ε of separate training jobs add up."
    return f" Its {protocol.defence} makes that harder, without a guarantee."
