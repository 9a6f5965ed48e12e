"""Pareto-smoothed importance sampling (Vehtari et al., 2024) of many rows at once.

ArviZ smooths one row at a time, which takes ten times as long. A test holds the two equal.
"""

from __future__ import annotations

import numpy as np
from scipy.special import softmax

_PRIOR_DRAWS, _PRIOR_SHAPE = 10, 0.5  # the weak prior on Pareto k
_LEAST_TAIL = 5
_FACTORS = 8  # multiplied before a log is taken


def tail_size(draws: int, efficiency: float) -> int:
    size = int(3 * np.sqrt(draws / efficiency)) if draws * efficiency > 225 else draws // 5
    return max(size, _LEAST_TAIL)


def smooth(logs: np.ndarray, size: int) -> np.ndarray:
    """Replace the `size` largest of (rows, draws) log ratios in place, and return each Pareto k.

    Each row's largest must be 0. A tail that is flat or cannot be fitted stays, and gets NaN.
    """
    each = np.arange(len(logs))[:, None]
    largest = np.argpartition(logs, -size - 1, axis=1)[:, -size - 1 :]
    largest = largest[each, logs[each, largest].argsort(axis=1)]
    ordered = logs[each, largest]
    with np.errstate(all="ignore"):
        cutoff, tail = np.exp(ordered[:, :1]), np.exp(ordered[:, 1:])
        shape, scale = _fit_pareto(tail - cutoff)
        exponential = -np.log1p(-(np.arange(size) + 0.5) / size)
        quantiles = cutoff + scale / shape * np.expm1(shape * exponential)
        smoothed = np.minimum(np.log(quantiles), 0)
    fitted = np.isfinite(quantiles).all(axis=1, keepdims=True) & (scale > 0)
    logs[each, largest[:, 1:]] = np.where(fitted, smoothed, ordered[:, 1:])
    return np.where(fitted, shape, np.nan)[:, 0]


def _fit_pareto(excess: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The shape and scale of each sorted row, as columns, by Zhang and Stephens (2009)."""
    size = excess.shape[1]
    points = 30 + int(np.sqrt(size))
    quartile = excess[:, [int(size / 4 - 0.5)]]
    quartile = np.where(quartile > excess[:, :1], quartile, np.nan)
    grid = 1 / excess[:, -1:] + (1 - np.sqrt(points / (np.arange(points) + 0.5))) / (3 * quartile)
    # The mean of log(1 - grid·excess), where the logs would be most of the work.
    padded = np.pad(excess, [(0, 0), (0, -size % _FACTORS)])
    terms = np.stack([np.ones_like(padded), padded], 2) @ np.stack([np.ones_like(grid), -grid], 1)
    products = terms.reshape(len(excess), _FACTORS, -1, points).prod(axis=1)
    shapes = np.log(products).sum(axis=1) / size
    weights = softmax(size * (np.log(-grid / shapes) - shapes - 1), axis=1)
    rate = (weights * grid).sum(axis=1, keepdims=True)
    shape = np.log1p(-rate * excess).mean(axis=1, keepdims=True)
    return (size * shape + _PRIOR_DRAWS * _PRIOR_SHAPE) / (size + _PRIOR_DRAWS), -shape / rate
