"""Ridge regression in the coordinates along which its data are independent."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy
from scipy import sparse

from bayeslin.parallel import spans
from bayeslin.streams import stream

EXACT_SIZE = 600  # with more rows and more columns than this, a Krylov space stands in for them
_KRYLOV_SIZE, _PROBES = 256, 6
_RANK_TOLERANCE = 1e-12  # of the largest squared singular value
_BATCH_CELLS = 2**22


@dataclass(frozen=True)
class Spectrum:
    """Of responses Y on columns A, whose left singular vectors are U."""

    squares: np.ndarray  # the squared singular values
    counts: np.ndarray  # how many of the true ones each stands for
    responses: np.ndarray  # UᵀY, as (coordinates, responses)
    outside: float  # the rest of Y's sum of squares
    columns: Any  # UᵀA is `turn @ columns`, which may cost too much to form
    turn: np.ndarray

    def coordinates(self, at: np.ndarray) -> np.ndarray:
        return self.turn @ self.columns[:, at]

    def products(self, vectors: np.ndarray) -> np.ndarray:
        """(columns, vectors): of each column with vectors in these coordinates."""
        return (vectors.T @ self.turn @ self.columns).T


class Projected:
    """Columns and responses, less what some other columns can explain of them."""

    def __init__(self, A: Any, Y: np.ndarray, others: Any, precision: Any) -> None:
        """The others' coefficients have a normal prior with this sparse precision."""
        self.A, self._others = A, sparse.csc_array(others)
        self._solve: Callable[[np.ndarray], np.ndarray] = np.copy
        if precision.shape[0]:
            gram = self._others.T @ self._others
            gram += precision + sparse.diags_array(1e-10 * gram.diagonal() + 1e-100)
            self._solve = scipy.sparse.linalg.splu(gram.tocsc(), "MMD_AT_PLUS_A").solve
        # Several responses are made independent, so that their coding does not matter.
        self.residuals = self._less_others(Y)
        sizes, turn = np.linalg.eigh(Y.T @ self.residuals)
        kept = sizes > 1e-9 * sizes[-1]
        self.residuals = self.residuals @ turn[:, kept] / np.sqrt(sizes[kept])
        self.products = A.T @ self.residuals

    def _less_others(self, vectors: np.ndarray) -> np.ndarray:
        return vectors - self._others @ self._solve(self._others.T @ vectors)

    def _gram_times(self, vectors: np.ndarray) -> np.ndarray:
        batches = spans(vectors.shape[1], _BATCH_CELLS // self.A.shape[0])
        return np.hstack([self.A.T @ self._less_others(self.A @ vectors[:, at]) for at in batches])

    @property
    def is_small(self) -> bool:
        return min(self.A.shape) <= EXACT_SIZE

    def spectrum(self) -> Spectrum:
        rows, width = self.A.shape
        span = np.eye(width) if width <= rows else _orthonormal(self.A.T)
        return self._within(span, span.T @ self._gram_times(span), None)

    def spectrum_for(self, wanted: np.ndarray) -> Spectrum:
        """By block Lanczos. It has the true coordinates of the `wanted` columns alone.

        Random probes say how many singular values lie near each of its own (stochastic Lanczos
        quadrature).
        """
        width = self.A.shape[1]
        probes = stream(0).choice([-1.0, 1.0], (width, _PROBES))
        chosen = (np.arange(width)[:, None] == wanted).astype(float)
        block = _orthonormal(np.hstack([chosen, self.products, probes]))
        room = _KRYLOV_SIZE + block.shape[1]
        span, gram, size = np.empty((width, room), order="F"), np.zeros((room, room)), 0
        while block.shape[1] and size < _KRYLOV_SIZE:
            new, size = slice(size, size + block.shape[1]), size + block.shape[1]
            span[:, new], image, known = block, self._gram_times(block), span[:, :size]
            gram[new, :size] = image.T @ known  # only the lower triangle is read
            block = _orthonormal(image - known @ gram[new, :size].T, image)
            block -= known @ (known.T @ block)  # what rounding left
        return self._within(known, gram[:size, :size], known.T @ probes)

    def _within(self, span: np.ndarray, gram: np.ndarray, probes: np.ndarray | None) -> Spectrum:
        squares, turn = np.linalg.eigh(gram)
        kept = squares > _RANK_TOLERANCE * squares.max(initial=0)
        squares, turn = squares[kept], turn[:, kept].T
        counts = np.ones(len(squares)) if probes is None else ((turn @ probes) ** 2).mean(axis=1)
        singular = np.sqrt(squares)[:, None]
        responses = turn @ (span.T @ self.products) / singular
        outside = max(responses.shape[1] - (responses**2).sum(), 0)
        return Spectrum(squares, counts, responses, outside, span.T, singular * turn)


def _orthonormal(vectors: Any, before: np.ndarray | None = None) -> np.ndarray:
    """A basis of their span. `before` are the vectors whose rounding errors they carry."""
    gram = vectors.T @ vectors
    squares, turn = np.linalg.eigh(gram.toarray() if sparse.issparse(gram) else gram)
    largest = squares[-1] if before is None else np.vdot(before, before)
    kept = squares > _RANK_TOLERANCE * largest
    return vectors @ (turn[:, kept] / np.sqrt(squares[kept]))
