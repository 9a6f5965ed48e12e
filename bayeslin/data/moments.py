"""Summaries of rows that merge without losing digits."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import add
from typing import Any

import numpy as np
import scipy
from scipy import sparse

from bayeslin.parallel import spans

# A Gram matrix squares the condition number, so it serves only blocks where that costs
# fewer than about three digits.
_SMALLEST_PIVOT = 0.05
_NARROW = 200
RANK_TOLERANCE = 2e-14


@dataclass(frozen=True)
class Moments:
    """The weighted count, mean and scatter of some columns.

    The mean is `origin + shift`, where the origin lies among the data. Columns far from zero
    then keep their digits, and constant columns have a scatter of exactly zero.
    """

    count: float
    origin: np.ndarray
    shift: np.ndarray
    root: np.ndarray  # upper triangular R with RᵀR the scatter; or, if 1-D, each column's norm

    @classmethod
    def of(cls, values: Any, weights: np.ndarray | None, *, joint: bool = True) -> Moments:
        """With `joint=False`, leave out the cross-products. The rows may then be sparse."""
        rows, width = values.shape
        if not rows:
            root = np.zeros((0, width) if joint else width)
            return cls(0.0, np.zeros(width), np.zeros(width), root)
        if sparse.issparse(values):
            return cls._of_sparse(values, np.ones(rows) if weights is None else weights)
        return cls._about(values[0].copy(), values - values[0], weights, joint)

    @classmethod
    def _about(
        cls, origin: np.ndarray, centred: np.ndarray, weights: np.ndarray | None, joint: bool
    ) -> Moments:
        """From the rows less `origin`, which it overwrites."""
        frequencies = np.ones(len(centred)) if weights is None else weights
        count = float(frequencies.sum())
        shift = frequencies @ centred / count
        centred -= shift
        if weights is not None:
            centred *= np.sqrt(weights)[:, None]
        return cls._moved(count, origin, shift, _triangular(centred) if joint else _norms(centred))

    @classmethod
    def _of_sparse(cls, X: Any, weights: np.ndarray) -> Moments:
        count, (rows, width), at = float(weights.sum()), X.shape, X.indices
        stored = np.repeat(weights, np.diff(X.indptr))
        full = np.bincount(at, minlength=width) == rows
        zeros = np.where(full, 0, np.maximum(count - np.bincount(at, stored, width), 0))
        origin = X[:1].toarray()[0] * full
        centred = X.data - origin[at]
        shift = np.bincount(at, stored * centred, width) / count
        squares = np.bincount(at, stored * (centred - shift[at]) ** 2, width) + zeros * shift**2
        return cls._moved(count, origin, shift, np.sqrt(squares))

    @classmethod
    def _moved(
        cls, count: float, origin: np.ndarray, shift: np.ndarray, root: np.ndarray
    ) -> Moments:
        """Off the first row, which a fit saved without its data must not hold."""
        moved = np.where(_norms(np.atleast_2d(root)) > 0, origin + shift, origin)
        return cls(count, moved, (origin - moved) + shift, root)

    @classmethod
    def beside(cls, X: Any, last: np.ndarray, weights: np.ndarray | None) -> Moments:
        """Of the columns of X and one more. Sparse X stays sparse."""
        if not sparse.issparse(X):
            both = np.column_stack([X, last]).astype(float, copy=False)
            if not len(both):
                return cls.of(both, weights)
            origin = both[0].copy()
            both -= origin  # in place, since a second copy would push the block out of the cache
            return cls._about(origin, both, weights, joint=True)
        if X.shape[1] <= _NARROW:
            # A QR keeps digits that sparse cross-products lose. It sees a megabyte at a time.
            slabs = (
                cls.beside(X[at].toarray(), last[at], None if weights is None else weights[at])
                for at in spans(len(last), 2**17 // _NARROW)
            )
            return reduce(add, slabs)
        # Without the cross-products, which could fill the memory.
        left, right = (cls.of(each, weights, joint=False) for each in (X, last[:, None]))
        origin, shift = np.r_[left.origin, right.origin], np.r_[left.shift, right.shift]
        return cls(left.count, origin, shift, np.r_[left.root, right.root])

    def __add__(self, other: Moments) -> Moments:
        if not (self.count and other.count):
            return self if self.count else other
        count = self.count + other.count
        gap = other.mean_from(self.origin) - self.shift
        stacked = np.vstack(
            [self.root, other.root, gap * np.sqrt(self.count * other.count / count)]
        )
        root = np.linalg.qr(stacked, mode="r") if self.root.ndim == 2 else _norms(stacked)
        return Moments(count, self.origin, self.shift + gap * (other.count / count), root)

    @property
    def mean(self) -> np.ndarray:
        return self.origin + self.shift

    def mean_from(self, point: np.ndarray) -> np.ndarray:
        """`mean - point`, exact even when both are far from zero."""
        return (self.origin - point) + self.shift

    @cached_property
    def sd(self) -> np.ndarray:
        """With divisor n."""
        return _norms(np.atleast_2d(self.root)) / np.sqrt(self.count or 1)

    @property
    def scale(self) -> np.ndarray:
        """A positive unit for each column: its sd, or for a constant its size, or else 1."""
        fallback = np.where(self.mean != 0, np.abs(self.mean), 1.0)
        return np.where(self.sd > 0, self.sd, fallback)

    def uncentred_root(self) -> np.ndarray:
        """A matrix whose Gram matrix is that of the columns with a column of ones put first."""
        first = np.sqrt(self.count) * np.r_[1.0, self.mean]
        return np.vstack([first, np.pad(self.root, ((0, 0), (1, 0)))])


type Statistics = Mapping[str, Any]  # each value is an array or a dataclass of them, with a `+`


def merge_statistics(left: Statistics, right: Statistics) -> Statistics:
    """A statistic that some block left out is unknown."""
    return {name: left[name] + right[name] for name in left if name in right}


def dependent_columns(root: np.ndarray, sizes: np.ndarray | None = None) -> np.ndarray:
    """Positions of the columns that take part in an exact linear dependence.

    Each column is measured against its size before centring, which sets its rounding error, so
    units do not matter. `sizes` gives those norms when `root` is centred.
    """
    width = root.shape[1]
    if not width:
        return np.zeros(0, dtype=int)
    sizes = _norms(root) if sizes is None else sizes
    scaled = root / np.where(sizes > 0, sizes, 1)
    if len(root) >= width > _NARROW:  # an estimate of the condition number is far quicker
        square = np.linalg.qr(scaled, mode="r")
        if scipy.linalg.lapack.dtrcon(square)[0] > 1e-9 and np.abs(np.diag(square)).min() > 1e-9:
            return np.zeros(0, dtype=int)
    _, singular, basis = np.linalg.svd(scaled, full_matrices=False)
    spanned = basis[singular > RANK_TOLERANCE * np.sqrt(width)]
    if len(spanned) == width:
        return np.zeros(0, dtype=int)
    return np.flatnonzero(1 - (spanned**2).sum(axis=0) > 1e-12)


def _norms(values: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("ij,ij->j", values, values))


def _triangular(centred: np.ndarray) -> np.ndarray:
    rows, width = centred.shape
    if rows > max(4 * width, 256):
        gram = centred.T @ centred
        try:
            root = np.linalg.cholesky(gram, upper=True)
        except np.linalg.LinAlgError:
            pass
        else:
            if (np.diag(root) > _SMALLEST_PIVOT * np.sqrt(np.diag(gram))).all():
                return root
    if width > max(4 * rows, 256):
        # The first columns settle Q, and one product applies it faster than LAPACK's reflections.
        turn, square = np.linalg.qr(centred[:, :rows])
        root = turn.T @ centred
        root[:, :rows] = square
        return root
    return np.linalg.qr(centred, mode="r")
