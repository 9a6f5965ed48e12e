"""Counts with variance mean + dispersion·mean²."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import scipy
from scipy.special import betainc, betaincc, expit, gammaln

from bayeslin.families.abilities import Absorbs
from bayeslin.families.base import Given, weighted_sum
from bayeslin.families.derivatives import Derivatives, Differentiable
from bayeslin.families.parameters import Parameter
from bayeslin.families.poisson import Counts, poisson_draws
from bayeslin.families.rising import by_count, log_rising, rising_bend, rising_slope
from bayeslin.families.special import tail_from
from bayeslin.priors import WEAK_DISPERSION

DISPERSION = Parameter(
    "dispersion",
    WEAK_DISPERSION,
    start=0.5,
    can_vanish=True,
    edge_meaning="The counts vary no more than a Poisson's. Use family='poisson'.",
)


class NegativeBinomial(Counts, Differentiable, Absorbs):
    name, link = "negative-binomial", "log"
    absorbs = frozenset({"overdispersion"})

    def declare(self, eta: Any, given: Given) -> tuple[Any, Mapping[str, Any]]:
        import pymc as pm

        return pm.NegativeBinomial, {"mu": pm.math.exp(eta), "alpha": 1 / given["dispersion"]}

    def distribution(self, eta: np.ndarray, given: Given) -> Any:
        dispersion = given["dispersion"]
        return scipy.stats.nbinom(1 / dispersion, 1 / (1 + dispersion * np.exp(eta)))

    def variance(self, eta: np.ndarray, given: Given) -> np.ndarray:
        mean = self.mean(eta, given)
        return mean + given["dispersion"] * mean**2

    def parameters(self, scale: float) -> Sequence[Parameter]:
        return [DISPERSION]

    def log_density(self, y: np.ndarray, eta: np.ndarray, given: Given) -> np.ndarray:
        dispersion = given["dispersion"]
        spread = np.log1p(dispersion * np.exp(eta))
        return by_count(_log_orders, y, 1 / dispersion) + y * eta - (y + 1 / dispersion) * spread

    def total(
        self, y: np.ndarray, eta: np.ndarray, given: Given, weights: np.ndarray | None
    ) -> np.ndarray:
        if (dispersion := given["dispersion"]).shape[-1] != 1:
            return super().total(y, eta, given, weights)
        counts, which = np.unique(y, return_inverse=True)
        weighted = y if weights is None else y * weights
        total = _log_orders(counts, 1 / dispersion) @ np.bincount(which, weights) + eta @ weighted
        np.exp(eta, out=eta)
        eta *= dispersion
        spread = np.log1p(eta, out=eta)
        return total - spread @ weighted - weighted_sum(spread, weights) / dispersion[:, 0]

    def slope(self, y: np.ndarray, eta: np.ndarray, given: Given) -> np.ndarray:
        mean = np.exp(eta)
        return (y - mean) / (1 + given["dispersion"] * mean)

    def curvature(self, y: np.ndarray, eta: np.ndarray, given: Given) -> np.ndarray:
        mean, dispersion = np.exp(eta), given["dispersion"]
        return mean * (1 + dispersion * y) / (1 + dispersion * mean) ** 2

    def derivatives(
        self, y: np.ndarray, eta: np.ndarray, given: Given, parameters: Sequence[Parameter]
    ) -> Derivatives:
        size, mean = 1 / given["dispersion"], np.exp(eta)
        excess = given["dispersion"] * mean
        slope, spread = (y - mean) / (1 + excess), size * np.log1p(excess)

        def curvatures() -> list[np.ndarray]:
            crossed = slope * excess / (1 + excess)
            own = crossed + spread - mean / (1 + excess) - by_count(rising_bend, y, size)
            return [self.curvature(y, eta, given), crossed, own]

        own_slope = slope - y + spread - by_count(rising_slope, y, size)
        return Derivatives([slope, own_slope], curvatures)

    def _ratios(self, eta: np.ndarray, given: Given) -> tuple[np.ndarray, Callable[..., Any]]:
        dispersion = given["dispersion"]
        return 1 / (np.exp(-eta) + dispersion), lambda n: (1 + n * dispersion) / (n + 1)

    def _tail(self, count: np.ndarray, eta: np.ndarray, given: Given, above: bool) -> np.ndarray:
        size, log_odds = 1 / given["dispersion"], eta + np.log(given["dispersion"])
        # Near the Poisson only this chance, and not its complement, keeps its digits.
        chance = expit(log_odds)
        beyond = betainc(count, size, chance)  # ten times as fast as betaincc
        return beyond if above else tail_from(beyond, True, betaincc, count, size, chance)

    def simulate(self, eta: np.ndarray, given: Given, rng: np.random.Generator) -> np.ndarray:
        dispersion = given["dispersion"]
        return poisson_draws(rng.gamma(1 / dispersion, dispersion * np.exp(eta)), rng)

    def log_zero(self, eta: np.ndarray, given: Given) -> np.ndarray:
        return -np.log1p(given["dispersion"] * np.exp(eta)) / given["dispersion"]

    def _count_after(self, log_wait: np.ndarray, eta: np.ndarray, given: Given, rng: Any) -> Any:
        # The first event, and the wait for it, update the gamma distribution of the rate.
        dispersion = given["dispersion"]
        waited = np.expm1(-dispersion * log_wait)
        scale = np.maximum(dispersion * np.exp(eta) - waited, 0) / (1 + waited)
        return poisson_draws(rng.gamma(1 / dispersion + 1, scale), rng)


def _log_orders(count: np.ndarray, size: np.ndarray) -> np.ndarray:
    return log_rising(count, size) - gammaln(count + 1)
