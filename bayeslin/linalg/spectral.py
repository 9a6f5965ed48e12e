"""The normal system of y ~ Normal(Ax, σ²) and x ~ Normal(0, τ²), solved for every σ and τ at once.

With A = U·diag(s)·Vᵀ, the values Uᵀy are independent, each Normal(0, σ² + τ²s²), and so are the
coordinates Vᵀx given them. The `penalty` is σ²/τ².
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import matmul
from typing import Any

import numpy as np
from scipy import sparse

from bayeslin.limits import require_memory
from bayeslin.linalg.design import as_array
from bayeslin.parallel import spans
from bayeslin.streams import stream

_BATCH_CELLS, _CACHED_CELLS = 2**21, 2**15
# Shares of the largest that are only rounding: of a singular value, and of a Gram's eigenvalue.
_SVD_TOLERANCE, _GRAM_TOLERANCE = 1e-14, 1e-12


@dataclass(frozen=True)
class RowSpace:
    """The singular values of a matrix, and the directions V that its rows span."""

    singular: np.ndarray
    factors: tuple[Any, ...]  # their product is Vᵀ, which may cost too much to form

    @property
    def width(self) -> int:
        return int(self.factors[-1].shape[1])

    @cached_property
    def basis(self) -> np.ndarray:
        """V"""
        return reduce(matmul, self.factors).T

    def at_columns(self, at: np.ndarray) -> np.ndarray:
        """Those columns of Vᵀ."""
        return reduce(matmul, [*self.factors[:-1], self.factors[-1][:, at]])

    def coordinates(self, vectors: np.ndarray) -> np.ndarray:
        """(draws, directions), from (draws, columns)."""
        return reduce(matmul, [each.T for each in reversed(self.factors)], vectors)

    def vectors(self, coordinates: np.ndarray) -> np.ndarray:
        """The transpose of `coordinates`."""
        return reduce(matmul, self.factors, coordinates)

    def lift(
        self, coordinates: np.ndarray, sd: np.ndarray, rng: np.random.Generator | None
    ) -> np.ndarray:
        """`vectors`, plus with `rng` a normal of each draw's `sd` in all the other directions."""
        if rng is None or len(self.singular) == self.width:
            return self.vectors(coordinates)
        lifted = np.empty((len(coordinates), self.width))
        for some in spans(len(coordinates), _BATCH_CELLS // self.width):
            noise = rng.standard_normal(lifted[some].shape) * sd[some, None]
            lifted[some] = noise + self.vectors(coordinates[some] - self.coordinates(noise))
        return lifted


def decompose(
    A: Any, without: np.ndarray | None = None, *, largest: float | None = None
) -> tuple[np.ndarray, RowSpace]:
    """U and the rest. The unit vector `without` is first projected out of sparse columns.

    Wide or sparse columns go through the rows' products, at a cost linear in their number, but
    that halves the digits. To keep them all, give the `largest` norm that a column has had.
    """
    if largest is not None or not (sparse.issparse(A) or A.shape[1] > len(A)):
        U, singular, Vt = np.linalg.svd(A, full_matrices=False)
        kept = singular > _SVD_TOLERANCE * (largest or singular.max(initial=0))
        return U[:, kept], RowSpace(singular[kept], (Vt[kept],))
    require_memory(4 * A.shape[0] ** 2, f"The products of {A.shape[0]:,} rows", "Use fewer rows.")
    gram, removed = as_array(A @ A.T), 0.0
    if without is not None:
        removed = without @ gram @ without
        gram -= np.outer(gram @ without, without)
        gram -= np.outer(without, without @ gram)
    squares, U = eigenpairs(gram, removed)
    # Signs that follow the columns alone, so that weights and repeated rows give one sample.
    U *= np.where(A @ stream(0).standard_normal(A.shape[1]) @ U < 0, -1, 1)
    return U, RowSpace(np.sqrt(squares), ((U / np.sqrt(squares)).T, A))


def eigenpairs(gram: np.ndarray, removed: float = 0.0) -> tuple[np.ndarray, np.ndarray]:
    """Those above rounding, whose size may be set by squares that have been `removed`."""
    squares, vectors = np.linalg.eigh(gram)
    kept = squares > _GRAM_TOLERANCE * squares.max(initial=removed)
    return squares[kept], vectors[:, kept]


def orthonormal(vectors: Any, removed: float = 0.0) -> np.ndarray:
    """A basis of the columns' span."""
    squares, turn = eigenpairs(as_array(vectors.T @ vectors), removed)
    return vectors @ (turn / np.sqrt(squares))


def krylov_space(
    times: Callable[[np.ndarray], np.ndarray], start: np.ndarray, size: int
) -> tuple[np.ndarray, np.ndarray]:
    """By block Lanczos: `size` or more orthonormal columns, and a symmetric matrix within them.

    `times` multiplies columns by the matrix. Only the result's lower triangle is filled.
    """
    block, done = orthonormal(start), 0
    room = size + block.shape[1]
    span, within = np.empty((len(start), room), order="F"), np.zeros((room, room))
    while block.shape[1] and done < size:
        new, done = slice(done, done + block.shape[1]), done + block.shape[1]
        span[:, new], image, known = block, times(block), span[:, :done]
        within[new, :done] = image.T @ known
        block = orthonormal(image - known @ within[new, :done].T, np.vdot(image, image))
        block -= known @ (known.T @ block)  # what rounding left
    return span[:, :done], within[:done, :done]


@dataclass(frozen=True)
class SpectralSystem:
    space: RowSpace
    responses: np.ndarray  # Uᵀy
    outside: float  # the rest of y's sum of squares

    @staticmethod
    def of(U: np.ndarray, space: RowSpace, y: np.ndarray) -> SpectralSystem:
        responses = U.T @ y
        return SpectralSystem(space, responses, float(np.linalg.norm(y - U @ responses)) ** 2)

    def marginal(self, penalties: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """With y's covariance written σ²C: yᵀC⁻¹y and log det C, for each penalty."""
        spread = 1 + self.space.singular**2 / penalties[:, None]
        return self.outside + (1 / spread) @ self.responses**2, np.log(spread).sum(axis=1)

    def variances(self, penalties: np.ndarray) -> np.ndarray:
        """(penalties, directions): of the coordinates given y, in units of σ²."""
        return 1 / (self.space.singular**2 + penalties[:, None])

    def means(self, penalties: np.ndarray) -> np.ndarray:
        return self.variances(penalties) * (self.space.singular * self.responses)

    def draws(self, penalties: np.ndarray, sigma: np.ndarray, noise: np.ndarray) -> np.ndarray:
        """Of the coordinates given y, from standard normal `noise`."""
        draws, pull = np.empty(noise.shape), self.space.singular * self.responses
        for at in spans(len(noise), _CACHED_CELLS // max(len(pull), 1)):
            variances = self.variances(penalties[at])
            draws[at] = noise[at] * (np.sqrt(variances) * sigma[at, None]) + variances * pull
        return draws
