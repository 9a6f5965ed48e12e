"""The quantiles of errors near each prediction.

Nearness is in the predictions' ranks, so their scale does not matter. Each local estimate is shrunk
towards that of all the rows, by the share of its variation that chance would explain.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from bayeslin.analysis.left_out import cells, ranks
from bayeslin.calibration import LEVELS, MIDDLE

_KNOTS = np.linspace(0, 1, 41).clip(0.002, 0.998)
# Half-widths of the windows, as shares of 1,000 rows: for the errors' mean and size, for the shape
# of what is left, and for rates, which are not smoothed otherwise.
_TREND, _SHAPE, _RATE = 0.25, 0.3, 0.12
_CLIPPED = 0.005  # of the errors at each end, while their mean and size are found


@dataclass(frozen=True)
class Neighbours:
    """Rows, by their predictions."""

    places: np.ndarray
    weights: np.ndarray
    design_effect: float = 1.0  # how many rows are worth one that is independent

    @cached_property
    def _ranks(self) -> np.ndarray:
        return ranks(self.places, self.weights)

    @cached_property
    def _at_knots(self) -> np.ndarray:
        order = np.argsort(self.places)
        cumulative = self.weights[order].cumsum()
        chosen = order[np.searchsorted(cumulative, (_KNOTS - 1e-9) * cumulative[-1])]
        return chosen[np.unique(cells(self.places)[chosen], return_index=True)[1]]

    @property
    def knots(self) -> np.ndarray:
        return self.places[self._at_knots]

    @cached_property
    def _gaps(self) -> np.ndarray:
        return self._ranks - self._ranks[self._at_knots, None]

    @cached_property
    def _everyone(self) -> np.ndarray:
        return self.weights / self.weights.sum()

    def _windows(self, width: float) -> np.ndarray:
        """(knots, rows): triangular weights that sum to 1, and narrow as the rows grow."""
        width *= (1000 * self._everyone @ self._everyone) ** 0.2
        windows = self._everyone * np.maximum(1 - abs(self._gaps) / width, 0)
        return windows / windows.sum(axis=1, keepdims=True)

    def _at_rows(self, by_knot: np.ndarray) -> np.ndarray:
        return np.interp(self.places, self.knots, by_knot)

    def _trust(self, smoother: np.ndarray, values: np.ndarray, variances: np.ndarray) -> np.ndarray:
        """For each column of `values`, the share of its smooth's variation that is not chance."""
        contrasts = smoother - self._everyone
        chance = self.design_effect * (contrasts**2).mean(axis=0) @ variances
        seen = ((contrasts @ values) ** 2).mean(axis=0)
        return np.maximum(1 - chance / np.maximum(seen, 1e-300), 0)

    def _trend(self, values: np.ndarray) -> np.ndarray:
        """(knots,): local straight lines, which follow a steep trend to the ends of the range."""
        windows = self._windows(_TREND)
        centre = np.vecdot(windows, self._gaps)[:, None]
        centred = self._gaps - centre
        variance = np.vecdot(windows, centred**2)[:, None]
        lines = windows * (1 - centre * centred / (variance + 1e-9))
        local, overall = lines @ values, self._everyone @ values
        trust = self._trust(lines, values, (values - self._at_rows(local)) ** 2)
        return overall + trust * (local - overall)

    def rates(self, marks: np.ndarray) -> np.ndarray:
        """(knots, columns): the local share of rows with each of (rows, columns) marks."""
        return self._windows(_RATE) @ marks

    def smooth_quantiles(self, errors: np.ndarray) -> np.ndarray:
        """(knots, levels)"""
        ends = np.quantile(
            errors, [_CLIPPED, 1 - _CLIPPED], weights=self.weights, method="inverted_cdf"
        )
        mean = self._trend(tamed := errors.clip(*ends))
        sizes = abs(tamed - self._at_rows(mean))
        size = np.maximum(self._trend(sizes), self._windows(_TREND) @ sizes / 2)
        size = np.maximum(size, 1e-3 * size.max() or 1)
        standard = (errors - self._at_rows(mean)) / self._at_rows(size)

        (pooled,), (reach,) = _quantiles(standard, self._everyone[None])
        pooled = pooled[MIDDLE] + (pooled - pooled[MIDDLE]) * _normal_stretch(reach)
        windows = self._windows(_SHAPE)
        local, reaches = _quantiles(standard, windows)
        variances = np.broadcast_to(LEVELS * (1 - LEVELS), (len(errors), len(LEVELS)))
        trust = self._trust(windows, standard[:, None] < pooled, variances)
        trust = trust * (np.maximum(LEVELS, 1 - LEVELS) <= reaches[:, None])
        shape = pooled + trust * (local - pooled)
        shape[:, MIDDLE:] = np.maximum.accumulate(shape[:, MIDDLE:], axis=1)
        shape[:, MIDDLE::-1] = np.minimum.accumulate(shape[:, MIDDLE::-1], axis=1)
        return mean[:, None] + size[:, None] * shape

    def upper_quantiles(self, errors: np.ndarray) -> np.ndarray:
        """(knots, levels): errors that were seen, rounded up as in conformal prediction."""
        order = np.argsort(errors)
        padded = np.r_[errors[order], np.inf]

        def rounded_up(window: np.ndarray) -> np.ndarray:
            wanted = LEVELS * (1 + window @ window) - 1e-12
            return padded[np.searchsorted(window[order].cumsum(), wanted)]

        pooled, found = rounded_up(self._everyone), []
        for window in self._windows(_RATE):
            # Past what a window can show, all the rows have a say.
            local, beyond = rounded_up(window), np.maximum(errors[window > 0].max(), pooled)
            found.append(np.where(np.isinf(local), beyond, local))
        return np.array(found)


def _quantiles(values: np.ndarray, windows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(windows, levels), and the highest level that each window has the rows to show.

    The kth of n values stands at level k / (n + 1), the chance that a new one is below it.
    """
    order, counts = np.argsort(values), 1 / np.vecdot(windows, windows)
    found = []
    for window, count in zip(windows[:, order], counts, strict=True):
        weights = window[inside := window > 0]
        levels = ((weights.cumsum() - weights / 2) * count + 0.5) / (count + 1)
        found.append(np.interp(LEVELS, levels, values[order][inside]))
    return np.array(found), counts / (counts + 1)


def _normal_stretch(reach: float) -> np.ndarray:
    """(levels,): what takes the outermost error on to the levels that lie past it."""
    return np.maximum(abs(ndtri(LEVELS)) / ndtri(max(reach, 0.75)), 1)
