"""A target whose priors bound some parameters, in coordinates that have no bounds again."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

import numpy as np
import scipy
from scipy.special import expit, log_expit, logit

from bayeslin.model import Model
from bayeslin.posterior import Params
from bayeslin.priors import ranges_of
from bayeslin.protocols import Expansion, Target

_FAR = 30.0  # along a log or a logit, further than any estimate


def within_bounds(target: Target, model: Model, *, jacobian: bool) -> Target:
    """The target itself, if its own transforms already keep to the priors' ranges."""
    if model.prior == "flat":
        return target
    size = len(target.start)
    bounds, labels = {}, {}
    for at in range(size - target.transformed_count, size):
        table = partial(_table_along, target, model, at)
        first, last = table(-_FAR), table(_FAR)
        for position in np.flatnonzero((first != last) & ~model.coefficient_rows).tolist():
            ends = ranges_of(model.priors, [model.labels[position]])[:, 0]
            if (crossed := (first[position] < ends) & (ends < last[position])).any():
                labels[at] = model.labels[position]
                bounds[at] = [
                    _crossing(table, position, end) if is_crossed else side * np.inf
                    for end, is_crossed, side in zip(ends, crossed, (-1, 1), strict=True)
                ]
    return Bounded(target, bounds, labels, jacobian) if bounds else target


def _table_along(target: Target, model: Model, at: int, value: float) -> np.ndarray:
    """The value of each label, with one coordinate set. What was integrated out is 0."""
    theta = target.start.copy()
    theta[at] = value
    blank = {
        name: np.zeros((1, *(len(model.coords[dim]) for dim in dims)))
        for name, dims in model.dims.items()
    }
    with np.errstate(all="ignore"):
        return model.tabulate({**blank, **target.constrain(theta[None])})[0]


def _crossing(table: partial[np.ndarray], position: int, end: float) -> float:
    return scipy.optimize.brentq(lambda x: table(x)[position] - end, -_FAR, _FAR, xtol=1e-14)


class Bounded(Target):
    """Each coordinate in `bounds` goes through a logistic curve, or with one bound a softplus."""

    def __init__(
        self,
        inner: Target,
        bounds: Mapping[int, list[float]],
        labels: Mapping[int, str],
        jacobian: bool,
    ) -> None:
        self.labels = labels
        self.inner, self.at, self.jacobian = inner, list(bounds), jacobian
        self.lower, self.upper = np.array(list(bounds.values())).T
        self.is_closed = np.isfinite(self.upper - self.lower)
        self.sign = np.where(np.isfinite(self.lower), 1.0, -1.0)  # which way leaves the bound
        self.bound = np.where(self.sign > 0, self.lower, self.upper)
        self.width = np.where(self.is_closed, self.upper - self.lower, 1.0)
        self.start = self._near(inner.start[None])[0]
        inner.start = self.inner_thetas(self.start[None])[0]  # where it measures its resolution
        self.edge_meanings, self.why_slow = inner.edge_meanings, inner.why_slow
        self.l1_penalty, self.modes_meaning = inner.l1_penalty, inner.modes_meaning
        self.transformed_count, self.resolution = inner.transformed_count, inner.resolution
        self.why_no_convergence, self.error_scale = inner.why_no_convergence, inner.error_scale

    def inner_thetas(self, thetas: np.ndarray) -> np.ndarray:
        free, inner = thetas[:, self.at], thetas.copy()
        gap = np.where(self.is_closed, expit(free), np.logaddexp(0, free))
        inner[:, self.at] = self.bound + self.sign * self.width * gap
        return inner

    def _near(self, inner: np.ndarray) -> np.ndarray:
        """The inverse of `inner_thetas`, but for points that are near a bound or beyond it."""
        gap = np.maximum(self.sign * (inner[:, self.at] - self.bound) / self.width, 0.1)
        thetas = inner.copy()
        thetas[:, self.at] = np.where(self.is_closed, logit(gap.clip(0, 0.9)), gap)
        return thetas

    def _log_jacobian(self, thetas: np.ndarray) -> np.ndarray:
        free = thetas[:, self.at]
        return (log_expit(free) + self.is_closed * log_expit(-free)).sum(axis=1) * self.jacobian

    def log_density(self, thetas: np.ndarray) -> np.ndarray:
        return self.inner.log_density(self.inner_thetas(thetas)) + self._log_jacobian(thetas)

    def _differences(self, function: Callable, thetas: np.ndarray, step: float) -> np.ndarray:
        """Along the bounded coordinates, where the inner target's own would cross a bound."""
        moves = step * np.eye(thetas.shape[1])[self.at]
        changes = [function(thetas + move) - function(thetas - move) for move in moves]
        return np.stack(changes, axis=1) / (2 * step)

    def gradient(self, thetas: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            gradient = self.inner.gradient(self.inner_thetas(thetas))
        gradient[:, self.at] = self._differences(self.log_density, thetas, 1e-4)
        return gradient

    def expand(self, theta: np.ndarray) -> Expansion:
        thetas = theta[None]
        near = self.inner.expand(self.inner_thetas(thetas)[0])
        near.gradient[self.at] = self.gradient(thetas)[0, self.at]
        rows = -self._differences(self.gradient, thetas, 1e-2)[0]
        if near.precision is not None:
            near.precision[self.at], near.precision[:, self.at] = rows, rows.T
        elif near.diagonal is not None:
            near.diagonal[self.at] = np.abs(rows[:, self.at].diagonal())
        return replace(near, value=near.value + self._log_jacobian(thetas)[0])

    def constrain(self, thetas: np.ndarray) -> Params:
        return self.inner.constrain(self.inner_thetas(thetas))

    def other_starts(self, mode: np.ndarray) -> np.ndarray:
        return self._near(self.inner.other_starts(self.inner_thetas(mode[None])[0]))
