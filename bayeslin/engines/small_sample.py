"""A mixed MLE's standard errors from the restricted variances, with their degrees of freedom.

With a normal response they are REML's, as in lmerTest. Otherwise they maximise the likelihood less
½ log det(XᵀV⁻¹X), which is Cox and Reid's adjustment. A restricted sd of zero stays there, and the
degrees of freedom are taken where it peaks under a prior proportional to it. At zero, lmerTest
counts the rows as independent. With eight groups of very unequal size, that can reject a true null
over twice as often as it should. Ours errs towards wide intervals there.
"""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

import numpy as np
import scipy

from bayeslin.engines.optimise.mode import Mode, find_mode, inverse_root, point_at, sharpened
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
_WAYS_BACK = 0, 0.5, 0.7, 0.85, 1, 1.15  # from an edge towards the usual start
_MOST_ITERATIONS = 50
_STEP = 1e-3
_UNBOUNDED = (
    "Use method='sample'. Once the coefficients are allowed for, the data put no bound on the "
    "variances, so the standard errors rest on their ML estimates and may be too small. That "
    "happens when few groups vary in their outcomes."
)
_WALK = (
    "Use method='sample', which averages over the correlation. Once the coefficients are allowed "
    "for, the data cannot tell the series from a random walk, which has no level to return to. "
    "The standard errors are a walk's, and the intercept's has no bound."
)


def estimate_at(model: Model, target: Target, mode: Mode) -> Point:
    """The mode as a result. An MLE with variance components gets small-sample errors."""
    if isinstance(target, Restricted):
        return _with_errors_at(target, mode, mode)
    if not (
        isinstance(model, Regression)
        and model.prior == "flat"
        and has_variance_components(model)
        and (model.main.width or model.constants.level)
        and model.encoding.recipe.jackknife.kind == "model"
        and mode.covariance_root is not None
    ):
        return point_at(target, sharpened(target, mode))
    adjusted = restricted(model, target, mode.theta)
    peak = _restricted_mode(adjusted, mode)
    point = _with_errors_at(adjusted, mode, peak or mode)
    if peak and _is_walk(model, mode, peak):
        return replace(point, convergence_warnings=(_WALK,))
    return point if peak else replace(point, convergence_warnings=(_UNBOUNDED,))


def _is_walk(model: Regression, mle: Mode, peak: Mode) -> bool:
    """Whether only the restricted likelihood takes a series' correlation up to its edge."""
    effects, first = model.effects, len(mle.theta) - model.effects.free_size
    pairs = zip(effects.terms, effects.free_spans, strict=True)
    at = [first + span.stop - 1 for term, span in pairs if term.schema.timing and term.is_linked]
    is_lost = (peak.spread[at] > _VAGUE) & (mle.spread[at] < _VAGUE)
    return bool((is_lost & (peak.theta[at] > np.maximum(mle.theta[at], _VAGUE / 2))).any())


def _restricted_mode(target: Restricted, mle: Mode) -> Mode | None:
    at, spread = target.layout.variances, mle.spread
    vague = at[spread[at] > _VAGUE]
    # The first step borrows the likelihood's curvature. With many groups it is also the last.
    root = mle.root * (spread <= _VAGUE)[:, None]
    with np.errstate(all="ignore"):
        step = np.nan_to_num(root @ (root.T @ target.information.slope(mle.theta)))
        start = mle.theta + step / max(1, np.abs(step[at]).max(initial=0))
        if len(vague):  # an sd whose MLE is zero need not be zero here
            starts = np.tile(start, (len(_WAYS_BACK), 1))
            starts[:, vague] += np.outer(_WAYS_BACK, (target.start - start)[vague])
            start = starts[target.log_density(starts).argmax()]
    tolerance = _ACCURACY / spread[at].clip(0.01, 1).max(initial=0.01)
    try:
        return find_mode(target, tolerance, _MOST_ITERATIONS, start=start)
    except ConvergenceError:
        return None


def _with_errors_at(target: Restricted, mode: Mode, peak: Mode) -> Point:
    """The estimates of `mode`, whose coefficients have the covariance that they have at `peak`."""
    layout, size = target.layout, len(mode.theta)
    located = np.delete(np.arange(size), layout.variances)
    order, count = np.r_[located, layout.variances], len(located)
    # The first directions move the coefficients alone. The others move the variances too.
    root = _upper(peak.root[order])
    root[count:] = _upper(mode.root[order])[count:]
    with np.errstate(all="ignore"):
        given = inverse_root(target.information.matrix(peak.theta))
        if layout.is_exact:  # normal estimates of means are uncorrelated with those of variances
            root[:count] = np.pad(given, ((0, 0), (0, size - count)))
        columns = np.eye(size, layout.columns)
        if layout.level is not None:
            columns = np.column_stack([columns, layout.level])
        turn = np.linalg.solve(root[:count, :count], columns[located] @ given)
        changes = turn @ _changes(target, _off_zero(target, peak), given) @ turn.T
    point = point_at(target, replace(mode, covariance_root=root[np.argsort(order)]))
    return replace(point, satterthwaite=Satterthwaite(np.nan_to_num(changes)))


def _off_zero(target: Restricted, peak: Mode) -> Mode:
    """Where to take the degrees of freedom.

    At an sd of zero they would be those of independent rows, as if the sd were known. So such an
    sd gets the boundary-avoiding prior of Chung and others (2013), which is proportional to it.
    """
    sds = target.layout.log_sds
    if not len(vanished := sds[peak.spread[sds] > _AT_EDGE]):
        return peak
    start, tilt = peak.theta.copy(), np.isin(np.arange(len(peak.theta)), vanished)
    vague = peak.spread > _AT_EDGE
    start[vague] = target.start[vague]
    # A series near a random walk has a vague sd too, but a huge one, which that prior never stops.
    if (peak.theta[vanished] < start[vanished]).any():
        with suppress(ConvergenceError):
            lifted = find_mode(target.tilted(tilt), _ACCURACY, _MOST_ITERATIONS, start=start)
            if (lifted.spread[vanished] < _VAGUE).all():
                return lifted
    # Only an sd that rests on one degree of freedom is outweighed by that prior.
    root = peak.root.copy()
    root[vanished] *= np.sqrt(0.5) / peak.spread[vanished, None]
    return replace(peak, theta=start, covariance_root=root)


def _changes(target: Restricted, peak: Mode, given: np.ndarray) -> np.ndarray:
    """The relative change in the coefficients' covariance with one sd of each variance's error.

    It is along the axes of `given`, a root of that covariance at `peak` or near it.
    """
    at, along = target.layout.variances, target.information.along
    errors = np.zeros((len(at), len(peak.theta)))
    errors[:, at] = np.linalg.qr(peak.root[at].T, mode="r")
    errors[:, peak.spread > _AT_EDGE] = 0  # as a correlation of 1 is; it is taken as known
    values, axes = np.linalg.eigh(np.nan_to_num(along(peak.theta, given)))
    whitening = given @ (axes / np.sqrt(values)) @ axes.T
    changes = np.zeros((len(at), *given.shape))
    for change, error in zip(changes, errors, strict=True):
        step = _STEP / max(np.linalg.norm(error), _STEP)
        below, above = (along(peak.theta + sign * step * error, whitening) for sign in (-1, 1))
        change[:] = (below - above) / (2 * step)
    return changes


def _upper(root: np.ndarray) -> np.ndarray:
    """The upper triangular root of the same covariance."""
    upper = scipy.linalg.rq(root, mode="r", check_finite=False)
    return upper * np.copysign(1, np.diag(upper))
