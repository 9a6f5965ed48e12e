"""With five imputations and 70% of y missing, intervals covered 94% to 96% in 1,000 runs."""

import numpy as np
import pandas as pd
import pytest
import scipy.stats

import bayeslin as bl
from bayeslin.errors import silenced
from tests.analysis.support import FORMULA, events, linear, logistic, numbers, streamed
from tests.models import CASES


def completed(k):
    i = np.arange(1, 25)
    x = 2 * np.where(i % 3 == 0, np.sin(i * k), np.sin(i))
    return pd.DataFrame({"x": x, "y": 1 + 2 * np.sin(i) + np.cos(i * i)})


def imputations(table, count=4):
    rng = np.random.default_rng(0)
    gaps = rng.random(len(table)) < 0.3
    return [table.assign(a=table.a.mask(gaps, rng.normal(size=len(table)))) for _ in range(count)]


def test_mles_match_mice(tmp_path):
    """summary(mice::pool(lapply(2:6, function(k) lm(y ~ x, completed(k)))), conf.int = TRUE)"""
    pooled = bl.pool(linear(completed(k), "y ~ x", method="map") for k in range(2, 7))
    pooled.save(tmp_path / "pooled.nc")
    expected = [
        [1.201265626, 0.318756403, 0.500031292, 1.90249996, 0.00308640826],
        [0.650484115, 0.234602109, 0.103068286, 1.19789994, 0.02578023138],
    ]
    for each in pooled, bl.load(tmp_path / "pooled.nc"):
        np.testing.assert_allclose(each.summary().iloc[:2], expected, rtol=1e-6)
        assert "pooled over 5 imputations" in str(each)


def test_a_logistic_mle_and_its_predictions_follow_rubins_rules():
    fits = [logistic(table, method="map") for table in imputations(events(200))]
    pooled, each = bl.pool(fits), np.array([fit.summary() for fit in fits])
    total = (each[..., 1] ** 2).mean(axis=0) + 1.25 * each[..., 0].var(axis=0, ddof=1)
    np.testing.assert_allclose(pooled.summary()["estimate"], each[..., 0].mean(axis=0))
    np.testing.assert_allclose(pooled.summary()["sd"], np.sqrt(total))
    ends = pooled.predict_interval(pd.DataFrame({"a": [0.0], "b": [0.0]})).to_numpy()[0, -2:]
    dof = 3 * (total[0] / (1.25 * each[:, 0, 0].var(ddof=1))) ** 2
    reach = scipy.stats.t.ppf(0.975, dof) * np.sqrt(total[0])
    assert np.ptp(np.log(ends / (1 - ends))) == pytest.approx(2 * reach)


def test_derived_quantities_have_the_summary_s_degrees_of_freedom():
    pooled = bl.pool(linear(completed(k), "y ~ x", method="map") for k in range(2, 7))
    summary, origin, ends = pooled.summary(), pd.DataFrame({"x": [0.0]}), ["lower", "upper"]
    for found, label in [
        (pooled.hypothesis("x"), "x"),
        (pooled.effects("x", data=completed(2)).iloc[0], "x"),
        (pooled.predict_interval(origin, kind="mean").iloc[0], "Intercept"),
        (pooled.predict_interval(origin, scale="link").iloc[0], "Intercept"),
    ]:
        np.testing.assert_allclose(found[ends], summary.loc[label, ends], rtol=1e-6)
    assert pooled.hypothesis("x < 0")["probability"] == pytest.approx(summary.p_value["x"] / 2)


def test_fits_with_unequal_draws_are_refused():
    first, second = (linear(completed(k), "y ~ x") for k in (2, 3))
    with pytest.raises(bl.OptionError, match="different numbers of draws"):
        bl.pool([first, second.compact()])


@pytest.mark.parametrize("kind", [bl.LogisticRegression, bl.NaiveBayes])
def test_posteriors_are_mixed(kind, tmp_path):
    tables = imputations(events(150), 3)
    fits = [kind(FORMULA, random_state=seed).fit(table) for seed, table in enumerate(tables)]
    bl.pool(fits).save(tmp_path / "pooled.nc")
    pooled, each = bl.load(tmp_path / "pooled.nc"), np.array([fit.summary() for fit in fits])
    assert type(pooled) is kind
    assert list(pooled.summary()) == ["estimate", "sd", "lower", "upper"]
    rubin = np.sqrt((each[..., 1] ** 2).mean(axis=0) + 4 / 3 * each[..., 0].var(axis=0, ddof=1))
    np.testing.assert_array_less(0.98 * rubin, pooled.summary()["sd"])
    np.testing.assert_array_less(pooled.summary()["sd"], 2 * rubin)  # a t with 2 dof is wide
    np.testing.assert_allclose(pooled.summary()["estimate"], each[..., 0].mean(axis=0), atol=2e-3)
    average = np.mean([fit.predict_proba(tables[0]) for fit in fits], axis=0)
    # The wider draws make the probabilities a little less sure than the plain mixture's.
    gaps = [abs(fit.predict_proba(tables[0]) - average).mean() for fit in (pooled, fits[0])]
    assert gaps[0] < gaps[1] / 2


