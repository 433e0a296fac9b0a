"""From what a sealed evaluation opens to the server's record of it."""

from colonnade_common.arrays import Floats
from colonnade_common.models.context import Labels
from colonnade_common.programs import evaluate
from colonnade_common.tasks.task import HALF, Threshold
from colonnade_server.training import Evaluation, Training


def judged(training: Training, found: evaluate.Evaluation, labels: Labels) -> Evaluation:
    task, names = (
        training.division.task,
        {f"without {group[0]}": training.group_name(group) for group in training.groups},
    )
    return Evaluation(
        None if found.margins is None else task.predict(found.margins * labels.coding.unit + labels.offset),
        {part: own for part, own in found.findings.items() if part not in names},
        {names[part]: own for part, own in found.findings.items() if part in names},
        found.threshold or labels.threshold,
        None if found.kept is None else (found.kept, evaluate.truth_of(task, labels, "test")),
    )


def default_threshold(training: Training, shift: Floats | float) -> Threshold:
    if training.threshold or isinstance(shift, int | float):
        return training.threshold or HALF
    # Where the weighted model's own margin is 0.
    thresholds: list[float] = training.division.task.predict(shift[None])[0].tolist()
    return thresholds[0] if training.division.task.has_threshold else thresholds
