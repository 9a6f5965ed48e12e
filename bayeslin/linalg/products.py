"""From coefficients to the rows' linear predictors, and back."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from bayeslin.latent_protocol import Columns, LatentModel
from bayeslin.linalg.arrangement import Arrangement, Sums


class _Piece:
    """One block on some rows."""

    def __init__(self, block: Columns) -> None:
        self.entered = np.flatnonzero(block.loadings.any(axis=1))
        loadings = block.loadings[self.entered]
        self.loadings = None if np.array_equal(loadings, np.eye(len(loadings))) else loadings
        self.values = block.values
        self.sums = None if block.codes is None else Sums(block.codes, block.levels)
        if self.sums is not None:
            self.columns = [None if (each == 1).all() else each.copy() for each in block.values.T]

    def forward(self, coefficients: np.ndarray) -> Iterator[np.ndarray]:
        """From (draws, copies, size, levels), addends shaped (entered predictors, draws, rows)."""
        by_predictor = coefficients.swapaxes(0, 1)
        if self.sums is None:
            flat = self._loaded(by_predictor[..., 0]).reshape(-1, self.values.shape[1])
            yield (flat @ self.values.T).reshape(len(self.entered), len(coefficients), -1)
            return
        for j, column in enumerate(self.columns):
            addend = self._loaded(self.sums.spread(by_predictor[:, :, j]))
            yield addend if column is None else np.multiply(addend, column, out=addend)

    def _loaded(self, by_copy: np.ndarray) -> np.ndarray:
        return by_copy if self.loadings is None else np.tensordot(self.loadings, by_copy, 1)

    def backward(self, slope: np.ndarray) -> np.ndarray:
        """The transpose, for the levels that occur in these rows."""
        if len(self.entered) < len(slope):
            slope = slope[self.entered]
        if self.sums is None:
            sums = slope.reshape(-1, slope.shape[2]) @ self.values
            sums = sums.reshape(*slope.shape[:2], -1, 1)
        else:
            each = [self.sums.of_present(slope if c is None else slope * c) for c in self.columns]
            sums = each[0][:, :, None] if len(each) == 1 else np.stack(each, axis=2)
        if self.loadings is not None:
            sums = np.tensordot(self.loadings.T, sums, 1)
        return sums.swapaxes(0, 1)


class Products:
    """The map A on a span of the arranged rows, and its transpose."""

    def __init__(self, arrangement: Arrangement, rows: slice = slice(None)) -> None:
        self.arrangement, self.rows = arrangement, len(arrangement.order[rows])
        self.pieces = [_Piece(block.take(rows)) for block in arrangement.blocks]

    def eta(self, vectors: np.ndarray) -> np.ndarray:
        """(draws, size) -> (predictors, draws, rows)"""
        shape, eta = (self.arrangement.predictors, len(vectors), self.rows), None
        for at, piece in enumerate(self.pieces):
            for addend in piece.forward(self.arrangement.part(vectors, at)):
                if addend.shape != shape:
                    eta = np.zeros(shape) if eta is None else eta
                    eta[piece.entered] += addend
                elif eta is None:
                    eta = np.ascontiguousarray(addend)
                else:
                    eta += addend
        assert eta is not None
        return eta

    def sums(self, slope: np.ndarray) -> list[np.ndarray]:
        """Aᵀ times `slope`, in a form whose size does not grow with the levels of other rows."""
        return [piece.backward(slope) for piece in self.pieces]

    def add(self, sums: Sequence[np.ndarray], total: np.ndarray) -> None:
        for at, (piece, part) in enumerate(zip(self.pieces, sums, strict=True)):
            present = slice(None) if piece.sums is None else piece.sums.present
            self.arrangement.part(total, at)[..., present] += part

    def transposed(self, slope: np.ndarray) -> np.ndarray:
        """(predictors, draws, rows) -> (draws, size)"""
        total = np.zeros((slope.shape[1], self.arrangement.size))
        self.add(self.sums(slope), total)
        return total


class FixedProducts:
    """The same for the fixed coefficients alone, on the rows as `arrangement` sorts them."""

    def __init__(self, model: LatentModel, arrangement: Arrangement) -> None:
        blocks = [block.take(arrangement.order) for block in model.fixed]
        self.products = Products(Arrangement(blocks)) if blocks else None
        self.shape = arrangement.predictors, 1, arrangement.rows

    def eta(self, coefficients: np.ndarray) -> np.ndarray:
        return self.products.eta(coefficients) if self.products else np.zeros(self.shape)

    def transposed(self, slope: np.ndarray) -> np.ndarray:
        return self.products.transposed(slope) if self.products else slope[0, :, :0]
