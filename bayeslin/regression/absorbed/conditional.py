"""Absorbed effects, given the other parameters."""

from __future__ import annotations

import numpy as np

from bayeslin.families.parameters import NOISE
from bayeslin.model import Model
from bayeslin.posterior import Params
from bayeslin.regression.least_squares import least_squares_of
from bayeslin.regression.record import Regression
from bayeslin.terms.absorbed import ABSORBED


def noise_inflation(model: Regression) -> float:
    """What frees the MAP of sigma of the bias from fitting the effects."""
    if model.is_classical:
        return float(least_squares_of(model).noise_variance(np.ones(()))) ** 0.5
    return 1.0 if model.main.shared else (model.count / model.free_count) ** 0.5


def unit_sd(model: Regression, point: Params) -> np.ndarray:
    """That of an effect whose rows' weights sum to 1, at a point estimate."""
    return point[NOISE] * noise_inflation(model) if model.is_normal else np.ones(1)


def with_absorbed(
    model: Model, params: Params, rng: np.random.Generator | None, sd: np.ndarray | None = None
) -> Params:
    """If `params` lack them: their modes, or with `rng` draws that are made on demand.

    `sd` replaces the draws' own sigma.
    """
    if not isinstance(model, Regression) or model.absorbed is None or ABSORBED in params:
        return params
    if rng is None:
        return {**params, ABSORBED: model.absorbed.modes(params["coef"])}
    sd = params.get(NOISE, np.ones(1)) if sd is None else sd
    return {**params, ABSORBED: model.absorbed.draws(params["coef"], sd, rng)}
