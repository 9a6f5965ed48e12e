"""Successes out of a known number of trials."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy
from scipy.special import betaln, expit, log_expit, log_ndtr, ndtr

from bayeslin.data.moments import Statistics
from bayeslin.families.abilities import LearnsFromRows, QuickTotal, Subsampled
from bayeslin.families.base import Family, Given, not_counts, weighted_sum
from bayeslin.families.bernoulli import (
    Logit,
    logistic_curvature,
    probit_log_odds,
    probit_slope,
    sigmoid,
    softplus_sum,
)


class Binomial(Family, LearnsFromRows):
    name = "binomial"
    takes_trials = True

    def probability(self, eta: np.ndarray) -> np.ndarray:
        return expit(eta)

    def log_probability(self, eta: np.ndarray) -> np.ndarray:
        return log_expit(eta)

    def log_complement(self, eta: np.ndarray) -> np.ndarray:
        return self.log_probability(-eta)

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

    def log_density(self, y: np.ndarray, eta: np.ndarray, given: Given) -> np.ndarray:
        failures = given["trials"] - y
        orders = -np.log1p(given["trials"]) - betaln(y + 1, failures + 1)
        return orders + y * self.log_probability(eta) + failures * self.log_complement(eta)

    def mean(self, eta: np.ndarray, given: Given) -> np.ndarray:
        return given["trials"] * self.probability(eta)

    def simulate(self, eta: np.ndarray, given: Given, rng: np.random.Generator) -> np.ndarray:
        return rng.binomial(given["trials"].astype(int), self.probability(eta)).astype(float)


class BinomialLogit(Binomial, QuickTotal, Subsampled):
    link = "logit"
    third_derivative_bound = Logit.third_derivative_bound

    def declare(self, eta: Any, given: Given) -> tuple[Any, Mapping[str, Any]]:
        import pymc as pm

        return pm.Binomial, {"n": given["trials"].astype("int64"), "logit_p": eta}

    def total(
        self, y: np.ndarray, eta: np.ndarray, given: Given, weights: np.ndarray | None
    ) -> np.ndarray:
        each = 1.0 if weights is None else weights
        return weighted_sum(eta, y * each) - softplus_sum(eta, given["trials"] * each)

    def slope(self, y: np.ndarray, eta: np.ndarray, given: Given) -> np.ndarray:
        return y * sigmoid(-eta) - (given["trials"] - y) * sigmoid(eta)

    def curvature(self, y: np.ndarray, eta: np.ndarray, given: Given) -> np.ndarray:
        return given["trials"] * logistic_curvature(eta)


class BinomialProbit(Binomial):
    link = "probit"

    def declare(self, eta: Any, given: Given) -> tuple[Any, Mapping[str, Any]]:
        import pymc as pm

        return pm.Binomial, {"n": given["trials"].astype("int64"), "logit_p": probit_log_odds(eta)}

    def probability(self, eta: np.ndarray) -> np.ndarray:
        return ndtr(eta)

    def log_probability(self, eta: np.ndarray) -> np.ndarray:
        return log_ndtr(eta)

    def slope(self, y: np.ndarray, eta: np.ndarray, given: Given) -> np.ndarray:
        return y * probit_slope(eta) - (given["trials"] - y) * probit_slope(-eta)
