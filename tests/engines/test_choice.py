"""What every sampler promises, and how `engine="auto"` chooses among them."""

import numpy as np
import pandas as pd
import pytest
from joblib import Parallel, delayed
from numpy.testing import assert_allclose
from scipy import special
from threadpoolctl import threadpool_info, threadpool_limits

import bayeslin as bl
from bayeslin import progress
from bayeslin.engines.optimise.mode import find_mode
from bayeslin.engines.sample.mixing import arviz_diagnostics, quick_diagnostics
from bayeslin.engines.targets import target_of
from bayeslin.parallel import single_threaded_blas
from tests.agreement import assert_same_posterior
from tests.models import CASES, WITH_EFFECTS, each

P = bl.Prior
LOGISTIC = CASES["logistic"]


@pytest.mark.parametrize(
    ("name", "rows", "engine", "reason"),
    [
        ("linear", 300, "exact", "closed form"),
        ("logistic", 300, "metropolis", "not subsampling"),
        ("logistic", 20_000, "subsampling", "not exact"),
        ("softmax", 25, "hmc", "not metropolis"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*The data say little")
def test_auto_chooses_and_says_why(name, rows, engine, reason):
    fit = CASES[name].make().fit(CASES[name].data(rows))
    assert fit.engine_ == engine
    assert reason in fit.engine_reason_


@pytest.mark.parametrize("engine", ["subsampling", "metropolis", "hmc", "auto"])
@pytest.mark.parametrize(("chains", "draws"), [(1, 700), (3, 1001), (20, 50)])
@pytest.mark.slow
def test_the_result_has_the_size_asked_for(engine, chains, draws):
    fit = LOGISTIC.make("y ~ u", engine=engine, chains=chains, draws=draws).fit(LOGISTIC.data(4000))
    assert fit.idata_["posterior"]["coef"].shape == (chains, draws, 1)
    assert fit.predict_draws(LOGISTIC.data(2), "mean").shape == (chains, draws, 2, 2)


def test_too_few_draws_warn():
    with pytest.warns(bl.ConvergenceWarning, match="40 draws"):
        LOGISTIC.make(draws=10).fit(LOGISTIC.data())


@pytest.mark.filterwarnings("ignore:.*The data say little")
def test_a_chosen_engine_that_mixes_badly_warns():
    data = pd.DataFrame({"x": np.r_[-3:0, 1:4], "y": [0, 0, 0, 1, 1, 1]})
    with pytest.warns(bl.ConvergenceWarning, match="engine='auto'.*tail may be missed"):
        bl.LogisticRegression(
            "y ~ x", engine=bl.engines.Metropolis(dof=500, adapt=False), random_state=0
        ).fit(data)
    wide = {"coef": P("Cauchy", alpha=0, beta=5)}
    with pytest.warns(bl.ConvergenceWarning, match="R-hat|effective sample size|diverged"):
        bl.LogisticRegression(
            "y ~ x", engine=bl.engines.HMC(adapt=False), prior=wide, random_state=0
        ).fit(data)


@pytest.mark.parametrize("prior", ["flat", "weak", {"coef": P("StudentT", nu=3, mu=0, sigma=0.05)}])
@pytest.mark.slow
def test_batched_engines_agree(prior):
    data = LOGISTIC.data(3000).assign(w=np.arange(3000) % 3 + 1)
    first, *others = (
        LOGISTIC.make(prior=prior, engine=engine, draws=3000).fit(data, sample_weight="w")
        for engine in ("metropolis", "subsampling", "hmc")
    )
    for other in others:
        assert_same_posterior(first, other)


def test_subsampling_bounds_hold_and_its_remainders_add_up():
    case = CASES["binomial-logit"]
    fit = case.make(case.formula + " + offset(u)", method="map", prior="weak")
    fit = fit.fit(case.data(), sample_weight=np.arange(300) % 3 + 1)._fit
    target = target_of(fit.model, fit.rows, jacobian=True)
    mode = find_mode(target)
    remainders = target.remainders(mode.theta, mode.root)
    for z in 3 * np.random.default_rng(0).standard_normal((20, len(mode.theta))):
        by_row = remainders.of_rows(np.arange(300), np.tile(z, (300, 1)))
        assert (np.abs(by_row) <= remainders.bounds * np.linalg.norm(z) ** 3).all()
        there, here = target.log_density(np.array([mode.theta + mode.root @ z, mode.theta]))
        departure = by_row.sum() + remainders.of_prior(z[None])[0]
        assert there - here == pytest.approx(departure - z @ z / 2, abs=1e-4)


def test_linear_exact_draws_agree_with_hmc_under_mixed_priors():
    case = CASES["linear"]
    prior = {
        "Intercept": P("Normal", mu=1, sigma=0.5),
        "u": P("Flat"),
        "sigma": P("HalfCauchy", beta=1),
    }
    assert_same_posterior(
        *(case.make(prior=prior, engine=e).fit(case.data(25)) for e in ("exact", "hmc"))
    )


def test_any_prior_on_sigma_keeps_the_draws_exact(line):
    prior = {"sigma": P("Uniform", lower=1, upper=2), "Intercept": P("Flat"), "coef": P("Flat")}
    fit = bl.LinearRegression("y ~ x", prior=prior, random_state=0).fit(line)
    sigma, row = np.linspace(1, 2, 10_001), fit.summary().loc["sigma"]
    assert fit.engine_ == "exact"
    mean = np.average(sigma, weights=sigma**-3 * np.exp(-3.6 / (2 * sigma**2)))
    assert row["estimate"] == pytest.approx(mean, abs=4 * row["sd"] / np.sqrt(4000))


@each()
@pytest.mark.slow
def test_one_seed_gives_the_same_draws_on_any_number_of_cores(case):
    data = case.data(300 if case is CASES["perceptron"] else 9000 if case is LOGISTIC else 1200)
    state = np.random.get_state()  # noqa: NPY002
    with threadpool_limits(2):
        both = case.make().fit(data)._fit.params
    with threadpool_limits(1):
        one = case.make().fit(data)._fit.params
    np.testing.assert_equal(dict(both), dict(one))
    np.testing.assert_equal(np.random.get_state(), state)  # noqa: NPY002


def test_threads_follow_the_limit_of_a_joblib_worker():
    def allowance():
        with single_threaded_blas() as threads:
            return threads, {
                pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"
            }

    from joblib import parallel_config

    with parallel_config("loky", inner_max_num_threads=1):
        assert Parallel(2)(delayed(allowance)() for _ in range(2)) == [(1, {1})] * 2
    before = threadpool_info()
    assert allowance()[1] == {1}
    assert threadpool_info() == before


def test_quick_diagnostics_are_arvizs():
    rng = np.random.default_rng(0)
    table = rng.standard_normal((5, 4, 1000))
    for draw in range(1, 1000):
        table[1, :, draw] += 0.9 * table[1, :, draw - 1]
        table[2, :, draw] -= 0.5 * table[2, :, draw - 1]
        table[3, :, draw] = np.where(rng.random(4) < 0.6, table[3, :, draw - 1], table[3, :, draw])
    table[4, 0] *= 1.5
    for ours, theirs in zip(quick_diagnostics(table), arviz_diagnostics(table), strict=True):
        assert_allclose(ours, theirs, rtol=1e-4)


# More rows say little more about a term's sd, or about the baseline at the end of follow-up.
# A truncated count's dispersion stays skewed too. For that and a spline hazard, Laplace warns.
@each(
    without=[
        *WITH_EFFECTS,
        "censored-spline-hazard",
        "spline-hazard-log",
        "hurdle-negative-binomial-log",
        "perceptron",
        "fisher",
        "gda-class",
        "student-t-identity",
    ],
    long=["naive-bayes", "gda-shared"],
)
def test_laplace_is_close_with_many_rows(case):
    data = case.data(1500)
    rough, exact = (
        case.make(method=m, draws=500).fit(data).summary() for m in ("laplace", "sample")
    )
    assert (abs(rough["estimate"] - exact["estimate"]) < 0.35 * exact["sd"]).all()
    assert_allclose(rough["sd"], exact["sd"], rtol=0.15)


@pytest.mark.filterwarnings("ignore:.*The data say little")
def test_laplace_warns_when_it_is_poor():
    data = pd.DataFrame({"x": np.r_[-3:0, 1:4], "y": [0, 0, 0, 1, 1, 1]})
    with pytest.warns(bl.ConvergenceWarning, match="Laplace approximation is poor"):
        bl.LogisticRegression("y ~ x", method="laplace", random_state=0).fit(data)


def test_map_under_any_pymc_prior(binary):
    prior = {"x": P("Gamma", alpha=3, beta=2), "Intercept": P("Flat")}
    fit = bl.LogisticRegression("y ~ x", method="map", prior=prior).fit(binary)
    slope = fit.coef_[0, 0]
    residual = binary["y"] - special.expit(fit.intercept_ + slope * binary["x"])
    assert_allclose([residual.sum(), residual @ binary["x"] + 2 / slope - 2], 0, atol=1e-7)
    with pytest.warns(bl.ConvergenceWarning, match="'x' is at the edge"):
        fit.set_params(prior={"x": P("HalfNormal")}).fit(binary.assign(y=1 - binary["y"]))
    assert fit.coef_[0, 0] == pytest.approx(0, abs=1e-9)


def test_progress_appears_only_for_long_work(capsys, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setattr(progress, "_PATIENCE_SECONDS", 600)
    LOGISTIC.make(progress=True, engine="hmc").fit(LOGISTIC.data())
    assert capsys.readouterr() == ("", "")
    monkeypatch.setattr(progress, "_PATIENCE_SECONDS", 0)
    LOGISTIC.make(progress="auto", engine="hmc").fit(LOGISTIC.data())
    assert capsys.readouterr() == ("", "")

    def stage_and_draw(description, stage=progress.stage):
        """A short stage could pass between two of the bar's own redraws."""
        stage(description)
        progress._bar.get().display.refresh()

    monkeypatch.setattr(progress, "stage", stage_and_draw)
    LOGISTIC.make(progress=True, engine="hmc").fit(LOGISTIC.data())
    out, err = capsys.readouterr()
    assert "Sampling" in err
    assert not out


def test_the_bar_runs_on_after_a_pass_over_the_rows():
    with progress.showing(True):
        task = progress._bar.get().task
        progress.stage("Reading")
        assert [task.percentage for _ in progress.track(range(2), 2)] == [0, 50]
        assert (task.total, task.finished) == (None, False)
        assert [task.description for _ in progress.track(range(2), None)][1] == "Reading, batch 1"
