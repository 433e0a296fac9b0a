"""The rows by which a run was judged, in the order in which people should read their metrics."""

from dataclasses import dataclass, field
from typing import Any

from colonnade.report import wording
from colonnade_common.tasks.task import Metrics


@dataclass(frozen=True)
class Judgement:
    name: str
    values: Metrics
    spread: dict[str, str] = field(default_factory=dict)  # by metric, in words

    @property
    def main(self) -> dict[str, str]:
        """The names of the metrics that a short table shows, the headline first."""
        return {key: wording.METRICS[key] for key in wording.MAIN_METRICS if self.values.get(key) is not None}


def judgements(summary: dict[str, Any]) -> list[Judgement]:
    """Settings are chosen by the first two kinds, so that the test rows stay a fair test."""
    found = []
    if folds := summary.get("cross_validation"):
        deviations = {key: f"± {wording.score(value)}" for key, value in folds["deviation"].items() if value}
        found.append(Judgement("Cross-validated", folds["mean"], deviations))
    if summary["validation"]:
        found.append(Judgement("Validation", summary["validation"]))
    if summary["test"]:
        intervals = summary.get("intervals", {}).items()
        spread = {key: f"95%: {' to '.join(map(wording.score, ends))}" for key, ends in intervals}
        found.append(Judgement("Test", summary["test"], spread))
    return found
