"""Sparse predictors give the dense fit, without the dense matrix."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, special

import bayeslin as bl

RIDGE = {"Intercept": bl.Prior("Flat"), "coef": bl.Prior("Normal", sigma=1)}


def simulated(rows, columns, per_row):
    rng = np.random.default_rng(0)
    X = sparse.random_array((rows, columns), density=per_row / columns, format="csr", rng=rng)
    return X, X @ rng.normal(0, per_row**-0.5, columns) + rng.logistic(size=rows)


@pytest.mark.parametrize("columns", [20, 250])
@pytest.mark.parametrize("prior", ["flat", "weak"])
@pytest.mark.parametrize(
    ("model", "response"),
    [
        (bl.LinearRegression, lambda y: y),
        (bl.LogisticRegression, lambda y: y > 0),
        (bl.LogisticRegression, lambda y: np.digitize(y, [-0.7, 0.7])),
    ],
)
@pytest.mark.slow
def test_sparse_equals_dense(model, response, prior, columns):
    X, y = simulated(3000, columns, columns / 8)
    weights = np.arange(3000) % 3
    thin, dense = (
        model(method="map", prior=prior).fit(x, response(y), weights) for x in (X, X.toarray())
    )
    assert_allclose(thin.summary(), dense.summary(), rtol=1e-5, atol=1e-8)
    assert_allclose(
        thin.predict_interval(X[:5]), dense.predict_interval(X[:5].toarray()), atol=0.05
    )


@pytest.mark.slow
def test_a_hundred_thousand_columns_stay_sparse():
    X, y = simulated(4000, 100_000, 30)
    tracemalloc.start()
    fit = bl.LogisticRegression(method="map", prior=RIDGE).fit(X, y > 0)
    proba = fit.predict_proba(X)[:, 1]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 4000 * 100_000 / 20
    assert_allclose(proba, special.expit(X @ fit.coef_[0] + fit.intercept_))
    assert_allclose(((y > 0) - proba) @ X, fit.coef_[0], atol=1e-6)
    assert fit.summary()["sd"].isna().all()


def test_wide_least_squares_without_a_hessian():
    X, y = simulated(8000, 2100, 10)
    fit = bl.LinearRegression(method="map").fit(X, y)
    residual = y - fit.predict(X)
    assert_allclose(np.r_[residual @ X, residual.sum()], 0, atol=1e-5)
    assert fit.sigma_ == pytest.approx(residual.std())


def test_more_sparse_columns_than_rows():
    X, y = simulated(100, 300, 40)
    with pytest.warns(bl.BayeslinWarning):
        thin, dense = (
            bl.LinearRegression(method="map", prior="weak").fit(x, y) for x in (X, X.toarray())
        )
    assert_allclose(thin.coef_, dense.coef_, atol=1e-7)
    with pytest.raises(bl.CollinearityError, match="100 rows for 301"):
        bl.LinearRegression(method="map").fit(X, y)


def test_flat_priors_hide_neither_dependence_nor_separation():
    X, y = simulated(3000, 250, 30)
    with pytest.raises(bl.CollinearityError, match="'x3', 'x7', 'x250' are"):
        bl.LinearRegression(method="map").fit(sparse.hstack([X, X[:, [3]] - 2 * X[:, [7]]]), y)
    only_events = sparse.csr_array((y > 3)[:, None] * 1.0)
    for column in (only_events, only_events + X[:, [5]]):
        with pytest.raises(bl.SeparationError, match="'x250'"):
            bl.LogisticRegression(method="map").fit(sparse.hstack([X, column]), y > 0)


def test_sparse_input_is_sampled_as_dense_input_is():
    X, y = simulated(50, 5, 2)[0], np.arange(50) % 2
    stored, dense = (
        bl.LogisticRegression(prior="weak", random_state=0).fit(each, y).summary()
        for each in (X, X.toarray())
    )
    assert (abs(stored - dense).iloc[:, 0] < 0.1 * dense["sd"]).all()
