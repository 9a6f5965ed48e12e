"""Binary logistic regression under Jeffreys' prior, whose mode is Firth's estimate."""

from __future__ import annotations

import numpy as np

from bayeslin.protocols import Expansion, difference_gradient
from bayeslin.regression import jeffreys
from bayeslin.regression.row_target import RowTarget


class FirthTarget(RowTarget):
    """Adds half the log determinant of the Fisher information."""

    sums_over_rows = False

    def _penalty(self, thetas: np.ndarray) -> np.ndarray:
        return jeffreys.log_density(self.model.main, self.rows, self._centred(thetas))

    def _penalty_gradient(self, thetas: np.ndarray) -> np.ndarray:
        return jeffreys.gradient(self.model.main, self.rows, self._centred(thetas))

    def _centred(self, thetas: np.ndarray) -> np.ndarray:
        return thetas * self.model.main.units + self.model.main.origin

    def log_density(self, thetas: np.ndarray) -> np.ndarray:
        return super().log_density(thetas) + self._penalty(thetas)

    def gradient(self, thetas: np.ndarray) -> np.ndarray:
        return super().gradient(thetas) + self._penalty_gradient(thetas)

    def expand(self, theta: np.ndarray) -> Expansion:
        plain, thetas = super().expand(theta), theta[None]
        hessian = difference_gradient(self._penalty_gradient, thetas, 0)[0]
        return Expansion(
            plain.value + self._penalty(thetas)[0],
            plain.gradient + self._penalty_gradient(thetas)[0],
            plain.precision - (hessian + hessian.T) / 2,
        )
