"""Successes out of known trials, whose probability varies between rows as a beta."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
import scipy

from bayeslin.data.moments import Statistics
from bayeslin.families import beta
from bayeslin.families.abilities import Absorbs
from bayeslin.families.base import Given
from bayeslin.families.binomial import Binomial
from bayeslin.families.derivatives import Derivatives, Differentiable, differentiate
from bayeslin.families.noise import logistic_curvature, sigmoid
from bayeslin.families.parameters import Parameter
from bayeslin.families.rising import by_count, log_rising, rising_bend, rising_slope
from bayeslin.parallel import spans

_IMPOSSIBLE = -1e10  # a log probability; -inf would leave an empty tail with no gradient
_CELLS = 2**16  # of a tail's terms at a time


class BetaBinomial(Differentiable, Binomial, Absorbs):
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
        extra -= by_count(log_rising, trials, 1 / given["dispersion"])
        return super().log_density(y, eta, given) + extra

    def derivatives(
        self, y: np.ndarray, eta: np.ndarray, given: Given, parameters: Sequence[Parameter]
    ) -> Derivatives:
        (a, b), trials, total = beta.shapes(eta, given), given["trials"], 1 / given["dispersion"]
        # What the successes and the failures count for. Each is less than their number.
        up, down = y + rising_slope(y, a), trials - y + rising_slope(trials - y, b)
        success, failure = sigmoid(eta), sigmoid(-eta)
        slopes = [up * failure - down * success]
        if parameters:
            slopes.append(by_count(rising_slope, trials, total) + trials - up - down)

        def curvatures() -> list[np.ndarray]:
            of_a, of_b = rising_bend(y, a), rising_bend(trials - y, b)
            found = [(up + down) * success * failure - of_a * failure**2 - of_b * success**2]
            if parameters:
                found += [of_a * failure - of_b * success, rising_bend(trials, total) - of_a - of_b]
            return found

        return Derivatives(slopes, curvatures)

    def _terms(
        self, y: np.ndarray, eta: np.ndarray, given: Given, above: bool
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """A tail's counts along a new first axis, some at a time, and their log probabilities."""
        trials = given["trials"]
        first, last = (np.floor(y).clip(-1) + 1, trials) if above else (0, np.minimum(y, trials))
        for some in spans(int(np.max(last - first, initial=0)) + 1, _CELLS // max(eta.size, 1)):
            counts = first + np.arange(some.start, some.stop)[:, None, None]
            possible = np.minimum(counts, trials)
            yield (
                possible,
                np.where(counts <= last, self.log_density(possible, eta, given), -np.inf),
            )

    def log_tail(self, y: np.ndarray, eta: np.ndarray, given: Given, above: bool) -> np.ndarray:
        sums = (np.logaddexp.reduce(logs) for _, logs in self._terms(y, eta, given, above))
        return reduce(np.logaddexp, sums)

    def tail_derivatives(
        self,
        y: np.ndarray,
        eta: np.ndarray,
        given: Given,
        above: bool,
        parameters: Sequence[Parameter],
    ) -> Derivatives:
        whole = self.log_tail(y, eta, given, above)

        def average(part: Callable[[Derivatives], Any]) -> np.ndarray:
            total: Any = 0
            for counts, logs in self._terms(y, eta, given, above):
                values = np.array(part(differentiate(self, counts, eta, given, parameters)))
                total = total + (np.exp(logs - whole) * values).sum(axis=1)
            return total

        def curvatures() -> list[np.ndarray]:
            within = average(lambda each: np.subtract(each.curvatures(), each.products()))
            return [*within + found.products()]

        found = Derivatives([*average(lambda each: each.slopes)], curvatures)
        return found

    def variance(self, eta: np.ndarray, given: Given) -> np.ndarray:
        trials, dispersion = given["trials"], given["dispersion"]
        return trials * logistic_curvature(eta) * (1 + trials * dispersion) / (1 + dispersion)

    def simulate(self, eta: np.ndarray, given: Given, rng: np.random.Generator) -> np.ndarray:
        chances = beta.beta_draws(eta, given, rng)
        return rng.binomial(given["trials"].astype(int), chances).astype(float)
