"""Questions about a time to an event: survival past a time, or the mean time lived up to it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayeslin.data.design import Design
from bayeslin.errors import OptionError, Unsupported
from bayeslin.families.base import Given
from bayeslin.families.censored import uncensored
from bayeslin.families.lifetimes import Lifetime
from bayeslin.families.tails import Tails
from bayeslin.fit import Fit
from bayeslin.posterior import Params
from bayeslin.prediction.step_curves import StepCurve, stratum_name
from bayeslin.prediction.survival import (
    follow_up,
    read_times,
    survival_model,
    warn_if_clustered,
    warn_if_late,
)
from bayeslin.regression.censoring import log_survival
from bayeslin.regression.step_baseline import has_step_baseline

_NODES = 40  # of quadrature, within follow-up and again after it
_LEGENDRE = (
    np.array(np.polynomial.legendre.leggauss(_NODES)) + np.array([[1], [0]])
) / 2  # on (0, 1)


@dataclass(frozen=True)
class Horizon:
    times: np.ndarray  # ascending
    restricts: bool  # the mean time lived up to each, and not the chance to survive past it
    is_list: bool = False

    @classmethod
    def asked(cls, fit: Fit, at_time: Any, up_to: Any, scale: str) -> Horizon | None:
        """A Cox fit has no mean time, so it always has one, unless the scale is the link's."""
        if at_time is None and up_to is None:
            return (
                cls.of_follow_up(fit) if has_step_baseline(fit.model) and scale != "link" else None
            )
        name, given = ("at_time", at_time) if up_to is None else ("up_to", up_to)
        if at_time is not None and up_to is not None:
            raise OptionError(
                "at_time= asks for the chance to survive past a time, and up_to= for the mean "
                "time lived up to it. Use one."
            )
        if scale == "link":
            raise OptionError(f"{name}= has no meaning on the link scale. Leave one of them out.")
        model, times = survival_model(fit), np.unique(read_times(given, name))
        if not np.isfinite(times).all() or (name == "up_to" and times[0] <= 0):
            wanted = "above 0 and finite" if name == "up_to" else "finite"
            raise OptionError(f"{name}={given!r:.60} is not valid. A time must be {wanted}.")
        is_time = has_step_baseline(model) or isinstance(uncensored(model.family), Lifetime)
        if name == "up_to" and not is_time:
            raise OptionError(
                f"up_to= needs a family of times, such as 'weibull' or 'cox', and this one is "
                f"{model.family.name!r}. at_time= works in any."
            )
        warn_if_late(fit, times)
        return cls(times, name == "up_to", bool(np.ndim(given)))

    @classmethod
    def of_follow_up(cls, fit: Fit) -> Horizon:
        baseline = fit.step_baseline
        if baseline.horizon <= 0:
            name = stratum_name(fit, int(baseline.ends.argmin()))
            raise Unsupported(f"follow-up ends at {baseline.horizon:g}{name}; use scale='link'")
        return cls(np.array([baseline.horizon]), True)

    def curve(self, fit: Fit) -> StepCurve | SmoothCurve:
        if not has_step_baseline(fit.model):
            return SmoothCurve(fit, self)
        warn_if_clustered(fit)
        make = StepCurve.up_to if self.restricts else StepCurve.at
        return replace(make(fit, self.times), needed=self.times[-1])


@dataclass(frozen=True)
class SmoothCurve:
    """The same answers from a family that gives the whole distribution."""

    fit: Fit
    horizon: Horizon

    @property
    def cost(self) -> int:
        return len(self.horizon.times) * (_NODES if self.horizon.restricts else 1)

    def __call__(self, params: Params, rows: Design) -> np.ndarray:
        """(draws, times, rows)"""
        model = self.fit.regression
        if not self.horizon.restricts:
            return np.exp(log_survival(model, params, rows, self.horizon.times)).mT
        tails = Tails.of(uncensored(model.family))
        rules = [_quadrature(limit, follow_up(self.fit)) for limit in self.horizon.times]

        def areas(eta: np.ndarray, given: Given) -> np.ndarray:
            def survival(time: float) -> np.ndarray:
                return np.exp(tails.log_tail(np.array([time]), eta, given, above=True))

            found = [sum(w * survival(time) for time, w in zip(*r, strict=True)) for r in rules]
            return np.stack(found, axis=1)

        return model.expected(params, rows, areas)


def _quadrature(limit: float, last: float) -> tuple[np.ndarray, np.ndarray]:
    """Times and weights up to the limit: in the root of time, and after `last` in its log."""
    places, weights = _LEGENDRE
    within = min(limit, last)
    times, widths = within * places**2, 2 * within * places * weights
    if limit == within:
        return times, widths
    later = within * (limit / within) ** places
    return np.r_[times, later], np.r_[widths, later * np.log(limit / within) * weights]
