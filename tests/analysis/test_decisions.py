"""Where the model is right, 90% prediction intervals cover between 88% and 92%."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayeslin as bl
from tests.analysis.support import FORMULA, events, linear, logistic, numbers
from tests.models import CASES


@pytest.mark.parametrize("method", ["sample", "map"])
@pytest.mark.slow
def test_prediction_intervals_cover_with_few_rows(method):
    covered = []
    for seed in range(150):
        data = numbers(20 + 60, seed)
        ends = linear(data[:20], method=method, draws=250).predict_interval(data[20:], 0.9)
        covered.append(data.y[20:].between(ends.lower, ends.upper).mean())
    assert 0.88 <= np.mean(covered) <= 0.92


@pytest.mark.calibration
@pytest.mark.parametrize("name", ["gamma-log", "student-t-identity", "mixed"])
def test_prediction_intervals_cover_in_other_families(name):
    case, covered = CASES[name], []
    for seed in range(15):
        data = case.data(600, seed)
        ends = case.make().fit(data[:300]).predict_interval(data[300:], 0.9)
        covered.append(data.y[300:].between(ends.lower, ends.upper).mean())
    assert 0.88 <= np.mean(covered) <= 0.92


def test_variances_are_those_of_the_student_predictive():
    data, new = numbers(40), pd.DataFrame({"a": [0, 8], "b": [0, -8]})
    X, rows = (np.column_stack([np.ones(len(t)), t.a, t.b]) for t in (data, new))
    noise = np.linalg.lstsq(X, data.y)[1][0] / (40 - 3 - 2)
    leverage = np.diag(rows @ np.linalg.solve(X.T @ X, rows.T))
    found = linear(data, prior="jeffreys").predict_uncertainty(new)
    np.testing.assert_allclose(found.aleatoric, noise, rtol=0.02)
    np.testing.assert_allclose(found.epistemic, noise * leverage, rtol=0.1)
    np.testing.assert_allclose(found.total, found.aleatoric + found.epistemic)


@pytest.mark.parametrize("kind", [bl.LogisticRegression, bl.GaussianDiscriminant])
def test_entropies_split_the_predictive_entropy(kind):
    model, new = kind(FORMULA, random_state=0).fit(events(100)), events(20, 1)
    found, draws = model.predict_uncertainty(new), model.predict_draws(new, "mean")
    np.testing.assert_allclose(found.total, stats.entropy(model.predict_proba(new), axis=1))
    expected = stats.entropy(draws, axis=-1).mean(axis=(0, 1))
    np.testing.assert_allclose(found.aleatoric, expected, atol=0.005)
    assert (found >= 0).all(axis=None)


def test_costs_imply_a_threshold_and_confidence_counts_draws():
    model, new = logistic(events(100)), events(200, 1)
    p, draws = model.predict_proba(new)[:, 1], model.predict_draws(new, "mean")[..., 1]
    above = (draws > 1 / 11).mean(["chain", "draw"])
    for rule in {"costs": [[0, 1], [10, 0]]}, {"threshold": 1 / 11}:
        found = model.with_decision(**rule).decide(new)
        np.testing.assert_array_equal(found.decision, p > 1 / 11)
        np.testing.assert_allclose(found.probability, np.where(p > 1 / 11, p, 1 - p))
        np.testing.assert_allclose(found.confidence, np.where(p > 1 / 11, above, 1 - above))
    np.testing.assert_array_equal(model.predict(new), p > 0.5)


@pytest.mark.parametrize("kind", [bl.LogisticRegression, bl.GaussianDiscriminant])
def test_prevalence_multiplies_the_odds(kind):
    data = events(200)
    model, share = kind(FORMULA, method="map").fit(data), data.y.mean()
    moved = model.with_decision(prevalence=0.02).decision_function(data)
    step = np.log(0.02 / 0.98) - np.log(share / (1 - share))
    np.testing.assert_allclose(moved, model.decision_function(data) + step)


def test_the_original_scale_undoes_a_log():
    data = numbers(50).assign(y=lambda t: np.exp(t.y))
    model = linear(data, "log(y) ~ a + b")
    np.testing.assert_allclose(
        model.predict_interval(data, scale="original"), np.exp(model.predict_interval(data))
    )
    with pytest.raises(bl.OptionError, match="no known inverse"):
        linear(data, "I(y ** 3) ~ a").predict(data, scale="original")


@pytest.mark.parametrize("kind", [bl.GaussianDiscriminant, bl.NaiveBayes])
def test_a_missing_feature_is_marginalised(kind):
    data = events(200, correlation=0.6)
    with pytest.warns(bl.DataWarning):
        found = kind(FORMULA, method="map").fit(data).predict_proba(data.assign(b=np.nan))
    np.testing.assert_allclose(found, kind("y ~ a", method="map").fit(data).predict_proba(data))
