"""The chance that a response lies beyond a bound, which censoring and survival curves need."""

from typing import Any

import numpy as np

from bayeslin.families.abilities import Ability
from bayeslin.families.base import Given
from bayeslin.families.parameters import NOISE


class Tails(Ability):
    def log_tail(self, y: np.ndarray, eta: np.ndarray, given: Given, above: bool) -> np.ndarray:
        """log P(response > y), or log P(response ≤ y)."""
        frozen = self.family.distribution(eta, given)
        with np.errstate(divide="ignore"):
            return frozen.logsf(y) if above else frozen.logcdf(y)

    def declare_tail(self, y: Any, eta: Any, given: Given, above: bool) -> Any:
        """`log_tail` as a graph."""
        import pymc as pm

        distribution, arguments = self.family.declare(eta, given)
        return (pm.logccdf if above else pm.logcdf)(distribution.dist(**arguments), y)

    def tail_derivatives(
        self, y: np.ndarray, eta: np.ndarray, given: Given, above: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """The `slope` and the `curvature` of `log_tail`."""
        step = 3e-3 * given.get(NOISE, 1.0)
        at = {k: self.log_tail(y, eta + k * step, given, above) for k in range(-2, 3)}
        # Five points allow a step so long that the rounding in SciPy's CDFs does not show.
        with np.errstate(invalid="ignore"):
            slope = (8 * (at[1] - at[-1]) - (at[2] - at[-2])) / (12 * step)
            return slope, (30 * at[0] - 16 * (at[1] + at[-1]) + at[2] + at[-2]) / (12 * step**2)
