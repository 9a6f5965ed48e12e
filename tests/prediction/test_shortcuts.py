"""Each quick way to predict gives what all the draws give, to within their Monte Carlo error.

Against the Monte Carlo error of 4,000 draws, a shortcut moves a mean by under a half. It moves an
interval's end by about a third, and rarely by more than one.
"""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, logsumexp, softmax

import bayeslin as bl
from bayeslin.families.censored import uncensored
from bayeslin.families.tails import Tails
from bayeslin.prediction import classes, links, numbers
from bayeslin.prediction.quantiles import link_ends, outcome_ends
from bayeslin.regression.record import Regression
from tests.models import CASES, GROUP_CASES

pytestmark = pytest.mark.filterwarnings("ignore::bayeslin.errors.BayeslinWarning")

SHARE_ERROR = np.sqrt(0.025 * 0.975 / 4000)  # of the share of 4,000 draws beyond a 95% end
QUICK = "logistic", "ordinal", "negative-binomial-log", "gamma-log", "sigma-formula"


def encoded(model, new):
    return model._fit, model._fit.model.encoding.encode(new).design


def check_against_draws(model, new):
    """Returns how many rows took each shortcut: for the mean, its interval and an outcome's."""
    fit, rows = encoded(model, new)
    regression, params = fit.regression, fit.spread
    if fit.is_classifier:
        predictor, drawn = classes, np.exp(regression.log_scores(params, rows))
    else:
        predictor, drawn = numbers, regression.mean(params, rows)
    errors = np.abs(predictor.estimate(fit, rows) - drawn.mean(axis=0))
    errors /= drawn.std(axis=0) / np.sqrt(4000) + 1e-12 * np.abs(drawn).max(axis=0) + 1e-300
    assert errors.max() < 0.5

    # Tied draws may lie on an end, so each share has a range.
    ends, slack = predictor.interval(fit, rows, 0.95, "mean"), 1e-12 * np.abs(drawn)
    for gaps in (ends[..., 0] - drawn, drawn - ends[..., 1]):
        least, most = (gaps > slack).mean(axis=0), (gaps >= -slack).mean(axis=0)
        misses = np.maximum(least - 0.025, 0.025 - most).clip(0) / SHARE_ERROR
        assert np.sqrt(np.mean(misses**2)) < 0.6 and misses.max() < 2

    eta = links.link_draws(regression, params, rows)
    assert_allclose(links.uncertainty(fit, rows)[..., 1], eta.var(axis=0), rtol=1e-8)

    counted = link_ends(fit, rows, 0.95)
    used = [(errors > 1e-6).sum(), 0 if counted is None else np.isfinite(counted[:, 0]).sum(), 0]
    if not fit.is_classifier and (ends := outcome_ends(fit, rows, 0.95)) is not None:
        at = np.flatnonzero(np.isfinite(ends).all(axis=1))[:8]
        tails, arguments = Tails.of(uncensored(regression.family)), regression.arguments
        for end, share in zip(ends[at].T, (0.975, 0.025), strict=True):
            past, up_to = (
                np.exp(tails.log_tail(y, *arguments(params, rows[at]), True)).mean(axis=0)
                for y in (end, end - 1e-9)
            )
            assert (past < share + SHARE_ERROR / 4).all() and (
                up_to > share - SHARE_ERROR / 4
            ).all()
        used[2] = len(at)
    return used


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[pytest.mark.calibration] * (name not in QUICK))
        for name in CASES | GROUP_CASES
    ],
)
def test_every_regression_predicts_as_its_draws_do(name):
    case = (CASES | GROUP_CASES)[name]
    model = case.make().fit(case.data(400))
    if not isinstance(model._fit.model, Regression) or model._fit.model.encoding.recipe.conditional:
        pytest.skip("it has no mean to average")
    used = check_against_draws(model, case.data(30, seed=1))
    expected = {"logistic": [1, 1, 0], "ordinal": [1, 1, 0], "sigma-formula": [0, 0, 1]}
    if name in QUICK:
        assert [int(count > 0) for count in used] == expected.get(name, [1, 1, 1])


def hard_table(rows=200):
    rng = np.random.default_rng(0)
    x, level = rng.normal(size=rows), np.where(np.arange(rows) < 2, "rare", "usual")
    table = pd.DataFrame({"x": x, "level": level, "year": 2000 + np.arange(rows) % 20})
    table["count"] = rng.poisson(np.exp(x / 2)) * (level == "usual")
    table["event"] = 1 * (rng.random(rows) < expit(x))
    return table.assign(sign=1 * (x > 0), wild=x + rng.standard_t(1.5, rows))


@pytest.mark.parametrize(
    ("formula", "family", "rows"),
    [
        ("event ~ x", "bernoulli", 12),
        pytest.param("sign ~ x", "bernoulli", 200, marks=pytest.mark.calibration),
        ("count ~ x + level", "poisson", 200),
        ("count ~ x + year + I(year**2)", "poisson", 200),
        ("wild ~ x", "gaussian", 5),
        pytest.param("wild ~ x", "student-t", 8, marks=pytest.mark.calibration),
    ],
)
def test_skewed_and_heavy_tailed_posteriors_and_far_rows(formula, family, rows):
    table = hard_table()
    model = bl.GeneralizedLinearModel(formula, family=family, random_state=0).fit(table[:rows])
    check_against_draws(model, table[:24].assign(x=np.r_[table.x[:20], -30, -8, 8, 30]))


