"""The forms that large arrays take, against SciPy's."""

import numpy as np
import pytest
import scipy

from bayeslin.families import find_family, rising, special
from bayeslin.families.censored import Censored

DISPERSIONS = np.geomspace(1e-4, 20, 24)[:, None]
COUNTS = np.r_[-1, 0:60, 150, 199, 200, 5000]
CASES = {
    "gaussian": (np.linspace(-40, 40, 65), {"sigma": DISPERSIONS**0.1}),
    "student-t": (
        np.sinh(np.linspace(-5, 5, 65)),
        {"nu": 1 / DISPERSIONS, "sigma": np.ones((24, 1))},
    ),
    "gamma": (np.r_[0, np.geomspace(1e-4, 200, 64)], {"dispersion": DISPERSIONS}),
    "beta": (np.linspace(0, 1, 65), {"dispersion": DISPERSIONS}),
    "poisson": (COUNTS, {}),
    "negative-binomial": (COUNTS, {"dispersion": DISPERSIONS}),
}


def test_log_gamma_and_its_derivatives():
    x = np.geomspace(1e-25, 1e25, 5000)
    np.testing.assert_allclose(special.log_gamma(x), scipy.special.gammaln(x), 1e-14, 1e-13)
    np.testing.assert_allclose(special.digamma(x), scipy.special.digamma(x), 1e-14, 1e-13)
    np.testing.assert_allclose(special.trigamma(x), scipy.special.polygamma(1, x), 1e-13)


def test_short_rising_factorials():
    count, size = np.arange(16.0), np.geomspace(1e-6, 100, 1600).reshape(100, 16)
    ratio = scipy.special.poch(size, count) / size**count
    np.testing.assert_allclose(rising.log_rising(count, size), np.log(ratio), 1e-11, 1e-11)
    slope = size * (scipy.special.digamma(size + count) - scipy.special.digamma(size)) - count
    np.testing.assert_allclose(rising.rising_slope(count, size), slope, 1e-11, 1e-11)


@pytest.mark.parametrize("above", [True, False])
@pytest.mark.parametrize("name", CASES)
def test_tails_keep_their_digits_at_every_shape(name, above):
    (y, given), family = CASES[name], find_family(name, None)()
    eta = np.random.default_rng(0).normal(0.5, 2, (len(DISPERSIONS), len(y)))
    frozen = family.distribution(eta, given)
    found = np.exp(family.log_tail(y, eta, given, above))
    np.testing.assert_allclose(found, frozen.sf(y) if above else frozen.cdf(y), 1e-8, 1e-250)


def test_an_interval_keeps_its_digits_in_either_tail():
    lower = np.linspace(-30, 30, 61)
    given = {"lower": lower, "upper": lower + 1, "sigma": np.ones((2, 1))}
    family, eta = Censored(find_family("gaussian", None)()), np.outer([0, 9], np.ones(61))
    normal = scipy.stats.truncnorm(lower - eta, lower + 1 - eta)
    exact = scipy.stats.norm.logpdf(lower + 0.5 - eta) - normal.logpdf(lower + 0.5 - eta)
    np.testing.assert_allclose(family.log_density(lower, eta, given), exact, 1e-10)
    np.testing.assert_allclose(family.slope(lower, eta, given), normal.mean(), 1e-8, 1e-10)
