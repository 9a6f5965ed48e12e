"""Saving and then loading changes nothing."""

import os
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import sparse

import bayeslin as bl
from bayeslin.errors import recording
from tests.models import CASES, GROUP_CASES, each

SMALL = {"draws": 250, "chains": 2}


def reloaded(fit, folder, **options):
    fit.save(folder / "fit.nc", **options)
    return bl.load(folder / "fit.nc")


def answers(fit, X):
    """What a fit says, with its warnings. Only a point with no covariance may refuse."""
    found = {"attributes": {k: v for k, v in vars(fit).items() if k.endswith("_")}}
    names = ["predict", "predict_proba", "predict_interval", "predict_uncertainty", "decide"]
    calls = dict.fromkeys([*names, "score_samples", "transform", "predict_draws"], (X,))
    with recording(show=False) as found["warnings"]:
        for name, arguments in (calls | {"summary": ()}).items():
            try:
                if hasattr(fit, name):
                    found[name] = np.asarray(getattr(fit, name)(*arguments)).tolist()
            except bl.OptionError as error:
                assert name in ("predict_interval", "predict_uncertainty"), error
                assert "this point estimate has no covariance" in str(error)
                found[name] = str(error)
    return found | {"type": type(fit)}


def assert_same(fit, other, X):
    np.testing.assert_equal(answers(other, X), answers(fit, X))


def quietly_fitted(model, *data, **options):
    with recording(show=False):  # so few draws are doubted, and the doubts must survive too
        return model.fit(*data, **options)


@each(with_relatives=True)
@pytest.mark.parametrize(
    "method", ["map", *(pytest.param(m, marks=pytest.mark.slow) for m in ("sample", "laplace"))]
)
def test_every_model_and_method(case, method, tmp_path):
    data = case.data(200)
    model = case.make(method=method, **SMALL)
    if method == "laplace" and isinstance(model, bl.Perceptron):
        with pytest.raises(bl.OptionError, match="The perceptron"):
            model.fit(data)
        return
    fit = quietly_fitted(model, data)
    # A point estimate's intervals need the rows if it has group effects or smooths.
    loaded = reloaded(fit, tmp_path, include_data=method != "map" or case.has_effects)
    assert_same(fit, loaded, data.head(4))
    assert str(loaded) == str(fit)
    assert loaded.get_params() == fit.get_params()


@each(GROUP_CASES)
@pytest.mark.parametrize(
    "options",
    [{}, {"method": "map"}, pytest.param({"engine": "nuts"}, marks=pytest.mark.slow)],
    ids=str,
)
@pytest.mark.slow
def test_group_terms_in_other_families(case, options, tmp_path):
    fit = quietly_fitted(case.make(**SMALL, **options), data := case.data())
    assert_same(fit, reloaded(fit, tmp_path), data.head(4))


@pytest.mark.slow
def test_every_model_in_a_new_process(tmp_path):
    expected, rows = {}, CASES["linear"].data(3)
    for name, case in CASES.items():
        fit = quietly_fitted(case.make(**SMALL), case.data(150))
        fit.save(tmp_path / f"{name}.nc", include_data=False)
        expected[name] = fit.predict(rows).tolist()
    rows.to_pickle(tmp_path / "rows")
    script = (
        "import sys, pickle, pathlib, pandas, bayeslin as bl; rows = pandas.read_pickle('rows');"
        "pickle.dump({p.stem: bl.load(p).predict(rows).tolist() for p in pathlib.Path().glob("
        "'*.nc')}, sys.stdout.buffer); assert not {'pymc', 'xarray'} & set(sys.modules)"
    )
    found = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path)
    assert pickle.loads(found) == expected


@pytest.mark.parametrize("name", ["logistic", "mixed", "gda-class", "binomial-logit"])
def test_the_rows_come_back(name, tmp_path):
    data = CASES[name].data(120).assign(w=np.arange(120) % 3)
    data["tree"] = pd.Categorical(data["tree"], ["oak", "ash", "elm"])
    data.index = pd.MultiIndex.from_arrays(
        [data["site"], pd.date_range("2020", periods=120, tz="UTC")]
    )
    fit = quietly_fitted(CASES[name].make(**SMALL), data, sample_weight="w")
    loaded = reloaded(fit, tmp_path)
    pd.testing.assert_frame_equal(loaded._fit.table, fit._fit.table)
    with recording(show=False):
        assert str(loaded.loo()) == str(fit.loo())
        pd.testing.assert_frame_equal(loaded.effects("u"), fit.effects("u"))


@pytest.mark.parametrize(
    "index", [[1, "a", 2.5, None, (1, 2)], list("甲乙/\0戊"), pd.period_range("2020", periods=5)]
)
def test_awkward_labels(index, tmp_path):
    data = pd.DataFrame({"a/b": [0, 1, 2, 3, 5], "y": [1, 3, 2, 5, 4]}, index=index)
    data["组"] = pd.cut([1, 9, 1, 9, 2], [0, 5, 10])
    fit = bl.LinearRegression("y ~ `a/b` + 组", method="map").fit(data)
    assert_same(fit, reloaded(fit, tmp_path), data)


