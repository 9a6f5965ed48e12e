"""A normal approximation to the likelihood, and the map from standard normals that it implies.

Given the hyperparameters it makes the coefficients normal, so they can be written x = m + Tz. The
density of z is then nearly standard normal whatever the scales are, which leaves no funnel. Any
such map is valid, so a poor approximation costs only speed.
"""

from __future__ import annotations

from copy import deepcopy
from functools import cached_property

import numpy as np
from scipy import sparse

from bayeslin.linalg.gram import positive_part
from bayeslin.linalg.tiles import Tile
from bayeslin.mixed.joint import Joint
from bayeslin.mixed.level_slopes import LevelSlopes
from bayeslin.mixed.normal_joint import NormalJoint
from bayeslin.mixed.wide import Wide

_OWN_STEP = 1e-3
_LARGEST_ERROR = 0.1  # squared, of a force. It is about the variance that it adds to the energy
_VAGUE = 1e-6  # times the priors' precision, to see whether the curvature is positive without them


class Approximation:
    """The log likelihood as w·(hᵀx - xᵀGx/2), matched to its mean slope and curvature.

    The log of the weight w, and h, are linear in the family's own parameters. For a normal
    response that is exact.
    """

    level_slopes: LevelSlopes | None = None

    def __init__(self, joint: Joint, vectors: np.ndarray, hyper: np.ndarray) -> None:
        self.joint, self.hyper = joint, hyper.mean(axis=0, keepdims=True)
        self.centre = vectors.mean(axis=0, keepdims=True)
        # At their mean, or a few draws of a small sigma would set the curvature for all.
        seen = self.centre if joint.model.normal_count else vectors  # its slope is linear
        own = joint.own(self.hyper).repeat(len(seen), axis=0)
        moved = own + _OWN_STEP * np.eye(own.shape[1] + 1, own.shape[1], -1)[:, None]

        def means(tile: Tile, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            slopes = [tile.likelihood.slope(eta, each).mean(axis=1) for each in moved]
            curves = [tile.likelihood.curvature(eta, each).mean(axis=2) for each in moved]
            sizes = np.array([np.abs(each[0, 0]).sum() for each in curves])
            return np.stack(slopes, axis=1), curves[0][:, :, None], sizes

        slopes, curvatures, sizes = zip(*joint.tiles.map(seen, means), strict=True)
        size = np.sum(sizes, axis=0)
        self.rates = np.nan_to_num(np.log(size[1:] / size[0])) / _OWN_STEP
        self._place_fixed_prior(vectors, hyper)
        self.curvature = np.concatenate(curvatures, axis=-1)
        self.gram = joint.gram(self.curvature)
        if not self._is_positive():
            self.curvature = positive_part(self.curvature)
            self.gram = joint.gram(self.curvature)

        self.slope = np.concatenate(slopes, axis=-1)
        self.slope[:, 1:] *= np.exp(-_OWN_STEP * self.rates)[:, None]
        self.slope[:, 1:] = (self.slope[:, 1:] - self.slope[:, :1]) / _OWN_STEP

        def working(tile: Tile, eta: np.ndarray) -> np.ndarray:
            by_row = self.slope[..., tile.rows].copy()
            by_row[:, :1] += self._weighted(tile, eta)
            return by_row

        self.linear = joint.tiles.adjoint(self.centre, working)  # h, then its derivatives
        if joint.pins is not None:
            self.linear[:1] -= joint.pull(self.centre)

    def shorten_gradient(self, seen: np.ndarray, vectors: np.ndarray, hyper: np.ndarray) -> None:
        """Fit `level_slopes` where draws were `seen`, if it steers well at these others."""
        own = self.joint.own(hyper)
        exact = self.joint.likelihood_gradient(vectors, own)
        (slopes := LevelSlopes(self.joint, self.gram, seen, own)).match(vectors, exact)
        errors = Transport(self, hyper).whiten(slopes(vectors) - exact)
        if np.vecdot(errors, errors).mean() < _LARGEST_ERROR:
            self.level_slopes = slopes

    @cached_property
    def wide(self) -> Wide | None:
        return Wide(self, self.joint.normals(self.hyper)) if self.joint.arrangement.wide else None

    def _place_fixed_prior(self, vectors: np.ndarray, hyper: np.ndarray) -> None:
        """A normal for it, of which the wide blocks keep only the diagonal."""
        joint, arrangement = self.joint, self.joint.arrangement
        thetas, span = joint.thetas(vectors, hyper), arrangement.dense_span
        precision = joint.model.prior_precision(thetas.mean(axis=0))
        dense = np.flatnonzero(joint.fixed < span.stop)
        block, places = precision[dense][:, dense], joint.fixed[dense] - span.start
        self.dense_prior = np.zeros((arrangement.dense_width,) * 2)
        self.dense_prior[places[:, None], places] = (
            block.toarray() if sparse.issparse(block) else block
        )
        self.prior_diagonal = np.zeros((1, arrangement.size))
        self.prior_diagonal[0, joint.fixed] = precision.diagonal()
        self.prior_linear = self.prior_diagonal * self.centre
        self.prior_linear[:, span] = self.centre[:, span] @ self.dense_prior
        self.prior_linear[0, joint.fixed] += joint.model.prior_slope(thetas).mean(axis=0)

    def _is_positive(self) -> bool:
        if len(self.curvature) == 1:
            return bool((self.curvature >= 0).all())
        if self.joint.arrangement.wide:
            return False
        vague = self.joint.normals(self.hyper).factorise(self.gram, self.dense_prior, _VAGUE)
        return bool(np.isfinite(vague.log_determinant[0]))

    def _weighted(self, tile: Tile, eta: np.ndarray) -> np.ndarray:
        return (self.curvature[..., tile.rows] * eta).sum(axis=1)

    def times(self, vectors: np.ndarray) -> np.ndarray:
        """G times each of (draws, size)."""
        if isinstance(self.joint, NormalJoint):
            return self.joint.times(vectors) * np.exp(-2 * self.joint.own(self.hyper))
        return self.joint.tiles.adjoint(vectors, self._weighted)


class Transport:
    """The map from z to the coefficients, for each of (draws, hyperparameters)."""

    def __init__(self, approximation: Approximation, hyper: np.ndarray) -> None:
        self.approximation, self.hyper = approximation, hyper.copy()
        self.joint, self.wide = approximation.joint, approximation.wide
        change = self.joint.own(hyper - approximation.hyper)
        self.spread = np.exp(-change @ approximation.rates / 2)[
            :, None
        ]  # the weight to the power -1/2
        self.normals = self.joint.normals(hyper)
        self.cholesky = self.normals.factorise(
            approximation.gram, approximation.dense_prior, self.spread**2
        )
        linear = approximation.linear[0] + self.spread**2 * approximation.prior_linear
        if change.size:
            linear += change @ approximation.linear[1:]
        self.shift = self.cholesky.whiten(linear)
        self.log_jacobian = self.cholesky.log_determinant + linear.shape[1] * np.log(
            self.spread.T[0]
        )
        if self.wide:
            self.wide_map = self.wide.map(self.normals, change, self.spread**2)
            self.log_jacobian += self.wide_map.log_determinant

    def coefficients(self, z: np.ndarray | None) -> np.ndarray:
        """At z, or with None at zero."""
        if z is not None and self.joint.model.own_count:
            z = z * self.spread
        white = self.shift if z is None else self.shift + z
        if not self.wide:
            return self.cholesky.colour(white)
        wide = self.wide_map.coefficients(None if z is None else z[:, self.wide.span])
        vectors = self.cholesky.colour(white - self.cholesky.whiten(self.wide.on_others(wide)))
        vectors[:, self.wide.span] = wide
        return vectors

    def locate(self, vectors: np.ndarray) -> np.ndarray:
        """The inverse of `coefficients`. T's inverse is Tᵀ times the precision."""
        pull, dense = self.normals.pull(vectors), self.joint.arrangement.dense_span
        pull[:, dense] += vectors[:, dense] @ self.approximation.dense_prior
        z = self.cholesky.whiten(self.approximation.times(vectors) + self.spread**2 * pull)
        z -= self.shift
        if self.wide:
            z[:, self.wide.span] = self.wide_map.locate(vectors[:, self.wide.span])
        return z / self.spread

    def evaluate(self, z: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        """The log density of z and the hyperparameters, and the `coefficients`."""
        vectors = self.coefficients(z)
        value = self.joint.log_density(vectors, self.hyper, self.normals)
        return value + self.log_jacobian, vectors

    def force(self, z: np.ndarray) -> np.ndarray:
        """Its gradient in z, less a standard normal's."""
        vectors, shortcut = self.coefficients(z), self.approximation.level_slopes
        white = self.whiten(self.joint.gradient(vectors, self.hyper, self.normals, shortcut))
        white += z
        return white

    def whiten(self, slope: np.ndarray) -> np.ndarray:
        """A slope in the coefficients, as one in z."""
        white = self.cholesky.whiten(slope)
        if self.wide:
            rest = slope[:, self.wide.span] - self.wide.from_others(self.cholesky.colour(white))
            white[:, self.wide.span] = self.wide_map.whiten(rest)
        return white * self.spread if self.joint.model.own_count else white

    def _arrays(self) -> list[np.ndarray]:
        own = [self.hyper, self.spread, self.shift, self.log_jacobian]
        wide = self.wide_map.arrays() if self.wide else []
        return [*own, *self.normals.arrays(), *self.cholesky.arrays(), *wide]

    def view(self, draws: slice) -> Transport:
        """Of some draws. What it adopts, this one gets too."""
        arrangement = self.joint.arrangement
        shared = self.approximation, self.joint, self.wide, arrangement, arrangement.band
        known = {id(each): each[draws] for each in self._arrays()}
        return deepcopy(self, known | {id(each): each for each in shared})

    def adopt(self, other: Transport, draws: np.ndarray) -> None:
        """Take these draws from a transport of the same approximation."""
        for mine, theirs in zip(self._arrays(), other._arrays(), strict=True):
            mine[draws] = theirs[draws]
