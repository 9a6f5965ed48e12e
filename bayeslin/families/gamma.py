"""Positive amounts with variance dispersion·mean²."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import scipy

from bayeslin.families.abilities import Absorbs, ExponentialDispersion
from bayeslin.families.base import Given
from bayeslin.families.derivatives import Derivatives, Differentiable
from bayeslin.families.parameters import Parameter
from bayeslin.families.special import digamma, gamma_tail, log_gamma, trigamma
from bayeslin.families.tails import TailsFromDensity, log_of
from bayeslin.priors import WEAK_DISPERSION


class Gamma(Differentiable, TailsFromDensity, Absorbs, ExponentialDispersion):
    name, link = "gamma", "log"
    absorbs = frozenset({"skew"})

    def declare(self, eta: Any, given: Given) -> tuple[Any, Mapping[str, Any]]:
        import pymc as pm

        shape = 1 / given["dispersion"]
        return pm.Gamma, {"alpha": shape, "beta": shape * pm.math.exp(-eta)}

    def distribution(self, eta: np.ndarray, given: Given) -> Any:
        return scipy.stats.gamma(1 / given["dispersion"], scale=given["dispersion"] * np.exp(eta))

    def parameters(self, scale: float) -> Sequence[Parameter]:
        return [Parameter("dispersion", WEAK_DISPERSION, start=0.5)]

    def residual_unit(self, constants: Given) -> float:
        return constants["dispersion"].item() ** 0.5 if "dispersion" in constants else 1.0

    def working_response(self, y: np.ndarray, given: Given) -> np.ndarray:
        return np.log(y)

    def invalid(self, y: np.ndarray, given: Given) -> tuple[np.ndarray, str]:
        return y <= 0, (
            "positive numbers. For amounts with exact zeros, such as costs, use "
            "family='hurdle-gamma' or 'hurdle-lognormal'"
        )

    def log_density(self, y: np.ndarray, eta: np.ndarray, given: Given) -> np.ndarray:
        shape, log_ratio = 1 / given["dispersion"], np.log(y) - eta
        normaliser = shape * np.log(shape) - log_gamma(shape)
        return shape * (log_ratio - np.exp(log_ratio)) + normaliser - np.log(y)

    def slope(self, y: np.ndarray, eta: np.ndarray, given: Given) -> np.ndarray:
        return (y * np.exp(-eta) - 1) / given["dispersion"]

    def curvature(self, y: np.ndarray, eta: np.ndarray, given: Given) -> np.ndarray:
        return y * np.exp(-eta) / given["dispersion"]

    def derivatives(
        self, y: np.ndarray, eta: np.ndarray, given: Given, parameters: Sequence[Parameter]
    ) -> Derivatives:
        shape, log_ratio = 1 / given["dispersion"], np.log(y) - eta
        slope = shape * np.expm1(log_ratio)
        own = slope + shape * (digamma(shape) - np.log(shape) - log_ratio)
        return Derivatives(
            [slope, own],
            lambda: [
                self.curvature(y, eta, given),
                slope,
                own + shape * (shape * trigamma(shape) - 1),
            ],
        )

    def log_tail(self, y: np.ndarray, eta: np.ndarray, given: Given, above: bool) -> np.ndarray:
        shape = 1 / given["dispersion"]
        scaled = shape * np.maximum(y, 0) * np.exp(-eta)
        return log_of(gamma_tail(shape, scaled, above))

    def _crossing(self, y: np.ndarray, eta: np.ndarray, given: Given) -> tuple[Any, Any]:
        return np.log(y) + self.log_density(y, eta, given), self.slope(y, eta, given)

    def mean(self, eta: np.ndarray, given: Given) -> np.ndarray:
        return np.exp(eta)

    def simulate(self, eta: np.ndarray, given: Given, rng: np.random.Generator) -> np.ndarray:
        return rng.gamma(1 / given["dispersion"], given["dispersion"] * np.exp(eta))
