"""A mixed MLE says when predicting at the effects' modes matters."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import bayeslin as bl
from bayeslin.errors import recording


def test_the_warned_gap_is_that_of_quadrature():
    rng = np.random.default_rng(0)
    g = np.repeat(np.arange(600), 3)
    y = rng.random(1800) < expit(1.5 * rng.normal(size=600)[g] - 1.5)
    fit = bl.LogisticRegression("y ~ (1 | g)", method="map", random_state=0)
    with pytest.warns(bl.ConvergenceWarning, match="Laplace"):
        fit.fit(pd.DataFrame({"g": g, "y": y}))
    with pytest.warns(bl.BayeslinWarning, match="at the modes") as said:
        found = fit.means(groups="own").iloc[0]
    (intercept, sd), (z, weight) = fit.summary()["estimate"], np.polynomial.hermite_e.hermegauss(60)
    p, events = expit(intercept + sd * z), np.bincount(g, y)[:, None]
    law = weight * p**events * (1 - p) ** (3 - events)
    gap = (np.mean(law @ p / law.sum(axis=1)) - found.estimate) / found.sd
    told = float(re.search(r"about ([\d.]+) of", str(said[0].message))[1])
    assert told == pytest.approx(gap, rel=0.25)


def test_well_determined_counts_raise_no_alarm():
    """Here normal draws of the effects would overshoot, since the true law is skewed."""
    rng = np.random.default_rng(0)
    g = np.repeat(np.arange(500), 3)
    rows = pd.DataFrame({"g": g, "y": rng.poisson(np.exp(2 + rng.normal(size=500)[g]))})
    fit = bl.GeneralizedLinearModel("y ~ (1 | g)", family="poisson", method="map").fit(rows)
    with recording() as said:
        found = fit.means(groups="own").iloc[0]
    assert not said
    assert abs(found.estimate - rows.y.mean()) < 0.5 * found.sd
