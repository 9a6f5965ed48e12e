"""The convergence checks read every parameter, and every kind of effective sample size."""

import numpy as np
import pandas as pd
import pytest
from arviz_stats.base import array_stats
from numpy.testing import assert_allclose
from scipy.signal import lfilter

import bayeslin as bl
from bayeslin.analysis.summary import effective_sizes
from bayeslin.engines.sample import checks
from bayeslin.engines.sample.mixing import quick_diagnostics, worst_diagnostics
from tests.agreement import by_label
from tests.models import CASES

LEVELS = 2000


def autoregressive(rng, ess, count):
    """(4,000 draws, count): four stationary chains with this true bulk ESS."""
    rho = (4000 - ess) / (4000 + ess)
    noise = rng.standard_normal((count, 4, 1000))
    noise[..., 1:] *= np.sqrt(1 - rho**2)
    return lfilter([1], [1, -rho], noise).reshape(count, -1).T


@pytest.fixture(scope="module")
def judge():
    """The failed checks of a mixed model's chains, given its group effects."""
    rng = np.random.default_rng(0)
    group = np.repeat(np.arange(LEVELS), 2)
    data = {"g": group, "y": rng.standard_normal(LEVELS)[group] + rng.standard_normal(2 * LEVELS)}
    fit = bl.LinearRegression("y ~ (1 | g)", method="map").fit(pd.DataFrame(data))._fit
    params = {name: 1 + rng.random((4000, *v.shape[1:])) for name, v in fit.params.items()}
    return lambda effects: (
        checks.judge(fit.model, params | {"group_effects": effects}, (4, 1000)).failures
    )


@pytest.fixture(scope="module")
def healthy():
    return autoregressive(np.random.default_rng(1), 900, LEVELS)


def test_the_worst_of_thousands_of_healthy_effects_is_no_alarm(judge, healthy):
    r_hat, _, _ = quick_diagnostics(healthy[:, :300].T.reshape(-1, 4, 1000))
    assert r_hat.max() > 1.01
    assert judge(healthy) == []


@pytest.mark.parametrize("fault", ["slow", "shifted", "narrow", "infinite"])
def test_one_bad_effect_among_thousands_is_named(judge, healthy, fault):
    effects, first_chain = healthy.copy(), np.arange(4000) < 1000
    effects[:, 1234] = {
        "slow": autoregressive(np.random.default_rng(2), 60, 1)[:, 0],
        "shifted": healthy[:, 1234] + 0.7 * first_chain,
        "narrow": healthy[:, 1234] * np.where(first_chain, 0.3, 1),
        "infinite": np.r_[np.inf, healthy[1:, 1234]],
    }[fault]
    assert ("not finite" if fault == "infinite" else "1|g[1234]") in judge(effects)[0]


def test_the_least_ess_is_that_of_arvizs_three():
    fit = CASES["logistic"].make(engine="metropolis").fit(CASES["logistic"].data(1000))
    table = by_label(fit)
    bulk, sd = (array_stats.ess(table, method=method) for method in ("bulk", "sd"))
    tail = array_stats.ess(table, method="tail", prob=(0.05, 0.95))
    least = np.min([bulk, tail, sd], axis=0)
    assert least.min() > 2500
    assert_allclose(worst_diagnostics(table)[1], least, rtol=1e-3)
    assert_allclose(effective_sizes(fit._fit), least, rtol=1e-3)
    assert f"is {effective_sizes(fit._fit).min():,.0f}." in " ".join(str(fit).split())


def test_the_ess_is_arvizs_however_long_the_chains_remember():
    rng = np.random.default_rng(0)
    draws = np.hstack([autoregressive(rng, ess, 3) for ess in (30, 300, 3000, 9000)])
    table = draws.T.reshape(-1, 4, 1000)
    assert_allclose(quick_diagnostics(table)[1], array_stats.ess(table), rtol=1e-3)
    assert_allclose(
        worst_diagnostics(table)[1][-3:], array_stats.ess(table[-3:], method="sd"), 1e-3
    )


def test_draws_that_mix_in_all_but_their_size_fail():
    fit = CASES["logistic"].make(method="map").fit(CASES["logistic"].data())._fit
    rng = np.random.default_rng(0)
    params = {name: rng.standard_normal((4000, *v.shape[1:])) for name, v in fit.params.items()}
    # Each value is followed by its mirror image, and each pair comes six times.
    params["intercept"] = np.outer(rng.standard_normal(334), [1, -1] * 6).ravel()[:4000]
    assert quick_diagnostics(params["intercept"].reshape(1, 4, 1000))[1:].min() > 400
    assert "effective sample size" in checks.judge(fit.model, params, (4, 1000)).failures[-1]
