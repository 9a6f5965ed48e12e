"""Standard distributions of noise, accurate far into both tails.

Derivatives are in z, and come as the slope of a log and then minus its second derivative.
"""

from abc import ABC, abstractmethod

import numpy as np
from scipy.special import erfcx, expit, exprel, log_expit, log_ndtr

type Derivatives = tuple[np.ndarray, np.ndarray]


class Noise(ABC):
    @abstractmethod
    def log_density(self, z: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def derivatives(self, z: np.ndarray) -> Derivatives: ...

    @abstractmethod
    def log_tail(self, z: np.ndarray, above: bool) -> np.ndarray: ...

    @abstractmethod
    def tail_derivatives(self, z: np.ndarray, above: bool) -> Derivatives: ...

    @abstractmethod
    def draw(self, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray: ...


class Normal(Noise):
    def log_density(self, z: np.ndarray) -> np.ndarray:
        return -(z * z + np.log(2 * np.pi)) / 2

    def derivatives(self, z: np.ndarray) -> Derivatives:
        return -z, np.ones_like(z)

    def log_tail(self, z: np.ndarray, above: bool) -> np.ndarray:
        return log_ndtr(-z if above else z)

    def tail_derivatives(self, z: np.ndarray, above: bool) -> Derivatives:
        sign = 1 if above else -1
        hazard = np.sqrt(2 / np.pi) / erfcx(sign * z / np.sqrt(2))
        return -sign * hazard, np.clip(hazard * (hazard - sign * z), 0, 1)

    def draw(self, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
        return rng.standard_normal(shape)


class Logistic(Noise):
    def log_density(self, z: np.ndarray) -> np.ndarray:
        return -abs(z) - 2 * np.log1p(np.exp(-abs(z)))

    def derivatives(self, z: np.ndarray) -> Derivatives:
        return -np.tanh(z / 2), 2 * expit(z) * expit(-z)

    def log_tail(self, z: np.ndarray, above: bool) -> np.ndarray:
        return log_expit(-z if above else z)

    def tail_derivatives(self, z: np.ndarray, above: bool) -> Derivatives:
        below, beyond = expit(z), expit(-z)
        return -below if above else beyond, below * beyond

    def draw(self, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
        return rng.logistic(size=shape)


class LogExponential(Noise):
    """The log of a standard exponential, so z is a log cumulative hazard."""

    def log_density(self, z: np.ndarray) -> np.ndarray:
        return z - _hazard(z)

    def derivatives(self, z: np.ndarray) -> Derivatives:
        return 1 - (hazard := _hazard(z)), hazard

    def log_tail(self, z: np.ndarray, above: bool) -> np.ndarray:
        return -_hazard(z) if above else np.minimum(z, _MOST) + np.log(exprel(-_hazard(z)))

    def tail_derivatives(self, z: np.ndarray, above: bool) -> Derivatives:
        hazard = _hazard(z)
        if above:
            return -hazard, hazard
        slope = 1 / exprel(hazard)
        return slope, slope * np.maximum(slope + hazard - 1, 0)

    def draw(self, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
        return -rng.gumbel(size=shape)


_MOST = 300  # so that a product of two hazards is finite


def _hazard(z: np.ndarray) -> np.ndarray:
    return np.exp(np.minimum(z, _MOST))
