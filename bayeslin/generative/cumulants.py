"""How much a row's log density varies over the posterior, without drawing any parameter.

In naive Bayes it is a sum of independent terms, each near the log of a gamma variable. Their first
three cumulants have closed forms and add, and one log-gamma variable is fitted to the sum.
"""

from __future__ import annotations

from abc import abstractmethod
from functools import cache, cached_property
from typing import Any

import numpy as np
from scipy import sparse, special

from bayeslin.generative.part import Features
from bayeslin.streams import stream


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
    return special.polygamma(np.arange(3)[:, None], distinct)[:, back.reshape(np.shape(shapes))]


@cache
def _shapes_by_skewness() -> tuple[np.ndarray, np.ndarray]:
    shapes = np.geomspace(1e8, 0.05, 400)
    _, variance, third = log_gamma_cumulants(shapes)
    return -third / variance**1.5, shapes


def score_draws(
    plain: np.ndarray, updated: np.ndarray, proba: np.ndarray, count: int, seed: int
) -> np.ndarray:
    """(draws, rows, classes), from (3, classes, rows) cumulants and each row's probabilities.

    Given a row, the posterior is a mixture: with each class's probability, that class has seen it.
    Every row starts from the same seed, so that its draws do not depend on the other rows.
    """
    mean, variance, third = np.stack([plain, updated], axis=1).swapaxes(-1, -2)
    sd = np.sqrt(np.maximum(variance, np.finfo(float).eps))
    shapes = np.interp(-third / sd**3, *_shapes_by_skewness())
    centre, spread, _ = log_gamma_cumulants(shapes)
    slope = sd / np.sqrt(spread)
    coefficients = np.array([shapes, slope, mean - slope * centre])
    marks, classes = (np.arange(count) + 0.5) / count, np.arange(proba.shape[1])
    scores = np.empty((count, *proba.shape))
    for row, shares in enumerate(proba):
        seen = np.searchsorted(shares[:-1].cumsum(), marks)[:, None] == classes
        shape, slope, shift = coefficients[:, seen.astype(int), row, classes]
        scores[:, row] = shift + slope * np.log(stream(seed).standard_gamma(shape))
    return scores
