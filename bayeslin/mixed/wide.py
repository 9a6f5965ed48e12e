"""The map for blocks that are too large to factorise, such as a second factor of many levels.

The other blocks are still exact given these. Each level or column here is scaled by its own
precision, which follows the scales. A fixed correction of low rank then covers the directions
in which they move together, such as all of a factor's levels against the intercept.
"""

from __future__ import annotations

from functools import cached_property
from typing import Protocol

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from bayeslin.linalg.cholesky import inverse_root, log_determinant, product, times
from bayeslin.linalg.design import ColumnBlock
from bayeslin.linalg.gram import CrossProducts, Panels, positive_part
from bayeslin.linalg.normals import Normals
from bayeslin.linalg.spectral import krylov_space
from bayeslin.mixed.joint import Joint
from bayeslin.parallel import spans

_PROBES, _KRYLOV_SIZE = 32, 160
_WHOLE = 700  # up to this many coefficients, the correction has full rank
_LEAST_SHARE = 0.05  # of a level's information that is left when the other blocks have had theirs
_WORTH_CORRECTING = 0.25  # the size of an eigenvalue's log


class Quadratic(Protocol):
    """What is read here of the normal approximation to the likelihood and the fixed prior."""

    joint: Joint
    gram: Panels
    curvature: np.ndarray
    linear: np.ndarray
    dense_prior: np.ndarray
    prior_diagonal: np.ndarray
    prior_linear: np.ndarray

    def times(self, vectors: np.ndarray) -> np.ndarray: ...


class Wide:
    def __init__(self, approximation: Quadratic, normals: Normals) -> None:
        self.approximation, self.normals = approximation, normals
        self.arrangement = arrangement = approximation.joint.arrangement
        self.span = slice(arrangement.dense_span.stop, arrangement.size)
        self.size, blocks = self.span.stop - self.span.start, arrangement.blocks
        self.others = normals.factorise(approximation.gram, approximation.dense_prior)
        others = arrangement.tree + arrangement.banded + arrangement.dense
        pairs = [(a, b) for a in others for b in arrangement.wide]
        cross = arrangement.design.sparse_gram(approximation.curvature[:, :, 0], pairs)
        cross = cross[: self.span.start, self.span]
        self.cross, self.cross_transposed = ColumnBlock.fastest(cross), ColumnBlock.fastest(cross.T)
        self.rng = np.random.default_rng(0)
        noise = self.rng.standard_normal((4 * _PROBES, arrangement.size))
        taken = self.units(self.from_others(self.others.colour(noise)))
        self.information = []
        for at, each in zip(arrangement.wide, taken, strict=True):
            gram = unit_gram(blocks[at], approximation.curvature)
            left = (1 - _LEAST_SHARE) * gram - np.einsum("dil,djl->ijl", each, each) / len(each)
            left = positive_part(left.transpose(1, 2, 0, 3)).transpose(2, 0, 1, 3)
            self.information.append(_LEAST_SHARE * gram + left)

        # Linear terms that put the map's centre on the exact one, at the approximation's scales.
        self.precisions = self._precisions(normals, np.ones((1, 1)))
        self.roots = [inverse_root(each) for each in self.precisions]
        linear = approximation.linear.copy()
        linear[:1] += approximation.prior_linear
        linear = linear[:, self.span] - self.from_others(self._solve_others(linear))
        operator = LinearOperator((self.size,) * 2, lambda v: self._scaled(v[None])[0], dtype=float)
        white = [
            cg(operator, b, rtol=1e-6, maxiter=300)[0] for b in self.whiten(self.roots, linear)
        ]
        self.linear = self.apply(self.precisions, self.apply(self.roots, np.array(white)))

    def units(self, vectors: np.ndarray) -> list[np.ndarray]:
        """Each block of (draws, wide size) as (draws, width, levels or columns)."""
        parts = []
        for at in self.arrangement.wide:
            block, span = self.arrangement.blocks[at], self.arrangement.spans[at]
            part = vectors[:, span.start - self.span.start : span.stop - self.span.start]
            width = block.shape[0] if block.codes is None else block.width
            parts.append(part.reshape(len(vectors), width, -1))
        return parts

    def apply(self, matrices: list[np.ndarray], vectors: np.ndarray) -> np.ndarray:
        parts = map(times, matrices, self.units(vectors))
        return np.hstack([part.reshape(len(part), -1) for part in parts])

    def whiten(self, roots: list[np.ndarray], vectors: np.ndarray) -> np.ndarray:
        return self.apply([root.swapaxes(1, 2) for root in roots], vectors)

    def on_others(self, wide: np.ndarray) -> np.ndarray:
        return np.hstack([self.cross.apply(wide), np.zeros(wide.shape)])

    def from_others(self, vectors: np.ndarray) -> np.ndarray:
        return self.cross_transposed.apply(vectors[:, : self.span.start])

    def _solve_others(self, vectors: np.ndarray) -> np.ndarray:
        return self.others.colour(self.others.whiten(vectors))

    def _precisions(self, normals: Normals, weight: np.ndarray) -> list[np.ndarray]:
        precisions, fixed = [], self.units(self.approximation.prior_diagonal[:, self.span])
        for at, information, own in zip(
            self.arrangement.wide, self.information, fixed, strict=True
        ):
            if self.arrangement.blocks[at].codes is not None:
                prior = normals.of_level(at)[..., None]
            else:
                if at < len(normals.precisions):
                    whole = normals.precisions[at]
                    own = (whole if whole.ndim == 2 else np.diagonal(whole, 0, 1, 2))[:, None]
                prior = np.eye(information.shape[1])[..., None] * own[:, None]
            precisions.append(information + prior * weight[..., None, None])
        return precisions

    def _scaled(self, white: np.ndarray) -> np.ndarray:
        """The wide blocks' marginal precision, scaled level by level, times each vector."""
        wide = self.apply(self.roots, white)
        vectors = -self._solve_others(self.on_others(wide))
        vectors[:, self.span] = wide
        pull = self.normals.pull(vectors) + self.approximation.prior_diagonal * vectors
        return self.whiten(self.roots, (self.approximation.times(vectors) + pull)[:, self.span])

    @cached_property
    def correction(self) -> tuple[np.ndarray, np.ndarray]:
        """Orthonormal directions, and by how much more than 1 each must be stretched."""
        if self.size <= _WHOLE:
            span = np.eye(self.size)
            within = np.vstack([self._scaled(span[at]) for at in spans(self.size, _PROBES)])
        else:
            start = self.rng.standard_normal((self.size, _PROBES))
            span, within = krylov_space(lambda v: self._scaled(v.T).T, start, _KRYLOV_SIZE)
        values, vectors = np.linalg.eigh(within)
        values = np.maximum(values, 1e-12)
        kept = np.abs(np.log(values)) > _WORTH_CORRECTING
        return (span @ vectors[:, kept]).T, values[kept] ** -0.5 - 1

    def stretch(self, z: np.ndarray) -> np.ndarray:
        directions, excess = self.correction
        return z + (z @ directions.T * excess) @ directions

    def map(self, normals: Normals, change: np.ndarray, weight: np.ndarray) -> WideMap:
        roots = [inverse_root(each) for each in self._precisions(normals, weight)]
        return WideMap(self, roots, self.linear[0] + change @ self.linear[1:])


