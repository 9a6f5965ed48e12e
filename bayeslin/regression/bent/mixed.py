"""A loosened mixed model, with its coefficients' own priors back.

Those coefficients are no longer near normal, so they are sampled as the family's parameters are.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from bayeslin.data.design import Design, Rows
from bayeslin.linalg.design import ColumnBlock, DesignOperator
from bayeslin.mixed.model import Profile
from bayeslin.posterior import Params
from bayeslin.regression.bent.bend import Bend
from bayeslin.regression.likelihood import RowLikelihood
from bayeslin.regression.mixed import MixedRegression
from bayeslin.regression.record import Regression

_TYPICAL_ERROR = 4  # of a coefficient in θ, times the root of the rows


class BentRegression(MixedRegression):
    def __init__(self, model: Regression, loose: Regression, rows: Rows) -> None:
        super().__init__(loose, rows, jacobian=True)
        errors = np.full(len(self.start), _TYPICAL_ERROR / np.sqrt(model.count))
        self.bend = bend = Bend(model, super().constrain, self.start, errors)
        self.start = bend.near(self.start[None])[0]
        size, blocks = bend.span.stop, DesignOperator(self.fixed)
        self.fixed, bent = list[ColumnBlock](), list[ColumnBlock]()
        for block, span in zip(blocks.blocks, blocks.spans, strict=True):
            part = bend.matrix[span, :size]
            is_used, is_bent = np.abs(part).max(axis=0) > 0, np.arange(size) >= bend.span.start
            for kept, at in (self.fixed, is_used & ~is_bent), (bent, is_used & is_bent):
                if at.any():
                    kept.append(replace(block, values=block.values @ part[:, at]))
        self.columns = DesignOperator(bent)
        self.own_count += self.columns.size
        self.normal_count = self.l1_penalty = None

    def likelihood(self, rows: np.ndarray) -> RowLikelihood:
        plain = vars(super().likelihood(rows))
        return _BentLikelihood(**plain, bend=self.bend, columns=self.columns.take(rows))

    def log_prior(self, thetas: np.ndarray) -> np.ndarray:
        own = self.bend.log_priors(thetas[:, self.bend.span]).sum(axis=1)
        return super().log_prior(self.bend.thetas(thetas)) + own

    @property
    def _straight(self) -> np.ndarray:
        """From the other coefficients to the loosened model's."""
        return self.bend.matrix[: self.bend.span.stop, : self.bend.span.start]

    def prior_slope(self, thetas: np.ndarray) -> np.ndarray:
        return super().prior_slope(self.bend.thetas(thetas)) @ self._straight

    def prior_precision(self, theta: np.ndarray) -> np.ndarray:
        precision = super().prior_precision(self.bend.thetas(theta[None])[0])
        return self._straight.T @ precision @ self._straight

    def constrain(self, thetas: np.ndarray, effects: Sequence[np.ndarray] | None = None) -> Params:
        return super().constrain(self.bend.thetas(thetas), effects)

    def other_starts(self, mode: np.ndarray, profile: Profile) -> np.ndarray:
        loose = self.bend.thetas(mode[None])[0]

        def loose_profile(log_sds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            thetas, values = profile(log_sds)
            return self.bend.thetas(thetas), values

        return self.bend.near(super().other_starts(loose, loose_profile))


@dataclass(frozen=True)
class _BentLikelihood(RowLikelihood):
    """Its `own` begins with the bent coordinates."""

    bend: Bend
    columns: DesignOperator

    def take(self, rows: np.ndarray | slice) -> RowLikelihood:
        return replace(super().take(rows), columns=self.columns.take(rows))  # type: ignore[call-arg]

    def _arguments(self, eta: np.ndarray, own: np.ndarray) -> tuple[Design, np.ndarray, Params]:
        free, own = np.hsplit(own, [self.columns.size])
        return super()._arguments(eta + self.columns.apply(self.bend.bent(free)), own)

    def slopes(self, eta: np.ndarray, own: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        slope, in_own = super().slopes(eta, own)
        stretch = np.exp(self.bend.log_stretch(own[:, : self.columns.size]))
        return slope, np.hstack([self.columns.adjoint(slope) * stretch, in_own])
