"""Parameters that are real or between 0 and 1, and priors with bounds of their own."""

import re

import numpy as np
import pandas as pd
import pytest
import scipy.stats
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import bayeslin as bl
from bayeslin.families.base import FAMILIES
from bayeslin.priors import log_density_function, range_of
from sweep.answers import likelihood_covariance

P = bl.Prior
RNG = np.random.default_rng(0)
DATA = pd.DataFrame({"x": RNG.normal(size=300), "z": np.arange(300) % 2, "g": np.arange(300) % 15})
DATA["y"] = 1 + DATA["x"] + 0.5 * RNG.normal(size=300)
DATA["grouped"] = DATA["y"] + RNG.normal(size=15)[DATA["g"]]
DATA["count"] = RNG.poisson(np.exp(DATA["grouped"] / 2))
OLS = smf.ols("y ~ x", DATA).fit()
RSS = OLS.ssr


@pytest.fixture
def family():
    """Makes y ~ Normal(eta + a, 1). With no intercept, `a` has a closed form."""

    def make(weak, **options):
        class Shifted(bl.Family):
            name, link = "shifted", "identity"

            def parameters(self, scale):
                return [bl.Parameter("a", weak=weak, **options)]

            def declare(self, eta, given):
                import pymc as pm

                return pm.Normal, {"mu": eta + given["a"], "sigma": 1}

            def distribution(self, eta, given):
                return scipy.stats.norm(eta + given["a"])

        return lambda formula="y ~ 0 + x", **more: bl.GeneralizedLinearModel(
            formula, family="shifted", random_state=0, **more
        )

    yield make
    FAMILIES.pop("shifted", None)


def centred_at(value):
    x = DATA["x"] - DATA["x"].mean()
    return DATA.assign(x=x, y=DATA["y"] - DATA["y"].mean() + value)


@pytest.mark.parametrize("truth", [-5, 0, -400])
def test_a_real_parameters_mle(family, truth):
    fit = family(P("Normal", mu=0, sigma=4), support="real")(method="map").fit(centred_at(truth))
    se = 300**-0.5
    expected = [truth, se, truth - 1.96 * se, truth + 1.96 * se]
    assert_allclose(fit.summary().loc["a"].iloc[:4], expected, atol=2e-3)


@pytest.mark.parametrize("engine", ["auto", pytest.param("nuts", marks=pytest.mark.slow)])
@pytest.mark.parametrize("support", ["real", "unit"])
def test_the_posterior_and_its_file(family, support, engine, tmp_path):
    if support == "real":
        weak, centre, precision = P("Normal", mu=0, sigma=0.2), -5, 300 + 0.2**-2
        exact = scipy.stats.norm(centre * 300 / precision, precision**-0.5)
    else:
        weak, centre, se = P("Beta", alpha=1, beta=1), 0.9, 300**-0.5
        exact = scipy.stats.truncnorm(-centre / se, (1 - centre) / se, centre, se)
    table = centred_at(centre)
    fit = family(weak, support=support)(engine=engine).fit(table)
    row = fit.summary().loc["a"]
    assert abs(row["estimate"] - exact.mean()) < 4 * exact.std() / row["ess_bulk"] ** 0.5
    assert row["sd"] == pytest.approx(exact.std(), rel=0.12)
    assert fit.prior_["a"] == weak
    fit.save(tmp_path / "fit.nc")
    assert_allclose(bl.load(tmp_path / "fit.nc").predict(table), fit.predict(table))
    model = fit.to_pymc()
    transform = model.rvs_to_transforms[model["a"]]
    assert (getattr(transform, "name", None) == "logodds") == (support == "unit")


@pytest.mark.parametrize(
    ("support", "link", "values"),
    [("real", np.asarray, [-5, 3]), ("unit", scipy.special.logit, [0.2, 0.7])],
)
def test_a_formula_for_the_parameter_uses_its_link(family, support, link, values):
    by_z = DATA.groupby("z")
    x, noise = (DATA[name] - by_z[name].transform("mean") for name in "xy")
    table = DATA.assign(x=x, y=noise + np.take(values, DATA["z"]))
    weak = P("Normal", sigma=4) if support == "real" else P("Beta", alpha=1, beta=1)
    make = family(weak, support=support)
    estimate = make("y ~ 0 + x; a ~ z", method="map").fit(table).summary()["estimate"]
    first, second = link(values)
    assert_allclose(estimate[["a: Intercept", "a: z"]], [first, second - first], atol=1e-5)
    # Only the declaration has this prior, so the mode is now that of the PyMC model.
    prior = {"x": P("Logistic", mu=0, s=100), "a: z": P("Flat"), "a: Intercept": P("Flat")}
    fit = make("y ~ 0 + x; a ~ z", method="map", prior=prior).fit(table)
    assert_allclose(fit.predict(table[:2].assign(x=0)), values, atol=1e-4)
    assert fit.to_pymc()["a"].ndim == 1