def mostly_missing(seed, count=5):
    """y = x + noise with 70% of y missing, imputed from the complete rows' own posterior."""
    rng = np.random.default_rng(seed)
    x, noise = rng.normal(size=(2, 200))
    X, y = np.column_stack([x**0, x]), x + noise
    coef, squares = np.linalg.lstsq(X[:60], y[:60])[:2]
    root = np.linalg.cholesky(np.linalg.inv(X[:60].T @ X[:60]))
    for sd in np.sqrt(squares / rng.chisquare(58, count)):
        guesses = X[60:] @ (coef + sd * root @ rng.normal(size=2)) + sd * rng.normal(size=140)
        yield pd.DataFrame({"x": x, "y": np.r_[y[:60], guesses]})


def test_few_posteriors_give_about_the_intervals_of_rubins_rules():
    posterior, mle = (
        bl.pool(linear(each, "y ~ x", method=method) for each in mostly_missing(0)).summary()
        for method in ("sample", "map")
    )
    ratios = (posterior.upper - posterior.lower) / (mle.upper - mle.lower)
    np.testing.assert_allclose(ratios[:2], 1, atol=0.12)


@pytest.mark.calibration
def test_five_posteriors_with_most_values_missing_cover():
    covered = []
    for seed in range(1000):
        table = bl.pool(linear(each, "y ~ x", draws=250) for each in mostly_missing(seed)).summary()
        covered.append((table.lower < [0, 1, 1]) & (table.upper > [0, 1, 1]))
    np.testing.assert_allclose(np.mean(covered, axis=0), 0.95, atol=3 * np.sqrt(0.95 * 0.05 / 1000))


@pytest.mark.parametrize("name", ["mixed", "ordinal", "softmax", "gda-class", "naive-bayes"])
def test_pooled_draws_stay_valid(name):
    rows, rng = CASES[name].data(), np.random.default_rng(0)
    tables = [rows.assign(u=rows.u + k * rng.normal(size=len(rows))) for k in (0, 1)]
    with silenced():  # about the short chains
        pooled = bl.pool(CASES[name].make(draws=100).fit(table) for table in tables)
    draws = pooled.idata_.posterior
    assert np.isfinite(pooled.predict_draws(rows[:5], "mean")).all()
    for variable in {"group_sd", "sigma", "class_prior", "level_probabilities"} & set(draws):
        assert (draws[variable] > 0).all()
    if "covariance" in draws:
        assert (np.linalg.eigvalsh(draws["covariance"]) > 0).all()


@pytest.mark.parametrize(
    ("term", "method"), [("s(a)", "sample"), ("s(a)", "map"), ("bs(a, df=5)", "map")]
)
def test_a_curve_in_an_imputed_column_pools(term, method):
    rows, rng = numbers(150).assign(y=lambda t: t.y - t.a + t.a**2), np.random.default_rng(1)
    tables = [rows.assign(a=rows.a + 0.2 * rng.normal(size=150)) for _ in range(3)]
    fits = [linear(table, f"y ~ {term} + b", method=method, draws=400) for table in tables]
    grid = pd.DataFrame({"a": np.linspace(-1.5, 1.5, 7), "b": 0})
    average = np.mean([fit.predict(grid) for fit in fits], axis=0)
    assert np.ptp(average) > 1.5
    np.testing.assert_allclose(bl.pool(fits).predict(grid), average, atol=0.06)


def test_scaling_is_learnt_from_all_the_imputations():
    tables = [each.assign(w=1 + (each.b > 0)) for each in imputations(numbers(60))]
    scaled, plain = (
        bl.pool(linear(each, formula, "w", method="map") for each in tables)
        for formula in ("y ~ scale(a)", "y ~ a")
    )
    pd.testing.assert_frame_equal(*(fit.predict_interval(tables[0]) for fit in (scaled, plain)))


def test_nothing_is_worked_out_from_one_imputation_alone():
    tables = imputations(numbers(80))
    pooled = bl.pool([linear(table) for table in tables])
    for call in pooled.loo, pooled.kfold, pooled.compare_mle, pooled.to_pymc:
        with pytest.raises(bl.OptionError, match="pooled"):
            call()
    with pytest.raises(bl.OptionError, match="pooled"):
        pooled.partial_fit(tables[0])
    assert pooled.diagnose().ok
    effect = pooled.effects("a", data=pd.concat(tables))
    assert effect["estimate"].item() == pytest.approx(pooled.coef_[0], abs=0.005)


def test_fits_that_differ_are_refused():
    one, two = imputations(numbers(60), 2)
    base = linear(one, method="map")
    for fits, message in [
        (base, "list"),
        ([base], "at least two"),
        ([base, bl.LinearRegression()], "not a fitted"),
        ([base, linear(two)], "'method'"),
        ([base, linear(two, "y ~ a", method="map")], "'formula'"),
        ([base, linear(two[1:], method="map")], "60 and 59"),
        ([base, bl.pool([base, base])], "pooled already"),
        ([streamed(linear(each, "y ~ scale(a)")) for each in (one, two)], r"'scale\(a\)'"),
    ]:
        with pytest.raises(bl.BayeslinError, match=message):
            bl.pool(fits)
