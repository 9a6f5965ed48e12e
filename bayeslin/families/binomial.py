"""Successes out of a known number of trials."""

from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import numpy as np
import scipy
from scipy.special import betaln

from bayeslin.data.moments import Statistics
from bayeslin.families.abilities import LearnsFromRows, QuickTotal, Subsampled
from bayeslin.families.base import Family, Given, not_counts, weighted_sum
from bayeslin.families.bernoulli import Logit, softplus_sum
from bayeslin.families.noise import LogExponential, Logistic, Noise, Normal, logistic_curvature
from bayeslin.families.tails import TailsFromDensity


class Binomial(Family, LearnsFromRows, TailsFromDensity):
    """A trial succeeds where the noise falls below eta."""

    name = "binomial"
    takes_trials = True
    noise: ClassVar[Noise] = Logistic()

    def declare(self, eta: Any, given: Given) -> tuple[Any, Mapping[str, Any]]:
        import pymc as pm

        trials = given["trials"].astype("int64")
        return pm.Binomial, {"n": trials, "logit_p": self.noise.declare_log_odds(eta)}

    def probability(self, eta: np.ndarray) -> np.ndarray:
        return self.noise.tail(eta, above=False)

    def distribution(self, eta: np.ndarray, given: Given) -> Any:
        return scipy.stats.binom(given["trials"].astype(int), self.probability(eta))

    def working_response(self, y: np.ndarray, given: Given) -> np.ndarray:
        return np.log((y + 0.5) / (given["trials"] - y + 0.5))

    def weak_units(self, mean: float, sd: float) -> tuple[float, float]:
        return 0.0, 1.0

    def invalid(self, y: np.ndarray, given: Given) -> tuple[np.ndarray, str]:
        wrong = not_counts(y) | not_counts(given["trials"] - y) | (given["trials"] < 1)
        return wrong, (
            "a whole number of successes, from 0 up to the row's one or more trials. Drop rows "
            "that have no trials, and for proportions with no totals use family='beta'"
        )

    def summarise(self, y: np.ndarray, weights: np.ndarray, given: Given) -> Statistics:
        return {
            "successes": np.asarray(weights @ y),
            "failures": np.asarray(weights @ (given["trials"] - y)),
        }

    def escape(self, y: np.ndarray, given: Given) -> np.ndarray:
        return 1.0 * (y == given["trials"]) - (y == 0)

    def _of_tails(self, function: Callable, y: np.ndarray, eta: np.ndarray, given: Given) -> Any:
        return y * function(eta, above=False) + (given["trials"] - y) * function(eta, above=True)

    def log_density(self, y: np.ndarray, eta: np.ndarray, given: Given) -> np.ndarray:
        orders = -np.log1p(given["trials"]) - betaln(y + 1, given["trials"] - y + 1)
        return orders + self._of_tails(self.noise.log_tail, y, eta, given)

    def slope(self, y: np.ndarray, eta: np.ndarray, given: Given) -> np.ndarray:
        return self._of_tails(self.noise.tail_slope, y, eta, given)

    def curvature(self, y: np.ndarray, eta: np.ndarray, given: Given) -> np.ndarray:
        return self._of_tails(self.noise.tail_curvature, y, eta, given)

    def _crossing(self, y: np.ndarray, eta: np.ndarray, given: Given) -> tuple[Any, Any]:
        rise = self.noise.tail_slope(eta, above=False)
        log_rate = np.log((y + 1) * rise) + self.log_density(y + 1, eta, given)
        return log_rate, self.slope(y + 1, eta, given) + self.noise.slope(eta) - rise

    def mean(self, eta: np.ndarray, given: Given) -> np.ndarray:
        return given["trials"] * self.probability(eta)

    def simulate(self, eta: np.ndarray, given: Given, rng: np.random.Generator) -> np.ndarray:
        return rng.binomial(given["trials"].astype(int), self.probability(eta)).astype(float)


class BinomialLogit(Binomial, QuickTotal, Subsampled):
    link = "logit"
    third_derivative_bound = Logit.third_derivative_bound

    def total(
        self, y: np.ndarray, eta: np.ndarray, given: Given, weights: np.ndarray | None
    ) -> np.ndarray:
        each = 1.0 if weights is None else weights
        return weighted_sum(eta, y * each) - softplus_sum(eta, given["trials"] * each)

    def curvature(self, y: np.ndarray, eta: np.ndarray, given: Given) -> np.ndarray:
        return given["trials"] * logistic_curvature(eta)


class BinomialProbit(Binomial):
    link, noise = "probit", Normal()


class BinomialCloglog(Binomial):
    link, noise = "cloglog", LogExponential()

    def working_response(self, y: np.ndarray, given: Given) -> np.ndarray:
        return np.log(-np.log1p(-(y + 0.5) / (given["trials"] + 1)))
