"""A map from standard normals to slopes that share an sd, and to that sd.

In the eigenvectors of a normal stand-in for the likelihood, each direction has its own mean and
spread at any sd, so the sd can move inside HMC. With many slopes only the leading directions are
found, and the rest are scaled as their prior is. Any such map is valid.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bayeslin.mixed.one_sd import OneSd
from bayeslin.parallel import spans

_FEWEST_DIRECTIONS, _ALWAYS_WHOLE = 8, 256
_POWER_STEPS = 4
_NORMAL_FLOOR = 1e-20  # well-fitted rows' slopes would be subnormal, and slow a product fivefold
_PRIOR_GRID = np.linspace(-10, 10, 401)


def has_every_direction(slopes: int, work: int) -> bool:
    """Whether they would cost little more than the `work` of a product with the rows."""
    return slopes <= _ALWAYS_WHOLE or slopes**2 <= 2 * work


class Spectrum:
    """The stand-in's directions: first the fixed coefficients', then the slopes' eigenvectors."""

    def __init__(self, density: OneSd, vectors: np.ndarray, log_sd: np.ndarray) -> None:
        self.density, fixed = density, density.fixed_count
        slope, curvature = density.row_means(vectors)
        self._curvature = np.ascontiguousarray(curvature.transpose(2, 0, 1))
        centre = vectors.mean(axis=1, keepdims=True)
        prior = density.prior_precision(vectors, log_sd)
        linear = density.exact.adjoint(slope).T + self._times(centre)
        linear[:fixed] += prior @ centre[:fixed]
        linear[:fixed, 0] += density.prior_slope(vectors, log_sd).mean(axis=1)

        # The fixed coefficients follow the slopes, to their mean given them.
        columns = self._times(np.eye(density.size, fixed))
        values, axes = np.linalg.eigh(columns[:fixed] + prior)
        roots = np.sqrt(np.maximum(values, 1e-12))
        root, coupling = axes / roots, (columns[fixed:] @ axes / roots).T
        self._following = -root @ coupling

        self.is_whole = has_every_direction(density.term.count, density.work)
        values, directions = self._whole() if self.is_whole else self._leading()
        self.information = np.maximum(values, 0)[:, None]
        below = np.zeros((len(directions), fixed))
        self.directions = np.block([[root, self._following @ directions], [below, directions]])
        # From a vector to its coordinates along them.
        beside = np.zeros((len(values), fixed))
        self.coordinates = np.block([[(axes * roots).T, coupling], [beside, directions.T]])
        self.linear = self.directions.T @ linear

    def _times(self, vectors: np.ndarray) -> np.ndarray:
        """The stand-in's precision times each."""
        product, design = np.empty(vectors.shape), self.density.exact
        for some in spans(vectors.shape[1], 64) if vectors.size else ():
            eta = design.apply(vectors[:, some].T).transpose(2, 0, 1)
            product[:, some] = design.adjoint((self._curvature @ eta).transpose(1, 2, 0)).T
        return product

    def _marginal_times(self, slopes: np.ndarray) -> np.ndarray:
        return self._times(np.vstack([self._following @ slopes, slopes]))[len(self._following) :]

    def _whole(self) -> tuple[np.ndarray, np.ndarray]:
        return np.linalg.eigh(self._marginal_times(np.eye(self.density.term.count)))

    def _leading(self) -> tuple[np.ndarray, np.ndarray]:
        """By subspace iteration, as many as add a half to the cost of a product."""
        size = self.density.term.count
        count = max(self.density.work // size // 8, _FEWEST_DIRECTIONS)
        images = np.random.default_rng(0).standard_normal((size, count))
        for _ in range(_POWER_STEPS):
            basis = np.linalg.qr(images)[0]
            images = self._marginal_times(basis)
        values, turn = np.linalg.eigh(basis.T @ images)
        return values, basis @ turn


@dataclass(frozen=True)
class _Scales:
    """For each draw, and then for each direction."""

    log_sd: np.ndarray
    sd: np.ndarray
    width: np.ndarray  # of the approximation, relative to that at the origin
    prior_share: np.ndarray  # of each eigenvector's precision
    mean: np.ndarray
    spread: np.ndarray


class SpectralMap:
    """z has a column for each direction, one for the log sd, then the rest. It is column-major.

    The rest is as long as a vector, unless there is no other direction. Its parts along the
    directions go unused, and stay standard normal.
    """

    def __init__(
        self, spectrum: Spectrum, thetas: np.ndarray, unit: float = 1.0, growth: float = 0.0
    ) -> None:
        """`unit` is the log sd's. Near `thetas`, the stand-in widens as the sd to the `growth`.

        That power is 0 for a normal likelihood, and nears 1 as classes come to be separated.
        """
        self.spectrum, self.density = spectrum, spectrum.density
        self.origin, self.unit, self.growth = thetas[:, -1].mean(), unit, growth
        self.count, self.fixed = len(spectrum.linear), self.density.fixed_count
        self.dtype = dtype = self.density.model.rough_type
        self._exact = spectrum.directions, spectrum.coordinates
        self._rough = spectrum.directions.astype(dtype), spectrum.coordinates.astype(dtype)
        grid = np.tile(thetas.mean(axis=0), (len(_PRIOR_GRID), 1))
        grid[:, -1] += _PRIOR_GRID
        slope = np.gradient(self.density.model.log_prior(grid), _PRIOR_GRID)
        self._prior_slope = grid[:, -1], np.nan_to_num(slope, posinf=0, neginf=0)

    def _scales(self, log_sd: np.ndarray) -> _Scales:
        sd = self.density.sd_at_zero * np.exp(log_sd)
        # It levels off as the sd shrinks, or the map itself would put a funnel there.
        width = np.sqrt(1 + self.growth * np.expm1(2 * (log_sd - self.origin)))
        share = 1 / (1 + self.spectrum.information * (sd / width) ** 2)
        spread = np.vstack([width[None].repeat(self.fixed, axis=0), sd * np.sqrt(share)])
        return _Scales(log_sd, sd, width, share, spread**2 * self.spectrum.linear / width, spread)

    def whiten(
        self, vectors: np.ndarray, log_sd: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        scales, (directions, coordinates) = self._scales(log_sd), self._exact
        along = coordinates @ vectors
        parts = [(along - scales.mean) / scales.spread, (log_sd - self.origin) / self.unit]
        if not self.spectrum.is_whole:
            noise = rng.standard_normal(along.shape)
            parts.append(vectors / scales.sd + directions @ (noise - along / scales.sd))
            parts[-1][: self.fixed] = noise[: self.fixed]
        return np.asfortranarray(np.vstack(parts, dtype=self.dtype).T)

    def log_sd(self, z: np.ndarray) -> np.ndarray:
        return self.origin + self.unit * z[:, self.count].astype(float)

    def _colour(
        self, z: np.ndarray, directions: np.ndarray, coordinates: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, _Scales]:
        """The vectors and their coordinates, both in units of the sd."""
        scales = self._scales(self.log_sd(z.T))
        along = (scales.mean + scales.spread * z[: self.count]) / scales.sd
        if self.spectrum.is_whole:
            return directions @ along.astype(directions.dtype), along, scales
        rest = z[self.count + 1 :]
        vectors = directions @ (along - coordinates @ rest).astype(directions.dtype)
        vectors += rest
        return vectors, along, scales

    def evaluate(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The log density of z, in double precision, and the coefficients."""
        z = z.T.astype(float)
        vectors, along, scales = self._colour(z, *self._exact)
        vectors *= scales.sd
        squares = sum_of_squares(along[self.fixed :]) + sum_of_squares(z[self.count + 1 :])
        log_jacobian = np.log(scales.prior_share).sum(axis=0) / 2
        log_jacobian += self.fixed * np.log(scales.width)
        value = self.density.log_density(vectors, scales.log_sd) + log_jacobian - squares / 2
        return value, vectors.T

    def force(self, z: np.ndarray) -> np.ndarray:
        """Its gradient less a standard normal's, roughly."""
        z, force = z.T, np.empty(z.T.shape, z.dtype)
        density, fixed, (directions, coordinates) = self.density, self.fixed, self._rough
        vectors, along, scales = self._colour(z, directions, coordinates)
        sd, share = scales.sd.astype(self.dtype), scales.prior_share
        eta = density.rough.apply(vectors.T)
        eta *= sd[:, None]
        by_row = density.row_slopes(eta)
        by_row += _NORMAL_FLOOR
        by_row *= sd[:, None]
        slope = density.rough.adjoint(by_row).T
        slope[:fixed] += sd * density.prior_slope(sd * vectors[:fixed], scales.log_sd)

        projected = directions.T @ slope
        pull = projected.astype(float)
        pull[fixed:] -= along[fixed:]
        # How the log density changes with the log sd, were the growth 0 and were it 1.
        moves = share * (along + scales.mean / sd)[fixed:]
        steady = (pull[fixed:] * moves + share - 1).sum(axis=0)
        growing = (pull * along).sum(axis=0) + fixed
        growth = 1 - (1 - self.growth) / scales.width**2
        on_sd = steady + growth * (growing - steady) + sum_of_squares(along[fixed:])
        on_sd += np.interp(scales.log_sd, *self._prior_slope)
        if not self.spectrum.is_whole:
            rest = np.subtract(slope, coordinates.T @ projected, out=force[self.count + 1 :])
            on_sd += np.einsum("ij,ij->j", rest, z[self.count + 1 :])
        head = np.vstack([pull * scales.spread / sd, self.unit * on_sd])
        force[: self.count + 1] = head + z[: self.count + 1]
        return force.T


def sum_of_squares(values: np.ndarray) -> np.ndarray:
    """Of each column, in double precision."""
    return np.einsum("ij,ij->j", values, values, dtype=float)
