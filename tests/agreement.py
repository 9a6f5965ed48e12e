"""Comparing two sets of draws within their Monte Carlo error."""

import numpy as np
from arviz_stats.base import array_stats


def by_label(estimator):
    fit = estimator._fit
    return np.moveaxis(fit.posterior.by_chain(fit.model.tabulate(fit.params)), -1, 0)


def assert_same_draws(left, right, errors=4.5):
    """Each is (quantities, chain, draw). Means and both 10% quantiles must agree."""
    checks = [(np.mean, {"method": "mean"})] + [
        (lambda x, axis, p=p: np.quantile(x, p, axis=axis), {"method": "quantile", "prob": p})
        for p in (0.1, 0.9)
    ]
    for statistic, method in checks:
        gap = statistic(left, axis=(1, 2)) - statistic(right, axis=(1, 2))
        error = np.hypot(array_stats.mcse(left, **method), array_stats.mcse(right, **method))
        assert (np.abs(gap) <= errors * error).all(), (method, gap / error)


def assert_same_posterior(left, right):
    assert_same_draws(by_label(left), by_label(right))


def with_effects(estimator):
    """`by_label`, and then every group effect."""
    effects = estimator.idata_["posterior"]["group_effects"].to_numpy()
    by_effect = np.moveaxis(effects.reshape(*effects.shape[:2], -1), -1, 0)
    return np.vstack([by_label(estimator), by_effect])
