"""Absorbed effects, given the other parameters."""

from __future__ import annotations

import numpy as np

from bayeslin.families.parameters import NOISE
from bayeslin.model import Model
from bayeslin.posterior import Params
from bayeslin.regression.record import Regression
from bayeslin.terms.absorbed import ABSORBED


def noise_inflation(model: Regression) -> float:
    """What frees the MAP of sigma of the bias from fitting the effects."""
    if not model.is_classical:  # it integrates them out
        return 1.0
    return ((model.count + (model.prior == "jeffreys")) / (model.residual_dof or np.nan)) ** 0.5


def unit_sd(model: Regression, point: Params) -> np.ndarray:
    """That of an effect whose rows' weights sum to 1, at a point estimate."""
    return point[NOISE] * noise_inflation(model) if model.is_normal else np.ones(1)


def with_absorbed(model: Model, params: Params, rng: np.random.Generator | None) -> Params:
    """If `params` lack them: their modes, or with `rng` draws that are made on demand."""
    if not isinstance(model, Regression) or not (absorbed := model.absorbed) or ABSORBED in params:
        return params
    coef, sd = params["coef"], params.get(NOISE, 1.0)
    if rng is None:
        return {**params, ABSORBED: absorbed.at_zero - coef @ absorbed.of_columns}
    return {
        **params,
        ABSORBED: absorbed.draws(absorbed.at_zero, coef, -absorbed.of_columns, sd, rng),
    }
