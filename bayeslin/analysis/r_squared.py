"""Bayesian R², of Gelman, Goodrich, Gabry and Vehtari (2019)."""

from __future__ import annotations

import numpy as np
import pandas as pd

from bayeslin.analysis.predictive_check import probabilities, some_draws
from bayeslin.analysis.summary import describe_draws
from bayeslin.data.design import Design
from bayeslin.errors import Unsupported
from bayeslin.fit import Fit
from bayeslin.parallel import spans
from bayeslin.posterior import count_draws


def bayes_r2(fit: Fit, prob: float = 0.95) -> pd.Series:
    """In each draw, the variance of the means over that plus the mean of the variances."""
    model, labels = fit.model, fit.model.encoding.classes
    if not model.probabilistic or (labels is not None and len(labels) > 2):
        raise Unsupported("it needs probabilities of a numeric or two-class response")
    if fit.posterior.is_point:
        raise Unsupported("it needs a posterior; use method='sample', or score for the usual R²")
    count = float(model.statistics["count"])
    params = some_draws(fit, max(int(2e8 / count), 400))

    def moments(rows: Design) -> tuple[np.ndarray, np.ndarray]:
        if labels is None:
            return fit.regression.mean(params, rows), fit.regression.variance(params, rows)
        event = probabilities(model, params, rows)[..., 1]
        return event, event * (1 - event)

    def sums(block: Design) -> np.ndarray:
        """The weight, and for each draw the mean, its sum of squares and the summed noise."""
        result = np.zeros((4, count_draws(params)))
        for span in spans(len(block), 256) if len(block) else ():
            (mean, variance), weights = moments(block[span]), block[span].frequencies
            centre = mean @ weights / weights.sum()
            parts = centre, (mean - centre[:, None]) ** 2 @ weights, variance @ weights
            result = _merge(result, np.array([np.full(len(centre), weights.sum()), *parts]))
        return result

    _, _, explained, noise = fit.rows.reduce(sums, _merge)
    if not np.isfinite(explained).all():
        raise Unsupported("the response's mean may be infinite")
    return describe_draws((explained / (explained + noise))[:, None], prob).iloc[0].rename("r2")


def _merge(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    if not (left[0, 0] and right[0, 0]):
        return left + right
    merged, gap = left + right, right[1] - left[1]
    merged[1] = left[1] + gap * right[0] / merged[0]
    merged[2] += gap**2 * left[0] * right[0] / merged[0]
    return merged
