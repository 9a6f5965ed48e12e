"""The log posterior of a regression that has only fixed coefficients, summed over its rows."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from operator import add
from typing import Any

import numpy as np

from bayeslin.data.design import Design, Rows
from bayeslin.errors import Unsupported
from bayeslin.families.abilities import Subsampled
from bayeslin.limits import require_memory
from bayeslin.linalg.tiles import Tiles
from bayeslin.posterior import Params
from bayeslin.protocols import Expansion, Target
from bayeslin.regression.likelihood import RowLikelihood
from bayeslin.regression.record import Regression
from bayeslin.regression.remainders import remainders
from bayeslin.regression.standardised import Standardised
from bayeslin.regression.starts import heavy_tails, heterogeneity

# With more parameters than these, Newton's method works from products alone.
WIDEST_SPARSE_HESSIAN, _WIDEST_DENSE_HESSIAN = 2000, 8000
_MOST_KEPT_CELLS = 2**23  # a centred copy of these takes 67 MB
_CAUSES_OF_MODES = heavy_tails, heterogeneity


class CentredRows:
    """One block's log likelihood and its derivatives, in θ."""

    def __init__(self, vector: Standardised, rows: Design) -> None:
        self.vector, self.design = vector, vector.design(rows)
        self.likelihood = RowLikelihood.of(vector.model.response, vector.constants, rows)
        self.tiles = Tiles(self.design, self.likelihood)

    def _split(self, thetas: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.vector.centred(thetas), thetas[:, self.vector.split :]

    def value(self, thetas: np.ndarray) -> np.ndarray:
        return self.tiles.total(*self._split(thetas))

    def gradient(self, thetas: np.ndarray) -> np.ndarray:
        return self.tiles.gradient(*self._split(thetas), in_own=True) * self.vector.units

    def diagonal(self, theta: np.ndarray) -> np.ndarray:
        """Roughly that of the precision."""
        coefficients, own = self._split(theta[None])
        curvature = self.likelihood.curvature(self.design.apply(coefficients), own)[:, :, 0]
        of_own = np.full(own.size, self.likelihood.rows.frequencies.sum())
        return np.r_[self.design.gram_diagonal(np.abs(curvature)), of_own] * self.vector.units**2

    def precision_along(self, theta: np.ndarray, axes: np.ndarray) -> np.ndarray:
        """Along combinations of the first coefficients, formed row by row to keep their digits."""
        (coefficients, own), split = self._split(theta[None]), self.vector.split
        if not self.design.rows:
            return np.zeros((axes.shape[1],) * 2)
        curvature = self.likelihood.curvature(self.design.apply(coefficients), own)[:, :, 0]
        moves = self.design.apply(axes.T @ np.eye(len(axes), split) * self.vector.units[:split])
        return (moves @ np.einsum("abr,bjr->arj", curvature, moves)).sum(axis=0)

    def expand(self, theta: np.ndarray) -> Expansion:
        (coefficients, own), units = self._split(theta[None]), self.vector.units
        if not self.design.rows:
            return Expansion(0.0, np.zeros(len(theta)), np.zeros((len(theta), len(theta))))
        eta = self.design.apply(coefficients)
        precision = self.likelihood.precision(self.design, eta, own) * np.outer(units, units)
        slope, in_own = self.likelihood.slopes(eta, own)  # first, as the value may overwrite eta
        slope = np.r_[self.design.adjoint(slope)[0], in_own[0]] * units
        return Expansion(self.likelihood.total(eta, own)[0], slope, precision)


class RowTarget(Target):
    sums_over_rows = True

    def __init__(self, model: Regression, rows: Rows, *, jacobian: bool) -> None:
        self.model, self.rows, self.vector = model, rows, Standardised(model, jacobian)
        self.l1_penalty, self.start = self.vector.l1_penalty, self.vector.start()
        self.transformed_count = self.vector.size - self.vector.split
        self.edge_meanings = self.vector.edge_meanings
        self.modes_meaning = " ".join(
            filter(None, (each.modes_meaning(self.vector) for each in _CAUSES_OF_MODES))
        )
        self._kept = CentredRows(self.vector, rows.in_memory()) if model.main.is_wide else None
        if (
            Subsampled.of(model.family).third_derivative_bound
            and self.l1_penalty is None
            and not model.is_firth
        ):
            self.remainders = partial(remainders, self.vector, rows)

    def _sum(self, work: Callable[[CentredRows], Any], merge: Callable[..., Any] = add) -> Any:
        """One pass over the rows. Data small enough to be one block are centred only once."""
        if self._kept is not None:
            return work(self._kept)
        vector, whole, seen = self.vector, id(self.rows), []

        def on_block(block: Design) -> Any:
            centred = CentredRows(vector, block)
            if id(block) == whole:
                seen.append(centred)
            return work(centred)

        total = self.rows.reduce(on_block, merge)
        self._kept = next(iter(seen), None)
        return total

    def constrain(self, thetas: np.ndarray) -> Params:
        return self.vector.constrain(thetas)

    def other_starts(self, mode: np.ndarray) -> np.ndarray:
        return np.vstack([e.other_starts(self.vector, self.rows, mode) for e in _CAUSES_OF_MODES])

    def log_density(self, thetas: np.ndarray) -> np.ndarray:
        return self.log_likelihood(thetas) + self.vector.log_prior(thetas)

    def gradient(self, thetas: np.ndarray) -> np.ndarray:
        return self.likelihood_gradient(thetas) + self.vector.prior_gradient(thetas)

    def expand(self, theta: np.ndarray) -> Expansion:
        widest = WIDEST_SPARSE_HESSIAN if self.model.main.is_wide else _WIDEST_DENSE_HESSIAN
        if len(theta) > widest and (self.model.main.is_wide or len(theta) > self.model.count):
            if self.l1_penalty is not None:
                raise Unsupported("the lasso needs a Hessian, and the columns are too many")
            diagonal, thetas = self._sum(lambda rows: rows.diagonal(theta)), theta[None]
            diagonal[: self.vector.split] += self.vector.prior_diagonal()
            return Expansion(self.log_density(thetas)[0], self.gradient(thetas)[0], None, diagonal)
        require_memory(
            6 * len(theta) ** 2,
            f"The Hessian of {len(theta):,} parameters",
            "Use fewer columns, levels or classes.",
        )
        return add_expansions(self.expand_likelihood(theta), self.vector.expand_prior(theta))

    def log_likelihood(self, thetas: np.ndarray) -> np.ndarray:
        return self._sum(lambda rows: rows.value(thetas))

    def likelihood_gradient(self, thetas: np.ndarray) -> np.ndarray:
        # Samplers ask for thousands of gradients, and centring costs more than one does.
        rows = self.rows
        fits = isinstance(rows, Design) and rows.X.size <= _MOST_KEPT_CELLS
        if fits and self._kept is None:
            self._kept = CentredRows(self.vector, rows.in_memory())
        return self._sum(lambda rows: rows.gradient(thetas))

    def expand_likelihood(self, theta: np.ndarray) -> Expansion:
        return self._sum(lambda rows: rows.expand(theta), add_expansions)

    def likelihood_precision_along(self, theta: np.ndarray, axes: np.ndarray) -> np.ndarray:
        return self._sum(lambda rows: rows.precision_along(theta, axes))

    def batch_gradient(self, thetas: np.ndarray, batch: Design, share: float) -> np.ndarray:
        gradient = CentredRows(self.vector, batch).gradient(thetas)
        return gradient + share * self.vector.prior_gradient(thetas)


def add_expansions(left: Expansion, right: Expansion) -> Expansion:
    assert left.precision is not None and right.precision is not None
    return Expansion(
        left.value + right.value, left.gradient + right.gradient, left.precision + right.precision
    )
