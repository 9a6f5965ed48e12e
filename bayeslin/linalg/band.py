"""Banded matrices, as (draws, size, 1 + bandwidth): entry [j, i - j] is that of row i, column j."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import combinations

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from bayeslin.linalg.design import ColumnBlock


class Band:
    """An order of some blocks' coefficients that keeps their precision near its diagonal."""

    def __init__(self, blocks: Mapping[int, ColumnBlock], links: Mapping[int, np.ndarray]) -> None:
        """Two levels meet if they share a row, or if they are among a block's (2, pairs) links."""
        from scipy.sparse.csgraph import reverse_cuthill_mckee

        counts = [block.levels for block in blocks.values()]
        first = dict(zip(blocks, np.cumsum([0, *counts]), strict=False))
        by_row = [first[at] + block.codes for at, block in blocks.items()]
        linked = [first[at] + links[at] for at in blocks if at in links]
        edges = np.hstack([*linked, *combinations(by_row, 2)])
        graph = sparse.csr_array((np.ones(edges.shape[1]), tuple(edges)), (sum(counts),) * 2)
        order = reverse_cuthill_mckee(graph)
        widths = np.repeat([block.width for block in blocks.values()], counts)
        starts = (np.cumsum(widths[order]) - widths[order])[np.argsort(order)]
        self.size = int(widths.sum())
        self.bandwidth = int(((starts + widths)[edges].max(0) - starts[edges].min(0)).max()) - 1
        # Each block's places in the band, as (width, levels).
        self.places = {
            at: starts[first[at] :][: block.levels] + np.arange(block.width)[:, None]
            for at, block in blocks.items()
        }
        # The same for the blocks laid end to end, and its inverse.
        self.to_blocks = np.concatenate([*self.places.values()], axis=None)
        self.from_blocks = np.argsort(self.to_blocks)

    def entries(self, a: int, b: int, pairs: np.ndarray) -> tuple[slice, np.ndarray, np.ndarray]:
        """The index of (draws, a's width, b's width, pairs) in a matrix, for pairs of levels."""
        down, across = self.places[a][:, None, pairs[0]], self.places[b][:, pairs[1]]
        return slice(None), np.minimum(down, across), np.abs(down - across)


def factorise(matrices: np.ndarray) -> np.ndarray:
    """Lower triangular L with LLᵀ the matrix, or NaN if that is not positive definite."""
    factors = np.empty(matrices.shape)
    for matrix, factor in zip(matrices, factors, strict=True):
        lower, failed = lapack.dpbtrf(matrix.T, lower=True)
        factor[:] = np.nan if failed else lower.T
    return factors


def solve(factors: np.ndarray, vectors: np.ndarray, *, transposed: bool = False) -> np.ndarray:
    """L⁻¹ or L⁻ᵀ times each of (draws, ..., size). Either argument may hold one draw for all."""
    draws = max(len(factors), len(vectors))
    solved = np.empty((draws, *vectors.shape[1:]))
    solved[:] = vectors
    if not solved.size:
        return solved
    by_factor, how = solved.reshape(len(factors), -1, vectors.shape[-1]), "NT"[transposed]
    # End to end the factors make one band, but then a NaN would spread to the other draws.
    joined = by_factor.swapaxes(0, 1).reshape(by_factor.shape[1], -1)
    joined = lapack.dtbtrs(factors.reshape(-1, factors.shape[2]).T, joined.T, "L", how)[0].T
    if np.isfinite(joined.sum()):
        by_factor[:] = joined.reshape(len(joined), len(factors), -1).swapaxes(0, 1)
        return solved
    for factor, own in zip(factors, by_factor, strict=True):
        own.T[:] = lapack.dtbtrs(factor.T, own.T, "L", how)[0]
    return solved


def inverse(factors: np.ndarray) -> np.ndarray:
    """The entries of (LLᵀ)⁻¹ that lie in the band.

    Cut into squares, L has only a diagonal D and a subdiagonal E. The inverse's diagonal squares
    then follow S[i] = D⁻ᵀD⁻¹ + FᵀS[i + 1]F with F = ED⁻¹, which is summed by doubling.
    """
    draws, size, reach = factors.shape
    side = max(reach - 1, 1)
    count = -(-size // side)
    padded = np.tile(np.eye(1, reach), (draws, count * side, 1))
    padded[:, :size] = factors
    columns = np.arange(side)[:, None]
    in_band = ..., columns + np.arange(reach), columns
    panels = np.zeros((draws, count, 2 * side, side))
    panels[in_band] = padded.reshape(draws, count, side, reach)

    roots = invert_lower(panels[:, :, :side])
    own, onward = roots.mT @ roots, panels[:, :, side:] @ roots
    across, step = onward.copy(), 1
    while step < count:
        own[:, :-step] += across[:, :-step].mT @ own[:, step:] @ across[:, :-step]
        across[:, :-step] = across[:, step:] @ across[:, :-step]
        step *= 2
    panels = np.concatenate([own, -np.roll(own, -1, axis=1) @ onward], axis=2)
    return panels[in_band].reshape(draws, -1, reach)[:, :size]


def invert_lower(roots: np.ndarray) -> np.ndarray:
    """Of full triangular matrices. Unlike LAPACK, it lets a singular one spoil only itself."""
    inverse = np.broadcast_to(np.eye(roots.shape[-1]), roots.shape).copy()
    for i in range(roots.shape[-1]):
        inverse[..., i, :] /= roots[..., i, i, None]
        inverse[..., i + 1 :, :] -= roots[..., i + 1 :, i, None] * inverse[..., i, None, :]
    return inverse
