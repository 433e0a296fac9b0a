"""A scorecard on shares. A row's points are the base points, plus those of its bin in each column."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from colonnade_common.arrays import Array, Floats, blocks
from colonnade_common.config.constraints import FINE_BINS
from colonnade_common.config.links import SERVER
from colonnade_common.config.privacy import ColumnPrivacy
from colonnade_common.data.description import Description
from colonnade_common.errors import ConfigError
from colonnade_common.models.context import Fitted, Fitting, Holding, Scoring
from colonnade_common.models.legend import UNNAMED, Legend
from colonnade_common.models.linear import limits
from colonnade_common.models.linear.limits import DENSE_UNKNOWNS
from colonnade_common.models.plan import MAX_ROWS, FitPlan, Forecast, ModelPlan
from colonnade_common.models.scorecard.card import read_card
from colonnade_common.models.scorecard.inputs import NEUTRAL, SLOTS, Characteristic, Characteristics
from colonnade_common.models.scorecard.merging import Rules, Wishes, merged
from colonnade_common.models.scorecard.regression import regress
from colonnade_common.models.scorecard.settings import ScorecardSettings
from colonnade_common.models.scorecard.spec import BASE_POINTS, BASE_REACH, CARD, SCORECARD
from colonnade_common.models.tabulation import LOG_BITS, ODDS_REACH, bin_marks, block_rows, log_odds, tabulated
from colonnade_common.numeric.binary import binary, xor_of_marked
from colonnade_common.numeric.columns import Layout
from colonnade_common.numeric.comparisons import clamp, negative, rounded
from colonnade_common.numeric.functions import inverse_root, reciprocal
from colonnade_common.numeric.join import JobRows
from colonnade_common.numeric.lookups import one_hot
from colonnade_common.numeric.products import Masked, dot, masked, multiply, square
from colonnade_common.numeric.room import mean_of, product
from colonnade_common.shares.disclosure import Shown
from colonnade_common.shares.grid import Whole
from colonnade_common.shares.ring import NARROW, WIDE, ceil_log2
from colonnade_common.shares.values import Bits, Shared, concatenate, stack
from colonnade_common.storage.state import State
from colonnade_common.tasks.people import as_people

ROW_ROOM = limits.ROW_ROOM
REMEDY = "Use fewer rows or columns, or add [select]."
UNSETTLED = "The scorecard's regression did not settle, so its points may be poorly calibrated. Use fewer columns."

_COLUMN_REACH, _COLUMN_BITS = 16, 7  # of a weight of evidence over its root mean square
_LEAST_SQUARE = 2.0**-14  # below this mean square, a column has one bin or is as good as that
_LOGIT_REACH = 16  # of one column's part
_PEOPLE_BITS = 10
_ROWS, _ONE = "it counts rows", "one is picked"


def complete(settings: ScorecardSettings, plan: FitPlan) -> ScorecardSettings:
    if (width := sum(plan.widths.values())) >= DENSE_UNKNOWNS:
        message = f"a scorecard takes up to {DENSE_UNKNOWNS - 1} columns, and this job has {width:,}. Add [select]."
        raise ConfigError(message, public=message)
    return settings


def fit_inputs(
    settings: ScorecardSettings,
    train: Floats,
    *,
    at_server: bool,
    privacy: ColumnPrivacy,
    crowd: float = 1,
    about: Description | None = None,
) -> Characteristics:
    return Characteristics.fit(train, about or Description())


def load_inputs(state: State) -> Characteristics:
    return Characteristics.from_state(state)


def scoring_forecast(plan: ModelPlan, rows: int) -> Forecast:
    return Forecast(3e8, 120 * rows * sum(plan.widths.values()))


def fit_forecast(plan: FitPlan) -> Forecast:
    if (width := sum(plan.widths.values())) >= DENSE_UNKNOWNS:
        return Forecast(math.inf, math.inf)
    return Forecast(4e8 + plan.joined_rows * (200 + 50 * width), 1e6 * width + plan.joined_rows * (8e3 + 600 * width))


def legend(own: Holding) -> Legend:
    # The prepared columns' names have levels that are too rare for the card.
    unnamed = Legend.of_names([UNNAMED] * len(own.names))
    return unnamed.model_copy(update={"cuttings": [each.cutting for each in own.input_map.each]})


def _points_reach(settings: ScorecardSettings) -> int:
    return 1 << ceil_log2(_LOGIT_REACH * settings.points_scale[1])


def _grids(plan: FitPlan) -> tuple[Whole, Whole, Whole]:
    """Of the merged bin of each fine one, and of each merged bin's counts and points."""
    settings = ScorecardSettings.model_validate(plan.settings)
    return Whole(0, settings.bins), Whole(0, plan.train), Whole(-(reach := _points_reach(settings)), reach - 1)


