"""The log likelihood of a regression at its MLE, with every constant, as R reports it."""

from __future__ import annotations

import numpy as np

from bayeslin.data.design import PRECISION, Rows, within_strata
from bayeslin.model import total_log_likelihood
from bayeslin.posterior import Params
from bayeslin.regression.least_squares import least_squares_of
from bayeslin.regression.mixed import MixedRegression
from bayeslin.regression.record import Regression


def maximum(model: Regression, point: Params, rows: Rows) -> float:
    """The effects of groups and smooths are integrated out, as they were to find the point."""
    if model.effects.terms:
        mixed = MixedRegression(model, within_strata(rows), jacobian=False)
        marginal = mixed.marginal()
        value = marginal.in_batches(marginal.log_likelihood, mixed.unconstrain(point))[0]
        return float(value) + (normal_constant(model, rows) if model.is_normal else 0)
    if not model.sufficient:
        return total_log_likelihood(model, point, rows)
    with np.errstate(divide="ignore"):  # an exact fit
        log_variance = np.log(least_squares_of(model).rss / model.count)
    return normal_constant(model, rows) - model.count * float(log_variance + 1) / 2


def normal_constant(model: Regression, rows: Rows) -> float:
    """The part of a normal log likelihood that holds no parameter."""
    log_precision = model.statistics.get("log_precision", 0)
    if PRECISION in model.encoding.extras and "log_precision" not in model.statistics:
        log_precision = np.log(rows.in_memory().precisions).sum()  # a fit saved in an old format
    return float(log_precision - model.count * np.log(2 * np.pi)) / 2
