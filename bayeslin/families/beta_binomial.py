"""Successes out of known trials, whose probability varies between rows as a beta."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import scipy

from bayeslin.data.moments import Statistics
from bayeslin.families import beta
from bayeslin.families.abilities import Absorbs
from bayeslin.families.base import Given
from bayeslin.families.bernoulli import logistic_curvature, sigmoid
from bayeslin.families.binomial import Binomial
from bayeslin.families.parameters import Parameter
from bayeslin.families.rising import log_rising, rising_bend, rising_slope
from bayeslin.families.tails import Tails

_IMPOSSIBLE = -1e10  # a log probability; -inf would leave an empty tail with no gradient


class BetaBinomial(Binomial, Tails, Absorbs):
    """Its log density is the binomial's, plus three terms that vanish with the dispersion."""

    name, link = "beta-binomial", "logit"
    absorbs = frozenset({"overdispersion"})

    def declare(self, eta: Any, given: Given) -> tuple[Any, Mapping[str, Any]]:
        import pymc as pm

        trials = given["trials"].astype("int64")
        return pm.BetaBinomial, {"n": trials, **beta.declare_shapes(eta, given)}

    def declare_tail(self, y: Any, eta: Any, given: Given, above: bool) -> Any:
        """A sum over the counts, since PyMC's CDF takes only one row."""
        import pymc as pm
        import pytensor.tensor as pt

        distribution, arguments = self.declare(eta, given)
        trials = arguments["n"]
        counts = pt.arange(pt.join(0, trials, [0]).max() + 1)[:, None]
        each = pm.logp(distribution.dist(**arguments), pt.minimum(counts, trials))
        in_tail = (counts > y if above else counts <= y) & (counts <= trials)
        return pt.logsumexp(pt.where(in_tail, each, _IMPOSSIBLE), axis=0)

    def distribution(self, eta: np.ndarray, given: Given) -> Any:
        return scipy.stats.betabinom(given["trials"].astype(int), *beta.shapes(eta, given))

    def parameters(self, scale: float) -> Sequence[Parameter]:
        meaning = "The successes vary no more than a binomial's. Use family='binomial'."
        return [replace(beta.DISPERSION, can_vanish=True, edge_meaning=meaning)]

    def summarise(self, y: np.ndarray, weights: np.ndarray, given: Given) -> Statistics:
        mixed = weights @ ((y > 0) & (y < given["trials"]))
        return {**super().summarise(y, weights, given), "mixed_rows": np.asarray(mixed)}

    def why_undetermined(self, statistics: Statistics) -> Mapping[str, str]:
        why = (
            "No row has both successes and failures, so the data put no upper bound on "
            "'dispersion'. With one trial in each row, use family='binomial'."
        )
        return {} if statistics["mixed_rows"] else {"dispersion": why}

    def log_density(self, y: np.ndarray, eta: np.ndarray, given: Given) -> np.ndarray:
        (a, b), trials = beta.shapes(eta, given), given["trials"]
        extra = log_rising(y, a) + log_rising(trials - y, b)
        extra -= log_rising(trials, 1 / given["dispersion"])
        return super().log_density(y, eta, given) + extra

    def _pulls(self, y: np.ndarray, eta: np.ndarray, given: Given) -> tuple[np.ndarray, np.ndarray]:
        """What the successes and the failures count for. Each is less than their number."""
        (a, b), failures = beta.shapes(eta, given), given["trials"] - y
        return y + rising_slope(y, a), failures + rising_slope(failures, b)

    def slope(self, y: np.ndarray, eta: np.ndarray, given: Given) -> np.ndarray:
        up, down = self._pulls(y, eta, given)
        return up * sigmoid(-eta) - down * sigmoid(eta)

    def curvature(self, y: np.ndarray, eta: np.ndarray, given: Given) -> np.ndarray:
        (a, b), (up, down) = beta.shapes(eta, given), self._pulls(y, eta, given)
        bend = rising_bend(y, a) * sigmoid(-eta) ** 2
        bend += rising_bend(given["trials"] - y, b) * sigmoid(eta) ** 2
        return (up + down) * logistic_curvature(eta) - bend

    def _slope_in(self, own: Parameter, y: np.ndarray, eta: np.ndarray, given: Given) -> np.ndarray:
        (a, b), trials = beta.shapes(eta, given), given["trials"]
        whole = rising_slope(trials, 1 / given["dispersion"])
        return whole - rising_slope(y, a) - rising_slope(trials - y, b)

    def variance(self, eta: np.ndarray, given: Given) -> np.ndarray:
        trials, dispersion = given["trials"], given["dispersion"]
        return trials * logistic_curvature(eta) * (1 + trials * dispersion) / (1 + dispersion)

    def simulate(self, eta: np.ndarray, given: Given, rng: np.random.Generator) -> np.ndarray:
        chances = beta.beta_draws(eta, given, rng)
        return rng.binomial(given["trials"].astype(int), chances).astype(float)
