"""Cross-products as sparse matrices, for blocks too large to hold theirs in full."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from bayeslin.latent_protocol import Columns
from bayeslin.linalg.arrangement import Arrangement

_DENSE_SHARE = 0.1  # of entries that are not zero, from which BLAS is faster


def cross_products(
    arrangement: Arrangement, pairs: Sequence[tuple[int, int]], curvature: np.ndarray
) -> Any:
    """AᵀWA at these pairs of blocks and zero elsewhere, as a sparse (size, size)."""
    blocks, spans = arrangement.blocks, arrangement.spans
    values, rows, columns = [np.zeros(0)], [np.zeros(0, int)], [np.zeros(0, int)]
    for a, b in pairs:
        left, right = _matrix(blocks[a]), _matrix(blocks[b])
        weights = copy_weights(blocks[a], blocks[b], curvature)
        for i, j in zip(*np.nonzero(weights.any(axis=2)), strict=True):
            part = sparse.coo_array((left * weights[i, j, :, None]).T @ right)
            values.append(part.data)
            rows.append(part.row + (spans[a].start + i * left.shape[1]))
            columns.append(part.col + (spans[b].start + j * right.shape[1]))
    entries = np.concatenate(values), (np.concatenate(rows), np.concatenate(columns))
    return sparse.csr_array(entries, shape=(arrangement.size,) * 2)


class Multiplier:
    """A matrix that multiplies many vectors, each of which is a row."""

    def __init__(self, matrix: Any) -> None:
        full = matrix.nnz > _DENSE_SHARE * matrix.shape[0] * matrix.shape[1]
        self.matrix = matrix.toarray() if full else matrix.tocsr()

    def __call__(self, vectors: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray((self.matrix @ vectors.T).T)


def copy_weights(first: Columns, second: Columns, curvature: np.ndarray) -> np.ndarray:
    """(first's copies, second's copies, rows), from the curvature of one draw."""
    return second.loadings.T @ np.tensordot(first.loadings.T, curvature[:, :, 0], 1)


def _matrix(block: Columns) -> Any:
    """(rows, size · levels)"""
    if block.codes is None:
        return block.values
    rows, size = block.values.shape
    columns = (block.codes[:, None] + block.levels * np.arange(size)).ravel()
    starts = size * np.arange(rows + 1)
    return sparse.csr_array((block.values.ravel(), columns, starts), (rows, size * block.levels))
