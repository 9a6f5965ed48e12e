"""Bayesian R², of Gelman, Goodrich, Gabry and Vehtari (2019)."""

from __future__ import annotations

from functools import reduce

import numpy as np
import pandas as pd

from bayeslin.analysis.predictive_check import expected_response, response_variance, some_draws
from bayeslin.analysis.summary import describe_draws
from bayeslin.data.design import Design
from bayeslin.data.moments import Moments
from bayeslin.errors import Unsupported
from bayeslin.fit import Fit
from bayeslin.parallel import spans


def bayes_r2(fit: Fit, prob: float = 0.95) -> pd.Series:
    """In each draw, the variance of the means over that plus the mean of the variances."""
    model, labels = fit.model, fit.model.encoding.classes
    if not model.probabilistic or (labels is not None and len(labels) > 2):
        raise Unsupported("it needs probabilities of a numeric or two-class response")
    if fit.posterior.is_point:
        raise Unsupported("it needs a posterior; use method='sample', or score for the usual R²")
    params = some_draws(fit, max(int(2e8 / model.count), 400))

    def moments(rows: Design) -> tuple[Moments, np.ndarray]:
        """For each draw, those of the rows' means, and the sum of their variances."""
        means = Moments.of(expected_response(fit, params, rows).T, rows.weights, joint=False)
        return means, response_variance(fit, params, rows) @ rows.frequencies

    def of_block(block: Design) -> tuple[Moments, np.ndarray]:
        return reduce(_merge, (moments(block[span]) for span in spans(len(block), 256)))

    with np.errstate(invalid="ignore"):
        means, noise = fit.rows.reduce(of_block, _merge)
    if not np.isfinite(explained := means.root**2).all():
        raise Unsupported("the response's mean may be infinite")
    return describe_draws((explained / (explained + noise))[:, None], prob).iloc[0].rename("r2")


def _merge(left: tuple, right: tuple) -> tuple:
    return left[0] + right[0], left[1] + right[1]
