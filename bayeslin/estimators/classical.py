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

        AIC and BIC count every row of the summary, such as `sigma`, and any absorbed effects.
        Groups and smooths are integrated out, and count by their sds and correlations. BIC's n is
        the sum of the frequencies, or the events of a partial or conditional likelihood. The
        density is of the formula's response, so `log(y)` cannot be compared with `y`;
        `family="lognormal"` can. Pooled and one-vs-rest fits have no likelihood, and neither do
        those with sampling weights. mgcv's AIC is conditional on the curve, and ours is marginal. A
        gamma's dispersion is the MLE, as in glmmTMB and unlike `glm`.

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

        Its diagonal is the square of the summary's `sd`, so it follows `errors=`. A plain MLE's is
        from the observed information, where R's `glm` uses the expected. Those differ unless the
        link is canonical. Between one-vs-rest fits the covariance is missing, unless `errors=`
        estimates it. A generative model has one only for a posterior.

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

        Notes
        -----
        Each is for one observation, whatever its frequency, and given its group's estimated
        effects. A posterior's are from its predictions, with any other parameter at its mean.

        - `"response"` is the response less its mean; for successes out of trials, as proportions.
        - `"pearson"` is that difference over its sd.
        - `"deviance"` is the signed root of twice the log density that the row would gain with its
          own linear predictor, and its own `zero`.
        - `"quantile"` is the normal score of the row's rank, which is standard normal under the
          right model. A count, class or censored row takes a random rank among those that it
          allows, fixed by `random_state`.
        - `"martingale"` is for times to an event, the event less the cumulative hazard.

        As in `lm` and `glm`, Pearson and deviance residuals are not divided by the constant `sigma`
        of a plain normal model, or the constant dispersion of a gamma. A censored row has no
        response or Pearson residual. With three or more classes those two have a column for each,
        and the squares of a row's Pearson residuals sum to its χ². Cox's model and matched sets
        have martingale and deviance residuals, and their `"response"` is the first.

        Unlike `glm`'s, they are scaled only by precision weights. Unlike `survreg`'s, a response
        residual is from the mean. A beta's deviance saturates at the best mean, as in mgcv, and a
        beta-binomial's Pearson residuals have its own variance, where glmmTMB's have the
        binomial's.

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

        A Wald test is an F wherever the summary uses t. Under a jackknife of G units, that of q
        coefficients is multiplied by (G − q) / (G − 1) and has at most G − q degrees of freedom, as
        Hotelling's T² does. It is cautious where q is not far below G, and missing from G on.

        With groups and a normal response, `anova()` is lmerTest's type II table. The exception is a
        factor that interacts with a number, which lmerTest tests where that number is zero. A
        negative binomial's refits estimate the dispersion again, where `car::Anova` holds it fixed.

        Examples
        --------
        >>> line.anova().loc["x", ["statistic", "p_value"]].round(3).tolist()
        [5.333, 0.104]
        """
        if test is not None:
            require_choice("test", test, TESTS)
        with self._using_fit("anova") as fit:
            return anova(fit, test)
