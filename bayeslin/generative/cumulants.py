"""How much a row's log density varies over the posterior, without drawing any parameter.

In naive Bayes it is a sum of independent terms, each near the log of a gamma variable. Their first
three cumulants have closed forms and add, and one log-gamma variable is fitted to the sum.
"""

from __future__ import annotations

from abc import abstractmethod
from functools import cache, cached_property, lru_cache
from typing import Any

import numpy as np
from scipy import sparse, special

from bayeslin.generative.part import Features
from bayeslin.streams import stream

_SKEWNESS_STEPS = 32  # in each unit; rounding to one moves an interval's end by under 0.01 sd


class IndependentFeatures(Features):
    """Columns whose log density is a sum over the columns."""

    @abstractmethod
    def cell_cumulants(self, values: np.ndarray, columns: np.ndarray, seen: int) -> np.ndarray:
        """(3, classes, values): of each value's log density, up to a term that classes share.

        With `seen=1`, each class's posterior has first been updated with the value.
        """

    @cached_property
    def _cumulants_of_zeros(self) -> list[np.ndarray]:
        columns = np.arange(len(self.positions))
        return [self.cell_cumulants(np.zeros(len(columns)), columns, seen) for seen in (0, 1)]

    def cumulants(self, X: Any, seen: int) -> np.ndarray:
        """(3, classes, rows), with missing values left out."""
        X = sparse.csr_array(X)
        rows = np.repeat(np.arange(X.shape[0]), np.diff(X.indptr))
        zeros = np.ones(X.shape[::-1])
        zeros[X.indices, rows] = 0
        total, known = self._cumulants_of_zeros[seen] @ zeros, ~np.isnan(X.data)
        np.add.at(
            total.T, rows[known], self.cell_cumulants(X.data[known], X.indices[known], seen).T
        )
        return total


def log_gamma_cumulants(shapes: np.ndarray) -> np.ndarray:
    """(3, ...): of the logs of gamma variables."""
    # Wide tables repeat the same few counts, and these functions are slow.
    distinct, back = np.unique(shapes, return_inverse=True)
    found = special.digamma(distinct), special.zeta(2, distinct), -2 * special.zeta(3, distinct)
    return np.array(found)[:, back.reshape(np.shape(shapes))]


@cache
def _shapes_by_skewness() -> tuple[np.ndarray, np.ndarray]:
    shapes = np.geomspace(1e6, 0.05, 400)
    _, variance, third = log_gamma_cumulants(shapes)
    return -third / variance**1.5, shapes


@lru_cache(maxsize=2 * _SKEWNESS_STEPS + 1)
def _standard_quantiles(step: int, count: int) -> np.ndarray:
    """Evenly spread ones of the log-gamma with that skewness, less its mean and over its sd."""
    shape = np.interp(step / _SKEWNESS_STEPS, *_shapes_by_skewness())
    mean, variance, _ = log_gamma_cumulants(np.array(shape))
    logs = np.log(special.gammaincinv(shape, (np.arange(count) + 0.5) / count))
    return (logs - mean) / np.sqrt(variance)


@lru_cache(maxsize=1)
def _shuffles(classes: int, count: int, seed: int) -> np.ndarray:
    rng = stream(seed)
    return np.array([rng.permutation(count) for _ in range(classes)])


def score_draws(
    plain: np.ndarray, updated: np.ndarray, proba: np.ndarray, count: int, seed: int
) -> np.ndarray:
    """(draws, rows, classes), from (3, classes, rows) cumulants and each row's probabilities.

    Given a row, the posterior is a mixture: with each class's probability, that class has seen it.
    Every row has the same noise, so that its draws do not depend on the other rows.
    """
    mean, variance, third = np.stack([plain, updated], axis=1).swapaxes(-1, -2)
    sd = np.sqrt(np.maximum(variance, np.finfo(float).eps))
    steps = np.rint(np.clip(-third / sd**3, 0, 2) * _SKEWNESS_STEPS).astype(int)
    shuffles = _shuffles(proba.shape[1], count, seed)
    stops = np.rint(proba.cumsum(axis=1) * count).astype(int)
    scores = np.empty((*proba.shape, count))
    for row, k in np.ndindex(proba.shape):
        # The draws in which this class is the one that has seen the row lie together.
        own = slice(stops[row, k - 1] if k else 0, stops[row, k])
        for seen, span in enumerate([slice(None), own][: 1 + (own.stop > own.start)]):
            noise = _standard_quantiles(steps[seen, row, k], count).take(shuffles[k, span])
            scores[row, k, span] = mean[seen, row, k] + sd[seen, row, k] * noise
    return np.moveaxis(scores, -1, 0)
