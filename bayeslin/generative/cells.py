"""Operations on a block of rows that work alike on dense and CSR arrays, and keep CSR sparse."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy import sparse, special

from bayeslin.data.design import Design
from bayeslin.data.moments import Moments
from bayeslin.errors import DataError
from bayeslin.generative.part import quoted


def columns_of(X: Any, positions: np.ndarray) -> Any:
    """The columns at these increasing positions, without a copy if that is all of them."""
    return X if len(positions) == X.shape[1] else X[:, positions]


def dense(X: Any) -> np.ndarray:
    return X.toarray() if sparse.issparse(X) else X


def stored(X: Any) -> np.ndarray:
    """The values, which for a sparse array leave out zeros."""
    return X.data if sparse.issparse(X) else X


def stored_columns(X: Any) -> np.ndarray:
    """The column of each of `stored(X)`, which it broadcasts against."""
    return X.indices if sparse.issparse(X) else np.arange(X.shape[1])


def with_values(X: Any, values: np.ndarray) -> Any:
    """An array like `X`, with these in place of `stored(X)`."""
    values = values.astype(float, copy=False)
    if sparse.issparse(X):
        return sparse.csr_array((values, X.indices, X.indptr), shape=X.shape)
    return values


def split_missing(X: Any) -> tuple[Any, Any]:
    """`X` with zero for NaN, and a 0/1 array of where that was, or None if nowhere."""
    missing = np.isnan(stored(X))
    if not missing.any():
        return X, None
    return with_values(X, np.where(missing, 0, stored(X))), with_values(X, missing)


def refuse_values(X: Any, bad: np.ndarray, names: Iterable[str], rule: str) -> None:
    """Raise about the first of `stored(X)` that `bad` marks."""
    if bad.any():
        first = int(bad.argmax())
        column = X.indices[first] if sparse.issparse(X) else first % X.shape[1]
        value = stored(X).flat[first]
        raise DataError(f"Column {quoted(list(names)[column])} holds {value:g}, but {rule}")


def log_factorials(X: Any) -> np.ndarray:
    """(rows, 1): each row's sum."""
    return with_values(X, special.gammaln(stored(X) + 1)).sum(axis=1)[:, None]


def class_positions(rows: Design) -> np.ndarray:
    return rows.response.astype(np.intp, copy=False)


def class_sums(X: Any, y: np.ndarray, weights: np.ndarray | None, classes: int) -> np.ndarray:
    """(classes, columns): weighted sums."""
    height, width = X.shape
    if not sparse.issparse(X):
        frequencies = np.ones(height) if weights is None else weights
        return sparse.csr_array((frequencies, (y, np.arange(height))), (classes, height)) @ X
    lengths = np.diff(X.indptr)
    cells = np.repeat(y * width, lengths)
    cells += X.indices
    values = X.data if weights is None else X.data * np.repeat(weights, lengths)
    return np.bincount(cells, values, classes * width).astype(float).reshape(classes, width)


def class_moments(X: Any, rows: Design, classes: int, *, joint: bool) -> dict[str, Moments]:
    y = class_positions(rows)
    # NumPy centres a few long columns faster than many short rows.
    columns = None if sparse.issparse(X) else np.ascontiguousarray(X.T)
    moments = {}
    for k in range(classes):
        members = np.flatnonzero(y == k)
        values = X[members] if columns is None else columns.take(members, axis=1, mode="clip").T
        weights = None if rows.weights is None else rows.weights[members]
        moments[f"moments_{k}"] = Moments.of(
            dense(values) if joint else values, weights, joint=joint
        )
    return moments


def as_table(values: np.ndarray) -> np.ndarray:
    """(draws, classes, columns) -> (columns, draws, classes), laid out for `apply_table`."""
    return np.ascontiguousarray(values.transpose(2, 0, 1), dtype=float)


def apply_table(X: Any, table: np.ndarray) -> np.ndarray:
    """(draws, rows, classes): the rows' weighted sums of a table, as one matrix product."""
    width, draws, classes = table.shape
    product = X @ table.reshape(width, draws * classes)
    return product.reshape(X.shape[0], draws, classes).transpose(1, 0, 2)


class LogTable:
    """Weighted sums of log probabilities, in which 0 × log 0 is 0."""

    def __init__(self, probabilities: np.ndarray) -> None:
        table = as_table(probabilities)
        zero = table == 0
        self.logs = np.log(np.where(zero, 1, table))
        self.zeros = zero.astype(float) if zero.any() else None

    def sums(self, X: Any) -> np.ndarray:
        total = apply_table(X, self.logs)
        if self.zeros is not None:
            total[apply_table(X, self.zeros) > 0] = -np.inf
        return total
