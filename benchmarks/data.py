"""Simulated rows. Neighbouring predictors have correlation 0.7."""

import numpy as np
import pandas as pd
from scipy.special import expit


def simulate(kind: str, rows: int, columns: int, classes: int = 4) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    slopes = rng.normal(0, 1 / np.sqrt(columns), (columns, classes))
    X = rng.standard_normal((rows, columns))
    for column in range(1, columns):
        X[:, column] = 0.7 * X[:, column - 1] + np.sqrt(1 - 0.7**2) * X[:, column]
    if kind == "classes":
        return X, (X @ slopes + rng.gumbel(size=(rows, classes))).argmax(axis=1)
    eta = X @ slopes[:, 0]
    responses = {
        "linear": lambda: eta + rng.standard_normal(rows),
        "logistic": lambda: 1 * (rng.random(rows) < expit(eta)),
        "poisson": lambda: rng.poisson(np.exp(eta)),
    }
    return X, responses[kind]()


def framed(X: np.ndarray, y: np.ndarray) -> tuple[str, pd.DataFrame]:
    table = pd.DataFrame(X).add_prefix("x")
    return "y ~ " + " + ".join(table), table.assign(y=y)
