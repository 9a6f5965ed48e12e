"""Counts with too many zeros, or too few: two wrappers, each around either family of counts.

The MLE is that of pscl's `zeroinfl` and `hurdle`, or of glmmTMB if there are groups. Under zero
inflation it raises `DataError` if there are no zeros, and warns that `zero` is 0 if f already gives
enough. `SeparationError` means that a level in the formula for `zero` has only zeros or none, or
that a level in a hurdle's main formula has no count above 1.

The default priors give a posterior in all these cases. Flat priors give an improper one, which is
refused, for a zero-inflated model's `zero ~ x` and for a hurdle's `dispersion`.
"""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from bayeslin.data.moments import Statistics
from bayeslin.families.abilities import Absorbs, DeclaresMean, LearnsFromRows, QuickTotal, Separable
from bayeslin.families.base import Given
from bayeslin.families.custom import declare_custom
from bayeslin.families.derivatives import Derivatives, Differentiable, differentiate
from bayeslin.families.negative_binomial import NegativeBinomial
from bayeslin.families.parameters import Parameter
from bayeslin.families.poisson import Counts, Poisson
from bayeslin.families.tails import Tails, log_of
from bayeslin.priors import Prior

CHANCE_OF_ZERO = Parameter("zero", Prior("Beta", alpha=1, beta=1), support="unit", shapes_mean=True)
_NONE = np.zeros(1)  # a count of 0 in every row


@dataclass(frozen=True)
class _Rescaled:
    """Like a frozen SciPy distribution: each positive count is `factor` times as likely."""

    counts: Any
    factor: np.ndarray

    @property
    def dist(self) -> Any:
        return self.counts.dist

    def logpmf(self, y: np.ndarray) -> np.ndarray:
        return np.where(y == 0, self.logcdf(_NONE), np.log(self.factor) + self.counts.logpmf(y))

    def sf(self, y: np.ndarray) -> np.ndarray:
        return np.where(y < 0, 1, self.factor * self.counts.sf(y))

    def cdf(self, y: np.ndarray) -> np.ndarray:
        return 1 - self.sf(y)

    def logcdf(self, y: np.ndarray) -> np.ndarray:
        return np.log1p(-self.sf(y))

    def ppf(self, share: np.ndarray) -> np.ndarray:
        return np.maximum(self.counts.isf(np.minimum((1 - share) / self.factor, 1)), 0)

    def mean(self) -> np.ndarray:
        return self.factor * self.counts.mean()

    def var(self) -> np.ndarray:
        return self.factor * (self.counts.var() + (1 - self.factor) * self.counts.mean() ** 2)


def _of_counts(parameters: Sequence[Parameter]) -> list[Parameter]:
    return [each for each in parameters if each.name != "zero"]


def _of_rows(given: Given, at: np.ndarray) -> Given:
    return {name: each if each.shape[-1] == 1 else each[..., at] for name, each in given.items()}


def _summed(by_row: np.ndarray, weights: np.ndarray) -> np.ndarray | float:
    """One column may stand for every row."""
    if not len(weights):
        return 0.0
    return by_row[:, 0] * weights.sum() if by_row.shape[-1] == 1 else by_row @ weights