def shows(plan: FitPlan) -> list[Shown]:
    bins = ScorecardSettings.model_validate(plan.settings).bins + 1
    own = (
        Shown(reader, CARD.on(grid), plan.widths[party] * values)
        for party in plan.parties
        for reader in plan.readers(party)
        for grid, values in zip(_grids(plan), (NEUTRAL, 2 * bins, bins), strict=True)
    )
    return [Shown(SERVER, BASE_POINTS, SERVER in plan.shown), *own]


@dataclass(frozen=True)
class _Bins:
    """The merged bins of all parties' columns."""

    groups: Shared  # columns × fine bins
    members: Masked  # columns × fine bins × merged bins, one-hot
    counts: Shared  # classes × columns × merged bins

    async def digits(self, values: Shared, reach: float) -> Bits:
        """Return a table for `_looked_up`, from a value for each merged bin, from −`reach` to just under it."""
        fine = (await dot(self.members, values[:, None], 2)).within(values.bound, because=_ONE)
        table = concatenate([fine, values.engine.zeros((len(fine), 1))], 1) + reach
        return await binary(table, ceil_log2(2 * reach) + values.bits)


async def _marks(rows: JobRows, layout: Layout, slots: Callable[[str], Array]) -> Bits:
    shapes = {party: (width, SLOTS) for party, width in layout.widths.items()}
    return concatenate(
        [await bin_marks(rows, party, partial(slots, party), shapes[party]) for party in layout.spans], 1
    )


async def _looked_up(marks: Bits, table: Bits, *, bits: int = 0) -> Shared:
    """Return rows × columns."""
    words = await xor_of_marked(marks.transpose(1, 2, 0), table, WIDE)
    reach = 1 << table.shape[2] - 1
    return (words - reach).within(reach, because="the table had its reach added").scaled(-bits).T


async def fit(context: Fitting) -> Fitted:
    engine, plan, settings = context.engine, context.plan, ScorecardSettings.model_validate(context.plan.settings)
    rows, width = context.rows(plan.joined_rows), context.layout.width

    async def marks_of(block: slice) -> Bits:
        def slots(party: str) -> Array:
            return context.own[party].inputs.train if party in plan.tables else context.fitted_rows(party, block)

        return await _marks(rows[block], context.layout, slots)

    bins = await _merged_bins(context, settings, await tabulated(marks_of, _labels(context), cells=width * SLOTS))
    columns, is_flat = await _evidence(bins, plan.train)
    table = await bins.digits(columns, _COLUMN_REACH)
    parts = blocks(len(rows), block_rows(width * SLOTS))
    cells = concatenate([await _looked_up(await marks_of(part), table, bits=_COLUMN_BITS) for part in parts])
    weights, is_settled = await regress(context, cells, is_flat)
    base, points = await _points(settings, weights, columns, bins.counts.sum(0), plan.train)

    summaries: dict[str, dict[str, Any]] = {party: {"card": None, "information_value": None} for party in context.own}
    published: dict[str, dict[str, Any]] = {}
    for party, span in context.layout.spans.items():
        for reader in plan.readers(party):
            figures = zip((bins.groups[span], bins.counts[:, span], points[span]), _grids(plan), strict=True)
            opened = await engine.each(engine.open(own, to=reader, what=CARD.on(grid)) for own, grid in figures)
            if read := context.legend(party, reader):
                whole = (own.astype(np.int64) for own in opened if own is not None)
                (summaries if reader == party else published)[party] = read_card(read.cuttings, *whole)
    if SERVER in plan.shown and (start := await engine.open(base, to=SERVER, what=BASE_POINTS)) is not None:
        summaries[SERVER]["base_points"] = int(start[0])
    shares: dict[str, Shared | Bits] = {"base": base, "points": await bins.digits(points, _points_reach(settings))}
    return Fitted(shares, summaries, published, notes={SERVER: [UNSETTLED] * (not is_settled)})


def _labels(context: Fitting) -> Shared:
    """Return whether each training row is bad. If IDs repeat, its share of a good person and of a bad one follow."""
    plan = context.plan

    def columns() -> Floats:
        labels = context.server_labels
        bad = labels.taught.train[:, 0] > 0
        people = np.floor(np.ldexp(as_people(np.array([~bad, bad]), labels.people), _PEOPLE_BITS))
        return np.column_stack([bad, *np.ldexp(people, -_PEOPLE_BITS)])[:, :width]

    width = 3 if plan.repeats > 1 else 1
    return context.engine.input(
        SERVER, columns, (plan.train, width), bits=_PEOPLE_BITS * (width > 1), bound=1, ring=NARROW
    )


async def _merged_bins(context: Fitting, settings: ScorecardSettings, tallies: Shared) -> _Bins:
    plan, tallies = context.plan, tallies[..., :NEUTRAL]
    counts = await rounded(stack([tallies[0] - tallies[1], tallies[1]]).within(plan.train, because=_ROWS), 0)
    totals = counts.sum(2).within(plan.train, because=_ROWS)
    inverses = await reciprocal(totals.sum(0), least=1, bits=20)
    rates = await product(totals[1], inverses, bits=24, within=1.01, because="it is a share")
    rules = Rules(settings.bins, math.ceil(settings.min_bin_share * plan.train), rates)
    groups = await merged(counts, tallies[2:] if plan.repeats > 1 else counts, _wishes(context, settings), rules)
    members = await masked((await one_hot(groups, 1 << ceil_log2(settings.bins + 1), WIDE))[..., : settings.bins + 1])
    return _Bins(groups, members, (await dot(counts[..., None], members, 2)).within(plan.train, because=_ROWS))


