"""A term written from docs/architecture.md alone, in this one file, works in every family."""

import numpy as np
import pandas as pd
import pytest

import bayeslin as bl
from bayeslin.data.basis import BASES, Basis
from bayeslin.errors import recording
from tests.models import CASES, each
from tests.test_declarations import REGRESSIONS


@pytest.fixture(scope="module", autouse=True)
def registered():
    class Waves(Basis):
        name = "waves"

        def learn(self, x, weights, k=2):
            return {"frequencies": np.arange(1, k + 1) / x.std()}

        def columns(self, x, state):
            angles = np.outer(x, state["frequencies"])
            return np.hstack([np.sin(angles), np.cos(angles)])

    yield
    del BASES[Waves.name]


@each(REGRESSIONS, without=["perceptron", "mixed"])
def test_every_family_finds_the_wave(case):
    data = case.data(400)
    data["t"] = data["u"].clip(-1.5, 1.5)
    with recording(show=False):
        plain = case.make("y ~ v", method="map").fit(data)
        waved = case.make("y ~ v + waves(t, k=2)", method="map").fit(data)
    assert "sd(waves(t, k=2))" in waved.summary().index
    fits = (each._fit for each in (plain, waved))
    without, with_it = (f.model.log_likelihood(f.point, f.rows).sum() for f in fits)
    assert with_it > without + 5


@pytest.mark.slow
def test_it_samples_checks_reports_and_saves(tmp_path):
    case = CASES["poisson-log"]
    data = case.data(200)
    fit = case.make("y ~ v + tree + waves(u) + (1 | site)").fit(data)
    assert fit.engine_ == "latent"
    assert fit.effects("u")["lower"].item() > 0
    assert "waves_effects" in fit.to_pymc().named_vars
    with recording(show=False):
        assert np.isfinite(fit.loo().elpd)
        fit.report(tmp_path / "report.html")
    assert "sd(waves(u))" in (tmp_path / "report.html").read_text(encoding="utf-8")
    fit.save(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(
        bl.load(tmp_path / "fit.nc").predict_interval(data[:3]), fit.predict_interval(data[:3])
    )
