"""The terms' normal priors, for many draws of their scales."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from bayeslin.linalg.arrangement import Arrangement
from bayeslin.linalg.band import invert_lower
from bayeslin.linalg.cholesky import BandedCholesky, Cholesky, NestedCholesky
from bayeslin.linalg.gram import Panels
from bayeslin.linalg.links import Links


class Normals:
    """A term's precision is that within a level times that between levels (Kronecker's product).

    The first comes from a root of a level's covariance. The second is the identity, unless the
    term has `links`. The terms are the arrangement's first blocks.
    """

    def __init__(
        self, arrangement: Arrangement, roots: Sequence[np.ndarray], links: Mapping[int, Links]
    ) -> None:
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
        self.between: dict[int, np.ndarray] = {}
        for at, neighbours in arrangement.neighbours.items():
            self.between[at], volume = neighbours.precision(links[at])
            self.log_constant += arrangement.blocks[at].width * volume

    def pull(self, vectors: np.ndarray) -> np.ndarray:
        """The precision times each of (draws, size), which is minus the log density's gradient."""
        part, result = self.arrangement.part, np.zeros(vectors.shape)
        for at, precision in enumerate(self.precisions):
            if precision.ndim == 2:
                np.multiply(precision[:, None, :, None], part(vectors, at), out=part(result, at))
            else:
                np.matmul(precision[:, None], part(vectors, at), out=part(result, at))
        for at, neighbours in self.arrangement.neighbours.items():
            part(result, at)[:] = neighbours.times(self.between[at], part(result, at))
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
        draws, layout = len(self.log_constant), arrangement.band
        dense = np.empty((draws, arrangement.dense_width, arrangement.dense_width))
        dense[:] = fixed_precision
        dense = self._placed(dense, arrangement.dense) * weights
        if layout:
            band = np.zeros((draws, layout.size, 1 + layout.bandwidth))
            band = self._placed(band, arrangement.banded) * weights
            return BandedCholesky(arrangement, gram, band, dense)
        tree = [self.of_level(at) * weights for at in arrangement.tree]
        return NestedCholesky(arrangement, gram, tree, dense)

    def _placed(self, matrices: np.ndarray, blocks: list[int]) -> np.ndarray:
        """With the precisions of the terms among these blocks written in."""
        for at in (at for at in blocks if at < len(self.precisions)):
            entries = self.of_level(at)[..., None]
            if at in self.between:
                entries = entries * self.between[at][..., None, None, :]
            matrices[self.arrangement.prior_entries[at]] = entries
        return matrices

    def arrays(self) -> list[np.ndarray]:
        """All that varies by draw."""
        between = (each for each in self.between.values() if each.ndim == 2)
        return [*self.precisions, *between, self.log_constant]
