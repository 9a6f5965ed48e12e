"""The design operator A, from coefficients to the rows' linear predictors, and its transpose.

A vector of coefficients holds block after block. The linear predictors `eta` are shaped
(channels, draws, rows), with one channel for each score and each parameter that has a formula.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import accumulate, combinations_with_replacement, pairwise
from math import prod
from typing import Any

import numpy as np
from scipy import sparse

from bayeslin.data.design import rows_of
from bayeslin.limits import require_memory
from bayeslin.parallel import spans

DENSE_SPEED = 8  # how many dense cells cost as much as a sparse one in a product
_SLAB_CELLS = 2**17


class Sums:
    """Adds up the last axis by code."""

    def __init__(self, codes: np.ndarray, levels: int) -> None:
        self.codes, self.levels = codes, levels
        self.order = None if (np.diff(codes) >= 0).all() else np.argsort(codes, kind="stable")
        ordered = codes if self.order is None else codes[self.order]
        self.starts = np.flatnonzero(np.diff(ordered, prepend=-1))
        self.lengths = np.diff(self.starts, append=len(codes))
        present = ordered[self.starts]
        self.one_each = self.order is None and len(present) == len(codes)
        in_a_run = present[-1] - present[0] == len(present) - 1
        self.present = slice(present[0], present[-1] + 1) if in_a_run else present

    def of_present(self, values: np.ndarray) -> np.ndarray:
        """The sums of only the levels that occur."""
        if self.one_each:
            return values
        if self.order is not None:
            values = values.take(self.order, axis=-1, mode="clip")
        return np.add.reduceat(values, self.starts, axis=-1)

    def __call__(self, values: np.ndarray) -> np.ndarray:
        sums = self.of_present(values)
        if len(self.starts) == self.levels:
            return sums
        every = np.zeros((*values.shape[:-1], self.levels))
        every[..., self.present] = sums
        return every

    def spread(self, by_level: np.ndarray) -> np.ndarray:
        """The transpose: a new array of each code's value."""
        if self.order is None and len(self.codes) > 8 * len(self.starts):
            return by_level[..., self.present].repeat(self.lengths, axis=-1)
        return _by_code(by_level, self.codes)


def _by_code(by_level: np.ndarray, codes: np.ndarray) -> np.ndarray:
    if by_level.shape[-1] > len(codes):  # `take` would first copy every level
        return by_level[..., codes]
    return by_level.take(codes, axis=-1, mode="clip")


