"""The scores of intervals, the check that needs no asking, and extrapolations.

The check warned of 1 of 560 correct models.
"""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import sparse, stats

import bayeslin as bl
from bayeslin.errors import recording, silenced
from tests.models import CASES, GROUP_CASES
from tests.prediction.test_calibrated import fan, line


def warnings_of(fit, data, **options):
    with recording(show=False) as said:
        fit.predict_interval(data[:2], **options)
    return said


def test_the_scores_are_those_of_statsmodels_intervals():
    train, test = fan(200), fan(500, 1).sort_values("x")
    lower, upper = smf.ols("y ~ x", train).fit().get_prediction(test).conf_int(True, 0.1).T
    y, found = test.y.to_numpy(), line(train).coverage(test, prob=0.9)
    score = upper - lower + 20 * ((lower - y) * (y < lower) + (y - upper) * (y > upper))
    expected = {
        "coverage": (lower <= y) & (y <= upper),
        "width": upper - lower,
        "interval_score": score,
    }
    for name, values in expected.items():
        np.testing.assert_allclose(found[name], [*values.reshape(5, 100).mean(1), values.mean()])
    ranked = bl.compare({"line": line(train)}, test).iloc[0]
    assert ranked["interval_score_90"] == pytest.approx(score.mean())
    assert ranked["worst_fifth_90"] == found["coverage"].min()


def test_the_check_warns_once_and_names_the_remedies():
    data = fan(2000)
    fit = line(data)
    assert not warnings_of(fit, data, kind="mean")
    with pytest.warns(
        bl.CalibrationWarning, match=r"with_calibration.*sigma ~.*family.*highest fifth"
    ):
        fit.predict_interval(data[:2])
    assert not warnings_of(fit, data) + warnings_of(fit, data, prob=0.8)
    assert not warnings_of(line(data).with_calibration(), data)
    assert warnings_of(line(data[::-1]), data) == warnings_of(line(data), data)


def test_the_check_passes_the_right_family_and_not_the_wrong_one():
    case = CASES["negative-binomial-log"]
    data = case.data(1000)
    assert not warnings_of(case.make(method="map").fit(data), data)
    (said,) = warnings_of(case.make(method="map", family="poisson").fit(data), data)
    assert "another family" in said
    assert "formula" not in said


@pytest.mark.calibration
def test_correct_models_seldom_warn():
    names = ["linear", "sigma-formula", "poisson-log", "gamma-log", "binomial-logit", "beta-logit"]
    cases = [CASES[name] for name in [*names, "negative-binomial-log", "student-t-identity"]]
    plan = [(case, "map", rows) for case in cases for rows in (60, 300, 3000)]
    plan += [(CASES["linear"], "sample", 60), (CASES["linear"], "sample", 1000)]
    plan += [(CASES["mixed"], "map", 200), (GROUP_CASES["poisson-groups"], "map", 200)]
    warned = []
    for number, (case, method, rows) in enumerate(plan):
        for seed in range(20 * number, 20 * number + 20):
            data = case.data(rows, seed)
            with silenced():
                fit = case.make(method=method).fit(data)
            warned.append(any("left-out" in each for each in warnings_of(fit, data)))
    print(f"{sum(warned)} of {len(warned)} warned")
    assert np.mean(warned) < 0.03


@pytest.mark.slow
def test_the_report_scores_each_fifth(tmp_path):
    fit = line(fan(500))
    figure, table = fit.plot("calibration"), fit.coverage()
    np.testing.assert_allclose(
        figure.axes[1].lines[-1].get_ydata(), table["coverage"].iloc[:5], atol=0.011
    )
    fit.report(tmp_path / "fit.html")
    assert "Interval score" in (tmp_path / "fit.html").read_text(encoding="utf-8")


def skewed(rows, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=rows)
    return pd.DataFrame({"x": x, "y": np.exp(1.5 + x / 2 + rng.normal(size=rows) / 2)})


@pytest.mark.parametrize("function", ["log", "log2", "log10"])
def test_a_model_of_logs_is_scored_as_the_lognormal_that_it_is(function):
    train, test = skewed(100), skewed(100, 1)
    logged = line(train, "log(y) ~ x")
    expected = stats.lognorm(logged.sigma_, scale=np.exp(logged.predict(test))).logpdf(test.y).sum()
    found = bl.compare({"plain": line(train), "logged": line(train, f"{function}(y) ~ x")}, test)
    assert found["elpd"].to_dict() == {
        "logged": pytest.approx(expected),
        "plain": found["elpd"].min(),
    }
    ends = logged.predict_interval(test, 0.9, scale="original")
    assert found.loc["logged", "rmse"] == pytest.approx(
        np.sqrt(((test.y - ends.estimate) ** 2).mean())
    )


