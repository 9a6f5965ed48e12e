"""The vectors that come beside X: the response, the weights and the extras."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import column_or_1d

from bayeslin.data.schema import Recipe
from bayeslin.data.variables.columns import (
    Column,
    as_frame,
    as_series,
    describe_unusable,
    finite_numbers,
    first_unusable,
    require_columns,
)
from bayeslin.errors import DataError, DataTypeError


@contextmanager
def scikit_learn_errors(prefix: str = "") -> Iterator[None]:
    """Raise scikit-learn's complaints as ours, on one line."""
    try:
        yield
    except (TypeError, ValueError, OverflowError) as error:
        lines = str(error).splitlines() or [""]
        # The lines in between are a printout of the user's array.
        prose = [lines[0], *(line for line in lines[1:] if line[:1].isupper())]
        kind = DataTypeError if isinstance(error, TypeError) else DataError
        raise kind(prefix + " ".join(prose).replace(": Reshape", ". Reshape")) from None


def read_vector(values: Any, argument: str, X: Any, index: pd.Index) -> Column:
    """One value for each row of X, on `index`."""
    indexed = pd.Series | pd.DataFrame
    theirs = values.index if isinstance(values, indexed) else None
    series = None
    if (frame := as_frame(values)) is not None and frame.shape[1] == 1:
        column_or_1d(np.empty((1, 1)), warn=True)
        series = frame.iloc[:, 0]
    elif frame is None:
        series = as_series(values)
    if series is None:
        with scikit_learn_errors("" if argument == "y" else f"{argument} is not a vector: "):
            array = column_or_1d(values, warn=True)
        if array.dtype.kind == "U" and isinstance(values, list | tuple):
            array = np.array(values, dtype=object).ravel()  # NumPy would spell NaN as "nan"
        series = pd.Series(array.astype(str) if array.dtype.kind == "S" else array, copy=False)
        if np.ma.is_masked(values):
            series = series.mask(np.ma.getmaskarray(values).ravel())
    if len(series) != len(index):
        raise DataError(
            f"Found inconsistent numbers of samples: X has {len(index):,} rows and {argument} has "
            f"{len(series):,}. Give one value for each row."
        )
    if isinstance(X, pd.DataFrame) and theirs is not None and not theirs.equals(index):
        raise DataError(
            f"The index of {argument} differs from the index of X, so their rows may not match. "
            f"Use {argument}.loc[X.index] to match by label or {argument}.to_numpy() by position."
        )
    named = isinstance(series.name, str) and series.name
    return Column(str(series.name) if named else argument, series.set_axis(index))


def weight_name(sample_weight: Any) -> str | None:
    return sample_weight if isinstance(sample_weight, str) else None


def read_weights(
    sample_weight: Any, X: Any, frame: pd.DataFrame | None, index: pd.Index
) -> np.ndarray | None:
    """Our own copy of the frequencies, zeros included."""
    if sample_weight is None:
        return None
    if isinstance(sample_weight, str):
        if frame is None:
            raise DataError(
                f"sample_weight={sample_weight!r} names a column, but X is not a frame. "
                "Pass the weights themselves."
            )
        require_columns(frame, [sample_weight])
        column = Column(sample_weight, frame[sample_weight])
    else:
        if isinstance(sample_weight, Real):
            sample_weight = np.full(len(index), sample_weight)
        column = read_vector(sample_weight, "sample_weight", X, index)
    weights = column.numbers().copy()
    if where := first_unusable(weights):
        raise DataError(
            f"sample_weight contains {describe_unusable(weights[where])} in "
            f"{column.row(where[0])}. Give each row a finite weight, or 0 to leave it out."
        )
    if (negative := weights < 0).any():
        raise DataError(
            f"Negative values in data passed to sample_weight: {column.cell(np.argmax(negative))}"
            ". Weights are frequencies, so each must be 0 or more."
        )
    return weights


def read_extras(recipe: Recipe, columns: Mapping[str, Column]) -> dict[str, np.ndarray]:
    extras = {}
    for name, source in recipe.extras.items():
        column = columns[source]
        extras[name] = values = finite_numbers(column).copy()
        if name in recipe.counts and (bad := (values < 0) | (values != np.floor(values))).any():
            raise DataError(
                f"The {name} column {column.name!r} has {column.cell(np.argmax(bad))}. "
                f"{name.capitalize()} must be whole numbers, 0 or more."
            )
        if name == "se" and (bad := values < 0).any():
            raise DataError(
                f"The se column {column.name!r} has {column.cell(np.argmax(bad))}. A standard "
                "error cannot be negative."
            )
    return extras


def read_response(column: Column, classes: np.ndarray | None) -> np.ndarray:
    """Our own copy of the values, or their positions among the classes."""
    if classes is not None:
        return column.positions(classes.tolist(), "class")
    if column.content == "text" and column.words().all() and len(column.series):
        raise DataError(
            f"The response {column.name!r} must hold numbers, but has the text {column.cell(0)}. "
            "Use a classifier, such as LogisticRegression, for labels."
        )
    return finite_numbers(column).copy()
