"""Binary logistic regression under Jeffreys' prior, whose mode is Firth's estimate."""

from __future__ import annotations

from collections.abc import Mapping
from operator import add
from typing import Any

import numpy as np

from bayeslin.data.design import Design, Rows
from bayeslin.errors import Unsupported
from bayeslin.likelihoods import declaring
from bayeslin.likelihoods.conditional.families.bernoulli import logistic_curvature
from bayeslin.likelihoods.conditional.predictors import Predictors
from bayeslin.likelihoods.conditional.regression import Regression
from bayeslin.likelihoods.conditional.target import RegressionTarget
from bayeslin.parallel import parallel_map, spans
from bayeslin.posterior import Params
from bayeslin.priors import Prior
from bayeslin.protocols import Expansion, Remainders, Target, difference_gradient


class BinaryLogistic(Regression):
    """The plain regression under every other prior."""

    @property
    def _firth(self) -> bool:
        return self.prior == "jeffreys"

    def declare(self, rows: Design | None) -> Any:
        import pymc as pm
        import pytensor.tensor as pt

        model = super().declare(rows)
        if self._firth and rows is not None:
            layout = self.layout
            with model:
                matrix = Predictors.of(layout, rows).matrix
                A = declaring.data("design", matrix / np.linalg.norm(matrix, axis=0))
                eta = pm.math.dot(model["X_centred"], model["coef"])
                for name in {"intercept_centred", "offset"} & model.named_vars.keys():
                    eta += model[name]
                weight = (
                    declaring.data("counts", rows.frequencies) * pt.sigmoid(eta) * pt.sigmoid(-eta)
                )
                root = pt.linalg.cholesky(A.T @ (weight[:, None] * A))
                pm.Potential("jeffreys", pt.log(pt.diag(root)).sum())
        return model

    @property
    def priors(self) -> Mapping[str, Prior]:
        return {"coef": Prior("Jeffreys")} if self._firth else super().priors

    @property
    def has_flat_directions(self) -> bool:
        return not self._firth and super().has_flat_directions

    def target(self, rows: Rows, *, jacobian: bool) -> Target:
        return (FirthTarget if self._firth else RegressionTarget)(self.layout, rows, jacobian)

    def log_prior(self, params: Params, rows: Rows) -> np.ndarray:
        if not self._firth:
            return super().log_prior(params, rows)
        centred = self.layout.by_score(self.layout.as_priors_see(params))
        return FirthTarget(self.layout, rows, jacobian=False).penalty(centred)


class FirthTarget(RegressionTarget):
    """Adds half the log determinant of the Fisher information."""

    def _information(self, coefficients: np.ndarray) -> np.ndarray:
        units = self.coordinates.units

        def of_block(block: Predictors) -> np.ndarray:
            A = block.matrix * units

            def of_draws(draws: slice) -> np.ndarray:
                eta = block.eta(coefficients[:, draws])[0]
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
        coefficients, units = self.coordinates.coefficients(thetas), self.coordinates.units
        information = np.nan_to_num(self._information(coefficients))
        covariance = np.linalg.pinv(information, rtol=1e-15, hermitian=True)

        def of_block(block: Predictors) -> np.ndarray:
            A, eta = block.matrix * units, block.eta(coefficients)[0]
            leverage = np.array([((A @ each) * A).sum(axis=1) for each in covariance])
            leverage *= logistic_curvature(eta) * block.rows.frequencies
            return -0.5 * (leverage * np.tanh(eta / 2)) @ A

        return self._sum(of_block, add)

    def log_density(self, thetas: np.ndarray) -> np.ndarray:
        return super().log_density(thetas) + self.penalty(self.coordinates.coefficients(thetas))

    def rough_log_density(self, thetas: np.ndarray) -> np.ndarray:
        raise Unsupported("the penalty needs double precision")

    def gradient(self, thetas: np.ndarray, *, rough: bool = False) -> np.ndarray:
        return super().gradient(thetas, rough=rough) + self._penalty_gradient(thetas)

    def expand(self, theta: np.ndarray) -> Expansion:
        plain, thetas = super().expand(theta), theta[None]
        hessian = difference_gradient(self._penalty_gradient, thetas, 0)[0]
        return Expansion(
            plain.value + self.penalty(self.coordinates.coefficients(thetas))[0],
            plain.gradient + self._penalty_gradient(thetas)[0],
            plain.precision - (hessian + hessian.T) / 2,
        )

    def batch_gradient(self, thetas: np.ndarray, batch: Design, share: float) -> np.ndarray:
        raise Unsupported("Jeffreys' prior is not a sum over rows")

    def remainders(self, mode: np.ndarray, root: np.ndarray) -> Remainders:
        raise Unsupported("Jeffreys' prior is not a sum over rows")
