"""y = eta + normal noise."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import scipy

from bayeslin.families.base import Family, Given
from bayeslin.families.noise import Derivatives, Normal
from bayeslin.families.parameters import Parameter
from bayeslin.families.tails import Tails
from bayeslin.priors import WEAK_WIDTH, weak_sd


class NormalNoise(Family, Tails):
    def _sd(self, given: Given) -> Any:
        """The response's, from arrays or from graphs."""
        return given["sigma"]

    def declare(self, eta: Any, given: Given) -> tuple[Any, Mapping[str, Any]]:
        import pymc as pm

        return pm.Normal, {"mu": eta, "sigma": self._sd(given)}

    def distribution(self, eta: np.ndarray, given: Given) -> Any:
        return scipy.stats.norm(eta, self._sd(given))

    def parameters(self, scale: float) -> Sequence[Parameter]:
        return [Parameter("sigma", weak_sd(WEAK_WIDTH * scale))]

    def invalid(self, y: np.ndarray, given: Given) -> tuple[np.ndarray, str]:
        return np.zeros(len(y), dtype=bool), "numbers"

    def log_density(self, y: np.ndarray, eta: np.ndarray, given: Given) -> np.ndarray:
        sigma = self._sd(given)
        scaled = (y - eta) * (np.sqrt(0.5) / sigma)
        squares = np.square(scaled, out=scaled)
        return np.subtract(-np.log(sigma * np.sqrt(2 * np.pi)), squares, out=squares)

    def slope(self, y: np.ndarray, eta: np.ndarray, given: Given) -> np.ndarray:
        return (y - eta) / self._sd(given) ** 2

    def curvature(self, y: np.ndarray, eta: np.ndarray, given: Given) -> np.ndarray:
        return np.broadcast_to(self._sd(given) ** -2.0, eta.shape)

    def _slope_in(self, own: Parameter, y: np.ndarray, eta: np.ndarray, given: Given) -> np.ndarray:
        return ((y - eta) / self._sd(given)) ** 2 - 1

    def log_tail(self, y: np.ndarray, eta: np.ndarray, given: Given, above: bool) -> np.ndarray:
        return Normal().log_tail((y - eta) / self._sd(given), above)

    def tail_derivatives(
        self, y: np.ndarray, eta: np.ndarray, given: Given, above: bool
    ) -> Derivatives:
        sd = self._sd(given)
        slope, curvature = Normal().tail_derivatives((y - eta) / sd, above)
        return -slope / sd, curvature / sd**2

    def mean(self, eta: np.ndarray, given: Given) -> np.ndarray:
        return eta

    def variance(self, eta: np.ndarray, given: Given) -> np.ndarray:
        return np.broadcast_to(self._sd(given) ** 2, eta.shape)

    def simulate(self, eta: np.ndarray, given: Given, rng: np.random.Generator) -> np.ndarray:
        return rng.normal(eta, self._sd(given))


class Gaussian(NormalNoise):
    """Its coefficients and effects can be integrated out in closed form."""

    name, link = "gaussian", "identity"
    title = "Linear regression"
