"""`to_pymc()` is the declared model, reads plainly, and predicts from our draws as we do."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import bayeslin as bl
from bayeslin.declare.model import declare
from bayeslin.priors import interpreted, interpreter
from tests.declared import Declaration
from tests.generative.support import COUNTS, KINDS, blobs, build, mixed

P = bl.Prior
LKJ = P("LKJCholeskyCov", eta=2, sd_dist=P("HalfNormal", sigma=5))
NORMAL = P("Normal", mu=0, sigma=3)
# Some get a constant column, which splits a parameter into pieces, and no rows.
PRIORS = {
    "shared-weak": ("shared", "weak", False),
    "shared-wishart": ("shared", {"covariance": P("Wishart", nu=6, V=2)}, True),
    "class-flat": ("class", "flat", False),
    "class-one-mean": ("class", {"x1": NORMAL}, True),
    "naive-weak": ("naive", "weak", False),
    "naive-truncated": ("naive", {"sigma": NORMAL, "x0": NORMAL, "events": NORMAL}, True),
    "naive-bounded": (
        "naive",
        {"sigma": P("Reciprocal"), "b1": P("Uniform", lower=0, upper=1)},
        False,
    ),
}


def beyond_the_likelihood(model, rows, given_rows):
    """Three draws, and at each the declared log density less our log likelihood."""
    declaration = Declaration(declare(model, given_rows), model.dims)
    assert {variable.name for variable in declaration.model.free_RVs} == set(model.dims)
    rng = np.random.default_rng(0)
    draws = {name: v for part in model.parts for name, v in part.draws(3, rng).items()}
    densities = [declaration.at(point)[0] for point in declaration.points(draws, 3)]
    return draws, densities - model.log_likelihood(draws, rows).sum(axis=1)


@pytest.mark.parametrize(("kind", "prior", "constant"), PRIORS.values(), ids=PRIORS)
@pytest.mark.slow
def test_the_declared_density_is_ours(kind, prior, constant):
    X, y = KINDS[kind][1](rows=40)
    model, rows = build(kind, prior, (X.assign(constant=4.0) if constant else X, y))
    draws, theirs = beyond_the_likelihood(model, rows, None if constant else rows)
    assert np.ptp(theirs - model.log_prior(draws, rows)) < 1e-7


@pytest.mark.parametrize("kind", ["shared", "class"])
@pytest.mark.slow
def test_the_lkj_prior_is_a_density_of_the_covariance(kind):
    prior = {"covariance": LKJ, "means": P("Flat"), "class_prior": P("Flat")}
    model, rows = build(kind, prior, blobs(40, 2))
    draws, theirs = beyond_the_likelihood(model, rows, rows)
    covariance = draws["covariance"].reshape(3, -1, 2, 2)
    sd = np.sqrt(np.diagonal(covariance, axis1=2, axis2=3))
    correlation = covariance[..., 0, 1] / sd.prod(axis=2)
    # (a, b, r) -> (a², b², abr) has the determinant 4a²b².
    of_sds = stats.halfnorm(scale=5).logpdf(sd) - 2 * np.log(sd)
    assert np.ptp(theirs - of_sds.sum(axis=(1, 2)) - np.log1p(-(correlation**2)).sum(axis=1)) < 1e-7


def test_joined_priors_have_the_jacobian_of_their_pieces():
    import pytensor.tensor as pt

    X, y = mixed(40)
    model = declare(build("naive", data=(X[["tree", "soil"]], y), distribution="auto")[0], None)
    variable = model["level_probabilities"]
    transform, z = model.rvs_to_transforms[variable], pt.dvector()
    inputs = variable.owner.inputs
    evaluate = interpreted([z], [transform.backward(z, *inputs), transform.log_jac_det(z, *inputs)])
    volumes = []
    for point in np.random.default_rng(0).normal(size=(3, 9)):
        shares, volume = evaluate(point)
        moves = [(evaluate(point + step)[0] - shares)[:, [0, 1, 3]] for step in 1e-7 * np.eye(9)]
        volumes.append(volume - np.linalg.slogdet(np.reshape(moves, (9, 9)))[1])
    assert np.ptp(volumes) < 1e-4


def test_the_new_densities_are_scipys():
    import pymc as pm

    from bayeslin.declare import distributions

    def logp(variable, value):
        return interpreted([], pm.logp(variable, value))()

    psi, value = np.array([[2, 0.5], [0.5, 1]]), np.array([[1, -0.2], [-0.2, 3]])
    wishart = distributions.InverseWishart.dist(4.5, psi)
    assert_allclose(logp(wishart, value), stats.invwishart(4.5, psi).logpdf(value))
    of_sd = stats.invgamma(4.5 / 2, scale=3 / 2).logpdf(0.7**2) + np.log(2 * 0.7)
    assert_allclose(logp(distributions.InverseChi.dist(4.5, 3.0), 0.7), of_sd)
    counts = distributions.FractionalCounts.dist(5, [0.2, 0.8])
    assert_allclose(logp(counts, np.array([2.0, 3.0])), stats.binom(5, 0.2).logpmf(2))


FITS = {
    "shared": (bl.GaussianDiscriminant, blobs),
    "class": (partial(bl.GaussianDiscriminant, covariance="class"), blobs),
    "fisher": (bl.FisherDiscriminant, blobs),
    "naive": (partial(bl.NaiveBayes, distribution=COUNTS), mixed),
}


def pymc_data(X):
    """The same rows, as the model's `pm.Data`."""
    data = {"x_data": X.filter(regex=r"x\d").to_numpy()}
    if "tree" in X:
        groups = {"binary": ["b1", "b2"], "count": ["n1", "n2", "n3"], "poisson": ["events"]}
        data |= {f"x_{name}_data": X[own].to_numpy(int) for name, own in groups.items()}
        data["x_level_0_data"] = np.searchsorted(["ash", "elm", "oak"], X["tree"])
        data["x_level_1_data"] = np.searchsorted(["clay", "sand"], X["soil"])
    return data


