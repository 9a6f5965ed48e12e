import pickle

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.datasets import load_wine
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import bayeslin as bl
from tests.models import CASES, each

MODELS = [
    bl.LinearRegression,
    bl.LogisticRegression,
    bl.Perceptron,
    bl.FisherDiscriminant,
    bl.GaussianDiscriminant,
    bl.NaiveBayes,
]


def monte_carlo_comparisons(estimator):
    if estimator.method == "sample" and isinstance(
        estimator, bl.LogisticRegression | bl.Perceptron
    ):
        reason = "compares two Markov chains to 1e-7, and they drift apart by rounding"
    elif estimator.method == "sample" and isinstance(estimator, bl.FisherDiscriminant):
        reason = "compares means of random directions to 1e-7"
    else:
        return {}
    checks = (f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse"))
    return dict.fromkeys(checks, reason)


@parametrize_with_checks(
    [model(**options) for model in MODELS for options in ({}, {"method": "map", "prior": "weak"})],
    expected_failed_checks=monte_carlo_comparisons,
)
@pytest.mark.filterwarnings("ignore::bayeslin.BayeslinWarning")  # the checks' data are degenerate
def test_estimator_checks(estimator, check):
    check(estimator)


@each()
def test_clone_and_pickle(case):
    data = case.data()
    fit = case.make(draws=100).fit(data)
    for other in (pickle.loads(pickle.dumps(fit)), clone(fit).fit(data)):
        np.testing.assert_array_equal(other.predict(data), fit.predict(data))
        assert str(other) == str(fit)


@pytest.mark.slow
def test_pipeline_and_grid_search():
    X, y = load_wine(return_X_y=True, as_frame=True)
    steps = (
        StandardScaler(),
        bl.FisherDiscriminant(method="map"),
        bl.LogisticRegression(random_state=0),
    )
    priors = [{"coef": bl.Prior("Normal", sigma=width)} for width in (1e-3, 1)]
    search = GridSearchCV(
        make_pipeline(*steps), {"logisticregression__prior": priors}, cv=3, n_jobs=2
    )
    search.fit(X, y)
    assert search.best_params_ == {"logisticregression__prior": priors[1]}
    assert search.best_score_ > 0.9


def test_cross_validation_with_a_formula():
    from sklearn.linear_model import LinearRegression

    data = CASES["linear"].data()
    theirs = cross_val_score(LinearRegression(), data[["u", "v"]], data["y"])
    for y in (None, data["y"]):
        ours = cross_val_score(bl.LinearRegression("y ~ u + v", method="map"), data, y)
        np.testing.assert_allclose(ours, theirs)
    data = CASES["logistic"].data()
    assert (
        cross_val_score(CASES["logistic"].make(), data, data["y"], scoring="roc_auc").mean() > 0.65
    )
