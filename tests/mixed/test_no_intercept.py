"""Mixed posteriors whose columns nothing centres."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayeslin as bl
from bayeslin.protocols import difference_gradient
from bayeslin.regression.mixed import MixedRegression
from tests.test_declarations import jacobian_of


@pytest.fixture(scope="module")
def visits():
    rng = np.random.default_rng(0)
    site, t = np.arange(120) % 10, rng.integers(-3, 3, 120)
    y = rng.normal(size=10)[site] - 0.2 * t**2 + rng.normal(size=120)
    return pd.DataFrame({"site": site, "year": 2018 + t, "g": rng.choice(["a", "b"], 120), "y": y})


def fitted(columns, data):
    return bl.LinearRegression(f"y ~ {columns} + (1 | site)", random_state=0).fit(data)


def test_orthonormal_columns_keep_the_prior(visits):
    fit = fitted("0 + g + year", visits)._fit
    mixed = MixedRegression(fit.model, fit.rows, jacobian=False)
    values = mixed.fixed[0].values
    assert_allclose(values.T @ values / 120, np.eye(3), atol=1e-9)

    thetas = np.tile(mixed.start, (5, 1))
    thetas[:, :3] += np.random.default_rng(0).standard_normal((5, 3))
    reported = fit.model.main.log_prior(mixed.constrain(thetas))
    assert np.ptp(mixed.log_prior(thetas) - reported) < 1e-7
    slopes = difference_gradient(mixed.log_prior, thetas, 0)[:, :3]
    assert_allclose(mixed.prior_slope(thetas), slopes, atol=1e-5)
    curvature = jacobian_of(mixed.prior_slope, thetas[0], 1e-2)[:3]
    assert_allclose(mixed.prior_precision(thetas[0]), -curvature, atol=1e-7)


@pytest.mark.filterwarnings("ignore::bayeslin.BayeslinWarning")
@pytest.mark.parametrize("years", ["year + I(year**2)", "year + I(2 * year)"])
def test_raw_years_give_the_predictions_of_a_model_with_an_intercept(visits, years):
    without, within = (
        fitted(f"{start} g + {years}", visits).predict_draws(visits[:8], kind="mean")
        for start in ("0 +", "")
    )
    over = "chain", "draw"
    # Four Monte Carlo errors of a difference, at 1,500 effective draws each.
    assert (abs(without.mean(over) - within.mean(over)) < 0.15 * within.std(over)).all()
    assert_allclose(without.std(over), within.std(over), rtol=0.11)
