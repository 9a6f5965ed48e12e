"""Censoring in every family, against SciPy and against the PyMC declaration."""

from dataclasses import replace

import numpy as np
import pymc as pm
import pytest
from scipy import integrate, stats

import bayeslin as bl
from bayeslin.data.quantiles import Quantiles
from bayeslin.engines.targets import target_of
from bayeslin.errors import recording
from bayeslin.families import FAMILIES
from bayeslin.families.censored import uncensored
from bayeslin.regression.censoring import log_survival
from tests.conditional.test_pymc import QUICK, assert_is_the_posterior
from tests.models import FAMILY_CASES, each
from tests.test_declarations import assert_target_is_the_posterior, assert_tied, jacobian_of

NUMBERS = {
    name: case
    for name, case in FAMILY_CASES.items()
    if case.make()._family.response == "number" and name != "binomial-probit"
}
FORMULA = "censored(lo, hi) ~ u"


def censor(table):
    """Rows of all four kinds, by limits that do not depend on the row's own response."""
    y, limits = table["y"], np.unique(table["y"].quantile([0.2, 0.4, 0.8], interpolation="lower"))
    bin_of, rough = np.searchsorted(limits, y, "right"), np.arange(len(y)) % 2 == 1
    step = 0 if (y % 1).any() else 1  # a count's bounds are included
    lower, upper = np.r_[np.nan, limits][bin_of], np.r_[limits - step, np.nan][bin_of]
    upper = np.minimum(upper, table["trials"] if (y <= table["trials"]).all() and step else np.inf)
    return table.assign(lo=y.mask(rough, lower), hi=y.mask(rough, upper))


def fitted(case, formula=FORMULA, rows=120, **options):
    table = censor(case.data(rows))
    with recording(show=False):
        model = case.make(formula, **{"method": "map", "prior": "weak"} | options)
        return model.fit(table, sample_weight=1 + np.arange(rows) % 2), table


@each(NUMBERS, ties=True)
def test_the_likelihood_is_the_probability_of_the_bounds_and_has_its_derivatives(case):
    fit = fitted(case)[0]._fit
    model, rows = fit.model, fit.rows
    (lower, upper), (eta, given) = rows.bounds, model.arguments(fit.point, rows)
    frozen, is_count = model.family.distribution(eta, given), not (rows.response % 1).any()

    def cdf(ends):
        finite = np.isfinite(ends)
        return np.where(finite, frozen.cdf(np.where(finite, ends, 1)), ends > 0)

    density = uncensored(model.family).log_density(rows.response, eta, given)
    under = lower - 1 if is_count else np.nextafter(lower, -np.inf)  # both bounds are included
    expected = np.where(rows.censored, cdf(upper) - cdf(under), np.exp(density))
    np.testing.assert_allclose(np.exp(model.log_likelihood(fit.point, rows)), expected, rtol=1e-7)
    assert rows.censored.sum() > 10

    target = target_of(model, rows, jacobian=True)
    theta = target.start + 0.1 * np.random.default_rng(0).standard_normal(len(target.start))
    near, gradient = target.expand(theta), jacobian_of(target.log_density, theta)
    np.testing.assert_allclose(near.gradient, gradient, rtol=1e-5, atol=1e-4)
    hessian = jacobian_of(target.gradient, theta, 1e-3)
    np.testing.assert_allclose(near.precision, -hessian, rtol=1e-4, atol=1e-2)
    assert_target_is_the_posterior(fit)


@each(NUMBERS, ties=True)
@pytest.mark.slow
def test_it_is_the_declaration(case):
    assert_tied(fitted(case, rows=60)[0]._fit)


@pytest.mark.filterwarnings("ignore:The effect of Potentials")
@pytest.mark.parametrize(
    ("name", "terms"),
    [
        ("spline-hazard-log", " + (1 | site)"),
        ("log-logistic-log", "; sigma ~ u"),
        ("poisson-log", ""),
    ],
)
@pytest.mark.slow
def test_pymc_has_the_posterior_and_predicts_the_uncensored_response(name, terms):
    estimator, table = fitted(NUMBERS[name], FORMULA + terms, method="laplace", chains=2, draws=150)
    assert_is_the_posterior(estimator)
    model, new = estimator.to_pymc(), table[:30]
    replaced = {"X": new[["u"]], "sigma_X": new[["u"]]}
    replaced["1|site index"] = estimator._fit.rows[:30].blocks[0].codes if "|" in terms else None
    pm.set_data({k: v for k, v in replaced.items() if k in model.named_vars}, model)
    theirs = pm.sample_posterior_predictive(
        estimator.idata_, model, var_names=["y", "mean"], **QUICK
    )["posterior_predictive"]
    np.testing.assert_allclose(theirs["mean"], estimator.predict_draws(new, "mean"), rtol=1e-6)
    above = estimator.predict_survival(new, 2)["estimate"].mean()
    assert float((theirs["y"] > 2).mean()) == pytest.approx(above, abs=4 * 0.5 / np.sqrt(9000))


