"""y = eta + heavy-tailed noise, so that outliers pull little."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import scipy
from scipy.special import poch, stdtr

from bayeslin.families.abilities import Absorbs
from bayeslin.families.base import Given
from bayeslin.families.derivatives import (
    Derivatives,
    Differentiable,
    differentiate,
    with_differences,
)
from bayeslin.families.parameters import Parameter
from bayeslin.families.rising import rising_bend, rising_slope
from bayeslin.families.special import beta_series, tail_from
from bayeslin.families.tails import TailsFromDensity, log_of
from bayeslin.priors import WEAK_WIDTH, Prior, weak_sd

_HALF = np.array(0.5)  # the density's normaliser is the rising factorial of half a step


class StudentT(Differentiable, TailsFromDensity, Absorbs):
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

    def derivatives(
        self, y: np.ndarray, eta: np.ndarray, given: Given, parameters: Sequence[Parameter]
    ) -> Derivatives:
        nu, residual = given["nu"], y - eta
        known = _with_sigma(differentiate(self, y, eta, given), residual, parameters, True)
        if parameters[-1].name != "nu":
            return known
        squared = (residual / given["sigma"]) ** 2
        far, logs = squared / (nu + squared), nu / 2 * np.log1p(squared / nu)

        def curvatures() -> list[np.ndarray]:
            crossed = nu * residual * (1 - squared) / (given["sigma"] * (nu + squared)) ** 2
            own = logs - nu * far + (nu + 1) / 2 * far * (1 - far) - rising_bend(_HALF, nu / 2)
            return [*[crossed, crossed * residual][: len(known.slopes)], own]

        return known.extended(rising_slope(_HALF, nu / 2) - logs + (nu + 1) / 2 * far, curvatures)

    def log_tail(self, y: np.ndarray, eta: np.ndarray, given: Given, above: bool) -> np.ndarray:
        nu, t = given["nu"], (eta - y if above else y - eta) / given["sigma"]
        with np.errstate(all="ignore"):
            within = beta_series(_HALF, nu / 2, (nu + 1) / 2, t * t / (nu + t * t))
        return log_of(tail_from((1 - np.copysign(within, t)) / 2, True, stdtr, nu, t))

    def _crossing(self, y: np.ndarray, eta: np.ndarray, given: Given) -> tuple[Any, Any]:
        return self.log_density(y, eta, given), self.slope(y, eta, given)

    def tail_derivatives(
        self,
        y: np.ndarray,
        eta: np.ndarray,
        given: Given,
        above: bool,
        parameters: Sequence[Parameter],
    ) -> Derivatives:
        return with_differences(
            lambda at: _with_sigma(
                self._tail_in_eta(y, eta, at, above), y - eta, parameters, False
            ),
            lambda at: self.log_tail(y, eta, at, above),
            given,
            [each for each in parameters if each.name == "nu"],
        )

    def mean(self, eta: np.ndarray, given: Given) -> np.ndarray:
        return eta  # the centre, which exists even where the mean does not

    def variance(self, eta: np.ndarray, given: Given) -> np.ndarray:
        nu = given["nu"]
        ratio = np.divide(nu, nu - 2, out=np.full(nu.shape, np.inf), where=nu > 2)
        return np.broadcast_to(given["sigma"] ** 2 * ratio, eta.shape)

    def simulate(self, eta: np.ndarray, given: Given, rng: np.random.Generator) -> np.ndarray:
        return eta + given["sigma"] * rng.standard_t(given["nu"], size=eta.shape)


def _with_sigma(
    in_eta: Derivatives, residual: np.ndarray, wanted: Sequence[Parameter], is_density: bool
) -> Derivatives:
    is_wanted = any(each.name == "sigma" for each in wanted)
    return in_eta.with_scale(residual, is_density) if is_wanted else in_eta
