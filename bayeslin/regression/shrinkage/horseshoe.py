"""Gibbs sweeps for linear regression under the regularised horseshoe, many chains in lock step.

The slopes are drawn together given their widths. Each scale then takes Metropolis steps, in
which a slope that the data hardly know moves with its width, so that there is no funnel.
"""

from __future__ import annotations

import numpy as np

from bayeslin.linalg.design import ColumnBlock
from bayeslin.linalg.ridge import solve_ridge
from bayeslin.posterior import Params
from bayeslin.regression.record import Regression
from bayeslin.regression.shrinkage.centred import CentredRegression
from bayeslin.terms.priors.horseshoe import Horseshoe, moved_reach, of_slopes, precision_of

_GLOBAL, _SIGMA, _SLAB = range(3)  # the columns of `scales`, which are logs of sds
# Each move's scale, and whether every reach follows it.
_MOVES = ((_GLOBAL, True), (_SIGMA, False), (_SLAB, False), (_GLOBAL, False), (_GLOBAL, True))
_ACCEPTANCE = 0.44


def applies_to(model: Regression) -> bool:
    if not (model.sufficient and model.why_no_derivatives and CentredRegression.applies_to(model)):
        return False
    return model.main.coefficient_priors[-1].distribution == "Horseshoe"


class HorseshoeSweeps:
    """`reach` holds log(global · local) for each slope, and `slopes` are standardised."""

    def __init__(self, model: Regression, chains: int, rng: np.random.Generator) -> None:
        self.centred, self.rng, fixed = CentredRegression(model), rng, model.main
        self.units = fixed.moments.scale[:-1]
        self.X, self.y = self.centred.rows(self.units)
        width, unit = self.X.shape[1], fixed.scale.unit
        self.prior = Horseshoe.of(fixed.coefficient_priors[-1], width, self.centred.weight, unit)
        log_noise = np.log(model.noise_scale)
        start = [self.prior.log_guess + log_noise, log_noise - np.log(2), self.prior.log_slab]
        self.scales = start + rng.normal(0, [1, 0.1, 0.2], (chains, 3))
        self.reach = self.scales[:, [_GLOBAL]] + rng.normal(1, 1, (chains, width))
        self.slopes = np.zeros((chains, width))
        self.steps = np.array([0.5, 1 / np.sqrt(model.count), 0.5, 1 / np.sqrt(width), 0.3])

    def params(self) -> Params:
        sigma = np.exp(self.scales[:, _SIGMA])
        return self.centred.with_slopes(
            self.centred.at_centre(sigma, self.rng), self.slopes / self.units
        )

    def sweep(self, gain: float) -> None:
        self._draw_slopes()
        overall, _, slab = self.scales.T[..., None]
        self.reach = moved_reach(self.reach, overall, slab, self.slopes, self.rng)
        self._move_scales(gain)

    def _draw_slopes(self) -> None:
        """As the mode, with the prior's mean and the responses perturbed by their own noise."""
        sigma, sds = (
            np.exp(self.scales[:, [_SIGMA]]),
            precision_of(self.reach, self.scales[:, [_SLAB]]) ** -0.5,
        )
        means = sds * self.rng.standard_normal(sds.shape)
        y = self.y + sigma * self.rng.standard_normal((len(sds), len(self.y)))
        self.slopes = solve_ridge(ColumnBlock(self.X), y, sds / sigma, means)

    def log_density(self, reach: np.ndarray, scales: np.ndarray, slopes: np.ndarray) -> np.ndarray:
        """Up to a constant, with the Jacobians of the logs."""
        overall, log_sigma, slab = scales.T
        squares = ((self.y - slopes @ self.X.T) ** 2).sum(axis=1)
        total = self.centred.log_noise(log_sigma) + log_sigma - squares * np.exp(-2 * log_sigma) / 2
        total += self.prior.of_shared(overall, slab, log_sigma)
        return total + of_slopes(reach, overall[:, None], slab[:, None], slopes).sum(axis=1)

    def _spread(self, reach: np.ndarray, scales: np.ndarray) -> np.ndarray:
        """Roughly each slope's posterior sd given the others."""
        information = self.centred.weight * np.exp(-2 * scales[:, [_SIGMA]])
        return (precision_of(reach, scales[:, [_SLAB]]) + information) ** -0.5

    def _move_scales(self, gain: float) -> None:
        value = self.log_density(self.reach, self.scales, self.slopes)
        for at, (which, with_reach) in enumerate(_MOVES):
            step = self.steps[at] * self.rng.standard_normal((len(value), 1))
            reach, scales = self.reach + step * with_reach, self.scales + step * np.eye(3)[which]
            stretch = self._spread(reach, scales) / self._spread(self.reach, self.scales)
            new = self.log_density(reach, scales, slopes := self.slopes * stretch**with_reach)
            odds = new - value + with_reach * np.log(stretch).sum(axis=1)
            taken = odds > -self.rng.standard_exponential(len(value))
            self.reach[taken], self.scales[taken] = reach[taken], scales[taken]
            self.slopes[taken], value[taken] = slopes[taken], new[taken]
            self.steps[at] *= np.exp(gain * (taken.mean() - _ACCEPTANCE))
