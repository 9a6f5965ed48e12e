"""Gather what a formula learns from: its transforms' operands, and its columns' labels."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from bayeslin.data.formulas.expressions import Factor, Name, Node, Stateful, column_factor, walk
from bayeslin.data.formulas.structure import ParsedFormula
from bayeslin.data.formulas.transforms import Scaling
from bayeslin.data.formulas.values import Values
from bayeslin.data.moments import Moments
from bayeslin.data.partitions.census import Census, distinct, take_census
from bayeslin.data.partitions.source import Chunk, Source
from bayeslin.data.schema import Learnt, Recipe, State
from bayeslin.data.selection import Selection, only
from bayeslin.data.tables.learning import is_categorical, learn_from
from bayeslin.data.tables.selection import read_formula, select_rows, used_columns
from bayeslin.data.tally import Tally
from bayeslin.data.variables.columns import Column, require_columns, require_frame
from bayeslin.data.variables.vectors import weight_name
from bayeslin.errors import DataWarning, FormulaError, warn

type _Call = tuple[Stateful, Factor]

_ROW_NAMES = "rownames", "Unnamed: 0"  # as R and pandas export them


def survey_table(
    recipe: Recipe, part: Chunk, source: Source | None, labels_only: bool, keep: np.ndarray | None
) -> tuple[Learnt, Selection]:
    """`part` is all the rows, or the blank of a `source`."""
    frame, weight_column = require_frame(part.X), weight_name(part.sample_weight)
    reserved = (weight_column, *recipe.extras.values())
    header = tuple(name for name in frame.columns.tolist() if name not in reserved)
    formula = read_formula(recipe, header)
    require_columns(frame, formula.mentioned)
    selection = select_rows(recipe, formula, part, frame, used_columns(recipe, formula))
    selection = selection if keep is None else only(selection, keep)
    values = Values(selection.columns, selection.index, {})
    if source is None:
        selection.tally.require_rows()
        selection.tally.warn_of_dropped()
        for call in formula.calls.values():
            values.learn_state(*call, recipe.frequencies(selection.weights), recipe.partial)
    else:
        tally = _read_partitions(recipe, formula, values, source, labels_only)
        selection = replace(selection, tally=tally)
    learnt = learn_from(recipe, formula, values, selection.tally.observations)
    dot = header if formula.has_dot else None
    for name in _ROW_NAMES if dot else ():
        if name in formula.predictors and name not in str(recipe.formula):
            warn(
                f"Drop the column {name!r}, or name it in the formula if you mean it. It holds "
                "the rows' names, and '.' has made it a predictor.",
                DataWarning,
            )
    return replace(learnt, header=dot, weight_column=weight_column), selection


def _read_partitions(
    recipe: Recipe, formula: ParsedFormula, values: Values, source: Source, labels_only: bool
) -> Tally:
    """Give `values`, which has no rows, the transforms' states and each of the labels."""
    _require_streamable(recipe, formula)
    factors = _labelled_factors(recipe, formula, values)
    calls, columns = _scalings(recipe, formula, values), used_columns(recipe, formula)
    if labels_only and source.can_skip_columns and factors and not calls:
        columns = [name for factor in factors for name in factor.columns]
    tally = Tally()
    # One pass, and one more for each level at which a transform is nested in what is learnt.
    while factors or calls:
        ready = [factor for factor in factors if _is_ready(factor.node, values.states)]
        due = [call for call in calls if _is_ready(call[0].operand, values.states)]
        count = partial(_count, recipe, formula, columns, dict(values.states), ready, due)
        census = take_census(source, columns, count)
        tally = census.tally
        for factor in ready:
            labels = census.labels[factor.key]
            if isinstance(factor.node, Name):
                values.columns[labels.name] = Column(labels.name, labels.series)
            else:
                values.surveyed[factor.key] = labels
        for call, _ in due:
            values.learn_scale(call, census.moments[call.source])
        factors = [factor for factor in factors if factor not in ready]
        calls = [call for call in calls if call not in due]
    return tally


def _require_streamable(recipe: Recipe, formula: ParsedFormula) -> None:
    if recipe.conditional:
        raise FormulaError(
            "A conditional likelihood needs all the rows in memory, since a partition could split "
            "a stratum. Pass a pandas frame."
        )
    if formula.groups or formula.absorbed:
        raise FormulaError(
            f"{'Group' if formula.groups else 'Absorbed'} effects need all the rows in memory. "
            "Pass a pandas frame, or remove the term."
        )
    for term in formula.series:
        raise FormulaError(f"{term.label!r} needs all the rows in memory. Pass a pandas frame.")
    for basis in (basis for side in formula.sides for basis in side.bases):
        raise FormulaError(
            f"{basis.label!r} needs all the rows in memory. Pass a pandas frame, or use a spline "
            "with given knots and bounds, such as bs()."
        )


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


def _scalings(recipe: Recipe, formula: ParsedFormula, blank: Values) -> list[_Call]:
    """The calls that learn from the rows. The other calls get their states at once."""
    calls = []
    for node, factor in formula.calls.values():
        if not node.transform.needs_data or recipe.partial:
            blank.learn_state(node, factor, None, recipe.partial)
        elif isinstance(node.transform, Scaling):
            calls.append((node, factor))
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
    calls: list[_Call],
    part: Chunk,
) -> Census:
    selection = select_rows(recipe, formula, replace(part, y=None), require_frame(part.X), names)
    values = Values(selection.columns, selection.index, states)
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
        for call, of in calls
    }
    return Census(tally, labels, moments)
