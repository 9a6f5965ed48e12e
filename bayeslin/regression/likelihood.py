"""The likelihood of some rows, as a function of their linear predictors."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from bayeslin.data.design import STRATA, Design
from bayeslin.families.parameters import Constants
from bayeslin.families.response import Response
from bayeslin.linalg.design import DesignOperator
from bayeslin.parallel import spans
from bayeslin.posterior import Params

_GRAM_CELLS = 2**20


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
        bare = rows.with_columns(np.zeros((len(rows), 0)), ())
        return RowLikelihood(response, constants, bare, offset)

    def cuts(self, length: int) -> list[slice]:
        return self.rows.units.spans(length)

    def take(self, rows: np.ndarray | slice) -> RowLikelihood:
        offset = None if self.offset is None else self.offset[..., rows]
        return replace(self, rows=self.rows[rows], offset=offset)

    def _arguments(self, eta: np.ndarray, own: np.ndarray) -> tuple[Design, np.ndarray, Params]:
        shifted = eta if self.offset is None else eta + self.offset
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

    def curvature_times(self, eta: np.ndarray, own: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        return self._weighted(self.response.curvature_times(*self._arguments(eta, own), vectors))

    def gram(self, design: DesignOperator, eta: np.ndarray, own: np.ndarray) -> np.ndarray:
        """AᵀWA for one draw, where W is the whole curvature."""
        block, *others = design.blocks
        is_plain = not (others or block.is_sparse) and block.codes is None
        if self.response.scores.several and is_plain and block.is_unmixed:
            diagonal, u = self.response.curvature_parts(*self._arguments(eta, own))
            u = None if u is None else u[:, 0] * np.sqrt(self.rows.frequencies)
            return block.gram_of_parts(self._weighted(diagonal[:, 0]), u)
        if STRATA not in self.rows.extras:
            return design.gram(self.curvature(eta, own)[:, :, 0])
        parts, identity = [], np.eye(design.size)
        for some in spans(design.size, _GRAM_CELLS // design.rows):
            columns = design.apply(identity[some])
            parts.append(design.adjoint(self.curvature_times(eta, own, columns)))
        return np.vstack(parts)

    def precision(self, design: DesignOperator, eta: np.ndarray, own: np.ndarray) -> np.ndarray:
        """`gram`, followed by a row and a column for each of `own`."""
        if not own.size:
            return self.gram(design, eta, own)
        by_row, crossed, among = self.response.curvatures(*self._arguments(eta, own))
        gram = self.gram(design, eta, own) if STRATA in self.rows.extras else design.gram(by_row)
        crossed = design.adjoint(crossed)
        return np.block([[gram, crossed.T], [crossed, among]])

    def curvature(self, eta: np.ndarray, own: np.ndarray) -> np.ndarray:
        return self._weighted(self.response.curvature(*self._arguments(eta, own)))
