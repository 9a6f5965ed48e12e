"""Binary logistic regression under Jeffreys' prior, whose mode is Firth's estimate."""

from __future__ import annotations

from operator import add
from typing import TYPE_CHECKING, Any

import numpy as np

from bayeslin.data.design import Design, Rows
from bayeslin.declare import declaring
from bayeslin.families.bernoulli import logistic_curvature
from bayeslin.parallel import parallel_map, spans
from bayeslin.posterior import Params
from bayeslin.protocols import Expansion, Lacking, difference_gradient
from bayeslin.regression.row_target import RowTarget
from bayeslin.regression.tiles import Tile

if TYPE_CHECKING:
    from bayeslin.regression.record import Regression


def declare_prior(model: Regression, rows: Design, eta: Any) -> None:
    import pymc as pm
    import pytensor.tensor as pt

    matrix = model.main.matrix(rows).dense()
    A = declaring.data("design", matrix / np.linalg.norm(matrix, axis=0))
    weight = declaring.data("counts", rows.frequencies) * pt.sigmoid(eta) * pt.sigmoid(-eta)
    root = pt.linalg.cholesky(A.T @ (weight[:, None] * A))
    pm.Potential("jeffreys", pt.log(pt.diag(root)).sum())


def log_prior(model: Regression, params: Params, rows: Rows) -> np.ndarray:
    return FirthTarget(model, rows, jacobian=False).penalty(model.main.centred(params))


class FirthTarget(RowTarget):
    """Adds half the log determinant of the Fisher information."""

    batch_gradient = Lacking("Jeffreys' prior is not a sum over rows")

    def _information(self, coefficients: np.ndarray) -> np.ndarray:
        units = self.model.main.units

        def of_block(block: Tile) -> np.ndarray:
            A = block.matrices[0].dense() * units

            def of_draws(draws: slice) -> np.ndarray:
                eta = block.eta([coefficients[:, draws]])[0]
                return (A.T * (logistic_curvature(eta) * block.rows.frequencies)[:, None]) @ A

            batches = spans(coefficients.shape[1], 2**18 // max(A.size, 1))
            return np.concatenate(list(parallel_map(of_draws, batches)))

        return self._sum(of_block)

    def penalty(self, coefficients: np.ndarray) -> np.ndarray:
        batches = spans(coefficients.shape[1], 2**22 // coefficients.shape[2] ** 2)
        signs, logs = np.hstack(
            [np.linalg.slogdet(self._information(coefficients[:, draws])) for draws in batches]
        )
        return np.where(signs > 0, logs / 2, -np.inf)

    def _penalty_gradient(self, thetas: np.ndarray) -> np.ndarray:
        coefficients, units = self.vector.coefficients(thetas)[0], self.model.main.units
        information = np.nan_to_num(self._information(coefficients))
        covariance = np.linalg.pinv(information, rtol=1e-15, hermitian=True)

        def of_block(block: Tile) -> np.ndarray:
            A, eta = block.matrices[0].dense() * units, block.eta([coefficients])[0]
            leverage = np.array([((A @ each) * A).sum(axis=1) for each in covariance])
            leverage *= logistic_curvature(eta) * block.rows.frequencies
            return -0.5 * (leverage * np.tanh(eta / 2)) @ A

        return self._sum(of_block, add)

    def log_density(self, thetas: np.ndarray) -> np.ndarray:
        return super().log_density(thetas) + self.penalty(self.vector.coefficients(thetas)[0])

    def gradient(self, thetas: np.ndarray, *, rough: bool = False) -> np.ndarray:
        return super().gradient(thetas, rough=rough) + self._penalty_gradient(thetas)

    def expand(self, theta: np.ndarray) -> Expansion:
        plain, thetas = super().expand(theta), theta[None]
        hessian = difference_gradient(self._penalty_gradient, thetas, 0)[0]
        return Expansion(
            plain.value + self.penalty(self.vector.coefficients(thetas)[0])[0],
            plain.gradient + self._penalty_gradient(thetas)[0],
            plain.precision - (hessian + hessian.T) / 2,
        )
