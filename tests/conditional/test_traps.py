"""Kinds of silent wrong answer that linear-model libraries are known to give."""

import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import bayeslin as bl
from tests.models import CASES, each

P = bl.Prior


def mle(estimator, data, formula="y ~ x", **options):
    return estimator(formula, method="map", **options).fit(pd.DataFrame(data))


SEPARATED = {
    "complete": {"x": [-3, -2, -1, 1, 2, 3], "y": [0, 0, 0, 1, 1, 1]},
    "quasi": {"x": [0, 0, 1, 1], "y": [0, 1, 1, 1]},
    "softmax": {"x": [1, 2, 3, 4, 5, 6], "y": list("aabcbc")},
}


@pytest.mark.parametrize("method", ["map", "laplace", "sample"])
@pytest.mark.parametrize("name", SEPARATED)
def test_separation_is_refused_under_a_flat_prior(name, method):
    with pytest.raises(bl.SeparationError, match=r"class 'a'.*'x'" if name == "softmax" else "'x'"):
        bl.LogisticRegression("y ~ x", method=method, prior="flat").fit(
            pd.DataFrame(SEPARATED[name])
        )


@pytest.mark.parametrize("name", SEPARATED)
def test_separated_data_have_an_ordinary_weak_fit(name):
    with pytest.warns(bl.BayeslinWarning, match="say little about 'x'"):
        fit = bl.LogisticRegression("y ~ x", random_state=0).fit(pd.DataFrame(SEPARATED[name]))
    assert fit.engine_ != "nuts"
    assert np.isfinite(fit.summary()).all(axis=None)


@pytest.mark.parametrize(
    "name",
    [
        "logistic",
        "softmax",
        "ovr",
        "ordinal",
        "bernoulli-probit",
        "binomial-logit",
        "poisson-log",
        "negative-binomial-log",
    ],
)
@pytest.mark.parametrize("engine", ["auto", "gradient"])
def test_one_pure_level_among_many_rows_is_named(name, engine):
    data = CASES[name].data(3000)
    data["rare"] = (data["y"] == data["y"].min()) & (np.arange(3000) < 40)
    with pytest.raises(bl.SeparationError, match=r"by 'rare[^,]*', so"):
        CASES[name].make("y ~ u + v + tree + rare", method="map", engine=engine).fit(data)


def test_overlap_of_one_row_is_not_separation():
    x = np.r_[np.linspace(-50, -1e-3, 200), np.linspace(1e-3, 50, 200), 2e-3]
    fit = mle(bl.LogisticRegression, {"x": x, "y": np.r_[np.zeros(200), np.ones(200), 0]})
    residual = (
        np.r_[np.zeros(200), np.ones(200), 0] - fit.predict_proba(pd.DataFrame({"x": x}))[:, 1]
    )
    assert_allclose([residual.sum(), residual @ x], 0, atol=1e-9)


@pytest.mark.parametrize(
    "estimator", [bl.LinearRegression, bl.LogisticRegression, bl.OrdinalRegression]
)
@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_dependent_columns(line, estimator, unit):
    data = line.assign(z=(2 * line["x"] + 1) * unit, w=[1, 0, 0, 1, 1])
    data = pd.concat([data, data.assign(y=[2, 2, 1, 1, 2])], ignore_index=True)
    if estimator is bl.LogisticRegression:
        data["y"] = data["y"] > 1
    with pytest.raises(bl.CollinearityError, match="columns 'x', 'z' are"):
        mle(estimator, data, "y ~ x + z + w")
    with pytest.warns(bl.DataWarning, match=r"'x', 'z'.*prior decides"):
        fit = estimator("y ~ x + z + w", random_state=0).fit(data)
    assert np.isfinite(fit.summary()).all(axis=None)


def test_more_columns_than_rows():
    X, y = np.random.default_rng(0).standard_normal((3, 5)), [1.0, 2, 4]
    with pytest.raises(bl.CollinearityError, match="3 rows for 6 coefficients"):
        bl.LinearRegression(method="map").fit(X, y)
    for method in ("map", "sample"):
        with pytest.warns(bl.DataWarning):
            fit = bl.LinearRegression(method=method, prior="weak", random_state=0).fit(X, y)
        assert np.isfinite(fit.predict_interval(X + 1)).all(axis=None)


