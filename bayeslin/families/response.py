"""The family's log density as a function of all the linear predictors."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bayeslin.data.design import Design
from bayeslin.families.abilities import QuickTotal
from bayeslin.families.base import Family, Given
from bayeslin.families.parameters import Parameter, with_precision
from bayeslin.families.scores import Scores
from bayeslin.limits import require_curvature

_STEP = 1e-3  # long enough for slopes that are themselves differences


@dataclass(frozen=True)
class Response:
    """`eta` is (channels, draws, rows): the main scores, then one for each of `predicted`.

    `own` holds the family's other parameters, each (draws, size). Only `total` applies weights.
    """

    family: Family
    scores: Scores
    predicted: Sequence[Parameter]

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

    def slope(
        self, rows: Design, eta: np.ndarray, own: Given, constants: Sequence[Parameter] = ()
    ) -> np.ndarray:
        """(channels, draws, rows), then the slope in the unconstrained value of each constant."""
        at = rows.response, *self.arguments(rows, eta, own)
        main, *further = self.family._slopes([*self.predicted, *constants], *at)
        main = main.reshape(self.scores.count, *eta.shape[1:])
        return np.concatenate([main, further]) if further else main

    def curvature(self, rows: Design, eta: np.ndarray, own: Given) -> np.ndarray:
        """(channels, channels, draws, rows): minus the derivative of `slope`."""
        count = self.scores.count
        require_curvature(self.channels, eta[0].size)
        main = self.family.curvature(rows.response, *self.arguments(rows, eta, own))
        main = main.reshape(count, count, *eta.shape[1:])
        if not self.predicted:
            return main
        moves = _STEP * np.eye(self.channels)[count:, :, None, None]
        falls = [self.slope(rows, eta - m, own) - self.slope(rows, eta + m, own) for m in moves]
        further = np.array(falls) / (2 * _STEP)
        return np.concatenate(
            [np.concatenate([main, further[:, :count].swapaxes(0, 1)], 1), further]
        )
