"""The complementary log-log link: P(event) = 1 - exp(-exp(eta)), where exp(eta) is a hazard."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.special import exprel

from bayeslin.families.base import Given
from bayeslin.families.bernoulli import Bernoulli
from bayeslin.families.binomial import Binomial


def _hazard(eta: np.ndarray) -> np.ndarray:
    """Kept finite, so that no failures times the hazard is 0."""
    return np.exp(np.minimum(eta, 80))


def _log_probability(eta: np.ndarray) -> np.ndarray:
    # Far down it is eta itself, where the hazard would underflow.
    floored = np.maximum(eta, -40)
    return np.log(-np.expm1(-_hazard(floored))) + (eta - floored)


def _log_odds(eta: Any) -> Any:
    import pytensor.tensor as pt

    return pt.exp(eta) + pt.log1mexp(-pt.exp(eta))


def _slope(events: np.ndarray, failures: np.ndarray, eta: np.ndarray) -> np.ndarray:
    hazard = _hazard(eta)
    return events / exprel(hazard) - failures * hazard


def _curvature(events: np.ndarray, failures: np.ndarray, eta: np.ndarray) -> np.ndarray:
    hazard = _hazard(eta)
    of_event = 1 / exprel(hazard)
    return events * of_event * (of_event + hazard - 1) + failures * hazard


class Cloglog(Bernoulli):
    link = "cloglog"
    title = "Complementary log-log regression"

    def declare(self, eta: Any, given: Given) -> tuple[Any, Mapping[str, Any]]:
        import pymc as pm

        return pm.Bernoulli, {"logit_p": _log_odds(eta)}

    def log_proba(self, eta: np.ndarray, given: Given) -> np.ndarray:
        return np.stack([-_hazard(eta), _log_probability(eta)], axis=-1)

    def log_density(self, y: np.ndarray, eta: np.ndarray, given: Given) -> np.ndarray:
        return np.where(y, _log_probability(eta), -_hazard(eta))

    def slope(self, y: np.ndarray, eta: np.ndarray, given: Given) -> np.ndarray:
        return _slope(y, 1 - y, eta)

    def curvature(self, y: np.ndarray, eta: np.ndarray, given: Given) -> np.ndarray:
        return _curvature(y, 1 - y, eta)


class BinomialCloglog(Binomial):
    link = "cloglog"

    def declare(self, eta: Any, given: Given) -> tuple[Any, Mapping[str, Any]]:
        import pymc as pm

        return pm.Binomial, {"n": given["trials"].astype("int64"), "logit_p": _log_odds(eta)}

    def working_response(self, y: np.ndarray, given: Given) -> np.ndarray:
        return np.log(-np.log1p(-(y + 0.5) / (given["trials"] + 1)))

    def probability(self, eta: np.ndarray) -> np.ndarray:
        return -np.expm1(-_hazard(eta))

    def log_probability(self, eta: np.ndarray) -> np.ndarray:
        return _log_probability(eta)

    def log_complement(self, eta: np.ndarray) -> np.ndarray:
        return -_hazard(eta)

    def slope(self, y: np.ndarray, eta: np.ndarray, given: Given) -> np.ndarray:
        return _slope(y, given["trials"] - y, eta)

    def curvature(self, y: np.ndarray, eta: np.ndarray, given: Given) -> np.ndarray:
        return _curvature(y, given["trials"] - y, eta)
