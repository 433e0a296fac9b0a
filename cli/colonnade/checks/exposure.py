"""What a party's settings let the others learn, in plain words. docs/security.md has the measurements behind them."""

import datetime
from collections.abc import Iterator

from colonnade.checks.findings import Finding
from colonnade_client.site.policy import agree_to_train
from colonnade_common.config.federation import Federation
from colonnade_common.config.job import ModelName
from colonnade_common.config.parties import ClientSettings
from colonnade_common.config.privacy import ColumnPrivacy
from colonnade_common.config.request import PINNABLE, Request
from colonnade_common.data.tables.cells import quote_some
from colonnade_common.errors import PolicyError

# Each way of training: its model, and whether it is frozen.
_WAYS: dict[str, tuple[ModelName, bool]] = {
    "Split networks": ("splitnn", False),
    "Frozen split networks": ("splitnn", True),
    "Linear models": ("linear", False),
    "Trees": ("trees", False),
}


def check_policy(config: Federation, party: str) -> Iterator[Finding]:
    policy = config.clients[party].policy
    if policy.expires and policy.expires < datetime.datetime.now(datetime.UTC).date():
        yield Finding("warning", f"the policy of {party} ended on {policy.expires}, so it refuses every job.")


def at_client(config: Federation, party: str, helped: bool) -> Iterator[str]:
    site = config.clients[party]
    policy = site.policy
    yield "Never sent: column names, raw rows, and IDs that the server does not hold."
    if site.exclude:
        yield f"Kept out of every job: {quote_some(site.exclude)}."
    yield "The server learns how many columns this site has, and which of its own IDs this site holds."
    yield "Any other client in a job learns that this site holds the people whom all parties share."
    if helped:
        yield "The helper learns counts of rows and columns. In league with the server, it learns the columns."
    if helped and any(_agreed(site, way, select=True) for way in _WAYS):
        yield (
            "Feature selection shows the server each column's mean in each class. Its correlations with other columns "
            f"are shown up to {policy.max_disclosure * 100:g} equations a column for every 100 training rows, summed "
            "over jobs." + (" Above 5, sparse columns may be solved exactly." if policy.max_disclosure > 0.05 else "")
        )
    else:
        yield "Feature selection is refused."
    for way, (model, _) in _WAYS.items():
        request = _agreed(site, way, select=False) if helped or model == "splitnn" else None
        yield f"{way} show the server {_shown_by(request, site)}" if request else f"{way} are refused."
    if site.relay and policy.relay_with:
        yield f"This site's trained encoder is handed to {', '.join(policy.relay_with)}."
    yield f"Training is refused when fewer than {policy.min_rows:,} rows are shared."
    most = "any number of" if policy.max_predict_rows is None else f"up to {policy.max_predict_rows:,}"
    if site.predict_data:
        yield f"Each scoring job shows the server this site's part of the prediction for {most} rows."
    yield f"Every job after {policy.expires} is refused." if policy.expires else "This permission has no end date."


def at_server(config: Federation, helped: bool) -> Iterator[str]:
    yield "Never sent: column names, raw rows, the seed, and IDs that a client does not hold."
    yield "Each client learns which of its IDs are shared, and which of those are training, validation or test rows."
    if config.select:
        yield "From feature selection, each client learns which of its columns stay."
    if config.job.model == "trees":
        yield "Each client learns which of its splits the trees use."
    elif config.job.model == "linear":
        yield (
            "Each client learns its own gradient. That can give it every label when there are at most ten rows "
            "to each of its columns, or when positives are rare."
        )
    elif config.splitnn.frozen:
        yield "No gradient returns to the clients, so training tells them nothing about the labels."
    else:
        noise = " gradient_noise makes that harder, without a guarantee." if config.privacy.gradient_noise else ""
        yield f"Each client gets a gradient for every training row, which gives the labels away.{noise}"
    if epsilon := config.privacy.label_epsilon:
        yield f"The labels behind all of this are first randomised, with ε = {epsilon:g} for each row."
    if helped:
        yield "The helper learns counts of rows and columns. In league with a client, it learns the labels."


def _agreed(site: ClientSettings, way: str, *, select: bool) -> Request | None:
    """Return the least defended job of this kind that the site accepts. The client's own rules decide."""
    policy, (model, frozen) = site.policy, _WAYS[way]
    weakest = ColumnPrivacy.model_construct(
        code_epsilon=policy.max_code_epsilon, decorrelation=policy.min_decorrelation, bin_epsilon=policy.max_bin_epsilon
    )
    request = Request(kind="train", model=model, frozen=frozen, select=select, privacy=weakest, unset=list(PINNABLE))
    try:
        return agree_to_train(site.model_copy(update={"policy": policy.model_copy(update={"expires": None})}), request)
    except PolicyError:
        return None


def _shown_by(request: Request, site: ClientSettings) -> str:
    privacy = request.privacy
    if request.model == "linear":
        return "this site's part of each row's score. Assume that it learns yes/no columns exactly, but no names."
    if request.model == "trees":
        if privacy.bin_epsilon:
            return f"every cell's bin, randomised with ε at most {privacy.bin_epsilon:g} for each cell in each job."
        return "histograms. Assume that it learns every row's bin in every column, without the names or the bin edges."
    codes = f"up to {site.policy.max_width} numbers for each row"
    if request.frozen and privacy.code_epsilon:
        return f"{codes}, with noise for ε at most {privacy.code_epsilon:g} for each row in each job."
    harder = " Decorrelation makes that harder, without a guarantee." * bool(
        privacy.decorrelation and not request.frozen
    )
    return f"{codes}, from which columns can be partly rebuilt.{harder}"
