"""Functions of the parameters, with their uncertainty: draw by draw, or by the delta method."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import ndtr, stdtrit

from bayeslin.analysis.summary import COLUMNS, at_boundary, describe_draws
from bayeslin.data.design import NoRows
from bayeslin.errors import Unsupported, warn
from bayeslin.fit import Fit, effect_names
from bayeslin.model import WaldIntervals
from bayeslin.posterior import Params, count_draws, take_draws
from bayeslin.regression.absorbed.conditional import unit_sd
from bayeslin.regression.record import Regression
from bayeslin.streams import stream
from bayeslin.terms.absorbed import ABSORBED

_NUDGE = 0.01  # standard errors
_NORMAL_DRAWS = 4000
_MOST_EFFECT_CELLS = 2**23

type Quantities = Callable[[Params], np.ndarray]  # -> (draws, quantities)


@dataclass(frozen=True)
class Sampled:
    """Quantities under a posterior."""

    values: np.ndarray  # (draws, quantities)
    heavy_tailed: bool = False  # their mean and variance may not exist

    def describe(self, prob: float, logs: bool = False) -> pd.DataFrame:
        """With `logs`, of the exponentials, whose estimates are medians."""
        values = np.exp(self.values) if logs else self.values
        table = describe_draws(values, prob)
        if self.heavy_tailed:  # a normal's sd is half the width of its central 68%
            low, middle, high = np.quantile(values, ndtr([-1, 0, 1]), axis=0)
            return table.assign(estimate=middle, sd=(high - low) / 2)
        return table.assign(estimate=np.exp(np.median(self.values, axis=0))) if logs else table

    def draws(self) -> np.ndarray:
        return self.values


@dataclass(frozen=True)
class Linearised:
    """Quantities at a point estimate: estimate + Σⱼ zⱼ deviations[j], with z standard normal."""

    fit: Fit
    estimate: np.ndarray
    deviations: np.ndarray | None  # None if the estimate has no covariance

    @property
    def sd(self) -> np.ndarray:
        if self.deviations is None:
            return np.full_like(self.estimate, np.nan)
        return np.linalg.norm(self.deviations, axis=0)

    @property
    def dof(self) -> np.ndarray | float:
        """Of each quantity's t interval."""
        if self.deviations is None:
            return np.nan
        assert isinstance(self.fit.model, WaldIntervals)
        return self.fit.model.interval_dof(self.deviations, self.fit.posterior)

    def describe(self, prob: float, logs: bool = False) -> pd.DataFrame:
        estimate, sd = self.estimate, self.sd
        lower, upper = estimate + np.array([-sd, sd]) * stdtrit(self.dof, (1 + prob) / 2)
        if logs:
            with np.errstate(over="ignore"):
                estimate, lower, upper = np.exp([estimate, lower, upper])
            sd = sd * estimate
        return pd.DataFrame(np.column_stack([estimate, sd, lower, upper]), columns=COLUMNS)

    def draws(self) -> np.ndarray:
        """Normal draws. Unless the quantities are thousands, their moments are exact."""
        if self.deviations is None:
            raise Unsupported("this point estimate has no covariance; use method='sample'")
        root, half = np.linalg.qr(self.deviations, mode="r"), _NORMAL_DRAWS // 2
        noise = stream(self.fit.posterior.seed).standard_normal((half, len(root)))
        if len(root) <= half:
            noise = np.linalg.qr(noise).Q * np.sqrt(half)
        return self.estimate + np.vstack([noise, -noise]) @ root

    def widened(self, draws: np.ndarray) -> Linearised:
        """With the spread of these (draws, quantities) as a further, independent error."""
        assert self.deviations is not None
        more = (draws - draws.mean(axis=0)) / np.sqrt(len(draws) - 1)
        return Linearised(self.fit, self.estimate, np.vstack([self.deviations, more]))


def linearise(fit: Fit, quantities: Quantities, of_effects: bool = False) -> Linearised:
    """The delta method. `of_effects` says that the quantities depend on groups or smooths.

    Their effects were integrated out, so the covariance omits them. They follow the other
    parameters instead: a higher intercept leaves each group a lower effect.
    """
    point, deviations = fit.point, fit.posterior.deviations
    if deviations is None:
        return Linearised(fit, quantities(point)[0], None)
    # At a boundary the standard errors are so large that the usual nudge could cross it.
    nudge = _NUDGE / 10 if at_boundary(fit).any() else _NUDGE
    steps = dict(deviations)
    for name in effect_names(fit.model):
        steps[name] = np.zeros((count_draws(deviations), *point[name].shape[1:]))
    if isinstance(fit.model, Regression) and fit.model.absorbed:  # which need no rows to follow
        steps[ABSORBED], of_effects = fit.model.absorbed.moves(deviations), False
    params: Params = {
        name: np.concatenate([at, at + nudge * steps[name], at - nudge * steps[name]])
        for name, at in point.items()
    }
    if of_effects and isinstance(fit.rows, NoRows):
        warn(
            "Ask this of a fit that has its training rows. The effects of groups and smooths are "
            "taken as known, so standard errors that depend on them are wrong. Their uncertainty "
            f"needs the training rows, and {fit.rows.why}."
        )
    elif of_effects:
        params = fit.with_effects(params, None)
    values = quantities(params)
    up, down = np.split(values[1:], 2)
    return Linearised(fit, values[0], (up - down) / (2 * nudge))


def with_absorbed_error(found: Linearised, quantities: Quantities, most: int) -> Linearised:
    """With what the slopes leave unknown of the absorbed effects, along `most` directions."""
    fit, absorbed = found.fit, found.fit.regression.absorbed
    if absorbed is None or found.deviations is None:
        return found
    most = min(most, max(_MOST_EFFECT_CELLS // absorbed.rank, 100))
    moves = unit_sd(fit.regression, fit.point) * absorbed.deviations(
        most, stream(fit.posterior.seed)
    )
    params = dict(take_draws(fit.point, np.zeros(len(moves), dtype=int)))
    params[ABSORBED] += _NUDGE / 100 * moves
    more = (quantities(params) - found.estimate) / (_NUDGE / 100)
    return Linearised(fit, found.estimate, np.vstack([found.deviations, more]))


def moved_along(
    found: Linearised, quantities: Quantities, name: str, directions: Iterable[np.ndarray]
) -> Linearised:
    """With the error of a further variable, which is 0 plus independent normals times these."""
    assert found.deviations is not None
    deviations = [found.deviations]
    for some in directions:
        copies = take_draws(found.fit.point, np.zeros(2 * len(some), dtype=int))
        values = quantities({**copies, name: _NUDGE * np.concatenate([some, -some])})
        up, down = values.reshape(2, len(some), -1)
        deviations.append((up - down) / (2 * _NUDGE))
    return Linearised(found.fit, found.estimate, np.vstack(deviations))


def conditional_draws(fit: Fit, count: int) -> Params:
    """Copies of a point estimate that differ by what it leaves unknown of the effects."""
    copies = take_draws(fit.point, np.zeros(count, dtype=int))
    if isinstance(fit.rows, NoRows):
        return copies
    return fit.with_effects(copies, stream(fit.posterior.seed))
