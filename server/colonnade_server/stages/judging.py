"""From what a sealed evaluation opens to a threshold and metrics."""

from colonnade_common.arrays import Floats
from colonnade_common.models.context import Labels
from colonnade_common.programs import evaluate
from colonnade_common.tasks.histogram import Histogram
from colonnade_common.tasks.tally import Counts
from colonnade_common.tasks.task import HALF, Threshold
from colonnade_server.training import Evaluation, Training


def judged(training: Training, found: evaluate.Evaluation, labels: Labels) -> Evaluation:
    task, true, threshold = (
        training.division.task,
        training.division.labels,
        choose_threshold(training, found.validation, labels.shift),
    )
    scores = None if found.margins is None else task.predict(found.margins * labels.coding.unit + labels.offset)
    test = task.measure_counts(true.test, found.test) if found.test else None
    test = test if scores is None else task.measure(true.test, scores, threshold)
    validation = (
        task.measure_counts(true.validation, found.validation, threshold if training.rule else None)
        if found.validation
        else None
    )
    names = map(training.group_name, training.groups)
    without = {name: task.measure_counts(true.test, counts) for name, counts in zip(names, found.without, strict=False)}
    return Evaluation(scores, test, validation, without, threshold, found.test)


def choose_threshold(training: Training, validated: Counts | None, shift: Floats | float) -> Threshold:
    if training.rule and validated and (histogram := Histogram.of_counts(validated)):
        return histogram.choose(training.rule)
    if training.threshold or isinstance(shift, int | float):
        return training.threshold or HALF
    # Where the weighted model's own margin is 0.
    thresholds: list[float] = training.division.task.predict(shift[None])[0].tolist()
    return thresholds[0] if training.division.task.has_threshold else thresholds
