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
from bayeslin.regression.jackknife.spread import t_widening
from bayeslin.regression.jackknife.steps import about_strata, stratum_factors, sums_by
from bayeslin.regression.jackknife.units import ways_of
from bayeslin.regression.unconstrained import Unconstrained
from bayeslin.streams import stream

_NUDGE = 0.01  # standard errors


def with_sampling(
    fit: Fit,
    found: Sampled | Linearised,
    report: Callable[[np.ndarray], np.ndarray],
    values: np.ndarray,
    population: Population,
    subsets: Sequence[np.ndarray],
) -> Sampled | Linearised:
    """`found` took the rows as fixed. `values` is (scenarios, outputs, rows), at the estimates."""
    assert population.sampled is not None
    total, size = len(fit.rows.in_memory()), values[..., 0].size
    require_memory(
        4 * (total + size * len(subsets)) * (size * len(subsets) + fit.model.draw_size),
        "The sampling error of these averages",
        "Ask for fewer levels at a time.",
    )
    averages, parts = np.empty((size, len(subsets))), np.zeros((total, size, len(subsets)))
    for at, rows in enumerate(subsets):
        own, weights = values.reshape(size, -1)[:, rows], population.weights[rows]
        averages[:, at] = own @ weights / weights.sum()
        away = (own - averages[:, [at]]) * weights / weights.sum()
        parts[population.sampled[rows], :, at] = away.T
    noise, scores = _along_spread(fit)
    directions, count = noise.shape[1], noise.shape[1] + averages.size
    units = _by_unit(fit, np.hstack([scores, parts.reshape(total, -1)]))
    scores, parts = np.hsplit(units, [directions])
    # The error along each direction of the estimates' own, and then a root of what is left.
    shared = _inverse_root(scores.T @ scores) @ scores.T @ parts
    variances, axes = np.linalg.eigh(parts.T @ parts - shared.T @ shared)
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
    known = fit.posterior.satterthwaite
    error = noise[used] @ along + (fresh - fresh.mean(0)) @ apart
    return replace(found, values=found.values + error * (t_widening(known.most) if known else 1))


def _along_spread(fit: Fit) -> tuple[np.ndarray, np.ndarray]:
    """In coordinates where the fit's covariance is the identity: its draws, and the rows' weighted
    scores, as (rows, directions). A point's directions are its `deviations`."""
    model, posterior, rows = fit.regression, fit.posterior, fit.rows.in_memory()
    space = Unconstrained(model, posterior.draws)
    with np.errstate(divide="ignore", invalid="ignore"):
        vectors = space.of(posterior.draws)
        centre = vectors.mean(axis=0)
        if posterior.deviations is None:
            noise, root = _whitened(vectors - centre)
        else:
            root = space.of_moves(posterior.deviations, posterior.draws)
            noise = np.zeros((1, len(root)))
    if not (np.isfinite(root).all() and root.any()):  # an exact fit
        return noise, np.zeros((len(rows), len(root)))
    moved = space.params(centre + _NUDGE * np.vstack([root, -root]))

    def scores(block: Design) -> list[np.ndarray]:
        up, down = np.split(model.log_likelihood({**fit.point, **moved}, block), 2)
        return [((up - down) / (2 * _NUDGE) * block.frequencies).T]

    return noise, np.vstack(rows.reduce(scores, add))


def _whitened(centred: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Uncorrelated standard noise and a root, whose product is `centred`."""
    sd, count = centred.std(axis=0), len(centred)
    noise, singular, directions = np.linalg.svd(centred / np.where(sd, sd, 1), full_matrices=False)
    kept = singular > 1e-9 * singular[0]  # a softmax's classes sum to zero
    root = singular[kept, None] * directions[kept] * sd
    return noise[:, kept] * np.sqrt(count), root / np.sqrt(count)


def _by_unit(fit: Fit, by_row: np.ndarray) -> np.ndarray:
    """Sums over the survey's clusters, about their strata's means, whose squares are a variance."""
    rows, errors = fit.rows.in_memory(), fit.model.encoding.recipe.jackknife
    strata = np.zeros(len(rows), dtype=int)
    if errors.strata is not None and rows.clusters is not None:
        strata = np.unique_inverse(rows.clusters[:, -1])[1]
    ways = [np.unique(keys(rows), return_index=True, return_inverse=True)[1:]
            for keys in ways_of(errors, rows)[:2]]  # fmt: skip
    units = [(strata[first], sums_by(codes, by_row, len(first))) for first, codes in ways]
    return np.vstack(
        [
            about_strata(sums, of) * stratum_factors(of)[:, None]
            for of, sums in units or [(strata, by_row)]
        ]
    )


def _inverse_root(squares: np.ndarray) -> np.ndarray:
    variances, axes = np.linalg.eigh(squares)
    kept = variances > 1e-10 * variances.max(initial=0)
    return axes[:, kept] / np.sqrt(variances[kept]) @ axes[:, kept].T
