"""One block's log likelihood and its derivatives, computed in tiles that stay in cache."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement

import numpy as np

from bayeslin.data.design import Design
from bayeslin.linalg.design import Matrix, SparseMatrix
from bayeslin.parallel import parallel_map, spans
from bayeslin.protocols import Expansion, difference_gradient
from bayeslin.regression.standardised import Standardised

_TILE_BYTES = 2**21


@dataclass(frozen=True)
class Tile:
    """Some rows, with each predictor's matrix. It knows only the fixed coefficients."""

    vector: Standardised
    rows: Design
    matrices: Sequence[Matrix]

    @staticmethod
    def of(vector: Standardised, rows: Design) -> Tile:
        return Tile(vector, rows, [fixed.matrix(rows) for fixed in vector.model.fixed])

    @cached_property
    def single(self) -> Tile:
        """In single precision, unless differences of the log density need every digit."""
        if not self.vector.needs_no_differences:
            return self
        return Tile(self.vector, self.rows, [each.in_single_precision() for each in self.matrices])

    def eta(self, coefficients: Sequence[np.ndarray]) -> np.ndarray:
        """(channels, draws, rows), from each predictor's centred coefficients."""
        parts = []
        for matrix, values in zip(self.matrices, coefficients, strict=True):
            scores, draws, width = values.shape
            product = matrix.apply(values.reshape(scores * draws, width))
            parts.append(product.reshape(scores, draws, len(self.rows)))
        if self.rows.offset is not None:
            parts[0] += self.rows.offset
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def adjoint(self, slope: np.ndarray) -> np.ndarray:
        """A gradient with respect to `eta`, as one with respect to the coefficients in θ."""
        gathered = []
        for matrix, predictor in zip(self.matrices, self.vector.model.predictors, strict=True):
            scores, draws, rows = (part := slope[predictor.channels]).shape
            product = matrix.adjoint(part.reshape(scores * draws, rows))
            gathered.append(product.reshape(scores, draws, predictor.fixed.width))
        return self.vector.in_theta(gathered)

    def gram(self, curvature: np.ndarray) -> np.ndarray:
        """The coefficients' precision in θ, from eta's, which is (channels, channels, rows)."""
        channels = [
            (matrix, part.fixed.units, slice(start, start + part.fixed.width))
            for matrix, part in zip(self.matrices, self.vector.parts, strict=True)
            for start in part.span.start + part.fixed.width * np.arange(part.scores.count)
        ]
        precision = np.zeros((self.vector.size, self.vector.size))
        for j, k in combinations_with_replacement(range(len(channels)), 2):
            (left, down, here), (right, across, there) = channels[j], channels[k]
            if (weights := curvature[j, k]).any():
                gram = (
                    left.gram(weights)
                    if left is right
                    else left.adjoint(right.dense().T * weights).T
                )
                precision[here, there] = gram * np.outer(down, across)
                precision[there, here] = precision[here, there].T
        return precision

    def value(self, thetas: np.ndarray) -> np.ndarray:
        return self._in_tiles(Tile._value, thetas)

    def gradient(self, thetas: np.ndarray) -> np.ndarray:
        return self._in_tiles(Tile._gradient, thetas)

    def _in_tiles(self, work: Callable[..., np.ndarray], thetas: np.ndarray) -> np.ndarray:
        first, tiles = self.matrices[0], [self]
        cells = _TILE_BYTES // (self.vector.model.response.channels * first.cells.dtype.itemsize)
        size = max(1000, cells // len(thetas))
        if len(self.rows) > size and not isinstance(first, SparseMatrix):
            tiles = [
                Tile(self.vector, self.rows[at], [Matrix(m.cells[at]) for m in self.matrices])
                for at in spans(len(self.rows), size)
            ]

        def across_rows(draws: slice) -> np.ndarray:
            some = thetas[draws]
            coefficients, own = self.vector.coefficients(some), self.vector.own(some)
            return sum(work(tile, some, tile.eta(coefficients), own) for tile in tiles)  # type: ignore[return-value]

        batches = spans(len(thetas), cells // max(len(tiles[0].rows), 1))
        return np.concatenate(list(parallel_map(across_rows, batches)))

    def _value(self, thetas: np.ndarray, eta: np.ndarray, own: dict) -> np.ndarray:
        if not len(self.rows):
            return np.zeros(len(thetas))
        return self.vector.model.response.total(self.rows, eta, own).astype(float)

    def _gradient(self, thetas: np.ndarray, eta: np.ndarray, own: dict) -> np.ndarray:
        rows, response = self.rows, self.vector.model.response
        if not len(rows):
            return np.zeros(thetas.shape)
        constants = self.vector.constants.parameters
        scalars = not any(each.dim for each in constants)
        slope = response.slope(rows, eta, own, constants if scalars else ())
        slope = slope if rows.weights is None else slope * rows.weights
        gradient = self.adjoint(slope)
        if scalars:
            return np.hstack([gradient, slope[response.channels :].sum(axis=2).T])
        arguments = rows.response, *response.arguments(rows, eta, own)
        if (known := response.family._own_slopes(*arguments, rows.frequencies, None)) is not None:
            return np.hstack([gradient, known])

        def at(moved: np.ndarray) -> np.ndarray:
            return response.total(rows, eta.copy(), self.vector.own(moved))

        return np.hstack([gradient, difference_gradient(at, thetas, self.vector.split)])

    def _at(self, theta: np.ndarray) -> tuple[np.ndarray, dict]:
        """`eta` and the family's constants, as one draw."""
        return self.eta(self.vector.coefficients(theta[None])), self.vector.own(theta[None])

    def _curvature(self, eta: np.ndarray, own: dict) -> np.ndarray:
        """(channels, channels, rows), weighted."""
        curvature = self.vector.model.response.curvature(self.rows, eta, own)
        return curvature[:, :, 0] * self.rows.frequencies

    def diagonal(self, theta: np.ndarray) -> np.ndarray:
        """Roughly that of the precision."""
        by_channel = np.abs(np.diagonal(self._curvature(*self._at(theta)))).T
        slopes = [
            (by_channel[each.channels] @ matrix.cells**2 * each.fixed.units**2).ravel()
            for matrix, each in zip(self.matrices, self.vector.model.predictors, strict=True)
        ]
        rest = np.full(len(theta) - self.vector.split, self.rows.frequencies.sum())
        return np.concatenate([*slopes, rest])

    def expand(self, theta: np.ndarray) -> Expansion:
        thetas, split = theta[None], self.vector.split
        eta, own = self._at(theta)
        precision = self.gram(self._curvature(eta, own))
        if len(theta) > split:
            columns = -difference_gradient(self.gradient, thetas, split, step=1e-3)[0]
            precision[split:], precision[:, split:] = columns, columns.T
        gradient = self._gradient(thetas, eta, own)[0]  # first, since the value may overwrite eta
        return Expansion(self._value(thetas, eta, own)[0], gradient, precision)
