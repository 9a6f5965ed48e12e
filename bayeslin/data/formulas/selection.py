"""Read a formula for a recipe, and choose the rows that it can use."""

from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from bayeslin.data.formulas.expressions import Name
from bayeslin.data.formulas.parsing import parse
from bayeslin.data.formulas.responses import ResponseCall
from bayeslin.data.formulas.structure import ParsedFormula
from bayeslin.data.formulas.values import Values
from bayeslin.data.schema import Recipe
from bayeslin.data.tally import Tally
from bayeslin.data.variables.columns import Column, require_columns
from bayeslin.data.variables.vectors import (
    read_vector,
    read_weights,
    unused_classes,
    weight_name,
)
from bayeslin.errors import FormulaError


@dataclass(frozen=True)
class TableSelection:
    """The complete rows with a positive weight."""

    table: pd.DataFrame
    columns: dict[str, Column]
    weights: np.ndarray | None
    y: Column | None  # a response that was passed as well
    tally: Tally


def read_formula(recipe: Recipe, header: tuple[str, ...]) -> ParsedFormula:
    assert recipe.formula is not None
    formula = parse(recipe.formula, header)
    if formula.response.call is not None:
        _require_use_for(formula.response.call, recipe)
    if formula.strata and not recipe.conditional:
        raise FormulaError(
            "strata() needs a conditional likelihood, which this model is not: only a "
            "ConditionalFamily takes it. Fit large strata each on its own. A factor is no "
            "substitute: it shares one baseline hazard, and with small matched sets it inflates "
            "odds ratios."
        )
    if not (recipe.generative or recipe.conditional):
        return formula
    side, *others = formula.sides
    if recipe.conditional and others:
        raise FormulaError("A conditional likelihood takes no second formula. Remove it.")
    if recipe.generative and (side.offsets or side.groups or side.bases or others):
        raise FormulaError(
            "This model describes the predictors within each class, so it takes no offset or "
            "group term, no smooth and no second formula. Remove it, or use LogisticRegression."
        )
    # Each class or stratum has a level of its own, so factors are coded as beside an intercept.
    return replace(formula, sides=(replace(side, fixed=replace(side.fixed, intercept=True)),))


def _require_use_for(call: ResponseCall, recipe: Recipe) -> None:
    if recipe.response != "number":
        raise FormulaError(
            f"This model needs one class in each row, which {call.name}() does not give. Use "
            "GeneralizedLinearModel, with a family such as 'binomial' for cbind() or 'weibull' "
            "for a censored time."
        )
    for name in recipe.extras.keys() & call.extras:
        raise FormulaError(f"{call.name}() already gives the {name}. Leave {name}= out.")


def needed_columns(recipe: Recipe, formula: ParsedFormula) -> list[str]:
    """The columns that prediction reads."""
    return list(dict.fromkeys([*formula.predictors, *recipe.extras.values()]))


def used_columns(recipe: Recipe, formula: ParsedFormula) -> list[str]:
    """The columns that a fit reads."""
    return [*formula.response.columns, *formula.strata, *needed_columns(recipe, formula)]


def read_columns(frame: pd.DataFrame, names: list[str]) -> dict[str, Column]:
    require_columns(frame, names)
    return {name: Column(name, frame[name]) for name in names}


def select_rows(
    recipe: Recipe,
    formula: ParsedFormula,
    X: Any,
    frame: pd.DataFrame,
    y: Any,
    sample_weight: Any,
    names: list[str] | None = None,
) -> TableSelection:
    """`names` are the columns to read; by default, all that the formula uses."""
    names = list(dict.fromkeys(names or used_columns(recipe, formula)))
    columns = read_columns(frame, names)
    weights = read_weights(sample_weight, X, frame, frame.index)
    given = None if y is None else read_vector(y, "y", X, frame.index)
    wanted = np.ones(len(frame), dtype=bool) if weights is None else weights > 0
    incomplete = _incomplete(recipe, formula, Values(columns, frame.index, {}))
    gaps = [name for name, missing in incomplete.items() if missing[wanted].any()]
    keep = reduce(lambda keep, name: keep & ~incomplete[name], gaps, wanted)
    # Unlike `frame[names]`, this copies nothing when the columns come in another order.
    table = pd.concat([frame[name] for name in names], axis="columns")
    unused: tuple = ()
    if not keep.all():
        if isinstance(response := formula.response.node, Name) and response.column in columns:
            unused = unused_classes(recipe, columns[response.column], keep)
        table = table.iloc[keep]
        columns = read_columns(table, names)
        weights = None if weights is None else weights[keep]
        given = None if given is None else given.take(keep)
    dropped = int(wanted.sum() - keep.sum())
    tally = Tally.of(len(frame), len(table), weights, dropped, gaps, unused)
    return TableSelection(table, columns, weights, given, tally)


def _incomplete(recipe: Recipe, formula: ParsedFormula, values: Values) -> dict[str, np.ndarray]:
    """The rows that each column with gaps makes unusable."""
    lost = {name: column.missing for name, column in values.columns.items() if column.missing.any()}
    response = formula.response
    if response.call and response.call.allows_gaps and values.columns.keys() >= {*response.columns}:
        first, second = (values.missing(each.columns) for each in response.arguments)
        for name in lost.keys() & set(response.columns) - set(needed_columns(recipe, formula)):
            lost[name] = lost[name] & first & second
    return lost


def read_header(
    recipe: Recipe, frame: pd.DataFrame, sample_weight: Any
) -> tuple[tuple[str, ...], ParsedFormula]:
    reserved = (weight_name(sample_weight), *recipe.extras.values())
    header = tuple(name for name in frame.columns.tolist() if name not in reserved)
    formula = read_formula(recipe, header)
    require_columns(frame, formula.mentioned)
    return header, formula
