"""One row as a dict, and intervals through scikit-learn's wrappers."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

import bayeslin as bl


@pytest.fixture(scope="module")
def table():
    rng, at = np.random.default_rng(0), np.arange(60)
    x, z = rng.normal(size=(2, 60))
    columns = {"x": x, "z": z, "y": x**2 + z + at % 6 + rng.normal(size=60), "flag": at % 5 == 0}
    columns |= {"tree": np.array(["ash", "elm", "oak", "yew"])[at // 15], "size": at % 7}
    columns["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(at % 6, "D")
    return pd.DataFrame(columns, at + 100)


def test_a_dict_is_read_as_that_row_of_a_frame(table):
    formula = "y ~ scale(x) * tree + flag + C(size) + offset(z) + (1 | day)"
    model = bl.LinearRegression(formula, method="map").fit(table)
    expected = model.predict_interval(table)
    for at in (0, 17, 59):
        row = table.iloc[at].to_dict()
        assert_allclose(model.predict_interval(row), expected[at : at + 1])
        assert_allclose(model.predict(row), expected.estimate[at : at + 1])
    with pytest.warns(bl.DataWarning, match="missing values in 'tree'"):
        assert np.isnan(model.predict(row | {"tree": None})).all()
    with pytest.raises(bl.DataError, match="level 'fir'"):
        model.predict(row | {"tree": "fir"})
    with pytest.raises(bl.DataError, match="'x' must hold numbers"):
        model.predict(row | {"x": "tall"})
    with pytest.raises(bl.DataError, match="no column 'x'"):
        model.predict({})


def test_without_a_formula_a_dicts_keys_are_matched_by_name(table):
    model = bl.LogisticRegression(method="map").fit(table[["x", "z"]], table.flag)
    expected = model.predict_proba(pd.DataFrame({"x": [1.0], "z": [2.0]}))
    assert_allclose(model.predict_proba({"z": 2, "x": 1.0}), expected)
    with pytest.raises(bl.DataError, match="missing: 'z'"):
        model.predict({"x": 1.0})
    with pytest.raises(bl.DataError, match="without feature names"):
        model.fit(table[["x", "z"]].to_numpy(), table.flag).predict({"x": 1.0, "z": 2.0})


def test_a_dict_may_leave_out_an_optional_column(table):
    table = table.assign(error=0.5)
    model = bl.LinearRegression("y ~ x", se="error", method="map").fit(table)
    assert_allclose(
        model.predict_interval({"x": 1}), model.predict_interval(pd.DataFrame({"x": [1]}))
    )


def test_intervals_pass_through_pipelines_and_searches(table):
    X, last = table[["x", "z"]], bl.LinearRegression(method="map")
    steps = make_pipeline(
        PolynomialFeatures(include_bias=False), make_pipeline(StandardScaler(), last)
    )
    search = GridSearchCV(steps, {"polynomialfeatures__degree": [1, 2]}, cv=3).fit(X, table.y)
    direct = bl.LinearRegression("y ~ x * z + I(x**2) + I(z**2)", method="map").fit(table)
    expected = direct.predict_interval(X, 0.8, "mean")
    for model in (search, search.best_estimator_, FrozenEstimator(search), direct):
        assert_frame_equal(bl.predict_interval(model, X, 0.8, kind="mean"), expected)
    row = X.iloc[0, ::-1].to_dict()
    assert_allclose(bl.predict_interval(search, row, 0.8, kind="mean"), expected[:1])

    with pytest.raises(bl.OptionError, match="refit=False"):
        bl.predict_interval(search.set_params(refit=False), X)
    with pytest.raises(bl.OptionError, match="Ridge has no intervals"):
        bl.predict_interval(make_pipeline(Ridge()).fit(X, table.y), X)
