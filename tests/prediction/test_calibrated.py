"""Calibrated intervals and sets, judged on fresh rows from a known truth."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats
from scipy.special import expit
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import bayeslin as bl
from bayeslin.analysis.left_out import left_out
from bayeslin.errors import silenced
from tests.models import CASES, each


def fan(rows, seed=0):
    """Skewed noise that grows with x."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(1, 9, rows)
    return pd.DataFrame({"x": x, "y": 3 * x + x * (rng.exponential(size=rows) - 1)})


def line(data, formula="y ~ x", weights=None, **options):
    model = bl.LinearRegression(formula, **{"method": "map", "random_state": 0} | options)
    return model.fit(data, sample_weight=weights)


def inside(fit, data, prob=0.9, **options):
    ends = fit.predict_interval(data, prob, **options)
    return data.y.between(ends.lower, ends.upper)


def by_fifth(hits, values):
    return hits.groupby(pd.qcut(values, 5)).mean()


@pytest.fixture(scope="module")
def calibrated():
    return line(fan(3000)).with_calibration()


def test_left_out_errors_are_those_of_least_squares():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(40, 9)), columns=list("abcdefghy"))
    formula = "y ~ a + b + c + d + e + f + g + h"
    found = left_out(line(data, formula)._fit)
    expected = data.y - smf.ols(formula, data).fit().get_influence().resid_press
    ours = found.forecast.eta[0][found.rows.response.argsort()]
    # A leverage from 4,000 draws is off by 3% of itself; leaving the row in would be off by 0.7.
    np.testing.assert_allclose(ours, expected[data.y.argsort()], atol=0.06)


@pytest.mark.parametrize("classes", [2, 3])
def test_left_out_probabilities_are_those_of_refits(classes):
    rng = np.random.default_rng(1)
    X, y = rng.normal(size=(60, 3)), rng.integers(classes, size=60)
    fit = bl.LogisticRegression(method="map", random_state=0).fit(X, y)
    found, peer = left_out(fit._fit), LogisticRegression(alpha=0, solver="newton-cholesky")
    X, y = found.rows.X, found.rows.response
    exact = [
        peer.fit(np.delete(X, at, 0), np.delete(y, at)).predict_proba(X[[at]])[0]
        for at in range(0, 60, 4)
    ]
    assert abs(np.exp(found.logs[::4]) - exact).max() < 0.01
    assert abs(fit.predict_proba(X[::4]) - exact).max() > 0.04


def test_each_fifth_is_covered(calibrated):
    fresh = fan(20_000, 1)
    assert np.ptp(by_fifth(inside(line(fan(3000)), fresh), fresh.x)) > 0.1
    # A fifth's 600 training rows fix its coverage to about 0.012.
    np.testing.assert_allclose(by_fifth(inside(calibrated, fresh), fresh.x), 0.9, atol=0.035)
    for prob in 0.5, 0.87, 0.99:
        error = np.sqrt(prob * (1 - prob) / 2500)
        assert inside(calibrated, fresh, prob).mean() == pytest.approx(prob, abs=3 * error)


def test_the_ends_are_the_true_quantiles(calibrated):
    x = np.array([2.0, 5, 8])
    truth = 2 * x[:, None] + x[:, None] * stats.expon.ppf([0.05, 0.95])
    ends = calibrated.predict_interval(pd.DataFrame({"x": x}), 0.9)
    np.testing.assert_allclose(ends[["lower", "upper"]], truth, rtol=0.08)


def test_nothing_but_the_intervals_of_observations_changes(calibrated):
    plain, new = line(fan(3000)), fan(5, 1)
    assert calibrated.predict_interval(new, kind="mean").equals(
        plain.predict_interval(new, kind="mean")
    )
    assert calibrated.predict_interval(new).estimate.equals(plain.predict_interval(new).estimate)
    assert "Calibration" not in str(plain)
    assert "3,000 left-out rows" in str(calibrated)


def test_held_out_rows_correct_a_shift():
    shifted = [fan(2000, seed).eval("y = y + 5") for seed in (1, 2)]
    fit = line(fan(500)).compact()
    assert inside(fit.with_calibration(shifted[0]), shifted[1]).mean() == pytest.approx(
        0.9, abs=0.03
    )
    with pytest.raises(bl.OptionError, match=r"compact.*pass held-out rows as data="):
        fit.with_calibration()


def test_rows_that_share_a_prediction_are_not_sorted_by_their_errors():
    rng = np.random.default_rng(0)
    g = np.arange(2000) % 2
    data = pd.DataFrame({"g": g, "y": rng.normal(g, 1 + 2 * g)})
    ends = line(data, "y ~ g").with_calibration().predict_interval(data[:2], 0.9)
    np.testing.assert_allclose(ends.upper - ends.lower, [3.29, 9.87], rtol=0.1)


