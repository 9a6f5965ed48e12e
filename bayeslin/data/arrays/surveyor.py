"""Learn the columns' types, their levels and the classes, where there is no formula."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bayeslin.data.arrays.selection import (
    ArraySelection,
    as_table,
    refuse_missing,
    select_rows,
)
from bayeslin.data.partitions.census import Census, distinct, take_census
from bayeslin.data.partitions.source import Chunk, Source
from bayeslin.data.schema import NUMBER, Learnt, Recipe, Variable
from bayeslin.data.tally import Tally
from bayeslin.data.variables.columns import (
    Column,
    as_frame,
    with_text_names,
)
from bayeslin.data.variables.levels import learn_classes, learn_levels, refuse_stray_words
from bayeslin.data.variables.vectors import (
    read_vector,
    read_weights,
    unused_classes,
    weight_name,
)
from bayeslin.errors import DataError


class ArraySurveyor:
    sees_every_gap = True  # a missing value is an error, so no row is ever dropped

    def __init__(self, recipe: Recipe, part: Chunk, blank: bool) -> None:
        self.recipe, self.weight_column = recipe, weight_name(part.sample_weight)
        self.selection = select_rows(
            recipe, part.X, part.y, part.sample_weight, self.weight_column, least=0 if blank else 1
        )
        assert self.selection.y is not None
        self.response = self.selection.y
        self.columns = _label_columns(recipe, self.selection)

    def read_selection(self) -> None:
        """The columns are whole, so they show their labels already."""

    def read_partitions(self, source: Source, labels_only: bool) -> Tally:
        recipe = self.recipe
        # Where the columns are in each part, by name. The first pass will vet those without levels.
        header: Any = self.selection.header or range(self.selection.X.shape[1])
        places = {
            column.name: header[position]
            for position, column in self.columns.items()
            if recipe.coded and (_has_levels(column, recipe) or column.content == "empty")
        }
        if not places and recipe.response == "number":
            return Tally()
        census = take_census(source, [*places.values()], partial(_count, recipe, places))
        self.columns = {at: census.labels.get(c.name, c) for at, c in self.columns.items()}
        self.response = census.labels.get(None, self.response)
        return census.tally

    def learnt(self, observations: float) -> Learnt:
        recipe, selection = self.recipe, self.selection
        variables = dict.fromkeys(_names(selection), NUMBER)
        variables |= {c.name: _variable(c, recipe, observations) for c in self.columns.values()}
        classes = learn_classes(self.response, recipe, observations)
        return Learnt(
            variables,
            self.response.name,
            classes,
            selection.header,
            selection.named,
            self.weight_column,
        )


def _label_columns(recipe: Recipe, selection: ArraySelection) -> dict[int, Column]:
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


def _names(selection: ArraySelection) -> Sequence[str]:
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
    used = len(index) if weights is None else int(np.count_nonzero(weights))
    unused: tuple = ()
    if weights is not None and None in columns:
        unused = unused_classes(recipe, columns[None], weights > 0)
    return Census(Tally.of(len(index), used, weights, unused_classes=unused), labels)
