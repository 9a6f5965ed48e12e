"""Proportional hazards: hazard(t) = baseline(t) × exp(eta), with a smooth baseline.

The baseline of `spline-hazard` is like a Weibull's, but its shape changes smoothly with time.
`baseline_shape[t]` is the shape at each knot, one of up to 10 event times: above 1 the hazard
rises, and below 1 it falls. The weak prior, under the key `"baseline"`, is LogNormal(log(1.5 / d),
1), where d is the sd of log time. The intercept is the log of the average hazard up to the middle
knot. After the last event the hazard is taken as constant.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayeslin.data.encoding import Encoding
from bayeslin.data.moments import Statistics
from bayeslin.data.quantiles import Quantiles
from bayeslin.families.abilities import LearnsFromRows
from bayeslin.families.base import Given
from bayeslin.families.baseline import Baseline
from bayeslin.families.custom import declare_custom
from bayeslin.families.derivatives import Derivatives, Differentiable
from bayeslin.families.lifetimes import Lifetime
from bayeslin.families.noise import LogExponential
from bayeslin.families.parameters import Parameter
from bayeslin.families.tails import Tails
from bayeslin.priors import Prior

_MOST_KNOTS = 10
_BEFORE_DATA = Baseline(np.array([-1.0, 0.0, 1.0]))
_NO_HAZARD = (
    "The best hazard near that time is 0, as the rows hold no sign of an event there. Rely on the "
    "coefficients, which still hold, or use method='sample'."
)


@dataclass(frozen=True)
class Shapes(Parameter):
    """The baseline's Weibull shape at each of some times."""

    times: tuple[float, ...] = ()
    dim = "baseline_shape"

    @property
    def size(self) -> int:  # type: ignore[override]
        return len(self.times)

    def first_guess(self, statistics: Statistics, residual_sd: float) -> np.ndarray:
        return np.full(self.size, -np.log(residual_sd))

    def log_jacobian(self, free: np.ndarray) -> np.ndarray:
        return free.sum(axis=1)

    def moved(self, estimate: np.ndarray, move: np.ndarray) -> np.ndarray:
        return estimate * np.exp(np.clip(np.nan_to_num(move) / estimate, -5, 5))

    def coords(self, classes: Sequence[Any]) -> list[str]:
        by_digits = ([f"{time:.{digits}g}" for time in self.times] for digits in range(4, 18))
        return next(labels for labels in by_digits if len(set(labels)) == self.size)


