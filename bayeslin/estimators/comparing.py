"""`compare` and `pool`, which take several estimators."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from bayeslin.analysis import comparison, pooling
from bayeslin.analysis.loo import MOST_ROWS
from bayeslin.errors import OptionError, listing
from bayeslin.estimators.fitted import (
    Fitted,
    copy_with,
    fit_of,
    parameters_of,
    positive_integer,
    working,
)
from bayeslin.fit import Fit
from bayeslin.prediction.requests import Request

_FREE_TO_DIFFER = {"random_state", "progress", "engine"}


def compare(
    fits: Mapping[Any, Any],
    data: Any = None,
    *,
    max_rows: int = MOST_ROWS,
    folds: int | None = None,
    by: Any = None,
) -> pd.DataFrame:
    """Rank fits of one response by how well they predict new rows, the best first.

    Parameters
    ----------
    fits
        Fitted estimators by name. Classifiers are all scored on p(y | x).
    data
        Held-out rows: a frame, or `(X, y)` or `(X, y, weights)`. Without them, LOO is used.
        A frame is weighted by the column that weighted the fit, if it has that column.
    max_rows
        LOO scores a random subsample of this size if there are more rows.
    folds, by
        Either one replaces LOO by refits, on the same folds for every fit, as in `kfold`.

    Returns
    -------
    DataFrame
        `elpd`, `se`, `elpd_diff`, `diff_se` (with any subsampling error) and `rows_scored`.
        LOO adds `p_loo` and `unreliable`.

    Examples
    --------
    >>> level = bl.LinearRegression("y ~ 1", method="map").fit(points)
    >>> bl.compare({"level": level, "line": line}, data=points)["rmse"].round(2).to_dict()
    {'line': 0.85, 'level': 1.41}
    """
    if not isinstance(fits, Mapping) or not fits:
        raise OptionError("Pass the fits by name, as in bl.compare({'small': fit, 'big': other}).")
    inner = _fits_of(fits)
    with working(next(iter(fits.values())), "compare"):
        for fit in inner.values():
            fit.posterior.require_our_likelihood(of_training_rows=False)
        most = positive_integer("max_rows", max_rows)
        leniencies = {name: Request(unseen=each.unseen).leniency for name, each in fits.items()}
        return comparison.compare(inner, data, most, folds, by, leniencies)


def pool(fits: Iterable[Any]) -> Any:
    """One fitted estimator from fits of one model to several imputations of a data set.

    Posteriors are mixed and widened, and point estimates combined, by Rubin's rules. It has no
    training rows, so `effects` needs `data=`, and checks belong to the single fits.

    Examples
    --------
    >>> guesses = [points.assign(y=points["y"] + [0, 0, 0, 0, shift]) for shift in (-1, 0, 1)]
    >>> fits = [bl.LinearRegression("y ~ x", method="map").fit(each) for each in guesses]
    >>> bl.pool(fits).coef_.round(2)
    array([0.8])
    """
    listed = list(fits) if isinstance(fits, Iterable) else []
    if len(listed) < 2:
        raise OptionError("Pass a list of at least two fits, one for each imputation.")
    inner, first = _fits_of(dict(enumerate(listed))), listed[0]
    for number, other in enumerate(listed):
        if type(other) is not type(first):
            raise OptionError(f"Fits 0 and {number} are of different classes. Use one model.")
        ours, theirs = parameters_of(first), parameters_of(other)
        if unlike := [
            k for k in ours if k not in _FREE_TO_DIFFER and repr(ours[k]) != repr(theirs[k])
        ]:
            raise OptionError(
                f"Fits 0 and {number} differ in {listing(unlike)}. Fit each imputation alike."
            )
    with working(first, "pool"):
        return copy_with(first, pooling.pool(list(inner.values())))


def _fits_of(estimators: Mapping[Any, Any]) -> dict[Any, Fit]:
    for name, each in estimators.items():
        if not (isinstance(each, Fitted) and each.__sklearn_is_fitted__()):
            raise OptionError(f"{name!r} is not a fitted bayeslin estimator. Call fit first.")
    return {name: fit_of(each) for name, each in estimators.items()}
