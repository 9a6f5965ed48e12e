"""The functions that take several estimators."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayeslin.analysis import comparison, pooling
from bayeslin.analysis.anova import TESTS, anova_of_nested
from bayeslin.analysis.labels import MOST_LEVELS
from bayeslin.analysis.loo import MOST_ROWS
from bayeslin.analysis.side_by_side import side_by_side
from bayeslin.decision import probability
from bayeslin.errors import OptionError, listing, require_choice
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
from bayeslin.report.fits_table import FitsTable

_FREE_TO_DIFFER = {"random_state", "progress", "engine"}


def compare(
    fits: Mapping[Any, Any],
    data: Any = None,
    *,
    max_rows: int = MOST_ROWS,
    folds: int | None = None,
    by: Any = None,
    time: Any = None,
) -> pd.DataFrame:
    """Rank fits of one response by how well they predict new rows, the best first.

    Parameters
    ----------
    fits
        Fitted estimators by name. Classifiers are all scored on p(y | x), and models of `y` and
        of `log(y)` on the density of y.
    data
        Held-out rows: a frame, or `(X, y)` or `(X, y, weights)`. Without them, LOO is used.
        A frame is weighted by the column that weighted the fit, if it has that column.
    max_rows
        LOO scores a random subsample of this size if there are more rows.
    folds, by, time
        Any of them replaces LOO by refits, on the same folds for every fit, as in `kfold`.

    Returns
    -------
    DataFrame
        `elpd`, `se`, `elpd_diff`, `diff_se` (with any subsampling error) and `rows_scored`.
        LOO adds `p_loo` and `unreliable`.

    Notes
    -----
    Fits of `y` and of its `log`, `log2`, `log10`, `log1p` or `sqrt` in the formula are all scored
    on the density of y, through the Jacobian. Other differing responses are refused. Fits of
    different rows or weights can be compared only on held-out rows. Beside a model of counts, a
    continuous model is scored by its probability of rounding to each count. Censored fits must have
    the same bounds and starts.

    Held-out classes also get `log_loss`, `brier`, `auc` and `accuracy`; with over two classes,
    `brier` is a sum and `auc` an average over the classes. Held-out numbers get `rmse`, and the 90%
    intervals' `coverage_90`, `worst_fifth_90` and `interval_score_90`. Beside a model of y, those
    of a model of log y are on y's scale, where its estimate is a median. A held-out frame is
    weighted by the fit's weight column, whereas `score` uses only the weights that you pass.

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
        return comparison.compare(inner, data, most, folds, by, leniencies, time)


def anova(*fits: Any, test: str | None = None) -> pd.DataFrame:
    """Test nested regressions of the same rows, each against the next smaller.

    Least squares gets F tests, and other MLEs likelihood-ratio tests, which allow for a variance
    that is zero under the null. A posterior is tested through the MLE on the same rows.

    Parameters
    ----------
    fits
        Two or more in any order, or one dict of them by name.
    test
        `"likelihood-ratio"` or `"wald"`. The second is the default where the errors are not the
        model's own.

    Notes
    -----
    It checks that the fits have the same rows, and that each is a special case of the next. It
    compares what the columns span, so `x` lies within `poly(x, 2)`. It compares families by their
    densities, so a Poisson lies within a negative binomial. Without dense rows in memory, the
    family must be the same and the terms must match by name. REML fits are refitted by ML.

    Where the null puts a variance or a dispersion at zero, `p_value` is the mean of the χ² tails
    with `df` and `df` − 1. That is right in large samples for one such parameter, and an upper
    bound for several. A test is refused if the null leaves a parameter with no meaning, as a
    Poisson does the slopes of `zero ~ z`. lme4 ignores the edge at zero, so for one variance its
    p-value is twice ours.

    Examples
    --------
    >>> level = bl.LogisticRegression("cured ~ 1", method="map").fit(trial)
    >>> bl.anova(level, odds)["p_value"].round(3).tolist()
    [nan, 0.184]
    """
    if test is not None:
        require_choice("test", test, TESTS)
    named = _by_name(fits[0] if len(fits) == 1 else fits)
    if len(named) < 2:
        raise OptionError("Pass two or more fits, as in bl.anova(small, large), or use anova().")
    inner = _fits_of(named)
    with working(next(iter(named.values())), "anova"):
        return anova_of_nested(inner, test)


def table(
    fits: Any,
    prob: float = 0.95,
    exponentiate: bool | Sequence[bool] = False,
    *,
    spread: str = "interval",
    stars: bool = False,
    digits: int = 2,
    max_levels: int = MOST_LEVELS,
) -> FitsTable:
    """Several fits side by side, for a paper: `to_text`, `to_markdown`, `to_html`, `to_latex`.

    Parameters
    ----------
    fits
        A list of fitted estimators, or a dict of them by name.
    exponentiate
        Whether to show odds or rate ratios, for all the fits or for each.
    spread
        What goes beneath each estimate: its `"interval"` or its `"sd"`.
    stars
        Whether to mark an MLE's p-values below 0.05, 0.01 and 0.001.
    digits
        The least number of decimals.
    max_levels
        A factor with more levels is folded into one line.

    Examples
    --------
    >>> bl.table({"MLE": line, "Bayes": posterior}).to_frame().loc["AIC"].tolist()
    ['18.5', '']
    """
    prob, digits = probability("prob", prob), positive_integer("digits", digits)
    max_levels = positive_integer("max_levels", max_levels)
    require_choice("spread", spread, ("interval", "sd"))
    if not (named := _by_name(fits)):
        raise OptionError("Pass one or more fits, as in bl.table([small, large]).")
    ratios = np.atleast_1d(np.asarray(exponentiate))
    if ratios.dtype != bool or (np.ndim(exponentiate) and ratios.shape != (len(named),)):
        raise OptionError(
            f"exponentiate={exponentiate!r:.60} is not valid. Use True or False, or a list with "
            "one for each fit."
        )
    inner, each = _fits_of(named), np.broadcast_to(ratios, len(named)).tolist()
    with working(next(iter(named.values())), "table"):
        return FitsTable(*side_by_side(inner, prob, each, spread, bool(stars), digits, max_levels))


def _by_name(fits: Any) -> dict[str, Any]:
    """Those that have no names are numbered."""
    if not isinstance(fits, Mapping):
        listed = fits if isinstance(fits, Iterable) and not isinstance(fits, str) else [fits]
        return {f"({number})": each for number, each in enumerate(listed, 1)}
    if len(named := {str(name): each for name, each in fits.items()}) < len(fits):
        raise OptionError("Two of the fits' names read the same. Give each its own.")
    return named


def pool(fits: Iterable[Any]) -> Any:
    """One fitted estimator from fits of one model to several imputations of a data set.

    Posteriors are mixed and widened, and point estimates combined, by Rubin's rules. It has no
    training rows, so `effects` needs `data=`, and checks belong to the single fits.

    Point estimates get Barnard and Rubin's degrees of freedom, as in R's mice. Posteriors' chains
    are joined, so no R-hat is shown, and the gaps between them are stretched to allow for how few
    they are. Use at least five.

    If a term such as `s(x)` or `scale(x)` learnt other knots or constants from each imputation,
    `pool` refits them all with shared ones.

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