@dataclass(frozen=True, eq=False)
class ColumnBlock:
    """Columns whose coefficients are shaped (copies, size, levels).

    With `codes`, a row multiplies the coefficients of its own level. Without, there is one level.
    """

    values: Any  # (rows, size); it may be sparse if there are no codes
    loadings: np.ndarray = field(default_factory=lambda: np.ones((1, 1)))  # (channels, copies)
    codes: np.ndarray | None = None
    levels: int = 1
    # Subtracting this would fill sparse values, so it is taken off each product instead.
    centre: np.ndarray | None = None

    @staticmethod
    def centred(X: Any, centre: np.ndarray, ones: int) -> ColumnBlock:
        """That many columns of ones, then X less `centre`."""
        if sparse.issparse(X):
            values = sparse.hstack([sparse.csr_array(np.ones((X.shape[0], ones))), X], "csr")
            return ColumnBlock(values, centre=np.r_[np.zeros(ones), centre])
        values = np.empty((len(X), ones + len(centre)))
        values[:, :ones] = 1
        np.subtract(X, centre, out=values[:, ones:])
        return ColumnBlock(values)

    @staticmethod
    def fastest(matrix: Any) -> ColumnBlock:
        """A sparse matrix, stored in whichever way multiplies faster."""
        is_full = DENSE_SPEED * matrix.nnz > np.prod(matrix.shape, dtype=float)
        return ColumnBlock(matrix.toarray() if is_full else matrix.tocsr())

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.loadings.shape[1], self.values.shape[1], self.levels

    @property
    def width(self) -> int:
        """The coefficients of one level."""
        return self.loadings.shape[1] * self.values.shape[1]

    @property
    def count(self) -> int:
        return self.width * self.levels

    @cached_property
    def is_sparse(self) -> bool:
        return sparse.issparse(self.values)

    @property
    def work(self) -> int:
        """The cost of one product, in dense cells."""
        return (DENSE_SPEED if self.is_sparse else 1) * self.values.size * self.shape[0]

    def take(self, rows: np.ndarray | slice) -> ColumnBlock:
        codes = None if self.codes is None else self.codes[rows]
        return replace(self, values=rows_of(self.values, rows), codes=codes)

    def astype(self, dtype: type[np.floating]) -> ColumnBlock:
        """Without codes, its products then keep to that precision."""
        centre = None if self.centre is None else self.centre.astype(dtype)
        values, loadings = self.values.astype(dtype, copy=False), self.loadings.astype(dtype)
        return replace(self, values=values, loadings=loadings, centre=centre)

    def dense(self) -> np.ndarray:
        """(rows, size)"""
        if not self.is_sparse:
            return self.values
        cells = 3 * np.prod(self.values.shape)
        require_memory(cells, "Centring these sparse columns", "Use prior='adaptive'.")
        return self.values.toarray() - (0 if self.centre is None else self.centre)

    @cached_property
    def matrix(self) -> Any:
        """(rows, size · levels), before any `centre` is taken off."""
        if self.codes is None:
            return self.values
        rows, size = self.values.shape
        columns = (self.codes[:, None] + self.levels * np.arange(size)).ravel()
        cells = self.values.ravel(), columns, size * np.arange(rows + 1)
        return sparse.csr_array(cells, (rows, size * self.levels))

    # Products, for each copy alike

    @cached_property
    def sums(self) -> Sums:
        assert self.codes is not None
        return Sums(self.codes, self.levels)

    @cached_property
    def _spread(self) -> Callable[[np.ndarray], np.ndarray]:
        """Only codes in runs gain from `sums`, which would sort any others."""
        assert self.codes is not None
        in_runs = (self.codes[1:] >= self.codes[:-1]).all()
        return self.sums.spread if in_runs else partial(_by_code, codes=self.codes)

    @cached_property
    def _transpose(self) -> Any:
        return self.values.T

    @cached_property
    def _columns(self) -> list[np.ndarray | None]:
        """None for a column of ones, which needs no multiplying."""
        return [None if (each == 1).all() else each.copy() for each in self.values.T]

    def apply(self, coefficients: np.ndarray) -> np.ndarray:
        """(..., rows), from (..., size), or with codes from (..., size, levels)."""
        if self.codes is None:
            flat = _flattened(coefficients)
            if self.is_sparse:
                product = np.ascontiguousarray((self.values @ flat.T).T)
            elif flat.shape[1] == 1:  # for which BLAS is slow
                product = flat * self._transpose
            else:
                product = np.dot(flat, self._transpose)
            if self.centre is not None:
                product -= (flat @ self.centre)[:, None]
            return product.reshape(*coefficients.shape[:-1], self.values.shape[0])
        if not len(self.codes):
            return np.zeros((*coefficients.shape[:-2], 0))
        total = None
        for at, column in enumerate(self._columns):
            addend = self._spread(coefficients[..., at, :])
            if column is not None:
                addend *= column
            total = addend if total is None else np.add(total, addend, out=total)
        assert total is not None
        return total

    def adjoint(self, by_row: np.ndarray) -> np.ndarray:
        """The transpose of `apply`. With codes, it has only the levels in `sums.present`."""
        if self.codes is not None:
            each = [
                self.sums.of_present(by_row if c is None else by_row * c) for c in self._columns
            ]
            return each[0][..., None, :] if len(each) == 1 else np.stack(each, axis=-2)
        flat = _flattened(by_row)
        product = (self._transpose @ flat.T).T if self.is_sparse else flat @ self.values
        if self.centre is not None:
            product -= np.outer(flat.sum(axis=1), self.centre)
        return product.reshape(*by_row.shape[:-1], self.values.shape[1])

    def cross(self, other: ColumnBlock, weights: np.ndarray) -> Any:
        """The weighted products of its `matrix` with the other's. They may be sparse."""
        left, right = self.matrix, other.matrix
        if left is right and isinstance(left, np.ndarray) and (weights >= 0).all():
            scaled = left * np.sqrt(weights)[:, None]
            return scaled.T @ scaled  # NumPy sees the symmetry and halves the work
        product = left.T @ (right * weights[:, None])
        if self.centre is not None:
            product = as_array(product) - np.outer(self.centre, weights @ right)
        if other.centre is not None:
            sums = weights @ left - (0 if self.centre is None else weights.sum() * self.centre)
            product = as_array(product) - np.outer(sums, other.centre)
        return product

    def gram_of_parts(self, diagonal: np.ndarray, u: np.ndarray | None) -> np.ndarray:
        """Of dense columns, where a row's curvature is -uuᵀ off its diagonal: (copies, rows) each.

        One large product then serves every pair of copies.
        """
        copies, size, _ = self.shape
        gram, blocks = np.zeros((self.width,) * 2), np.zeros((self.width, size))
        for rows in spans(len(self.values), max(_SLAB_CELLS // max(self.width, 1), self.width)):
            columns = np.ascontiguousarray(self.values[rows].T)
            blocks += _flattened(diagonal[:, None, rows] * columns) @ columns.T
            if u is not None:
                scaled = _flattened(u[:, None, rows] * columns)
                gram -= scaled @ scaled.T
        at = np.arange(copies)
        gram.reshape(copies, size, copies, size)[at, :, at] = blocks.reshape(copies, size, size)
        return gram

    # Between copies and channels, along a first axis

    @cached_property
    def entered(self) -> slice:
        """The channels that it moves."""
        at = np.flatnonzero(self.loadings.any(axis=1))
        return slice(at[0], at[-1] + 1)

    @cached_property
    def _mixing(self) -> np.ndarray | None:
        loadings = self.loadings[self.entered]
        return None if np.array_equal(loadings, np.eye(len(loadings))) else loadings

    @property
    def is_unmixed(self) -> bool:
        """Whether each channel has a copy of its own."""
        return self._mixing is None and len(self.loadings) == self.shape[0]

    def to_channels(self, by_copy: np.ndarray) -> np.ndarray:
        """For the `entered` channels."""
        if self._mixing is None:
            return by_copy
        return _mixed(self._mixing, by_copy)

    def to_copies(self, by_channel: np.ndarray) -> np.ndarray:
        """The transpose of `to_channels`."""
        if self._mixing is None:
            return by_channel
        return _mixed(self._mixing.T, by_channel)

    def copy_weights(self, other: ColumnBlock, curvature: np.ndarray) -> np.ndarray:
        """(its copies, the other's copies, ...), from (channels, channels, ...)."""
        half = self.to_copies(curvature[self.entered, other.entered])
        return other.to_copies(half.swapaxes(0, 1)).swapaxes(0, 1)


class DesignOperator:
    """Blocks on the same rows. They lie end to end in a vector, unless `spans` says where."""

    def __init__(self, blocks: Sequence[ColumnBlock], spans: Sequence[slice] = ()) -> None:
        ends = [*accumulate((block.count for block in blocks), initial=0)]
        self.blocks, self.size = blocks, ends[-1]
        self.spans = spans or [slice(*pair) for pair in pairwise(ends)]
        self.channels, self.rows = len(blocks[0].loadings), blocks[0].values.shape[0]

    def take(self, rows: np.ndarray | slice) -> DesignOperator:
        return DesignOperator([block.take(rows) for block in self.blocks], self.spans)

    def part(self, vectors: np.ndarray, at: int) -> np.ndarray:
        """A view of one block: (draws, copies, size, levels)."""
        return vectors[:, self.spans[at]].reshape(len(vectors), *self.blocks[at].shape)

    def apply(self, vectors: np.ndarray) -> np.ndarray:
        """`eta`, from (draws, size)."""
        shape, eta = (self.channels, len(vectors), self.rows), None
        for at, block in enumerate(self.blocks):
            by_copy = self.part(vectors, at).swapaxes(0, 1)
            if block.codes is None:  # the copies are mixed where the numbers are likely fewer
                addend = block.apply(block.to_channels(by_copy[..., 0]))
            else:
                addend = block.to_channels(block.apply(by_copy))
            if eta is None and addend.shape == shape:
                eta = np.ascontiguousarray(addend)
            else:
                eta = np.zeros(shape, addend.dtype) if eta is None else eta
                eta[block.entered] += addend
        assert eta is not None
        return eta

    def adjoint(self, by_row: np.ndarray) -> np.ndarray:
        """The transpose of `apply`."""
        # A sparse product comes with the draws innermost.
        order: Any = "F" if any(block.is_sparse for block in self.blocks) else "C"
        total = np.zeros((by_row.shape[1], self.size), order=order)
        self.add_parts(self.adjoint_parts(by_row), total)
        return total

    def adjoint_parts(self, by_row: np.ndarray) -> list[np.ndarray]:
        """`adjoint`, in a form that does not grow with the levels that these rows lack."""
        return [block.to_copies(block.adjoint(by_row[block.entered])) for block in self.blocks]

    def add_parts(self, parts: Sequence[np.ndarray], total: np.ndarray) -> None:
        for at, (block, part) in enumerate(zip(self.blocks, parts, strict=True)):
            present = 0 if block.codes is None else block.sums.present
            self.part(total, at)[..., present] += part.swapaxes(0, 1)

    # AᵀWA, where W is a `curvature` shaped (channels, channels, rows)

    def _crosses(
        self, curvature: np.ndarray, pairs: Iterable[tuple[int, int]] | None
    ) -> Iterator[tuple[int, int, Any]]:
        """Each submatrix that is not zero, after the row and the column at which it starts."""
        every = combinations_with_replacement(range(len(self.blocks)), 2)
        for a, b in every if pairs is None else pairs:
            first, second = self.blocks[a], self.blocks[b]
            weights = first.copy_weights(second, curvature)
            for i, j in zip(*np.nonzero(weights.any(axis=2)), strict=True):
                if a != b or i <= j:
                    cross = first.cross(second, weights[i, j])
                    row = self.spans[a].start + i * cross.shape[0]
                    column = self.spans[b].start + j * cross.shape[1]
                    yield row, column, cross
                    if row != column:
                        yield column, row, cross.T

    def gram(self, curvature: np.ndarray) -> np.ndarray:
        gram = np.zeros((self.size, self.size))
        for row, column, cross in self._crosses(curvature, None):
            gram[row : row + cross.shape[0], column : column + cross.shape[1]] = as_array(cross)
        return gram

    def sparse_gram(
        self, curvature: np.ndarray, pairs: Iterable[tuple[int, int]] | None = None
    ) -> sparse.csr_array:
        """If `pairs` of blocks are given, it is zero but between those."""
        values, places = [np.zeros(0)], [np.zeros((2, 0), int)]
        for row, column, cross in self._crosses(curvature, pairs):
            entries = sparse.coo_array(cross)
            values.append(entries.data)
            places.append(np.array([entries.row + row, entries.col + column]))
        return sparse.csr_array((np.hstack(values), np.hstack(places)), (self.size, self.size))

    def gram_diagonal(self, curvature: np.ndarray) -> np.ndarray:
        """Of the columns before any `centre` is taken off."""
        diagonal = np.zeros(self.size)
        for span, block in zip(self.spans, self.blocks, strict=True):
            weights = np.diagonal(block.copy_weights(block, curvature)).T
            diagonal[span] = (weights @ block.matrix**2).ravel()
        return diagonal


def as_array(matrix: Any) -> np.ndarray:
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def _mixed(matrix: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Along the first axis. For small arrays, `tensordot` would take most of the time itself."""
    product = np.dot(matrix, values.reshape(len(values), prod(values.shape[1:])))
    return product.reshape(len(matrix), *values.shape[1:])


def _flattened(values: np.ndarray) -> np.ndarray:
    """With two axes, the last as it was. That one may be empty, which `reshape(-1, 0)` refuses."""
    return values if values.ndim == 2 else values.reshape(prod(values.shape[:-1]), values.shape[-1])
