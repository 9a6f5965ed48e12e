"""A formula once it has been read."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from bayeslin.data.formulas.expressions import Factor, Match, Stateful, quote, walk

type FormulaTerm = tuple[Factor, ...]  # the factors that it multiplies

UNSTRUCTURED = "unstructured"
SERIES_KINDS = ("ar1", UNSTRUCTURED)  # the calls that are written name(t) or name(t | g)


@dataclass(frozen=True)
class FormulaTerms:
    intercept: bool
    terms: tuple[FormulaTerm, ...]


@dataclass(frozen=True)
class GroupTerm:
    columns: tuple[str, ...]  # crossed, they name each row's group
    effects: FormulaTerms
    independent: bool  # written with ||
    structure: str = ""  # the name of the call, if it is written as one

    @property
    def key(self) -> str:
        return ":".join(map(quote, self.columns))


@dataclass(frozen=True)
class SeriesTerm:
    kind: str
    label: str
    time: str  # a column
    group: GroupTerm | None  # tells the series apart

    @classmethod
    def of(cls, factor: Factor) -> SeriesTerm:
        time, *names = factor.columns
        group = GroupTerm(tuple(names), FormulaTerms(True, ()), False) if names else None
        return cls(str(factor.series), factor.label, time, group)

    @property
    def columns(self) -> tuple[str, ...]:
        return self.time, *(self.group.columns if self.group else ())


@dataclass(frozen=True)
class RightSide:
    """What follows one '~'."""

    parameter: str | None  # None in the response's own formula
    fixed: FormulaTerms
    offsets: tuple[Factor, ...]
    groups: tuple[GroupTerm, ...]
    bases: tuple[Factor, ...]
    strata: tuple[str, ...]  # columns; crossed, they name each row's stratum
    absorbed: tuple[GroupTerm, ...] = ()  # the factors after a bar outside brackets
    series: tuple[SeriesTerm, ...] = ()

    @property
    def factors(self) -> list[Factor]:
        """Those that become columns, in X or in a block."""
        parts = [self.fixed, *(group.effects for group in self.groups)]
        factors = [factor for part in parts for term in part.terms for factor in term]
        return [*factors, *self.bases, *(basis.by for basis in self.bases if basis.by)]


@dataclass(frozen=True)
class ParsedFormula:
    response: Factor
    sides: tuple[RightSide, ...]  # the response's own comes first
    mentioned: tuple[str, ...]  # every column, even those that "-" takes away
    has_dot: bool

    @property
    def offsets(self) -> tuple[Factor, ...]:
        return self.sides[0].offsets

    @property
    def strata(self) -> tuple[str, ...]:
        return self.sides[0].strata

    @property
    def baseline_strata(self) -> tuple[str, ...]:
        """The strata of times to an event. Each has its own curve, so prediction reads them."""
        return self.strata if self.response.call and self.response.call.name == "Surv" else ()

    @property
    def absorbed(self) -> tuple[GroupTerm, ...]:
        return self.sides[0].absorbed

    @cached_property
    def groups(self) -> tuple[GroupTerm, ...]:
        return tuple(group for side in self.sides for group in side.groups)

    @cached_property
    def series(self) -> tuple[SeriesTerm, ...]:
        return tuple(term for side in self.sides for term in side.series)

    @cached_property
    def factors(self) -> tuple[Factor, ...]:
        return tuple({each.key: each for side in self.sides for each in side.factors}.values())

    @cached_property
    def calls(self) -> dict[str, tuple[Stateful, Factor]]:
        """The stateful calls by their source, operands first, each with a factor that holds it."""
        found: dict[str, tuple[Stateful, Factor]] = {}
        for factor in (self.response, *self.factors, *self.offsets):
            for node in walk(factor.node):
                if isinstance(node, Stateful):
                    found.setdefault(node.source, (node, factor))
        return found

    @cached_property
    def matches(self) -> tuple[Match, ...]:
        """The tests for labels, such as g == 'a', of the predictors and a response's call."""
        factors = self.factors + self.offsets + self.response.arguments
        nodes = (node for factor in factors for node in walk(factor.node))
        return tuple(node for node in nodes if isinstance(node, Match))

    @cached_property
    def predictors(self) -> tuple[str, ...]:
        """The columns that the right-hand sides read."""
        names = [name for factor in self.factors + self.offsets for name in factor.columns]
        names += [name for group in self.groups + self.absorbed for name in group.columns]
        names += [name for term in self.series for name in term.columns]
        return tuple(dict.fromkeys([*names, *self.baseline_strata]))
