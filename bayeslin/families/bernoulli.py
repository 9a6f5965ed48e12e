"""Two classes, with the logit, the probit or the complementary log-log link."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from bayeslin.errors import DataError, listing
from bayeslin.families.abilities import QuickTotal, Subsampled
from bayeslin.families.base import ClassFamily, Given, weighted_sum
from bayeslin.families.noise import LogExponential, Logistic, Noise, Normal

_FACTORS = 16  # that share one log
MOST_LOG_FACTOR = 30  # so that their product cannot overflow, even if each sums many terms


def log_sum(factors: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    """Σ weight·log(factor) over rows. A product is several times quicker than a log."""
    if weights is not None:
        return np.log(factors, out=factors) @ weights
    *shape, rows = factors.shape
    whole = rows - rows % _FACTORS
    stacked = factors[..., :whole].reshape(*shape, _FACTORS, whole // _FACTORS)
    products, rest = stacked.prod(axis=-2, dtype=float), factors[..., whole:].prod(-1, dtype=float)
    return np.log(products).sum(axis=-1) + np.log(rest)


def softplus_sum(eta: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    """Σ weight·log(1 + exp(eta)) over rows, which cannot overflow. Overwrites `eta`."""
    if weights is None and eta.max(initial=0) < MOST_LOG_FACTOR:
        return log_sum(np.add(np.exp(eta, out=eta), 1, out=eta), None)
    total = weighted_sum(np.maximum(eta, 0), weights)
    np.exp(np.copysign(eta, -1, out=eta), out=eta)
    return total + weighted_sum(np.log1p(eta, out=eta), weights)


class Bernoulli(ClassFamily):
    """The event happens where the noise falls below eta."""

    name = "bernoulli"
    noise: ClassVar[Noise]

    def declare(self, eta: Any, given: Given) -> tuple[Any, Mapping[str, Any]]:
        import pymc as pm

        # Under the logit link, the log odds are eta itself.
        return pm.Bernoulli, {"logit_p": self.noise.declare_log_odds(eta)}

    def check_classes(self, response: str, classes: Sequence[Any]) -> None:
        if len(classes) != 2:
            raise DataError(
                f"This family needs two classes, but {response!r} has {listing(classes)}. "
                "For successes out of a total, name the totals' column in trials=."
            )

    def escape(self, y: np.ndarray, given: Given) -> np.ndarray:
        return 2.0 * y - 1

    def log_proba(self, eta: np.ndarray, given: Given) -> np.ndarray:
        return np.stack([self.noise.log_tail(eta, above) for above in (True, False)], axis=-1)

    def proba(self, eta: np.ndarray, given: Given, first: int = 0) -> np.ndarray:
        return np.array([self.noise.tail(eta, above) for above in (True, False)[first:]])

    def log_density(self, y: np.ndarray, eta: np.ndarray, given: Given) -> np.ndarray:
        return self.noise.log_tail(eta, above=y == 0)

    def slope(self, y: np.ndarray, eta: np.ndarray, given: Given) -> np.ndarray:
        return self.noise.tail_slope(eta, above=y == 0)

    def curvature(self, y: np.ndarray, eta: np.ndarray, given: Given) -> np.ndarray:
        return self.noise.tail_curvature(eta, above=y == 0)


class Logit(Bernoulli, QuickTotal, Subsampled):
    link, noise = "logit", Logistic()
    title = "Logistic regression"
    third_derivative_bound = 1 / (6 * np.sqrt(3))

    def working_response(self, y: np.ndarray, given: Given) -> np.ndarray:
        return 4.0 * y - 2  # least squares on this is Newton's first step from zero

    def log_proba(self, eta: np.ndarray, given: Given) -> np.ndarray:
        shared = np.log1p(np.exp(-np.abs(eta)))
        both = np.stack([np.minimum(-eta, 0) - shared, np.minimum(eta, 0) - shared])
        return np.moveaxis(both, 0, -1)

    def average_proba(self, eta: np.ndarray, given: Given) -> np.ndarray:
        odds = np.exp(np.clip(eta, -700, 700, out=eta), out=eta)
        against = 1 / (1 + odds)
        return np.column_stack([against.mean(axis=0), (odds * against).mean(axis=0)])

    def total(
        self, y: np.ndarray, eta: np.ndarray, given: Given, weights: np.ndarray | None
    ) -> np.ndarray:
        events = weighted_sum(eta, y if weights is None else y * weights)
        return events - softplus_sum(eta, weights)


class Probit(Bernoulli):
    link, noise = "probit", Normal()
    title = "Probit regression"


class Cloglog(Bernoulli):
    """P(event) = 1 - exp(-exp(eta)), where exp(eta) is a hazard."""

    link, noise = "cloglog", LogExponential()
    title = "Complementary log-log regression"
