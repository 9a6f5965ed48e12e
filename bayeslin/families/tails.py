"""The chance that a response lies beyond a bound, which censoring and survival curves need.

A tail has no closed derivative in a shape: the gamma's, the negative binomial's and Student's come
from differences, as do all of the beta's, whose eta moves its shapes.
"""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from bayeslin.families.abilities import Ability
from bayeslin.families.base import Given
from bayeslin.families.derivatives import Derivatives, with_differences
from bayeslin.families.parameters import NOISE, Parameter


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
        self,
        y: np.ndarray,
        eta: np.ndarray,
        given: Given,
        above: bool,
        parameters: Sequence[Parameter],
    ) -> Derivatives:
        """Of `log_tail`."""
        return with_differences(
            lambda at: self._tail_in_eta(y, eta, at, above),
            lambda at: self.log_tail(y, eta, at, above),
            given,
            parameters,
        )

    def tail_and_derivatives(
        self,
        y: np.ndarray,
        eta: np.ndarray,
        given: Given,
        above: bool,
        parameters: Sequence[Parameter],
    ) -> tuple[np.ndarray, Derivatives]:
        found = self.tail_derivatives(y, eta, given, above, parameters)
        return self.log_tail(y, eta, given, above) if found.value is None else found.value, found

    def _tail_in_eta(
        self, y: np.ndarray, eta: np.ndarray, given: Given, above: bool
    ) -> Derivatives:
        step = 3e-3 * given.get(NOISE, 1.0)
        at = {k: self.log_tail(y, eta + k * step, given, above) for k in range(-2, 3)}
        # Five points allow a step so long that the rounding in SciPy's CDFs does not show.
        with np.errstate(invalid="ignore"):
            slope = (8 * (at[1] - at[-1]) - (at[2] - at[-2])) / (12 * step)
            bend = (30 * at[0] - 16 * (at[1] + at[-1]) + at[2] + at[-2]) / (12 * step**2)
        return Derivatives([slope], lambda: [bend], at[0])


class TailsFromDensity(Tails):
    """As eta grows, probability crosses y at a rate that the density there gives."""

    @abstractmethod
    def _crossing(self, y: np.ndarray, eta: np.ndarray, given: Given) -> tuple[Any, Any]:
        """The log of the derivative of P(response > y) in eta, and that log's slope."""

    def _tail_in_eta(
        self, y: np.ndarray, eta: np.ndarray, given: Given, above: bool
    ) -> Derivatives:
        with np.errstate(all="ignore"):
            log_rate, of_rate = self._crossing(y, eta, given)
            tail = self.log_tail(y, eta, given, above)
            slope = (1 if above else -1) * np.exp(log_rate - tail)
        return Derivatives([slope], lambda: [slope * (slope - of_rate)], tail)


def log_of(probability: np.ndarray) -> np.ndarray:
    with np.errstate(divide="ignore"):
        return np.log(probability)
