"""A family written from docs/architecture.md alone, in this one file, gets the whole library."""

import numpy as np
import pandas as pd
import pytest
import scipy.stats
import statsmodels.api as sm

import bayeslin as bl
from bayeslin.families.base import FAMILIES


@pytest.fixture(scope="module", autouse=True)
def registered():
    class Wald(bl.Family):
        name, link = "inverse-gaussian", "log"

        def parameters(self, scale):
            return [bl.Parameter("shape", weak=bl.Prior("Exponential", lam=0.01), start=1.0)]

        def declare(self, eta, given):
            import pymc as pm

            return pm.Wald, {"mu": pm.math.exp(eta), "lam": given["shape"]}

        def distribution(self, eta, given):
            return scipy.stats.invgauss(np.exp(eta) / given["shape"], scale=given["shape"])

    yield
    del FAMILIES[Wald.name]


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    x = rng.standard_normal(1000)
    return pd.DataFrame({"x": x, "y": rng.wald(np.exp(0.5 + 0.4 * x), 6)})


def model(**options):
    return bl.GeneralizedLinearModel("y ~ x", family="inverse-gaussian", random_state=0, **options)


def test_map_is_the_mle(data):
    family = sm.families.InverseGaussian(sm.families.links.Log())
    theirs = sm.GLM(data["y"], sm.add_constant(data["x"]), family).fit(tol=1e-12)
    table = model(method="map").fit(data).summary()
    np.testing.assert_allclose(
        table["estimate"], [*theirs.params, 1000 / theirs.deviance], rtol=1e-5
    )


@pytest.mark.slow
def test_it_samples_checks_reports_and_saves(data, tmp_path):
    fit = model().fit(data)
    assert fit.engine_ == "metropolis"
    assert fit.summary().loc["shape", "lower"] < 6 < fit.summary().loc["shape", "upper"]
    assert fit.compare_mle().agrees
    assert fit.diagnose().ok
    assert fit.effects("x")["lower"].item() > 0
    assert [variable.name for variable in fit.to_pymc().observed_RVs] == ["y"]
    fit.report(tmp_path / "report.html")
    assert "shape" in (tmp_path / "report.html").read_text(encoding="utf-8")
    fit.save(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(
        bl.load(tmp_path / "fit.nc").predict_interval(data[:3]), fit.predict_interval(data[:3])
    )
    with pytest.raises(bl.DataError, match="holds -1"):
        model().fit(data.assign(y=np.r_[-1, data["y"][1:]]))
