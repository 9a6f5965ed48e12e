"""Check X, y and the weights, and choose the rows to use."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import check_array

from bayeslin.data.schema import Recipe
from bayeslin.data.selection import Selection, usable
from bayeslin.data.variables.columns import Column, as_frame, require_columns, with_text_names
from bayeslin.data.variables.vectors import read_vector, read_weights, scikit_learn_errors
from bayeslin.errors import DataError

MISSING_REMEDY = "Fill or remove the missing values, or use a formula, which drops such rows."


def read_predictors(
    recipe: Recipe, X: Any, frame: pd.DataFrame | None, weight_column: str | None, least: int
) -> Selection:
    if frame is None:
        for name, column in recipe.extras.items():
            raise DataError(f"{name}={column!r} names a column, so X must be a frame.")
        if sparse.issparse(X) and not recipe.sparse:
            raise DataError(
                "X is sparse, and this model and method need dense data. Use X.toarray()."
            )
        is_plain = type(X) in (np.ndarray, sparse.csr_array, sparse.csr_matrix) and X.ndim == 2
        if is_plain and X.dtype == float and least <= 1 <= min(X.shape):  # nothing below objects
            return Selection(X, pd.RangeIndex(X.shape[0]), named=False)
        if np.ma.is_masked(X):
            raise DataError(f"X has masked cells, which count as NaN. {MISSING_REMEDY}")
        with scikit_learn_errors():
            X = check_array(
                X,
                accept_sparse="csr",
                dtype="numeric",
                ensure_all_finite=False,
                ensure_min_samples=least,
                input_name="X",
            )
            if X.dtype.kind == "O":  # a list that holds None, say
                X = X.astype(np.float64)
        if X.dtype.kind not in "biuf":
            raise DataError(f"X holds values of type {X.dtype}. Convert them to numbers.")
        return Selection(X, pd.RangeIndex(X.shape[0]), named=False)
    named = all(isinstance(name, str) for name in frame.columns.tolist())
    frame = with_text_names(frame)
    if weight_column is not None:
        frame = frame.drop(columns=weight_column, errors="ignore")
    require_columns(frame, [*frame.columns.tolist(), *recipe.extras.values()])
    if len(frame) < least or not frame.shape[1]:
        with scikit_learn_errors():
            check_array(np.empty(frame.shape), ensure_min_samples=least)
    return Selection(frame, frame.index, named=named)


def select_rows(
    recipe: Recipe, X: Any, y: Any, sample_weight: Any, weight_column: str | None, least: int
) -> Selection:
    frame = as_frame(X)
    selection = read_predictors(recipe, X, frame, weight_column, least)
    if y is None:
        raise DataError(
            "This model requires y to be passed, but the target y is None. Pass y, or give the "
            "model a formula such as 'y ~ x'."
        )
    response = read_vector(y, "y", X, selection.index)
    weights = read_weights(sample_weight, X, frame, selection.index)
    classes = None if recipe.response == "number" else response
    selection = usable(replace(selection, y=response, weights=weights), classes, {})
    refuse_missing(selection.y or response, "y")
    return selection


def as_table(X: Any) -> pd.DataFrame:
    if sparse.issparse(X):
        raise DataError("X is sparse, and categorical columns need dense data. Use X.toarray().")
    return X if isinstance(X, pd.DataFrame) else pd.DataFrame(X, copy=False)


def refuse_missing(column: Column, argument: str) -> None:
    if column.missing.any():
        raise DataError(
            f"Input {argument} contains NaN in column {column.name!r}, "
            f"{column.row(np.argmax(column.missing))}. {MISSING_REMEDY}"
        )
