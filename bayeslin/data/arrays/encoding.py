"""Apply what was learnt to arrays, and to frames that have no formula."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bayeslin import limits
from bayeslin.data.arrays.selection import (
    MISSING_REMEDY,
    as_table,
    read_predictors,
    refuse_missing,
    select_rows,
)
from bayeslin.data.design import Design
from bayeslin.data.encoding import Encoding
from bayeslin.data.schema import Encoded, Learnt, Leniency, Recipe
from bayeslin.data.selection import Selection
from bayeslin.data.variables.columns import (
    UNSEEN,
    Column,
    as_frame,
    describe_unusable,
    first_unusable,
    row_name,
)
from bayeslin.data.variables.record import Record
from bayeslin.data.variables.vectors import read_extras, read_response
from bayeslin.errors import DataError, DataWarning, listing, warn
from bayeslin.parallel import parallel_map, spans

_COPIED_CELLS = 2**22


class ArrayEncoding(Encoding):
    def __init__(self, recipe: Recipe, learnt: Learnt) -> None:
        super().__init__(recipe, learnt)
        self.intercept = recipe.intercept
        extra_columns = set(recipe.extras.values())
        self.columns = tuple([name for name in learnt.variables if name not in extra_columns])
        self.levels = {
            self.columns.index(name): variable.levels
            for name, variable in learnt.variables.items()
            if variable.levels is not None
        }
        self.feature_names = learnt.header if learnt.named else None

    @cached_property
    def terms(self) -> dict[str, tuple[int, ...]]:  # type: ignore[override]
        return {name: (position,) for position, name in enumerate(self.columns)}

    def _encode(self, X: Any, least: int, leniency: Leniency) -> Encoded:
        if isinstance(X, Record):
            if self.feature_names is None:
                raise DataError(
                    "The model was fitted without feature names, so a dict's keys match nothing. "
                    "Pass an array with one row, or fit on a frame."
                )
            X = X.frame(self.feature_names)
        selection = read_predictors(self.recipe, X, as_frame(X), self.learnt.weight_column, least)
        complete = np.ones(len(selection.index), dtype=bool)
        return Encoded(self._design(selection, leniency, copy=False), selection.index, complete)

    def _select(self, X: Any, y: Any, sample_weight: Any, leniency: Leniency) -> Selection:
        aside = self.learnt.weight_column
        if isinstance(sample_weight, str) and sample_weight not in self.learnt.variables:
            aside = sample_weight
        return select_rows(self.recipe, X, y, sample_weight, aside, least=0)

    def _labelled(self, selection: Selection, leniency: Leniency) -> Design:
        return self._design(selection, leniency, copy=not self.recipe.borrows(selection.X))

    def _design(self, selection: Selection, leniency: Leniency, copy: bool) -> Design:
        self._require_same_columns(selection)
        X, extras = selection.X, {}
        if self.levels and all(self.recipe.makes_factor(self.columns[at]) for at in self.levels):
            X = as_table(X).set_axis(selection.index)
        if self.levels and not isinstance(X, pd.DataFrame):
            raise DataError(
                f"The model has the categorical columns "
                f"{listing(self.columns[at] for at in self.levels)}. Pass X as a frame."
            )
        if copy and not sparse.issparse(X):
            what = f"A copy of X, {X.shape[0]:,} rows by {X.shape[1]:,} columns,"
            limits.require_memory(X.shape[0] * X.shape[1], what, "Use partial_fit or Dask.")
        if isinstance(X, pd.DataFrame):
            if columns := {name: Column(name, X[name]) for name in self.recipe.extras.values()}:
                for column in columns.values():
                    refuse_missing(column, "X")
                extras, X = read_extras(self.recipe, columns), X.drop(columns=list(columns))
            X = self._from_frame(X, leniency, copy)
        elif sparse.issparse(X):
            tidy = X.has_canonical_format
            X = sparse.csr_array(X, dtype=np.float64, copy=copy or not tidy)
            X.has_canonical_format = tidy  # or it would be worked out again
            X.sum_duplicates()
        else:
            X = _copied(X) if copy else np.asarray(X, dtype=np.float64)
        self._require_finite(X, selection.index)
        for position in self.levels if leniency.unseen else ():
            X[X[:, position] == UNSEEN, position] = np.nan
        y = None if selection.y is None else read_response(selection.y, self.classes)
        return Design(X, y, selection.weights, extras=extras)

    def _from_frame(self, frame: pd.DataFrame, leniency: Leniency, copy: bool) -> np.ndarray:
        simple = all(isinstance(each, np.dtype) and each.kind in "biuf" for each in frame.dtypes)
        if simple and not self.levels:
            return frame.to_numpy(dtype=np.float64, copy=copy)
        X = np.empty(frame.shape, order="F")
        for position, name in enumerate(self.columns):
            column = Column(name, frame.iloc[:, position])
            refuse_missing(column, "X")
            levels = self.levels.get(position)
            if levels is None:
                X[:, position] = column.numbers()
            else:
                X[:, position] = column.positions(levels, lenient=leniency.unseen)
        return X

    def _require_finite(self, X: Any, index: pd.Index) -> None:
        cells = X.data if sparse.issparse(X) else X
        if not (where := first_unusable(cells)):
            return
        value = cells[where]
        if sparse.issparse(X):
            where = (np.searchsorted(X.indptr, where[0], "right") - 1, X.indices[where[0]])
        remedy = MISSING_REMEDY if np.isnan(value) else "Correct that row, or rescale the column."
        raise DataError(
            f"Input X contains {describe_unusable(value)} in column {self.columns[where[1]]!r}, "
            f"{row_name(index, where[0])}. {remedy}"
        )

    def _require_same_columns(self, selection: Selection) -> None:
        fitted, header = self.learnt.header, selection.header
        if fitted and header and header != fitted:
            raise DataError(_describe_mismatch(fitted, header))
        width, expected = selection.X.shape[1], len(self.learnt.variables)
        if width != expected:
            raise DataError(
                f"X has {width} features, but bayeslin is expecting {expected} features as input."
                " Pass the columns that the model was fitted on."
            )
        if selection.named != self.learnt.named:
            mismatch = (
                "X has feature names, but the model was fitted without feature names"
                if selection.named
                else "X does not have valid feature names, but the model was fitted with them"
            )
            warn(
                f"Check the columns' order. {mismatch}, so columns are matched by position.",
                DataWarning,
            )


def _copied(X: np.ndarray) -> np.ndarray:
    """As floats, on every core: touching fresh memory takes as long as a pass over the rows."""
    copy = np.empty_like(X, dtype=np.float64, subok=False)
    runs = spans(len(X), _COPIED_CELLS // max(X.shape[1], 1))
    list(parallel_map(lambda rows: np.copyto(copy[rows], X[rows]), runs))
    return copy


def _describe_mismatch(fitted: tuple[str, ...], header: tuple[str, ...]) -> str:
    message = "The feature names should match those that were passed during fit."
    if unseen := sorted(set(header) - set(fitted)):
        message += f" Feature names unseen at fit time: {listing(unseen)}."
    if absent := sorted(set(fitted) - set(header)):
        message += f" Feature names seen at fit time, yet now missing: {listing(absent)}."
    if not (unseen or absent):
        message += " Feature names must be in the same order as they were in fit."
    return f"{message} Pass the columns {listing(fitted)}, in that order."
