import arviz as az
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics

import bayeslin as bl
from tests.analysis.support import (
    FORMULA,
    events,
    linear,
    logistic,
    numbers,
    weighted_and_repeated,
)
from tests.models import CASES, each


def left_out_probabilities(make, data):
    refits = (make().fit(data.drop(row)) for row in data.index)
    return [
        refit.predict_proba(data.loc[[row]])[0, list(refit.classes_).index(data.y[row])]
        for row, refit in zip(data.index, refits, strict=True)
    ]


def test_linear_loo_matches_least_squares_refits():
    data = numbers(60)
    X, y, exact = np.column_stack([np.ones(60), data.a, data.b]), data.y.to_numpy(), []
    for row in range(60):
        A, b = np.delete(X, row, 0), np.delete(y, row)
        coef, rss, *_ = np.linalg.lstsq(A, b)
        scale = np.sqrt(rss[0] / 56 * (1 + X[row] @ np.linalg.solve(A.T @ A, X[row])))
        exact.append(stats.t.logpdf(y[row], 56, X[row] @ coef, scale))
    found = linear(data, prior="jeffreys").loo()
    np.testing.assert_allclose(found.elpd_i, exact, atol=0.06)
    assert found.elpd == pytest.approx(sum(exact), abs=0.2)


@pytest.mark.parametrize(
    "name", ["logistic", "gda-shared", "naive-bayes", pytest.param("ovr", marks=pytest.mark.slow)]
)
@pytest.mark.filterwarnings("ignore:.*LOO for this fit may be too optimistic")
@pytest.mark.slow
def test_classifiers_match_brute_force_refits(name):
    case = CASES[name]
    data, formula = case.data(60), "y ~ u + v"
    exact = np.log(left_out_probabilities(lambda: case.make(formula, draws=500), data))
    found = case.make(formula).fit(data).loo()
    assert found.p > 2  # so the fit to all rows would not pass
    np.testing.assert_allclose(found.elpd_i, exact, atol=0.12)
    assert found.elpd == pytest.approx(exact.sum(), abs=0.5)


@pytest.mark.slow
@each(without=("perceptron",))
@pytest.mark.filterwarnings("ignore:.*LOO for this fit may be too optimistic")
def test_every_model_has_loo(case):
    model = case.make().fit(case.data())
    found = model.loo()
    assert 1 < found.p < model.idata_.posterior.isel(chain=0, draw=0).nbytes / 8
    is_certain = abs(found.elpd_i) < 1e-4  # such a row's weights are all equal, whatever their tail
    assert ((found.pareto_k > 0.7) & ~is_certain).sum() <= 1
    assert "elpd_loo" in str(found)


def test_it_is_arviz_loo():
    model = linear(numbers(50))
    ours, theirs = model.loo(), az.loo(model.extend_idata("log_likelihood"), reff=1, pointwise=True)
    np.testing.assert_allclose([ours.elpd, ours.se, ours.p], [theirs.elpd, theirs.se, theirs.p])
    np.testing.assert_allclose(ours.pareto_k, theirs.pareto_k)


def test_a_weight_leaves_out_one_replicate():
    weighted, repeated = weighted_and_repeated(numbers(40))
    ours, theirs = linear(weighted, weights="w").loo(), linear(repeated).loo()
    assert ours.n_data_points == len(repeated)
    np.testing.assert_allclose(
        [ours.elpd, ours.se, ours.p], [theirs.elpd, theirs.se, theirs.p], atol=0.3
    )


def test_a_row_that_no_parameter_touches():
    data = events(80)
    data.loc[0, ["a", "b"]] = 0
    found = logistic(data, "y ~ 0 + a + b").loo()
    assert float(found.elpd_i[0]) == pytest.approx(np.log(0.5))


def test_a_subsample_is_stated_and_scaled_up():
    model = linear(numbers(600), draws=250)
    part, whole = model.loo(max_rows=200), model.loo()
    assert "200 subsampled" in str(part)
    assert abs(part.elpd - whole.elpd) < 3 * part.subsampling_se < 0.2 * abs(whole.elpd)


def test_unreliable_rows_warn_and_a_mode_is_refused():
    data = numbers(30)
    data.loc[0, "y"] = 50
    with pytest.warns(bl.BayeslinWarning, match="Pareto k"):
        assert linear(data).loo().warning
    with pytest.raises(bl.OptionError, match="method='sample'"):
        linear(data, method="map").loo()


