"""NUTS on the declaration is the independent witness for every faster sampler."""

import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import bayeslin as bl
from bayeslin.engines.sample import nuts
from tests.agreement import assert_same_draws, assert_same_posterior, with_effects
from tests.models import CASES, GROUP_CASES, each

pytestmark = pytest.mark.slow
P = bl.Prior


@each(long=["naive-bayes", "gda-class", "fisher"])  # which take minutes to compile
def test_default_engine_agrees_with_nuts(case):
    data = case.data(200)
    draws = 1000 if case.has_mle else 5000  # NUTS mixes slowly over the perceptron's kinks
    fast, slow = case.make().fit(data), case.make(engine="nuts", draws=draws).fit(data)
    assert fast.engine_ != "nuts"
    assert slow.engine_ == "nuts"
    assert_same_posterior(fast, slow)


@each(GROUP_CASES)
def test_group_effects_agree_with_nuts(case):
    *quick, slow = (case.make(engine=e).fit(case.data(400)) for e in ("auto", "latent", "nuts"))
    assert slow.engine_ == "nuts"
    for fast in quick:
        assert fast.engine_ in ("metropolis", "latent")
        assert_same_draws(with_effects(fast), with_effects(slow))


@pytest.mark.parametrize(("name", "prior"), [("logistic", "jeffreys"), ("linear", "flat")])
def test_improper_presets_agree_with_nuts(name, prior):
    case = CASES[name]
    assert_same_posterior(
        *(case.make(prior=prior, engine=e).fit(case.data(60)) for e in ("auto", "nuts"))
    )


def test_unscaled_columns_and_awkward_names_do_no_harm():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((300, 5))
    y = rng.random(300) < 1 / (1 + np.exp(-X.sum(axis=1)))
    names, units = ["sigma", "chain", "draw", "剂量 a/b", "x"], np.array([1, 1e3, 1e4, 1e-3, 10])
    formula = "y ~ sigma + chain + draw + `剂量 a/b` + I(x/10)"
    plain, raw = (
        pd.DataFrame(values, columns=names).assign(y=y) for values in (X, X * units + 1e3 * units)
    )
    fit = bl.LogisticRegression(formula, engine="nuts", random_state=0).fit(raw)
    scaled = bl.LogisticRegression(formula, random_state=0).fit(plain)
    assert not fit.idata_["sample_stats"]["diverging"].any()
    gap = fit.coef_[0] * units - scaled.coef_[0]
    assert (np.abs(gap) < 0.1 * scaled.summary()["sd"].to_numpy()[1:]).all()


def test_refits_reuse_the_compiled_model(monkeypatch):
    import nutpie

    case, compiles, compile_model = CASES["logistic"], [], nutpie.compile_pymc_model
    monkeypatch.setattr(nuts, "_compiled", {})
    monkeypatch.setattr(
        nutpie, "compile_pymc_model", lambda m: compiles.append(m) or compile_model(m)
    )
    for seed in range(50):
        data = case.data(100 + seed, seed)
        prior = {"coef": P("Normal", mu=0, sigma=0.1 + seed / 50)}
        fit = case.make(engine="nuts", prior=prior).fit(data)
    assert len(compiles) == 1
    assert_same_posterior(fit, case.make(prior=prior).fit(data))


@pytest.mark.parametrize("engine", ["nuts", "metropolis", "hmc"])
def test_any_prior_matches_quadrature(binary, engine):
    prior = {"x": P("Gamma", alpha=2, beta=1), "Intercept": P("Uniform", lower=-3, upper=0.5)}
    fit = bl.LogisticRegression("y ~ x", prior=prior, engine=engine, random_state=0).fit(binary)
    a, b = np.meshgrid(np.linspace(-3, 0.5, 400), np.linspace(1e-3, 15, 600))
    eta = a[..., None] + b[..., None] * binary["x"].to_numpy()
    density = b * np.exp(-b + (binary["y"].to_numpy() * eta - np.logaddexp(0, eta)).sum(axis=-1))
    table = fit.summary()
    exact = [np.average(grid, weights=density) for grid in (a, b)]
    assert (abs(table["estimate"] - exact) < 4 * table["sd"] / np.sqrt(table["ess_bulk"])).all()


def test_hierarchical_prior_matches_quadrature():
    y = np.random.default_rng(0).standard_normal((12, 5))
    data = pd.DataFrame({"g": np.repeat(list("abcdefghijkl"), 5), "y": y.ravel()})
    prior = {"g": P("Normal", mu=0, sigma=P("HalfNormal", sigma=1)), "sigma": P("HalfNormal")}
    table = bl.LinearRegression("y ~ 0 + g", prior=prior, random_state=0).fit(data).summary()[:-1]
    spread, sigma = np.meshgrid(np.linspace(1e-3, 3, 600), np.linspace(0.3, 3, 600))
    means, between = y.mean(axis=1), spread**2 + sigma**2 / 5
    deviance = 48 * np.log(sigma**2) + 5 * y.var(axis=1).sum() / sigma**2
    deviance += 12 * np.log(between) + (means**2).sum() / between + spread**2 + sigma**2
    exact = means * np.average(spread**2 / between, weights=np.exp(-deviance / 2))
    assert (abs(table["estimate"] - exact) < 4.5 * table["sd"] / np.sqrt(table["ess_bulk"])).all()


def test_horseshoe_finds_five_signals_among_two_hundred():
    rng = np.random.default_rng(0)
    X, truth = rng.standard_normal((1100, 200)), np.r_[2, -2, 1.5, -1.5, 1, np.zeros(195)]
    y = X @ truth + rng.standard_normal(1100)
    prior = {"coef": P("Horseshoe", expected_nonzero=5)}
    with pytest.warns(bl.DataWarning, match="prior decides"):
        sparse, weak = (
            bl.LinearRegression(prior=each, random_state=0).fit(X[:100], y[:100])
            for each in (prior, "weak")
        )
    table = sparse.summary().iloc[1:-1]
    assert np.flatnonzero(table["lower"] * table["upper"] > 0).tolist() == [0, 1, 2, 3, 4]
    assert sparse.score(X[100:], y[100:]) > 0.85 > 0.6 > weak.score(X[100:], y[100:])


def test_one_seed_gives_the_same_draws_on_any_number_of_cores():
    from threadpoolctl import threadpool_limits

    case = CASES["logistic"]
    with threadpool_limits(2):
        both = case.make(engine="nuts").fit(case.data())
    with threadpool_limits(1):
        one = case.make(engine="nuts").fit(case.data())
    np.testing.assert_array_equal(both.coef_, one.coef_)


def test_a_home_folder_that_cannot_be_written(tmp_path):
    (tmp_path / "file").touch()
    script = "import bayeslin as bl; bl.LinearRegression(engine='nuts')"
    script += ".fit([[0], [1], [2]], [1, 3, 2])"
    settings = os.environ | {"HOME": str(tmp_path / "file" / "home"), "PYTENSOR_FLAGS": ""}
    child = subprocess.run(
        [sys.executable, "-c", script], env=settings, capture_output=True, text=True, check=False
    )
    last = child.stderr.splitlines()[-1]
    assert last.startswith("bayeslin.errors.LimitError")
    assert "PYTENSOR_FLAGS=base_compiledir=" in last
