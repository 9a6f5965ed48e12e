"""Exact draws for sparse linear models, against the latent sampler and the dense exact fit."""

import numpy as np
import pytest
from scipy import sparse

import bayeslin as bl
from tests.agreement import assert_same_posterior

pytestmark = pytest.mark.filterwarnings("ignore:.*the default prior is 'adaptive'")


def words(rows=40, columns=210):
    rng = np.random.default_rng(0)
    X = sparse.random_array((rows, columns), density=0.1, rng=rng).toarray()
    X[:, 0] = 2000 + rng.standard_normal(rows)
    return sparse.csr_array(X), 3 * X[:, :40].sum(axis=1) - 6000 + rng.standard_normal(rows)


@pytest.mark.parametrize(
    "options",
    [
        {"draws": 4000},  # the latent sampler mixes slowly where sigma is near zero
        {"fit_intercept": False, "weight_kind": "precision"},
        # Narrow enough that many draws are rejected.
        {
            "prior": {
                "coef": bl.Prior("Adaptive"),
                "Intercept at the means": bl.Prior("Normal", mu=4.3, sigma=0.7),
                "sigma": bl.Prior("LogNormal", mu=0.3, sigma=0.2),  # keeps it from zero
            }
        },
    ],
    ids=["default", "no intercept", "narrow intercept"],
)
@pytest.mark.slow
def test_exact_draws_agree_with_the_latent_sampler(options):
    X, y = words()
    X = X if options.get("fit_intercept", True) else X[:, 1:]
    exact, latent = (
        bl.LinearRegression(engine=engine, random_state=0, **options).fit(
            X, y, sample_weight=1 + (np.arange(40) % 8 == 0)
        )
        for engine in ("auto", "latent")
    )
    assert exact.engine_ == "exact"
    assert_same_posterior(exact, latent)


@pytest.mark.slow
def test_a_prior_that_rejection_cannot_meet_goes_to_the_latent_sampler():
    tight = bl.Prior("Normal", mu=5, sigma=0.01)
    prior = {"coef": bl.Prior("Adaptive"), "Intercept at the means": tight}
    fit = bl.LinearRegression(prior=prior, random_state=0).fit(*words())
    assert fit.engine_ == "latent"
    assert "too narrow" in fit.engine_reason_


@pytest.mark.filterwarnings("ignore::bayeslin.BayeslinWarning")
def test_it_reaches_the_analyses_and_saving(tmp_path):
    X, y = words()
    fit = bl.LinearRegression(draws=200, random_state=0).fit(X, y)
    assert np.isfinite(fit.loo().elpd)
    assert str(fit.diagnose())
    fit.save(tmp_path / "fit.nc")
    assert bl.load(tmp_path / "fit.nc").predict_interval(X).equals(fit.predict_interval(X))
