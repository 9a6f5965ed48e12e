"""A unit's leverage through absorbed effects, which are refitted too when it is left out.

With P the effects' part of the hat matrix, a unit's score and curvature are Xᵀ(I - P)⁺e and
Xᵀ(I - P)⁺X over its own rows, where the effects' fit has been taken out of X. So the rows are
multiplied by a root of (I - P)⁺, and the steps are then those of a model with dummies. Effects that
lie within one unit leave with it, and change nothing.
"""

from __future__ import annotations

from functools import cached_property

import numpy as np
import pandas as pd

from bayeslin.data.design import Design
from bayeslin.linalg.factors import FactorSystem
from bayeslin.regression.jackknife.scores import RowScores, positive_root
from bayeslin.regression.jackknife.steps import sums_by
from bayeslin.regression.standardised import Standardised

_NEGLIGIBLE_SHARE = 1e-3  # of a level's weight, in any one cluster
_WHOLE = 1 - 1e-9  # a share
_HEAVY = 0.2  # a cluster with more leverage than this has the effects refitted exactly
_MOST_REFITS = 20
_TRACE = 1e-10  # of their weight, which rows keep when left out so that every effect has some


class EffectLeverage:
    """For `profiled` training rows."""

    def __init__(self, vector: Standardised, theta: np.ndarray, rows: Design) -> None:
        assert vector.model.absorbed is not None
        self.vector, self.theta, self.rows = vector, theta, rows
        self.absorbed = vector.model.absorbed
        self.factors, self.weights = self.absorbed.factors, self.absorbed.weights

    def of_rows(self, found: RowScores, is_sample: bool) -> RowScores:
        """Unless they are a sample's, weights repeat rows, and one copy is left out."""
        system, codes = self.absorbed.system, self.factors.codes
        weights = self.weights / (1 if is_sample else np.maximum(self.rows.frequencies, 1))
        if system.is_factorised:
            left = 1 - weights * system.variances(codes)
        else:
            left = np.prod([1 - weights / np.bincount(c, self.weights)[c] for c in codes], axis=0)
        gain = 1 / np.where(left > 1 - _WHOLE, left, np.inf)
        scores = found.scores.copy()
        scores[:, : self.vector.split] *= gain[:, None]
        return RowScores(scores, found.roots * np.sqrt(gain)[:, None, None])

    def of_clusters(self, found: RowScores, clusters: np.ndarray, white: np.ndarray) -> RowScores:
        """`found` is weighted, and `white` whitens its information.

        The factors are taken one at a time, which is exact for one factor or a balanced panel.
        """
        heaviest, weights = np.bincount(clusters, self.weights).max(), self.weights
        crossing = [
            codes
            for codes in self.factors.codes
            if heaviest > _NEGLIGIBLE_SHARE * np.bincount(codes, weights).min()
            and not _is_nested(codes, clusters)
        ]
        if not crossing:
            return found
        both = plain = np.column_stack([found.roots[:, 0], self._residuals])
        for codes in crossing:
            both = self._stretched(both, codes, clusters)
        roots, scores = both[:, :-1], both[:, :-1] * both[:, -1:]
        if len(self.factors.codes) > 1:
            leverages = np.bincount(clusters, ((roots @ white.T) ** 2).sum(axis=1))
            for cluster in np.argsort(-leverages)[: min((leverages > _HEAVY).sum(), _MOST_REFITS)]:
                at = np.flatnonzero(clusters == cluster)
                products = self._exact_products(plain, at)
                scores[at], roots[at] = products[-1, :-1] / len(at), 0
                root = positive_root(white @ products[:-1, :-1] @ white.T)[::-1][: len(at)]
                roots[at[: len(root)]] = np.linalg.solve(white, root.T).T
        return RowScores(np.hstack([scores, found.scores[:, self.vector.split :]]), roots[:, None])

    @cached_property
    def _residuals(self) -> np.ndarray:
        """Each row's weighted slope, over the root of its weighted curvature."""
        model, rows = self.vector.model, self.rows
        at = rows.response, *model.arguments(self.vector.constrain(self.theta[None]), rows)
        curvature = model.family.curvature(*at)[0].clip(1e-300)
        return model.family.slope(*at)[0] * np.sqrt(rows.frequencies / curvature)

    def _stretched(
        self, columns: np.ndarray, codes: np.ndarray, clusters: np.ndarray
    ) -> np.ndarray:
        """Along the mean of each level's rows in each cluster, by the share that they take away."""
        cells = pd.factorize(codes * (clusters.max() + 1) + clusters)[0]
        totals = np.bincount(cells, self.weights)
        shares = totals[cells] / np.bincount(codes, self.weights)[codes]
        gains = np.where(shares < _WHOLE, 1 - shares, 1) ** -0.5 - 1
        axis = np.sqrt(self.weights / totals[cells])[:, None]
        return columns + gains[:, None] * axis * sums_by(cells, axis * columns, len(totals))[cells]

    def _exact_products(self, columns: np.ndarray, at: np.ndarray) -> np.ndarray:
        """Cᵀ(I - P)⁺C over these rows, by Woodbury's identity."""
        weights, own = self.weights.copy(), np.zeros(len(self.weights))
        own[at], weights[at] = np.sqrt(weights[at]), _TRACE * weights[at]
        without = FactorSystem(self.factors, weights)
        sums = np.array([self.factors.sums(own * column) for column in columns.T])
        solved = np.array([without.solve(each, 1e-9) for each in sums])
        return columns[at].T @ columns[at] + sums @ solved.T


def _is_nested(codes: np.ndarray, clusters: np.ndarray) -> bool:
    homes = np.empty(codes.max() + 1, clusters.dtype)
    homes[codes] = clusters
    return bool((homes[codes] == clusters).all())
