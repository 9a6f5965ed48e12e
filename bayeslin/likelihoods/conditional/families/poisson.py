"""Counts whose variance equals their mean."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy
from scipy.special import gammaln

from bayeslin.likelihoods.conditional.family import Family, Given, not_counts, weighted_sum


class Counts(Family):
    """What the count families share."""

    def invalid(self, y: np.ndarray, given: Given) -> tuple[np.ndarray, str]:
        return not_counts(y), "counts (0, 1, 2, ...); for a rate, add offset(log(exposure))"

    def escape(self, y: np.ndarray, given: Given) -> np.ndarray:
        return -1.0 * (y == 0)

    def mean(self, eta: np.ndarray, given: Given) -> np.ndarray:
        return np.exp(eta)


def poisson_draws(rate: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    # NumPy refuses rates near the integer limit, where the noise is below rounding anyway.
    return np.where(rate < 1e18, rng.poisson(np.minimum(rate, 1e18)), rate)


class Poisson(Counts):
    name, link = "poisson", "log"

    def declare(self, eta: Any, given: Given) -> tuple[Any, Mapping[str, Any]]:
        import pymc as pm

        return pm.Poisson, {"mu": pm.math.exp(eta)}

    def distribution(self, eta: np.ndarray, given: Given) -> Any:
        return scipy.stats.poisson(np.exp(eta))

    def log_density(self, y: np.ndarray, eta: np.ndarray, given: Given) -> np.ndarray:
        return y * eta - np.exp(eta) - gammaln(y + 1)

    def _total(
        self, y: np.ndarray, eta: np.ndarray, given: Given, weights: np.ndarray | None
    ) -> np.ndarray:
        events = weighted_sum(eta, y if weights is None else y * weights)
        return events - weighted_sum(np.exp(eta, out=eta), weights)

    def slope(self, y: np.ndarray, eta: np.ndarray, given: Given) -> np.ndarray:
        return y - np.exp(eta)

    def curvature(self, y: np.ndarray, eta: np.ndarray, given: Given) -> np.ndarray:
        return np.exp(eta)

    def simulate(self, eta: np.ndarray, given: Given, rng: np.random.Generator) -> np.ndarray:
        return poisson_draws(np.exp(eta), rng)
