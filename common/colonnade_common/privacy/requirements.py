"""Whether a job has the defence that a site asks for. Where in doubt, the site refuses."""

from colonnade_common.config.policy import Policy
from colonnade_common.config.privacy import USUAL_DELTA
from colonnade_common.config.request import Request
from colonnade_common.errors import PolicyError

# Each way of training has one defence for a client's columns, and linear models have none.
_JOBS = {
    "code_epsilon": 'model = "splitnn" and frozen = true',
    "decorrelation": 'model = "splitnn" and frozen = false',
    "bin_epsilon": 'model = "trees"',
}


def applicable_defence(request: Request) -> str | None:
    """Return the key of `ColumnPrivacy` that acts on this kind of job."""
    if request.model == "splitnn":
        return "code_epsilon" if request.frozen else "decorrelation"
    return "bin_epsilon" if request.model == "trees" else None


def check_defences(policy: Policy, request: Request) -> None:
    """Raise unless the training job `request`, with the site's pins applied, is defended as the site expects."""
    _check_requirements(policy, request)
    chosen = [key for key in _JOBS if getattr(request.privacy, key) is not None]
    if chosen and applicable_defence(request) not in chosen:
        needs = "; ".join(f"{key} needs {_JOBS[key]}" for key in chosen)
        raise PolicyError(
            f"has a defence for its columns that would not act on this job: {needs}. "
            "Change the job, or this client's privacy settings."
        )


def _check_requirements(policy: Policy, request: Request) -> None:
    privacy = request.privacy
    terms: dict[str, str] = {}
    met: dict[str | None, bool] = {}
    if (limit := policy.max_code_epsilon) is not None:
        terms["code_epsilon"] = f"code_epsilon at most {limit:g}, code_delta at most {USUAL_DELTA:g}"
        met["code_epsilon"] = _at_most(privacy.code_epsilon, limit) and privacy.code_delta <= USUAL_DELTA
    if (limit := policy.min_decorrelation) is not None:
        terms["decorrelation"] = f"decorrelation at least {limit:g}"
        met["decorrelation"] = (privacy.decorrelation or 0) >= limit
    if (limit := policy.max_bin_epsilon) is not None:
        terms["bin_epsilon"] = f"bin_epsilon at most {limit:g}"
        met["bin_epsilon"] = _at_most(privacy.bin_epsilon, limit)
    if not terms:
        return
    defence = applicable_defence(request)
    if not met.get(defence):
        accepted = "; or ".join(f"{term}, with {_JOBS[key]}" for key, term in terms.items())
        raise PolicyError(f"requires a defence for its columns. Set, in this client's privacy table: {accepted}.")
    if request.select and defence != "decorrelation":
        raise PolicyError(
            f"requires {defence}, and selection would open statistics of its columns without noise. Remove [select]."
        )


def _at_most(epsilon: float | None, limit: float) -> bool:
    return epsilon is not None and epsilon <= limit
