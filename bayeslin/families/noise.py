"""Standard distributions of noise, accurate far into both tails, and the families built on them.

A slope is that of a log in z, and a curvature is minus the slope's derivative.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from scipy.special import erfcx, exprel, log_ndtr, ndtr

from bayeslin.families.base import Given
from bayeslin.families.derivatives import Derivatives, Differentiable, differentiate
from bayeslin.families.parameters import Parameter
from bayeslin.families.special import mended
from bayeslin.families.tails import Tails, log_of

type Side = bool | np.ndarray  # whether a tail is the upper one, for all the rows or for each


def sigmoid(eta: np.ndarray) -> np.ndarray:
    """`expit` from NumPy's vectorised kernels, which are several times faster."""
    with np.errstate(over="ignore"):
        result = np.exp(-eta)
    result += 1
    return np.reciprocal(result, out=result)


def logistic_curvature(eta: np.ndarray) -> np.ndarray:
    small = np.exp(-np.abs(eta))
    return small / (1 + small) ** 2


class Noise(ABC):
    @abstractmethod
    def log_density(self, z: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def slope(self, z: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def curvature(self, z: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def log_tail(self, z: np.ndarray, above: Side) -> np.ndarray: ...

    @abstractmethod
    def tail_derivatives(self, z: np.ndarray, above: Side) -> Derivatives: ...

    def tail(self, z: np.ndarray, above: bool) -> np.ndarray:
        return np.exp(self.log_tail(z, above))

    def tail_slope(self, z: np.ndarray, above: Side) -> np.ndarray:
        return self.tail_derivatives(z, above).slopes[0]

    def tail_curvature(self, z: np.ndarray, above: Side) -> np.ndarray:
        return self.tail_derivatives(z, above).curvatures()[0]

    @abstractmethod
    def declare_tail(self, z: Any, above: bool) -> Any:
        """`log_tail` as a graph."""

    def declare_log_odds(self, z: Any) -> Any:
        """Of falling below z, as a graph. The probability itself would round to 1."""
        return self.declare_tail(z, above=False) - self.declare_tail(z, above=True)

    @abstractmethod
    def draw(self, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray: ...


class Normal(Noise):
    def log_density(self, z: np.ndarray) -> np.ndarray:
        return -(z * z + np.log(2 * np.pi)) / 2

    def slope(self, z: np.ndarray) -> np.ndarray:
        return -z

    def curvature(self, z: np.ndarray) -> np.ndarray:
        return np.ones_like(z)

    def tail(self, z: np.ndarray, above: bool) -> np.ndarray:
        return ndtr(-z if above else z)

    def log_tail(self, z: np.ndarray, above: Side) -> np.ndarray:
        margin = _sign(above) * z  # ndtr is twice as fast as the forms that its far tails need
        return mended(np.asarray(log_of(ndtr(margin))), abs(margin) < 4, log_ndtr, margin)

    def tail_derivatives(self, z: np.ndarray, above: Side) -> Derivatives:
        sign = _sign(above)
        with np.errstate(all="ignore"):
            ratio = np.asarray(np.exp(z * z / -2) / ndtr(margin := sign * z))
        mended(ratio, margin > -4, lambda far: 2 / erfcx(far / -np.sqrt(2)), margin)
        slope = sign / np.sqrt(2 * np.pi) * ratio
        return Derivatives([slope], lambda: [np.clip(slope * (slope + z), 0, 1)])

    def declare_tail(self, z: Any, above: bool) -> Any:
        import pymc as pm

        return pm.logcdf(pm.Normal.dist(), -z if above else z)

    def draw(self, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
        return rng.standard_normal(shape)


class Logistic(Noise):
    def log_density(self, z: np.ndarray) -> np.ndarray:
        return -abs(z) - 2 * np.log1p(np.exp(-abs(z)))

    def slope(self, z: np.ndarray) -> np.ndarray:
        return -np.tanh(z / 2)

    def curvature(self, z: np.ndarray) -> np.ndarray:
        return 2 * logistic_curvature(z)

    def tail(self, z: np.ndarray, above: bool) -> np.ndarray:
        return sigmoid(-z if above else z)

    def log_tail(self, z: np.ndarray, above: Side) -> np.ndarray:
        margin = _sign(above) * z  # SciPy's log_expit of this takes three times as long
        rest = np.copysign(margin, -1)
        np.log1p(np.exp(rest, out=rest), out=rest)
        return np.subtract(np.minimum(margin, 0, out=margin), rest, out=rest)

    def tail_derivatives(self, z: np.ndarray, above: Side) -> Derivatives:
        # Written so that a well-fitted row keeps its tiny slope instead of rounding to zero.
        sign = np.asarray(_sign(above), np.result_type(z, 1.0))
        with np.errstate(over="ignore"):
            odds = np.exp(sign * z)
        odds += 1
        return Derivatives([np.divide(sign, odds, out=odds)], lambda: [logistic_curvature(z)])

    def tail_curvature(self, z: np.ndarray, above: Side) -> np.ndarray:
        return logistic_curvature(z)

    def declare_tail(self, z: Any, above: bool) -> Any:
        import pytensor.tensor as pt

        return -pt.softplus(z if above else -z)

    def declare_log_odds(self, z: Any) -> Any:
        return z

    def draw(self, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
        return rng.logistic(size=shape)


class LogExponential(Noise):
    """The log of a standard exponential, so z is a log cumulative hazard."""

    def log_density(self, z: np.ndarray) -> np.ndarray:
        return self.log_event(z, z)

    def log_event(self, log_hazard: np.ndarray, z: np.ndarray) -> np.ndarray:
        """The cumulative hazard is capped, so the log hazard must be, or it could outgrow it."""
        return np.minimum(log_hazard, 1e100) - _hazard(z)

    def slope(self, z: np.ndarray) -> np.ndarray:
        return 1 - _hazard(z)

    def curvature(self, z: np.ndarray) -> np.ndarray:
        return _hazard(z)

    def log_tail(self, z: np.ndarray, above: Side) -> np.ndarray:
        if np.all(above):
            return -_hazard(z)
        floored = np.maximum(z, -40)  # further down it is z itself, and the hazard would underflow
        below = np.log(-np.expm1(-_hazard(floored))) + (z - floored)
        return np.where(above, -_hazard(z), below) if np.any(above) else below

    def tail_derivatives(self, z: np.ndarray, above: Side) -> Derivatives:
        hazard = _hazard(z)
        upper = Derivatives([-hazard], lambda: [hazard])
        if np.all(above):
            return upper
        slope = 1 / exprel(hazard)
        lower = Derivatives([slope], lambda: [slope * np.maximum(slope + hazard - 1, 0)])
        return upper.where(np.asarray(above), lower) if np.any(above) else lower

    def declare_tail(self, z: Any, above: bool) -> Any:
        import pytensor.tensor as pt

        return -pt.exp(z) if above else pt.log1mexp(-pt.exp(z))

    def draw(self, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
        return -rng.gumbel(size=shape)


def _sign(above: Side) -> Any:
    """Symmetric noise has one tail, which this turns to either side."""
    return 1.0 - 2.0 * above


def _hazard(z: np.ndarray) -> np.ndarray:
    """Kept finite, even when it is squared."""
    return np.exp(np.minimum(z, 300))


class LocationScale(Differentiable, Tails):
    """The response, or a function of it, is eta + sigma × noise."""

    noise: ClassVar[Noise]

    def _residual(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        return y - eta

    def _scale(self, given: Given) -> np.ndarray:
        return given["sigma"]

    def _with_sigma(
        self, in_eta: Derivatives, residual: np.ndarray, given: Given, is_density: bool
    ) -> Derivatives:
        return in_eta.with_scale(residual, is_density)

    def slope(self, y: np.ndarray, eta: np.ndarray, given: Given) -> np.ndarray:
        scale = self._scale(given)
        return self.noise.slope(self._residual(y, eta) / scale) / -scale

    def curvature(self, y: np.ndarray, eta: np.ndarray, given: Given) -> np.ndarray:
        scale = self._scale(given)
        return self.noise.curvature(self._residual(y, eta) / scale) / scale**2

    def derivatives(
        self, y: np.ndarray, eta: np.ndarray, given: Given, parameters: Sequence[Parameter]
    ) -> Derivatives:
        in_eta = differentiate(self, y, eta, given)
        return self._with_sigma(in_eta, self._residual(y, eta), given, is_density=True)

    def log_tail(self, y: np.ndarray, eta: np.ndarray, given: Given, above: bool) -> np.ndarray:
        return self.noise.log_tail(self._residual(y, eta) / self._scale(given), above)

    def tail_derivatives(
        self,
        y: np.ndarray,
        eta: np.ndarray,
        given: Given,
        above: bool,
        parameters: Sequence[Parameter],
    ) -> Derivatives:
        residual, scale = self._residual(y, eta), self._scale(given)
        in_z = self.noise.tail_derivatives(residual / scale, above)
        in_eta = Derivatives([in_z.slopes[0] / -scale], lambda: [in_z.curvatures()[0] / scale**2])
        return self._with_sigma(in_eta, residual, given, is_density=False) if parameters else in_eta
