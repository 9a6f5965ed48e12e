"""The family's log density as a function of all the linear predictors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayeslin.data.design import Design
from bayeslin.families.abilities import QuickTotal
from bayeslin.families.base import Family, Given, weighted_sum
from bayeslin.families.derivatives import Derivatives, SummedDerivatives, differentiate, pairs
from bayeslin.families.parameters import Parameter, with_precision
from bayeslin.families.scores import Scores
from bayeslin.limits import require_curvature


@dataclass(frozen=True)
class Response:
    """`eta` is (channels, draws, rows): the main scores, then one for each of `predicted`.

    `own` holds the family's other parameters, each (draws, size). What is summed over rows is
    weighted, and what is by row is not.
    """

    family: Family
    scores: Scores
    predicted: Sequence[Parameter]
    constants: Sequence[Parameter]

    @property
    def channels(self) -> int:
        return self.scores.count + len(self.predicted)

    def arguments(self, rows: Design, eta: np.ndarray, own: Given) -> tuple[np.ndarray, Given]:
        """What the family's methods take after the response."""
        main, further = eta[: self.scores.count], eta[self.scores.count :]
        by_row = {
            p.name: p.constrain(each) for p, each in zip(self.predicted, further, strict=True)
        }
        return self.scores.squeezed(main), with_precision({**rows.extras, **own, **by_row})

    def log_density(self, rows: Design, eta: np.ndarray, own: Given) -> np.ndarray:
        """(draws, rows)"""
        return self.family.log_density(rows.response, *self.arguments(rows, eta, own))

    def total(self, rows: Design, eta: np.ndarray, own: Given) -> np.ndarray:
        """(draws,), up to a constant. It may overwrite `eta`."""
        return QuickTotal.of(self.family).total(
            rows.response, *self.arguments(rows, eta, own), rows.weights
        )

    @cached_property
    def _parameters(self) -> list[Parameter]:
        """In the family's order."""
        by_name = {each.name: each for each in (*self.predicted, *self.constants)}
        return [by_name[each.name] for each in self.family.parameters(1.0)]

    @cached_property
    def _places(self) -> list[int]:
        """Among the family's derivatives: each channel's, then each value's of the constants."""
        names = [None, *(each.name for each in self._parameters for _ in range(each.size))]
        ours = [None, *(each.name for each in (*self.predicted, *self.constants))]
        return [at for name in ours for at, each in enumerate(names) if each == name]

    def _derivatives(self, rows: Design, eta: np.ndarray, own: Given) -> Derivatives:
        at = self.arguments(rows, eta, own)
        return differentiate(self.family, rows.response, *at, self._parameters)

    def _slopes(self, found: Derivatives) -> np.ndarray:
        slopes = [found.slopes[at] for at in self._places[: self.channels]]
        return np.array(slopes) if self.predicted else slopes[0][None]

    def _curvatures(self, found: Derivatives, eta: np.ndarray) -> Callable[[int, int], np.ndarray]:
        by_pair = dict(zip(pairs(len(found.slopes)), found.curvatures(), strict=True))
        return lambda i, j: np.broadcast_to(by_pair[max(i, j), min(i, j)], eta.shape[1:])

    def slope(self, rows: Design, eta: np.ndarray, own: Given) -> np.ndarray:
        """(channels, draws, rows)"""
        if self.predicted:
            return self._slopes(self._derivatives(rows, eta, own))
        return self.family.slope(rows.response, *self.arguments(rows, eta, own)).reshape(eta.shape)

    def slopes(self, rows: Design, eta: np.ndarray, own: Given) -> tuple[np.ndarray, np.ndarray]:
        """`slope`, and (draws, values): that of `total` in the unconstrained constants."""
        if not self.constants:
            return self.slope(rows, eta, own), np.zeros((eta.shape[1], 0))
        if isinstance(self.family, SummedDerivatives):
            at = rows.response, *self.arguments(rows, eta, own), rows.frequencies
            return self.slope(rows, eta, own), self.family.own_slope(*at)
        found = self._derivatives(rows, eta, own)
        sums = [
            weighted_sum(found.slopes[at], rows.weights) for at in self._places[self.channels :]
        ]
        return self._slopes(found), np.column_stack(sums)

    def curvature(self, rows: Design, eta: np.ndarray, own: Given) -> np.ndarray:
        """(channels, channels, draws, rows): minus the derivative of `slope`."""
        require_curvature(self.channels, eta[0].size)
        if not self.predicted:
            main = self.family.curvature(rows.response, *self.arguments(rows, eta, own))
            return main.reshape(self.channels, *eta.shape)
        between = self._curvatures(self._derivatives(rows, eta, own), eta)
        channels = self._places[: self.channels]
        return np.array([[between(i, j) for j in channels] for i in channels])

    def own_curvatures(
        self, rows: Design, eta: np.ndarray, own: Given
    ) -> tuple[np.ndarray, np.ndarray]:
        """Of `total` for one draw, between the unconstrained constants and eta, which is
        (channels, values, rows), and among themselves."""
        if isinstance(self.family, SummedDerivatives):
            at = rows.response, *self.arguments(rows, eta, own), rows.frequencies
            crossed, among = self.family.own_curvatures(*at)
            return crossed[None], among
        between = self._curvatures(self._derivatives(rows, eta, own), eta)
        channels, values = self._places[: self.channels], self._places[self.channels :]
        crossed = np.array([[between(i, j)[0] for j in values] for i in channels])
        among = np.array([[between(i, j)[0] @ rows.frequencies for j in values] for i in values])
        return crossed * rows.frequencies, among