def test_constant_column_and_constant_response(line):
    with pytest.raises(bl.CollinearityError, match="'c' is constant"):
        mle(bl.LinearRegression, line.assign(c=0.1), "y ~ x + c")
    with pytest.warns(bl.DataWarning, match="'c' is constant"):
        assert np.isfinite(bl.LinearRegression("y ~ x + c").fit(line.assign(c=0.1)).coef_).all()
    with pytest.raises(bl.DataError, match="'y' is constant"):
        bl.LinearRegression("y ~ x").fit(line.assign(y=3))


def test_improper_linear_posteriors_are_refused(line):
    with pytest.raises(bl.PriorError, match="more than 3 rows"):
        bl.LinearRegression("y ~ x", prior="flat").fit(line.head(3))
    exact = line.assign(y=2 * line["x"] + 1)
    with pytest.raises(bl.PriorError, match="exactly"):
        bl.LinearRegression("y ~ x", prior="flat").fit(exact)
    with pytest.warns(bl.DataWarning, match="exactly"):
        assert bl.LinearRegression("y ~ x").fit(exact).coef_ == pytest.approx([2])


@pytest.mark.parametrize("engine", ["auto", "newton", "gradient"])
def test_far_and_large_values_do_not_stop_the_optimiser(line, engine):
    shifted = mle(bl.LinearRegression, line.assign(x=line["x"] + 1e6), engine=engine)
    scaled = mle(bl.LinearRegression, line.assign(y=line["y"] * 1e8), engine=engine)
    assert_allclose([shifted.coef_, scaled.coef_], [[0.8], [0.8e8]], rtol=1e-6)


@pytest.mark.parametrize("engine", ["auto", "newton"])
def test_map_has_no_jacobian(engine):
    fit = mle(bl.LinearRegression, {"y": [1, 2, 6]}, "y ~ 1", engine=engine)
    assert fit.sigma_ == pytest.approx(np.sqrt(14 / 3))


@pytest.mark.parametrize("labels", [(0, 1), (False, True), ("no", "yes"), (1, 2), (-1, 1)])
def test_no_hidden_penalty_whatever_the_labels(binary, labels):
    data = binary.assign(y=np.array(labels)[binary["y"]])
    fit = mle(bl.LogisticRegression, data)
    assert_allclose([fit.intercept_[0], fit.coef_[0, 0]], [-np.log(4), np.log(8)])
    predicted = fit.predict(data.iloc[[0, -1]]).tolist()
    assert predicted == list(labels)
    assert type(predicted[0]) is type(labels[0])
    assert f"y = {labels[1]}" in str(fit)


def test_softmax_is_identified():
    fit = mle(bl.LogisticRegression, {"x": [0, 0, 0, 1, 1, 1, 1], "y": list("abcabcc")})
    assert_allclose(fit.predict_proba(pd.DataFrame({"x": [1]})), [[0.25, 0.25, 0.5]])


@pytest.mark.parametrize("method", ["map", "sample"])
def test_priors_are_never_ignored(line, method):
    with pytest.raises(bl.PriorError, match=r"'dosage'.*Did you mean 'dose'.*'Intercept'.*'sigma'"):
        bl.LinearRegression("y ~ dose", prior={"dosage": P("Normal")}).fit(
            line.assign(dose=line["x"])
        )
    prior = {"Intercept": P("Normal", mu=7, sigma=0.001)}
    fit = bl.LinearRegression("y ~ x", method=method, prior=prior, random_state=0)
    assert fit.fit(line.assign(x=line["x"] + 500)).intercept_ == pytest.approx(7, abs=1e-3)