@pytest.mark.slow
def test_a_prior_for_positive_values_holds_a_real_parameter(family):
    make = family(P("HalfNormal", sigma=4), support="real")
    with pytest.warns(bl.ConvergenceWarning, match="'a' is at the edge"):
        fit = make(method="map", prior="weak").fit(centred_at(-5))
    assert 0 <= fit.a_ < 1e-4


def test_a_cut_is_never_hidden(family):
    with pytest.warns(bl.DataWarning, match=r"support='real'.*about (49|50|51)%"):
        fit = family(P("Normal", mu=0, sigma=4))().fit(centred_at(5))
    assert str(fit.prior_["a"]) == "Normal(mu=0, sigma=4) cut to (0, inf)"
    assert family(P("Normal", mu=5, sigma=1))(method="map").fit(centred_at(5)).a_ > 0
    prior = {"sigma": P("Cauchy", alpha=0, beta=1), "sd": P("Uniform", lower=-1, upper=9)}
    used = bl.LinearRegression("grouped ~ x + (1 | g)", prior=prior, method="map").fit(DATA).prior_
    cut = [repr(each).partition(" cut to ")[2] for each in used.values()]
    assert cut == ["", "", "(0, inf)>", "(0, 9)>"]
    with pytest.raises(bl.PriorError, match="allows none"):
        bl.LinearRegression("y ~ x", prior={"sigma": P("Uniform", lower=-2, upper=0)}).fit(DATA)


@pytest.mark.parametrize(
    "options", [{"support": "negative"}, {"start": -1}, {"support": "unit", "start": 1}]
)
def test_a_parameter_is_checked(options):
    with pytest.raises(bl.OptionError, match="support"):
        bl.Parameter("a", P("Flat"), **options)


EVERY_PRIOR = {
    "AsymmetricLaplace": {"kappa": 2, "mu": 0, "b": 1},
    "Beta": {"mu": 0.5, "sigma": 0.2},
    "Cauchy": {"alpha": 0, "beta": 1},
    "ChiSquared": {"nu": 3},
    "ExGaussian": {"mu": 0, "sigma": 1, "nu": 1},
    "Gamma": {"alpha": 2, "beta": 1},
    "Gumbel": {"mu": 0, "beta": 1},
    "HalfCauchy": {"beta": 1},
    "HalfStudentT": {"nu": 3},
    "InverseGamma": {"alpha": 2, "beta": 1},
    "Kumaraswamy": {"a": 2, "b": 2},
    "Laplace": {"mu": 0, "b": 1},
    "Pareto": {"alpha": 1, "m": 0.2},
    "Rice": {"nu": 1, "sigma": 1},
    "SkewStudentT": {"a": 2, "b": 3},
    "StudentT": {"nu": 3},
    "Triangular": {"lower": 0.1, "upper": 2, "c": 1},
    "TruncatedNormal": {"mu": 0, "sigma": 1, "lower": 0.2},
    "Uniform": {"lower": 0.2, "upper": 0.7},
    "Wald": {"mu": 1, "lam": 1, "alpha": 0.1},
    "Weibull": {"alpha": 2, "beta": 1},
}


@pytest.mark.slow
def test_every_continuous_distribution_is_a_prior():
    from pymc.distributions import continuous

    grid = np.linspace(-4, 4, 8001) + 1e-4
    sigmas = np.linspace(0.3, 0.7, 4001)
    for name in sorted({*continuous.__all__} - {"Interpolated", "PolyaGamma"}):
        prior = P(name, **EVERY_PRIOR.get(name, {}))
        density, (lower, upper) = log_density_function(prior), range_of(prior)
        assert (np.isfinite(density(grid)) == ((lower < grid) & (grid < upper))).all(), name
        # Under flat coefficients, the mode of sigma is that of its profile.
        best = sigmas[np.argmax(density(sigmas) - 300 * np.log(sigmas) - RSS / 2 / sigmas**2)]
        given = {"Intercept": P("Flat"), "x": P("Flat"), "sigma": prior}
        fit = bl.LinearRegression("y ~ x", prior=given, method="map").fit(DATA)
        assert fit.sigma_ == pytest.approx(best, abs=1e-4), name


def test_other_pymc_names_are_refused_for_the_true_reason():
    with pytest.raises(bl.PriorError, match="not a continuous distribution of one number"):
        bl.LinearRegression("y ~ x", prior={"sigma": P("Poisson", mu=1)}).fit(DATA)


def flat_but(**priors):
    return {key: P("Flat") for key in ("Intercept", "x")} | priors


def uniform(lower, upper):
    return P("Uniform", lower=lower, upper=upper)


@pytest.mark.parametrize(
    ("prior", "bound"),
    [
        (uniform(0.2, 0.4), 0.4),
        (uniform(2, 7), 2),
        (P("Pareto", alpha=1, m=3), 3),
        (P("TruncatedNormal", mu=0, sigma=9, upper=0.1), 0.1),
    ],
)
def test_a_mode_at_a_priors_bound(prior, bound):
    with pytest.warns(bl.ConvergenceWarning, match="Widen the prior.*'sigma' is at the edge"):
        fit = bl.LinearRegression("y ~ x", prior=flat_but(sigma=prior), method="map").fit(DATA)
    table = fit.summary()
    assert_allclose(table["estimate"], [*OLS.params, bound], rtol=1e-4)
    assert_allclose(table["sd"][:2], OLS.bse * bound / OLS.scale**0.5, rtol=1e-3)


