import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.stats
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import sparse

import bayeslin as bl
from bayeslin.families import FAMILIES
from tests.classical.cases import each_of
from tests.models import CASES

LINEAR, LOGISTIC, COUNTS = CASES["linear"], CASES["logistic"], CASES["poisson-log"]
UNORDERED = "softmax", "ovr", "perceptron", "fisher", "gda-class", "naive-bayes"


def mle(case, table=None, formula=None, weights=None, **options):
    table = case.data() if table is None else table
    return case.make(formula, method="map", **options).fit(table, sample_weight=weights)


@each_of({"ordinal", "tobit", "hurdle-poisson-log"}, without=UNORDERED)
def test_quantile_residuals_are_normal_under_the_true_family(case):
    residuals = mle(case, case.data(600)).residuals("quantile")
    assert scipy.stats.kstest(residuals, "norm").pvalue > 0.001  # for some thirty cases


def test_a_far_row_keeps_its_quantile_in_either_tail():
    rows = pd.DataFrame({"y": [*np.linspace(40, 60, 300).round(), 0, 200]})
    fit = bl.GeneralizedLinearModel("y ~ 1", family="poisson", method="map").fit(rows)
    low, high = fit.residuals("quantile")[-2:]
    counts, normal = scipy.stats.poisson(rows.y.mean()), scipy.stats.norm
    assert -11 < low < normal.ppf(counts.cdf(0)) < -9
    assert normal.isf(counts.sf(199)) < high < normal.isf(counts.sf(200))


@pytest.mark.slow
def test_a_family_of_your_own(monkeypatch):
    monkeypatch.setitem(FAMILIES, "waits", {})

    class Waits(bl.Family):
        name, link = "waits", "log"

        def declare(self, eta, given):
            import pymc as pm

            return pm.Exponential, {"scale": eta.exp()}

        def distribution(self, eta, given):
            return scipy.stats.expon(scale=np.exp(eta))

    rows = CASES["weibull-log"].data()
    ours, weibull = (
        bl.GeneralizedLinearModel("y ~ u", family=name, method="map").fit(rows)
        for name in ("waits", "weibull")
    )
    ratios = rows.y / ours.predict(rows)
    assert_allclose(ours.log_likelihood_, (np.log(ratios / rows.y) - ratios).sum())
    deviance = np.sign(ratios - 1) * np.sqrt(2 * (ratios - 1 - np.log(ratios)))
    assert_allclose(ours.residuals("deviance"), deviance, atol=1e-5)
    assert_allclose(ours.residuals("quantile"), scipy.stats.norm.isf(np.exp(-ratios)))
    # A Weibull's sigma of 1 is inside its range.
    statistic, p_value = bl.anova(ours, weibull)[["statistic", "p_value"]].iloc[1]
    assert_allclose(p_value, scipy.stats.chi2.sf(statistic, 1))


def test_a_hurdles_saturated_model_fits_each_zero_and_each_one():
    rows = (case := CASES["hurdle-poisson-log"]).data()
    fit = mle(case, rows)
    squares, rates = fit.residuals("deviance") ** 2, np.exp(fit.predict(rows, scale="link"))
    assert_allclose(squares[rows.y == 0], -2 * np.log(fit.zero_))
    of_one = (1 - fit.zero_) * rates / np.expm1(rates)
    assert_allclose(squares[rows.y == 1], -2 * np.log(of_one[rows.y == 1]))


def test_a_censored_row_has_no_difference_but_has_a_hazard():
    rows = (case := CASES["censored-weibull"]).data()
    fit = mle(case, rows)
    assert fit.residuals().isna().equals(~rows.event)
    hazards = (rows.y / np.exp(fit.predict(rows, scale="link"))) ** (1 / fit.sigma_)
    assert_allclose(fit.residuals("martingale"), rows.event - hazards)
    with pytest.raises(bl.OptionError, match="times to an event"):
        mle(COUNTS).residuals("martingale")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["mixed", "softmax"])
def test_a_frequency_is_the_row_repeated(name):
    rows = (case := CASES[name]).data(150)
    weighted = mle(case, rows, weights="trials")
    repeated = mle(case, rows.loc[rows.index.repeat(rows.trials)])
    assert_allclose(weighted.bic_, repeated.bic_)
    assert_allclose(weighted.anova(), repeated.anova(), rtol=1e-3)
    once = repeated.residuals("deviance").groupby(level=0).first()
    assert_allclose(weighted.residuals("deviance"), once, atol=1e-5)


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_residuals_keep_their_digits_in_any_units(unit):
    fit = mle(LINEAR, LINEAR.data().assign(y=lambda t: unit * (t.y + 1000)))
    assert_allclose(fit.residuals("deviance"), fit.residuals(), atol=1e-5 * unit)


