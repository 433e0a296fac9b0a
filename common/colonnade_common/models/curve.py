"""The losses of a fit's steps. They stay on shares, where `patience` is decided, and a few are opened at the end."""

import math

import numpy as np

from colonnade_common.arrays import Floats, Indices
from colonnade_common.config.links import SERVER
from colonnade_common.models.context import Curve, Fitting
from colonnade_common.models.plan import FitPlan
from colonnade_common.models.spec import LOSS, MOST_LOSSES, STOP
from colonnade_common.numeric.comparisons import negative, rounded
from colonnade_common.numeric.grids import Digits
from colonnade_common.numeric.products import where
from colonnade_common.numeric.room import bits_left
from colonnade_common.shares.disclosure import Shown
from colonnade_common.shares.ring import ceil_log2
from colonnade_common.shares.values import Bits, Shared, concatenate

PARTS = "train", "validation"
KEPT = *(f"{part} losses" for part in PARTS), "least loss", "best step"  # in a checkpoint, beside the model's shares
VALIDATION_CLAMPED = (
    "The learning curve has no validation loss, since a validation row's label is far beyond those of the training "
    "rows. Check the labels for outliers."
)
_ROW_LOSS = 2.0**10  # of coded labels


async def record_losses(
    context: Fitting, train: Shared, validation: Shared | None, *, offset: float = 0
) -> Bits | None:
    """Keep the sums of a step's losses, whose means lack `offset`. Under `patience`, return if it is the best."""
    engine, kept = context.engine, context.progress.losses
    context.progress.offset = offset
    for name, loss in zip(KEPT, (train, validation), strict=False):
        if loss:
            kept[name] = concatenate([kept[name], loss]) if name in kept else loss
    if not (context.plan.patience and validation):
        return None
    if (step := len(kept["train losses"])) == 1:
        kept |= {"least loss": validation, "best step": engine.constant([1])}
        return engine.constant_bits(np.ones(1))
    least, best = kept["least loss"], kept["best step"]
    better = await negative(validation - least)
    lower, later = await engine.together(where(better, validation - least), where(better, step - best))
    kept["least loss"] = (least + lower).within(kept["validation losses"].bound, because="it is one of the losses")
    kept["best step"] = (best + later).with_bound(step, because="it is one of the steps")
    return better


def best_step(context: Fitting) -> Shared:
    """Under `patience`: the first step with the lowest validation loss."""
    return context.progress.losses["best step"]


async def has_stalled(context: Fitting, step: int) -> bool:
    if (patience := context.plan.patience) is None or step <= patience:
        return False
    return await context.engine.decide(await negative(best_step(context) - (step - patience + 1)), what=STOP)


def curve_shown(plan: FitPlan, steps: int) -> Shown:
    return Shown(SERVER, LOSS, min(steps, MOST_LOSSES) * (1 + bool(plan.validation)) * plan.keeps(LOSS))


async def open_curve(context: Fitting) -> Curve:
    """Return the mean losses of evenly spaced steps, at the server."""
    kept, plan = context.progress.losses, context.plan
    if not (kept and plan.keeps(LOSS)):
        return []
    count = len(kept["train losses"])
    points = min(count, MOST_LOSSES)
    steps = np.arange(points) * (count - 1) // max(points - 1, 1)
    parts = [part for part in PARTS if f"{part} losses" in kept]
    means = await context.engine.each(_open_means(context, part, steps) for part in parts)
    if not context.labels:
        return []
    if context.progress.is_validation_clamped:
        parts, means = parts[:1], means[:1]
    return [
        {"step": int(step) + 1}
        | {f"{part}_loss": float(loss) for part, loss in zip(parts, losses, strict=True) if np.isfinite(loss)}
        for step, *losses in zip(steps, *means, strict=True)
    ]


async def _open_means(context: Fitting, part: str, steps: Indices) -> Floats:
    """A loss is opened without its constants, which would take up its digits. One beyond the grid is NaN."""
    engine, plan = context.engine, context.plan
    sums, terms = context.progress.losses[f"{part} losses"][steps].scaled(-plan.loss_power), getattr(plan, part)
    terms *= 1 if plan.task.exclusive else plan.outputs
    grid = Digits(most=2.0 ** ceil_log2(terms * _ROW_LOSS))

    def constant() -> float:
        labels = context.server_labels
        least = plan.task.least_losses(getattr(labels.true, part), labels.coding)
        least = least * getattr(labels.weights, part)[:, :1] if labels.weights else least
        return float(
            np.clip((context.progress.offset * terms - least.sum()) / labels.coding.loss_unit, -grid.most, grid.most)
        )

    sums = await rounded(sums, min(sums.bits, bits_left(sums.bound + grid.most)))
    sums += engine.input(SERVER, constant, (1,), bits=sums.bits, bound=grid.most)
    if (opened := await engine.open(sums, to=SERVER, what=LOSS.on(grid))) is None:
        return np.empty(0)
    means: Floats = (
        np.where(np.abs(opened) < grid.largest, opened, math.nan) * context.server_labels.coding.loss_unit / terms
    )
    return means
