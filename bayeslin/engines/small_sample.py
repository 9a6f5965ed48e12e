"""A mixed MLE's standard errors from the restricted variances, with their degrees of freedom."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import scipy

from bayeslin.engines.optimise.mode import Mode, find_mode, inverse_root, point_at
from bayeslin.errors import ConvergenceError
from bayeslin.mixed.restricted import Restricted
from bayeslin.model import Model
from bayeslin.posterior import Point
from bayeslin.protocols import Target
from bayeslin.regression.record import Regression
from bayeslin.regression.restricted import has_variance_components, restricted
from bayeslin.satterthwaite import Satterthwaite

# Standard errors of a log sd, or the like.
_VAGUE = 5  # it is near enough to its edge for a climb to stall there
_AT_EDGE = 50
_ACCURACY = 1e-4  # of a restricted log sd, where its curvature is taken
_MOST_ITERATIONS = 50
_STEP = 1e-3
_UNBOUNDED = (
    "Once the coefficients are allowed for, the data put no bound on the variances, so the "
    "standard errors rest on their ML estimates and may be too small. That happens when few "
    "groups vary in their outcomes. Use method='sample'."
)


def estimate_at(model: Model, target: Target, mode: Mode) -> Point:
    """The mode as a result. An MLE with variance components gets small-sample errors."""
    if isinstance(target, Restricted):
        return _with_errors_at(target, mode, mode)
    if not (
        isinstance(model, Regression)
        and model.prior == "flat"
        and has_variance_components(model)
        and model.encoding.recipe.weight_kind != "sampling"
        and mode.covariance_root is not None
    ):
        return point_at(target, mode)
    adjusted = restricted(model, target, mode.theta)
    peak = _restricted_mode(adjusted, mode)
    point = _with_errors_at(adjusted, mode, peak or mode)
    return point if peak else replace(point, convergence_warnings=(_UNBOUNDED,))


def _restricted_mode(target: Restricted, mle: Mode) -> Mode | None:
    at, spread = target.layout.variances, mle.spread
    vague = at[spread[at] > _VAGUE]
    # The first step borrows the likelihood's curvature. With many groups it is also the last.
    root = mle.root * (spread <= _VAGUE)[:, None]
    with np.errstate(all="ignore"):
        step = np.nan_to_num(root @ (root.T @ target.information.slope(mle.theta)))
    starts = [mle.theta + step / max(1, np.abs(step[at]).max(initial=0))]
    if len(vague):  # an sd whose MLE is zero need not be zero here
        starts.append(starts[0].copy())
        starts[1][vague] = target.start[vague]
    tolerance = _ACCURACY / spread[at].clip(0.01, 1).max(initial=0.01)
    found: list[Mode] = []
    for start in starts:
        try:
            found.append(find_mode(target, tolerance, _MOST_ITERATIONS, start=start))
        except ConvergenceError:
            continue
    return max(found, key=lambda mode: mode.height, default=None)


def _with_errors_at(target: Restricted, mode: Mode, peak: Mode) -> Point:
    """The estimates of `mode`, whose coefficients have the covariance that they have at `peak`."""
    layout, size = target.layout, len(mode.theta)
    located = np.delete(np.arange(size), layout.variances)
    order, count = np.r_[located, layout.variances], len(located)
    # The first directions move the coefficients alone. The others move the variances too.
    root, own = _upper(peak.root[order]), _upper(mode.root[order])
    errors = np.zeros((size - count, size))
    errors[:, layout.variances] = root[count:, count:].T
    errors[:, peak.spread > _AT_EDGE] = 0  # such a variance is taken as known, as in lmerTest

    with np.errstate(all="ignore"):
        information = target.information.matrix(peak.theta)
        if layout.is_exact:  # normal estimates of means are uncorrelated with those of variances
            root[:count] = np.pad(inverse_root(information), ((0, 0), (0, size - count)))
        root[count:] = own[count:]
        columns = np.eye(size, layout.columns)
        if layout.level is not None:
            columns = np.column_stack([columns, layout.level])
        covariance = inverse_root(information)
        to_z = np.linalg.solve(root[:count, :count], columns[located] @ covariance) @ covariance.T
        changes = [-to_z @ _change(target, peak.theta, each) @ to_z.T for each in errors]

    point = point_at(target, replace(mode, covariance_root=root[np.argsort(order)]))
    satterthwaite = Satterthwaite(np.nan_to_num(np.reshape(changes, (len(errors), count, count))))
    return replace(point, satterthwaite=satterthwaite)


def _upper(root: np.ndarray) -> np.ndarray:
    """The upper triangular root of the same covariance."""
    upper = scipy.linalg.rq(root, mode="r", check_finite=False)
    return upper * np.copysign(1, np.diag(upper))


def _change(target: Restricted, theta: np.ndarray, move: np.ndarray) -> np.ndarray:
    """The information's derivative along a move."""
    step, matrix = _STEP / max(np.linalg.norm(move), _STEP), target.information.matrix
    return (matrix(theta + step * move) - matrix(theta - step * move)) / (2 * step)
