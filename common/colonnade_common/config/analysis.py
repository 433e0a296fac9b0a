"""A job's terms, condition and grouping, divided into what each party is asked to make of its own columns."""

import ast
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field

from colonnade_common.config.base import Settings
from colonnade_common.config.expressions import (
    MAX_CHARACTERS,
    Expression,
    FactorCode,
    Form,
    columns_in,
    name_of,
    parse,
    with_backticks,
    with_calls,
    written,
)
from colonnade_common.config.links import SERVER

MAX_TERMS, MAX_FACTORS, MAX_CLAUSES, MAX_GROUPS, MAX_TIMES = 127, 3, 32, 20, 20
_MOST_LISTED = 2000  # terms, by the parser, before it drops repeats
ALL, ANY = "&", "|"

Missing = Literal["complete", "indicator", "mean"]


class Factor(Settings):
    code: FactorCode
    every_level: bool = False  # a category has no reference here, since the model lacks the term without it


_Product = Annotated[list[Factor], Field(min_length=1, max_length=MAX_FACTORS)]


class Asked(Settings):
    """What one party makes of its columns. It is told nothing of another's."""

    terms: list[_Product] | None = Field(None, max_length=MAX_TERMS)  # by default each of its columns is one
    pieces: list[_Product] = Field([], max_length=MAX_TERMS)  # its parts of the interactions across parties
    clauses: list[Expression] = Field([], max_length=MAX_CLAUSES)  # its parts of the condition
    by: Expression | None = None

    @property
    def is_idle(self) -> bool:
        """Whether a fit needs nothing of this party."""
        return self.terms == [] and not (self.pieces or self.clauses)

    @property
    def names(self) -> list[str]:
        """Of the columns that it reads, as the server has written them."""
        factors = (Form.of(factor.code).inner for term in (*(self.terms or ()), *self.pieces) for factor in term)
        nodes = *factors, *map(parse, filter(None, [*self.clauses, self.by]))
        return [name for node in nodes for name in columns_in(node)]

    def in_words(self) -> Iterator[str]:
        """Say what goes beyond using the columns as they stand."""
        for term in self.terms or ():
            if len(term) > 1 or not name_of(parse(term[0].code)):
                yield f"A model may have the term {label_of(term)}"
        for piece in self.pieces:
            yield f"A model may have {label_of(piece)} in an interaction with another party's column"
        for clause in self.clauses:
            yield f"Rows may be chosen by {clause}. No other party learns who meets that"
        if self.by:
            yield f"Figures may be divided by {self.by}. No other party learns who is in a group"


def label_of(term: Sequence[Factor]) -> str:
    return ":".join(factor.code for factor in term)


def _check_terms(terms: list[str]) -> list[str]:
    _expanded(tuple(terms))
    return terms


Formula = Annotated[
    list[Annotated[str, Field(max_length=MAX_CHARACTERS)]],
    Field(min_length=1, max_length=MAX_TERMS),
    AfterValidator(_check_terms),
]


def _listed(node: Any) -> int:
    """Return the most terms that patsy would list for its tree, or any number over the limit."""
    sizes = [min(_listed(part), _MOST_LISTED + 1) for part in node.args]
    if node.type in ("*", ":"):
        return (sizes[0] + 1) * (sizes[1] + 1) - 1
    if node.type == "**":
        power = node.args[1].token.extra if node.args[1].type == "NUMBER" else ""
        return int((sizes[0] + 1) ** min(int(power) if power.isdecimal() else sizes[0], sizes[0])) + sizes[1]
    return sum(sizes) or 1