@each()
def test_unseen_levels_and_reordered_columns(case):
    data = case.data(120)
    fit = case.make("y ~ u + tree", draws=100).fit(data[data["tree"] != "oak"])
    with pytest.raises(bl.DataError, match=r"'tree'.*'oak'|'oak'.*'tree'"):
        fit.predict(data)
    with pytest.raises(bl.DataError, match="'tree'"):
        fit.predict(data.assign(tree=1))
    known = data[data["tree"] != "oak"]
    everything, elm = fit.predict_draws(known, "mean"), (known["tree"] == "elm").to_numpy()
    assert_allclose(
        fit.predict_draws(known[elm].iloc[:, ::-1], "mean"), everything[:, :, elm], rtol=1e-9
    )


def test_frames_without_a_formula_are_matched_by_name(line):
    X = line.assign(z=[1, 0, 0, 1, 1])[["x", "z"]]
    fit = bl.LinearRegression(method="map").fit(X, line["y"])
    with pytest.raises(bl.DataError, match="order"):
        fit.predict(X[["z", "x"]])


def test_missing_values_stay_aligned(line):
    data = line.assign(x=[0, 1, np.nan, 3, 4], w=[1, 2, 3, 4, 5], unused=np.nan).set_axis(
        [9, 7, 5, 3, 1]
    )
    with pytest.warns(bl.DataWarning, match="1 "):
        fit = bl.LinearRegression("y ~ x", method="map").fit(data, sample_weight="w")
    slope, intercept = np.polyfit([0, 1, 3, 4], [1, 3, 5, 4], 1, w=np.sqrt([1, 2, 4, 5]))
    with pytest.warns(bl.DataWarning):
        predicted = fit.predict_interval(data)
    pd.testing.assert_series_equal(
        predicted["estimate"], intercept + slope * data["x"], check_names=False
    )


@pytest.mark.parametrize("method", ["map", "sample"])
def test_a_weight_is_a_repeated_row(line, method):
    weights, model = [2, 1, 0, 1, 3], bl.LinearRegression("y ~ x", method=method, random_state=0)
    weighted, priors = model.fit(line, sample_weight=weights).summary(), str(model.prior_["x"])
    model.fit(line.loc[line.index.repeat(weights)])
    assert_allclose(weighted.iloc[:, :4], model.summary().iloc[:, :4], rtol=1e-7)
    assert priors == str(model.prior_["x"])
    with pytest.raises(bl.DataError, match="Negative"):
        model.fit(line, sample_weight=[2, 1, -1, 1, 3])


@pytest.mark.parametrize("rows", [1, 2, 5])
def test_training_shape_does_not_stick(line, rows):
    fit, new = mle(bl.LinearRegression, line), pd.DataFrame({"x": [10] * rows})
    assert_allclose(fit.predict(new), [9.4] * rows)
    assert fit.predict_draws(new).shape == (1, 1, rows)


@pytest.mark.filterwarnings("ignore:.*lie far outside the training data")
def test_probabilities_do_not_underflow(binary):
    from bayeslin.families.multiclass import OneVsRest

    scores = np.array([-900.0, -901, -905]).reshape(3, 1, 1)
    assert_allclose(
        np.exp(OneVsRest(3).log_proba(scores, {})), [[[0.727, 0.268, 0.005]]], atol=5e-4
    )
    far = pd.DataFrame({"x": [1e4]})
    exact = mle(bl.LogisticRegression, binary).predict_log_proba(far)
    assert_allclose(exact, [[np.log(4) - 1e4 * np.log(8), 0]])
    assert np.isfinite(bl.LogisticRegression("y ~ x").fit(binary).predict_log_proba(far)).all()


@each({name: CASES[name] for name in ("softmax", "ovr", "ordinal", "bernoulli-probit")})
def test_far_rows_keep_finite_log_probabilities(case):
    fit = case.make(method="map").fit(case.data())
    with pytest.warns(bl.DataWarning, match="far outside"):
        logs = fit.predict_log_proba(case.data(2).assign(u=[-1e4, 1e4]))
    assert np.isfinite(logs).all()
    assert_allclose(np.exp(logs).sum(axis=1), 1)


def test_intervals_never_hold_every_draw_of_every_row(line):
    fit, rows = bl.LinearRegression("y ~ x", draws=100).fit(line), 200_000
    new = pd.DataFrame({"x": np.zeros(rows)})
    tracemalloc.start()
    assert len(fit.predict_interval(new)) == rows
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 400 * rows / 10