def test_compare_matches_arviz():
    data = numbers(80)
    fits = {"small": linear(data, "y ~ a"), "right": linear(data)}
    ours = bl.compare(fits)
    theirs = az.compare({name: fit.loo() for name, fit in fits.items()}, round_to="none")
    assert list(ours.index) == list(theirs.index) == ["right", "small"]
    np.testing.assert_allclose(ours["elpd_diff"].abs(), theirs["elpd_diff"].abs())
    np.testing.assert_allclose(
        ours["diff_se"] * (79 / 80) ** 0.5, theirs["dse"]
    )  # its divisor is n


def test_arviz_pairs_the_rows_of_subsampled_loos():
    data = numbers(2000).assign(y=lambda t: t.y - 0.8 * t.b)
    fits = {"small": linear(data, "y ~ a", draws=100), "right": linear(data, draws=100)}
    ours = bl.compare(fits, max_rows=500).iloc[1]
    theirs = az.compare({name: fit.loo(500) for name, fit in fits.items()}, round_to="none").iloc[1]
    assert abs(theirs["elpd_diff"]) == pytest.approx(-ours["elpd_diff"])
    assert np.hypot(theirs["dse"], theirs["subsampling_dse"]) == pytest.approx(ours.diff_se, 0.01)


def test_generative_and_conditional_models_stand_in_one_table():
    data = events(200)
    kinds = bl.LogisticRegression, bl.GaussianDiscriminant, bl.NaiveBayes
    table = bl.compare({kind.__name__: kind(FORMULA, random_state=0).fit(data) for kind in kinds})
    assert np.ptp(table["elpd"]) < 10  # p(x) would add about -570


def test_held_out_classes_match_scikit_learn():
    train, test = events(200), events(300, 1)
    X, y = test[["a", "b"]].to_numpy(), test.y
    model = bl.LogisticRegression(random_state=0).fit(train[["a", "b"]].to_numpy(), train.y)
    line, p = bl.compare({"m": model}, data=(X, y)).iloc[0], model.predict_proba(X)[:, 1]
    scorers = metrics.log_loss, metrics.brier_score_loss, metrics.roc_auc_score
    expected = [*(score(y, p) for score in scorers), metrics.accuracy_score(y, p > 0.5)]
    np.testing.assert_allclose(line[["log_loss", "brier", "auc", "accuracy"]], expected)
    with pytest.raises(bl.OptionError, match=r"data=\(X, y\)"):
        bl.compare({"m": model}, data=X)


def test_held_out_numbers():
    model, test = linear(numbers(200), method="map"), numbers(500, 1)
    line, ends = bl.compare({"m": model}, test).iloc[0], model.predict_interval(test, 0.9)
    assert line["rmse"] == pytest.approx(metrics.root_mean_squared_error(test.y, ends.estimate))
    assert line["coverage_90"] == pytest.approx(test.y.between(ends.lower, ends.upper).mean())
    density = stats.norm.logpdf(test.y, ends.estimate, model.sigma_)
    assert line["elpd"] == pytest.approx(density.sum())


def test_what_cannot_be_compared_is_refused():
    data = numbers(60).assign(y=lambda t: np.exp(t.y), w=np.arange(60) % 2 + 1)
    base, inverse = linear(data), linear(data, "I(1 / y) ~ a + b")
    for other in linear(data[1:]), linear(numbers(60, 1)), linear(data, weights="w"):
        with pytest.raises(bl.DataError, match="different rows"):
            bl.compare({"base": base, "other": other})
    for held_out in None, data:
        with pytest.raises(bl.DataError, match="different responses"):
            bl.compare({"base": base, "inverse": inverse}, held_out)
    with pytest.raises(bl.DataError, match="classes"):
        bl.compare({"numbers": linear(events(60)), "classes": logistic(events(60))})
    for fits in [base], {}, {"new": bl.LinearRegression()}, {"frame": pd.DataFrame()}:
        with pytest.raises(bl.OptionError):
            bl.compare(fits)


def test_held_out_rows_are_weighted_by_the_column_that_weighted_the_fit():
    counted = pd.DataFrame({"x": [0, 0, 1, 1], "y": [0, 1, 0, 1], "n": [90, 10, 20, 80]})
    fit = bl.LogisticRegression("y ~ x", method="map").fit(counted, sample_weight="n")
    found = bl.compare({"fit": fit}, data=counted).loc["fit"]
    assert found["accuracy"] == pytest.approx(0.85)
    assert found["elpd"] == pytest.approx(counted.n @ np.log([0.9, 0.1, 0.2, 0.8]))