@pytest.mark.parametrize("wrap", [np.asarray, sparse.csr_array, pd.DataFrame])
def test_array_fits(wrap, tmp_path):
    rng = np.random.default_rng(0)
    X, y = wrap(rng.poisson(1, (80, 3)).astype(float)), rng.random(80) < 0.5
    fit = bl.LogisticRegression(method="map").fit(X, y, rng.integers(0, 3, 80))
    loaded = reloaded(fit, tmp_path)
    assert_same(fit, loaded, X)
    assert type(loaded._fit.rows.X) is type(fit._fit.rows.X)
    assert abs(loaded._fit.rows.X - fit._fit.rows.X).sum() == 0
    assert loaded._fit.index.equals(fit._fit.index)


@pytest.mark.filterwarnings("ignore:.*The probabilities are overconfident")
def test_deferred_draws_stay_deferred(tmp_path):
    X = sparse.random_array((200, 20_000), density=0.002, rng=0, format="csr").ceil()
    fit = bl.NaiveBayes(distribution="multinomial").fit(X, np.arange(200) % 2)
    assert not fit._fit.posterior.draws
    loaded = reloaded(fit, tmp_path)
    assert (tmp_path / "fit.nc").stat().st_size < 3e6
    np.testing.assert_array_equal(loaded.predict_proba(X[:5]), fit.predict_proba(X[:5]))
    pd.testing.assert_frame_equal(loaded.summary(), fit.summary())


@pytest.mark.parametrize("rule", [{"threshold": 0.2, "prevalence": 0.1}, {"costs": np.eye(2)}])
@pytest.mark.slow
def test_decisions(rule, tmp_path):
    data = CASES["logistic"].data()
    fit = CASES["logistic"].make().fit(data)
    loaded = reloaded(fit.with_decision(**rule), tmp_path)
    assert_same(fit.with_decision(**rule), loaded, data.head(30))
    assert (loaded.predict(data) != fit.predict(data)).any()


def test_the_parameters_are_those_that_were_fitted(tmp_path):
    data = CASES["softmax"].data()
    prior = {"u": bl.Prior("StudentT", nu=3, mu=0, sigma=np.float32(2))}
    options = {"engine": bl.engines.Newton(max_iterations=70), "draws": np.int32(9)}
    fit = bl.LogisticRegression(
        "y ~ u", method="map", prior=prior, random_state=np.random.default_rng(0), **options
    ).fit(data)
    expected = fit.get_params() | {"random_state": None, "prior": dict(prior)}
    prior.clear()
    fit.set_params(formula="y ~ v", multiclass="ovr", method="sample")
    loaded = reloaded(fit, tmp_path)
    assert loaded.get_params() == expected
    assert_same(fit, loaded, data.head())


def test_no_row_is_left_in_a_file_without_data(tmp_path):
    data = CASES["gda-class"].data()
    fit = CASES["gda-class"].make(method="map").fit(data)
    cells = [value.tobytes() for value in data["v"].to_numpy()]
    fit.save(tmp_path / "whole.nc")
    assert all(cell in (tmp_path / "whole.nc").read_bytes() for cell in cells[:5])
    loaded = reloaded(fit, tmp_path, include_data=False)
    contents = (tmp_path / "fit.nc").read_bytes()
    assert not any(cell in contents for cell in cells)
    with pytest.raises(bl.OptionError, match="saved without"):
        loaded.loo()


def test_arviz_opens_the_file(tmp_path):
    import arviz as az

    fit = CASES["softmax"].make().fit(CASES["softmax"].data())
    fit.save(tmp_path / "fit.nc")
    with az.from_netcdf(tmp_path / "fit.nc") as tree:
        xr.testing.assert_equal(tree["posterior"].dataset, fit.idata_["posterior"].dataset)
        pd.testing.assert_frame_equal(az.summary(tree), az.summary(fit.idata_))


def test_an_interrupted_save_leaves_the_old_file(tmp_path, monkeypatch):
    fit = CASES["linear"].make(method="map").fit(CASES["linear"].data())
    (tmp_path / "fit.nc").write_text("old")

    def interrupt(_):
        raise KeyboardInterrupt

    monkeypatch.setattr(os, "fsync", interrupt)
    with pytest.raises(KeyboardInterrupt):
        fit.save(tmp_path / "fit.nc")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("fit.nc", "old")]


def test_a_subclass_is_not_saved_as_its_parent(tmp_path):
    class Own(bl.LinearRegression):
        pass

    with pytest.raises(bl.StorageError, match="Own is your own class"):
        Own("y ~ u").fit(CASES["linear"].data()).save(tmp_path / "fit.nc")
