"""The ridge estimate at the scales of highest marginal likelihood, and its uncertainty."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import scipy

from bayeslin.data.design import Rows
from bayeslin.families.parameters import NOISE
from bayeslin.posterior import Params, Point

if TYPE_CHECKING:
    from bayeslin.regression.shrinkage.ridge import Ridge

_LEVEL = 1e-4  # a fall in the log density that shows no peak
_STEP = 1e-3  # of differences in the scales' logs
_WIDEST_COVARIANCE = 2000  # more slopes have standard errors alone


def mode(ridge: Ridge, rows: Rows) -> Point:
    grid = ridge.narrowed_grid(posterior=False)
    row, column = np.unravel_index(grid.values.argmax(), grid.values.shape)

    def loss(at: np.ndarray) -> float:
        sizes = ridge.best_sizes(at[:1]) + at[1]
        return -ridge.log_density(at[:1], sizes[None], False).item()

    start = [grid.ratios[row], grid.sizes[row, column] - ridge.best_sizes(grid.ratios)[row]]
    bounds = [grid.ratios[[0, -1]], (None, None)]
    options = {"xatol": 1e-7, "fatol": 1e-9}
    best = scipy.optimize.minimize(
        loss, start, method="Nelder-Mead", bounds=bounds, options=options
    )
    warnings = tuple(
        f"The estimate of {name} is at the edge of its range, zero, although the data may "
        "allow larger values. Use method='sample'."
        for name, edge in zip(("'sd(coef)'", "'sigma'"), ridge.ratio_ends, strict=True)
        if loss(np.array([edge, best.x[1]])) < best.fun + _LEVEL
    )
    logs = np.r_[best.x[0], ridge.best_sizes(best.x[:1]) + best.x[1]]
    values, information = _given(ridge, logs[None]), _information(ridge, logs)
    # The sandwich that sampling weights need does not allow for learnt scales.
    if warnings or ridge.is_survey or not np.linalg.eigvalsh(information)[0] > 0:
        return Point(values, convergence_warnings=warnings)
    return _with_uncertainty(ridge, values, logs, information)


def _given(ridge: Ridge, logs: np.ndarray) -> Params:
    """The mode given each row of log(τ/σ) and log σ."""
    ratios, sigma = logs[:, 0], np.exp(logs[:, 1])
    return ridge.reported(ridge.spanned_means(ratios), sigma, sigma * np.exp(ratios))


def _information(ridge: Ridge, logs: np.ndarray) -> np.ndarray:
    """Of those two logs, by central differences."""
    ratios, sizes = logs[:, None] + _STEP * np.arange(-1, 2)
    near = ridge.log_density(ratios, np.tile(sizes, (3, 1)), False)
    first, second = np.array([-0.5, 0, 0.5]), np.array([1, -2, 1])
    across = first @ near @ first
    return -np.array([[second @ near[:, 1], across], [across, second @ near[1]]]) / _STEP**2


def _with_uncertainty(
    ridge: Ridge, values: Params, logs: np.ndarray, information: np.ndarray
) -> Point:
    """The normal posterior given the scales, plus what their own errors pass on to the mode."""
    fixed, units, basis = ridge.centred.fixed, ridge.shared.units, ridge.basis
    sigma, sd = values[NOISE], np.exp(logs.sum())
    steps = np.linalg.inv(np.linalg.cholesky(information))
    up, down = (_given(ridge, logs + sign * _STEP * np.eye(2)) for sign in (1, -1))
    parts = [{name: steps @ (up[name] - down[name]) / (2 * _STEP) for name in values}]
    if fixed.first:
        parts.append({fixed.intercept: ridge.centred.level_precision(sigma) ** -0.5})

    def of_slopes(standard: np.ndarray) -> dict[str, np.ndarray]:
        slopes = standard / units
        return {fixed.coef: slopes, fixed.intercept: -slopes @ fixed.centre}

    parts.append(of_slopes((basis * sigma * np.sqrt(ridge.spanned_variances(logs[:1]))).T))
    if ridge.space is None:
        return Point(values, deviations=_stacked(parts, values))
    # Directions that no row spans keep the prior's spread.
    if len(basis) <= _WIDEST_COVARIANCE:
        parts.append(of_slopes(sd * (np.eye(len(basis)) - basis @ basis.T)))
        return Point(values, deviations=_stacked(parts, values))
    centre = fixed.centre / units
    outside = np.sqrt(np.maximum(1 - np.vecdot(basis, basis), 0)) / units
    of_centre = np.linalg.norm(centre - basis @ (centre @ basis), keepdims=True)
    parts.append({fixed.coef: sd * outside[None], fixed.intercept: sd * of_centre})
    moves = _stacked(parts, values)
    return Point(values, errors={k: np.linalg.norm(moves[k], axis=0)[None] for k in moves})


def _stacked(parts: list[dict[str, np.ndarray]], values: Params) -> Params:
    """The directions of all the parts. A parameter that a part lacks stays still along them."""
    counts = [len(next(iter(part.values()))) for part in parts]
    return {
        name: np.concatenate(
            [
                part.get(name, np.zeros((count, *value.shape[1:])))
                for part, count in zip(parts, counts, strict=True)
            ]
        )
        for name, value in values.items()
    }
