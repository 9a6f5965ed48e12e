import pickle
from dataclasses import dataclass, replace
from functools import reduce

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pytest
from scipy import stats

import bayeslin as bl
from bayeslin.analysis.inference_data import GROUPS
from bayeslin.analysis.misfit.replicates import Replicates
from bayeslin.analysis.subsample import sample_rows
from bayeslin.errors import Unsupported
from tests.analysis.support import (
    events,
    linear,
    logistic,
    normal,
    numbers,
    streamed,
    weighted_and_repeated,
)
from tests.models import each


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*The posterior predictive draws are not censored")
@each()
def test_arviz_reads_every_model(case):
    model = case.make().fit(case.data(100))
    assert az.summary(model.idata_)["mean"].notna().all()
    az.plot_trace(model.idata_, backend="matplotlib")
    if hasattr(model, "predict_interval"):
        tree = model.extend_idata(*GROUPS)
        assert np.isfinite(az.loo(tree).elpd)
        assert tree.prior_predictive["y"].shape == (1, 1000, 100)
        assert set(tree.prior.data_vars) == set(tree.posterior.data_vars)


def test_arviz_functions_work_on_the_extended_tree():
    model = linear(numbers(40), draws=250)
    tree = model.extend_idata(*GROUPS)
    assert tree is model.idata_
    assert az.psense_summary(tree)["prior"].max() < 0.05
    az.plot_ppc_dist(tree, num_samples=5, backend="matplotlib")
    assert stats.kstest(az.loo_pit(tree)["y"], "uniform").pvalue > 0.01


def test_no_slopes_and_one_draw():
    tree = linear(numbers(40), "y ~ 1").idata_
    assert list(az.summary(tree).index) == ["intercept", "sigma"]
    az.plot_trace(tree, backend="matplotlib")
    assert linear(numbers(40), method="map").idata_.posterior["coef"].shape == (1, 1, 2)


def test_the_tree_belongs_to_one_fit_and_is_not_pickled():
    assert not hasattr(bl.LinearRegression(), "idata_")
    model = linear(numbers(40))
    size, first = len(pickle.dumps(model)), model.extend_idata("log_likelihood")
    assert len(pickle.dumps(model)) == size
    first.posterior["sigma"].values[:] = 0
    assert model.summary().loc["sigma", "estimate"] > 0
    assert model.fit(numbers(50)).idata_ is not first
    assert list(streamed(model).idata_.children) == ["posterior"]


def test_densities_and_prior_draws_are_those_declared():
    data = numbers(30)
    prior = {"Intercept": normal(1, 2), "coef": normal(3, 4), "sigma": bl.Prior("HalfNormal")}
    tree = linear(data, prior=prior).extend_idata(*GROUPS)
    draw = tree.posterior.isel(chain=1, draw=7)
    mean = float(draw["intercept"]) + data[["a", "b"]] @ draw["coef"].values
    expected = stats.norm.logpdf(data.y, mean, float(draw["sigma"]))
    np.testing.assert_allclose(tree.log_likelihood["y"][1, 7], expected)
    post = tree.posterior
    density = stats.norm.logpdf(post["coef"], 3, 4).sum(axis=2) + stats.norm.logpdf(post["sigma"])
    density += stats.norm.logpdf(post["intercept"], 1, 2)
    assert np.ptp(tree.log_prior["prior"].values - density) < 1e-9
    assert stats.kstest(tree.prior["coef"].values.ravel(), stats.norm(3, 4).cdf).pvalue > 0.001


def test_weights_become_repeated_rows():
    weighted, repeated = weighted_and_repeated(numbers(30))
    model = linear(weighted, weights="w")
    tree = model.extend_idata("log_likelihood")
    np.testing.assert_array_equal(tree.observed_data["y"], repeated.y)
    assert az.loo(tree, reff=1).elpd == pytest.approx(model.loo().elpd)
    with pytest.warns(bl.DataWarning, match="Fractional weights"):
        halved = linear(weighted, weights=weighted.w / 2)
    with pytest.raises(bl.OptionError, match="fractional"):
        halved.extend_idata("log_likelihood")


