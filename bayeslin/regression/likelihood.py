"""The likelihood of some rows, as a function of their linear predictors."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from bayeslin.data.design import Design
from bayeslin.families.parameters import Constants
from bayeslin.families.response import Response
from bayeslin.posterior import Params


@dataclass(frozen=True)
class RowLikelihood:
    """A `linalg.tiles.Likelihood`."""

    response: Response
    constants: Constants
    rows: Design
    offset: np.ndarray | None  # (channels, 1, rows)

    @staticmethod
    def of(
        response: Response, constants: Constants, rows: Design, origin: np.ndarray | float = 0.0
    ) -> RowLikelihood:
        """`origin` is (channels, 1, 1), and is added to eta."""
        offset = None
        if rows.offset is not None or np.any(origin):
            offset = np.zeros((response.channels, 1, len(rows))) + origin
            offset[: response.scores.count] += 0 if rows.offset is None else rows.offset
        # The columns are left behind, since the predictors come ready made.
        bare = replace(rows, X=np.zeros((len(rows), 0)), blocks=())
        return RowLikelihood(response, constants, bare, offset)

    def cuts(self, length: int) -> list[slice]:
        return self.rows.spans(length)

    def take(self, rows: np.ndarray | slice) -> RowLikelihood:
        offset = None if self.offset is None else self.offset[..., rows]
        return replace(self, rows=self.rows[rows], offset=offset)

    def _arguments(self, eta: np.ndarray, own: np.ndarray) -> tuple[Design, np.ndarray, Params]:
        shifted = eta if self.offset is None else np.add(eta, self.offset, dtype=eta.dtype)
        return self.rows, shifted, self.constants.constrain(own)

    def _weighted(self, by_row: np.ndarray) -> np.ndarray:
        return by_row if self.rows.weights is None else by_row * self.rows.weights

    def log_density(self, eta: np.ndarray, own: np.ndarray) -> np.ndarray:
        return self._weighted(self.response.log_density(*self._arguments(eta, own)))

    def total(self, eta: np.ndarray, own: np.ndarray) -> np.ndarray:
        return self.response.total(*self._arguments(eta, own))

    def slope(self, eta: np.ndarray, own: np.ndarray) -> np.ndarray:
        return self._weighted(self.response.slope(*self._arguments(eta, own)))

    def slopes(self, eta: np.ndarray, own: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        slope, in_own = self.response.slopes(*self._arguments(eta, own))
        return self._weighted(slope), in_own

    def own_curvatures(self, eta: np.ndarray, own: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.response.own_curvatures(*self._arguments(eta, own))

    def curvature(self, eta: np.ndarray, own: np.ndarray) -> np.ndarray:
        return self._weighted(self.response.curvature(*self._arguments(eta, own)))
