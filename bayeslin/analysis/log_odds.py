"""The log odds w·x + b of a shared-covariance discriminant, as logistic regression reports them."""

from __future__ import annotations

from functools import partial

import numpy as np
import pandas as pd

from bayeslin.analysis.derived import Linearised, Sampled, linearise
from bayeslin.errors import Unsupported
from bayeslin.fit import Fit
from bayeslin.generative.gaussian import GaussianClasses
from bayeslin.generative.part import by_draw
from bayeslin.model import shown_names
from bayeslin.posterior import Params


def log_odds(fit: Fit, prob: float, exponentiate: bool) -> pd.DataFrame:
    model = fit.model
    assert isinstance(model, GaussianClasses)
    classes = model.setting.classes
    if len(classes) == 1:
        raise Unsupported("the rows have only one class")
    if not model.normal.shared:
        raise Unsupported("with covariance='class' the log odds are not linear in x")
    labels = ["Intercept", *shown_names(model.normal.active_names, ["Intercept"])]
    if len(classes) > 2:
        labels = [f"{each} vs {classes[0]}: {label}" for each in classes[1:] for label in labels]
    contrasts = np.eye(len(classes))[1:] - np.eye(len(classes))[0]
    coefficients = partial(_coefficients, model, contrasts)
    found: Sampled | Linearised
    if not fit.posterior.is_point:
        found = Sampled(coefficients(fit.params))
    elif fit.posterior.errors is None:
        found = linearise(fit, coefficients)
    else:  # the closed form keeps no covariance of its estimates
        fit.require_unpooled()
        errors = _standard_errors(model, contrasts, fit.point)
        found = Linearised(fit, coefficients(fit.point)[0], errors.reshape(1, -1))
    return found.describe(prob, exponentiate).set_axis(pd.Index(labels, name="term"))


def _coefficients(model: GaussianClasses, contrasts: np.ndarray, params: Params) -> np.ndarray:
    weights, constants = model.normal.linear_scores(params)
    intercepts = constants + np.log(params["class_prior"])
    return by_draw(contrasts @ np.concatenate([intercepts[..., None], weights], axis=-1))


def _standard_errors(model: GaussianClasses, contrasts: np.ndarray, point: Params) -> np.ndarray:
    """By the delta method. The shares, the means and the covariance are independent."""
    normal, shares = model.normal, model.class_shares
    precision = np.linalg.inv(normal.covariance(point)[0, 0])
    means = point["means"][0][:, normal.active] / normal.scale
    rows, squares = normal.mode_divisor[0], contrasts**2
    of_means = squares / normal.kappa_n[:, 0]

    gaps = contrasts @ means
    slopes = gaps @ precision
    spread = of_means.sum(axis=1) + np.vecdot(slopes, gaps) / rows
    of_slopes = (spread[:, None] * np.diag(precision) + slopes**2 / rows) / normal.scale**2

    products = means @ precision @ means.T
    of_intercepts = squares @ (1 / (shares.counts + shares.a - 1)) + of_means @ np.diag(products)
    of_intercepts += np.vecdot(contrasts @ products**2, contrasts) / (2 * rows)
    return np.sqrt(np.column_stack([of_intercepts, of_slopes]))
