"""The terms' normal priors, for many draws of their scales."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from bayeslin.linalg.arrangement import Arrangement
from bayeslin.linalg.cholesky import Cholesky
from bayeslin.linalg.gram import Panels


class Normals:
    """The terms are the arrangement's first blocks, one for each covariance root."""

    def __init__(self, arrangement: Arrangement, roots: Sequence[np.ndarray]) -> None:
        self.arrangement = arrangement
        self.precisions: list[np.ndarray] = []  # each like its root: a matrix or a diagonal
        self.log_constant = np.zeros(len(roots[0]))
        for block, root in zip(arrangement.blocks, roots, strict=False):
            diagonal = root if root.ndim == 2 else np.diagonal(root, 0, 1, 2)
            self.log_constant -= block.shape[0] * block.levels * np.log(diagonal).sum(axis=1)
            if root.ndim == 2 or root.shape[1] == 1:
                self.precisions.append(1 / diagonal**2)
            else:
                inverse = invert_lower(root)
                self.precisions.append(inverse.mT @ inverse)

    def pull(self, vectors: np.ndarray) -> np.ndarray:
        """The precision times each of (draws, size), which is minus the log density's gradient."""
        part, result = self.arrangement.part, np.zeros(vectors.shape)
        for at, precision in enumerate(self.precisions):
            if precision.ndim == 2:
                np.multiply(precision[:, None, :, None], part(vectors, at), out=part(result, at))
            else:
                np.matmul(precision[:, None], part(vectors, at), out=part(result, at))
        return result

    def log_density(self, vectors: np.ndarray) -> np.ndarray:
        return self.log_constant - np.vecdot(vectors, self.pull(vectors)) / 2

    def of_level(self, at: int) -> np.ndarray:
        """The precision of one level of a term, over all its copies: (draws, width, width)."""
        precision, (copies, size, _) = self.precisions[at], self.arrangement.blocks[at].shape
        if precision.ndim == 2:
            precision = precision[..., None] if size == 1 else precision[..., None] * np.eye(size)
        if copies == 1:
            return precision
        both = np.eye(copies)[:, None, :, None] * precision[:, None, :, None]
        return both.reshape(-1, copies * size, copies * size)

    def factorise(
        self,
        gram: Panels,
        fixed_precision: np.ndarray | float = 0.0,
        weight: np.ndarray | float = 1.0,
    ) -> Cholesky:
        """Of `gram` plus the priors' precision times each draw's `weight`.

        `fixed_precision` is that of the dense blocks which are not terms, placed among them all.
        """
        arrangement, weights = self.arrangement, np.reshape(weight, (-1, 1, 1))
        dense = np.empty((len(self.log_constant), arrangement.dense_width, arrangement.dense_width))
        dense[:] = fixed_precision
        for at in arrangement.dense:
            if at < len(self.precisions):
                places = level_places(arrangement, at)
                dense[:, places[:, None], places] = self.of_level(at)[..., None]
        tree = [self.of_level(at) * weights for at in arrangement.tree]
        return Cholesky(arrangement, gram, tree, dense * weights)

    def arrays(self) -> list[np.ndarray]:
        return [*self.precisions, self.log_constant]


def level_places(arrangement: Arrangement, at: int) -> np.ndarray:
    """Where a dense block's coefficients lie among them all: (width, levels)."""
    span = arrangement.within_dense(at)
    return np.arange(span.start, span.stop).reshape(-1, arrangement.blocks[at].levels)


def invert_lower(roots: np.ndarray) -> np.ndarray:
    """Unlike LAPACK, it lets a singular matrix spoil only its own draw."""
    inverse = np.tile(np.eye(roots.shape[1]), (len(roots), 1, 1))
    for i in range(roots.shape[1]):
        inverse[:, i] /= roots[:, i, i, None]
        inverse[:, i + 1 :] -= roots[:, i + 1 :, i, None] * inverse[:, i, None]
    return inverse
