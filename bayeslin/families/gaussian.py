"""y = eta + normal noise."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import scipy

from bayeslin.families.abilities import ExponentialDispersion
from bayeslin.families.base import Given
from bayeslin.families.noise import LocationScale, Normal
from bayeslin.families.parameters import Parameter
from bayeslin.priors import WEAK_WIDTH, weak_sd


class NormalNoise(LocationScale):
    noise = Normal()

    def declare(self, eta: Any, given: Given) -> tuple[Any, Mapping[str, Any]]:
        import pymc as pm

        return pm.Normal, {"mu": eta, "sigma": self._scale(given)}

    def distribution(self, eta: np.ndarray, given: Given) -> Any:
        return scipy.stats.norm(eta, self._scale(given))

    def parameters(self, scale: float) -> Sequence[Parameter]:
        return [Parameter("sigma", weak_sd(WEAK_WIDTH * scale))]

    def invalid(self, y: np.ndarray, given: Given) -> tuple[np.ndarray, str]:
        return np.zeros(len(y), dtype=bool), "numbers"

    def log_density(self, y: np.ndarray, eta: np.ndarray, given: Given) -> np.ndarray:
        sigma = self._scale(given)
        scaled = (y - eta) * (np.sqrt(0.5) / sigma)
        squares = np.square(scaled, out=scaled)
        return np.subtract(-np.log(sigma * np.sqrt(2 * np.pi)), squares, out=squares)

    def slope(self, y: np.ndarray, eta: np.ndarray, given: Given) -> np.ndarray:
        return (y - eta) / self._scale(given) ** 2

    def curvature(self, y: np.ndarray, eta: np.ndarray, given: Given) -> np.ndarray:
        return np.broadcast_to(self._scale(given) ** -2.0, eta.shape)

    def mean(self, eta: np.ndarray, given: Given) -> np.ndarray:
        return eta

    def variance(self, eta: np.ndarray, given: Given) -> np.ndarray:
        return np.broadcast_to(self._scale(given) ** 2, eta.shape)

    def simulate(self, eta: np.ndarray, given: Given, rng: np.random.Generator) -> np.ndarray:
        return rng.normal(eta, self._scale(given))


class Gaussian(NormalNoise, ExponentialDispersion):
    """Its coefficients and effects can be integrated out in closed form."""

    name, link = "gaussian", "identity"
    title = "Linear regression"

    def residual_unit(self, constants: Given) -> float:
        return constants["sigma"].item() if "sigma" in constants else 1.0


class CorrelatedGaussian(Gaussian):
    """A term takes sigma's place. It has no `link` of its own, and so is not registered."""

    def parameters(self, scale: float) -> Sequence[Parameter]:
        return []
