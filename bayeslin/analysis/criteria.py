"""An MLE's log likelihood, and the information criteria that follow from it."""

from __future__ import annotations

import numpy as np

from bayeslin.errors import Unsupported
from bayeslin.fit import Fit

TITLES = {"log_likelihood": "Log likelihood", "aic": "AIC", "bic": "BIC"}


def criteria(fit: Fit) -> dict[str, float]:
    model, value = fit.model, fit.log_likelihood
    # A conditional likelihood has a factor for each event, and none for the other rows.
    count = model.statistics["counted"] if model.encoding.recipe.conditional else model.count
    return {
        "log_likelihood": value,
        "aic": 2 * model.parameter_count - 2 * value,
        "bic": float(np.log(count)) * model.parameter_count - 2 * value,
    }


def criteria_to_show(fit: Fit) -> dict[str, float]:
    """None for a generative model, whose p(x, y) a reader would set against a regression's."""
    try:
        return {} if fit.model.generative else criteria(fit)
    except Unsupported:
        return {}
