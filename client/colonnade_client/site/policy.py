"""The site's rules, applied to what the server asks."""

from colonnade_common.data.expressions import column_of
from colonnade_common.errors import ConfigError, PeerError, PolicyError
from colonnade_common.extras import require_extra
from colonnade_common.federation.parties import ClientSettings
from colonnade_common.federation.policy import Policy
from colonnade_common.federation.requirements import check_defences
from colonnade_common.jobs.features import check_at_site
from colonnade_common.jobs.needs import needed_extras
from colonnade_common.jobs.parties import PINNABLE
from colonnade_common.jobs.request import Request
from colonnade_common.jobs.study import today
from colonnade_common.models.parts import ModelPart
from colonnade_common.models.plan import Forecast, size_in_words


def agree_to_train(site: ClientSettings, request: Request) -> Request:
    """Return the request with the site's pinned settings, or refuse it."""
    pins = {key: getattr(site, key) for key in PINNABLE if key in site.model_fields_set}
    for key, value in pins.items():
        if key not in request.unset and getattr(request, key) != value:
            raise PolicyError(f"refuses the job: its site has pinned `{key}`. Ask for the same, or leave `{key}` out.")
    request = request.model_copy(update=pins)
    check_use(site.policy, request)
    if request.relay is not None and request.relay != site.relay:
        raise PolicyError("refuses the job: its site has not joined that relay group. It must set the same `relay`.")
    check_at_site(
        request, signals=site.signal is not None, publishes=site.policy.publish, monotone=any(site.monotone.values())
    )
    try:
        for extra, purpose in needed_extras(request, request.spec, request.protocol, site.signal).items():
            require_extra(extra, purpose)
    except ConfigError as lack:
        raise PolicyError(f"refuses the job: {lack}", public=f"refuses the job: {lack.public}") from None
    return request


def agree_to_dates(site: ClientSettings, request: Request, *, dated: bool) -> None:
    """Events are summarised as of the server's dates, if its rows are `dated`, and otherwise as of a fixed day."""
    if site.when and not (dated or site.before):
        raise PolicyError(
            "holds events, and one from after the outcome would leak it. Name the column of each row's date in `as_of` "
            "under [server], or ask its site to set `before` to a day that precedes every outcome."
        )
    if site.when and dated:
        check_at_site(request, periods=True)


def agree_to_score(site: ClientSettings, request: Request, part: ModelPart) -> Request:
    """Return the request with what training settled, or refuse it."""
    if part.model != request.model or part.state["protection"] not in (None, request.protection):
        raise PeerError("the server asks for another model than the one that was trained in that job.")
    training = Request.model_validate({**part.state["request"], "protection": request.protection})
    check_use(site.policy, training, consented=part.format == 1)
    if request.kind == "serve" and not site.policy.max_scores_per_id:
        raise PolicyError("refuses to score online: its policy's max_scores_per_id is 0.")
    if request.reasons > site.policy.max_reasons:
        raise PolicyError(
            f"refuses to give {request.reasons} reasons: its policy's max_reasons is {site.policy.max_reasons}."
        )
    request = request.model_copy(update={key: getattr(training, key) for key in ("frozen", "optional", "relay")})
    # Marking a column audit_only is the site's consent to such groups.
    is_named = site.policy.publish or {column_of(name, part.party) for name in request.asked.names} <= {
        *site.audit_only
    }
    check_at_site(
        request, noise=bool(training.privacy.bin_epsilon or training.privacy.code_epsilon), publishes=is_named
    )
    return request


def check_use(policy: Policy, training: Request, *, consented: bool = False) -> None:
    """Refuse to train such a model, or to score with one."""
    check_expiry(policy)
    if training.model not in policy.models:
        allowed = ", ".join(policy.models) or "none"
        raise PolicyError(f'refuses model = "{training.model}": its policy\'s models are {allowed}.')
    check_defences(policy, training, consented=consented)


def agree_to_describe(site: ClientSettings, request: Request) -> None:
    check_expiry(site.policy)
    if not site.policy.models:
        raise PolicyError("refuses the job: its policy's models are none.")
    noise = (
        site.policy.max_code_epsilon,
        site.policy.max_bin_epsilon,
        site.privacy.code_epsilon,
        site.privacy.bin_epsilon,
    )
    check_at_site(request, noise=any(noise), publishes=site.policy.publish)


def check_expiry(policy: Policy) -> None:
    if policy.expires and today() > policy.expires:
        raise PolicyError(f"refuses the job: its policy expired on {policy.expires}. Its site must renew `expires`.")


def check_forecast(policy: Policy, forecast: Forecast) -> None:
    limits = {
        "max_memory_gb": ("of memory", forecast.memory),
        "max_disk_gb": ("of disk", forecast.disk),
        "max_traffic_gb": ("on its link", forecast.traffic),
    }
    for key, (what, size) in limits.items():
        if size > 1e9 * getattr(policy, key):
            raise PolicyError(
                f"refuses the job, which would take about {size_in_words(size)} {what}: its policy's {key} is "
                f"{getattr(policy, key):g}. Make the model smaller, or ask its site to raise that."
            )


def check_traffic(policy: Policy, size: int) -> None:
    if size > 1e9 * policy.max_traffic_gb:
        raise PolicyError(
            f"stopped the job, which has reached {size_in_words(size)} on its links: its policy's max_traffic_gb is "
            f"{policy.max_traffic_gb:g}. Make the model smaller, or ask its site to raise that."
        )


def check_training_rows(policy: Policy, rows: int) -> None:
    if rows < policy.min_rows:
        raise PolicyError(f"refuses to train on {rows:,} rows: its policy's min_rows is {policy.min_rows:,}.")


def check_effective_rows(policy: Policy, rows: int) -> None:
    if rows < policy.min_rows:
        raise PolicyError(
            f"refuses to train on rows whose weights make them worth {rows:,}: "
            f"its policy's min_rows is {policy.min_rows:,}."
        )
