"""Predictions and checks of a time to an event, for estimators whose response can be censored."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from bayeslin.analysis.concordance import concordance
from bayeslin.analysis.misfit.proportional_hazards import drift_tests
from bayeslin.data.partitions.source import is_dask
from bayeslin.decision import probability
from bayeslin.errors import DataError
from bayeslin.estimators.predicting import Predicting
from bayeslin.limits import require_memory
from bayeslin.prediction import survival
from bayeslin.prediction.requests import Request, over_all_rows


class Surviving(Predicting):
    def predict_survival(
        self, X: Any, times: Any, prob: float = 0.95, *, groups: str = "own"
    ) -> pd.DataFrame:
        """The probability of no event by each time: `estimate`, `lower` and `upper`.

        The index is X's, with a further level `time`. For any censored response, this is the
        probability of a value above each of `times`. Past the end of follow-up, a Cox fit's
        results are missing.

        A Cox fit's baseline steps up at each event time, by Efron's estimate. Its intervals are:

        - MLE: that of R's `survfit`: the delta method for the log of survival.
        - posterior, or an MLE with groups or smooths: from draws, in which each step is a gamma
          variable given the coefficients. The baseline's log is taken as linear in those. Past
          about 4,000 rows × times, three cumulants stand for the draws.

        - Before a stratum's first event its curve is 1, with no width. If every row enters late, a
          curve is of those who survive to the first entry.
        - With `errors="cluster(id)"`, only the coefficients' part allows for the clusters, and a
          warning says so.
        - A mean time is unknown past follow-up. So `predict`, and by default `effects` and `means`,
          give the mean time lived up to the last time that every stratum reached. `predict` warns
          if over a tenth of the training rows are expected to outlast it. `scale="link"` gives the
          log hazard ratio.
        - In `predict_draws` and `predict_interval`, an outcome after the last event is infinite.
        - A restricted mean merges nearly equal steps, which moves it by about 2 parts in 10,000.
        - A fit that is compact or saved without its rows keeps the baseline, and so the event
          times.

        Examples
        --------
        >>> import pandas as pd
        >>> units = pd.DataFrame({"days": [2, 3, 5, 8, 9, 9], "failed": [1, 1, 1, 1, 0, 0]})
        >>> model = bl.GeneralizedLinearModel("Surv(days, failed) ~ 1", family="weibull")
        >>> fit = model.set_params(method="map").fit(units)
        >>> fit.predict_survival(units.head(1), [3, 6])["estimate"].round(2).tolist()
        [0.82, 0.55]
        """
        prob, times = probability("prob", prob), survival.read_times(times)
        if is_dask(X):
            raise DataError("predict_survival needs its rows in memory. Pass X.compute(), or part.")
        with self._using_fit("predict_survival") as fit:
            request = Request(groups, unseen=self.unseen)
            rows = request.encode(fit, X)
            require_memory(
                10 * len(rows.index) * len(times),
                f"{len(times):,} times for each of {len(rows.index):,} rows",
                "Pass fewer rows or times.",
            )
            values = over_all_rows(rows, survival.curves(fit, rows.design, times, prob))
            repeated = rows.index.repeat(len(times))
            levels = [repeated.get_level_values(at) for at in range(repeated.nlevels)]
            names = ["row"] if repeated.names == [None] else repeated.names
            index = pd.MultiIndex.from_arrays(
                [*levels, np.tile(times, len(rows.index))], names=[*names, "time"]
            )
            table = pd.DataFrame(values.reshape(-1, 3), index, ["estimate", "lower", "upper"])
            return request.labelled(fit, table)

    def concordance(self, data: Any = None, prob: float = 0.95) -> pd.Series:
        """Harrell's C, with `summary`'s four fields, on the training rows or on `data`.

        It is the share of comparable pairs in which the row at higher risk has its event first.
        Tied risks count half, and rows are compared only within their strata.

        It stands in for `score`, which needs each row's value. It takes no left or interval
        censoring.

        Examples
        --------
        >>> import pandas as pd
        >>> units = pd.DataFrame({"days": [2, 3, 5, 8], "load": [9, 4, 6, 1]})
        >>> model = bl.GeneralizedLinearModel("days ~ load", family="weibull", method="map")
        >>> model.fit(units).concordance()["estimate"].round(3).item()
        0.833
        """
        prob, leniency = probability("prob", prob), Request(unseen=self.unseen).leniency
        with self._using_fit("concordance") as fit:
            return concordance(fit, data, leniency, prob)

    def proportional_hazards(self) -> pd.DataFrame:
        """Whether each term's hazard ratio drifts with time: `chi_squared`, `df` and `p_value`.

        This is the score test of R's `cox.zph`. The last row tests all the terms together.

        It applies to `cox`, `spline-hazard` and `weibull`, without left or interval censoring, and
        takes groups and smooths at their estimates.

        Examples
        --------
        >>> import pandas as pd
        >>> units = pd.DataFrame({"days": [2, 3, 5, 8], "load": [9, 4, 6, 1]})
        >>> model = bl.GeneralizedLinearModel("days ~ load", family="weibull", method="map")
        >>> model.fit(units).proportional_hazards().index.tolist()
        ['load', 'All terms']
        """
        with self._using_fit("proportional_hazards") as fit:
            return drift_tests(fit)
