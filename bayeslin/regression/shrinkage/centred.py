"""Linear regression from its moments, with the intercept integrated out."""

from __future__ import annotations

from typing import Any

import numpy as np

from bayeslin.families.parameters import NOISE
from bayeslin.posterior import Params
from bayeslin.priors import is_hierarchical, log_density_function
from bayeslin.regression.record import Regression
from bayeslin.terms.priors.independent import LocationScalePrior


class CentredRegression:
    """The likelihood of the slopes is that of y ~ Normal(X·slopes, σ), and of `log_noise`."""

    # The intercept's column as a unit vector, if `rows` leaves it to be taken out of X.
    constant: np.ndarray | None = None

    def __init__(self, model: Regression) -> None:
        self.fixed, self.count = model.main, model.free_count
        self.centre = self.fixed.centre
        self.weight = self.fixed.moments.count  # unlike `count`, it includes precision weights
        self.is_wide = self.fixed.is_wide or len(self.centre) > len(self.fixed.centred_root())
        self.mean = self.fixed.moments.mean[-1]
        self._sigma_density = log_density_function(model.constants.priors[NOISE])
        prior = LocationScalePrior.of(self.fixed.coefficient_priors[: self.fixed.first])
        assert isinstance(prior, LocationScalePrior)
        # The intercept's prior. Both are 0 if there is none.
        self.mu, self.precision = prior.mu.sum(), prior.precision.sum()

    @staticmethod
    def applies_to(model: Regression) -> bool:
        """Whether the intercept has a normal prior at the centre, and all slopes have one prior."""
        fixed = model.main
        prior = LocationScalePrior.of(fixed.coefficient_priors[: fixed.first])
        simple = isinstance(prior, LocationScalePrior) and prior.is_normal
        all_share = fixed.shared is not None and not len(fixed.unshrunk_positions)
        alone = model.is_plain_linear and (all_share or len(fixed.slope_blocks) == 1)
        simple = simple and fixed.prior_is_centred
        return alone and simple and not is_hierarchical(model.constants.priors[NOISE])

    def rows(self, units: np.ndarray) -> tuple[Any, np.ndarray]:
        """X, with its columns in these units, and y."""
        root = self.fixed.centred_root()
        return root[:, :-1] / units, root[:, -1].copy()

    def log_noise(self, log_sigma: np.ndarray) -> np.ndarray:
        """σ's prior, the rows' normalising constants, and what the intercept leaves."""
        sigma = np.exp(log_sigma)
        spread = 1 + self.precision * sigma**2 / self.weight
        of_intercept = np.log(spread) + self.precision * (self.mean - self.mu) ** 2 / spread
        power = self.count - self.fixed.first
        return self._sigma_density(sigma) - power * log_sigma - of_intercept / 2

    def level_precision(self, sigma: np.ndarray) -> np.ndarray:
        """Of the intercept at the columns' centre, given σ."""
        return self.precision + self.weight / sigma**2

    def at_centre(self, sigma: np.ndarray, rng: np.random.Generator | None) -> Params:
        """σ, and any intercept as it is at the columns' centre."""
        if not self.fixed.first:
            return {NOISE: sigma}
        precision = self.level_precision(sigma)
        level = self.mean + self.precision * (self.mu - self.mean) / precision
        if rng is not None:
            level += rng.standard_normal(len(sigma)) / np.sqrt(precision)
        return {self.fixed.intercept: level, NOISE: sigma}

    def with_slopes(self, at_centre: Params, slopes: np.ndarray) -> Params:
        fixed, others = self.fixed, dict(at_centre)
        if not fixed.first:
            return {fixed.coef: slopes} | others
        intercept = others.pop(fixed.intercept) - slopes @ self.centre
        return {fixed.intercept: intercept, fixed.coef: slopes} | others
