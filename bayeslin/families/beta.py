"""Proportions strictly between 0 and 1. `dispersion` is one over the sum of the two shapes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import scipy
from scipy.special import betainc, logit

from bayeslin.families.abilities import Absorbs
from bayeslin.families.base import Given
from bayeslin.families.derivatives import Derivatives, Differentiable
from bayeslin.families.noise import sigmoid
from bayeslin.families.parameters import Parameter
from bayeslin.families.special import beta_series, digamma, log_gamma, tail_from, trigamma
from bayeslin.families.tails import Tails, log_of
from bayeslin.priors import WEAK_DISPERSION

DISPERSION = Parameter("dispersion", WEAK_DISPERSION, start=0.1)
_STEP = 1e-4


def shapes(eta: np.ndarray, given: Given) -> tuple[np.ndarray, np.ndarray]:
    """Of the beta distribution whose mean is sigmoid(eta)."""
    return sigmoid(eta) / given["dispersion"], sigmoid(-eta) / given["dispersion"]


def declare_shapes(eta: Any, given: Given) -> dict[str, Any]:
    import pymc as pm

    total = 1 / given["dispersion"]
    return {"alpha": total * pm.math.sigmoid(eta), "beta": total * pm.math.sigmoid(-eta)}


class Beta(Differentiable, Tails, Absorbs):
    name, link = "beta", "logit"
    absorbs = frozenset({"skew"})

    def declare(self, eta: Any, given: Given) -> tuple[Any, Mapping[str, Any]]:
        import pymc as pm

        return pm.Beta, declare_shapes(eta, given)

    def distribution(self, eta: np.ndarray, given: Given) -> Any:
        return scipy.stats.beta(*shapes(eta, given))

    def parameters(self, scale: float) -> Sequence[Parameter]:
        return [DISPERSION]

    def working_response(self, y: np.ndarray, given: Given) -> np.ndarray:
        # Values piled against an end would otherwise give logits far beyond that of their mean.
        return logit(np.clip(y, 1e-4, 1 - 1e-4))

    def invalid(self, y: np.ndarray, given: Given) -> tuple[np.ndarray, str]:
        return (y <= 0) | (y >= 1), (
            "proportions strictly between 0 and 1. With exact 0s or 1s use family='ordered-beta', "
            "or for successes out of a total 'beta-binomial'. Divide percentages by 100"
        )

    def log_density(self, y: np.ndarray, eta: np.ndarray, given: Given) -> np.ndarray:
        a, b = shapes(eta, given)
        normaliser = log_gamma(1 / given["dispersion"]) - log_gamma(a) - log_gamma(b)
        return normaliser + (a - 1) * np.log(y) + (b - 1) * np.log1p(-y)

    def slope(self, y: np.ndarray, eta: np.ndarray, given: Given) -> np.ndarray:
        a, b = shapes(eta, given)
        return a * b * given["dispersion"] * (logit(y) - digamma(a) + digamma(b))

    def derivatives(
        self, y: np.ndarray, eta: np.ndarray, given: Given, parameters: Sequence[Parameter]
    ) -> Derivatives:
        (a, b), total = shapes(eta, given), 1 / given["dispersion"]
        of_a, of_b = np.log(y) - digamma(a), np.log1p(-y) - digamma(b)
        slope, own = a * b / total * (of_a - of_b), -(a * of_a + b * of_b + total * digamma(total))

        def curvatures() -> list[np.ndarray]:
            bend_a, bend_b = a * trigamma(a), b * trigamma(b)
            return [
                (a * b * (b * bend_a + a * bend_b) / total + (a - b) * slope) / total,
                slope - a * b / total * (bend_a - bend_b),
                own + a * bend_a + b * bend_b - total**2 * trigamma(total),
            ]

        return Derivatives([slope, own], curvatures)

    def log_tail(self, y: np.ndarray, eta: np.ndarray, given: Given, above: bool) -> np.ndarray:
        (a, b), y = shapes(eta, given), y.clip(0, 1)
        is_high = y > 0.5  # the series is quick only from the nearer end
        near, far = np.where(is_high, b, a), np.where(is_high, a, b)
        known = beta_series(near, far, 1 / given["dispersion"], np.minimum(y, 1 - y))
        at = (b, a, 1 - y) if above else (a, b, y)
        return log_of(tail_from(known, is_high != above, betainc, *at))

    def _tail_in_eta(
        self, y: np.ndarray, eta: np.ndarray, given: Given, above: bool
    ) -> Derivatives:
        # This tail is precise enough for the slope to need only two points.
        before, after = (self.log_tail(y, eta + step, given, above) for step in (-_STEP, _STEP))
        with np.errstate(invalid="ignore"):
            slope = (after - before) / (2 * _STEP)
        five_points = super()._tail_in_eta
        return Derivatives([slope], lambda: five_points(y, eta, given, above).curvatures())

    def mean(self, eta: np.ndarray, given: Given) -> np.ndarray:
        return sigmoid(eta)

    def variance(self, eta: np.ndarray, given: Given) -> np.ndarray:
        return sigmoid(eta) * sigmoid(-eta) * given["dispersion"] / (1 + given["dispersion"])

    def simulate(self, eta: np.ndarray, given: Given, rng: np.random.Generator) -> np.ndarray:
        return beta_draws(eta, given, rng)


def beta_draws(eta: np.ndarray, given: Given, rng: np.random.Generator) -> np.ndarray:
    """Neither a shape nor a draw may round to an end of its range."""
    tiny = np.finfo(float).tiny
    a, b = (np.maximum(shape, tiny) for shape in shapes(eta, given))
    return np.clip(rng.beta(a, b), tiny, np.nextafter(1, 0))
