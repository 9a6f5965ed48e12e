"""One block's log likelihood and its derivatives, computed in tiles that stay in cache."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from itertools import combinations_with_replacement

import numpy as np

from bayeslin.likelihoods.conditional.coordinates import Coordinates
from bayeslin.likelihoods.conditional.layout import Layout
from bayeslin.likelihoods.conditional.predictors import Predictors
from bayeslin.parallel import parallel_map, spans
from bayeslin.protocols import Expansion, difference_gradient

_TILE_BYTES = 2**21


class Kernel:
    def __init__(self, layout: Layout, coordinates: Coordinates) -> None:
        self.family, self.scores, self.coordinates = layout.family, layout.scores, coordinates

    def value(self, thetas: np.ndarray, block: Predictors, *, rough: bool = False) -> np.ndarray:
        return self._tiled(self._value, thetas, block.single if rough else block)

    def gradient(self, thetas: np.ndarray, block: Predictors, *, rough: bool = False) -> np.ndarray:
        # Differences for the family's own parameters need every digit.
        single = rough and thetas.shape[1] == self.coordinates.split
        return self._tiled(self._gradient, thetas, block.single if single else block)

    def _tiled(
        self, work: Callable[..., np.ndarray], thetas: np.ndarray, block: Predictors
    ) -> np.ndarray:
        cells = _TILE_BYTES // (self.scores.count * block.matrix.dtype.itemsize)
        tiles = block.tiles(max(1000, cells // len(thetas)))

        def across_rows(draws: slice) -> np.ndarray:
            own = self.coordinates.own(thetas[draws])
            coefficients = self.coordinates.coefficients(thetas[draws])
            return sum(work(thetas[draws], coefficients, own, tile) for tile in tiles)  # type: ignore[return-value]

        batches = spans(len(thetas), cells // max(len(tiles[0].rows), 1))
        return np.concatenate(list(parallel_map(across_rows, batches)))

    def _value(
        self, thetas: np.ndarray, coefficients: np.ndarray, own: dict, tile: Predictors
    ) -> np.ndarray:
        if not len(tile.rows):
            return np.zeros(len(thetas))
        eta = self.scores.squeezed(tile.eta(coefficients))
        total = self.family._total(tile.rows.response, eta, tile.given | own, tile.rows.weights)
        return total.astype(float)

    def _gradient(
        self, thetas: np.ndarray, coefficients: np.ndarray, own: dict, tile: Predictors
    ) -> np.ndarray:
        if not len(tile.rows):
            return np.zeros(thetas.shape)
        y, weights = tile.rows.response, tile.rows.weights
        eta = self.scores.squeezed(tile.eta(coefficients))
        slope = self.family.slope(y, eta, tile.given | own)
        if weights is not None:
            slope = slope * weights
        gathered = tile.gather(slope.reshape(-1, len(y))).reshape(coefficients.shape)
        gradient = self.coordinates.in_theta(gathered)
        if not own:
            return gradient

        def at(moved: np.ndarray) -> np.ndarray:
            given = tile.given | self.coordinates.own(moved)
            return self.family._total(y, eta.copy(), given, weights)

        return np.hstack([gradient, difference_gradient(at, thetas, self.coordinates.split)])

    def _curvature(self, thetas: np.ndarray, block: Predictors) -> np.ndarray:
        """(scores, scores, rows), weighted."""
        rows, count = block.rows, self.scores.count
        eta = self.scores.squeezed(block.eta(self.coordinates.coefficients(thetas)))
        given = block.given | self.coordinates.own(thetas)
        curvature = self.family.curvature(rows.response, eta, given)
        return curvature.reshape(count, count, len(rows)) * rows.frequencies

    def diagonal(self, theta: np.ndarray, block: Predictors) -> np.ndarray:
        """Roughly that of the precision, for sparse predictors."""
        by_score = np.abs(np.diagonal(self._curvature(theta[None], block))).T
        slopes = (by_score @ block.matrix**2 * self.coordinates.units**2).ravel()
        return np.r_[slopes, np.full(len(theta) - len(slopes), block.rows.frequencies.sum())]

    def expand(self, theta: np.ndarray, block: Predictors) -> Expansion:
        coordinates, thetas = self.coordinates, theta[None]
        coefficients, own = coordinates.coefficients(thetas), coordinates.own(thetas)
        count, split, units = self.scores.count, coordinates.split, coordinates.units
        curvature = self._curvature(thetas, block)

        precision = np.zeros((len(theta), len(theta)))
        part = spans(split, len(units)) * count
        for j, k in combinations_with_replacement(range(count), 2):
            if curvature[j, k].any():
                gram = block.gram(curvature[j, k]) * np.outer(units, units)
                precision[part[j], part[k]] = precision[part[k], part[j]] = gram
        if own:
            slope = partial(self.gradient, block=block)
            columns = -difference_gradient(slope, thetas, split, step=1e-3)[0]
            precision[split:], precision[:, split:] = columns, columns.T
        value = self._value(thetas, coefficients, own, block)[0]
        return Expansion(value, self._gradient(thetas, coefficients, own, block)[0], precision)
