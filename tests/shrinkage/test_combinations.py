"""Shortcuts that work from sums or from sparse columns, beside weights, priors and groups."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import bayeslin as bl
from bayeslin.data.survey import learn
from bayeslin.engines.choice import solve
from bayeslin.engines.problem import Problem
from bayeslin.engines.targets import target_of
from bayeslin.regression.shrinkage import horseshoe

HORSESHOE = {"coef": bl.Prior("Horseshoe", expected_nonzero=1)}


def noisy(rows=60, columns=4):
    rng = np.random.default_rng(0)
    X, precision = rng.standard_normal((rows, columns)), rng.uniform(0.5, 2, rows)
    return X, 1 + X[:, 0] + rng.standard_normal(rows) / np.sqrt(precision), precision


def built(estimator, *data):
    encoding, rows = learn(estimator._recipe(), *data)
    specification = estimator._specification(encoding, estimator.prior)
    return specification.build(specification.summarise(rows.design)), rows.design


@pytest.mark.filterwarnings("ignore::bayeslin.DataWarning")
@pytest.mark.parametrize(
    ("formula", "prior", "columns"),
    [
        (None, "adaptive", 4),
        (None, "adaptive", 70),
        (None, HORSESHOE, 4),
        ("; sigma ~ b", "weak", 4),
    ],
)
@pytest.mark.slow
def test_the_unit_of_precision_weights_moves_no_coefficient(formula, prior, columns):
    X, y, precision = noisy(columns=columns)
    frame = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "y": y})
    data = (frame,) if formula else (X, y)
    model = bl.LinearRegression(
        formula and f"y ~ a{formula}", prior=prior, weight_kind="precision", random_state=0
    )
    plain, scaled = (
        model.fit(*data, sample_weight=precision * unit).summary().iloc[:2, :2]
        for unit in (1, 1e-8)
    )
    assert_allclose(scaled, plain, atol=0.02)  # the posterior sds are about 0.12


def test_the_sweeps_take_no_prior_on_the_intercept_that_they_cannot_read():
    X, y, _ = noisy()

    def sweeps(**width):
        prior = HORSESHOE | {"Intercept at the means": bl.Prior("Normal", mu=0, **width)}
        return horseshoe.applies_to(built(bl.LinearRegression(prior=prior), X, y)[0])

    assert sweeps(sigma=0.01)
    assert not sweeps(tau=1e4)


@pytest.mark.filterwarnings("ignore::bayeslin.DataWarning")
def test_weights_that_sum_to_less_than_the_columns_keep_the_residual():
    X, y, _ = noisy()
    exact, latent = (
        bl.LinearRegression(prior="adaptive", engine=engine, random_state=0)
        .fit(X, y, sample_weight=np.full(len(y), 0.08))
        .sigma_
        for engine in ("exact", "latent")
    )
    assert exact == pytest.approx(latent, rel=0.06)


def indicators(rows):
    rng = np.random.default_rng(0)
    X = 1.0 * (rng.random((rows, 2)) < 0.4)
    return X, rng.random(rows) < 0.3 + 0.3 * X[:, 0]


def test_firths_estimate_is_the_same_for_sparse_columns():
    X, y = indicators(60)
    dense, stored = (
        bl.LogisticRegression(prior="jeffreys", method="map").fit(each, y).coef_
        for each in (X, sparse.csr_array(X))
    )
    assert_allclose(stored, dense, atol=1e-6)


def test_the_remainders_of_sparse_rows_add_up_to_the_log_density():
    X, y = indicators(100)
    model, rows = built(bl.LogisticRegression(prior="weak"), sparse.csr_array(X), y)
    target, z = target_of(model, rows, jacobian=True), np.array([0.3, -0.4, 0.5])
    near, remainders = target.expand(target.start), target.remainders(target.start, np.eye(3))
    quadratic = near.value + near.gradient @ z - z @ near.precision @ z / 2
    rest = remainders.of_rows(np.arange(100), np.tile(z, (100, 1))).sum()
    assert quadratic + rest == pytest.approx(target.log_density(target.start + z[None])[0])


@pytest.mark.filterwarnings("ignore::bayeslin.BayeslinWarning")
def test_the_mle_of_a_mixed_model_is_the_same_for_a_sparse_formula(monkeypatch):
    monkeypatch.setattr("bayeslin.data.formulas.matrix._SPARSE_WIDTH", 10)
    rng = np.random.default_rng(0)
    level, group = rng.integers(30, size=300), rng.integers(8, size=300)
    y = 3 * (level > 0) + rng.standard_normal(8)[group] + rng.standard_normal(300)
    frame = pd.DataFrame({"y": y, "f": pd.Categorical(level), "g": pd.Categorical(group)})
    formula = "y ~ f + (1 | g)"
    model, rows = built(bl.LinearRegression(formula, prior="adaptive"), frame)
    assert sparse.issparse(rows.X)
    found = solve(Problem(model.with_prior("flat"), rows, "map", 1, 1, 0), "auto").draws
    dense = bl.LinearRegression(formula, prior="flat", method="map").fit(frame)
    assert found["intercept"][0] == pytest.approx(dense.intercept_, abs=1e-4)