def test_order_units_and_counts_of_rows_do_not_matter():
    data = fan(300).assign(n=np.arange(300) % 3 + 1)
    long, new = data.loc[data.index.repeat(data.n)], fan(20, 1)
    expected = line(long).with_calibration().predict_interval(new)
    for fit in line(long.sample(frac=1, random_state=0)), line(data, weights="n"):
        np.testing.assert_allclose(
            fit.with_calibration().predict_interval(new), expected, rtol=1e-7
        )
    moved = line(long.eval("y = 1e6 + y / 100")).with_calibration().predict_interval(new)
    np.testing.assert_allclose(100 * (moved - 1e6), expected, rtol=0.005)


@pytest.mark.slow
def test_sampling_weights_calibrate_for_the_population():
    rng = np.random.default_rng(0)
    x, noisy = rng.normal(size=12_000), rng.random(12_000) < 0.5
    population = pd.DataFrame({"x": x, "y": x + (1 + 4 * noisy) * rng.normal(size=12_000)})
    chance = np.where(noisy, 0.1, 0.6)
    sample = population.assign(w=1 / chance)[rng.random(12_000) < chance]
    fit = line(sample, weights="w", weight_kind="sampling").with_calibration()
    assert inside(fit, population).mean() == pytest.approx(0.9, abs=0.025)
    assert inside(line(sample).with_calibration(), population).mean() < 0.8


def test_precision_weights_calibrate_for_a_weight_of_one():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=2000), "w": rng.uniform(4, 25, 2000)})
    data["y"] = data.x + rng.normal(size=2000) / np.sqrt(data.w)
    fit = line(data, weights="w", weight_kind="precision").with_calibration()
    ends = fit.predict_interval(pd.DataFrame({"x": [0]}), 0.9)
    assert (ends.upper - ends.lower).item() == pytest.approx(3.29, rel=0.08)


@pytest.mark.slow
def test_known_and_new_groups_each_get_their_own_errors():
    rng = np.random.default_rng(0)
    effects = 3 * (rng.exponential(size=2300) - 1)

    def rows(g):
        x = rng.normal(size=len(g))
        return pd.DataFrame({"g": g, "x": x, "y": x + effects[g] + rng.uniform(-2, 2, len(g))})

    known, new = np.arange(1200) % 300, np.arange(300, 2300)
    fit = line(rows(known), "y ~ x + (1 | g)").with_calibration()
    assert inside(fit, rows(known), 0.5).mean() == pytest.approx(0.5, abs=0.06)
    fresh = rows(new)
    for groups in "new", "average":
        assert inside(fit, fresh, 0.5, groups=groups).mean() == pytest.approx(0.5, abs=0.07)
    ends = fit.predict_interval(fresh[:1], 0.9).iloc[0]
    assert ends.upper - ends.estimate > 1.3 * (ends.estimate - ends.lower)  # the effects' skew


@pytest.mark.slow
def test_counts_stay_whole_and_overdispersion_is_covered():
    rng = np.random.default_rng(0)
    x = rng.normal(size=5000)
    data = pd.DataFrame({"x": x, "y": rng.poisson(rng.gamma(1, np.exp(1.5 + x)))})
    fit = bl.GeneralizedLinearModel("y ~ x", family="poisson", method="map").fit(data[:2000])
    ends = fit.with_calibration().predict_interval(data[2000:], 0.9)[["lower", "upper"]]
    assert (ends % 1 == 0).all(axis=None)
    assert ends.lower.min() == 0
    assert by_fifth(data.y[2000:].between(ends.lower, ends.upper), x[2000:]).min() > 0.87


def test_a_pile_of_zeros_is_a_floor():
    data, fresh = (fan(2000, seed).eval("y = y - 12").clip(lower=0) for seed in (0, 1))
    fit = line(data).with_calibration()
    assert fit.predict_interval(fresh).lower.min() == 0
    assert by_fifth(inside(fit, fresh), fresh.x).min() > 0.86


@pytest.mark.parametrize(("name", "most"), [("binomial-logit", "trials"), ("beta-logit", "1")])
def test_bounds_hold_for_extreme_rows(name, most):
    data = CASES[name].data(300)
    fit = CASES[name].make(method="map").fit(data).with_calibration()
    ends = fit.predict_interval(data.assign(u=3 * data.u), 0.99).join(data)
    assert ends.eval(f"0 <= lower <= upper <= {most}").all()


@each(without=["perceptron"])
def test_every_model_holds_its_rate(case):
    data = case.data(1100)
    fit = case.make(method="map").fit(data[:500])
    if case.is_censored:
        with pytest.raises(bl.OptionError, match=r"censored|conditional"):
            fit.with_calibration()
        return
    # 500 rows to calibrate and 600 to judge give an error of 0.024.
    assert fit.with_calibration().coverage(data[500:], prob=0.8).loc["all", "coverage"] > 0.73


@pytest.mark.slow
def test_a_fit_that_passes_through_its_rows_is_refitted():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1100, 90))
    y = X[:, 0] + rng.normal(size=1100) / 10
    with silenced():
        fit = bl.LinearRegression(prior="adaptive", draws=100, random_state=0).fit(X[:50], y[:50])
        found = fit.with_calibration().coverage(X[50:], y[50:], prob=0.8)
    assert found.loc["all", "coverage"] > 0.68  # fifty errors give 0.8 to within 0.06


