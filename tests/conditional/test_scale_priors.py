"""The default priors of scales and shapes give way to the data."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayeslin as bl
from bayeslin.errors import recording

GLM = bl.GeneralizedLinearModel


def overdispersed(rng):
    x = rng.standard_normal(200)
    y = rng.poisson(rng.gamma(1 / 20, 20 * np.exp(2 + x / 2)))
    model = GLM("y ~ x", family="negative-binomial")
    return model, {"x": x, "y": y}, {"dispersion": 20, "x": 0.5}


def skewed_amounts(rng):
    return GLM("y ~ 1", family="gamma"), {"y": rng.gamma(1 / 15, size=60)}, {"dispersion": 15}


def rare_events(rng):
    times, end = np.exp(4 * rng.standard_normal(1000)), np.exp(4 * stats.norm.ppf(0.01))
    columns = {"time": np.minimum(times, end), "event": times < end}
    return GLM("Surv(time, event) ~ 1", family="lognormal"), columns, {"sigma": 4}


def studies(count, rng):
    columns = {"y": rng.normal(0, np.hypot(0.4, 0.1), count), "se": 0.1}
    return bl.LinearRegression("y ~ 1", se="se"), columns, {"Intercept": 0}


def unequal_rates(rng):
    g = np.arange(45) // 3
    columns = {"g": g, "y": rng.poisson(np.exp(rng.normal(5, 4, 15)[g]))}
    return GLM("y ~ (1 | g)", family="poisson"), columns, {"sd(1|g)": 4}


def unequal_odds(rng):
    columns = {"g": range(30), "k": rng.binomial(5000, stats.logistic.cdf(rng.normal(0, 5, 30)))}
    model = GLM("cbind(k, 5000 - k) ~ (1 | g)", family="binomial")
    return model, columns, {"sd(1|g)": 5}


def nearly_exact(rng):
    x = rng.standard_normal(30)
    columns = {"x": x, "y": x + 1e-7 * rng.standard_normal(30)}
    return bl.LinearRegression("y ~ x"), columns, {"sigma": 1e-7}


def through_the_origin(rng):
    columns = {"x": rng.standard_normal(100), "y": rng.normal(10, 1, 100)}
    return bl.LinearRegression("y ~ 0 + x"), columns, {"sigma": np.hypot(10, 1)}


def fitted(case, seed, **options):
    model, columns, truth = case(np.random.default_rng(seed))
    with recording(show=False):
        return model.set_params(random_state=seed, **options).fit(pd.DataFrame(columns)), truth


@pytest.mark.parametrize(
    "case",
    [overdispersed, skewed_amounts, rare_events, unequal_rates, nearly_exact, through_the_origin],
)
def test_the_posterior_of_a_scale_is_near_its_mle(case):
    (fit, (label, *_)), (mle, _) = fitted(case, 0), fitted(case, 0, method="map")
    lower, upper = np.log(fit.summary().loc[label, ["lower", "upper"]].to_numpy(float))
    # The interval's middle is within two thirds of a standard error.
    gap = (lower + upper) / 2 - np.log(mle.summary().loc[label, "estimate"])
    assert abs(gap) < (upper - lower) / 6


def test_a_group_with_a_million_times_the_others_counts_is_sampled():
    counts = unequal_rates(np.random.default_rng(3))[1]
    assert counts["y"].max() > 1e6 * np.median(counts["y"])
    fit, _ = fitted(unequal_rates, 3, engine="latent")
    assert fit.predict(pd.DataFrame(counts)).max() == pytest.approx(counts["y"].max(), rel=1e-3)


def test_two_studies_leave_the_mean_as_uncertain_as_quadrature_does():
    y, tau = np.array([-0.2, 0.3]), np.geomspace(1e-4, 100, 2000)
    fit = bl.LinearRegression("y ~ 1", se="se", random_state=0)
    fit.fit(pd.DataFrame({"y": y, "se": 0.1}))
    width = 2.5 * np.hypot(y.std(), 0.1)
    assert fit.prior_["sigma"].parameters == pytest.approx({"nu": 3, "sigma": width})
    sd, of_mean = np.hypot(tau, 0.1) / 2**0.5, fit.prior_["Intercept at the means"].parameters
    kept = of_mean["sigma"] / np.hypot(sd, of_mean["sigma"])  # of the mean's sd, given tau
    weights = stats.norm.pdf(0.5, 0, 2 * sd) * kept * stats.t.pdf(tau / width, 3) * tau
    upper = fit.summary().loc["Intercept", "upper"]
    beyond = np.average(stats.norm.sf(upper, y.mean(), sd * kept), weights=weights)
    assert beyond == pytest.approx(0.025, abs=0.012)


@pytest.mark.calibration
@pytest.mark.parametrize(
    "case",
    [
        overdispersed,
        skewed_amounts,
        rare_events,
        partial(studies, 2),
        partial(studies, 3),
        unequal_rates,
        unequal_odds,
    ],
)
def test_intervals_cover(case):
    covered = []
    for seed in range(200):
        fit, truth = fitted(case, seed)
        ends = fit.summary().loc[list(truth)]
        covered.append((ends["lower"] < [*truth.values()]) & (ends["upper"] > [*truth.values()]))
    assert (np.mean(covered, axis=0) >= 0.9).all()
