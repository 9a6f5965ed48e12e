import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_breast_cancer, load_iris

import bayeslin as bl


@pytest.mark.parametrize("method", ["map", "sample"])
def test_separable_classes_are_separated(method):
    X, y = load_iris(return_X_y=True)
    fit = bl.Perceptron(method=method, temperature=0.1, random_state=0).fit(X, y == 0)
    assert fit.score(X, y == 0) == 1
    assert_allclose(np.linalg.norm(fit.idata_["posterior"]["coef"], axis=-1), 1)
    assert ((fit.decision_function(X) > 0) == (y == 0)).all()
    assert not hasattr(fit, "predict_proba")
    assert "p_value" not in fit.summary()


def test_a_thin_margin_is_still_found():
    X, y = load_breast_cancer(return_X_y=True)
    fit = bl.Perceptron(method="map").fit(X, y)
    assert fit.score(X, y) == 1
    assert fit.history_[-1] == 0 < fit.history_[0]


def test_overlapping_classes_end_with_the_pockets_plane_and_a_warning():
    X, y = load_iris(return_X_y=True)
    X, y = X[y > 0], y[y > 0]
    with pytest.warns(bl.ConvergenceWarning, match="No plane separates") as said:
        fit = bl.Perceptron(method="map").fit(X, y)
    mistakes = (fit.predict(X) != y).sum()
    assert f"misclassifies {mistakes} of 100" in str(said[0].message)
    assert mistakes <= 3


@pytest.mark.parametrize(("columns", "temperature"), [(1, 3.0), (2, 1.0), (2, 10.0)])
def test_votes_match_quadrature_over_planes(columns, temperature):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((30, columns)) * [5, 0.1][:columns] + 3
    y = X[:, 0] + 6 * rng.logistic(size=30) > 3
    fit = bl.Perceptron(temperature=temperature, random_state=0).fit(X, y)
    angles = np.linspace(0, 2 * np.pi, 360 if columns == 2 else 2, endpoint=False)
    directions, offsets = (
        np.c_[np.cos(angles), np.sin(angles)][:, :columns],
        np.linspace(-9, 9, 900),
    )
    distances = (directions @ ((X - X.mean(0)) / X.std(0)).T)[:, None] + offsets[:, None]
    loss = np.maximum(0, -np.where(y, 1, -1) * distances).sum(axis=2)
    mass = np.exp(-loss / temperature - offsets**2 / (2 * 2.5**2))
    exact = np.tensordot(mass, distances > 0, 2) / mass.sum()
    votes = fit.predict_draws(X, "mean").sel({"class": True}).mean(["chain", "draw"])
    assert_allclose(
        votes, exact, atol=4 * np.sqrt(0.25 / fit.summary()["ess_bulk"].clip(upper=4000).min())
    )
