"""Small data sets, and likelihoods built without an estimator."""

from functools import partial

import numpy as np
import pandas as pd

from bayeslin.data.design import Design
from bayeslin.data.moments import merge_statistics
from bayeslin.data.schema import Recipe
from bayeslin.data.survey import learn
from bayeslin.generative.fisher import FisherSpecification
from bayeslin.generative.gaussian import GaussianSpecification
from bayeslin.generative.naive_bayes import NaiveBayesSpecification

COUNTS = dict.fromkeys(["n1", "n2", "n3"], "multinomial") | {"events": "poisson"}


def blobs(rows=90, columns=3, classes=3, seed=0):
    """Correlated columns in very different units, in classes of unequal size."""
    rng = np.random.default_rng(seed)
    shares = np.arange(2, classes + 2)
    y = rng.choice(classes, rows, p=shares / shares.sum())
    mixing = np.eye(columns) + 0.4 * rng.normal(size=(columns, columns))
    values = rng.normal(size=(rows, columns)) @ mixing + rng.normal(size=(classes, columns))[y]
    values = (values + 2) * 10.0 ** (np.arange(columns) % 3 - 1)
    return pd.DataFrame(values, columns=[f"x{j}" for j in range(columns)]), y


def mixed(rows=90, seed=0):
    """Two columns or more for each distribution of naive Bayes."""
    X, y = blobs(rows, 2, seed=seed)
    rng = np.random.default_rng(seed + 1)
    X["b1"], X["b2"] = (rng.random((2, rows)) < 0.3 + 0.2 * y).astype(float)
    X["tree"] = rng.choice(["ash", "elm", "oak"], rows)
    X["soil"] = np.where(rng.random(rows) < 0.7 - 0.2 * y, "clay", "sand")
    X[["n1", "n2", "n3"]] = rng.poisson(0.5 + np.eye(3)[y]).astype(float)
    X["events"] = rng.poisson(1.5 + y).astype(float)
    return X, y


KINDS = {
    "shared": (GaussianSpecification, blobs),
    "class": (partial(GaussianSpecification, covariance="class"), blobs),
    "fisher": (FisherSpecification, blobs),
    "naive": (partial(NaiveBayesSpecification, distribution=COUNTS), mixed),
}


def build(kind, prior="weak", data=None, weights=None, **options):
    """A likelihood with its statistics, and its rows."""
    make, sample = KINDS[kind]
    X, y = data or sample()
    coded = kind == "naive"
    recipe = Recipe(None, "class", generative=True, coded=coded, sparse=coded)
    encoding, training = learn(recipe, X, y, weights)
    specification = make(encoding, prior, **options)
    statistics = training.design.reduce(specification.summarise, merge_statistics)
    return specification.build(statistics), training.design


def with_holes(rows, cells):
    X = rows.X.copy()
    for row, column in cells:
        X[row, column] = np.nan
    return Design(X)
