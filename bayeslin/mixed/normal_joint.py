"""The joint density for a normal response, from cross-products and with no pass over the rows."""

from __future__ import annotations

from itertools import product

import numpy as np
from scipy import sparse

from bayeslin.linalg.design import ColumnBlock
from bayeslin.mixed.joint import Joint
from bayeslin.mixed.model import MixedModel

_PASS_COST = 6  # of a row's value in a pass, relative to an entry of the cross-products


def saves_time(model: MixedModel) -> bool:
    """Whether the response is normal, and the cross-products cost less than the rows."""
    if model.normal_count is None:
        return False
    blocks = [*model.terms, *model.fixed]
    rows = blocks[0].values.shape[0]
    per_row = [b.values.size / rows for b in blocks]
    entries = sum(
        min(a.count * (b.width if a is b else b.count), rows * i * j)
        for (a, i), (b, j) in product(zip(blocks, per_row, strict=True), repeat=2)
    )
    return entries < _PASS_COST * rows * sum(per_row)


class NormalJoint(Joint):
    """Squares are taken about `origin`, which must fit well if they are to keep their digits."""

    def __init__(
        self, model: MixedModel, origin: np.ndarray, dense_work: float | None = None
    ) -> None:
        super().__init__(model, dense_work)
        assert model.normal_count is not None
        self.origin, self.count = origin, model.normal_count
        slope, weights, self.squares = self.normal_residuals(origin)
        self.linear = self.arrangement.design.adjoint(slope[None])[0]
        gram = self.arrangement.design.sparse_gram(weights[None])
        self.times, self.pass_cells = ColumnBlock.fastest(gram).apply, 0
        # It has the same quadratic form, in half the entries.
        self.folded = ColumnBlock.fastest(sparse.triu(gram) + sparse.triu(gram, 1)).apply

    def log_likelihood(self, vectors: np.ndarray, own: np.ndarray) -> np.ndarray:
        change, log_sigma = vectors - self.origin, own[:, 0]
        squares = self.squares + np.vecdot(change, self.folded(change) - 2 * self.linear)
        return -self.count * log_sigma - squares * np.exp(-2 * log_sigma) / 2

    def likelihood_gradient(
        self, vectors: np.ndarray, own: np.ndarray, *, in_own: bool = False
    ) -> np.ndarray:
        change, precision = vectors - self.origin, np.exp(-2 * own)
        slope = self.linear - self.times(change)
        if not in_own:
            return slope * precision
        squares = self.squares - np.vecdot(change, slope + self.linear)
        return np.hstack([slope * precision, squares[:, None] * precision - self.count])
