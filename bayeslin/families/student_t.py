"""y = eta + heavy-tailed noise, so that outliers pull little."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import scipy
from scipy.special import poch, stdtr

from bayeslin.families.abilities import Absorbs
from bayeslin.families.base import Family, Given
from bayeslin.families.parameters import Parameter
from bayeslin.families.tails import Tails
from bayeslin.priors import WEAK_WIDTH, Prior, weak_sd


class StudentT(Family, Tails, Absorbs):
    name, link = "student-t", "identity"
    title = "Student-t regression"
    absorbs = frozenset({"tails"})

    def declare(self, eta: Any, given: Given) -> tuple[Any, Mapping[str, Any]]:
        import pymc as pm

        return pm.StudentT, {"nu": given["nu"], "mu": eta, "sigma": given["sigma"]}

    def distribution(self, eta: np.ndarray, given: Given) -> Any:
        return scipy.stats.t(given["nu"], eta, given["sigma"])

    def parameters(self, scale: float) -> Sequence[Parameter]:
        return [
            Parameter("sigma", weak_sd(WEAK_WIDTH * scale)),
            Parameter("nu", Prior("LogNormal", mu=2.5, sigma=1), start=4.0, flat_is_proper=False),
        ]

    def invalid(self, y: np.ndarray, given: Given) -> tuple[np.ndarray, str]:
        return np.zeros(len(y), dtype=bool), "numbers"

    def log_density(self, y: np.ndarray, eta: np.ndarray, given: Given) -> np.ndarray:
        nu, sigma = given["nu"], given["sigma"]
        normaliser = np.log(poch(nu / 2, 0.5) / (sigma * np.sqrt(nu * np.pi)))
        return normaliser - (nu + 1) / 2 * np.log1p((y - eta) ** 2 / (nu * sigma**2))

    def slope(self, y: np.ndarray, eta: np.ndarray, given: Given) -> np.ndarray:
        nu, residual = given["nu"], y - eta
        return (nu + 1) * residual / (nu * given["sigma"] ** 2 + residual**2)

    def curvature(self, y: np.ndarray, eta: np.ndarray, given: Given) -> np.ndarray:
        width, squared = given["nu"] * given["sigma"] ** 2, (y - eta) ** 2
        return (given["nu"] + 1) * (width - squared) / (width + squared) ** 2

    def _slope_in(self, own: Parameter, y: np.ndarray, eta: np.ndarray, given: Given) -> np.ndarray:
        if own.name == "sigma":
            return (y - eta) * self.slope(y, eta, given) - 1
        return super()._slope_in(own, y, eta, given)

    def log_tail(self, y: np.ndarray, eta: np.ndarray, given: Given, above: bool) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return np.log(stdtr(given["nu"], (eta - y if above else y - eta) / given["sigma"]))

    def mean(self, eta: np.ndarray, given: Given) -> np.ndarray:
        return eta  # the centre, which exists even where the mean does not

    def variance(self, eta: np.ndarray, given: Given) -> np.ndarray:
        nu = given["nu"]
        ratio = np.divide(nu, nu - 2, out=np.full(nu.shape, np.inf), where=nu > 2)
        return np.broadcast_to(given["sigma"] ** 2 * ratio, eta.shape)

    def simulate(self, eta: np.ndarray, given: Given, rng: np.random.Generator) -> np.ndarray:
        return eta + given["sigma"] * rng.standard_t(given["nu"], size=eta.shape)
