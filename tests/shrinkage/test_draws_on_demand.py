"""A wide linear fit stores no draws, and those in its row space must stand for the full ones."""

import pickle

import arviz as az
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import bayeslin as bl
from tests.agreement import assert_same_draws, by_label
from tests.shrinkage.test_adaptive import NESTED, wide

pytestmark = [
    pytest.mark.filterwarnings("ignore:.*LOO for"),
    pytest.mark.filterwarnings("ignore:.*the default prior is 'adaptive'"),
]
X, Y = wide(30, 210)
X = X * np.logspace(-0.5, 0.5, 210)
TRAIN, NEW = X[:24], X[24:]


@pytest.fixture(
    scope="module",
    params=[{}, {"fit_intercept": False}, {"prior": NESTED}],
    ids=["adaptive", "no intercept", "nested"],
)
def fit(request):
    return bl.LinearRegression(random_state=0, **request.param).fit(TRAIN, Y[:24])


@pytest.mark.slow
def test_each_label_has_the_posterior_of_the_full_draws(fit):
    full = by_label(fit)
    reduced = fit._fit.row_space_draws.tabulate(np.arange(len(full)))
    assert_same_draws(reduced.T.reshape(full.shape), full)
    summary, sd = fit.summary(), full.std(axis=(1, 2))
    assert (abs(summary["estimate"] - full.mean(axis=(1, 2))) < 4.5 * sd / np.sqrt(4000)).all()
    np.testing.assert_allclose(summary["sd"], sd, rtol=0.08)
    np.testing.assert_array_equal(summary["estimate"].filter(like="x"), fit.coef_)
    assert (summary["ess_bulk"] > 2000).all()


@pytest.mark.parametrize("scale", ["formula", "link"])
def test_new_rows_get_the_spread_of_the_full_draws(fit, scale):
    draws = fit.predict_draws(NEW, kind="mean").to_numpy().reshape(4000, -1)
    ends = fit.predict_interval(NEW, prob=0.8, kind="mean", scale=scale)
    for end, share in (("lower", 0.1), ("upper", 0.9)):
        below = (draws < ends[end].to_numpy()).mean(axis=0)
        np.testing.assert_allclose(below, share, atol=4.5 * np.sqrt(2 * 0.09 / 4000))
    epistemic = fit.predict_uncertainty(NEW, scale=scale)["epistemic"]
    np.testing.assert_allclose(epistemic, draws.var(axis=0), rtol=0.15)


def test_training_rows_get_the_very_same_draws(fit):
    whole, reduced = fit._fit, fit._fit.row_space_draws
    np.testing.assert_allclose(
        whole.model.log_likelihood(reduced.params, reduced.rows(whole.rows)),
        whole.model.log_likelihood(whole.params, whole.rows),
        atol=1e-3,
    )


def test_sparse_new_rows_get_the_same_intervals(fit):
    found = fit.predict_interval(sparse.csr_array(NEW))
    pd.testing.assert_frame_equal(found, fit.predict_interval(NEW))


def test_copies_give_the_same_answers_and_arviz_gets_the_draws(tmp_path):
    fit = bl.LinearRegression(draws=100, random_state=0).fit(TRAIN, Y[:24])
    fit.save(tmp_path / "fit.nc")
    for copy in (bl.load(tmp_path / "fit.nc"), pickle.loads(pickle.dumps(fit))):
        pd.testing.assert_frame_equal(copy.summary(), fit.summary())
        pd.testing.assert_frame_equal(copy.predict_interval(NEW), fit.predict_interval(NEW))
    with az.from_netcdf(tmp_path / "fit.nc") as tree:
        np.testing.assert_array_equal(tree["posterior"]["coef"], fit.idata_["posterior"]["coef"])
    assert "Prior: power-scaled" in str(fit.diagnose())


def test_the_usual_steps_never_hold_all_the_draws(tmp_path):
    X, y = wide(12, 3100)
    fit = bl.LinearRegression(random_state=0).fit(X, y)
    fit.save(tmp_path / "fit.nc")
    fit = bl.load(tmp_path / "fit.nc")
    assert np.isfinite(fit.loo().elpd)
    summary, ends = fit.summary(), fit.predict_interval(X)
    assert np.isfinite(summary[["sd", "lower", "upper"]]).all(axis=None)
    assert (ends["lower"] < ends["upper"]).all()
    assert "params" not in vars(fit._fit)
