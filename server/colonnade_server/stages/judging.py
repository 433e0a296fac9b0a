"""From what a sealed evaluation opens to a threshold and metrics."""

from dataclasses import replace

from colonnade_common.arrays import Floats
from colonnade_common.models.program import Labels
from colonnade_common.programs import evaluate as evaluation
from colonnade_server.histogram import Histogram
from colonnade_server.losses import probabilities
from colonnade_server.metrics import HALF, Metrics, Threshold, measure, measure_counts
from colonnade_server.training import Evaluation, Training


def judged(training: Training, found: evaluation.Evaluation, labels: Labels) -> Evaluation:
    task, true, threshold = (
        training.division.task,
        training.division.labels,
        choose_threshold(training, found.validation, labels.shift),
    )

    def counted(counts: evaluation.Counts, truth: Floats, chosen: Threshold | None = None) -> Metrics:
        return measure_counts(task, truth, replace(counts, squared_error=counts.squared_error * labels.unit**2), chosen)

    scores = None if found.margins is None else probabilities(task, found.margins * labels.unit + labels.offset)
    test = counted(found.test, true.test) if found.test else None
    test = test if scores is None else measure(task, true.test, scores, threshold)
    validation = (
        counted(found.validation, true.validation, threshold if training.rule else None) if found.validation else None
    )
    names = map(training.group_name, training.groups)
    without = {name: counted(counts, true.test) for name, counts in zip(names, found.without, strict=False)}
    return Evaluation(scores, test, validation, without, threshold, found.test)


def choose_threshold(training: Training, validated: evaluation.Counts | None, shift: Floats | float) -> Threshold:
    if training.rule and validated and (histogram := Histogram.of_counts(validated)):
        return histogram.choose(training.rule)
    if training.threshold or isinstance(shift, int | float):
        return training.threshold or HALF
    # Where the weighted model's own margin is 0.
    cuts: list[float] = probabilities(training.division.task, shift[None])[0].tolist()
    return cuts[0] if training.division.task == "binary" else cuts
