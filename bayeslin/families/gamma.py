"""Positive amounts with variance dispersion·mean²."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import scipy
from scipy.special import digamma, gammaln

from bayeslin.families.abilities import Absorbs
from bayeslin.families.base import Family, Given
from bayeslin.families.parameters import Parameter
from bayeslin.priors import WEAK_DISPERSION


class Gamma(Family, Absorbs):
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

    def working_response(self, y: np.ndarray, given: Given) -> np.ndarray:
        return np.log(y)

    def invalid(self, y: np.ndarray, given: Given) -> tuple[np.ndarray, str]:
        return y <= 0, (
            "positive numbers. For amounts with exact zeros, such as costs, fit two models: a "
            "LogisticRegression of whether the amount is above 0, and this family on the rows "
            "where it is"
        )

    def log_density(self, y: np.ndarray, eta: np.ndarray, given: Given) -> np.ndarray:
        shape, log_ratio = 1 / given["dispersion"], np.log(y) - eta
        normaliser = shape * np.log(shape) - gammaln(shape)
        return shape * (log_ratio - np.exp(log_ratio)) + normaliser - np.log(y)

    def slope(self, y: np.ndarray, eta: np.ndarray, given: Given) -> np.ndarray:
        return (y * np.exp(-eta) - 1) / given["dispersion"]

    def curvature(self, y: np.ndarray, eta: np.ndarray, given: Given) -> np.ndarray:
        return y * np.exp(-eta) / given["dispersion"]

    def _slope_in(self, own: Parameter, y: np.ndarray, eta: np.ndarray, given: Given) -> np.ndarray:
        shape, log_ratio = 1 / given["dispersion"], np.log(y) - eta
        return shape * (np.expm1(log_ratio) - log_ratio + digamma(shape) - np.log(shape))

    def mean(self, eta: np.ndarray, given: Given) -> np.ndarray:
        return np.exp(eta)

    def simulate(self, eta: np.ndarray, given: Given, rng: np.random.Generator) -> np.ndarray:
        return rng.gamma(1 / given["dispersion"], given["dispersion"] * np.exp(eta))
