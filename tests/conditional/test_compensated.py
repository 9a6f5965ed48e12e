from fractions import Fraction
from functools import reduce

import numpy as np
import pytest
from numpy.testing import assert_allclose

import bayeslin as bl
from bayeslin.linalg.compensated import add_pairs, residual_products

exactly = np.vectorize(Fraction, otypes=[object])


def assert_all_ones(fit):
    """Plain doubles miss by up to 1e-6. Uncentring costs the intercept 1e-10 on any platform."""
    assert_allclose([fit.intercept_, *fit.coef_], 1, rtol=5e-10)


@pytest.mark.parametrize("blocks", [1, 7])
@pytest.mark.parametrize("unit", [1e-60, 1, 1e60])
def test_sums_that_cancel_beat_an_x87_long_double(blocks, unit):
    rng = np.random.default_rng(0)
    X = np.vander(rng.uniform(0, 20, 300), 6) * unit
    centre, offset, weights = X.mean(0) * 0.9, rng.normal(size=300), rng.uniform(0, 3, 300)
    y = X.sum(1) / unit + rng.normal(0, 1e4, 300)
    root = np.sqrt(weights)
    A = (X - centre) * root[:, None]
    coefficients = np.linalg.lstsq(A / A.std(0), (y - offset) * root)[0] / A.std(0)

    A = exactly(X) - exactly(centre)
    terms = A.T * (exactly(y) - exactly(offset) - A @ exactly(coefficients)) * exactly(weights)
    parts = [
        residual_products(X[rows], centre, coefficients, y[rows], offset[rows], weights[rows])
        for rows in np.array_split(np.arange(300), blocks)
    ]
    error = exactly(reduce(add_pairs, parts)).sum(0) - terms.sum(1)
    assert (abs(error) < 2.0**-64 * abs(terms).sum(1)).all()


@pytest.mark.parametrize("copies", [1, 600])
@pytest.mark.parametrize("noise", [1e3, 1e5])
def test_a_quintic_in_heavy_noise_keeps_its_digits_without_long_doubles(noise, copies, monkeypatch):
    """Wampler's design. Sixth differences are orthogonal to a quintic, so every answer is 1."""
    monkeypatch.setattr(np, "longdouble", np.float64)
    X = np.vander(np.arange(21.0), 6)[:, :-1]
    residuals = np.random.default_rng(0).integers(-9, 9, 15) @ np.diff(np.eye(21), 6, axis=0)
    y = 1 + X.sum(1) + noise * residuals
    fit = bl.LinearRegression(method="map").fit(np.tile(X, (copies, 1)), np.tile(y, copies))
    assert_all_ones(fit)


@pytest.mark.parametrize("name", ["wampler4", "wampler5"])
def test_nists_noisiest_quintics(reference, name, monkeypatch):
    monkeypatch.setattr(np, "longdouble", np.float64)
    data = bl.read_table(reference / "nist" / f"{name}.csv")
    fit = bl.LinearRegression(method="map").fit(np.vander(data["x"] * 1.0, 6)[:, :-1], data["y"])
    assert_all_ones(fit)
