"""Counts whose variance equals their mean."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import scipy
from scipy.special import gammainc, gammaincc, gammaln

from bayeslin.data.moments import Statistics
from bayeslin.families.abilities import LearnsFromRows, QuickTotal
from bayeslin.families.base import Family, Given, not_counts, weighted_sum
from bayeslin.families.special import tail_from
from bayeslin.families.tails import TailsFromDensity, log_of
from bayeslin.parallel import spans

_MOST_SUMMED = 200  # counts, for a tail
_FEWEST_CELLS = 10  # for each of them, or Python's overhead outweighs the saving


class Counts(Family, LearnsFromRows, QuickTotal, TailsFromDensity):
    """What the count families share."""

    def invalid(self, y: np.ndarray, given: Given) -> tuple[np.ndarray, str]:
        return not_counts(y), "counts (0, 1, 2, ...); for a rate, add offset(log(exposure))"

    def summarise(self, y: np.ndarray, weights: np.ndarray, given: Given) -> Statistics:
        return {"counted": np.asarray(weights @ y)}

    def escape(self, y: np.ndarray, given: Given) -> np.ndarray:
        return -1.0 * (y == 0)

    def mean(self, eta: np.ndarray, given: Given) -> np.ndarray:
        return np.exp(eta)

    def log_tail(self, y: np.ndarray, eta: np.ndarray, given: Given, above: bool) -> np.ndarray:
        def exact(count: np.ndarray, eta: np.ndarray, *values: np.ndarray) -> np.ndarray:
            return self._tail(count, eta, dict(zip(names, values, strict=True)), above)

        count, names = np.floor(np.maximum(y, 0)) + 1, [each.name for each in self.parameters(1.0)]
        under = self._under(count, eta, given)
        tail = tail_from(under, above, exact, count, eta, *(given[name] for name in names))
        return log_of(np.where(y < 0, above, tail) if np.any(y < 0) else tail)

    @np.errstate(all="ignore")
    def _under(self, count: np.ndarray, eta: np.ndarray, given: Given) -> np.ndarray:
        """P(y < count), by Horner's rule over the smaller counts. NaN where they are too many."""
        (base, ratio), log_zero = self._ratios(eta, given), self.log_zero(eta, given)
        total = np.zeros(np.broadcast_shapes(count.shape, base.shape))
        is_summed = count <= min(_MOST_SUMMED, total.size / _FEWEST_CELLS)
        falling = np.arange(count.max(where=is_summed, initial=0))[::-1]
        falling = falling.reshape(-1, *[1] * total.ndim)
        for some in spans(len(falling), 16):
            for factor, starts in zip(ratio(n := falling[some]), 1.0 * (n < count), strict=True):
                total *= base
                total *= factor
                total += starts
        total[~(is_summed & (log_zero > -700))] = np.nan
        return total * np.exp(log_zero)

    @abstractmethod
    def _ratios(self, eta: np.ndarray, given: Given) -> tuple[np.ndarray, Callable[..., Any]]:
        """P(y = n + 1) / P(y = n), as a factor that is free of n and one that is free of eta."""

    def _crossing(self, y: np.ndarray, eta: np.ndarray, given: Given) -> tuple[Any, Any]:
        return np.log(y + 1) + self.log_density(y + 1, eta, given), self.slope(y + 1, eta, given)

    @abstractmethod
    def _tail(self, count: np.ndarray, eta: np.ndarray, given: Given, above: bool) -> np.ndarray:
        """P(y ≥ count), or P(y < count), for a count of 1 or more."""

    @abstractmethod
    def log_zero(self, eta: np.ndarray, given: Given) -> np.ndarray:
        """log P(y = 0)"""

    @abstractmethod
    def _count_after(self, log_wait: np.ndarray, eta: np.ndarray, given: Given, rng: Any) -> Any:
        """The rest of the count, if no event came until the chance of none was exp(`log_wait`)."""

    def simulate_positive(
        self, eta: np.ndarray, given: Given, rng: np.random.Generator
    ) -> np.ndarray:
        """Given y > 0: draw when the first event comes, and then count those after it."""
        log_wait = np.log1p(rng.random(eta.shape) * np.expm1(self.log_zero(eta, given)))
        return 1 + self._count_after(log_wait, eta, given, rng)


def poisson_draws(rate: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    # NumPy refuses rates near the integer limit, where the noise is below rounding anyway.
    return np.where(rate < 1e18, rng.poisson(np.clip(rate, 0, 1e18)), rate)


class Poisson(Counts):
    name, link = "poisson", "log"

    def declare(self, eta: Any, given: Given) -> tuple[Any, Mapping[str, Any]]:
        import pymc as pm

        return pm.Poisson, {"mu": pm.math.exp(eta)}

    def distribution(self, eta: np.ndarray, given: Given) -> Any:
        return scipy.stats.poisson(np.exp(eta))

    def variance(self, eta: np.ndarray, given: Given) -> np.ndarray:
        return self.mean(eta, given)

    def log_density(self, y: np.ndarray, eta: np.ndarray, given: Given) -> np.ndarray:
        return y * eta - np.exp(eta) - gammaln(y + 1)

    def total(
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

    def _ratios(self, eta: np.ndarray, given: Given) -> tuple[np.ndarray, Callable[..., Any]]:
        return np.exp(eta), lambda n: 1 / (n + 1)

    def _tail(self, count: np.ndarray, eta: np.ndarray, given: Given, above: bool) -> np.ndarray:
        return (gammainc if above else gammaincc)(count, np.exp(eta))

    def log_zero(self, eta: np.ndarray, given: Given) -> np.ndarray:
        return -np.exp(eta)

    def _count_after(self, log_wait: np.ndarray, eta: np.ndarray, given: Given, rng: Any) -> Any:
        return poisson_draws(np.exp(eta) + log_wait, rng)
