"""Whether a job has the protection and the defence that a site asks for. Where in doubt, the site refuses."""

from colonnade_common.config.privacy import USUAL_DELTA
from colonnade_common.errors import PolicyError
from colonnade_common.federation.policy import Policy
from colonnade_common.jobs.request import Request

OPEN_REMEDY = 'set protection = "open" under [job] at the server, and allow_open = true in each client\'s policy'

# Each way of training has one defence for a client's columns, and linear models have none.
_JOBS = {
    "code_epsilon": 'model = "splitnn" and frozen = true',
    "decorrelation": 'model = "splitnn" and frozen = false',
    "bin_epsilon": 'model = "trees"',
}


def applicable_defence(request: Request) -> str | None:
    """Return the key of `ColumnPrivacy` that belongs to this kind of job."""
    protocol = request.spec.open_protocol(frozen=request.frozen)
    return protocol.defence if protocol else None


def check_defences(policy: Policy, request: Request, *, consented: bool = False) -> None:
    """Raise unless the training job `request`, with the site's pins applied, is defended as the site expects.

    `consented` is for a model to which the site agreed before jobs could be sealed.
    """
    has_required = _check_requirements(policy, request)
    defence, protocol = applicable_defence(request), request.spec.open_protocol(frozen=request.frozen)
    if request.protection == "open":
        if not (policy.allow_open or has_required or consented):
            raise PolicyError(
                'refuses an open job. Remove protection = "open" under [job] to run a sealed one, '
                "or ask its site to set allow_open = true in its policy."
            )
        if protocol and protocol.needs_defence and getattr(request.privacy, protocol.defence) is None:
            raise PolicyError(f"refuses this open job without {protocol.defence}.")
    chosen = [key for key in _JOBS if getattr(request.privacy, key) is not None]
    if chosen and defence not in chosen:
        needs = "; ".join(f"{key} needs {_JOBS[key]}" for key in chosen)
        raise PolicyError(
            f"has a defence for its columns that would not act on this job: {needs}. "
            "Change the job, or this client's privacy settings."
        )
    if request.protection == "sealed" and defence == "decorrelation" and request.privacy.decorrelation:
        raise PolicyError(
            f"has decorrelation set, which acts only on an open job; a sealed one shows no embedding. "
            f"Remove it, or {OPEN_REMEDY}."
        )


def _check_requirements(policy: Policy, request: Request) -> bool:
    """Return whether the site requires a defence, which the job then has."""
    privacy = request.privacy
    terms: dict[str, str] = {}
    met: dict[str | None, bool] = {}
    if (limit := policy.max_code_epsilon) is not None:
        terms["code_epsilon"] = f"code_epsilon at most {limit:g}, code_delta at most {USUAL_DELTA:g}"
        met["code_epsilon"] = _at_most(privacy.code_epsilon, limit) and privacy.code_delta <= USUAL_DELTA
    if (limit := policy.min_decorrelation) is not None:
        terms["decorrelation"] = f"decorrelation at least {limit:g}"
        met["decorrelation"] = request.protection == "sealed" or (privacy.decorrelation or 0) >= limit
    if (limit := policy.max_bin_epsilon) is not None:
        terms["bin_epsilon"] = f"bin_epsilon at most {limit:g}"
        met["bin_epsilon"] = _at_most(privacy.bin_epsilon, limit)
    if not terms:
        return False
    defence = applicable_defence(request)
    if not met.get(defence):
        accepted = "; or ".join(f"{term}, with {_JOBS[key]}" for key, term in terms.items())
        raise PolicyError(f"requires a defence for its columns. Set, in this client's privacy table: {accepted}.")
    if request.select and defence != "decorrelation":
        raise PolicyError(f"requires {defence}, and selection would use its columns without noise. Remove [select].")
    return True


def _at_most(epsilon: float | None, limit: float) -> bool:
    return epsilon is not None and epsilon <= limit
