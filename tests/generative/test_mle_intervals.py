"""The intervals of a point estimate stay inside each parameter's range."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bayeslin as bl

ENDS = ["lower", "upper"]
Y = np.array(list("aaaaaaaabbb"))
TABLE = pd.DataFrame(
    {
        "u": [0.1, 1.3, -0.4, 2.0, 0.7, 0.2, -1.1, 0.9, 3.0, 4.5, 2.2],
        "v": [5.0, 3.1, 4.2, 6.3, 4.4, 5.9, 3.3, 4.0, 7.0, 7.4, 9.1],
        "flag": [1, 0, 0, 0, 0, 0, 0, 0, 1, 1, 1],
        "tree": ["ash", "elm", "elm", "elm", "oak", "oak", "elm", "oak", "ash", "ash", "elm"],
        "events": [0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0],
    }
)


@pytest.fixture(scope="module")
def summary():
    return bl.NaiveBayes(distribution={"events": "poisson"}, method="map").fit(TABLE, Y).summary()


@pytest.mark.parametrize(
    ("label", "seen", "rows"),
    [
        ("class_prior[b]", 3, 11),
        ("binary_probabilities[a, flag]", 1, 8),
        ("binary_probabilities[b, flag]", 3, 3),
        ("level_probabilities[a, tree=ash]", 1, 8),
        ("level_probabilities[b, tree=oak]", 0, 3),
    ],
)
def test_a_probability_has_wilsons_interval(summary, label, seen, rows):
    expected = stats.binomtest(seen, rows).proportion_ci(method="wilson")
    assert_allclose(summary.loc[label, ENDS], expected, atol=1e-12)


@pytest.mark.parametrize(("label", "seen", "rows"), [("a", 1, 8), ("b", 0, 3)])
def test_a_rate_has_the_score_interval(summary, label, seen, rows):
    # The means m for which (seen - m)² = z² m.
    expected = np.sort(np.roots([1, -2 * seen - stats.norm.ppf(0.975) ** 2, seen**2])) / rows
    assert_allclose(summary.loc[f"rates[{label}, events]", ENDS], expected, atol=1e-12)


def variance_interval(scatter, dof):
    return scatter / stats.chi2.ppf([0.975, 0.025], dof)


def test_a_mean_and_an_sd_have_the_textbook_intervals(summary):
    u = TABLE["u"][Y == "b"]
    expected = stats.ttest_1samp(u, 0).confidence_interval()
    assert_allclose(summary.loc["means[b, u]", ENDS], expected)
    assert_allclose(summary.loc["sigma[b, u]", ENDS] ** 2, variance_interval(2 * u.var(), 2))


@pytest.mark.parametrize(
    ("estimator", "label", "classes"),
    [
        (bl.GaussianDiscriminant, "covariance[v, v]", "ab"),
        (bl.FisherDiscriminant, "covariance[v, v]", "ab"),
        (partial(bl.GaussianDiscriminant, covariance="class"), "covariance[b, v, v]", "b"),
    ],
)
def test_a_variance_has_the_textbook_interval(estimator, label, classes):
    groups = [TABLE["v"][k == Y] for k in classes]
    scatter, dof = sum(len(v) * v.var(ddof=0) for v in groups), sum(len(v) - 1 for v in groups)
    summary = estimator(method="map").fit(TABLE[["u", "v"]], Y).summary()
    assert_allclose(summary.loc[label, ENDS], variance_interval(scatter, dof))


@pytest.mark.parametrize("prior", ["flat", "weak"])
def test_no_interval_leaves_its_range_or_lacks_a_width(prior):
    distribution = dict.fromkeys(["flag", "events"], "multinomial")
    fit = bl.NaiveBayes(distribution=distribution, method="map", prior=prior).fit(TABLE, Y)
    summary = fit.summary(prob=0.999)
    assert (summary["lower"] < summary["upper"]).all()
    assert (summary.filter(regex="^(?!means)", axis=0)["lower"] >= 0).all()
    assert (summary.filter(regex="prior|probabilities", axis=0)["upper"] <= 1).all()