@pytest.mark.slow
def test_nuts_agrees_and_its_compiled_model_takes_new_bounds():
    for rows in 100, 140:
        ours, nuts = (
            fitted(NUMBERS["weibull-log"], rows=rows, method="sample", engine=engine)[0].summary()
            for engine in ("auto", "nuts")
        )
        error = ours["sd"] * np.sqrt(1 / ours["ess_bulk"] + 1 / nuts["ess_bulk"])
        assert (abs(ours["estimate"] - nuts["estimate"]) < 4.5 * error).all()


def test_a_users_family_can_be_censored(monkeypatch):
    monkeypatch.setitem(FAMILIES, "by-rate", {})

    class ByRate(bl.Family):
        name, link = "by-rate", "log"

        def declare(self, eta, given):
            return pm.Exponential, {"lam": pm.math.exp(eta)}

        def distribution(self, eta, given):
            return stats.expon(scale=np.exp(-eta))

    table = FAMILY_CASES["weibull-log"].data().eval("time = y.clip(upper=2)\nevent = y < 2")
    model = bl.GeneralizedLinearModel(
        "Surv(time, event) ~ 0 + tree", family="by-rate", method="map"
    )
    totals = table.groupby("tree")[["event", "time"]].sum()
    np.testing.assert_allclose(
        np.exp(model.fit(table).coef_), totals.event / totals.time, rtol=1e-6
    )
    with pytest.raises(bl.SeparationError, match="oak"):
        model.fit(table.assign(event=table.event & (table.tree != "oak")))


@pytest.mark.parametrize("family", ["weibull", "spline-hazard", "gaussian"])
def test_a_level_with_no_events_has_no_mle_but_has_a_posterior(family):
    table = FAMILY_CASES["weibull-log"].data(60).eval("event = tree != 'oak'")
    model = bl.GeneralizedLinearModel("Surv(y, event) ~ tree", family=family, method="map")
    with pytest.raises(bl.SeparationError, match="oak"):
        model.fit(table)
    longer = model.set_params(prior="weak").fit(table).coef_[-1] * (
        -1 if family == "spline-hazard" else 1
    )
    assert 1 < longer < 50


@pytest.mark.parametrize(
    ("response", "family", "change", "phrase"),
    [
        ("Surv(y, u > 0)", "weibull", {"y": -2.0}, "-2.*positive times"),
        ("Surv(y, u > 0)", "spline-hazard", {"y": 0.0}, "positive times"),
        ("censored(lo, hi)", "lognormal", {"lo": -1.0, "hi": 9.0}, "-1.*positive times"),
        ("censored(lo, hi)", "poisson", {}, "counts"),
        ("Surv(y, u > 99)", "weibull", {}, "Every row is right-censored"),
        ("Surv(y, u > 99)", "spline-hazard", {}, "Every row is right-censored"),
    ],
)
def test_impossible_responses(response, family, change, phrase):
    table = censor(FAMILY_CASES["weibull-log"].data(40))
    table.loc[7, list(change)] = list(change.values())
    with pytest.raises(bl.DataError, match=phrase) as caught:
        bl.GeneralizedLinearModel(f"{response} ~ v", family=family, method="map").fit(table)
    assert not change or "row 7" in str(caught.value)


LATE = "Surv(start, y, v > -0.5) ~ u"


def entering_late(name, terms="", rows=60, **options):
    """A third of the rows are there from time 0."""
    table = NUMBERS[name].data(rows)
    table["start"] = table.y - abs(table.y) * np.resize([1, 0.6, 0.1], rows) - (table.y == 0)
    with recording(show=False):
        model = NUMBERS[name].make(LATE + terms, **{"method": "map", "prior": "weak"} | options)
        return model.fit(table, sample_weight=1 + np.arange(rows) % 2)


