"""What a model predicts. One class for each task has its link, loss, gradient, curvature, prior and metrics.

Code elsewhere asks that class, and never compares against a task's name.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from colonnade_common.tasks.task import Task

TaskName = Literal["binary", "multiclass", "multilabel", "regression", "poisson", "gamma", "tweedie", "survival"]
_CLASSES: dict[TaskName, str] = {
    "binary": "classes.Binary",
    "multiclass": "classes.Multiclass",
    "multilabel": "classes.Multilabel",
    "regression": "regression.Regression",
    "poisson": "rates.Poisson",
    "gamma": "rates.Gamma",
    "tweedie": "rates.Tweedie",
    "survival": "survival.Survival",
}


def task_named(name: str, settings: object = None) -> "Task":
    """`settings` has any keys of [job] that the task takes. It loads on demand, since it needs the engine."""
    if name not in _CLASSES:
        raise ValueError(f'There is no task "{name}".')
    module, kind = _CLASSES[name].split(".")
    task: type[Task] = getattr(import_module(f"{__name__}.{module}"), kind)
    return task(**{key: getattr(settings, key) for key in task.job_keys() if hasattr(settings, key)})