def _wishes(context: Fitting, settings: ScorecardSettings) -> Wishes:
    engine, widths = context.engine, {party: context.plan.widths[party] for party in context.plan.parties}

    def own(party: str, wish: Callable[[Characteristic], object], *shape: int) -> Array:
        return np.reshape([wish(each) for each in context.own[party].input_map.each], (widths[party], *shape))

    def bits(wish: Callable[[Characteristic], object]) -> Bits:
        return concatenate([engine.input_bits(party, partial(own, party, wish), (widths[party],)) for party in widths])

    def numbers(wish: Callable[[Characteristic], object], *shape: int) -> Shared:
        given = (partial(own, party, wish, *shape) for party in widths)
        shares = zip(widths, given, strict=True)
        return concatenate([engine.input(p, values, (widths[p], *shape), bits=0, bound=1) for p, values in shares])

    def rare_rows(party: str) -> int:
        return int(min(context.own[party].input_map.rare_rows, MAX_ROWS))

    return Wishes(
        bits(lambda each: each.cutting.kind == "category"),
        bits(lambda each: not settings.monotone if each.direction is None else not each.direction),
        numbers(lambda each: each.direction or 0),
        numbers(lambda each: np.arange(FINE_BINS) == each.middle, FINE_BINS),
        concatenate(
            [
                engine.input(party, partial(rare_rows, party), (widths[party],), bits=0, bound=MAX_ROWS)
                for party in widths
            ]
        ),
    )


async def _evidence(bins: _Bins, rows: int) -> tuple[Shared, Bits]:
    """Return each bin's log odds less those of all rows, over their root mean square; and which columns have none."""
    counts, sizes = bins.counts, bins.counts.sum(0).within(rows, because=_ROWS)
    odds = await log_odds(concatenate([counts, counts.sum(2, keepdims=True).within(rows, because=_ROWS)], 2))
    evidence = await masked(odds[:, :-1] - odds[:, -1:])
    squares = await dot(await rounded(await square(evidence), LOG_BITS), sizes, 1)
    mean = await mean_of(squares.within(4.1 * ODDS_REACH**2 * rows, because=_ROWS), rows, bits=24)
    roots, is_flat = await odds.engine.together(
        inverse_root(mean + _LEAST_SQUARE, least=_LEAST_SQUARE, bits=16), negative(mean - _LEAST_SQUARE)
    )
    scaled = await product(evidence, roots[:, None], bits=_COLUMN_BITS)
    return await clamp(scaled, -_COLUMN_REACH, _COLUMN_REACH - 2.0**-_COLUMN_BITS), is_flat


async def _points(
    settings: ScorecardSettings, weights: Shared, columns: Shared, sizes: Shared, rows: int
) -> tuple[Shared, Shared]:
    """Return the base points, and those of each merged bin. The base makes up for the mean of their rounding."""
    (offset, factor), reach = settings.points_scale, _points_reach(settings)
    slopes = await rounded(weights.times(-factor, 14), 14)
    exact = await clamp(await multiply(slopes[1:, None], columns), -reach, reach - 1, bits=10)
    points = await rounded(exact, 0)
    lost = await multiply((exact - points).within(0.5, because="it is what rounding took"), sizes)
    base = slopes[0] + offset + await mean_of(lost.sum().within(len(sizes) * rows, because=_ROWS), rows, bits=14)
    return await clamp(base, -BASE_REACH, BASE_REACH, bits=0), points


def client_summary(inputs: Characteristics, own: dict[str, Any]) -> dict[str, Any]:
    return {SCORECARD.name: own}


def scoring_rows(plan: ModelPlan) -> int:
    return block_rows(sum(plan.widths.values()) * SLOTS)


async def margins(
    context: Scoring, inputs: Callable[[str], Array], rows: JobRows, without: Sequence[Sequence[str]]
) -> list[Shared]:
    """A bin of average odds has no points, so without a party its points are gone."""
    offset, factor = ScorecardSettings.model_validate(context.plan.settings).points_scale
    each = await _looked_up(await _marks(rows, context.layout, inputs), context.shares["points"])
    whole, spans = each.sum(1, keepdims=True) + context.shares["base"], context.layout.spans
    totals = [whole, *(whole - each[:, spans[group[0]]].sum(1, keepdims=True) for group in without)]
    return [total.times(-1 / factor, 36) + offset / factor for total in totals]


def upgrade(state: State, *, at_server: bool, site_key: Callable[[], bytes]) -> State:
    raise NotImplementedError("Format 1 had no scorecards.")