@pytest.mark.parametrize(
    ("function", "slope"), [("sqrt", "0.5 / sqrt(y)"), ("log1p", "1 / (1 + y)")]
)
@pytest.mark.slow
def test_loo_and_folds_add_the_jacobian(function, slope):
    data = skewed(80)
    fits = {f: line(data, f"{f} ~ x", method="sample", draws=100) for f in ("y", f"{function}(y)")}
    other, jacobian = fits[f"{function}(y)"], np.log(data.eval(slope)).sum()
    with silenced():
        for folds, own in (None, other.loo()), (3, other.kfold(3)):
            found = bl.compare(fits, folds=folds).loc[f"{function}(y)", "elpd"]
            assert found == pytest.approx(own.elpd + jacobian)


def test_beside_a_count_a_model_of_logs_gives_the_chance_of_rounding():
    data = skewed(200).eval("y = y // 1")
    counts = bl.GeneralizedLinearModel("y ~ x", family="poisson", method="map").fit(data)
    logged = line(data, "log1p(y) ~ x")
    cdf = stats.norm(logged.predict(data), logged.sigma_).cdf
    expected = np.log(cdf(np.log(data.y + 1.5)) - cdf(np.log(data.y + 0.5))).sum()
    found = bl.compare({"counts": counts, "logged": logged}, data)
    assert found.loc["logged", "elpd"] == pytest.approx(expected, abs=0.2)
    with pytest.raises(bl.DataError, match="infinite density"):
        bl.compare({"counts": counts, "root": line(data, "sqrt(y) ~ x")}, data)


def people(rows, seed=0):
    rng = np.random.default_rng(seed)
    height = rng.normal(170, 10, rows)
    weight = height - 100 + rng.normal(0, 3, rows)
    return pd.DataFrame({"height": height, "weight": weight, "y": rng.integers(2, size=rows)})


ODD = pd.DataFrame({"height": [185, 185], "weight": [85, 58]})
BODY = "y ~ height + weight"


def test_extrapolation_is_leverage_over_that_of_the_most_unusual_rows():
    data = people(1400).eval("weight = weight + (height - 170) ** 2 / 30")
    peer = smf.ols(BODY, data).fit()
    third = np.sort(peer.get_influence().hat_matrix_diag)[-3]
    expected = peer.get_prediction(ODD).var_pred_mean / peer.scale / (third / (1 - third))
    np.testing.assert_allclose(line(data, BODY).predict_uncertainty(ODD).extrapolation, expected)


@pytest.mark.parametrize("kind", [bl.LinearRegression, bl.GaussianDiscriminant, bl.NaiveBayes])
@pytest.mark.slow
def test_an_odd_pair_of_ordinary_values_is_flagged(kind, tmp_path):
    fit = kind(BODY, draws=50, random_state=0).fit(people(500))
    fit.save(tmp_path / "fit.nc", include_data=False)
    for each in fit, fit.compact(), bl.load(tmp_path / "fit.nc"):
        with silenced():  # a discriminant also doubts its draws for the odd row
            usual, odd = each.predict_uncertainty(ODD).extrapolation
        assert usual < 1 < odd
    with silenced():
        assert (fit.predict_uncertainty(people(2000, 1)).extrapolation > 1).mean() < 0.01


def test_extrapolation_does_not_depend_on_storage():
    data = people(300).assign(n=np.arange(300) % 2 + 1)
    long, columns = data.loc[data.index.repeat(data.n)], ["height", "weight"]
    expected = line(data, BODY, "n").predict_uncertainty(ODD).extrapolation
    fit = bl.LinearRegression(method="map").fit(sparse.csr_array(long[columns].to_numpy()), long.y)
    found = fit.predict_uncertainty(sparse.csr_array(ODD.to_numpy(float))).extrapolation
    np.testing.assert_allclose(found, expected)
    streamed = bl.LinearRegression(BODY, method="map").partial_fit(data)
    assert streamed.predict_uncertainty(ODD).extrapolation.isna().all()
