"""Posteriors with several modes: the estimate is the highest, and draws cover them or warn."""

import numpy as np
import pandas as pd
import pytest
import scipy
from numpy.testing import assert_allclose

import bayeslin as bl
from bayeslin.engines.optimise.search import search
from bayeslin.engines.targets import target_of
from bayeslin.engines.warp_u import WarpU
from bayeslin.protocols import difference_gradient
from tests.engines.modes import student_t_posterior


def student_t(formula="y ~ x", **options):
    return bl.GeneralizedLinearModel(formula, family="student-t", random_state=0, **options)


def miscoded(count=200, code=999):
    rng = np.random.default_rng(0)
    x = rng.normal(45, 10, count)
    y = 2 * x + rng.normal(0, 5, count)
    x[:2] = code
    return pd.DataFrame({"x": x, "y": y})


def with_far_rows(slope):
    rng = np.random.default_rng(0)
    x = np.r_[rng.standard_normal(60), 30, 31, 32]
    return pd.DataFrame({"x": x, "y": np.where(x < 20, slope * x, 0) + rng.standard_normal(63)})


@pytest.fixture(scope="module")
def bimodal():
    """The line may follow the far rows or ignore them at about the same cost."""
    return with_far_rows(2.0)


@pytest.mark.parametrize("method", ["sample", "laplace", "map"])
def test_two_miscoded_rows_do_not_flatten_a_student_t_line(method):
    slope = student_t(method=method).fit(miscoded()).summary().loc["x"]
    assert_allclose(slope[["estimate", "lower", "upper"]], [1.91, 1.84, 1.98], atol=0.02)


@pytest.mark.parametrize(
    "variant", ["sparse", "partitions", "weights", "offset", "sigma", "levels"]
)
def test_the_search_for_outliers_combines(variant):
    data, model = miscoded(), student_t(method="map")
    match variant:
        case "sparse":
            model = student_t(None, method="map").fit(
                scipy.sparse.csr_array(data[["x"]]), data["y"]
            )
        case "partitions":
            import dask.dataframe as dd

            model.fit(dd.from_pandas(miscoded(6000, 99_999), npartitions=3))
        case "weights":
            model.fit(data, sample_weight=1 + np.arange(200) % 3)
        case "offset":
            shift = 500 * np.cos(np.arange(200))
            model.set_params(formula="y ~ x + offset(z)").fit(
                data.assign(z=shift, y=data.y + shift)
            )
        case "sigma":
            model.set_params(formula="y ~ x; sigma ~ z").fit(data.assign(z=np.arange(200) % 2))
        case "levels":
            model.set_params(formula="y ~ x + C(g)").fit(data.assign(g=np.arange(200) % 12))
    assert model.summary().loc["x0" if variant == "sparse" else "x", "estimate"] == pytest.approx(
        2, abs=0.15
    )


@pytest.mark.parametrize("engine", [bl.engines.GradientDescent, bl.engines.SGD])
def test_a_gradient_engine_in_a_lower_mode_says_so(engine):
    with pytest.warns(bl.ConvergenceWarning, match="log units below the highest.*outliers"):
        student_t(method="map", engine=engine(start=[0, 1.7]), prior="weak").fit(with_far_rows(1.7))


@pytest.mark.parametrize("engine", ["auto", "hmc"])
def test_draws_cover_two_modes_in_proportion(bimodal, engine):
    fit = student_t(engine=engine).fit(bimodal)
    x, y = bimodal.to_numpy().T
    mean, sd, _ = student_t_posterior(fit, x[:, None], y, [(x < 20, 2), (x < 99, 20)])
    draws = fit.idata_["posterior"]["coef"]
    assert 0.15 < (draws > 0.4).mean() < 0.85
    assert (abs(fit.summary()["estimate"][["x", "sigma"]] - mean) < 0.1 * sd).all()
    assert "The draws cover 2 modes" in " ".join(str(fit).split())


@pytest.mark.parametrize(
    "options", [{"method": "laplace"}, pytest.param({"engine": "nuts"}, marks=pytest.mark.slow)]
)
def test_draws_from_one_mode_warn_of_the_other(bimodal, options):
    with pytest.warns(bl.ConvergenceWarning) as said:
        student_t(**options).fit(bimodal)
    assert any("2 modes" in (text := str(each.message)) and "'x' is" in text for each in said)


@pytest.mark.slow
def test_nuts_starts_in_the_mode_that_has_the_mass():
    nuts, auto = (student_t(engine=engine).fit(miscoded()).coef_[0] for engine in ("nuts", "auto"))
    assert nuts == pytest.approx(auto, abs=0.01) and auto > 1.8


def test_the_warped_gradient_is_that_of_the_warped_density(bimodal):
    fit = student_t().fit(bimodal)._fit
    rng = np.random.default_rng(0)
    warped = WarpU(search(target_of(fit.model, fit.rows, jacobian=True)), rng)
    z = 2 * rng.standard_normal((20, 4))
    assert_allclose(warped.gradient(z), difference_gradient(warped.log_density, z, 0), atol=1e-5)


def conflicting(method, centre):
    """One mean with a standard error of 1, under a narrow Student-t prior at zero."""
    y = centre + 5 * scipy.stats.zscore(np.arange(25))
    prior = {"x": bl.Prior("StudentT", nu=3, mu=0, sigma=0.1), "sigma": bl.Prior("Flat")}
    model = bl.LinearRegression("y ~ 0 + x", method=method, prior=prior, random_state=0)
    return model.fit(pd.DataFrame({"x": 1.0, "y": y}))


def test_a_heavy_tailed_prior_in_conflict_has_both_its_modes():
    slope = np.linspace(-10, 20, 300_001)
    density = (25 + (slope - 6) ** 2) ** -12 * scipy.stats.t.pdf(slope, 3, 0, 0.1)
    draws = conflicting("sample", 6).idata_["posterior"]["coef"]
    share = density[slope > 1].sum() / density.sum()
    assert 0.2 < share < 0.9
    assert (draws > 1).mean() == pytest.approx(share, abs=0.05)
    assert conflicting("map", 6).coef_[0] == pytest.approx(0, abs=0.05)


def test_an_estimate_with_a_close_second_mode_warns():
    with pytest.warns(bl.ConvergenceWarning, match="second mode is only.*heavy-tailed prior"):
        conflicting("map", 6.8)


@pytest.mark.parametrize("method", ["sample", "map"])
def test_rows_that_one_line_fits_exactly_warn(method):
    x, noise = np.random.default_rng(0).standard_normal((2, 60))
    data = pd.DataFrame(
        {"x": x, "y": np.where(np.arange(60) % 2, 0, 3 * np.sign(noise) + noise / 3)}
    )
    with pytest.warns(bl.ConvergenceWarning, match="fitted exactly"):
        student_t(method=method, prior="weak").fit(data)
