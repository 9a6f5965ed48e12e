"""Small simulations with a known truth."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import expit

import bayeslin as bl
from bayeslin.data.design import NoRows

FORMULA = "y ~ a + b"


def predictors(rows, seed=0, correlation=0.0):
    rng = np.random.default_rng(seed)
    a, other = rng.standard_normal((2, rows))
    return pd.DataFrame({"a": a, "b": correlation * a + np.sqrt(1 - correlation**2) * other}), rng


def numbers(rows, seed=0, correlation=0.0):
    table, rng = predictors(rows, seed, correlation)
    return table.assign(y=table.a + table.b + rng.standard_normal(rows))


def events(rows, seed=0, correlation=0.0, intercept=0.0, slope=1.0):
    table, rng = predictors(rows, seed, correlation)
    return table.assign(y=1 * (rng.random(rows) < expit(intercept + slope * (table.a + table.b))))


def linear(table, formula=FORMULA, weights=None, **options):
    model = bl.LinearRegression(formula, random_state=0, **options)
    return model.fit(table, sample_weight=weights)


def logistic(table, formula=FORMULA, weights=None, **options):
    model = bl.LogisticRegression(formula, random_state=0, **options)
    return model.fit(table, sample_weight=weights)


def normal(mu, sigma):
    return bl.Prior("Normal", mu=mu, sigma=sigma)


def weighted_and_repeated(table, seed=0):
    table = table.assign(w=np.random.default_rng(seed).integers(1, 4, len(table)))
    return table, table.loc[table.index.repeat(table.w)].reset_index(drop=True)


def streamed(model):
    model._fit = replace(model._fit, rows=NoRows("they were streamed"), table=None, index=None)
    return model


def titles(sentences):
    return [sentence.split(":")[0].split(" (")[0] for sentence in sentences]