@lru_cache(8)
def _expanded(terms: tuple[str, ...]) -> list[list[Factor]]:
    """Multiply out `a*b`, and code each category as R does."""
    from patsy import ModelDesc, PatsyError  # it takes half a second to import
    from patsy.parse_formula import parse_formula

    found: dict[frozenset[str], list[str]] = {}
    for text in terms:
        try:
            tree = parse_formula(with_calls(text))
            if _listed(tree) > _MOST_LISTED:
                raise ValueError(f"{text} crosses too many factors; write its terms one by one")
            model = ModelDesc.from_formula(tree)
        except (PatsyError, RecursionError) as error:
            raise ValueError(f"{text} is no term: {getattr(error, 'message', 'it is nested too deeply')}") from None
        own = [[with_backticks(factor.code) for factor in term.factors] for term in model.rhs_termlist]
        if model.lhs_termlist or [] not in own or len(own) < 2:
            raise ValueError(f"{text} is no term. Leave out the outcome and the intercept, which every model has")
        for codes in filter(None, own):
            if len(codes) > MAX_FACTORS:
                raise ValueError(f"{':'.join(codes)} has more than {MAX_FACTORS} factors")
            # A site cuts a longer name short, and the rule for small cells finds a term by its name.
            if len(":".join(codes)) > MAX_CHARACTERS:
                raise ValueError(f"a term has more than {MAX_CHARACTERS:,} characters, once it is spaced out")
            for code in codes:
                Form.of(code)
            found.setdefault(frozenset(codes), codes)
        if len(found) > MAX_TERMS:
            raise ValueError(f"there are more than {MAX_TERMS} terms")
    return [
        [Factor(code=code, every_level=len(term) > 1 and term - {code} not in found) for code in codes]
        for term, codes in found.items()
    ]


@dataclass(frozen=True)
class Term:
    factors: list[Factor]
    parties: list[str]  # of each factor

    @property
    def label(self) -> str:
        return label_of(self.factors)

    @property
    def pieces(self) -> dict[str, list[Factor]]:
        own = list(zip(self.factors, self.parties, strict=True))
        return {party: [factor for factor, its in own if its == party] for party in self.parties}

    def contains(self, other: "Term") -> bool:
        return {factor.code for factor in other.factors} <= {factor.code for factor in self.factors}


@dataclass(frozen=True)
class Analysis:
    """At the server. A name is a client's if it starts with that client's and a dot."""

    terms: list[Term] | None = None
    # Each party's name stands for its next clause, and `ALL` and `ANY` join the two values before them.
    condition: list[str] = field(default_factory=list)
    clauses: list[tuple[str, str]] = field(default_factory=list)
    by: tuple[str, str] | None = None

    @classmethod
    def of(cls, terms: Sequence[str] | None, where: str | None, by: str | None, clients: Collection[str]) -> Self:
        """Raise a ValueError for an expression that mixes parties."""

        def owners(node: ast.expr) -> set[str]:
            starts = (name.partition(".") for name in columns_in(node))
            return {start if rest and start in clients else SERVER for start, _, rest in starts}

        def owner(node: ast.expr) -> str:
            if len(parties := owners(node)) != 1:
                raise ValueError(
                    f"{written(node)} must be about the columns of one party. Across parties, terms can be multiplied "
                    "with a colon, and conditions joined with `and` and `or`"
                )
            return parties.pop()

        def divide(node: ast.expr, *, negated: bool) -> Iterator[str | tuple[str, str]]:
            if len(owners(node)) > 1 and isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
                yield from divide(node.operand, negated=not negated)
            elif len(owners(node)) > 1 and isinstance(node, ast.BoolOp):
                for place, part in enumerate(node.values):
                    yield from divide(part, negated=negated)
                    yield from [ALL if isinstance(node.op, ast.And) != negated else ANY] * bool(place)
            else:
                yield owner(node), written(ast.UnaryOp(ast.Not(), node) if negated else node)

        steps = list(divide(parse(where), negated=False)) if where else []
        if len(steps) >= 2 * MAX_CLAUSES:
            raise ValueError(f"a condition has at most {MAX_CLAUSES} parts")
        expanded = _expanded(tuple(terms)) if terms else None
        return cls(
            (expanded and [Term(term, [owner(Form.of(factor.code).inner) for factor in term]) for term in expanded])
            or None,
            [step if isinstance(step, str) else step[0] for step in steps],
            [step for step in steps if isinstance(step, tuple)],
            (owner(parse(by)), by) if by else None,
        )

    @property
    def crossings(self) -> list[Term]:
        return [term for term in self.terms or () if len(term.pieces) > 1]

    def terms_of(self, party: str) -> list[Term]:
        return [term for term in self.terms or () if list(term.pieces) == [party]]

    def asked(self, party: str) -> Asked:
        return Asked(
            terms=None if self.terms is None else [term.factors for term in self.terms_of(party)],
            pieces=[term.pieces[party] for term in self.crossings if party in term.pieces],
            clauses=[clause for its, clause in self.clauses if its == party],
            by=self.by[1] if self.by and self.by[0] == party else None,
        )
