"""A survey's averages vary with the predictors that it happened to sample, as well as with y.

Each row's part in that error is its weighted distance from the average (Graubard and Korn, 1999).
The same row moves the estimates, so the two errors are correlated.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from operator import add

import numpy as np

from bayeslin.analysis.counterfactual import Population
from bayeslin.analysis.derived import Linearised, Sampled
from bayeslin.data.design import Design
from bayeslin.fit import Fit
from bayeslin.limits import require_memory
from bayeslin.parallel import spans
from bayeslin.regression.record import Regression
from bayeslin.regression.sandwich import scores_along_spread
from bayeslin.streams import stream

_NUDGE = 0.01  # standard errors
_BLOCK_ROWS = 4096


def with_sampling(
    fit: Fit,
    found: Sampled | Linearised,
    report: Callable[[np.ndarray], np.ndarray],
    values: np.ndarray,
    population: Population,
    subsets: Sequence[np.ndarray],
) -> Sampled | Linearised:
    """`found` took the rows as fixed. `values` is (scenarios, outputs, rows), at the estimates."""
    assert isinstance(fit.model, Regression)
    assert population.sampled is not None
    survey, (noise, scores) = fit.rows.in_memory(), scores_along_spread(fit.model, fit.posterior)
    total, size, directions = len(survey), values[..., 0].size, noise.shape[1]
    count = directions + size * len(subsets)
    require_memory(
        4 * count**2, "The sampling error of these averages", "Ask for fewer levels at a time."
    )
    averages = np.empty((size, len(subsets)))
    shared = np.empty((directions, size, len(subsets)))
    squares = np.zeros((size, len(subsets), size, len(subsets)))
    for at, rows in enumerate(subsets):
        own, weights = values.reshape(size, -1)[:, rows], population.weights[rows]
        averages[:, at] = own @ weights / weights.sum()
        parts = (own - averages[:, [at]]) * weights / weights.sum() * np.sqrt(total / (total - 1))
        sampled, blocks = population.sampled[rows], spans(len(rows), _BLOCK_ROWS)
        shared[..., at] = sum(scores(survey[sampled[span]]) @ parts[:, span].T for span in blocks)
        squares[:, at, :, at] = parts @ parts.T
    # The error along each direction of the estimates' own, and then a root of what is left.
    shared = _bread(survey, scores) @ shared.reshape(directions, averages.size)
    variances, axes = np.linalg.eigh(squares.reshape(averages.size, -1) - shared.T @ shared)
    steps = _NUDGE * np.vstack([shared, (axes * np.sqrt(variances.clip(0))).T])
    up, down = (
        report((averages.ravel() + sign * steps).reshape(count, *values.shape[:2], -1))
        for sign in (1, -1)
    )
    along, apart = np.split((up - down).reshape(count, -1) / (2 * _NUDGE), [directions])
    if isinstance(found, Linearised):
        assert found.deviations is not None
        return replace(found, deviations=np.vstack([found.deviations + along, apart]))
    used = np.linspace(0, len(noise) - 1, len(found.values)).astype(int)
    fresh = stream([fit.posterior.seed, 6]).standard_normal((len(used), len(apart)))
    return replace(
        found, values=found.values + noise[used] @ along + (fresh - fresh.mean(0)) @ apart
    )


def _bread(survey: Design, scores: Callable[[Design], np.ndarray]) -> np.ndarray:
    """From the sum of the scores to the error of the estimates, which has unit variance."""

    def squares(block: Design) -> np.ndarray:
        found = scores(block)
        return found @ found.T

    variances, axes = np.linalg.eigh(survey.reduce(squares, add))
    kept = variances > 1e-10 * variances.max(initial=0)
    return axes[:, kept] / np.sqrt(variances[kept]) @ axes[:, kept].T
