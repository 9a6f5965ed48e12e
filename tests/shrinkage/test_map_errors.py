"""The standard errors of the adaptive linear MAP."""

import numpy as np
import pytest
from sklearn.datasets import load_diabetes
from sklearn.linear_model import BayesianRidge
from sklearn.preprocessing import scale

import bayeslin as bl
from bayeslin.regression.shrinkage import ridge
from tests.shrinkage.test_adaptive import wide


def adaptive(**options):
    return bl.LinearRegression(prior="adaptive", random_state=0, **options)


def test_they_are_a_little_above_bayesian_ridge_s_which_takes_the_scales_as_known():
    X, y = load_diabetes(return_X_y=True)
    X = np.delete(X, 1, axis=1)  # sex, whose unit is not its sd
    ours, peer = adaptive(method="map").fit(scale(X), y), BayesianRidge().fit(scale(X), y)
    ratio = ours.summary()["sd"].iloc[1:10] / np.sqrt(np.diag(peer.sigma_))
    assert ratio.between(0.995, 1.1).all()
    found, wanted = (each.predict(scale(X), return_std=True)[1] for each in (ours, peer))
    np.testing.assert_allclose(found, wanted, rtol=0.01)


def test_those_of_the_scales_are_newton_s():
    X, y = load_diabetes(return_X_y=True)
    exact, newton = (
        adaptive(method="map", engine=engine).fit(X, y).summary().loc[["sigma", "sd(coef)"], "sd"]
        for engine in ("closed-form", "newton")
    )
    np.testing.assert_allclose(exact, newton, rtol=0.01)


@pytest.mark.parametrize("intercept", [True, False])
def test_with_more_columns_than_rows_they_are_near_the_posterior_s(intercept, monkeypatch):
    X, _ = wide(110, 130)
    rng = np.random.default_rng(1)
    y = X @ rng.normal(0, 0.2, 130) + rng.normal(0, 2, 110)
    point, posterior = (
        adaptive(method=method, fit_intercept=intercept).fit(X[:100], y[:100])
        for method in ("map", "sample")
    )
    errors = point.summary()["sd"]
    np.testing.assert_allclose(errors, posterior.summary()["sd"], rtol=0.15)
    widths = (np.ptp(fit.predict_interval(X[100:]), axis=1) for fit in (point, posterior))
    np.testing.assert_allclose(*widths, rtol=0.1)

    monkeypatch.setattr(ridge, "_WIDEST_COVARIANCE", 100)
    np.testing.assert_allclose(point.fit(X[:100], y[:100]).summary()["sd"], errors)
    with pytest.raises(bl.OptionError, match="no covariance"):
        point.predict_interval(X)


def test_slopes_shrunk_to_zero_have_none():
    X = np.array([[1.0], [-1], [1], [-1], [0]])
    with pytest.warns(bl.ConvergenceWarning, match="edge"):
        fit = adaptive(method="map").fit(X, [1, 1, -1, -1, 0.5])
    assert fit.summary()["sd"].isna().all()
