"""Centred columns, dense or sparse, ready for matrix products."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from bayeslin.limits import require_memory


@dataclass(frozen=True)
class Matrix:
    cells: Any

    @staticmethod
    def of(X: Any, centre: np.ndarray, ones: int) -> Matrix:
        """That many columns of ones, then X less `centre`."""
        if sparse.issparse(X):
            cells = sparse.hstack([sparse.csr_array(np.ones((X.shape[0], ones))), X], "csr")
            return SparseMatrix(cells, np.r_[np.zeros(ones), centre])
        cells = np.empty((len(X), ones + len(centre)))
        cells[:, :ones] = 1
        np.subtract(X, centre, out=cells[:, ones:])
        return Matrix(cells)

    def dense(self) -> np.ndarray:
        return self.cells

    def in_single_precision(self) -> Matrix:
        return Matrix(self.cells.astype(np.float32))

    def apply(self, coefficients: np.ndarray) -> np.ndarray:
        """(n, width) -> (n, rows)"""
        return coefficients.astype(self.cells.dtype, copy=False) @ self.cells.T

    def adjoint(self, by_row: np.ndarray) -> np.ndarray:
        """(n, rows) -> (n, width)"""
        return by_row.astype(self.cells.dtype, copy=False) @ self.cells

    def gram(self, weights: np.ndarray) -> np.ndarray:
        if (weights >= 0).all():
            scaled = self.cells * np.sqrt(weights)[:, None]
            return scaled.T @ scaled  # NumPy sees the symmetry and halves the work
        return self.cells.T @ (self.cells * weights[:, None])


@dataclass(frozen=True)
class SparseMatrix(Matrix):
    """Centring would fill the matrix, so it is applied to each product instead."""

    centre: np.ndarray

    def dense(self) -> np.ndarray:
        cells = 3 * np.prod(self.cells.shape)
        require_memory(cells, "Centring these sparse columns", "Use prior='adaptive'.")
        return self.cells.toarray() - self.centre

    def in_single_precision(self) -> Matrix:
        return self

    def apply(self, coefficients: np.ndarray) -> np.ndarray:
        return (self.cells @ coefficients.T).T - (coefficients @ self.centre)[:, None]

    def adjoint(self, by_row: np.ndarray) -> np.ndarray:
        return by_row @ self.cells - np.outer(by_row.sum(axis=1), self.centre)

    def gram(self, weights: np.ndarray) -> np.ndarray:
        products = (self.cells.T @ self.cells.multiply(weights[:, None])).toarray()
        cross = np.outer(weights @ self.cells - weights.sum() * self.centre / 2, self.centre)
        return products - cross - cross.T