def test_a_rare_level_gets_the_draws_where_a_normal_would_be_far_off():
    table = hard_table()
    model = bl.GeneralizedLinearModel("count ~ x + level", family="poisson", random_state=0)
    eta = model.fit(table).predict_draws(table[:3], scale="link").to_numpy().reshape(-1, 3)
    rare, means = model.predict_interval(table[:3], kind="mean").iloc[0], np.exp(eta[:, 0])
    assert rare.estimate == pytest.approx(means.mean(), rel=1e-9)
    assert rare.upper == pytest.approx(np.sort(means)[-100], rel=1e-9)
    assert np.exp(eta[:, 0].mean() + 1.96 * eta[:, 0].std()) > 1.3 * rare.upper


def test_an_outcomes_interval_is_students_under_jeffreys_prior():
    table = hard_table(60)
    drawn, exact = (
        bl.LinearRegression("x ~ year", random_state=0, **how).fit(table)
        for how in ({"prior": "jeffreys"}, {"method": "map"})
    )
    assert np.isfinite(outcome_ends(*encoded(drawn, table), 0.95)).all()
    # The draws' mean is off by a sixtieth of an sd that is 0.25 at most.
    assert_allclose(drawn.predict_interval(table), exact.predict_interval(table), atol=0.015)
    means = drawn.predict_draws(table, kind="mean").to_numpy().reshape(4000, -1)
    total = means.var(axis=0) + np.mean(drawn._fit.params["sigma"] ** 2)
    assert_allclose(drawn.predict(table, return_std=True)[1] ** 2, total)


def many_groups(groups=300):
    rng = np.random.default_rng(0)
    g, x = np.arange(15 * groups) % groups, rng.normal(size=15 * groups)
    table = pd.DataFrame({"g": g, "x": x, "y": x + rng.normal(size=groups)[g]})
    return table.assign(y=table.y + rng.normal(size=len(g)))


def test_a_mixed_mle_of_many_groups_needs_few_of_its_draws():
    table = many_groups()
    fit, rows = encoded(bl.LinearRegression("y ~ x + (1 | g)", method="map").fit(table), table[:40])
    ends, arguments = outcome_ends(fit, rows, 0.95), fit.model.arguments(fit.spread, rows)
    assert fit.axes.scores is None
    for end, above in zip(ends.T, (False, True), strict=True):
        shares = np.exp(fit.model.family.log_tail(end, *arguments, above)).mean(axis=0)
        assert_allclose(shares, 0.025, atol=SHARE_ERROR / 2)


@pytest.mark.parametrize(
    ("formula", "family", "method"),
    [
        ("event ~ x + level", "bernoulli", "sample"),
        ("count ~ x + level", "poisson", "sample"),
        ("wild ~ x + (1 | year)", "gaussian", "sample"),
        ("count ~ x + (1 | year)", "poisson", "map"),
    ],
)
def test_a_row_is_predicted_alike_in_any_company(formula, family, method):
    table = hard_table()
    table["count"] += (table.year % 2) * 2
    model = bl.GeneralizedLinearModel(formula, family=family, method=method, random_state=0)
    new = table[:70].assign(x=table.x * np.geomspace(0.1, 6, 200), year=table.year + 12)
    model.fit(table)
    for kind in ("mean", "observation"):
        together = model.predict_interval(new, kind=kind)
        for at in (0, 5, 9, 14, 69):
            alone = model.predict_interval(new[at : at + 1], kind=kind)
            assert_allclose(alone, together[at : at + 1], rtol=1e-7)


@pytest.mark.parametrize(("estimator", "count"), [(bl.GaussianDiscriminant, 3), (bl.NaiveBayes, 2)])
def test_generative_intervals_in_closed_form_hold_their_share_of_weighted_draws(estimator, count):
    rng = np.random.default_rng(0)
    y = rng.choice(count, 2020, p=softmax(np.arange(count) / 2))
    X = rng.normal(size=(2020, 3)) + rng.normal(size=(count, 3))[y]
    X[-1] = 40  # far from every class, yet its interval must stay within 0 and 1
    model = estimator(random_state=0).fit(X[:2000], y[:2000])
    fit, rows = encoded(model, X[2000:-1])
    ends = classes._closed_ends(fit, rows, 0.95)
    used = np.flatnonzero(np.isfinite(ends).all(axis=(1, 2)))
    assert len(used) > 12
    scores = fit.model.log_scores(fit.exact_draws(40_000, rng), rows[used])
    weights, proba = softmax(logsumexp(scores, axis=2), axis=0)[..., None], softmax(scores, axis=2)
    beyond = proba < ends[used, :, 0], proba > ends[used, :, 1]
    misses = (np.array([(weights * each).sum(axis=0) for each in beyond]) - 0.025) / SHARE_ERROR
    assert np.sqrt(np.mean(misses**2)) < 0.6  # of which these draws' own error is 0.32
    found = model.predict_interval(X[2000:]).to_numpy().reshape(20, count, 3)
    assert_allclose(found[used, :, 1:], ends[used])
    assert ((found >= 0) & (found <= 1)).all()


def test_a_class_of_few_rows_gets_no_closed_form():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(1500, 2)), np.where(np.arange(1500) < 6, 2, np.arange(1500) % 2)
    fit, rows = encoded(bl.GaussianDiscriminant(random_state=0).fit(X, y), X[:6])
    assert np.isnan(classes._closed_ends(fit, rows, 0.95)).all()
