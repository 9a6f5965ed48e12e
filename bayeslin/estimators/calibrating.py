"""The methods that hold predictions to the errors on rows that the fit did not see."""

from __future__ import annotations

from typing import Any, Self

import pandas as pd
from sklearn.base import is_classifier
from sklearn.utils.metaestimators import available_if

from bayeslin.analysis.calibrating import calibrated, given_rows
from bayeslin.analysis.coverage import coverage
from bayeslin.data.schema import Encoded
from bayeslin.decision import probability
from bayeslin.estimators.fitted import copy_that_calibrates, copy_with
from bayeslin.estimators.predicting import Predicting
from bayeslin.fit import Fit
from bayeslin.prediction import sets
from bayeslin.prediction.requests import Request, over_all_rows


class Calibrating(Predicting):
    def with_calibration(self, data: Any = None, y: Any = None, sample_weight: Any = None) -> Self:
        """A copy whose prediction intervals and sets follow its errors near each prediction.

        The errors are those of the training rows, each left out, or else of the held-out rows in
        `data`. Estimates, probabilities and draws do not change. The calibration stays through
        `compact` and `save`. The copy and its clones calibrate on left-out rows whenever they are
        fitted, so the method may be called before `fit`.

        - Counts and bounds: calibration keeps counts whole, and ends within the family's range and
          the trials. A value where the responses pile up and stop, such as zero, is a bound too.
        - Groups: calibration has separate errors for known groups and for new ones. Those of new
          groups widen as Student's t does when the groups are few.
        - Weights: calibration counts frequencies as rows, scales errors by precisions, and weights
          them by sampling weights.
        - `partial_fit`, `bl.pool`, `with_posterior`: calibration is dropped, with a warning.
        - `errors=`: calibration fits once more without it, for the rows' leverages.
        - `ar1`, or `unstructured` in `sigma`'s place: calibration needs held-out `data`.
        - Censoring, delayed entry, strata, or under 20 rows: calibration is refused.

        Whole numbers and piles at a bound make intervals cover more than `prob`. A 99% interval
        takes 199 errors, and with fewer it warns. A poor model's estimate can lie outside its
        calibrated interval.

        A regression's row is left out by one Newton step on its linear predictors, whose covariance
        comes from the draws. Generative models and the perceptron are refitted on ten folds. So is
        a regression with no covariance, or with over 5% of its leverages above 0.85. Refits need
        the rows in memory. At most 50,000 rows are used. Each error is divided by the model's sd
        for its row. Their mean and size are smoothed along the ranks of the predictions, and the
        quantiles of the rest are taken in wider windows. Each step is shrunk towards the value for
        all the rows, by the share of its variation that chance would explain.

        Examples
        --------
        >>> x = np.linspace(1, 9, 400)
        >>> fan = pd.DataFrame({"x": x, "y": x + x * np.sin(np.arange(400))})
        >>> fit = bl.LinearRegression("y ~ x", method="map").fit(fan).with_calibration()
        >>> ends = fit.predict_interval(pd.DataFrame({"x": [2, 8]}))
        >>> (ends["upper"] - ends["lower"]).round().tolist()
        [4.0, 16.0]
        """
        given = any(each is not None for each in (data, y, sample_weight))
        if not (given or self.__sklearn_is_fitted__()):
            return copy_that_calibrates(self)
        leniency = Request(unseen=self.unseen).leniency
        with self._using_fit("with_calibration") as fit:
            rows = given_rows(fit, data, y, sample_weight, leniency)
            return copy_with(self, calibrated(fit, rows))

    @available_if(is_classifier)
    def predict_set(self, X: Any, prob: float = 0.95, *, groups: str = "own") -> pd.DataFrame:
        """For each row, the likeliest classes that hold the true one with at least `prob`.

        The frame has a boolean column for each class. The probabilities are the model's, unless
        `with_calibration` has replaced them by what happened on left-out rows.

        A set is never empty. After `with_calibration`, a set goes as far down the classes as the
        true one lay for rows of which the model was about as sure. That mends an overconfident
        model, and gives the perceptron sets. The rate is meant to hold for doubtful rows as well as
        easy ones, so overall it is above `prob`. To assume another prevalence, call `with_decision`
        first.

        Examples
        --------
        >>> odds.predict_set(trial.iloc[[0, -1]], prob=0.75).to_numpy().tolist()
        [[True, False], [True, True]]
        """
        prob = probability("prob", prob)

        def work(fit: Fit, rows: Encoded) -> pd.DataFrame:
            chosen = sets.sets(fit, rows.design, sets.class_logs(fit, rows.design), prob)
            columns = pd.Index(fit.model.encoding.classes, name="class")
            frame = pd.DataFrame(over_all_rows(rows, chosen), rows.index, columns)
            return frame if rows.complete.all() else frame.astype("boolean")

        return self._by_rows("predict_set", X, work, Request(groups))

    def coverage(
        self, data: Any = None, y: Any = None, sample_weight: Any = None, *, prob: float = 0.95
    ) -> pd.DataFrame:
        """How often intervals or sets hold the truth, in each fifth of the predictions and in all.

        The rows are the training rows, each left out, or else those of `data`. Intervals also get
        their mean `width` and `interval_score`, where lower is better. Sets get their mean `size`,
        and their fifths are of the likeliest class's probability.

        The interval score is the width, plus 2 / (1 − `prob`) times any miss.

        Examples
        --------
        >>> line.coverage(points).loc["all", ["coverage", "width"]].round(1).tolist()
        [1.0, 8.2]
        """
        prob, leniency = probability("prob", prob), Request(unseen=self.unseen).leniency
        with self._using_fit("coverage") as fit:
            return coverage(fit, given_rows(fit, data, y, sample_weight, leniency), prob)
