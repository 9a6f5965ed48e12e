"""Gather what a formula learns from: its transforms' operands, and its columns' labels."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any

from bayeslin.data.formulas.expressions import Factor, Name, Node, Stateful, column_factor, walk
from bayeslin.data.formulas.learning import is_categorical, learn_from
from bayeslin.data.formulas.selection import read_header, select_rows, used_columns
from bayeslin.data.formulas.structure import ParsedFormula
from bayeslin.data.formulas.transforms import Scaling
from bayeslin.data.formulas.values import Values
from bayeslin.data.moments import Moments
from bayeslin.data.partitions.census import Census, distinct, take_census
from bayeslin.data.partitions.source import Chunk, Source
from bayeslin.data.schema import Learnt, Recipe, State
from bayeslin.data.tally import Tally
from bayeslin.data.variables.columns import Column, require_frame
from bayeslin.data.variables.vectors import weight_name
from bayeslin.errors import FormulaError


class FormulaSurveyor:
    def __init__(self, recipe: Recipe, part: Chunk) -> None:
        frame = require_frame(part.X)
        self.recipe, self.weight_column = recipe, weight_name(part.sample_weight)
        self.header, self.formula = read_header(recipe, frame, part.sample_weight)
        self.selection = select_rows(
            recipe, self.formula, part.X, frame, part.y, part.sample_weight
        )
        self.values = _Surveyed(self.selection.columns, self.selection.table.index, {})
        self.sees_every_gap = True

    def read_selection(self) -> None:
        formula = self.formula
        for factor in (formula.response, *formula.factors, *formula.offsets):
            self.values.learn_states(
                factor, self.recipe.frequencies(self.selection.weights), self.recipe.partial
            )

    def read_partitions(self, source: Source, labels_only: bool) -> Tally:
        recipe, formula, values = self.recipe, self.formula, self.values
        _require_streamable(recipe, formula)
        factors = _labelled_factors(recipe, formula, values)
        calls, columns = _scalings(recipe, formula, values), used_columns(recipe, formula)
        if labels_only and source.can_skip_columns and factors and not calls:
            columns = [name for factor in factors for name in factor.columns]
            self.sees_every_gap = False
        tally = Tally()
        # One pass, and one more for each level at which a transform is nested in what is learnt.
        while factors or calls:
            ready = [factor for factor in factors if _is_ready(factor.node, values.states)]
            due = {call: of for call, of in calls.items() if _is_ready(call.operand, values.states)}
            count = partial(_count, recipe, formula, columns, dict(values.states), ready, due)
            census = take_census(source, columns, count)
            tally = census.tally
            values.add(ready, census.labels)
            for call in due:
                values.learn_scale(call, census.moments[call.source])
            factors = [factor for factor in factors if factor not in ready]
            calls = {call: of for call, of in calls.items() if call not in due}
        return tally

    def learnt(self, observations: float) -> Learnt:
        return learn_from(
            self.recipe, self.formula, self.header, self.values, observations, self.weight_column
        )


def _require_streamable(recipe: Recipe, formula: ParsedFormula) -> None:
    if recipe.conditional:
        raise FormulaError(
            "A conditional likelihood needs all the rows in memory, since a partition could split "
            "a stratum. Pass a pandas frame."
        )
    if formula.groups:
        raise FormulaError(
            "Group effects need all the rows in memory. Pass a pandas frame, or remove the term."
        )
    for basis in (basis for side in formula.sides for basis in side.bases):
        raise FormulaError(
            f"{basis.label!r} needs all the rows in memory. Pass a pandas frame, or use a spline "
            "with given knots and bounds, such as bs()."
        )


class _Surveyed(Values):
    """The rows at hand, whose columns may be replaced by the labels found in partitions."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.computed: dict[str, Column] = {}

    def add(self, factors: list[Factor], labels: Mapping[Any, Column]) -> None:
        for factor in factors:
            if isinstance(factor.node, Name):
                name = factor.node.column
                self.columns[name] = Column(name, labels[factor.key].series)
            else:
                self.computed[factor.key] = labels[factor.key]

    def column(self, factor: Factor) -> Column:
        return self.computed.get(factor.key) or super().column(factor)


def _labelled_factors(recipe: Recipe, formula: ParsedFormula, blank: Values) -> list[Factor]:
    """Those whose labels, or whose very type, only the rows can tell."""
    factors = [column_factor(match.column) for match in formula.matches]
    if recipe.response != "number":
        factors.append(formula.response)
    elif formula.response.call and formula.response.call.learns:
        factors.append(formula.response.arguments[1])
    for factor in formula.factors:
        if factor.contrast is not None:
            factors += [factor] * (factor.contrast.levels is None)
        elif is_categorical(recipe, factor, blank) or (
            isinstance(factor.node, Name) and blank.column(factor).content == "empty"
        ):
            factors.append(factor)
    return factors


def _scalings(recipe: Recipe, formula: ParsedFormula, blank: Values) -> dict[Stateful, Factor]:
    """The calls that learn from the rows. The other calls get their states at once."""
    calls = {}
    for factor in (formula.response, *formula.factors, *formula.offsets):
        for node in walk(factor.node):
            if not isinstance(node, Stateful):
                continue
            if not node.transform.needs_data or recipe.partial:
                blank.learn_state(node, factor, None, recipe.partial)
            elif isinstance(node.transform, Scaling):
                calls[node] = factor
            else:
                raise FormulaError(
                    f"{node.source!r} needs all the rows in memory to learn its basis. Give its "
                    "constants, as in poly(x, 2, raw=True) or a spline's knots and bounds."
                )
    return calls


def _is_ready(node: Node, states: dict[str, State]) -> bool:
    return all(each.source in states for each in walk(node) if isinstance(each, Stateful))


def _count(
    recipe: Recipe,
    formula: ParsedFormula,
    names: list[str],
    states: dict[str, State],
    factors: list[Factor],
    calls: dict[Stateful, Factor],
    part: Chunk,
) -> Census:
    frame = require_frame(part.X)
    selection = select_rows(recipe, formula, part.X, frame, None, part.sample_weight, names)
    values = Values(selection.columns, selection.table.index, states)
    tally = selection.tally
    if not tally.used:
        return Census(tally)
    labels = {}
    for factor in factors:
        numeric = factor in formula.factors and not is_categorical(recipe, factor, values)
        labels[factor.key] = distinct(values.column(factor), not numeric)
    moments = {
        call.source: Moments.of(
            values.operand(call, of)[:, None], recipe.frequencies(selection.weights), joint=False
        )
        for call, of in calls.items()
    }
    return Census(tally, labels, moments)