@pytest.mark.parametrize(
    ("family", "formula", "key"),
    [
        ("gaussian", "grouped ~ x + (1 | g)", "sd"),
        ("poisson", "count ~ x + (1 | g)", "sd"),
        ("negative-binomial", "count ~ x", "dispersion"),
        ("hurdle-poisson", "count ~ x", "zero"),
        ("poisson", "count ~ x", "x"),
    ],
)
@pytest.mark.slow
def test_uniform_priors_leave_the_mle_or_stop_at_their_bound(family, formula, key):
    def table(prior):
        model = bl.GeneralizedLinearModel(formula, family=family, method="map", prior=prior)
        return model.fit(DATA).summary()

    mle = table("flat")
    if "|" in formula:  # only an MLE gets small-sample errors
        fit = bl.GeneralizedLinearModel(formula, family=family, method="map").fit(DATA)
        mle["sd"] = np.sqrt(np.diag(likelihood_covariance(fit)))
    label = next(each for each in mle.index if each.startswith(key))
    best, others = mle.loc[label, "estimate"], flat_but()
    others |= {"sigma": P("Flat")} if family == "gaussian" else {}
    inside = table(others | {key: uniform(0.97 * best, 1.02 * best)})
    assert_allclose(inside[["estimate", "sd"]], mle[["estimate", "sd"]], rtol=5e-3)
    assert_allclose(inside.loc[label, ["lower", "upper"]], [0.97 * best, 1.02 * best])
    with pytest.warns(bl.ConvergenceWarning, match=f"of '{key}[^ ]* is at the edge"):
        outside = table(others | {key: uniform(0.3 * best, 0.6 * best)})
    assert outside.loc[label, "estimate"] == pytest.approx(0.6 * best, rel=1e-3)
    assert outside["sd"].isna().tolist() == (outside.index == label).tolist()


@pytest.mark.parametrize("key", ["sigma", "sd(coef)"])
def test_the_ridges_mode_keeps_to_the_bounds(key):
    prior = {"coef": P("Adaptive"), key: uniform(2, 3)}
    with pytest.warns(bl.ConvergenceWarning, match=re.escape(f"{key!r} is at the edge")):
        fit = bl.LinearRegression("y ~ x + z + g", prior=prior, method="map").fit(DATA)
    assert fit.summary().loc[key, "estimate"] == pytest.approx(2, rel=1e-3)


@pytest.mark.slow
def test_a_generative_models_bound_is_named():
    with pytest.warns(bl.ConvergenceWarning, match=r"'sigma\[0, x\]'.*at the edge"):
        bl.NaiveBayes("z ~ x", prior={"sigma": uniform(0.2, 0.5)}, method="map").fit(DATA)


def test_laplaces_draws_keep_to_the_bounds():
    model = bl.LinearRegression("y ~ x", prior={"sigma": uniform(0.2, 0.5)}, method="laplace")
    with pytest.warns(bl.ConvergenceWarning, match="approximation is poor"):
        draws = model.set_params(random_state=0).fit(DATA).idata_["posterior"]["sigma"]
    assert 0.2 < draws.min() < draws.max() < 0.5


@pytest.mark.slow
@pytest.mark.parametrize("name", ["LogitNormal", "ChiSquared"])
def test_nuts_takes_pymcs_derived_distributions(name):
    prior = {"sigma": P(name, **EVERY_PRIOR.get(name, {}))}
    nuts, exact = (
        bl.LinearRegression("y ~ x", prior=prior, engine=engine, random_state=0).fit(DATA).summary()
        for engine in ("nuts", "exact")
    )
    error = exact["sd"] * np.sqrt(1 / nuts["ess_bulk"] + 1 / 4000)
    assert (abs(nuts["estimate"] - exact["estimate"]) < 4 * error).all()


@pytest.mark.slow
def test_naive_bayes_shows_its_cuts_and_takes_a_logit_normal():
    table = DATA.assign(big=DATA["y"] > 1)
    wide = P("Normal", mu=0, sigma=9)
    prior = {"sigma": wide, "count": wide, "big": P("LogitNormal", mu=0, sigma=1.5)}
    kinds = {"x": "gaussian", "count": "poisson", "big": "bernoulli"}
    fit = bl.NaiveBayes("z ~ x + count + big", distribution=kinds, prior=prior, method="map")
    fit.fit(table)
    assert [key for key, used in fit.prior_.items() if "cut" in str(used)] == ["sigma", "count"]
    shares = fit.summary()["estimate"].filter(like="big")
    assert_allclose(shares, table.groupby("z")["big"].mean(), atol=0.01)