class _ZeroModified(Differentiable, Tails, Separable, DeclaresMean, Absorbs, QuickTotal):
    """Positive counts keep the proportions that `counts` gives them."""

    counts: ClassVar[Counts]
    ratio_name = "Ratio in the count part"

    @property
    def title(self) -> str:
        kind = self.name.removesuffix(f"-{self.counts.name}").capitalize()
        counts = self.counts.name.replace("poisson", "Poisson")
        return f"{kind} {counts} regression ({self.link} link)"

    @abstractmethod
    def _factor(self, eta: np.ndarray, given: Given) -> np.ndarray:
        """A positive count's probability, over its probability under `counts`."""

    @abstractmethod
    def _log_zero(self, eta: np.ndarray, at: np.ndarray, given: Given) -> np.ndarray:
        """log P(y = 0) in the rows `at`, to which `given` belongs."""

    def total(
        self, y: np.ndarray, eta: np.ndarray, given: Given, weights: np.ndarray | None
    ) -> np.ndarray:
        weights = np.ones(len(y)) if weights is None else weights
        zeros, rest = np.flatnonzero(y == 0), np.flatnonzero(y)
        total = _summed(self._log_zero(eta, zeros, _of_rows(given, zeros)), weights[zeros])
        eta, given = eta.take(rest, axis=1), _of_rows(given, rest)
        with np.errstate(divide="ignore", invalid="ignore"):
            total = total + _summed(np.log(self._factor(eta, given)), weights[rest])
        return total + self.counts.total(y[rest], eta, given, weights[rest])

    def distribution(self, eta: np.ndarray, given: Given) -> Any:
        return _Rescaled(self.counts.distribution(eta, given), self._factor(eta, given))

    def invalid(self, y: np.ndarray, given: Given) -> tuple[np.ndarray, str]:
        return self.counts.invalid(y, given)

    def escape_in(self, name: str, y: np.ndarray, given: Given) -> np.ndarray | None:
        return np.where(y == 0, 1.0, -1.0) if name == "zero" else None

    def _truncated(
        self, counts: Derivatives, eta: np.ndarray, given: Given, parameters: Sequence[Parameter]
    ) -> Derivatives:
        """From those of a log probability under `counts`, with those of log `_factor` added."""
        return counts

    def _with_zero(
        self, rest: Derivatives, is_zero: Any, given: Given, parameters: Sequence[Parameter]
    ) -> Derivatives:
        """With the derivatives of log `zero` or of log(1 - `zero`), if `zero` is wanted."""
        zero, uncrossed = given["zero"], [0] * len(rest.slopes)
        if len(_of_counts(parameters)) == len(parameters):
            return rest
        return rest.extended(is_zero - zero, lambda: [*uncrossed, zero * (1 - zero)])

    def log_tail(self, y: np.ndarray, eta: np.ndarray, given: Given, above: bool) -> np.ndarray:
        return self._log_tail(self.counts.log_tail(y, eta, given, True), y, eta, given, above)

    def _log_tail(
        self, of_counts: np.ndarray, y: np.ndarray, eta: np.ndarray, given: Given, above: bool
    ) -> np.ndarray:
        beyond = np.where(y < 0, 0, log_of(self._factor(eta, given)) + of_counts)
        return beyond if above else log_of(-np.expm1(beyond))

    def tail_derivatives(
        self,
        y: np.ndarray,
        eta: np.ndarray,
        given: Given,
        above: bool,
        parameters: Sequence[Parameter],
    ) -> Derivatives:
        tail, counts = self.counts.tail_and_derivatives(y, eta, given, True, _of_counts(parameters))
        tail = self._log_tail(tail, y, eta, given, above)
        positive = self._truncated(counts, eta, given, parameters)
        beyond = self._with_zero(positive, False, given, parameters).where(y >= 0)
        return replace(beyond if above else beyond.in_sum(-np.expm1(-tail)), value=tail)

    def mean(self, eta: np.ndarray, given: Given) -> np.ndarray:
        return self._factor(eta, given) * np.exp(eta)


