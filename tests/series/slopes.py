"""The gradients of a model whose noise is correlated, against differences of its density."""

import numpy as np
from numpy.testing import assert_allclose

from bayeslin.protocols import difference_gradient
from bayeslin.regression.mixed import MixedRegression


def assert_gradients(fit):
    """Of the optimiser's target, and of the sampler's."""
    for jacobian in False, True:
        target = MixedRegression(fit._fit.model, fit._fit.rows, jacobian=jacobian).target()
        thetas = np.random.default_rng(0).normal(target.start, 0.5, (3, len(target.start)))
        expected = difference_gradient(target.log_density, thetas, 0, together=True)
        assert_allclose(target.gradient(thetas), expected, rtol=1e-6, atol=1e-6)