@pytest.mark.parametrize("prior", ["flat", "jeffreys", {"a": bl.Prior("Flat")}])
def test_an_improper_prior_has_no_draws(prior):
    model = linear(numbers(30), prior=prior)
    with pytest.raises(bl.OptionError, match="improper"):
        model.extend_idata("log_prior", "prior")
    assert "log_prior" not in model.idata_.children
    with pytest.raises(bl.OptionError, match="prior_predictive"):
        model.extend_idata("priors")


def test_with_no_names_the_tree_gains_each_group_that_the_fit_has():
    with pytest.warns(bl.BayeslinWarning, match="no 'prior', 'prior_predictive': .* improper"):
        tree = linear(numbers(30), prior="flat").extend_idata()
    assert set(GROUPS) - set(tree.children) == {"prior", "prior_predictive"}
    assert "mean" not in tree.posterior


def test_counts_are_integers_and_the_predictors_are_as_the_user_gave_them():
    data = events(40).assign(g=list("pq") * 20)
    model = linear(data, "y ~ g + np.exp(a)")
    assert "constant_data" not in model.idata_.children
    tree = model.extend_idata("posterior_predictive")
    assert list(tree.constant_data) == ["a", "g"]
    assert tree.constant_data.to_dataset().to_dataframe().equals(data[["a", "g"]])
    assert tree.observed_data["y"].dtype == tree.posterior_predictive["y"].dtype == float
    counts = bl.GeneralizedLinearModel("y ~ a", family="poisson", method="laplace", random_state=0)
    tree = counts.fit(data).extend_idata("posterior_predictive")
    assert tree.observed_data["y"].dtype == tree.posterior_predictive["y"].dtype == np.int64


def test_a_generative_likelihood_is_of_y_given_x_and_if_asked_of_x():
    data = events(40)
    model = bl.GaussianDiscriminant("y ~ a + b", method="map").fit(data)
    assert list(model.extend_idata("log_likelihood").log_likelihood) == ["y"]
    parts = model.extend_idata("log_likelihood_x").log_likelihood.isel(chain=0, draw=0)
    np.testing.assert_allclose(parts["x"], model.score_samples(data))
    np.testing.assert_allclose(np.exp(parts["y"]), model.predict_proba(data)[data.index, data.y])


def test_bayes_r2_matches_arviz():
    data = events(700)
    for model in linear(data), logistic(data):
        tree = model.extend_idata("mean")
        theirs = az.bayesian_r2(tree, "mean", "residual_variance", "var", summary=False)
        assert model.bayes_r2()["estimate"] == pytest.approx(np.mean(theirs), abs=1e-3)
    weighted, repeated = weighted_and_repeated(numbers(300))
    ours, theirs = linear(weighted, weights="w").bayes_r2(), linear(repeated).bayes_r2()
    np.testing.assert_allclose(ours, theirs, atol=0.005)


@dataclass
class Partitioned:
    blocks: list

    def reduce(self, statistic, merge):
        return reduce(merge, map(statistic, self.blocks))

    def in_memory(self):
        raise Unsupported("they are elsewhere")


@pytest.mark.parametrize("most", [25, 500])
def test_a_subsample_is_the_same_wherever_the_rows_live(most):
    fit = linear(numbers(50), weights=np.arange(1, 51), weight_kind="frequency")._fit
    spans = [slice(0, 30), slice(0, 0), slice(30, 50), slice(0, 30)]  # one empty, two identical
    whole = fit.rows[np.r_[tuple(spans)]]
    apart = Partitioned([fit.rows[span] for span in spans])
    ours, theirs = (sample_rows(replace(fit, rows=rows), most) for rows in (apart, whole))
    assert ours.is_all == theirs.is_all == ours.note.startswith("all 80") == (most > 80)
    np.testing.assert_array_equal(ours.positions, theirs.positions)
    for field in "X", "y", "weights":
        np.testing.assert_array_equal(getattr(ours.rows, field), getattr(theirs.rows, field))


def test_replicates_are_bounded_and_follow_the_weights():
    data = events(200)
    found = Replicates.of(
        logistic(data, weights=100 + 800 * data.y, weight_kind="frequency")._fit, 50
    )
    rows, replicated = found.rows, found.responses[1]
    share = np.average(data.y, weights=100 + 800 * data.y)
    assert replicated.shape == (50, len(rows))
    assert len(rows) < 2200
    np.testing.assert_allclose([rows.y.mean(), replicated.mean()], share, atol=0.03)
