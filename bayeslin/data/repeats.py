"""Which values and which rows recur, in a summary that merges across blocks of rows."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from bayeslin.data.design import Design

_GLANCE = 8  # rows, which are enough to show that most columns have a third value
_ROWS_PER_COLUMN = 2  # distinct rows are counted up to this many
_MIXER = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class Repeats:
    count: float  # of rows, or of their trials
    nonzero: np.ndarray  # each column's count of values that are not zero
    ends: np.ndarray  # (2, columns): the least and greatest value, or ∓inf if it has a third
    hashes: np.ndarray  # of the distinct rows; the high half of each is of the predictors alone

    @classmethod
    def of(cls, rows: Design) -> Repeats:
        X, weights = rows.X, rows.frequencies * rows.extras.get("trials", 1)
        if sparse.issparse(X):
            stored = np.repeat(weights, np.diff(X.indptr)) * (X.data != 0)
            nonzero, ends = np.bincount(X.indices, stored, X.shape[1]), _sparse_ends(X)
        else:
            nonzero = np.einsum("i,ij->j", weights, X != 0)
            ends = _ends(X[:_GLANCE])
            undecided = ends[0] > -np.inf
            ends[:, undecided] = _ends(X[:, undecided])
        return cls(weights.sum(), nonzero, ends, _hashes(rows)[: _most_rows(X.shape[1]) + 1])

    def __add__(self, other: Repeats) -> Repeats:
        both = [each.ends for each in (self, other) if len(each.hashes)] or [self.ends]
        hashes = np.union1d(self.hashes, other.hashes)[: _most_rows(len(self.nonzero)) + 1]
        return Repeats(
            self.count + other.count, self.nonzero + other.nonzero, _ends(np.vstack(both)), hashes
        )

    @property
    def gaps(self) -> np.ndarray:
        """Between each column's two values, or 0 if it has more or fewer."""
        gaps = self.ends[1] - self.ends[0]
        return np.where(np.isfinite(gaps), gaps, 0)

    @property
    def distinct_rows(self) -> float:
        """Infinite if they far outnumber the columns."""
        return len(self.hashes) if len(self.hashes) <= _most_rows(len(self.nonzero)) else np.inf

    @property
    def distinct_predictors(self) -> int:
        """Rows that differ in more than their response."""
        return len(np.unique(self.hashes >> 32))


def may_be_wide(rows: Design) -> bool:
    """False if the first rows show that distinct rows far outnumber the columns."""
    most = _most_rows(rows.X.shape[1])
    if len(rows) <= most:
        return True
    if len(set(rows.response[: 2 * most].tolist())) > most:
        return False
    return len(_hashes(rows[: 4 * most])) <= most


def _most_rows(columns: int) -> int:
    return _ROWS_PER_COLUMN * (columns + 1)


def _ends(values: np.ndarray) -> np.ndarray:
    low, high = values.min(axis=0, initial=np.inf), values.max(axis=0, initial=-np.inf)
    has_third = ((low < values) & (values < high)).any(axis=0)
    return np.where(has_third, [[-np.inf], [np.inf]], [low, high])


def _sparse_ends(X: Any) -> np.ndarray:
    has_zero = np.bincount(X.indices, minlength=X.shape[1]) < X.shape[0]
    low, high = ends = np.where(has_zero, 0, [[np.inf], [-np.inf]])
    np.minimum.at(low, X.indices, X.data)
    np.maximum.at(high, X.indices, X.data)
    has_third = has_zero & (low < 0) & (high > 0)
    has_third[X.indices[(low[X.indices] < X.data) & (high[X.indices] > X.data)]] = True
    return np.where(has_third, [[-np.inf], [np.inf]], ends)


def _hashes(rows: Design) -> np.ndarray:
    """Sorted, with no repeats."""
    vectors = [] if rows.offset is None else [rows.offset]
    for values in (rows.X, *(block.values for block in rows.blocks)):
        # The last bits are dropped, since a product may round equal rows differently.
        sums = values @ np.sin(np.arange(1.0, values.shape[1] + 1) ** 2)
        fraction, exponent = np.frexp(sums)
        vectors.append(np.ldexp(np.round(fraction * 2**40), exponent))
    vectors += [block.codes for block in rows.blocks if block.codes is not None]
    of_predictors = _hash(vectors)
    whole = _hash([*vectors, rows.response, *rows.extras.values()])
    return np.unique((of_predictors << 32 | whole).view(np.int64))


def _hash(vectors: list[np.ndarray]) -> np.ndarray:
    """32 bits for each row."""
    state = np.zeros(len(vectors[0]), dtype=np.uint64)
    for vector in vectors:
        state ^= np.add(vector, 0.0, dtype=float).view(np.uint64)  # adding turns -0 into 0
        state = (state ^ state >> 32) * _MIXER
    return state >> 32