def predictive(fit, model, **options):
    import pymc as pm

    found = pm.sample_posterior_predictive(
        fit.idata_,
        model=model,
        random_seed=0,
        progressbar=False,
        compile_kwargs={"mode": interpreter()},
        **options,
    )
    return {name: each.to_numpy()[0] for name, each in found["posterior_predictive"].items()}


def assert_predicts_new_rows(fit, model, new):
    import pymc as pm

    pm.set_data(pymc_data(new), model=model)
    found = predictive(fit, model, var_names=["log_joint", "y"])
    assert found["y"].shape[1] == len(new)
    theirs = special.logsumexp(found["log_joint"], axis=0, b=1 / len(found["y"]))
    error = np.exp(found["log_joint"] - theirs).std(axis=0) / np.sqrt(len(found["y"]))
    ours = np.asarray(fit.predict_log_proba(new)) + np.asarray(fit.score_samples(new))[:, None]
    likely = np.asarray(fit.predict_proba(new)) > 0.01
    assert (np.abs(theirs - ours) < 4.5 * error)[likely].all()
    draws = fit._fit.params
    exact = fit._fit.model.log_scores(draws, fit._fit.model.encoding.encode(new).design)
    assert_allclose(found["log_joint"], exact, rtol=1e-8)


@pytest.mark.parametrize("name", FITS)
@pytest.mark.filterwarnings("error::pymc.exceptions.ImplicitFreezeWarning")
@pytest.mark.slow
def test_pymc_predicts_from_our_draws(name):
    estimator, data = FITS[name]
    X, y = data()
    X, new = X[:85].assign(constant=4.0), X[85:].assign(constant=4.0)
    fit = estimator(draws=150, chains=1, random_state=0).fit(X, y[:85])
    model = fit.to_pymc()
    found = predictive(fit, model)
    own_X, own_y = fit.sample(20_000)
    own = {key.removesuffix("_data"): values for key, values in pymc_data(own_X).items()}
    own.pop("x_count", None)  # PyMC keeps each row's total
    for k in range(3):
        # Draws and not rows set the Monte Carlo error.
        members = found["y"] == k
        assert abs(members.mean() - (own_y == k).mean()) < 0.03
        for key, values in own.items():
            theirs, ours = found[key][members], values[own_y == k]
            assert (np.abs(theirs.mean(axis=0) - ours.mean(axis=0)) < 0.12 * ours.std(axis=0)).all()
            assert_allclose(theirs.std(axis=0), ours.std(axis=0), rtol=0.12)
    assert_predicts_new_rows(fit, model, new)


@pytest.mark.parametrize("name", ["class", "naive"])
@pytest.mark.filterwarnings("ignore:The effect of Potentials")
def test_weighted_and_streamed_fits_predict_too(name):
    estimator, data = FITS[name]
    X, y = data()
    fit = estimator(draws=100, chains=1, random_state=0)
    fit = fit.partial_fit(X, y) if name == "class" else fit.fit(X, y, 1 + np.arange(len(y)) % 2)
    assert_predicts_new_rows(fit, fit.to_pymc(), X[:3])


def test_the_model_reads_as_its_page():
    X, y = blobs()
    naive = bl.NaiveBayes().fit(X, y).to_pymc()
    assert set(naive.named_vars) == {
        "class_prior", "sigma", "means", "y", "x", "y_data", "x_data", "log_joint",
    }  # fmt: skip
    assert "InverseChi(1, " in naive.str_repr()
    assert "CustomDist" not in naive.str_repr()
    released = {"means_standard", "covariance_standard"}
    assert released < set(bl.GaussianDiscriminant().fit(X, y).to_pymc().named_vars)


def test_arviz_scores_the_class_given_the_columns():
    import arviz as az

    X, y = blobs(200, classes=2)
    fits = {
        "lda": bl.GaussianDiscriminant(random_state=0),
        "logit": bl.LogisticRegression(random_state=0),
    }
    for fit in fits.values():
        fit.fit(X, y).extend_idata("log_likelihood")
    table = az.compare({name: fit.idata_ for name, fit in fits.items()}, round_to="none")
    for name, fit in fits.items():
        assert table.loc[name, "elpd"] == pytest.approx(fit.loo().elpd, abs=0.3)


@pytest.mark.parametrize("name", ["fisher", "naive"])
def test_the_model_and_draws_are_taken_back(name):
    estimator, data = FITS[name]
    X, y = data()
    fit = estimator(draws=400, random_state=0).fit(X, y, 1 + np.arange(len(y)) % 2)
    other = fit.with_posterior(fit.idata_, fit.to_pymc())
    assert_allclose(other.summary()["estimate"], fit.summary()["estimate"])
