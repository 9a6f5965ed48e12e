"""The frozen stream has the right distributions, and numbers that never change."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from bayeslin.streams import stream

COUNT = 20_000


def test_its_numbers_are_those_that_numpy_has_frozen():
    ours, theirs = stream([3, 1]), np.random.RandomState(np.random.PCG64([3, 1]))
    for name, arguments in {"standard_normal": [5], "gamma": [2, 3, 5], "permutation": [9]}.items():
        assert_allclose(getattr(ours, name)(*arguments), getattr(theirs, name)(*arguments))
    assert stream(0).standard_normal() == pytest.approx(-1.3578535169650585)


def assert_moments(draws, mean, variance):
    np.testing.assert_array_less(
        abs(draws.mean(0) - mean), 4 * np.sqrt(variance / len(draws)) + 1e-9
    )
    assert_allclose(draws.var(0), variance, rtol=8 / np.sqrt(len(draws)))


def test_multinomials_broadcast():
    n, shares = np.array([10, 40]), np.array([[0.2, 0.5, 0.3, 0], [0, 0.1, 0.6, 0.3]])
    draws = stream(0).multinomial(n, shares, (COUNT, 2))
    assert (draws.sum(axis=2) == n).all()
    assert_moments(draws, n[:, None] * shares, n[:, None] * shares * (1 - shares))


def test_hypergeometric_draws():
    rng, colours = stream(0), np.array([30, 0, 5, 100, 12])
    draws = np.array([rng.multivariate_hypergeometric(colours, 40) for _ in range(1500)])
    truth = stats.multivariate_hypergeom(colours, 40)
    assert_moments(draws, truth.mean(), truth.var())


def test_counts_of_any_size():
    rates = np.array([3, 1e12])
    assert_moments(stream(0).poisson(rates, (COUNT, 2)), rates, rates)


@pytest.mark.parametrize("population", [5 * COUNT, 10**12])
def test_a_choice_from_a_large_population_is_uniform_and_has_no_repeats(population):
    chosen = stream(0).choice(population, COUNT, replace=False)
    assert len(set(chosen)) == COUNT
    assert stats.kstest(chosen[:1000] / population, "uniform").pvalue > 0.001
