"""A map from standard normals to slopes that share an sd, and to that sd.

In the eigenvectors of a normal approximation to the likelihood, each direction has its own mean
and spread at any sd, so the sd can move inside HMC. With many slopes only the leading directions
are found, and the rest are scaled as their prior is. Any such map is valid.

The model has one term, the slopes, and one hyperparameter, the log of their sd.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bayeslin.linalg.design import ColumnBlock
from bayeslin.mixed.approximation import Approximation
from bayeslin.mixed.joint import Joint
from bayeslin.mixed.profile import BATCH
from bayeslin.parallel import spans

_FEWEST_DIRECTIONS, _ALWAYS_WHOLE = 8, 256
_POWER_STEPS = 4
_MOST_FOR_SINGLE = 1e7  # of the rows' summed curvatures, past which eta needs double precision
_PRIOR_GRID = np.linspace(-10, 10, 401)


def has_every_direction(slopes: ColumnBlock) -> bool:
    """Whether they would cost little more than a product with the rows."""
    return slopes.count <= _ALWAYS_WHOLE or slopes.count**2 <= 2 * slopes.work


class Spectrum:
    """Directions, each a row: first the fixed coefficients', then the slopes' eigenvectors."""

    def __init__(self, joint: Joint, vectors: np.ndarray, log_sd: np.ndarray) -> None:
        self.joint, self.approximation = joint, Approximation(joint, vectors, log_sd)
        self.slopes, fixed, model = joint.arrangement.spans[0], joint.fixed, joint.model
        thetas = joint.thetas(vectors, log_sd)
        self.theta = thetas.mean(axis=0)
        prior, linear = model.prior_precision(self.theta), self.approximation.linear[0].copy()
        linear[fixed] += prior @ self.theta[:-1] + model.prior_slope(thetas).mean(axis=0)

        # The fixed coefficients follow the slopes, to their mean given them.
        precision = self._times(self._vectors(np.eye(len(fixed)), 0))
        values, axes = np.linalg.eigh(precision[:, fixed] + prior)
        roots = np.sqrt(np.maximum(values, 1e-12))
        coupling = (axes / roots).T @ precision[:, self.slopes]
        self._following = -(axes / roots @ coupling).T

        self.is_whole = has_every_direction(term := model.terms[0])
        basis = np.eye(term.count) if self.is_whole else self._leading(term)
        values, turn = np.linalg.eigh(basis @ self._marginal_times(basis).T)
        self.information, leading = np.maximum(values, 0), turn.T @ basis
        following = leading @ self._following
        self.directions = np.vstack(
            [self._vectors((axes / roots).T, 0), self._vectors(following, leading)]
        )
        # From a vector to its coordinates along them.
        self.coordinates = np.vstack(
            [self._vectors((axes * roots).T, coupling), self._vectors(0 * following, leading)]
        )
        self.linear = self.directions @ linear

        # A force needs few digits, since a move is accepted by the density itself.
        has_digits = np.abs(self.approximation.curvature).sum() < _MOST_FOR_SINGLE
        dtype = np.float32 if has_digits and not model.couples_rows else np.float64
        self.rough = self.directions.astype(dtype), self.coordinates.astype(dtype)

    def _vectors(self, fixed: np.ndarray, slopes: np.ndarray | float) -> np.ndarray:
        vectors = np.empty((len(fixed), self.joint.arrangement.size))
        vectors[:, self.joint.fixed], vectors[:, self.slopes] = fixed, slopes
        return vectors

    def _times(self, vectors: np.ndarray) -> np.ndarray:
        """The approximation's precision times each. It may overwrite them."""
        if not self.joint.arrangement.wide:
            return vectors @ self.approximation.gram.dense[0]
        for some in spans(len(vectors), BATCH) if len(vectors) else ():
            vectors[some] = self.approximation.times(vectors[some])
        return vectors

    def _marginal_times(self, slopes: np.ndarray) -> np.ndarray:
        return self._times(self._vectors(slopes @ self._following, slopes))[:, self.slopes]

    def _leading(self, term: ColumnBlock) -> np.ndarray:
        """By subspace iteration, as many as add a half to the cost of a product."""
        count = max(term.work // term.count // 8, _FEWEST_DIRECTIONS)
        basis = np.random.default_rng(0).standard_normal((count, term.count))
        for _ in range(_POWER_STEPS):
            basis = np.linalg.qr(self._marginal_times(basis).T)[0].T
        return basis


class _Scales(NamedTuple):
    """For each draw, and then for each direction."""

    sd: np.ndarray
    width: np.ndarray  # of the approximation, relative to that where it was fitted
    prior_share: np.ndarray  # of each eigenvector's precision
    mean: np.ndarray
    spread: np.ndarray


class SpectralMap:
    """z has a column for each direction, one for the log sd, and then the rest.

    The rest is as long as a vector, unless there is no other direction. Its parts along the
    directions go unused, and stay standard normal.
    """

    def __init__(self, spectrum: Spectrum, unit: float = 1.0, growth: float = 0.0) -> None:
        """`unit` is the log sd's. The approximation widens about as the sd to the power `growth`.

        That power is 0 for a normal likelihood, and nears 1 as classes come to be separated.
        """
        self.spectrum, self.joint, model = spectrum, spectrum.joint, spectrum.joint.model
        self.origin, self.unit, self.growth = spectrum.theta[-1], unit, growth
        self.count, self.fixed = len(spectrum.linear), model.fixed_count
        self._sd_at_zero = model.roots(np.zeros((1, 1)))[0].flat[0]
        grid = np.tile(spectrum.theta, (len(_PRIOR_GRID), 1))
        grid[:, -1] += _PRIOR_GRID
        slope = np.gradient(model.log_prior(grid), _PRIOR_GRID)
        self._prior_slope = grid[:, -1], np.nan_to_num(slope, posinf=0, neginf=0)

    def log_sd(self, z: np.ndarray) -> np.ndarray:
        return self.origin + self.unit * z[:, self.count, None].astype(float)

    def _scales(self, log_sd: np.ndarray) -> _Scales:
        sd = self._sd_at_zero * np.exp(log_sd)
        # It levels off as the sd shrinks, or the map itself would put a funnel there.
        width = np.sqrt(1 + self.growth * np.expm1(2 * (log_sd - self.origin)))
        share = 1 / (1 + self.spectrum.information * (sd / width) ** 2)
        spread = np.hstack([width.repeat(self.fixed, axis=1), sd * np.sqrt(share)])
        return _Scales(sd, width, share, spread**2 * self.spectrum.linear / width, spread)

    def whiten(
        self, vectors: np.ndarray, log_sd: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        scales, along = self._scales(log_sd), vectors @ self.spectrum.coordinates.T
        parts = [(along - scales.mean) / scales.spread, (log_sd - self.origin) / self.unit]
        if not self.spectrum.is_whole:
            noise = rng.standard_normal(along.shape)
            rest = vectors / scales.sd + (noise - along / scales.sd) @ self.spectrum.directions
            rest[:, self.joint.fixed] = noise[:, : self.fixed]
            parts.append(rest)
        return np.hstack(parts)

    def _colour(
        self, z: np.ndarray, directions: np.ndarray, coordinates: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, _Scales]:
        """The vectors, and their coordinates in units of the sd."""
        dtype = directions.dtype
        scales, spectrum = self._scales(self.log_sd(z)), self.spectrum
        along = (scales.mean + scales.spread * z[:, : self.count]) / scales.sd
        if spectrum.is_whole:
            return (scales.sd * along).astype(dtype) @ directions, along, scales
        rest = z[:, self.count + 1 :].astype(dtype, copy=False)
        vectors = (along - rest @ coordinates.T).astype(dtype) @ directions
        vectors += rest
        vectors *= scales.sd.astype(dtype)
        return vectors, along, scales

    def evaluate(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The log density of z, and the coefficients. The pass over the rows has z's precision."""
        spectrum, joint, dtype, z = self.spectrum, self.joint, z.dtype, z.astype(float, copy=False)
        vectors, along, scales = self._colour(z, spectrum.directions, spectrum.coordinates)
        value = joint.log_likelihood(vectors.astype(dtype, copy=False), z[:, :0])
        if dtype != np.float64 and (lost := ~np.isfinite(value)).any():  # to its narrow range
            value[lost] = joint.log_likelihood(vectors[lost], z[lost, :0])
        value += joint.model.log_prior(joint.thetas(vectors, self.log_sd(z)))
        value += np.log(scales.prior_share).sum(axis=1) / 2 + self.fixed * np.log(
            scales.width[:, 0]
        )
        slopes, rest = along[:, self.fixed :], z[:, self.count + 1 :]
        return value - (np.vecdot(slopes, slopes) + np.vecdot(rest, rest)) / 2, vectors

    def force(self, z: np.ndarray) -> np.ndarray:
        """Its gradient less a standard normal's."""
        (directions, coordinates), joint, fixed = self.spectrum.rough, self.joint, self.fixed
        vectors, along, scales = self._colour(z, directions, coordinates)
        log_sd, share, force = self.log_sd(z), scales.prior_share, np.empty_like(z)
        slope = joint.likelihood_gradient(vectors, z[:, :0])
        slope[:, joint.fixed] += joint.model.prior_slope(joint.thetas(vectors, log_sd))
        slope *= scales.sd.astype(slope.dtype)
        projected = slope @ directions.T
        pull, slopes = projected.astype(float), along[:, fixed:]
        pull[:, fixed:] -= slopes

        # How the log density changes with the log sd, were the growth 0 and were it 1.
        moves = share * (along + scales.mean / scales.sd)[:, fixed:]
        steady = (pull[:, fixed:] * moves + share - 1).sum(axis=1)
        growing = np.vecdot(pull, along) + fixed
        growth = 1 - (1 - self.growth) / scales.width[:, 0] ** 2
        on_sd = steady + growth * (growing - steady) + np.vecdot(slopes, slopes)
        on_sd += np.interp(log_sd[:, 0], *self._prior_slope)
        head = self.count + 1
        if not self.spectrum.is_whole:
            np.subtract(slope, projected @ coordinates, out=force[:, head:])
            on_sd += np.vecdot(force[:, head:], z[:, head:])
        force[:, : self.count] = z[:, : self.count] + pull * scales.spread / scales.sd
        force[:, self.count] = z[:, self.count] + self.unit * on_sd
        return force
