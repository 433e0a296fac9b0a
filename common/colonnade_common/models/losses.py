"""Each task's loss and its gradient, on shares. Arrays are rows × outputs."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from colonnade_common.arrays import Floats
from colonnade_common.config.links import SERVER
from colonnade_common.jobs.settings import Task
from colonnade_common.models.program import Context
from colonnade_common.models.spec import LOSS
from colonnade_common.numeric.comparisons import rounded, shortened, total
from colonnade_common.numeric.functions import sigmoid_and_softplus, softmax
from colonnade_common.numeric.polynomials import Precision
from colonnade_common.numeric.products import Masked, masked, multiply, square
from colonnade_common.shares.ring import ROOM, SPARE_BITS, WIDE, Ring, ceil_log2, size_of
from colonnade_common.shares.values import Shared, concatenate

_QUANTITY_BITS, _RESPONSE_BITS, _WEIGHT_BITS = 22, 12, 22


@dataclass(frozen=True)
class Outcome:
    predicted: Shared  # probabilities, or in regression the margins
    errors: Shared  # the gradient of each row's loss; in regression, half of it
    losses: Shared  # with one column in multiclass


async def predict(task: Task, margins: Shared, bits: int, precision: Precision) -> tuple[Shared, Shared]:
    """Return the probabilities, and the logarithm of their normaliser."""
    if task == "multiclass":
        return await softmax(await shortened(margins, ROOM - 3), bits, precision)
    return await sigmoid_and_softplus(margins, bits, precision)


async def judge(task: Task, margins: Shared, labels: Shared, bits: int, precision: Precision) -> Outcome:
    """The loss is cross-entropy, or in regression the squared error. One row of margins stands for all."""
    engine = margins.engine
    if task == "regression":
        errors = await rounded(margins, labels.bits) - labels
        return Outcome(
            margins.broadcast(*labels.shape),
            errors,
            await square(await shortened(await rounded(errors, errors.bits, WIDE), 30)),
        )
    if task != "multiclass":
        chances, losses = await sigmoid_and_softplus(margins, bits, precision, labels)
        return Outcome(chances.broadcast(*labels.shape), chances - labels, losses)

    async def labelled() -> Shared:
        room = size_of(margins.ring) - SPARE_BITS - 1 - labels.width - labels.shape[1].bit_length()
        products = await multiply(await shortened(margins, room), labels)
        return await rounded(products.sum(1, keepdims=True), min(bits, margins.bits))

    (chances, normaliser), hit = await engine.together(predict(task, margins, bits, precision), labelled())
    return Outcome(chances.broadcast(*labels.shape), chances - labels, normaliser - hit)


def label_bits(context: Context) -> int:
    if context.plan.task == "regression":
        return _QUANTITY_BITS
    return 0 if context.plan.label_epsilon is None else _RESPONSE_BITS


def taught_labels(context: Context, *, bound: float, bits: int, ring: Ring = WIDE) -> Shared:
    """Return the labels of the training rows and then of the validation rows, where an outlier is cut to `bound`."""
    plan = context.plan

    def values() -> Floats:
        train, validation, _ = context.server_labels.taught
        return np.vstack([train, validation.clip(-bound, bound)])

    shape = plan.train + plan.validation, plan.outputs
    return context.engine.input(SERVER, values, shape, bits=bits, bound=bound, ring=ring)


@dataclass(frozen=True)
class RowWeights:
    """The weights of the training and validation rows, divided by 2^`power`. At most 1, they break no bound."""

    values: Masked | None = None
    power: int = 0

    @classmethod
    async def share(cls, context: Context) -> Self:
        plan = context.plan
        if (bound := plan.weight_bound) is None:
            return cls()

        def scaled() -> Floats:
            assert context.server_labels.weights is not None
            train, validation, _ = context.server_labels.weights
            return (np.vstack([train, validation]) / bound).clip(max=1)

        shape = plan.train + plan.validation, 1 if plan.task == "multiclass" else plan.outputs
        return cls(
            await masked(context.engine.input(SERVER, scaled, shape, bits=_WEIGHT_BITS, bound=1)), ceil_log2(bound)
        )

    async def weigh(self, values: Shared, rows: slice = slice(None)) -> Shared:
        """Multiply `values`, which are `rows` × outputs, and keep their ring."""
        if self.values is None:
            return values
        wide = await shortened(await rounded(values, values.bits, WIDE), ROOM - 2 - _WEIGHT_BITS)
        return await rounded(await multiply(wide, self.values[rows]), wide.bits, values.ring)


async def summed(losses: list[Shared]) -> Shared:
    joined = concatenate([part.reshape(-1) for part in losses])
    return await total(await rounded(joined, joined.bits, WIDE))


async def record_losses(context: Context, train: Shared, validation: Shared | None, *, offset: float = 0) -> None:
    """Open the sums of the losses to the server, which adds their means to its curve."""
    engine, plan = context.engine, context.plan
    sums = {"train_loss": (train, plan.train)}
    if validation:
        sums["validation_loss"] = validation, plan.validation
    opened = await engine.each(engine.open(value, to=SERVER, what=LOSS) for value, _ in sums.values())
    if context.labels:
        factor = context.labels.unit**2 / (plan.outputs if plan.task == "multilabel" else 1)
        means = {
            name: factor * float(value[0]) / rows + offset
            for (name, (_, rows)), value in zip(sums.items(), opened, strict=True)
            if value is not None
        }
        context.progress.curve.append({"step": len(context.progress.curve) + 1, **means})


def prior_margins(task: Task, labels: Floats, weights: Floats | None = None) -> Floats:
    """Return the best constant margin for each output."""
    if task == "survival":
        return np.zeros(1)
    mean: Floats = np.average(
        labels.astype(np.float64), 0, weights if weights is None else np.broadcast_to(weights, labels.shape)
    )
    if task == "regression":
        return mean
    share = np.clip(mean, 1e-6, 1 - 1e-6)
    return np.log(share) - np.log(share).mean() if task == "multiclass" else np.log(share / (1 - share))
