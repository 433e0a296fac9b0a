"""Whether a job has the protection and the defence that a site asks for. Where in doubt, the site refuses."""

from colonnade_common.config.privacy import USUAL_DELTA
from colonnade_common.errors import PolicyError
from colonnade_common.federation.policy import Policy
from colonnade_common.jobs.combinations import DEFENDED_JOBS
from colonnade_common.jobs.request import Request
from colonnade_common.open.registry import protocol_for


def check_defences(policy: Policy, request: Request, *, consented: bool = False) -> None:
    """Raise unless the training job `request`, with the site's pins applied, is defended as the site expects.

    `consented` is for a model to which the site agreed before jobs could be sealed.
    """
    has_required = _check_requirements(policy, request)
    if protocol := request.protocol:
        if not (policy.allow_open or has_required or consented):
            raise PolicyError(
                'refuses an open job. Remove protection = "open" under [job] to run a sealed one, '
                "or ask its site to set allow_open = true in its policy."
            )
        if protocol.needs_defence and getattr(request.privacy, protocol.defence) is None:
            raise PolicyError(f"refuses this open job without {protocol.defence}.")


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
        met["decorrelation"] = not request.protocol or (privacy.decorrelation or 0) >= limit
    if (limit := policy.max_bin_epsilon) is not None:
        terms["bin_epsilon"] = f"bin_epsilon at most {limit:g}"
        met["bin_epsilon"] = _at_most(privacy.bin_epsilon, limit)
    if not terms:
        return False
    # Each way of training has one defence for a client's columns, and linear models have none.
    protocol = protocol_for(request.model, frozen=request.frozen)
    defence = protocol.defence if protocol else None
    if not met.get(defence):
        accepted = "; or ".join(f"{term}, with {DEFENDED_JOBS[key]}" for key, term in terms.items())
        raise PolicyError(f"requires a defence for its columns. Set, in this client's privacy table: {accepted}.")
    if request.select and defence != "decorrelation":
        raise PolicyError(f"requires {defence}, and selection would use its columns without noise. Remove [select].")
    return True


def _at_most(epsilon: float | None, limit: float) -> bool:
    return epsilon is not None and epsilon <= limit