@pytest.mark.slow
def test_it_survives_copies_and_files(calibrated, tmp_path):
    new = fan(20, 1)
    expected = calibrated.predict_interval(new)
    calibrated.save(tmp_path / "fit.nc", include_data=False)
    loaded = bl.load(tmp_path / "fit.nc")
    copies = [loaded, calibrated.compact(), pickle.loads(pickle.dumps(calibrated))]
    for other in *copies, clone(clone(loaded)).fit(fan(3000)):
        np.testing.assert_allclose(other.predict_interval(new), expected, rtol=1e-3)


def test_a_pipeline_calibrates_as_it_fits():
    data, plain = fan(300), bl.LinearRegression(method="map")
    steps = clone(make_pipeline(StandardScaler(), plain.with_calibration()))
    assert "300 left-out rows" in str(steps.fit(data[["x"]], data.y)[-1])
    assert "left-out" not in str(plain.fit(data[["x"]], data.y))


def test_what_changes_the_fit_drops_the_calibration_and_says_so():
    fits = [line(fan(100, seed).assign(x=fan(100).x)).with_calibration() for seed in (0, 1)]
    for change in (lambda: bl.pool(fits)), (lambda: fits[0].partial_fit(fan(50, 2))):
        with pytest.warns(bl.CalibrationWarning, match="dropped"):
            assert "left-out" not in str(change())


def test_too_few_rows():
    with pytest.raises(bl.DataError, match="at least 20 rows, and there are 15"):
        line(fan(15)).with_calibration()
    fit = line(fan(50)).with_calibration()
    with pytest.warns(bl.CalibrationWarning, match="takes 199 errors"):
        wide = fit.predict_interval(fan(1), 0.99)
    assert wide.upper.item() > fit.predict_interval(fan(1), 0.96).upper.item()


def copied_columns(rows, seed):
    """Naive Bayes counts each copy as fresh evidence."""
    rng = np.random.default_rng(seed)
    y = rng.integers(4, size=rows)
    X = np.array([[0, 0], [2, 0], [0, 2], [2, 2]])[y] + rng.normal(size=(rows, 2))
    return np.tile(X, 6) + rng.normal(0, 0.1, (rows, 12)), y


def test_sets_mend_an_overconfident_model():
    with pytest.warns(bl.BayeslinWarning, match="overconfident"):
        fit = bl.NaiveBayes(method="map").fit(*copied_columns(2000, 0))
    X, y = copied_columns(4000, 1)
    own, mended = (each.predict_set(X, 0.9).to_numpy() for each in (fit, fit.with_calibration()))
    assert own[np.arange(4000), y].mean() < 0.85
    hits = pd.Series(mended[np.arange(4000), y])
    assert by_fifth(hits, fit.predict_proba(X).max(axis=1)).min() > 0.86
    assert mended.sum(axis=1).mean() < 2.4
    assert mended[np.arange(4000), fit.predict(X)].all()


def test_the_models_own_set_is_the_smallest_that_reaches_the_probability():
    data = pd.DataFrame({"y": pd.Categorical(list("bacd"), list("dcba")), "n": [50, 30, 10, 10]})
    fit = bl.LogisticRegression("y ~ 1", method="map").fit(data, sample_weight="n")
    for prob, expected in (0.4, "b"), (0.6, "ba"), (0.79, "ba"), (0.85, "dcba"):
        chosen = fit.predict_set(data[:1], prob).iloc[0]
        assert "".join(chosen.index[chosen]) == expected


def events(rows, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=rows)
    return pd.DataFrame({"x": x, "y": rng.random(rows) < expit(3 * x)})


@pytest.mark.slow
def test_the_perceptron_has_sets_once_calibrated():
    with silenced():
        fit = bl.Perceptron("y ~ x", draws=100, random_state=0).fit(events(600))
    with pytest.raises(bl.OptionError, match="with_calibration"):
        fit.predict_set(events(1))
    found = fit.with_calibration(events(1000, 1)).coverage(events(2000, 2), prob=0.9)
    assert found["coverage"].min() > 0.86
    assert found["size"].iloc[[0, 4]].tolist() == [2, 1]


@pytest.mark.slow
def test_sets_follow_a_prevalence_and_keep_incomplete_rows():
    fit = bl.LogisticRegression("y ~ x", method="map").fit(events(3000))
    with pytest.raises(bl.OptionError, match="another prevalence"):
        fit.with_calibration().with_decision(prevalence=0.1).predict_set(events(1))
    rare, fresh = fit.with_decision(prevalence=0.1).with_calibration(), events(9000, 1)
    fresh = fresh[~fresh.y | (fresh.index < 1000)]
    chosen = rare.predict_set(fresh, 0.9)
    hits = chosen.to_numpy()[np.arange(len(fresh)), fresh.y.astype(int)]
    assert by_fifth(pd.Series(hits), fresh.x.to_numpy()).min() > 0.87
    assert chosen.sum(axis=1).mean() < 1.35
    with pytest.warns(bl.DataWarning):
        gaps = rare.predict_set(pd.DataFrame({"x": [-3, None]}))
    assert gaps.to_numpy(object, na_value=None).tolist() == [[True, False], [None, None]]
