"""The Cholesky factor of a joint precision, for many draws of the scales at once.

It is held as T, with TTᵀ the inverse of the precision but for the wide blocks. The dense blocks
are eliminated last. A matrix that is not positive definite gives NaN for its own draw.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy.linalg import lapack

from bayeslin.linalg import band
from bayeslin.linalg.arrangement import Arrangement
from bayeslin.linalg.gram import Panels

_WRITTEN_OUT = 8  # up to this size, array operations over all draws beat LAPACK on each


type Cholesky = NestedCholesky | BandedCholesky


class NestedCholesky:
    """Of `gram` plus the priors' precisions, level by level up the tree of nested factors.

    `tree_precisions` are each (draws, width, width), and `dense_precision` covers all the dense
    blocks. `gram` may hold one draw for all. Small matrices are (draws, rows, columns, levels), so
    that NumPy's inner loops run over the levels.
    """

    def __init__(
        self,
        arrangement: Arrangement,
        gram: Panels,
        tree_precisions: Sequence[np.ndarray],
        dense_precision: np.ndarray,
    ) -> None:
        self.arrangement = arrangement
        self.roots: list[np.ndarray] = []  # of each level's covariance given its ancestors
        self.crosses: list[np.ndarray] = []  # each level's precision with its ancestors
        self.log_determinant = np.zeros(len(dense_precision))  # of T
        dense, owed = gram.dense + dense_precision, None
        for depth, (panel, precision) in enumerate(zip(gram.factors, tree_precisions, strict=True)):
            width = panel.shape[1]
            if owed is not None:
                panel = panel - owed[:, :width]
            root = inverse_root(panel[:, :, :width] + precision[..., None])
            self.roots.append(root)
            self.crosses.append(panel[:, :, width:])
            self.log_determinant += log_determinant(root)
            solved = product(root.swapaxes(1, 2), panel[:, :, width:])
            above = solved.shape[2] - arrangement.dense_width
            if arrangement.dense_width:
                dense -= (solved[:, :, above:] @ solved[:, :, above:].mT).sum(axis=1)
            if above:
                update = product(solved[:, :, :above].swapaxes(1, 2), solved)
                if owed is not None:
                    update += owed[:, width:, width:]
                owed = arrangement.parents[depth](update)
        self.dense_root = dense_inverse_root(dense)
        self.log_determinant += log_determinant(self.dense_root[..., None])

    def whiten(self, vectors: np.ndarray) -> np.ndarray:
        """Tᵀ times each of (draws, size)."""
        arrangement, result, owed = self.arrangement, np.zeros(vectors.shape), None
        dense = vectors[:, arrangement.dense_span]
        for depth, at in enumerate(arrangement.tree):
            root, cross = self.roots[depth], self.crosses[depth]
            own, width = arrangement.by_level(vectors, at), root.shape[1]
            white = times(root.swapaxes(1, 2), own if owed is None else own - owed[:, :width])
            arrangement.by_level(result, at)[:] = white
            if not cross.size:
                break
            solved, above = times(root, white), cross.shape[2] - arrangement.dense_width
            if arrangement.dense_width:
                dense = dense - (cross[:, :, above:] @ solved[..., None]).sum(axis=1)[..., 0]
            if above:
                update = times(cross[:, :, :above].swapaxes(1, 2), solved)
                if owed is not None:
                    update += owed[:, width:]
                owed = arrangement.parents[depth](update)
        result[:, arrangement.dense_span] = _each_times(dense, self.dense_root)
        return result

    def colour(self, vectors: np.ndarray) -> np.ndarray:
        """T times each of (draws, size)."""
        arrangement, result, path = self.arrangement, np.zeros(vectors.shape), None
        dense = _each_times(vectors[:, arrangement.dense_span], self.dense_root.mT)
        result[:, arrangement.dense_span] = dense
        for depth, at in reversed([*enumerate(arrangement.tree)]):
            root, cross = self.roots[depth], self.crosses[depth]
            white, above = arrangement.by_level(vectors, at), cross.shape[2] - dense.shape[1]
            if cross.size:
                pull = (dense[:, None, None] @ cross[:, :, above:])[:, :, 0]
                if path is not None:
                    path = arrangement.parents[depth].spread(path)
                    pull += times(cross[:, :, :above], path)
                white = white - times(root.swapaxes(1, 2), pull)
            arrangement.by_level(result, at)[:] = own = times(root, white)
            if depth:
                path = own if path is None else np.concatenate([own, path], axis=1)
        return result

    def covariance(self) -> Panels:
        """The entries of TTᵀ where the precision has its own (Takahashi's recurrence)."""
        dense, path = self.dense_root @ self.dense_root.mT, None
        panels: list[np.ndarray] = []
        for depth in reversed(range(len(self.roots))):
            own = product(self.roots[depth], self.roots[depth].swapaxes(1, 2))
            regression = product(own, self.crosses[depth])
            above = regression.shape[2] - dense.shape[1]
            cross = np.zeros(regression.shape)
            cross[:, :, above:] = -dense[:, None] @ regression[:, :, above:]
            if path is not None:
                path = self.arrangement.parents[depth].spread(path)
                cross -= product(regression[:, :, :above], path)
                on_dense = path[:, :, above:].swapaxes(1, 2)
                cross[:, :, :above] -= product(regression[:, :, above:], on_dense)
            own -= product(cross, regression.swapaxes(1, 2))
            panels.insert(0, np.concatenate([own, cross], axis=2))
            if path is None:
                path = panels[0]
            elif depth:
                lower = np.concatenate([cross[:, :, :above].swapaxes(1, 2), path], axis=2)
                path = np.concatenate([panels[0], lower], axis=1)
        return Panels(panels, dense, np.zeros(0))

    def arrays(self) -> list[np.ndarray]:
        """All that varies by draw when one gram serves them all."""
        return [*self.roots, *self.crosses[1:], self.dense_root, self.log_determinant]


class BandedCholesky:
    """The same where levels are linked. The band is LLᵀ, and the dense blocks border it."""

    def __init__(
        self, arrangement: Arrangement, gram: Panels, precision: np.ndarray, dense: np.ndarray
    ) -> None:
        """The priors' `precision` is banded, and `dense` is theirs for the dense blocks."""
        assert arrangement.band is not None
        self.arrangement, self.layout = arrangement, arrangement.band
        border = np.empty((len(gram.dense), arrangement.dense_width, self.layout.size))
        for panel, places in zip(gram.factors, self.layout.places.values(), strict=False):
            border[..., places] = panel.swapaxes(1, 2)
        self.lower = band.factorise(gram.band + precision)
        self.border = band.solve(self.lower, border)
        self.dense_root = dense_inverse_root(gram.dense + dense - self.border @ self.border.mT)
        self.log_determinant = log_determinant(self.dense_root[..., None])
        self.log_determinant -= np.log(self.lower[..., 0]).sum(axis=1)

    def whiten(self, vectors: np.ndarray) -> np.ndarray:
        span, result = self.arrangement.dense_span, np.zeros(vectors.shape)
        white = band.solve(self.lower, vectors.take(self.layout.from_blocks, axis=1))
        dense = vectors[:, None, span] - white[:, None] @ self.border.mT
        result[:, : span.start], result[:, span] = white, (dense @ self.dense_root)[:, 0]
        return result

    def colour(self, vectors: np.ndarray) -> np.ndarray:
        span, result = self.arrangement.dense_span, np.zeros(vectors.shape)
        dense = vectors[:, None, span] @ self.dense_root.mT
        white = vectors[:, : span.start] - (dense @ self.border)[:, 0]
        own = band.solve(self.lower, white, transposed=True).take(self.layout.to_blocks, axis=1)
        result[:, : span.start], result[:, span] = own, dense[:, 0]
        return result

    def covariance(self) -> Panels:
        dense, own = self.dense_root @ self.dense_root.mT, band.inverse(self.lower)
        regression = band.solve(self.lower, self.border, transposed=True)
        cross = -dense @ regression
        for offset in range(own.shape[2]):
            end = self.layout.size - offset
            own[:, :end, offset] -= (regression[..., :end] * cross[..., offset:]).sum(axis=1)
        factors = [
            cross[..., at].swapaxes(1, 2) for at in self.layout.places.values() if cross.size
        ]
        return Panels(factors, dense, own)

    def arrays(self) -> list[np.ndarray]:
        return [self.lower, self.border, self.dense_root, self.log_determinant]


def _each_times(vectors: np.ndarray, matrices: np.ndarray) -> np.ndarray:
    """Row vectors, each times its own matrix or all times one."""
    return vectors @ matrices[0] if len(matrices) == 1 else (vectors[:, None] @ matrices)[:, 0]


def product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return left * right if left.shape[2] == 1 else np.einsum("dijl,djkl->dikl", left, right)


def times(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    if matrices.shape[2] == 1:
        return matrices[:, :, 0] * vectors
    if len(matrices) == 1 and matrices.shape[2] > _WRITTEN_OUT // 2:
        return (matrices[0].transpose(2, 0, 1).copy() @ vectors.T.copy()).T
    return np.einsum("dijl,djl->dil", matrices, vectors)


def log_determinant(roots: np.ndarray) -> np.ndarray:
    """Of triangular matrices, summed over the levels."""
    return np.log(np.einsum("diil->dil", roots)).sum(axis=(1, 2))


def inverse_root(matrices: np.ndarray) -> np.ndarray:
    """Upper triangular R with RRᵀ the inverse."""
    width = matrices.shape[1]
    if width == 1:
        return 1 / np.sqrt(matrices)
    both = np.concatenate([matrices, np.zeros(matrices.shape)], axis=2)
    both[:, np.arange(width), np.arange(width, 2 * width)] = 1
    for i in range(width):
        row = both[:, i, i + 1 : width + i + 1]
        row /= np.sqrt(both[:, i, i, None])
        both[:, i + 1 :, i + 1 : width + i + 1] -= row[:, : width - i - 1, None] * row[:, None]
    return both[:, :, width:].swapaxes(1, 2).copy()


def dense_inverse_root(matrices: np.ndarray) -> np.ndarray:
    if not matrices.size:
        return matrices
    if matrices.shape[1] <= _WRITTEN_OUT:
        return inverse_root(matrices.transpose(1, 2, 0)[None].copy())[0].transpose(2, 0, 1).copy()
    roots = np.full(matrices.shape, np.nan)
    for matrix, root in zip(matrices, roots, strict=True):
        lower, failed = lapack.dpotrf(matrix.T, lower=True, overwrite_a=True)
        if not failed:
            root[:] = lapack.dtrtri(lower, lower=True, overwrite_c=True)[0].T
    return roots
