"""The family's log density as a function of all the linear predictors."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayeslin.data.design import Design
from bayeslin.families.abilities import QuickTotal, SeveralScores
from bayeslin.families.base import Family, Given, weighted_sum
from bayeslin.families.conditional import MEMO, ConditionalFamily
from bayeslin.families.derivatives import Derivatives, SummedDerivatives, differentiate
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

    def extras(self, rows: Design) -> Given:
        """The vectors that the family is given."""
        weighs_rows = isinstance(self.family, ConditionalFamily) and "weights" in self.family.extras
        return {**rows.extras, "weights": rows.frequencies} if weighs_rows else rows.extras

    def arguments(self, rows: Design, eta: np.ndarray, own: Given) -> tuple[np.ndarray, Given]:
        """What the family's methods take after the response."""
        main, further = eta[: self.scores.count], eta[self.scores.count :]
        by_row = {
            p.name: p.constrain(each) for p, each in zip(self.predicted, further, strict=True)
        }
        given = with_precision({**self.extras(rows), **own, **by_row})
        if isinstance(self.family, ConditionalFamily):
            given = {**given, MEMO: rows.memo}
        return self.scores.squeezed(main), given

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

    def _derivatives(
        self, rows: Design, eta: np.ndarray, own: Given, parameters: Sequence[Parameter]
    ) -> Derivatives:
        return differentiate(
            self.family, rows.response, *self.arguments(rows, eta, own), parameters
        )

    def slope(self, rows: Design, eta: np.ndarray, own: Given) -> np.ndarray:
        """(channels, draws, rows)"""
        if self.predicted:
            return np.array(self._derivatives(rows, eta, own, self.predicted).slopes)
        return self.family.slope(rows.response, *self.arguments(rows, eta, own)).reshape(eta.shape)

    def slopes(self, rows: Design, eta: np.ndarray, own: Given) -> tuple[np.ndarray, np.ndarray]:
        """`slope`, and (draws, values): that of `total` in the unconstrained constants."""
        if not self.constants:
            return self.slope(rows, eta, own), np.zeros((eta.shape[1], 0))
        if isinstance(self.family, SummedDerivatives):
            at = rows.response, *self.arguments(rows, eta, own), rows.frequencies
            return self.slope(rows, eta, own), self.family.own_slope(*at)
        found = self._derivatives(rows, eta, own, self._parameters).slopes
        slopes = [found[at] for at in self._places]
        sums = [weighted_sum(each, rows.weights) for each in slopes[self.channels :]]
        return np.array(slopes[: self.channels]), np.column_stack(sums)

    def curvature(self, rows: Design, eta: np.ndarray, own: Given) -> np.ndarray:
        """(channels, channels, draws, rows): minus the derivative of `slope`.

        Within strata it is only the diagonal, and `curvature_times` has the whole.
        """
        require_curvature(self.channels, eta[0].size)
        if not self.predicted:
            main = self.family.curvature(rows.response, *self.arguments(rows, eta, own))
            return main.reshape(self.channels, *eta.shape)
        return self._derivatives(rows, eta, own, self.predicted).matrix(eta.shape[1:])

    def curvature_parts(
        self, rows: Design, eta: np.ndarray, own: Given
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """As `SeveralScores` gives them. Of any other family, only the diagonal is to be read."""
        if self.scores.several:
            return SeveralScores.of(self.family).curvature_parts(eta)
        return np.einsum("cc...->c...", self.curvature(rows, eta, own)), None

    def curvature_times(
        self, rows: Design, eta: np.ndarray, own: Given, vectors: np.ndarray
    ) -> np.ndarray:
        """Within strata, the whole curvature times `vectors`, which `eta` broadcasts against."""
        assert isinstance(self.family, ConditionalFamily)
        at = self.arguments(rows, eta, own)
        return self.family.curvature_times(rows.response, *at, vectors[0])[None]

    def curvatures(self, rows: Design, eta: np.ndarray, own: Given) -> tuple[np.ndarray, ...]:
        """Of `total`, for one draw: in eta, (channels, channels, rows); between eta and the
        unconstrained constants, (channels, values, rows); and among those, (values, values)."""
        weights, channels = rows.frequencies, self.channels
        if isinstance(self.family, SummedDerivatives):
            at = rows.response, *self.arguments(rows, eta, own), weights
            crossed, among = self.family.own_curvatures(*at)
            return self.curvature(rows, eta, own)[:, :, 0] * weights, crossed[None], among
        whole = self._derivatives(rows, eta, own, self._parameters).matrix(eta.shape[1:])
        whole = whole[self._places][:, self._places, 0] * weights
        of_eta, of_own = whole[:channels], whole[channels:]
        return of_eta[:, :channels], of_eta[:, channels:], of_own[:, channels:].sum(axis=2)
