"""Slopes whose shared sd has a bounded prior, with few rows to a slope."""

import numpy as np
from numpy.testing import assert_allclose
from scipy.special import log_expit, softmax

import bayeslin as bl


def test_an_sd_against_its_bound_is_the_prior_weighted_by_the_likelihood():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((8, 5))
    y = X[:, 0] > 0
    prior = {"coef": bl.Prior("Normal", mu=0, sigma=bl.Prior("Uniform", lower=0, upper=3))}
    model = bl.LogisticRegression(prior=prior, fit_intercept=False, engine="latent", random_state=0)
    fit = model.fit(X, y)._fit
    assert not fit.posterior.failed_checks

    slopes = rng.standard_normal((200_000, 5)) * rng.uniform(0, 3, (200_000, 1))
    weights = softmax(log_expit((2 * y - 1) * (slopes @ X.T)).sum(axis=1))
    assert 1 / (weights @ weights) > 8000
    mean = weights @ slopes
    sd = np.sqrt(weights @ (slopes - mean) ** 2)
    # Four Monte Carlo errors, at the least ESS that a fit may have.
    assert np.abs((fit.params["coef"].mean(axis=0) - mean) / sd).max() < 4 / np.sqrt(400)
    assert_allclose(fit.params["coef"].std(axis=0), sd, rtol=4 / np.sqrt(400))
