"""Two classes, with the logit, the probit or the complementary log-log link."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from bayeslin.errors import DataError, listing
from bayeslin.families.abilities import QuickTotal, Subsampled
from bayeslin.families.base import ClassFamily, Given, weighted_sum
from bayeslin.families.noise import LogExponential, Logistic, Noise, Normal, logistic_curvature


def softplus_sum(eta: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    """Σ weight·log(1 + exp(eta)) over rows, which cannot overflow. Overwrites `eta`."""
    each = np.ones(eta.shape[-1]) if weights is None else weights
    total = eta @ each
    total = (total + np.abs(eta, out=eta) @ each) / 2
    np.exp(np.negative(eta, out=eta), out=eta)
    if weights is not None:
        return total + np.log1p(eta, out=eta) @ each
    eta += 1
    return total + log_sum(eta, None)


def log_sum(factors: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    """Σ weight·log(factor) over rows. Without weights, each factor must be below 50,000."""
    rows = factors.shape[-1]
    if weights is not None or rows < 64:
        return weighted_sum(np.log(factors, out=factors), weights)
    # A logarithm costs many products, and eight such factors fit in single precision.
    whole = rows // 8 * 8
    products = factors[..., :whole].reshape(*factors.shape[:-1], 8, -1).prod(axis=-2)
    rest = weighted_sum(np.log(factors[..., whole:]), None)
    return weighted_sum(np.log(products, out=products), None) + rest


class Bernoulli(ClassFamily):
    """The event happens where the noise falls below eta."""

    name = "bernoulli"
    noise: ClassVar[Noise]

    def check_classes(self, response: str, classes: Sequence[Any]) -> None:
        if len(classes) != 2:
            raise DataError(
                f"This family needs two classes, but {response!r} has {listing(classes)}. "
                "For successes out of a total, name the totals' column in trials=."
            )

    def escape(self, y: np.ndarray, given: Given) -> np.ndarray:
        return 2.0 * y - 1

    def _of_tails(self, function: Callable, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        return np.where(y, function(eta, above=False), function(eta, above=True))

    def log_proba(self, eta: np.ndarray, given: Given) -> np.ndarray:
        return np.stack([self.noise.log_tail(eta, above) for above in (True, False)], axis=-1)

    def log_density(self, y: np.ndarray, eta: np.ndarray, given: Given) -> np.ndarray:
        return self._of_tails(self.noise.log_tail, y, eta)

    def slope(self, y: np.ndarray, eta: np.ndarray, given: Given) -> np.ndarray:
        return self._of_tails(self.noise.tail_slope, y, eta)

    def curvature(self, y: np.ndarray, eta: np.ndarray, given: Given) -> np.ndarray:
        return self._of_tails(self.noise.tail_curvature, y, eta)


class Logit(Bernoulli, QuickTotal, Subsampled):
    link, noise = "logit", Logistic()
    title = "Logistic regression"
    third_derivative_bound = 1 / (6 * np.sqrt(3))

    def declare(self, eta: Any, given: Given) -> tuple[Any, Mapping[str, Any]]:
        import pymc as pm

        return pm.Bernoulli, {"logit_p": eta}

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

    def log_density(self, y: np.ndarray, eta: np.ndarray, given: Given) -> np.ndarray:
        margin = (2 * y - 1) * eta  # SciPy's log_expit of this takes three times as long
        rest = np.copysign(margin, -1)
        np.log1p(np.exp(rest, out=rest), out=rest)
        return np.subtract(np.minimum(margin, 0, out=margin), rest, out=rest)

    def total(
        self, y: np.ndarray, eta: np.ndarray, given: Given, weights: np.ndarray | None
    ) -> np.ndarray:
        events = weighted_sum(eta, y if weights is None else y * weights)
        return events - softplus_sum(eta, weights)

    def slope(self, y: np.ndarray, eta: np.ndarray, given: Given) -> np.ndarray:
        # Written so that a well-fitted row keeps its tiny slope instead of rounding to zero.
        sign = (2 * y - 1).astype(float)
        with np.errstate(over="ignore"):
            odds = np.exp(sign * eta)
        odds += 1
        return np.divide(sign, odds, out=odds)

    def curvature(self, y: np.ndarray, eta: np.ndarray, given: Given) -> np.ndarray:
        return logistic_curvature(eta)


class Probit(Bernoulli):
    link, noise = "probit", Normal()
    title = "Probit regression"

    def declare(self, eta: Any, given: Given) -> tuple[Any, Mapping[str, Any]]:
        import pymc as pm

        return pm.Bernoulli, {"logit_p": probit_log_odds(eta)}

    # The noise is symmetric, so one tail serves both classes.

    def log_density(self, y: np.ndarray, eta: np.ndarray, given: Given) -> np.ndarray:
        return self.noise.log_tail((2 * y - 1) * eta, above=False)

    def slope(self, y: np.ndarray, eta: np.ndarray, given: Given) -> np.ndarray:
        return (2 * y - 1) * self.noise.tail_slope((2 * y - 1) * eta, above=False)

    def curvature(self, y: np.ndarray, eta: np.ndarray, given: Given) -> np.ndarray:
        return self.noise.tail_curvature((2 * y - 1) * eta, above=False)


class Cloglog(Bernoulli):
    """P(event) = 1 - exp(-exp(eta)), where exp(eta) is a hazard."""

    link, noise = "cloglog", LogExponential()
    title = "Complementary log-log regression"

    def declare(self, eta: Any, given: Given) -> tuple[Any, Mapping[str, Any]]:
        import pymc as pm

        return pm.Bernoulli, {"logit_p": cloglog_log_odds(eta)}


def probit_log_odds(eta: Any) -> Any:
    """logit Φ(eta) as a graph. Φ itself rounds to 1 beyond eta = 8."""
    import pymc as pm

    normal = pm.Normal.dist()
    return pm.logcdf(normal, eta) - pm.logcdf(normal, -eta)


def cloglog_log_odds(eta: Any) -> Any:
    import pytensor.tensor as pt

    return pt.exp(eta) + pt.log1mexp(-pt.exp(eta))
