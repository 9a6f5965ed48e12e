"""Slopes under the horseshoe, as terms of the mixed model with an sd for each column."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from bayeslin.data.design import Rows
from bayeslin.families.parameters import NOISE
from bayeslin.linalg.design import ColumnBlock
from bayeslin.posterior import Params
from bayeslin.regression.record import Regression
from bayeslin.regression.shrinkage.as_term import SlopesApart
from bayeslin.regression.typical import typical_noise
from bayeslin.terms.priors import horseshoe
from bayeslin.terms.priors.horseshoe import Horseshoe


class HorseshoeRegression(SlopesApart):
    """θ is that of the regression without these slopes, and then the logs of their scales.

    Those are the global one, the slab's, and the local ones of each class in turn.
    """

    def __init__(self, model: Regression, rows: Rows, *, jacobian: bool) -> None:
        fixed, at = model.main, model.main.shrunk_positions
        super().__init__(model, rows, fixed.moments.scale[at], jacobian=jacobian)
        prior = fixed.coefficient_priors[fixed.first + at[0]]
        self.prior = Horseshoe.of(prior, len(at), fixed.moments.count, fixed.scale.unit)
        self._log_typical_noise = None if NOISE in model.dims else np.log(typical_noise(model))

        by_class = (self.main_channels @ fixed.scores.from_classes).T
        self.terms = [*self.terms, *(ColumnBlock(self.values, each[:, None]) for each in by_class)]
        self.classes, self.local_count = len(by_class), 1 + len(by_class) * len(at)
        wide = np.log(fixed.scale.unit / np.sqrt(4 * len(at)))  # a slope is slower to grow
        self.start = np.r_[self.start, wide, self.prior.log_slab, np.zeros(self.local_count - 1)]

    def _scales(self, thetas: np.ndarray) -> list[np.ndarray]:
        own = thetas[:, -self.local_count - 1 :]
        return [own[:, :1], own[:, 1:2], own[:, 2:]]

    def _log_noise(self, thetas: np.ndarray) -> np.ndarray:
        if self._log_typical_noise is not None:
            return self._log_typical_noise
        return np.log(self.vector.own(thetas)[NOISE])

    def roots(self, scales: np.ndarray) -> list[np.ndarray]:
        overall, slab, local = self._scales(scales)
        sds = 1 / np.sqrt(horseshoe.precision_of(overall + local, slab))
        return [*super().roots(scales), *np.hsplit(sds, self.classes)]

    def log_prior(self, thetas: np.ndarray) -> np.ndarray:
        overall, slab, local = self._scales(thetas)
        shared = self.prior.of_shared(overall, slab, self._log_noise(thetas))[:, 0]
        return super().log_prior(thetas) + shared + horseshoe.log_half_cauchy(local).sum(axis=1)

    def redrawn(
        self, thetas: np.ndarray, effects: Sequence[np.ndarray], rng: np.random.Generator
    ) -> np.ndarray:
        """With the scales moved given the slopes, which needs no pass over the rows."""
        slopes = np.hstack([each[:, 0, :, 0] for each in effects[-self.classes :]])
        (overall, slab, local), noise = self._scales(thetas), self._log_noise(thetas)
        reach = horseshoe.moved_reach(overall + local, overall, slab, slopes, rng)

        def density(both: np.ndarray) -> np.ndarray:
            each = horseshoe.of_slopes(reach, both[0], both[1], slopes)
            return self.prior.of_shared(both[0], both[1], noise) + each.sum(axis=1, keepdims=True)

        both, strides = np.array([overall, slab]), [3 / np.sqrt(slopes.shape[1]), 0.7]
        value = density(both)
        for stride in np.diag(strides):
            other = both + stride[:, None, None] * rng.standard_normal(value.shape)
            accepted = (new := density(other)) - value > -rng.standard_exponential(value.shape)
            both, value = np.where(accepted, other, both), np.where(accepted, new, value)
        return np.hstack([thetas[:, : -self.local_count - 1], *both, reach - both[0]])

    def constrain(self, thetas: np.ndarray, effects: Sequence[np.ndarray] | None = None) -> Params:
        if effects is None:
            return self.without_slopes(super().constrain(thetas))
        params = super().constrain(thetas, effects[: -self.classes])
        slopes = np.concatenate(effects[-self.classes :], axis=1)[..., 0]
        # Each class has its own slopes, of which only softmax's contrasts are reported.
        return self.with_slopes(params, self.whole.main.scores.copies_to_classes.T @ slopes)
