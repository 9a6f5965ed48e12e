"""The textbook's measures of a fit: its likelihood, covariance, residuals and tests."""

from __future__ import annotations

from typing import Any

import pandas as pd

from bayeslin.analysis.anova import TESTS, anova
from bayeslin.analysis.comparison import labelled_rows
from bayeslin.analysis.covariance import vcov
from bayeslin.analysis.criteria import criteria
from bayeslin.analysis.residuals import KINDS, residuals
from bayeslin.errors import DataError, OptionError, Unsupported, require_choice
from bayeslin.estimators.fitted import Fitted
from bayeslin.prediction.requests import Request


class _Undefined(OptionError, AttributeError):
    """So that `hasattr` can ask whether a fit has an attribute."""


class Classical(Fitted):
    def _criterion(self, name: str) -> float:
        try:
            with self._using_fit(f"{name}_") as fit:
                return criteria(fit)[name]
        except (OptionError, DataError) as error:
            raise _Undefined(str(error)) from None

    @property
    def log_likelihood_(self) -> float:
        """That of an MLE, with any groups and smooths integrated out.

        A generative model's is of the predictors and the class together.

        Examples
        --------
        >>> round(line.log_likelihood_, 3)
        -6.273
        """
        return self._criterion("log_likelihood")

    @property
    def aic_(self) -> float:
        """Akaike's criterion for an MLE: twice its parameters, less twice its log likelihood.

        Examples
        --------
        >>> round(line.aic_, 2)
        18.55
        """
        return self._criterion("aic")

    @property
    def bic_(self) -> float:
        """Schwarz's criterion for an MLE. A conditional likelihood counts events, and not rows.

        Examples
        --------
        >>> round(line.bic_, 2)
        17.38
        """
        return self._criterion("bic")

    def vcov(self, *, full: bool = False) -> pd.DataFrame:
        """The covariance of the coefficients: that of the estimates, or that of the draws.

        `full` adds the summary's other rows, such as `sigma`.

        Examples
        --------
        >>> line.vcov().round(2).loc["x"].to_dict()
        {'Intercept': -0.24, 'x': 0.12}
        """
        with self._using_fit("vcov") as fit:
            return vcov(fit, bool(full))

    def residuals(self, kind: str = "response", data: Any = None) -> Any:
        """One for each row that was fitted, as a Series with the data's index.

        Parameters
        ----------
        kind
            `"response"`, `"pearson"`, `"deviance"` or `"quantile"`; for times to an event, also
            `"martingale"`. With three or more classes, the first two have a column for each.
        data
            Other rows: a frame, or `(X, y)` or `(X, y, weights)`.

        Examples
        --------
        >>> line.residuals().round(1).tolist()
        [-0.4, 0.8, -1.0, 1.2, -0.6]
        """
        require_choice("kind", kind, KINDS)
        with self._using_fit("residuals") as fit:
            if data is not None:
                held = labelled_rows(fit, data, Request(unseen=self.unseen).leniency)
                if not len(held.design):
                    raise DataError("The data have no complete rows.")
                return residuals(fit, kind, held.design, held.index)
            try:
                rows = fit.rows.in_memory()
            except Unsupported as why:
                raise Unsupported(f"{why}; pass rows as data=") from None
            index = pd.RangeIndex(len(rows)) if fit.index is None else fit.index
            return residuals(fit, kind, rows, index)

    def anova(self, test: str | None = None) -> pd.DataFrame:
        """A type II test of each term, with its `statistic`, `df` and `p_value`.

        `test` is `"wald"`, which for least squares is the F test, or `"likelihood-ratio"`. The
        default is the second, except with least squares, groups, smooths or errors that are not
        the model's own. A posterior is tested through the MLE on the same rows.

        Examples
        --------
        >>> line.anova().loc["x", ["statistic", "p_value"]].round(3).tolist()
        [5.333, 0.104]
        """
        if test is not None:
            require_choice("test", test, TESTS)
        with self._using_fit("anova") as fit:
            return anova(fit, test)
