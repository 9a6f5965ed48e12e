"""Learn a formula's levels, classes and groups from columns that show every label."""

import numpy as np
import pandas as pd

from bayeslin import limits
from bayeslin.data.formulas.expressions import Factor, Name
from bayeslin.data.formulas.groups import learn_combinations, learn_groups, learn_strata
from bayeslin.data.formulas.series import learn_series
from bayeslin.data.formulas.structure import ParsedFormula, RightSide
from bayeslin.data.formulas.values import Values
from bayeslin.data.schema import NUMBER, STRATA_KEY, Learnt, Recipe, Variable
from bayeslin.data.tables.selection import needed_columns
from bayeslin.data.variables.columns import Column
from bayeslin.data.variables.levels import learn_classes, learn_levels
from bayeslin.data.variables.matching import as_fitted
from bayeslin.errors import DataWarning, LimitError, listing, suggestion, warn


def learn_from(
    recipe: Recipe, formula: ParsedFormula, values: Values, observations: float
) -> Learnt:
    """`values` has the transforms' states, and shows each label at least once."""
    response, classes = formula.response, None
    if response.call is None:
        classes = learn_classes(_response(response, values), recipe, observations)
    elif response.call.learns:
        values.states[response.label] = response.call.learn(values.column(response.arguments[1]))
    levels = {
        factor.key: _levels(factor, values, observations, recipe.partial)
        for factor in formula.factors
        if is_categorical(recipe, factor, values)
    }
    for side in formula.sides:
        _warn_of_flat_rows(side, values, levels)
    groups = {group.key: learn_groups(group, values) for group in formula.groups}
    groups |= {factor.key: learn_combinations(factor, values) for factor in formula.absorbed}
    for term in formula.series:
        groups[term.label], values.states[term.label] = learn_series(term, values)
    if formula.baseline_strata:
        groups[STRATA_KEY] = learn_strata(formula.baseline_strata, values)
    return Learnt(
        variables=_variables(recipe, formula, values, levels),
        response=formula.response.label,
        classes=classes,
        levels=levels,
        groups=groups,
        states=values.states,
    )


def _warn_of_flat_rows(side: RightSide, values: Values, levels: dict[str, tuple]) -> None:
    """A `by` of two numbers is usually meant as a factor, but it multiplies a single curve."""
    alone = {name for term in side.fixed.terms if len(term) == 1 for name in term[0].columns}
    for basis in side.bases:
        if basis.by is None or basis.by.key in levels or alone.issuperset(basis.columns):
            continue
        if len(np.unique(values.numbers(basis.by))) == 2:
            warn(
                f"Write by=C({basis.by.key}) for a curve for each of its two values. "
                f"{basis.label!r} is one curve times the number {basis.by.label!r}, so rows where "
                "that is 0 or false get none.",
                DataWarning,
            )


def _response(factor: Factor, values: Values) -> Column:
    column = values.column(factor)
    if factor.contrast is None or (levels := factor.contrast.levels) is None:
        return column
    ordered = pd.Categorical.from_codes(column.positions(levels, "class"), levels, ordered=True)
    return Column(column.name, pd.Series(ordered, index=column.series.index))


def is_categorical(recipe: Recipe, factor: Factor, values: Values) -> bool:
    if recipe.makes_factor(factor.label) and factor.expansion is None:
        return True
    if factor.contrast is not None or not isinstance(factor.node, Name):
        return factor.contrast is not None
    column = values.columns[factor.node.column]
    return column.categorical or column.content == "text"


def _levels(factor: Factor, values: Values, observations: float, partial: bool) -> tuple:
    if factor.contrast is None or (levels := factor.contrast.levels) is None:
        return learn_levels(values.column(factor), observations, partial)
    if len(levels) > limits.FACTOR_LEVELS:
        raise LimitError(
            f"C() lists {len(levels):,} levels, and the limit is {limits.FACTOR_LEVELS:,}. "
            "An ID column is the usual cause: make it a group, as in (1 | id)."
        )
    return levels


def _variables(
    recipe: Recipe, formula: ParsedFormula, values: Values, levels: dict[str, tuple]
) -> dict[str, Variable]:
    labelled = {name for group in formula.groups + formula.absorbed for name in group.columns}
    for term in formula.series:
        labelled.update(term.columns[values.columns[term.time].content != "text" :])
    labelled.update(formula.baseline_strata, (match.column for match in formula.matches))
    known = {name: values.columns[name].levels(recipe.partial) for name in labelled}
    for match in () if recipe.partial else formula.matches:
        values.columns[match.column].require_type_of(match.labels)
        found = as_fitted(match.column, known[match.column], match.labels)
        if absent := [label for label in match.labels if label not in found]:
            warn(
                f"Check the spelling. The formula looks for {listing(absent)} in column "
                f"{match.column!r}, but no row has it.{suggestion(absent[0], known[match.column])}",
                DataWarning,
            )
    for factor in formula.factors:
        if factor.key in levels and isinstance(factor.node, Name):
            known[factor.node.column] = levels[factor.key]
    variables = {}
    for name in needed_columns(recipe, formula):
        if name in known:
            variables[name] = Variable("category", known[name])
        else:
            boolean = values.columns[name].content == "boolean"
            variables[name] = Variable("boolean") if boolean else NUMBER
    return variables
