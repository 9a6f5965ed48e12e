"""Read a formula for a recipe, and choose the rows that it can use."""

from dataclasses import replace

import numpy as np
import pandas as pd

from bayeslin.data.formulas.expressions import Name
from bayeslin.data.formulas.parsing import parse
from bayeslin.data.formulas.responses import ResponseCall
from bayeslin.data.formulas.structure import ParsedFormula
from bayeslin.data.formulas.values import Values
from bayeslin.data.partitions.source import Chunk
from bayeslin.data.schema import Recipe
from bayeslin.data.selection import Selection, usable
from bayeslin.data.variables.columns import Column, require_columns
from bayeslin.data.variables.record import Record
from bayeslin.data.variables.vectors import read_vector, read_weights
from bayeslin.errors import FormulaError


def read_formula(recipe: Recipe, header: tuple[str, ...]) -> ParsedFormula:
    assert recipe.formula is not None
    formula = parse(recipe.formula, header)
    if formula.response.call is not None:
        _require_use_for(formula.response.call, recipe)
    if formula.baseline_strata and not recipe.conditional:
        name = formula.strata[0] if formula.strata[0].isidentifier() else f"`{formula.strata[0]}`"
        raise FormulaError(
            "strata() gives each level a baseline hazard of any shape, which only family='cox' "
            "can leave free. In the weibull, lognormal and log-logistic families, give each level "
            f"its own scale and shape with '+ C({name}); sigma ~ C({name})'."
        )
    if formula.strata and not recipe.conditional:
        raise FormulaError(
            "strata() needs a conditional likelihood: that of LogisticRegression, for matched sets "
            "and choices, or of family='cox'. A factor is no substitute with small matched sets, "
            "where it inflates odds ratios."
        )
    if formula.absorbed and (recipe.generative or recipe.conditional or recipe.partial):
        raise FormulaError(f"'|' absorbs fixed effects, which {_why_no_absorbing(recipe)}")
    if not (recipe.generative or recipe.conditional):
        return formula
    side, *others = formula.sides
    if recipe.conditional and others:
        raise FormulaError("A conditional likelihood takes no second formula. Remove it.")
    if recipe.generative and (side.offsets or side.groups or side.bases or side.series or others):
        raise FormulaError(
            "This model describes the predictors within each class, so it takes no offset or "
            "group term, no smooth or series and no second formula. Remove it, or use "
            "LogisticRegression."
        )
    # Each class or stratum has a level of its own, so factors are coded as beside an intercept.
    return replace(formula, sides=(replace(side, fixed=replace(side.fixed, intercept=True)),))


def _why_no_absorbing(recipe: Recipe) -> str:
    if recipe.conditional:
        return "a conditional likelihood does not take. Put those factors in strata() or C()."
    if recipe.generative:
        return "a model of the predictors within each class does not take. Use LogisticRegression."
    return "need all the rows at once. Use fit."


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
    of_fit = [*formula.response.columns, *formula.strata, *recipe.jackknife.columns]
    return [*of_fit, *needed_columns(recipe, formula)]


def read_columns(frame: pd.DataFrame | Record, names: list[str]) -> dict[str, Column]:
    require_columns(frame, names)
    return {name: Column(name, frame[name]) for name in names}


def select_rows(
    recipe: Recipe, formula: ParsedFormula, part: Chunk, frame: pd.DataFrame, names: list[str]
) -> Selection:
    """`frame` is the part's X, and `names` are the columns to read."""
    columns = read_columns(frame, names)
    weights = read_weights(part.sample_weight, part.X, frame, frame.index)
    given = None if part.y is None else read_vector(part.y, "y", part.X, frame.index)
    lost = _incomplete(recipe, formula, Values(columns, frame.index, {}))
    # Unlike `frame[names]`, this copies nothing when the columns come in another order.
    table = pd.concat([frame[name] for name in columns], axis="columns")
    response, classes = formula.response.node, None
    if isinstance(response, Name) and recipe.response != "number":
        classes = columns.get(response.column)
    return usable(Selection(table, table.index, given, weights, columns=columns), classes, lost)


def _incomplete(recipe: Recipe, formula: ParsedFormula, values: Values) -> dict[str, np.ndarray]:
    """The rows that each column with gaps makes unusable."""
    lost = {name: column.missing for name, column in values.columns.items() if column.missing.any()}
    response = formula.response
    if response.call and response.call.allows_gaps and values.columns.keys() >= {*response.columns}:
        first, second = (values.missing(each.columns) for each in response.arguments)
        for name in lost.keys() & set(response.columns) - set(needed_columns(recipe, formula)):
            lost[name] = lost[name] & first & second
    return lost
