"""The covariance of a fit's estimates."""

from __future__ import annotations

import numpy as np
import pandas as pd

from bayeslin.analysis.summary import at_boundary
from bayeslin.errors import Unsupported
from bayeslin.fit import Fit
from bayeslin.limits import require_memory
from bayeslin.regression.record import Regression


def covariance_root(fit: Fit) -> np.ndarray:
    """(directions, labels), whose cross-products are the covariance."""
    posterior = fit.posterior
    if not posterior.is_point:
        if posterior.size < 2:
            raise Unsupported("one draw has no covariance")
        draws = fit.model.tabulate(fit.params)
        return (draws - draws.mean(axis=0)) / np.sqrt(len(draws) - 1)
    if posterior.deviations is None or posterior.stopped_short:
        raise Unsupported("this point estimate has no covariance; use method='sample'")
    return fit.model.tabulate(posterior.deviations)


def vcov(fit: Fit, full: bool) -> pd.DataFrame:
    model, coefficients = fit.model, fit.model.coefficient_rows
    shown = np.flatnonzero(coefficients | (full or not coefficients.any()))
    require_memory(len(shown) ** 2, f"The covariance of {len(shown):,} estimates", "Use summary().")
    root = np.where(at_boundary(fit), np.nan, covariance_root(fit))[:, shown]
    matrix = root.T @ root
    if isinstance(model, Regression) and model.main.scores.are_separate and not fit.has_own_errors:
        # Fits of the same rows are correlated, which their separate likelihoods cannot show.
        owners = np.where(coefficients[shown], shown // model.main.width, np.nan)
        matrix[abs(owners - owners[:, None]) > 0] = np.nan
    labels = pd.Index(np.array(model.labels, dtype=object)[shown].tolist(), name="term")
    return pd.DataFrame(matrix, labels, labels)