@pytest.mark.slow
def test_default_fits_import_no_compiler():
    script = """
import sys
from sklearn import datasets
import bayeslin as bl
X, y = datasets.load_iris(return_X_y=True)
for _ in range(50):
    bl.LinearRegression().fit(X[:, 1:], X[:, 0])
for model in bl.LogisticRegression, bl.GaussianDiscriminant, bl.FisherDiscriminant, bl.NaiveBayes:
    model(random_state=0).fit(X, y).predict(X)
for two in y == 0, y == 1, y == 2:
    bl.Perceptron(random_state=0).fit(X, two).predict(X)
    bl.LogisticRegression(random_state=0).fit(X, two).predict(X)
print(sorted({"pymc", "pytensor", "nutpie", "matplotlib", "dask"} & sys.modules.keys()))
"""
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert done.stdout.strip() == "[]"


@pytest.mark.slow
def test_four_processes_share_an_empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTENSOR_FLAGS", f"base_compiledir={tmp_path}")
    script = (
        "import bayeslin as bl; model = bl.LinearRegression(engine='nuts', random_state=0); "
        "print(model.fit([[0], [1], [2], [3], [4]] * 4, [1, 3, 2, 5, 4] * 4).coef_[0])"
    )
    runs = [
        subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) for _ in range(4)
    ]
    assert_allclose([float(run.communicate()[0]) for run in runs], 0.8, atol=0.02)


@each()
@pytest.mark.slow
def test_awkward_names(case, tmp_path):
    names = {"u": "sigma", "v": "剂量 a/b", "tree": "chain", "site": "draw"}
    groups = " + (1 | draw)" * ("|" in case.formula)
    fit = case.make("y ~ sigma + I(`剂量 a/b` / 10) + chain" + groups, draws=100)
    data = case.data().rename(columns=names)
    table = fit.fit(data).summary()
    assert table.index.is_unique
    fit.save(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(bl.load(tmp_path / "fit.nc").summary(), table)


@each()
@pytest.mark.slow
def test_other_frame_types_give_the_same_fit(case):
    data, model = case.data(), case.make(draws=100)
    expected = model.fit(data).summary()["estimate"]
    for other in (
        data.convert_dtypes(),
        data.convert_dtypes(dtype_backend="pyarrow"),
        pl.from_pandas(data),
    ):
        assert_allclose(model.fit(other).summary()["estimate"], expected, rtol=1e-9)


@pytest.mark.parametrize(
    ("family", "value"),
    [("poisson", -1), ("poisson", 1.5), ("gamma", 0), ("negative-binomial", 0.5)],
)
def test_impossible_responses_are_named(line, family, value):
    with pytest.raises(bl.DataError, match=f"'y' holds {value}.*{family}"):
        bl.GeneralizedLinearModel("y ~ x", family=family).fit(line.assign(y=[1, 2, value, 3, 4]))


def test_an_estimate_at_the_edge_of_its_range_warns():
    data = pd.DataFrame(
        {"x": np.arange(60) % 2, "y": np.arange(60) % 3 + 4, "g": np.arange(60) // 6}
    )
    with pytest.warns(bl.ConvergenceWarning, match="'dispersion' is at the edge"):
        fit = mle(bl.GeneralizedLinearModel, data, family="negative-binomial")
    assert fit.dispersion_ < 1e-5
    with pytest.warns(bl.ConvergenceWarning, match=r"'sd\(1\|g\)' is at the edge"):
        mle(bl.LinearRegression, data, "y ~ x + (1 | g)")
    with pytest.warns(bl.ConvergenceWarning, match="'nu' is at the edge"):
        mle(bl.GeneralizedLinearModel, data, family="student-t")


def test_a_flat_dispersion_needs_rows_to_spare():
    table = pd.DataFrame({"x": [0, 1, 2], "y": [1.0, 3, 2]})
    with pytest.raises(bl.PriorError, match="flat priors on 'dispersion' and the coefficients"):
        bl.GeneralizedLinearModel("y ~ x", family="gamma", prior="flat").fit(table)