class WideMap:
    """The wide blocks' part of a `Transport`."""

    def __init__(self, wide: Wide, roots: list[np.ndarray], linear: np.ndarray) -> None:
        self.wide, self.roots = wide, roots
        self.shift = wide.whiten(roots, linear)
        self.log_determinant = sum(map(log_determinant, roots))

    def coefficients(self, z: np.ndarray | None) -> np.ndarray:
        white = self.shift if z is None else self.shift + self.wide.stretch(z)
        return self.wide.apply(self.roots, white)

    def locate(self, coefficients: np.ndarray) -> np.ndarray:
        """The inverse of `coefficients`."""
        directions, excess = self.wide.correction
        halves = (inverse_root(product(root, root.swapaxes(1, 2))) for root in self.roots)
        precisions = [product(each, each.swapaxes(1, 2)) for each in halves]
        white = self.wide.whiten(self.roots, self.wide.apply(precisions, coefficients)) - self.shift
        return white - (white @ directions.T * excess / (1 + excess)) @ directions

    def whiten(self, slope: np.ndarray) -> np.ndarray:
        return self.wide.stretch(self.wide.whiten(self.roots, slope))

    def arrays(self) -> list[np.ndarray]:
        return [*self.roots, self.shift]


def unit_gram(block: ColumnBlock, curvature: np.ndarray) -> np.ndarray:
    """(1, width, width, levels or columns)"""
    if block.codes is not None:
        return CrossProducts(block, block, crossed=False).gram(curvature)
    weights = block.copy_weights(block, curvature[:, :, 0])
    squares = weights.reshape(-1, weights.shape[2]) @ block.values**2
    return squares.reshape(1, *weights.shape[:2], -1)
