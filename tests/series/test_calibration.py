"""The posteriors of series: their ranks, their coverage, and NUTS on the declaration."""

import numpy as np
import pytest

import bayeslin as bl
from bayeslin.errors import recording
from tests.calibration import assert_uniform_ranks
from tests.series.simulate import autoregression, coverage, series

pytestmark = pytest.mark.calibration
PRIORS = {
    "Intercept": bl.Prior("Normal", mu=1, sigma=0.5),
    "coef": bl.Prior("Normal", mu=0, sigma=0.5),
    "sd": bl.Prior("Gamma", alpha=4, beta=6),
}


@pytest.mark.parametrize(("family", "runs"), [("gaussian", 300), ("poisson", 100)])
def test_the_truths_rank_is_uniform(family, runs):
    table, ranks = series(30).assign(x=lambda d: d.x - d.x.mean()), []
    for seed in range(runs):
        rng = np.random.default_rng(seed)
        truth = rng.normal(1, 0.5), rng.normal(0, 0.5), rng.gamma(4, 1 / 6), rng.uniform(-1, 1)
        eta = truth[0] + truth[1] * table["x"] + truth[2] * autoregression(rng, truth[3], 30)
        y = eta if family == "gaussian" else rng.poisson(np.exp(eta))
        model = bl.GeneralizedLinearModel(
            "y ~ x + ar1(t)", family=family, prior=PRIORS, random_state=seed
        )
        with recording(show=False):
            fit = model.fit(table.assign(y=y))._fit
        ranks.append((fit.model.tabulate(fit.params)[50::100][:39] < truth).sum(axis=0))
    assert_uniform_ranks(ranks, 39)


def test_intervals_cover_a_persistent_series():
    assert coverage(100, 0.9, "sample", 1000).between(0.92, 0.97).all()


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_nuts_finds_the_same_posterior(family):
    table = series(80, 0.5).assign(g=lambda d: d.t // 10)
    formula = "y ~ x + (1 | g) + ar1(t | g)" if family == "gaussian" else "count ~ x + ar1(t | g)"
    ours, nuts = (
        bl.GeneralizedLinearModel(formula, family=family, engine=engine, random_state=0)
        .fit(table)
        .summary()
        for engine in ("auto", "nuts")
    )
    errors = ours["sd"] * np.sqrt(1 / ours["ess_bulk"] + 1 / nuts["ess_bulk"])
    assert (abs(ours["estimate"] - nuts["estimate"]) < 4 * errors).all()