@pytest.mark.parametrize(
    ("name", "terms"),
    [
        ("weibull-log", "; sigma ~ u"),
        ("lognormal-log", ""),
        ("log-logistic-log", ""),
        ("spline-hazard-log", ""),
        ("gaussian-identity", ""),
    ],
)
def test_delayed_entry_is_conditional_on_surviving_to_it(name, terms):
    fit = entering_late(name, terms)._fit
    model, rows = fit.model, fit.rows
    eta, given = model.arguments(fit.point, rows)
    frozen, entry = model.family.distribution(eta, given), rows.extras["entry"]
    late = (entry > 0) | (name == "gaussian-identity")
    entered = np.where(late, 1 - frozen.cdf(np.where(late, entry, 1)), 1)
    density = np.exp(uncensored(model.family).log_density(rows.response, eta, given))
    expected = np.where(rows.censored, 1 - frozen.cdf(rows.response), density) / entered
    np.testing.assert_allclose(np.exp(model.log_likelihood(fit.point, rows)), expected, rtol=1e-7)

    target = target_of(model, rows, jacobian=True)
    theta = target.start + 0.1 * np.random.default_rng(0).standard_normal(len(target.start))
    near, gradient = target.expand(theta), jacobian_of(target.log_density, theta)
    np.testing.assert_allclose(near.gradient, gradient, rtol=1e-5, atol=1e-4)
    hessian = jacobian_of(target.gradient, theta, 1e-3)
    np.testing.assert_allclose(near.precision, -hessian, rtol=1e-4, atol=1e-2)
    assert (model.simulate(fit.point, rows, np.random.default_rng(0)) > entry).all()


@pytest.mark.parametrize(
    "name", ["weibull-log", pytest.param("spline-hazard-log", marks=pytest.mark.slow)]
)
def test_delayed_entry_is_declared(name):
    options = {"method": "laplace", "chains": 1, "draws": 10}
    assert_is_the_posterior(entering_late(name, " + (1 | site)", **options))


def test_bounds_far_in_either_tail_keep_their_digits():
    fit = fitted(NUMBERS["gaussian-identity"])[0]._fit
    point = {"intercept": np.zeros(1), "coef": np.zeros((1, 1)), "sigma": np.ones(1)}
    bounds = {"lower": np.array([-np.inf, -61, 60, 60]), "upper": np.array([-60, -60, 61, np.inf])}
    rows = replace(fit.rows[:4], y=np.array([-60.0, -61, 60, 60]), extras=bounds)
    np.testing.assert_allclose(fit.model.log_likelihood(point, rows), stats.norm.logsf(60))


def test_heavy_censoring_does_not_narrow_the_weak_prior():
    table = FAMILY_CASES["gaussian-identity"].data(1000)
    limit = table.y.quantile(0.95)
    table = table.assign(lo=table.y.where(table.y > limit), hi=table.y.clip(limit))
    mle, weak = (
        bl.LinearRegression(FORMULA, method="map", prior=prior).fit(table).summary()
        for prior in ("flat", "weak")
    )
    assert (abs(weak["estimate"] - mle["estimate"]) < 0.25 * mle["sd"]).all()


def test_a_spline_hazards_mean_variance_and_quantiles_follow_its_survival_curve():
    estimator, table = fitted(NUMBERS["spline-hazard-log"])
    fit, rows = estimator._fit, estimator._fit.rows[[table.u.argmin(), 0, table.u.argmax()]]
    frozen = fit.model.family.distribution(*fit.model.arguments(fit.point, rows))
    logs = np.linspace(-20, 10, 1500)
    survival = np.exp(log_survival(fit.model, fit.point, rows, np.exp(logs)))
    mean, square = (integrate.trapezoid(k * survival * np.exp(k * logs), logs) for k in (1, 2))
    np.testing.assert_allclose(frozen.mean(), mean, rtol=1e-3)
    np.testing.assert_allclose(frozen.var(), square - mean**2, rtol=3e-3)
    for share in 1e-6, 0.3, 0.9, 1 - 1e-9:
        np.testing.assert_allclose(frozen.cdf(frozen.ppf(share)), share)


def test_quantiles_merge():
    values, shares = np.random.default_rng(0).random(20_000), np.linspace(0, 1, 11)
    parts = [Quantiles.of(part, np.ones(len(part))) for part in np.split(values, 10)]
    found = sum(parts[1:], parts[0]).at(shares)
    np.testing.assert_allclose(found, np.quantile(values, shares), atol=0.01)
    assert np.isin(found, values).all() and (found[0], found[-1]) == (values.min(), values.max())


def test_an_absurdly_steep_baseline_is_improbable():
    """A sampler's stray step may land there, and must be rejected."""
    family, times = FAMILIES["spline-hazard"]["log"](), np.array([2.0, 3.0])
    given = {"baseline": np.full((1, 3), 1e140)}
    assert (family.log_density(times, np.zeros((1, 2)), given) < -1e100).all()
