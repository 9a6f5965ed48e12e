"""Degenerate data and bad options give the right answer, or an error that names the culprit."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayeslin as bl
from bayeslin.errors import BayeslinWarning, DataWarning, recording
from tests.generative.support import COUNTS, blobs, mixed

PerClass = partial(bl.GaussianDiscriminant, covariance="class")
ESTIMATORS = [bl.GaussianDiscriminant, PerClass, bl.FisherDiscriminant, bl.NaiveBayes]
SETTINGS = [{"method": "map"}, {"method": "map", "prior": "weak"}, {"random_state": 0}]


def test_the_covariance_has_divisor_n():
    fit = bl.GaussianDiscriminant(method="map").fit([[0], [2], [4], [6]], list("aabb"))
    assert_allclose([fit.coef_[0, 0], fit.intercept_[0]], [4, -12])


def test_a_singular_class_covariance():
    X, y = [[0, 0], [1, 2], [2, 4], [5, 1], [6, 3], [7, 2], [5, 4]], list("aaabbbb")
    with pytest.raises(bl.CollinearityError, match="class 'a'"):
        PerClass(method="map").fit(X, y)
    assert np.isfinite(PerClass(random_state=0).fit(X, y).predict_log_proba(X)).all()


@pytest.mark.parametrize("settings", SETTINGS)
def test_smoothing_ignores_the_units_of_other_columns(settings):
    X = pd.DataFrame({"u": [0.001, 0.002, 0.008, 0.009], "v": [1e6, 9e6, 2e6, 8e6], "w": 4})
    assert list(bl.NaiveBayes(**settings).fit(X, list("aabb")).predict(X)) == list("aabb")


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("settings", SETTINGS)
def test_units_and_constant_columns_change_no_probability(estimator, settings):
    X, y = blobs()
    other = X.assign(x0=X["x0"] * 1e-9, x1=X["x1"] * -1e12, tenth=0.1, nothing=0.0, one=1.0)
    expected = estimator(**settings).fit(X, y).predict_proba(X)
    fit = estimator(**settings).fit(other, y)
    assert_allclose(fit.predict_proba(other.assign(nothing=7.0)), expected, rtol=1e-7)


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_only_constant_columns_leave_the_class_shares(estimator):
    X, y = np.full((5, 2), 3.0), [0, 0, 0, 1, 1]
    assert_allclose(estimator(method="map").fit(X, y).predict_proba(X[:1]), [[0.6, 0.4]])
    assert_allclose(estimator(random_state=0).fit(X, y).predict_proba(X[:1]), [[4 / 7, 3 / 7]])


@pytest.mark.parametrize("estimator", ESTIMATORS[:3])
def test_more_columns_than_rows(estimator):
    X, y = np.random.default_rng(0).normal(size=(3, 5)), [0, 1, 1]
    with pytest.raises(bl.CollinearityError, match="singular"):
        estimator(method="map").fit(X, y)
    with pytest.warns(BayeslinWarning, match="the prior decides"):
        fit = estimator(random_state=0).fit(X, y)
    assert np.isfinite(fit.predict_log_proba(X)).all()


def test_dependent_columns_are_named():
    X, y = blobs()
    with pytest.raises(bl.CollinearityError, match=r"of 'x1', 'z' does"):
        bl.GaussianDiscriminant(method="map").fit(X.assign(z=2 * X["x1"] + 1), y)


@pytest.mark.parametrize(
    "estimator", [*ESTIMATORS[:3], partial(bl.NaiveBayes, distribution=COUNTS)]
)
def test_a_weight_repeats_its_row(estimator):
    X, y = blobs() if estimator in ESTIMATORS else mixed()
    weights = np.arange(len(y)) % 4
    repeated = np.repeat(np.arange(len(y)), weights)
    weighted = estimator(random_state=0).fit(X, y, sample_weight=weights)
    plain = estimator(random_state=0).fit(X.iloc[repeated], y[repeated])
    assert_allclose(weighted.predict_proba(X), plain.predict_proba(X))


@pytest.mark.parametrize(
    ("estimator", "needed"), [(PerClass, 6), (bl.GaussianDiscriminant, 4), (bl.NaiveBayes, 3)]
)
def test_an_improper_flat_posterior_is_refused(estimator, needed):
    X = np.random.default_rng(0).normal(size=(2 * needed, 2))
    y = np.arange(2 * needed) % 2
    with pytest.raises(bl.PriorError, match="needs more than"):
        estimator(prior="flat").fit(X[2:], y[2:])
    with pytest.warns(BayeslinWarning, match="no finite mean"):
        estimator(prior="flat", random_state=0).fit(X, y)


def test_a_column_that_is_constant_within_a_class_has_no_mle():
    X = pd.DataFrame({"dose": [2.5, 2.5, 3, 4]})
    with pytest.raises(bl.DataError, match=r"'dose' does not vary within class 'a'"):
        bl.NaiveBayes(method="map").fit(X, list("aabb"))


@pytest.mark.parametrize("distribution", ["bernoulli", "multinomial"])
def test_unseen_outcomes_are_impossible_only_under_the_mle(distribution):
    X, y = [[1, 0], [1, 0], [0, 1]], list("aab")
    fit = bl.NaiveBayes(distribution=distribution, method="map").fit(X, y)
    assert_allclose(fit.predict_proba(X), [[1, 0], [1, 0], [0, 1]])
    with pytest.raises(bl.BayeslinError):
        fit.predict_proba([[1, 1]])
    posterior = bl.NaiveBayes(distribution=distribution, random_state=0).fit(X, y)
    assert np.isfinite(posterior.predict_log_proba([[1, 1]])).all()


def test_auto_chooses_by_the_values():
    X, y = mixed()
    chosen = bl.NaiveBayes(method="map").fit(X.assign(one=1), y).distribution_
    assert [chosen[name] for name in ("x0", "b1", "tree", "n1", "one")] == [
        "gaussian", "bernoulli", "categorical", "gaussian", "gaussian",
    ]  # fmt: skip


@pytest.mark.parametrize(("column", "value"), [("b2", 0.5), ("n2", -1)])
def test_a_value_outside_its_distribution_is_refused(column, value):
    X, y = mixed()
    bad = X.copy()
    bad.loc[3, column] = value
    model = bl.NaiveBayes(distribution=COUNTS | {"b2": "bernoulli"}, random_state=0)
    with pytest.raises(bl.DataError, match=f"'{column}' holds {value}"):
        model.fit(bad, y)
    with pytest.raises(bl.DataError, match=f"'{column}' holds {value}"):
        model.fit(X, y).predict(bad)


def test_fractional_counts_warn():
    X, y = mixed()
    with pytest.warns(DataWarning, match="'n3' holds fractions"):
        bl.NaiveBayes(distribution=COUNTS, method="map").fit(X.assign(n3=X["n3"] / 3), y)


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (bl.GaussianDiscriminant(covariance="full"), "covariance='full'"),
        (bl.FisherDiscriminant(n_components=3), "at most 2"),
        (bl.FisherDiscriminant(n_components=0), "n_components=0"),
        (bl.NaiveBayes(distribution="normal"), "distribution='normal'"),
        (bl.NaiveBayes(distribution={"x9": "gaussian"}), "'x9'"),
        (bl.NaiveBayes(prior="jeffreys"), "several different priors"),
        (bl.NaiveBayes(prior={"mean": bl.Prior("Flat")}), "Did you mean 'means'"),
        (bl.NaiveBayes(prior={"class_prior": bl.Prior("Dirichlet", a=[1, 2])}), r"shape \(3,\)"),
        (bl.NaiveBayes(prior={"class_prior": bl.Prior("Normal")}), "sum to one"),
        (bl.NaiveBayes(prior={"sigma": bl.Prior("InverseChi", scale=1)}), "takes nu and psi"),
        (PerClass(prior={"means": bl.Prior("ConjugateNormal", kappa=0)}), "kappa .* positive"),
        (PerClass(prior={"covariance": bl.Prior("InverseWishart", nu=2)}), "above 2"),
        (PerClass(prior={"covariance": bl.Prior("Wishart", nu=4.5, V=1)}), "whole number"),
        (PerClass(prior={"covariance": bl.Prior("HalfNormal")}), "covariance matrix"),
        (
            PerClass(prior={"covariance": bl.Prior("InverseWishart", psi=-np.eye(3))}),
            "positive definite",
        ),
    ],
)
def test_bad_options_are_named(estimator, message):
    with pytest.raises(bl.OptionError, match=message):
        estimator.fit(*blobs())


def test_text_cannot_be_gaussian():
    with pytest.raises(bl.OptionError, match="'tree' has the levels"):
        bl.NaiveBayes(distribution="gaussian").fit(*mixed())


def test_an_unbounded_mode_is_refused():
    prior = {"probabilities": bl.Prior("Beta", alpha=0.5, beta=0.5)}
    X = pd.DataFrame({"u": [0, 1, 0, 1], "v": [0, 1, 1, 1]})
    with pytest.raises(bl.PriorError, match=r"binary_probabilities\[b, v\]"):
        bl.NaiveBayes(method="map", prior=prior).fit(X, list("aabb"))


def test_the_weak_priors_as_reported_give_the_same_fit():
    X, y = blobs()
    weak = PerClass(random_state=0).fit(X, y)
    fixed = PerClass(prior=dict(weak.prior_), random_state=0).fit(X, y)
    assert_allclose(fixed.predict_proba(X), weak.predict_proba(X))


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_an_unseen_level_is_integrated_out(estimator):
    X, y = mixed(200)
    table, new = X.assign(y=y), X[:3].assign(tree="yew")
    fit = estimator("y ~ x0 + x1 + tree", method="map", unseen="average").fit(table)
    without = estimator("y ~ x0 + x1", method="map").fit(table)
    with recording(show=False):
        assert_allclose(fit.predict_proba(new), without.predict_proba(new))