class ZeroInflated(_ZeroModified, LearnsFromRows):
    """With probability `zero` the response is 0. Otherwise it is a count, which may be 0 too."""

    def declare(self, eta: Any, given: Given) -> tuple[Any, Mapping[str, Any]]:
        import pymc as pm

        counts, arguments = self.counts.declare(eta, given)
        inflated = {
            pm.Poisson: pm.ZeroInflatedPoisson,
            pm.NegativeBinomial: pm.ZeroInflatedNegativeBinomial,
        }
        return inflated[counts], {"psi": 1 - given["zero"], **arguments}

    def declare_mean(self, eta: Any, given: Given) -> Any:
        return self._factor(eta, given) * eta.exp()

    def parameters(self, scale: float) -> Sequence[Parameter]:
        no_excess = (
            "There are no more zeros than the counts alone would give. Use "
            f"family={self.counts.name!r}, or 'hurdle-{self.counts.name}' for too few zeros."
        )
        no_spread = (
            "The extra zeros account for all the spread. Use family='zero-inflated-poisson'."
        )
        own = [replace(each, edge_meaning=no_spread) for each in self.counts.parameters(scale)]
        return [*own, replace(CHANCE_OF_ZERO, can_vanish=True, edge_meaning=no_excess)]

    def summarise(self, y: np.ndarray, weights: np.ndarray, given: Given) -> Statistics:
        return {"zero_count": np.asarray(weights @ (y == 0))}

    def why_undetermined(self, statistics: Statistics) -> Mapping[str, str]:
        why = (
            "No count is 0, so there are no extra zeros to estimate. Use "
            f"family={self.counts.name!r}, or 'hurdle-{self.counts.name}' if a 0 cannot occur."
        )
        return {} if statistics["zero_count"] else {"zero": why}

    def _factor(self, eta: np.ndarray, given: Given) -> np.ndarray:
        return 1 - given["zero"]

    def escape(self, y: np.ndarray, given: Given) -> np.ndarray:
        return self.counts.escape(y, given)

    def log_density(self, y: np.ndarray, eta: np.ndarray, given: Given) -> np.ndarray:
        density, at = self.counts.log_density(y, eta, given), np.flatnonzero(y == 0)
        with np.errstate(divide="ignore"):
            density += np.log1p(-given["zero"])
            density[:, at] = np.log(_of_rows(given, at)["zero"] + np.exp(density[:, at]))
        return density

    def _log_zero(self, eta: np.ndarray, at: np.ndarray, given: Given) -> np.ndarray:
        by_chance = np.exp(self.counts.log_zero(eta.take(at, axis=1), given))
        return log_of(given["zero"] + (1 - given["zero"]) * by_chance)

    def _counted(self, y: np.ndarray, eta: np.ndarray, given: Given) -> np.ndarray:
        """The probability that the row came from the counts, given its response."""
        at, counted = np.flatnonzero(y == 0), np.ones(eta.shape)
        given = _of_rows(given, at)
        by_chance = (1 - given["zero"]) * np.exp(self.counts.log_zero(eta.take(at, axis=1), given))
        counted[:, at] = by_chance / (given["zero"] + by_chance + 1e-300)
        return counted

    def derivatives(
        self, y: np.ndarray, eta: np.ndarray, given: Given, parameters: Sequence[Parameter]
    ) -> Derivatives:
        counted, zero = self._counted(y, eta, given), given["zero"]
        counts = differentiate(self.counts, y, eta, given, _of_counts(parameters))
        if len(_of_counts(parameters)) == len(parameters):
            return counts.in_sum(counted)

        def curvatures() -> list[np.ndarray]:
            doubt = counted * (1 - counted)
            return [*(doubt * each for each in counts.slopes), zero * (1 - zero) - doubt]

        return counts.in_sum(counted).extended(1 - counted - zero, curvatures)

    def simulate(self, eta: np.ndarray, given: Given, rng: np.random.Generator) -> np.ndarray:
        counted = rng.random(eta.shape) >= given["zero"]
        return np.where(counted, self.counts.simulate(eta, given, rng), 0)