class SplineHazard(Lifetime, Differentiable, Tails, LearnsFromRows):
    name, link, noise = "spline-hazard", "log", LogExponential()
    title = "Proportional hazards with a smooth baseline"
    ratio_name = "Hazard ratio"
    has_proportional_hazards = scales_hazard = True

    def __init__(
        self, classes: int = 0, baseline: Baseline = _BEFORE_DATA, spread: float = 1
    ) -> None:
        super().__init__(classes)
        self.baseline, self.spread = baseline, spread  # the latter is the sd of the log times

    def summarise(self, y: np.ndarray, weights: np.ndarray, given: Given) -> Statistics:
        return {"event_times": Quantiles.of(y, weights)}

    def suited_to(self, encoding: Encoding, statistics: Statistics) -> SplineHazard:
        """Each knot is the time of an event, which keeps the best shape there above 0."""
        events = statistics["event_times"]
        if not len(events.values):
            return self
        count = min(round(events.weights.sum() ** (1 / 3)) + 2, _MOST_KNOTS)
        # Closer towards the end, where the few rows still at risk have the most leverage.
        knots = np.log(events.at(np.sin(np.linspace(0, np.pi / 2, count))))
        # Times that differ only by rounding share a knot.
        baseline = Baseline(knots[np.diff(knots, prepend=-np.inf) > 1e-9])
        return SplineHazard(0, baseline, float(statistics["moments"].sd[-1]) or 1)

    def parameters(self, scale: float) -> Sequence[Parameter]:
        weak = Prior("LogNormal", mu=np.log(1.5 / self.spread), sigma=1)
        times = tuple(np.exp(self.baseline.knots))
        return [Shapes("baseline", weak, times=times, shapes_mean=True, edge_meaning=_NO_HAZARD)]

    def working_response(self, y: np.ndarray, given: Given) -> np.ndarray:
        return -np.log(y)

    def declare(self, eta: Any, given: Given) -> tuple[Any, Mapping[str, Any]]:
        return declare_custom(self, self._declare_density, eta, {"baseline": given["baseline"]})

    def _declare_logs(self, y: Any, eta: Any, given: Given) -> list[Any]:
        import pytensor.tensor as pt

        logs = self.baseline.logs(y, given["baseline"].reshape((1, -1)), pt)
        return [eta + each[0] for each in logs]

    def _declare_density(self, y: Any, eta: Any, given: Given) -> Any:
        log_cumulative, log_hazard = self._declare_logs(y, eta, given)
        return log_hazard - log_cumulative.exp()

    def declare_tail(self, y: Any, eta: Any, given: Given, above: bool) -> Any:
        return self.noise.declare_tail(self._declare_logs(y, eta, given)[0], above)

    def declare_mean(self, eta: Any, given: Given) -> Any:
        import pytensor.tensor as pt

        return self.baseline.moment(1, eta[None], given["baseline"][None], pt)[0]

    def distribution(self, eta: np.ndarray, given: Given) -> Any:
        return _Frozen(self, eta, given)

    def time_at(self, z: np.ndarray, eta: np.ndarray, given: Given) -> np.ndarray:
        """Where the log cumulative hazard is z."""
        return self.baseline.time_at(z - eta, given["baseline"])

    def simulate(self, eta: np.ndarray, given: Given, rng: np.random.Generator) -> np.ndarray:
        with np.errstate(over="ignore"):
            return self.time_at(self.noise.draw(eta.shape, rng), eta, given)

    def log_density(self, y: np.ndarray, eta: np.ndarray, given: Given) -> np.ndarray:
        log_cumulative, log_hazard = self.baseline.logs(y, given["baseline"])
        return LogExponential().log_event(eta + log_hazard, eta + log_cumulative)

    def _z(self, y: np.ndarray, eta: np.ndarray, given: Given) -> np.ndarray:
        return eta + self.baseline.log_cumulative(y, given["baseline"])

    def slope(self, y: np.ndarray, eta: np.ndarray, given: Given) -> np.ndarray:
        return self.noise.slope(self._z(y, eta, given))

    def curvature(self, y: np.ndarray, eta: np.ndarray, given: Given) -> np.ndarray:
        return self.noise.curvature(self._z(y, eta, given))

    def derivatives(
        self, y: np.ndarray, eta: np.ndarray, given: Given, parameters: Sequence[Parameter]
    ) -> Derivatives:
        return self.baseline.with_shapes(
            y, given["baseline"], lambda logs: self.noise.tail_derivatives(eta + logs, True), True
        )

    def log_tail(self, y: np.ndarray, eta: np.ndarray, given: Given, above: bool) -> np.ndarray:
        return self.noise.log_tail(self._z(y, eta, given), above)

    def tail_derivatives(
        self,
        y: np.ndarray,
        eta: np.ndarray,
        given: Given,
        above: bool,
        parameters: Sequence[Parameter],
    ) -> Derivatives:
        if not parameters:
            return self.noise.tail_derivatives(self._z(y, eta, given), above)
        return self.baseline.with_shapes(
            y, given["baseline"], lambda logs: self.noise.tail_derivatives(eta + logs, above), False
        )


@dataclass(frozen=True)
class _Frozen:
    """Like a frozen SciPy distribution."""

    dist: SplineHazard
    eta: np.ndarray
    given: Given

    def logpdf(self, y: np.ndarray) -> np.ndarray:
        return self.dist.log_density(y, self.eta, self.given)

    def cdf(self, y: np.ndarray) -> np.ndarray:
        return np.exp(self.dist.log_tail(np.ravel(y), self.eta, self.given, above=False))

    def ppf(self, share: np.ndarray) -> np.ndarray:
        return self.dist.time_at(np.log(-np.log1p(-share)), self.eta, self.given)

    def mean(self) -> np.ndarray:
        return self.dist.baseline.moment(1, self.eta, self.given["baseline"])

    def var(self) -> np.ndarray:
        return self.dist.baseline.moment(2, self.eta, self.given["baseline"]) - self.mean() ** 2
