"""Blocks with no levels as one matrix, for many products in either precision."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from bayeslin.latent_protocol import Columns

DENSE_SPEED = 8  # how many dense cells cost as much as a sparse one in a product


def product_work(block: Columns) -> int:
    """The cost of one product with the block, in dense cells."""
    speed = DENSE_SPEED if sparse.issparse(block.values) else 1
    return speed * block.values.size * block.shape[0]


class Stacked:
    """Coefficients are (size, draws), which a sparse product takes with no copy.

    They run block by block, and within a block column by column, each with all its copies.
    """

    def __init__(self, blocks: Sequence[Columns], dtype: type[np.floating]) -> None:
        values = [block.values for block in blocks]
        self.is_sparse = any(map(sparse.issparse, values))
        if self.is_sparse:
            self.matrix = sparse.hstack([*map(sparse.csc_array, values)], "csc", dtype)
        else:
            self.matrix = np.hstack(values, dtype=dtype)
        self.transpose = self.matrix.T
        self.loadings = [block.loadings.astype(dtype) for block in blocks]
        self.predictors = len(self.loadings[0])
        self.is_plain = all(np.array_equal(each, [[1]]) for each in self.loadings)
        self.cuts = np.cumsum([block.count for block in blocks])[:-1]
        self.column_cuts = np.cumsum([block.shape[1] for block in blocks])[:-1]

    def eta(self, coefficients: np.ndarray) -> np.ndarray:
        """(predictors, draws, rows)"""
        draws = coefficients.shape[1]
        if not self.is_plain:
            parts = zip(self.loadings, np.split(coefficients, self.cuts), strict=True)
            loaded = [each @ part.reshape(-1, each.shape[1], draws) for each, part in parts]
            coefficients = np.concatenate(loaded).reshape(-1, self.predictors * draws)
        if self.is_sparse:
            eta = np.ascontiguousarray((self.matrix @ coefficients).T)
        else:
            eta = coefficients.T @ self.transpose
        return eta.reshape(self.predictors, draws, -1)

    def transposed(self, by_row: np.ndarray) -> np.ndarray:
        """The transpose of `eta`."""
        predictors, draws, rows = by_row.shape
        sums = self.transpose @ by_row.reshape(-1, rows).T.astype(self.matrix.dtype, copy=False)
        if self.is_plain:
            return sums
        by_block = np.split(sums.reshape(-1, predictors, draws), self.column_cuts)
        parts = zip(self.loadings, by_block, strict=True)
        return np.concatenate([(each.T @ part).reshape(-1, draws) for each, part in parts])