class Hurdle(_ZeroModified):
    """With probability `zero` the response is 0. Otherwise it is a count that is not 0."""

    why_rows_are_ignored = "only the positive counts inform a hurdle's main formula"

    def declare(self, eta: Any, given: Given) -> tuple[Any, Mapping[str, Any]]:
        # PyMC's own hurdles truncate through a CDF whose gradient is slow, and draw by rejection,
        # which gives up on a small mean.
        own = {each.name: given[each.name] for each in self.parameters(1.0)}
        return declare_custom(self, self._declare_density, eta, own, dtype="int64")

    def parameters(self, scale: float) -> Sequence[Parameter]:
        no_zeros = (
            "No count is 0, so this is a zero-truncated model. Rely on the other estimates, which "
            "hold."
        )
        either_end = (
            "If it is near 0, the positive counts vary no more than a Poisson's. If it is huge, "
            "their tail is longer than any negative binomial's, and the intercept has no finite "
            "estimate either. Use family='hurdle-poisson' for a dispersion near 0, and otherwise "
            "method='sample'."
        )
        # As the dispersion grows, the positive counts settle on a logarithmic series.
        own = [
            replace(each, flat_is_proper=False, shapes_mean=True, edge_meaning=either_end)
            for each in self.counts.parameters(scale)
        ]
        return [*own, replace(CHANCE_OF_ZERO, edge_meaning=no_zeros)]

    def _factor(self, eta: np.ndarray, given: Given) -> np.ndarray:
        return (given["zero"] - 1) / np.expm1(self.counts.log_zero(eta, given))

    def _log_zero(self, eta: np.ndarray, at: np.ndarray, given: Given) -> np.ndarray:
        return log_of(given["zero"])

    def _declare_factor(self, eta: Any, given: Given) -> tuple[Any, Any]:
        """`counts` and `_factor`, in PyMC."""
        import pymc as pm

        distribution, arguments = self.counts.declare(eta, given)
        counts = distribution.dist(**arguments)
        return counts, (given["zero"] - 1) / pm.logp(counts, 0).expm1()

    def declare_mean(self, eta: Any, given: Given) -> Any:
        return self._declare_factor(eta, given)[1] * eta.exp()

    def declare_tail(self, y: Any, eta: Any, given: Given, above: bool) -> Any:
        import pymc as pm

        counts, factor = self._declare_factor(eta, given)
        beyond = pm.math.switch(y < 0, 0, factor.log() + pm.logccdf(counts, y.clip(0, np.inf)))
        return beyond if above else pm.math.log1mexp(beyond)

    def _declare_density(self, y: Any, eta: Any, given: Given) -> Any:
        import pymc as pm

        counts, factor = self._declare_factor(eta, given)
        positive = pm.logp(counts, y) + factor.log()
        return pm.math.switch(pm.math.eq(y, 0), pm.math.log(given["zero"]), positive)

    def inequalities(self, y: np.ndarray, given: Given) -> tuple[np.ndarray, np.ndarray]:
        # Zeros say nothing of eta, and the least count that can escape downwards is 1.
        positive = np.flatnonzero(y > 0)
        rows, signs = Separable.of(self.counts).inequalities(y[positive] - 1, given)
        return positive[rows], signs

    def log_density(self, y: np.ndarray, eta: np.ndarray, given: Given) -> np.ndarray:
        with np.errstate(divide="ignore", invalid="ignore"):
            positive = self.counts.log_density(y, eta, given) + np.log(self._factor(eta, given))
            return np.where(y == 0, np.log(given["zero"]), positive)

    def _truncated(
        self, counts: Derivatives, eta: np.ndarray, given: Given, parameters: Sequence[Parameter]
    ) -> Derivatives:
        log_zero = self.counts.log_zero(eta, given)
        at_zero = differentiate(self.counts, _NONE, eta, given, _of_counts(parameters))
        with np.errstate(over="ignore"):
            return counts - at_zero.in_sum(-1 / np.expm1(-log_zero))

    def derivatives(
        self, y: np.ndarray, eta: np.ndarray, given: Given, parameters: Sequence[Parameter]
    ) -> Derivatives:
        counts = differentiate(self.counts, y, eta, given, _of_counts(parameters))
        positive = self._truncated(counts, eta, given, parameters).where(y > 0)
        return self._with_zero(positive, y == 0, given, parameters)

    def simulate(self, eta: np.ndarray, given: Given, rng: np.random.Generator) -> np.ndarray:
        counted = rng.random(eta.shape) >= given["zero"]
        return np.where(counted, self.counts.simulate_positive(eta, given, rng), 0)


class ZeroInflatedPoisson(ZeroInflated):
    name, link, counts = "zero-inflated-poisson", "log", Poisson()
    absorbs = frozenset({"zeros"})


class ZeroInflatedNegativeBinomial(ZeroInflated):
    name, link, counts = "zero-inflated-negative-binomial", "log", NegativeBinomial()
    absorbs = frozenset({"zeros", "overdispersion"})


class HurdlePoisson(Hurdle):
    name, link, counts = "hurdle-poisson", "log", Poisson()
    absorbs = frozenset({"zeros"})


class HurdleNegativeBinomial(Hurdle):
    name, link, counts = "hurdle-negative-binomial", "log", NegativeBinomial()
    absorbs = frozenset({"zeros", "overdispersion"})
