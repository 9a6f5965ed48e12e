"""Draws of a wide linear model that take the room of its rows, and not of its columns."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from bayeslin.data.design import Design
from bayeslin.families.parameters import NOISE
from bayeslin.posterior import Params, count_draws
from bayeslin.terms.fixed import Fixed


@dataclass(frozen=True)
class RowSpaceDraws:
    """A row's prediction needs only its coordinates in the training rows' span, and its
    distance from that span, since the posterior is the same in every direction outside it.

    So `params` has a slope for each coordinate and one for the distance. Its intercept is the
    one at the columns' centre.
    """

    fixed: Fixed
    units: np.ndarray  # of the columns
    basis: np.ndarray  # (columns, coordinates), orthonormal
    params: Params

    def rows(self, rows: Design) -> Design:
        return replace(rows, X=self._reduced(rows.X - self.fixed.centre))

    def _reduced(self, centred: np.ndarray) -> np.ndarray:
        standard = centred / self.units
        return _with_distance(standard @ self.basis, np.vecdot(standard, standard))

    def tabulate(self, labels: np.ndarray) -> np.ndarray:
        fixed, params = self.fixed, self.params
        table = np.empty((len(labels), count_draws(params)))
        is_slope, is_scale = (fixed.first <= labels) & (labels < fixed.width), labels >= fixed.width
        at = labels[is_slope] - fixed.first
        unit_rows = _with_distance(self.basis[at], 1.0) / self.units[at, None]
        table[is_slope] = unit_rows @ params[fixed.coef].T
        if (is_intercept := labels < fixed.first).any():
            shift = self._reduced(fixed.centre[None]) @ params[fixed.coef].T
            table[is_intercept] = params[fixed.intercept] - shift
        assert fixed.shared is not None
        scales = np.vstack([params[NOISE], fixed.shared.tabulate(params).T])
        table[is_scale] = scales[labels[is_scale] - fixed.width]
        return table.T


def _with_distance(coordinates: np.ndarray, squared_length: np.ndarray | float) -> np.ndarray:
    outside = squared_length - np.vecdot(coordinates, coordinates)
    return np.column_stack([coordinates, np.sqrt(np.maximum(outside, 0))])
