"""With more columns than rows, the data speak only of the directions that the rows span."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse

from bayeslin.limits import require_memory
from bayeslin.parallel import spans
from bayeslin.streams import stream

_BATCH_CELLS = 2**21
_RANK_TOLERANCE = 1e-12  # of the largest squared singular value


class RowSpace:
    """A = U·diag(singular)·Vᵀ for a dense or sparse A, at a cost linear in its columns."""

    def __init__(self, A: Any, without: np.ndarray | None = None) -> None:
        """The unit vector `without` is first projected out of every column."""
        rows = A.shape[0]
        require_memory(4 * rows**2, f"The products of {rows:,} rows", "Use fewer rows.")
        gram = A @ A.T
        gram = gram.toarray() if sparse.issparse(gram) else gram
        largest = 0.0
        if without is not None:
            largest = without @ gram @ without  # which sets the rounding error
            gram -= np.outer(gram @ without, without)
            gram -= np.outer(without, without @ gram)
        squares, U = np.linalg.eigh(gram)
        kept = squares > _RANK_TOLERANCE * max(squares[-1], largest)
        # Signs that follow the columns alone, so that weights and repeated rows give one sample.
        probe = A @ stream(0).standard_normal(A.shape[1])
        signs = np.where(probe @ U[:, kept] < 0, -1, 1)
        self.A, self.U, self.singular = A, U[:, kept] * signs, np.sqrt(squares[kept])

    def lift(
        self, spanned: np.ndarray, sd: np.ndarray, rng: np.random.Generator | None
    ) -> np.ndarray:
        """(draws, columns) from coordinates along V. The other directions follow their prior.

        That is a normal with each draw's `sd`, and without `rng` they are at its mode.
        """
        lifted = np.zeros((len(spanned), self.A.shape[1]))
        to_rows = (self.U / self.singular).T
        for some in spans(len(spanned), _BATCH_CELLS // self.A.shape[1]):
            wanted = spanned[some]
            if rng is not None:
                noise = lifted[some] = rng.standard_normal(lifted[some].shape) * sd[some, None]
                wanted = wanted - noise @ self.A.T @ to_rows.T
            lifted[some] += wanted @ to_rows @ self.A
        return lifted
