"""Whether a training job's settings can be met at all, and whether they are those that it began with."""

import hashlib
import json

from colonnade_common.extras import require_extra
from colonnade_common.federation.schema import Federation, require
from colonnade_common.jobs.features import check_training
from colonnade_common.jobs.needs import needed_extras
from colonnade_common.jobs.parties import Member, Outcome


def check_plan(config: Federation) -> None:
    """Refuse, before any data moves, a job that cannot be done."""
    require(config, "server.data", "server.id", "server.label")
    check_training(
        config,
        helped=config.helper_address is not None,
        repeats=config.server.duplicates == "keep",
        linked=bool(config.server.link),
    )
    for extra, purpose in needed_extras(config.server, config.spec, config.protocol).items():
        require_extra(extra, purpose)


def fingerprint(config: Federation) -> str:
    """Return a hash of the settings that a resumed job must share with its beginning.

    Defaults stay out of it, so that a later release with more settings resumes the same job.
    """
    settings = config.model_dump(
        mode="json",
        exclude_defaults=True,
        include={
            "job": set(type(config.job).model_fields) - {"checkpoint_seconds", "purpose", "baseline"},
            config.job.model: True,
            "select": True,
            "privacy": True,
            "server": {"id", "link", "link_features", "exclude", *Outcome.model_fields},
            "clients": {"__all__": set(Member.model_fields)},
        },
    )
    # The name of a step, and the kind of an encoder, count as defaults above.
    parties = [config.server, *(config.clients[name] for name in sorted(config.clients))]
    names: list[str] = [step.step for party in parties for step in party.prepare]
    names += [party.encoder.kind for party in parties if party.encoder.kind != "mlp"]
    return hashlib.sha256(json.dumps([settings, config.groups(), *names], sort_keys=True).encode()).hexdigest()
