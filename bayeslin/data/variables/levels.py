"""Learn a factor's levels and a response's classes, and catch columns that only look like one."""

import unicodedata
from collections.abc import Sequence

import numpy as np
import pandas as pd

from bayeslin import limits
from bayeslin.data.schema import Label, Recipe, plain
from bayeslin.data.variables.columns import EXACT_INTEGERS, Column, finite_numbers
from bayeslin.errors import DataError, DataWarning, LimitError, OptionError, listing, warn

_ID_ROWS = 30  # with fewer rows, a level for each may be intended
_ID_SHARE = 0.9
_NUMERIC_TEXT_LEVELS = 10
_FRACTIONAL_GRADES = 20  # half stars are a rating; more distinct fractions are a measurement


def learn_levels(column: Column, observations: float, partial: bool) -> tuple[Label, ...]:
    """The levels of a predictor that is used as a factor."""
    if not column.declared:
        column.refuse_time()
        refuse_stray_words(column)
    levels = column.levels(unused=partial)
    remedy = "An ID column is the usual cause: leave it out, or make it a group, as in (1 | id)."
    if len(levels) > limits.FACTOR_LEVELS:
        raise LimitError(
            f"Column {column.name!r} has {len(levels):,} levels, and the limit is "
            f"{limits.FACTOR_LEVELS:,}. {remedy}"
        )
    if not (column.declared or partial) and _is_identifier(levels, observations):
        raise LimitError(
            f"Column {column.name!r} has {len(levels):,} levels in {len(column.series):,} rows, "
            f"so nearly every row is its own level. {remedy} Wrap it in C() to keep it."
        )
    if not column.declared and len(levels) > _NUMERIC_TEXT_LEVELS and not column.words().any():
        warn(
            "Convert the column to numbers, or wrap it in C() if a factor is meant. Column "
            f"{column.name!r} holds numbers stored as text, so it becomes a factor with "
            f"{len(levels):,} levels.",
            DataWarning,
        )
    if len(levels) == 1:
        warn(
            f"Leave the column out, or add rows with another level. Column {column.name!r} has "
            f"only one level, {levels[0]!r}, so its effect cannot be estimated.",
            DataWarning,
        )
    warn_of_lookalikes(column.name, levels)
    return levels


def learn_classes(column: Column, recipe: Recipe, observations: float) -> np.ndarray | None:
    """The response's labels in their own type, or None for a numeric response."""
    if recipe.response == "number":
        return None
    if recipe.classes is not None:
        return _declared_classes(column, recipe)
    if not column.declared:
        column.refuse_time()
        if recipe.formula is not None:
            refuse_stray_words(column)
    if column.content == "number" and not column.categorical:
        _refuse_continuous(column, recipe, observations)
    if recipe.response == "ordered":
        _require_order(column)
    labels = column.levels(unused=recipe.partial)
    too_many = len(labels) > limits.CLASSES
    if too_many or (not recipe.partial and _is_identifier(labels, observations)):
        why = f"the limit is {limits.CLASSES:,}" if too_many else "nearly every row is its own"
        raise LimitError(
            f"The response {column.name!r} has {len(labels):,} classes in {len(column.series):,} "
            f"rows, and {why}. An ID column is the usual cause; for a continuous response, use a "
            "regression."
        )
    if len(labels) == 1 and not (recipe.partial or recipe.generative):
        raise DataError(
            f"The response {column.name!r} has only 1 class, {labels[0]!r}, in the rows used. "
            "A classifier needs rows from at least 2 classes."
        )
    warn_of_lookalikes(column.name, labels)
    return _class_array(labels, column)


def refuse_stray_words(column: Column) -> None:
    if column.content != "text":
        return
    words = column.words()
    if words.any() and 2 * words.sum() < len(words):
        raise DataError(
            f"Column {column.name!r} is mostly numbers, but has the text "
            f"{column.cell(np.argmax(words))}. Correct the cell or mark it as missing; if the "
            "values are categories, wrap the column in C() or make it a Categorical."
        )


def warn_of_lookalikes(name: str, levels: Sequence[Label]) -> None:
    if huge := [x for x in levels if isinstance(x, float) and abs(x) >= EXACT_INTEGERS]:
        warn(
            f"Read the column as text, or with dtype='Int64'. Column {name!r} holds labels such as "
            f"{huge[0]:.0f} as floats, which round them, so different ones may have merged.",
            DataWarning,
        )
    spellings: dict[str, list[str]] = {}
    for level in levels:
        if isinstance(level, str):
            bare = " ".join(unicodedata.normalize("NFKC", level).split()).rstrip(".,;。")
            spellings.setdefault(bare.casefold(), []).append(level)
    if alike := [level for group in spellings.values() if len(group) > 1 for level in group]:
        warn(
            f"Spell alike the values that mean the same. Column {name!r} has values that differ "
            "only by case or padding, or by a stop or their letters' width, and they count as "
            f"different: {listing(alike)}.",
            DataWarning,
        )


def _is_identifier(levels: Sequence[Label], observations: float) -> bool:
    return observations >= _ID_ROWS and len(levels) > _ID_SHARE * observations


def _refuse_continuous(column: Column, recipe: Recipe, observations: float) -> None:
    values = finite_numbers(column)
    fractional = values != np.floor(values)
    if column.declared or not fractional.any():
        return
    grades = min(_FRACTIONAL_GRADES, observations / 2)
    if recipe.response == "ordered" and len(np.unique(values)) <= grades:
        return
    raise DataError(
        f"Unknown label type: continuous. The response {column.name!r} has "
        f"{column.cell(np.argmax(fractional))}, which is not a class. Use a regression (for "
        "proportions, family='beta' or the response cbind(successes, failures)), or make the "
        "column a Categorical if its values are labels."
    )


def _require_order(column: Column) -> None:
    if column.content != "text":
        return
    labels = column.levels(unused=True)
    # An unordered Categorical in alphabetical order is what astype("category") gives.
    if column.categorical and (column.series.cat.ordered or list(labels) != sorted(labels)):
        return
    raise DataError(
        f"The response {column.name!r} is text with no order: {listing(labels)}. Order it with "
        "pd.Categorical(values, categories=[lowest, ..., highest], ordered=True), or write "
        "C(name, levels=[lowest, ..., highest]) in the formula."
    )


def _declared_classes(column: Column, recipe: Recipe) -> np.ndarray:
    labels = list(dict.fromkeys(map(plain, recipe.classes or ())))
    texts = {isinstance(label, str) for label in labels}
    fewest = 1 if recipe.generative else 2
    if not fewest <= len(labels) <= limits.CLASSES or len(texts) > 1 or pd.isna(labels).any():
        raise OptionError(
            f"classes must list {fewest} to {limits.CLASSES} labels, all text or all numbers, "
            f"not [{listing(labels)}]."
        )
    if column.categorical and set(labels) <= set(categories := column.levels(unused=True)):
        labels.sort(key=categories.index)
    elif recipe.response == "class" or texts == {False}:
        labels.sort()
    return _class_array(labels, column)


def _class_array(labels: Sequence[Label], column: Column) -> np.ndarray:
    if isinstance(labels[0], str):
        return np.array(labels, dtype=object)
    classes, dtype = np.array(labels), column.series.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in "iuf" and classes.dtype.kind != "b":
        same_kind = (dtype.kind == "f") == (classes.dtype.kind == "f")
        if same_kind and (classes.astype(dtype) == classes).all():
            return classes.astype(dtype)
    return classes
