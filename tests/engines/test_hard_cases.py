"""Posteriors on which fast samplers go wrong while R-hat and ESS look fine.

`engine="auto"` must match quadrature, or a long NUTS run, or else warn.
"""

from collections import Counter

import numpy as np
import pytest
from scipy import optimize, special

import bayeslin as bl
from bayeslin.errors import recording


def logistic_rows(rng, extra):
    x = rng.standard_normal(200)
    return np.r_[x, extra[0]], np.r_[rng.random(200) < special.expit(x), extra[1]]


def separated(rng):
    x = rng.normal(0, 100, 100)
    return x, x > 0


def rare_level(rng):
    y = np.r_[rng.permutation(np.arange(50_000) < 10_000), np.arange(100) < 1]
    return np.r_[np.zeros(50_000), np.ones(100)], y


def rare_events(rng):
    return rng.standard_normal(5000), np.arange(5000) < 3


def wide(rng):
    X = rng.standard_normal((30, 20))
    return X, rng.random(30) < special.expit(X[:, 0])


HARD = {
    "far row, well fitted": (lambda rng: logistic_rows(rng, (550, 1)), 2.5),
    "far row, misfitted": (lambda rng: logistic_rows(rng, (50, 0)), 2.5),
    "separated and unscaled": (separated, 2.5),
    "rare level": (rare_level, 25),
    "rare events": (rare_events, 2.5),
    "nearly as many columns as rows": (wide, 2.5),
}


def describe(values, weights=None):
    mean = np.average(values, weights=weights)
    sd = np.sqrt(np.average((values - mean) ** 2, weights=weights))
    return mean, sd, *np.quantile(values, [0.025, 0.975], weights=weights, method="inverted_cdf")


def by_quadrature(x, y, width):
    (x, y), counts = (part.T for part in np.unique(np.c_[x, y], axis=0, return_counts=True))

    def log_density(a, b):
        eta = np.add.outer(a, b * x)
        return special.log_expit((2 * y - 1) * eta) @ counts - (a**2 + b**2) / (2 * width**2)

    mode = optimize.minimize(lambda p: -log_density(*p), [0, 0], method="Nelder-Mead").x
    spans = np.add.outer(mode, [-7 * width, 7 * width])
    for points in (41, 41, 41, 41, 161):  # close in on where the mass is
        axes = [
            np.union1d(np.linspace(*span, points), at) for span, at in zip(spans, mode, strict=True)
        ]
        if points > 41:
            axes = [np.linspace(*span, points) for span in spans]
        density = np.column_stack([log_density(axes[0], b) for b in axes[1]])
        inside = np.nonzero(density > density.max() - 18)
        spans = [
            (axis[max(at.min() - 1, 0)], axis[min(at.max() + 1, len(axis) - 1)])
            for axis, at in zip(axes, inside, strict=True)
        ]
    mass = np.exp(density - density.max())
    return np.array([describe(axes[0], mass.sum(axis=1)), describe(axes[1], mass.sum(axis=0))])


def outcome(name, seed):
    make, width = HARD[name]
    x, y = make(np.random.default_rng(seed))
    X, normal = x.reshape(len(y), -1), bl.Prior("Normal", mu=0, sigma=width)
    model = bl.LogisticRegression(prior={"Intercept": normal, "coef": normal}, random_state=seed)
    with recording(show=False) as said:
        found, engine = model.fit(X, y).summary().iloc[:, :4].to_numpy(), model.engine_
    if narrow := model._fit.correction:  # it doubts the model, and would excuse wrong draws
        said = [each for each in said if each != narrow.warning]
    if X.shape[1] == 1:
        exact = by_quadrature(x, y, width)
    else:
        long = model.set_params(engine=bl.engines.NUTS(target_accept=0.9), draws=5000)
        exact = long.fit(X, y).summary().iloc[:, :4].to_numpy()
    # That a misfitted model needs robust errors says nothing of its sampler.
    said = [message for message in said if "errors='robust'" not in message]
    right = (np.abs(found - exact) / exact[:, [1]] < [0.2, 0.15, 0.5, 0.5]).all()
    return "warned" if said else "right" if right else "silently wrong", engine


@pytest.mark.parametrize("name", list(HARD)[:3])
def test_one_seed(name):
    assert outcome(name, 0)[0] == "right"


@pytest.mark.calibration
@pytest.mark.parametrize("name", HARD)
def test_twenty_seeds(name):
    verdicts, engines = zip(*(outcome(name, seed) for seed in range(20)), strict=True)
    print(name, dict(Counter(verdicts + engines)))
    assert "silently wrong" not in verdicts
    assert verdicts.count("warned") <= 2
