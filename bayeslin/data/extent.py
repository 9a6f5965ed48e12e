"""Where the training rows lie, so that a prediction far from all of them can say so."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from bayeslin.data.basis import BASES
from bayeslin.data.design import Design
from bayeslin.data.encoding import Encoding
from bayeslin.data.schema import Encoded
from bayeslin.data.variables.columns import row_name
from bayeslin.errors import DataWarning, warn

# How far past a column's range a value may lie, in lengths of that range.
_LEAST_MARGIN, _MOST_MARGIN = 3, 30
_ROUNDING_BITS = 12
_ROWS_ABREAST = 32


@dataclass(frozen=True)
class Extent:
    """Of each column of X and of the blocks. It merges by `+`, and has no columns if unknown."""

    lowest: np.ndarray
    highest: np.ndarray
    total: np.ndarray
    rows: int

    @classmethod
    def unknown(cls) -> Extent:
        return cls(np.zeros(0), np.zeros(0), np.zeros(0), 0)

    @classmethod
    def of(cls, rows: Design) -> Extent:
        columns = _columns(rows)
        return cls._of_sparse(columns) if sparse.issparse(columns) else cls._of_dense(columns)

    @classmethod
    def _of_sparse(cls, columns: sparse.csr_array) -> Extent:
        """Mostly-zero columns are unbounded: counts of rare words have no range to speak of."""
        rows, width = columns.shape
        full = np.flatnonzero(np.bincount(columns.indices, minlength=width) > rows / 2)
        if not len(full):
            return cls.unknown()
        known = cls._of_dense(columns[:, full].toarray())
        lowest, highest, total = np.full(width, -np.inf), np.full(width, np.inf), np.zeros(width)
        lowest[full], highest[full], total[full] = known.lowest, known.highest, known.total
        return cls(lowest, highest, total, rows)

    @classmethod
    def _of_dense(cls, columns: np.ndarray) -> Extent:
        lowest = _rounded(_down_columns(np.minimum, columns, np.inf), np.floor)
        highest = _rounded(_down_columns(np.maximum, columns, -np.inf), np.ceil)
        return cls(lowest, highest, np.ones(len(columns)) @ columns, len(columns))

    def __add__(self, other: Extent) -> Extent:
        if len(self.total) != len(other.total):
            return Extent.unknown()
        return Extent(
            np.minimum(self.lowest, other.lowest),
            np.maximum(self.highest, other.highest),
            self.total + other.total,
            self.rows + other.rows,
        )

    @cached_property
    def limits(self) -> tuple[np.ndarray, np.ndarray]:
        """The values past which each column is far outside. A constant column has none."""
        length, mean = self.highest - self.lowest, self.total / self.rows
        # A mean near one end marks a long tail, where new rows often pass the old extreme.
        near_end = np.minimum(mean - self.lowest, self.highest - mean)
        with np.errstate(all="ignore"):
            margin = length * np.clip(length / np.abs(near_end) / 2, _LEAST_MARGIN, _MOST_MARGIN)
        margin[length <= np.abs(self.highest) * 2.0 ** (2 - _ROUNDING_BITS)] = np.inf
        return self.lowest - margin, self.highest + margin

    def warn_if_far(self, encoding: Encoding, rows: Encoded) -> None:
        design = rows.design
        if not (len(self.total) and len(design)):
            return
        (low, high), columns = self.limits, _columns(design)
        # A basis's own columns mean nothing to the user, and swing widely just past the data.
        raw = [block.kind not in BASES for block in encoding.blocks for _ in block.effects]
        of_basis = design.X.shape[1] + np.flatnonzero(np.logical_not(raw))
        if len(of_basis):
            low, high = low.copy(), high.copy()
            low[of_basis], high[of_basis] = -np.inf, np.inf
        far_rows, far_columns = _cells_outside(columns, low, high)
        if not len(far_rows):
            return
        row, column = far_rows[0], far_columns[0]
        of_blocks = [f"{e} in {block.label}" for block in encoding.blocks for e in block.effects]
        warn(
            f"Check the new values and their units. {len(np.unique(far_rows)):,} of "
            f"{len(rows.index):,} rows lie far outside the training data. In "
            f"{row_name(rows.index[rows.complete], row)}, "
            f"{[*encoding.columns, *of_blocks][column]!r} is {columns[row, column]:,.6g}, and in "
            f"training it ran from about {self.lowest[column]:,.4g} to "
            f"{self.highest[column]:,.4g}. The predictions and their uncertainty assume that the "
            "model still holds there.",
            DataWarning,
        )


def _columns(rows: Design) -> Any:
    if not rows.blocks:
        return rows.X
    parts = [rows.X, *(block.values for block in rows.blocks)]
    return sparse.hstack(parts, format="csr") if sparse.issparse(rows.X) else np.hstack(parts)


def _cells_outside(columns: Any, low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, ...]:
    """Their rows and their columns. The zeros that a sparse matrix leaves out are not checked."""
    if not sparse.issparse(columns):
        return np.divmod(np.flatnonzero((columns < low) | (columns > high)), columns.shape[1])
    values, at = columns.data, columns.indices
    far = np.flatnonzero((values < low.max()) | (values > high.min()))  # which needs no look-up
    far = far[(values[far] < low[at[far]]) | (values[far] > high[at[far]])]
    return np.searchsorted(columns.indptr, far, side="right") - 1, at[far]


def _down_columns(extreme: np.ufunc, values: np.ndarray, initial: float) -> np.ndarray:
    """NumPy is slow over many short rows, so they are first laid end to end in longer ones."""
    rows, width = values.shape
    if values.flags.c_contiguous and rows > _ROWS_ABREAST:
        whole = rows // _ROWS_ABREAST
        abreast = values[: whole * _ROWS_ABREAST].reshape(whole, _ROWS_ABREAST * width)
        best = extreme.reduce(abreast).reshape(_ROWS_ABREAST, width)
        values = np.vstack([best, values[whole * _ROWS_ABREAST :]])
    return extreme.reduce(values, initial=initial)


def _rounded(values: np.ndarray, outwards: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """So that a fit saved without its data does not hold the extreme rows' exact values."""
    fraction, exponent = np.frexp(values)
    return np.ldexp(outwards(fraction * 2**_ROUNDING_BITS), exponent - _ROUNDING_BITS)
