"""Learn the columns' types, their levels and the classes, where there is no formula."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bayeslin.data.arrays.selection import as_table, refuse_missing, select_rows
from bayeslin.data.partitions.census import Census, distinct, take_census
from bayeslin.data.partitions.source import Chunk, Source
from bayeslin.data.schema import NUMBER, Learnt, Recipe, Variable
from bayeslin.data.selection import Selection, usable
from bayeslin.data.variables.columns import Column, as_frame, with_text_names
from bayeslin.data.variables.levels import learn_classes, learn_levels, refuse_stray_words
from bayeslin.data.variables.vectors import read_vector, read_weights, weight_name
from bayeslin.errors import DataError


def survey_arrays(recipe: Recipe, part: Chunk, source: Source | None) -> tuple[Learnt, Selection]:
    """`part` is all the rows, or the blank of a `source`."""
    weight_column, least = weight_name(part.sample_weight), int(source is None)
    selection = select_rows(recipe, part.X, part.y, part.sample_weight, weight_column, least)
    response, columns = selection.y, _label_columns(recipe, selection)
    assert response is not None
    if source is None:
        selection.tally.require_rows()
    elif (places := _places(recipe, selection, columns)) or recipe.response != "number":
        census = take_census(source, [*places.values()], partial(_count, recipe, places))
        columns = {at: census.labels.get(c.name, c) for at, c in columns.items()}
        response = census.labels.get(None, response)
        selection = replace(selection, tally=census.tally)
    observations = selection.tally.observations
    variables = dict.fromkeys(_names(selection), NUMBER)
    variables |= {c.name: _variable(c, recipe, observations) for c in columns.values()}
    classes = learn_classes(response, recipe, observations)
    header, named = selection.header, selection.named
    return Learnt(variables, response.name, classes, header, named, weight_column), selection


def _places(recipe: Recipe, blank: Selection, columns: dict[int, Column]) -> dict[str, Any]:
    """Where the columns are in each part, by name. The first pass will vet those without levels."""
    header: Any = blank.header or range(blank.X.shape[1])
    return {
        column.name: header[position]
        for position, column in columns.items()
        if recipe.coded and (_has_levels(column, recipe) or column.content == "empty")
    }


def _label_columns(recipe: Recipe, selection: Selection) -> dict[int, Column]:
    """The columns that may be other than numbers, by position."""
    if not (recipe.categorical or isinstance(selection.X, pd.DataFrame)):
        return {}
    frame = as_table(selection.X)
    return {
        position: Column(name, frame.iloc[:, position])
        for position, (name, dtype) in enumerate(zip(_names(selection), frame.dtypes, strict=True))
        if (dtype.kind not in "iuf" or recipe.makes_factor(name))
        and name not in recipe.extras.values()
    }


def _names(selection: Selection) -> Sequence[str]:
    header, positions = selection.header, range(selection.X.shape[1])
    if header is None or (not selection.named and header == tuple(map(str, positions))):
        return [f"x{position}" for position in positions]
    return header


def _has_levels(column: Column, recipe: Recipe) -> bool:
    labels = column.categorical or column.content == "text" or recipe.makes_factor(column.name)
    return recipe.coded and labels


def _variable(column: Column, recipe: Recipe, observations: float) -> Variable:
    if _has_levels(column, recipe):
        refuse_missing(column, "X")
        return Variable("category", learn_levels(column, observations, recipe.partial))
    if column.content == "text" and column.words().any():
        refuse_stray_words(column)
        raise DataError(
            f"Column {column.name!r} has the text {column.cell(np.argmax(column.words()))}, which "
            "cannot be converted to a number. Use a formula, such as 'y ~ .', to code categories."
        )
    return Variable("boolean") if column.content == "boolean" else NUMBER


def _count(recipe: Recipe, places: dict[str, Any], part: Chunk) -> Census:
    X, frame = part.X, as_frame(part.X)
    frame = None if frame is None else with_text_names(frame)
    index = pd.RangeIndex(X.shape[0]) if frame is None else frame.index
    columns: dict[str | None, Column] = {
        name: Column(name, pd.Series(X[:, place]) if frame is None else frame[place])
        for name, place in places.items()
    }
    if recipe.response != "number":
        columns[None] = read_vector(part.y, "y", X, index)
    weights = read_weights(part.sample_weight, X, frame, index)
    labels = {}
    for name, column in columns.items():
        column = column if weights is None else column.take(weights > 0)
        refuse_missing(column, "y" if name is None else "X")
        labels[name] = distinct(column, name is None or _has_levels(column, recipe))
    rows = Selection(np.empty((len(index), 0)), index, weights=weights)
    return Census(usable(rows, columns.get(None), {}).tally, labels)