@pytest.mark.slow
def test_residuals_keep_the_index_of_the_rows_that_were_fitted(tmp_path):
    rows = LINEAR.data().rename(index="r{}".format).assign(u=lambda t: t.u.mask(t.trials == 1))
    with pytest.warns(bl.DataWarning):
        fit = mle(LINEAR, rows)
    expected = smf.ols(LINEAR.formula, rows).fit().resid
    fit.save(tmp_path / "fit.nc")
    for found in fit, bl.load(tmp_path / "fit.nc"):
        pd.testing.assert_series_equal(found.residuals(), expected, check_names=False)
    with pytest.raises(bl.OptionError, match="pass rows as data="):
        fit.compact().residuals()
    assert_allclose(fit.compact().residuals(data=rows.dropna()), expected)


@each_of({"logistic"}, without=("ovr", "perceptron"))
def test_the_likelihood_outlasts_the_rows(case, tmp_path):
    fit = mle(case)
    fit.save(tmp_path / "fit.nc", include_data=False)
    assert bl.load(tmp_path / "fit.nc").bic_ == fit.compact().bic_ == fit.bic_


@pytest.mark.slow
def test_batches_partitions_and_arrays():
    rows = LINEAR.data()
    whole = mle(LINEAR, rows, weights="trials", weight_kind="precision")
    streamed = LINEAR.make(method="map", weight_kind="precision")
    for part in rows[:100], rows[100:]:
        streamed.partial_fit(part, sample_weight="trials")
    assert_allclose(streamed.aic_, whole.aic_)
    assert_allclose(streamed.anova(), whole.anova())

    rows = LOGISTIC.data()
    whole, parts = (mle(LOGISTIC, t, "y ~ u + v") for t in (rows, dd.from_pandas(rows, 2)))
    assert_allclose(pickle.loads(pickle.dumps(parts)).aic_, whole.aic_)
    assert_allclose(parts.anova(), whole.anova())
    for X in rows[["u", "v"]].to_numpy(), sparse.csr_array(rows[["u", "v"]]):
        fit, small = (bl.LogisticRegression(method="map").fit(x, rows.y) for x in (X, X[:, :1]))
        assert_allclose(fit.anova(), whole.anova())
        assert_allclose(bl.anova(small, fit)["p_value"].iloc[1], whole.anova()["p_value"].iloc[1])
        assert_allclose(fit.residuals("pearson", (X, rows.y)), whole.residuals("pearson"))


def test_a_generative_likelihood_is_joint():
    rows = CASES["gda-class"].data()
    total = sum(
        scipy.stats.multivariate_normal.logpdf(x, x.mean(), x.cov(ddof=0)).sum()
        + len(x) * np.log(len(x) / len(rows))
        for _, x in rows.groupby("y")[["u", "v"]]
    )
    assert_allclose(mle(CASES["gda-class"]).aic_, 2 * (2 + 3 * 5) - 2 * total)
    bayes = mle(CASES["naive-bayes"])  # two normal columns and three levels, in three classes
    assert_allclose(bayes.aic_ + 2 * bayes.log_likelihood_, 2 * (2 + 3 * (4 + 2)))


def test_a_posterior_has_draws_to_describe_and_no_maximum():
    fit = COUNTS.make().fit(rows := COUNTS.data())
    assert not hasattr(fit, "aic_")
    with pytest.raises(bl.OptionError, match="belongs to an MLE"):
        _ = fit.log_likelihood_
    assert_allclose(np.sqrt(np.diag(fit.vcov())), fit.summary()["sd"])
    assert_allclose(fit.residuals(), rows.y - fit.predict(rows))
    assert_allclose(fit.anova(), mle(COUNTS).anova())
    assert "priors play no part" in repr(fit.anova()).replace("\n", " ")


def test_sums_that_are_no_likelihood_are_refused():
    survey, separate = mle(COUNTS, weights="trials", weight_kind="sampling"), mle(CASES["ovr"])
    pooled = bl.pool([mle(COUNTS, COUNTS.data(seed=seed)) for seed in range(2)])
    for fit, why in (survey, "sampling weights"), (separate, "the rest"), (pooled, "pooled"):
        with pytest.raises(bl.OptionError, match=why):
            _ = fit.aic_
        with pytest.raises(bl.OptionError, match=why):
            fit.anova("likelihood-ratio")
        assert_allclose(fit.anova()["p_value"].iloc[0], fit.summary()["p_value"].iloc[1])
    assert separate.vcov().iloc[0].isna().tolist() == [False] * 5 + [True] * 10
