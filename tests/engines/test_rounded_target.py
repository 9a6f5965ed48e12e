"""The single-precision density with which Metropolis weighs its proposals."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import bayeslin as bl
from bayeslin.engines.targets import target_of
from bayeslin.regression.row_target import RowTarget
from tests.shrinkage.test_combinations import built


def table(classes, rows):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, 3))
    scores = X @ rng.normal(0, 0.5, (3, classes))
    return X, (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)


def densities(X, y, weights, spread):
    """Rounded and exact, at the same points."""
    model, rows = built(bl.LogisticRegression(prior="weak"), X, y, weights)
    target = target_of(model, rows, jacobian=True)
    thetas = np.random.default_rng(1).normal(0, spread, (200, len(target.start)))
    return target.rounded().log_density(thetas), target.log_density(thetas)


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize(("rows", "weight"), [(10_000, None), (100, 100)])
def test_it_is_near_the_exact_density(classes, rows, weight):
    weights = weight and np.full(rows, weight)
    rounded, exact = densities(*table(classes, rows), weights, 0.3)
    assert 0 < np.abs(rounded - exact).max() < 1e-3
    assert_allclose(*densities(*table(classes, rows), weights, 100), rtol=1e-6)


def test_heavy_weights_get_the_exact_density():
    assert_array_equal(*densities(*table(2, 100), np.full(100, 1000), 0.3))


@pytest.mark.parametrize("classes", [2, 4])
def test_a_weighted_row_rounds_as_its_copies_do(classes):
    (X, y), weights = table(classes, 300), 1 + np.arange(300) % 3
    weighted, _ = densities(X, y, weights, 0.3)
    repeated, _ = densities(X.repeat(weights, axis=0), y.repeat(weights), None, 0.3)
    assert_allclose(weighted, repeated, rtol=0, atol=1e-9)


@pytest.mark.parametrize("classes", [2, 4])
def test_it_gives_the_draws_that_the_exact_density_does(classes, monkeypatch):
    def draws():
        model = bl.LogisticRegression(engine="metropolis", random_state=0)
        return model.fit(*table(classes, 500))._fit.params["coef"]

    rounded = draws()
    monkeypatch.setattr(RowTarget, "rounded", lambda target: target)
    assert (rounded == draws()).mean() > 0.99
