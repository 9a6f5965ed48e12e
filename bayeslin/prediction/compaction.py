"""A small copy of a fit, whose few draws predict as all of them did."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from bayeslin.data.design import NoRows
from bayeslin.fit import Fit
from bayeslin.parallel import spans
from bayeslin.posterior import Params, count_draws, take_draws
from bayeslin.prediction.step_curves import baseline_to_keep
from bayeslin.streams import stream

_MOST_CANDIDATES = 8000
_MOST_DIRECTIONS = 400
_BLOCK_COLUMNS = 1000
_PASSES = 3
_SIZE_WEIGHT = 10


def without_rows(fit: Fit, why: str) -> Fit:
    fit = replace(fit, baseline=baseline_to_keep(fit), correction=fit.corrected)
    return replace(fit, rows=NoRows(why), index=None, table=None)


def compact(fit: Fit, count: int) -> Fit:
    posterior = fit.with_log_likelihood().posterior
    if count < posterior.size:
        kept = np.zeros(0, int)  # if no draws are stored, they are exact and made on demand
        if posterior.draws:
            kept = _representatives(posterior.draws, count)
        posterior = replace(
            posterior,
            shape=(1, count),
            draws=take_draws(posterior.draws, kept),
            sample_stats=take_draws(posterior.sample_stats, kept),
            reason=f"{posterior.reason}; compact() kept {count:,} of {posterior.size:,} draws",
        )
    return replace(without_rows(fit, "compact() left them out"), posterior=posterior)


def _representatives(params: Params, count: int) -> np.ndarray:
    """The positions of draws that have nearly the mean and covariance of them all.

    Those two moments settle a prediction's average to second order, where evenly spaced draws
    would leave a Monte Carlo error in both. This is kernel herding, followed by exchanges.
    """
    total = count_draws(params)
    stride = max(total // max(_MOST_CANDIDATES, 4 * count), 1)
    candidates = np.arange(0, total, stride)
    z = _whitened([values[::stride].reshape(len(candidates), -1) for values in params.values()])
    squares, curvature = np.einsum("ij,ij->i", z, z), 0.1 / np.sqrt(z.shape[1] + 1)
    # Too few draws cannot match a large covariance, and the nearest match has only the smallest
    # draws. So the total variance must be matched too.
    sizes = _standardised(squares[:, None]).sum(axis=1) * np.sqrt(_SIZE_WEIGHT * z.shape[1])

    def kernel(at: int) -> np.ndarray:
        products = z @ z[at]
        return products + curvature * products**2 + sizes * sizes[at]

    # Each candidate's kernel with the whole sample is curvature · squares, since z is white.
    cost = (squares + curvature * squares**2 + sizes**2) / 2 - count * curvature * squares
    chosen = np.linspace(0, len(z) - 1, count).astype(int)
    for at in chosen:
        cost += kernel(at)
    for place in np.tile(np.arange(count), _PASSES):
        cost -= kernel(chosen[place])
        allowed = cost.copy()
        allowed[np.delete(chosen, place)] = np.inf
        chosen[place] = allowed.argmin()
        cost += kernel(chosen[place])
    return candidates[np.sort(chosen)]


def _standardised(values: np.ndarray) -> np.ndarray:
    centred = values - values.mean(axis=0)
    sd = centred.std(axis=0)
    return centred[:, sd > 0] / sd[sd > 0]


def _whitened(arrays: list[np.ndarray]) -> np.ndarray:
    """Of all their columns, or of random mixtures if those are many."""
    blocks = (_standardised(a[:, at]) for a in arrays for at in spans(a.shape[1], _BLOCK_COLUMNS))
    if sum(each.shape[1] for each in arrays) <= _MOST_DIRECTIONS:
        standard = np.hstack([*blocks])
    else:
        rng, standard = stream(0), np.zeros((len(arrays[0]), _MOST_DIRECTIONS))
        for block in blocks:
            standard += block @ rng.normal(size=(block.shape[1], _MOST_DIRECTIONS))
    variances, axes = np.linalg.eigh(standard.T @ standard / len(standard))
    kept = variances > 1e-12 * variances.max(initial=0)
    return standard @ (axes[:, kept] / np.sqrt(variances[kept]))
