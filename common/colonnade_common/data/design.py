"""From a party's table to the columns of its terms, and to its pieces of the interactions across parties."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property, reduce
from itertools import product
from typing import Self

import numpy as np
import polars as pl

from colonnade_common.arrays import Floats, Mask
from colonnade_common.config.analysis import MAX_TERMS, Asked, Factor
from colonnade_common.config.expressions import Form, columns_in, written
from colonnade_common.data.contrast import NOTHING, Piece
from colonnade_common.data.expressions import Cells, Value, as_text, column_of, is_blank
from colonnade_common.data.tables.cells import match_categories
from colonnade_common.data.tables.cleaner import type_of
from colonnade_common.storage.state import State

_MOST_CELLS = 1024


@dataclass(frozen=True)
class _Basis:
    """A factor, fitted to a table. It has a column, or one for each level of a category or each part of a spline."""

    label: str
    column: str | None  # that it is, in a job without terms
    levels: list[str] | None = None  # the reference first
    every_level: bool = False
    knots: list[float] | None = None  # with both ends
    degree: int = 0
    width: int = 1
    common: Sequence[float] = ()  # of a number: its two values, or else its commonest
    means: Sequence[float] = ()  # of its columns
    rare: Sequence[str] = ()  # the levels that few have, which no interaction names, since it may be published

    @classmethod
    def fit(cls, factor: Factor, cells: Cells, references: Mapping[str, str], *, beside_line: bool) -> Self:
        """A spline holds the straight line. `beside_line`, it has a column less, and is only the bend."""
        form, basis = Form.of(factor.code), cls(factor.code, None)
        if form.degree:
            present = (values := cells.numbers(form.inner))[~np.isnan(values)]
            if len(np.unique(present)) <= form.columns:
                cells.refuse(f"{factor.code} has too few distinct values for such a spline. Lower df, or use C(…).")
            inner = form.knots or np.quantile(present, np.linspace(0, 1, form.columns - form.degree + 2)[1:-1]).tolist()
            knots = [min(present.min(), *inner, math.inf), *inner, max(present.max(), *inner, -math.inf)]
            width = max(form.columns - beside_line, 1)
            basis = replace(basis, knots=list(map(float, knots)), degree=form.degree, width=width)
        elif isinstance(value := cells.value(form.inner), pl.Series) or form.category:
            words = as_text(value)
            levels = as_text(value.drop_nulls().unique().sort() if words is value else np.unique(value)).drop_nulls()
            if not 0 < len(levels) <= MAX_TERMS:
                cells.refuse(
                    f"{factor.code} has no level, or more than {MAX_TERMS}. Use it as a number, or leave it out."
                )
            chosen = form.reference
            chosen = (
                references.get(column_of(written(form.inner).strip("`"), cells.party)) if chosen is None else chosen
            )
            first = levels[0] if chosen is None else cells.level(words, chosen, form.inner)
            ordered = [first, *(level for level in levels if level != first)]
            every = factor.every_level or len(levels) == 1
            rare = sorted(level for level, size in cells.sizes(words) if size < cells.least)
            basis = replace(basis, levels=ordered, every_level=every, width=len(levels) - (not every), rare=rare)
        return basis._with_moments(cells)

    def _with_moments(self, cells: Cells) -> Self:
        value = self.value(cells)
        if not (present := ~is_blank(value)).any():
            return replace(self, means=[0.0] * self.width)
        common: list[float] = []
        if not isinstance(value, pl.Series):
            distinct, counts = np.unique(value[present], return_counts=True)
            common = distinct.tolist() if len(distinct) == 2 else [float(distinct[counts.argmax()])]
        return replace(self, common=common, means=self.columns(value)[present].mean(axis=0).tolist())

    @property
    def names(self) -> list[str]:
        if self.levels:
            shown = [f"(rare {at})" if level in self.rare else level for at, level in enumerate(self.levels, 1)]
            return [f"{self.label}={level}" for level in shown[-self.width :]]
        return [f"{self.label}[{part + 1}]" for part in range(self.width)] if self.knots else [self.label]

    def sources(self, party: str) -> list[str]:
        return [self.column] if self.column else [column_of(n, party) for n in columns_in(Form.of(self.label).inner)]

    def value(self, cells: Cells) -> Value:
        value = cells.column(self.column) if self.column else cells.value(Form.of(self.label).inner)
        if not self.levels:
            return value
        words = as_text(value)
        if respelt := match_categories(words.drop_nulls().unique(), set(self.levels)):
            words = words.replace(respelt)
        return words.cast(pl.Enum(self.levels), strict=False).cast(pl.String)

    def columns(self, value: Value) -> Floats:
        """A missing cell gives a row of NaN."""
        if isinstance(value, pl.Series):
            return np.where(is_blank(value)[:, None], np.nan, self.cells(value)[:, -self.width :])
        if not self.knots:
            return value[:, None]
        from scipy.interpolate import BSpline

        low, high = self.knots[0], self.knots[-1]
        knots = np.r_[[low] * self.degree, self.knots, [high] * self.degree]
        parts = BSpline(knots, np.eye(len(knots) - self.degree - 1), self.degree)
        # Just inside, since a knot may lie on the upper end.
        return np.asarray(parts(value.clip(low, np.nextafter(high, low)))[:, 1 : 1 + self.width])

    def filled(self, value: Value) -> Floats:
        return np.where(is_blank(value)[:, None], self.means, self.columns(value))

    def cells(self, value: Value) -> Mask:
        """Mark the sets of rows that its effects compare."""
        if isinstance(value, pl.Series):
            return np.column_stack([value.eq_missing(level).to_numpy() for level in self.levels or ()])
        if len(self.common) == 2:
            return np.asarray(value[:, None] == self.common)
        return np.asarray(~np.isin(value, self.common) & ~np.isnan(value))[:, None]


_Product = list[_Basis]


def _label(term: _Product) -> str:
    return ":".join(basis.label for basis in term)


def _names(term: _Product) -> list[str]:
    return [":".join(names) for names in product(*(basis.names for basis in term))]


def _crossed(parts: Sequence[Floats | Mask]) -> Floats:
    """Multiply each column of one part with each of the next."""
    return np.asarray(reduce(lambda x, y: (x[:, :, None] * y[:, None]).reshape(len(x), x.shape[1] * y.shape[1]), parts))


def _filled(term: _Product, cells: Cells) -> Floats:
    return _crossed([basis.filled(basis.value(cells)) for basis in term])


@dataclass(frozen=True)
class Design:
    """An interaction is the product of its factors, in each of which a missing cell has taken the mean."""

    party: str
    types: dict[str, str]  # of the table's columns that it reads
    terms: list[_Product]
    indicated: list[_Basis]  # the factors whose missing cells are marked by a further term
    pieces: list[_Product]
    scales: list[float]  # over which no row of a piece is longer than 1

    @classmethod
    def fit(cls, asked: Asked, cells: Cells, references: Mapping[str, str], *, indicators: bool) -> Self:
        lines = {written(form.inner) for term in asked.terms or () if _is_line(form := Form.of(term[0].code), term)}

        def fitted(term: list[Factor]) -> _Product:
            bases = [
                _Basis.fit(
                    own, cells, references, beside_line=len(term) == 1 and written(Form.of(own.code).inner) in lines
                )
                for own in term
            ]
            if math.prod(basis.width + 1 for basis in bases) > _MOST_CELLS:
                cells.refuse(f"{_label(bases)} has too many columns. Merge some levels, or leave it out.")
            return bases

        def whole(name: str) -> _Product:
            if not isinstance(value := cells.column(name), pl.Series):
                return [_Basis(name, name)]
            levels = value.drop_nulls().unique().sort().to_list()
            return [_Basis(name, name, sorted(levels, key=lambda level: level != references.get(name)) or [""])]

        terms = list(map(whole, cells.features.columns) if asked.terms is None else map(fitted, asked.terms))
        pieces = list(map(fitted, asked.pieces))
        bases = [basis for term in (*terms, *pieces) for basis in term]
        gaps = {gap.tobytes(): basis for basis in reversed(bases) if (gap := is_blank(basis.value(cells))).any()}
        longest = [float(np.linalg.norm(_filled(piece, cells), axis=1).max(initial=0)) or 1 for piece in pieces]
        sources = [name for basis in bases for name in basis.sources(cells.party)]
        return cls(
            cells.party,
            {name: type_of(cells.features[name].dtype) for name in sources},
            terms,
            list(reversed(gaps.values())) * indicators,
            pieces,
            [2.0 ** math.ceil(math.log2(1.001 * length)) for length in longest],
        )

    def frame(self, cells: Cells) -> pl.DataFrame:
        """Return the terms' columns. A category by itself stays one, and keeps its missing cells, as a number does."""
        return pl.DataFrame([column for _, columns in self._columns(cells) for column in columns])

    def _columns(self, cells: Cells) -> Iterator[tuple[str, list[pl.Series]]]:
        for term in self.terms:
            label, value = _label(term), term[0].value(cells)
            if len(term) == 1 and isinstance(value, pl.Series):
                yield label, [value.alias(label)]
                continue
            values = term[0].columns(value) if len(term) == 1 else _filled(term, cells)
            yield label, [pl.Series(*own, nan_to_null=True) for own in zip(_names(term), values.T, strict=True)]
        for basis in self.indicated:
            label = f"{basis.label} (missing)"
            yield label, [pl.Series(label, is_blank(basis.value(cells)).astype(np.float64))]
        if not (self.terms or self.indicated):
            yield NOTHING, [pl.Series(NOTHING, np.zeros(cells.rows))]

    @cached_property
    def term_of(self) -> dict[str, str]:
        """The term of each column of the `frame`."""
        nothing = Cells(pl.DataFrame(), 0, self.party)
        return {column.name: label for label, columns in self._columns(nothing) for column in columns}

    @property
    def references(self) -> dict[str, str]:
        return {term[0].label: term[0].levels[0] for term in self.terms if len(term) == 1 and term[0].levels}

    def carried(self, cells: Cells) -> Floats:
        """Return the pieces' columns, less their `centres`, so that 0 stands for a row of blanks."""
        parts = [_filled(piece, cells) / scale for piece, scale in zip(self.pieces, self.scales, strict=True)]
        return np.hstack([np.empty((cells.rows, 0)), *parts]) - self.centres

    @cached_property
    def centres(self) -> Floats:
        means = ([np.array([basis.means]) for basis in piece] for piece in self.pieces)
        return np.concatenate([[], *(_crossed(own)[0] / scale for own, scale in zip(means, self.scales, strict=True))])

    def keys(self) -> list[Piece]:
        return [Piece(names=_names(piece), scale=scale) for piece, scale in zip(self.pieces, self.scales, strict=True)]

    def blanks(self, cells: Cells) -> tuple[dict[str, Mask], list[Mask]]:
        """Return the rows that each term lacks, and each piece."""

        def lacking(term: _Product) -> Mask:
            return np.asarray(np.any([is_blank(basis.value(cells)) for basis in term], axis=0))

        return {_label(term): lacking(term) for term in self.terms}, list(map(lacking, self.pieces))

    def cells(self, cells: Cells) -> tuple[list[Mask], list[Mask]]:
        """Return the cells of each of its own interactions, and of each piece."""

        def marks(term: _Product) -> Mask:
            return _crossed([basis.cells(basis.value(cells)) for basis in term]).astype(np.bool_)

        return [marks(term) for term in self.terms if len(term) > 1], list(map(marks, self.pieces))

    def state(self) -> State:
        return {**asdict(self), "types": [list(pair) for pair in self.types.items()]}

    @classmethod
    def from_state(cls, state: State) -> Self:
        terms, pieces = ([[_Basis(**basis) for basis in term] for term in state[key]] for key in ("terms", "pieces"))
        indicated = [_Basis(**basis) for basis in state["indicated"]]
        return cls(state["party"], dict(state["types"]), terms, indicated, pieces, state["scales"])


def _is_line(form: Form, term: Sequence[Factor]) -> bool:
    return len(term) == 1 and not (form.degree or form.category)
