"""A ridge regression's data in its spectral coordinates, with other columns projected out."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy
from scipy import sparse

from bayeslin.linalg.spectral import RowSpace, SpectralSystem, eigenpairs, krylov_space, orthonormal
from bayeslin.parallel import spans
from bayeslin.streams import stream

EXACT_SIZE = 600  # with more rows and more columns than this, a Krylov space is used for them
_KRYLOV_SIZE, _PROBES = 256, 6
_BATCH_CELLS = 2**22


@dataclass(frozen=True)
class Projection:
    """Of responses Y, each with a sum of squares of 1, on columns A = U·diag(s)·Vᵀ."""

    space: RowSpace
    responses: np.ndarray  # UᵀY, as (coordinates, responses)
    outside: float  # the rest of Y's sum of squares
    counts: np.ndarray  # how many of the true singular values each stands for

    @staticmethod
    def of(system: SpectralSystem) -> Projection:
        squares = system.outside + system.responses @ system.responses or 1.0
        responses = system.responses[:, None] / np.sqrt(squares)
        return Projection(
            system.space, responses, system.outside / squares, np.ones(len(responses))
        )

    def coordinates(self, at: np.ndarray) -> np.ndarray:
        """Those columns of UᵀA."""
        return self.space.singular[:, None] * self.space.at_columns(at)

    def products(self, vectors: np.ndarray) -> np.ndarray:
        """(columns, vectors): of each column with vectors in these coordinates."""
        return self.space.vectors(vectors.T * self.space.singular).T


class Residualised:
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

    def exactly(self) -> Projection:
        rows, width = self.A.shape
        span = np.eye(width) if width <= rows else orthonormal(self.A.T)
        return self._within(span, span.T @ self._gram_times(span), None)

    def around(self, wanted: np.ndarray) -> Projection:
        """In a Krylov space, which has the true coordinates of the `wanted` columns alone.

        Random probes say how many singular values lie near each of its own (stochastic Lanczos
        quadrature).
        """
        width = self.A.shape[1]
        probes = stream(0).choice([-1.0, 1.0], (width, _PROBES))
        start = np.hstack([np.arange(width)[:, None] == wanted, self.products, probes])
        span, gram = krylov_space(self._gram_times, start, _KRYLOV_SIZE)
        return self._within(span, gram, span.T @ probes)

    def _within(self, span: np.ndarray, gram: np.ndarray, probes: np.ndarray | None) -> Projection:
        squares, turn = eigenpairs(gram)
        space = RowSpace(np.sqrt(squares), (turn.T, span.T))
        counts = np.ones(len(squares)) if probes is None else ((turn.T @ probes) ** 2).mean(axis=1)
        responses = (space.coordinates(self.products.T) / space.singular).T
        outside = max(responses.shape[1] - (responses**2).sum(), 0)
        return Projection(space, responses, outside, counts)
