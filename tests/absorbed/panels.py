"""A small unbalanced panel with a response of each kind, and the models of it."""

import warnings

import numpy as np
import pandas as pd

import bayeslin as bl

FAMILIES = {"y": "gaussian", "count": "poisson", "event": "bernoulli"}


def panel(firms=12, years=5, rows=240, seed=0):
    rng = np.random.default_rng(seed)
    firm, year = rng.integers(firms, size=rows), rng.integers(years, size=rows)
    level = 0.4 * rng.normal(size=firms)[firm]
    table = pd.DataFrame({"firm": firm, "year": 2000 + year, "x": level + rng.normal(size=rows)})
    eta = 0.4 * table.x + level + 0.1 * year
    return table.assign(
        z=rng.normal(size=rows),
        y=eta + rng.normal(size=rows),
        count=rng.poisson(np.exp(eta)),
        event=1 * (eta > rng.logistic(size=rows)),
        weight=rng.integers(1, 4, size=rows),
        region=rng.integers(8, size=rows),
    )


def model(response, right, method="map", **options):
    options = {"family": FAMILIES[response], "method": method, "random_state": 0} | options
    return bl.GeneralizedLinearModel(f"{response} ~ {right}", **options)


def quietly(work, *arguments, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", bl.BayeslinWarning)
        return work(*arguments, **options)


def both(response, table, columns="x + z", factors=("firm", "year"), weights=None, **options):
    """With the factors absorbed, and as dummies."""
    dummies = " + ".join(f"C({name})" for name in factors)
    return [
        quietly(model(response, right, **options).fit, table, sample_weight=weights)
        for right in (f"{columns} | {' + '.join(factors)}", f"{columns} + {dummies}")
    ]
