"""Intervals from an estimator that scikit-learn has wrapped."""

from __future__ import annotations

from typing import Any

import pandas as pd
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from bayeslin.data.variables.record import Record, is_record
from bayeslin.errors import OptionError
from bayeslin.estimators.predicting import Predicting


def predict_interval(model: Any, X: Any, prob: float = 0.95, **options: Any) -> pd.DataFrame:
    """An estimator's `predict_interval`, through any nesting of pipelines and searches.

    A `Pipeline`'s earlier steps transform X, and a search such as `GridSearchCV` gives its best
    estimator. The intervals take what those learnt as known. The result is on X's index.

    Examples
    --------
    >>> from sklearn.pipeline import make_pipeline
    >>> from sklearn.preprocessing import StandardScaler
    >>> steps = make_pipeline(StandardScaler(), bl.LinearRegression(method="map"))
    >>> bl.predict_interval(steps.fit(points[["x"]], points.y), {"x": 10}, kind="mean").round(2)
       estimate  lower  upper
    0       9.4   0.44  18.36
    """
    index = X.index if isinstance(X, pd.DataFrame | pd.Series) else None
    while not isinstance(model, Predicting):
        if isinstance(model, Pipeline):
            if len(model) > 1:
                names = getattr(model, "feature_names_in_", None)
                names = None if names is None else [*names]
                X = model[:-1].transform(Record(X).frame(names) if is_record(X) else X)
            model = model[-1]
        elif isinstance(model, FrozenEstimator):
            model = model.estimator
        elif hasattr(model, "refit"):
            if not model.refit:
                raise OptionError("A search with refit=False keeps no estimator. Use refit=True.")
            check_is_fitted(model)
            model = model.best_estimator_
        else:
            raise OptionError(
                f"{type(model).__name__} has no intervals. Pass a bayeslin estimator, a Pipeline "
                "that ends in one, or a search over either. To transform the response, write it "
                "in the formula, as in log(y) ~ x, and use scale='original'."
            )
    if not hasattr(model, "predict_interval"):
        raise OptionError(f"{type(model).__name__} gives no probabilities, and so no intervals.")
    found = model.predict_interval(X, prob, **options)
    # A step that returns an array loses the index. One that returns a frame has its own.
    is_lost = index is not None and not isinstance(X, pd.DataFrame) and len(found) == len(index)
    return found.set_axis(index) if is_lost else found
