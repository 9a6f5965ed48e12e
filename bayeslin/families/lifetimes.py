"""Times to an event, as in R's survreg: log(time) = eta + sigma × noise."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import scipy
from scipy.special import gamma

from bayeslin.errors import warn
from bayeslin.families.abilities import Absorbs, DeclaresMean
from bayeslin.families.base import Family, Given
from bayeslin.families.custom import declare_custom
from bayeslin.families.noise import LocationScale, LogExponential, Logistic, Normal
from bayeslin.families.parameters import Parameter
from bayeslin.priors import WEAK_WIDTH, weak_sd

_SIGMA = Parameter("sigma", weak_sd(WEAK_WIDTH), shapes_mean=True)


class Lifetime(Family, DeclaresMean):
    """A time to an event, which has a survival curve even if no row is censored."""

    has_proportional_hazards = False
    scales_hazard = False  # exp(eta) multiplies the hazard, and not the time

    def invalid(self, y: np.ndarray, given: Given) -> tuple[np.ndarray, str]:
        return y <= 0, (
            "positive times. Drop a row that was censored at 0, as it tells nothing. For an event "
            "on day 0 or a value below a detection limit, write censored(lower, upper) with bounds "
            "such as 0 and 1. family='cox' takes times of 0 as they are"
        )


def has_proportional_hazards(family: Family) -> bool:
    return isinstance(family, Lifetime) and family.has_proportional_hazards


class AcceleratedTime(Lifetime, LocationScale):
    ratio_name = "Ratio of medians"

    def parameters(self, scale: float) -> Sequence[Parameter]:
        return [_SIGMA]

    def working_response(self, y: np.ndarray, given: Given) -> np.ndarray:
        return np.log(y)

    def _residual(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        return np.log(y) - eta

    def log_density(self, y: np.ndarray, eta: np.ndarray, given: Given) -> np.ndarray:
        z = self._residual(y, eta) / given["sigma"]
        return self.noise.log_density(z) - np.log(given["sigma"]) - np.log(y)

    def declare_tail(self, y: Any, eta: Any, given: Given, above: bool) -> Any:
        return self.noise.declare_tail((y.log() - eta) / given["sigma"], above)

    def simulate(self, eta: np.ndarray, given: Given, rng: np.random.Generator) -> np.ndarray:
        with np.errstate(over="ignore"):
            return np.exp(eta + given["sigma"] * self.noise.draw(eta.shape, rng))


class Weibull(AcceleratedTime):
    name, link, noise = "weibull", "log", LogExponential()
    title = "Weibull regression"
    ratio_name = "Ratio of scales"  # its median also moves with sigma
    has_proportional_hazards = True

    def declare(self, eta: Any, given: Given) -> tuple[Any, Mapping[str, Any]]:
        import pymc as pm

        return pm.Weibull, {"alpha": 1 / given["sigma"], "beta": eta.exp()}

    def distribution(self, eta: np.ndarray, given: Given) -> Any:
        return scipy.stats.weibull_min(1 / given["sigma"], scale=np.exp(eta))

    def declare_mean(self, eta: Any, given: Given) -> Any:
        import pytensor.tensor as pt

        return eta.exp() * pt.gamma(1 + given["sigma"])

    def mean(self, eta: np.ndarray, given: Given) -> np.ndarray:
        return np.exp(eta) * gamma(1 + given["sigma"])


class LogNormal(AcceleratedTime, Absorbs):
    name, link, noise = "lognormal", "log", Normal()
    title = "Lognormal regression"
    absorbs = frozenset({"skew"})

    def invalid(self, y: np.ndarray, given: Given) -> tuple[np.ndarray, str]:
        wrong, wanted = super().invalid(y, given)
        return wrong, f"{wanted}. For amounts with exact zeros, use family='hurdle-lognormal'"

    def declare(self, eta: Any, given: Given) -> tuple[Any, Mapping[str, Any]]:
        import pymc as pm

        return pm.LogNormal, {"mu": eta, "sigma": given["sigma"]}

    def distribution(self, eta: np.ndarray, given: Given) -> Any:
        return scipy.stats.lognorm(given["sigma"], scale=np.exp(eta))

    def mean(self, eta: np.ndarray, given: Given) -> np.ndarray:
        return np.exp(eta + given["sigma"] ** 2 / 2)


class LogLogistic(AcceleratedTime):
    name, link, noise = "log-logistic", "log", Logistic()
    title = "Log-logistic regression"

    def declare(self, eta: Any, given: Given) -> tuple[Any, Mapping[str, Any]]:
        return declare_custom(self, self._declare_density, eta, {"sigma": given["sigma"]})

    def distribution(self, eta: np.ndarray, given: Given) -> Any:
        return scipy.stats.fisk(1 / given["sigma"], scale=np.exp(eta))

    def parameters(self, scale: float) -> Sequence[Parameter]:
        return [replace(_SIGMA, start=0.2)]  # where the mean and the variance are finite

    def _declare_density(self, y: Any, eta: Any, given: Given) -> Any:
        below, above = (self.declare_tail(y, eta, given, side) for side in (False, True))
        return below + above - (given["sigma"] * y).log()

    def declare_mean(self, eta: Any, given: Given) -> Any:
        import pytensor.tensor as pt

        angle = np.pi * given["sigma"]
        return eta.exp() * pt.switch(angle < np.pi, angle / pt.sin(angle), np.inf)

    def mean(self, eta: np.ndarray, given: Given) -> np.ndarray:
        if (given["sigma"] >= 1).any():
            warn(
                "Use predict_survival, or scale='link', which gives the log of the median time. A "
                "log-logistic's mean is infinite where sigma is 1 or more, as it may be here."
            )
        return np.exp(eta) * _logistic_moment(given["sigma"])

    def variance(self, eta: np.ndarray, given: Given) -> np.ndarray:
        sigma = given["sigma"]
        squared_mean = _logistic_moment(np.minimum(sigma, 0.5)) ** 2
        return np.exp(2 * eta) * (_logistic_moment(2 * sigma) - squared_mean)


def _logistic_moment(power: np.ndarray) -> np.ndarray:
    """The mean of exp(power × noise)."""
    return np.divide(1, np.sinc(power), out=np.full(power.shape, np.inf), where=power < 1)
