"""Prediction's time against fitting's, the time of one row, and a compact fit's size."""

import tempfile
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

import bayeslin as bl
from benchmarks.data import framed, simulate
from benchmarks.harness import Result, median_run, timed
from benchmarks.large import in_time

_ROWS, _TRAINING_ROWS, _COLUMNS = 100_000, 2000, 30
_DOCUMENTS_TIMED = 1000  # their intervals take draws, and minutes for all the rows

type Case = tuple[Any, Any, Any]  # the estimator, X and y


def logistic(rows: int) -> Case:
    return bl.LogisticRegression(random_state=0), *simulate("logistic", rows, 20)


def negative_binomial(rows: int) -> Case:
    rng, X = np.random.default_rng(1), simulate("linear", rows, 10)[0]
    y = rng.negative_binomial(2, 2 / (2 + np.exp(1 + X @ rng.normal(0, 0.2, 10))))
    return bl.GeneralizedLinearModel(family="negative-binomial", random_state=0), X, y


def mixed(rows: int) -> Case:
    rng, (formula, table) = np.random.default_rng(1), framed(*simulate("linear", rows, 5))
    table["g"] = rng.integers(rows // 100, size=rows)
    table["y"] += rng.normal(size=rows // 100)[table["g"]]
    return bl.LinearRegression(f"{formula} + (1 | g)", method="map"), table, None


def discriminant(rows: int) -> Case:
    rng = np.random.default_rng(0)
    y = rng.integers(50, size=rows)
    X = rng.normal(size=(rows, 50)) + rng.normal(0, 0.4, (50, 50))[y]
    return bl.GaussianDiscriminant(random_state=0), X, y


def text(rows: int) -> Case:
    """Documents of 60 words, whose frequencies follow Zipf's law with a twist for each class."""
    rng, vocabulary = np.random.default_rng(0), 20_000
    y, words = rng.integers(20, size=rows), np.empty((rows, 60), int)
    for k in range(20):
        rates = rng.lognormal(0, 0.4, vocabulary) / np.arange(1, vocabulary + 1)
        words[y == k] = rng.choice(vocabulary, ((y == k).sum(), 60), p=rates / rates.sum())
    cells = np.ones(words.size), (np.arange(rows).repeat(60), words.ravel())
    X = sparse.csr_array(cells, (rows, vocabulary))
    return bl.NaiveBayes(distribution="multinomial", random_state=0), X, y


CASES: dict[str, Callable[[int], Case]] = {
    "Logistic, 20 columns": logistic,
    "Negative binomial, 10 columns": negative_binomial,
    "Mixed MLE, 100 rows a group": mixed,
    "Discriminant, 50 classes and columns": discriminant,
    "Naive Bayes, 20 classes, 20,000 words": text,
}


def _predictor(model: Any) -> Callable[[Any], Any]:
    return getattr(model, "predict_proba", model.predict)


def _one_row(work: str, model: Any, row: Any, limit: float) -> Result:
    taken = 1000 * median_run(partial(_predictor(model), row), 201)[0]
    return Result(work, "time", taken, limit, "limit", "ms", taken / limit, 1, False)


def against_fitting(name: str, rows: int, repeats: int = 3) -> Iterator[Result]:
    """Each prediction is the first of its kind from a fresh fit, and so pays for any set-up."""
    model, X, y = CASES[name](rows)
    some = min(_DOCUMENTS_TIMED, rows) if sparse.issparse(X) else rows
    few, _, _ = small = CASES[name](5000)
    few.fit(*small[1:]).predict_interval(small[1][:20])  # for the imports
    times = [
        [
            timed(partial(model.fit, X, y))[0],
            timed(partial(_predictor(model), X))[0],
            timed(partial(model.predict_interval, X[:some]))[0] * rows / some,
        ]
        for _ in range(repeats)
    ]
    fitting, predicting, intervals = np.median(times, axis=0).tolist()
    note = f"scaled up from {some:,} rows" * (some < rows)
    yield in_time(f"{name}: predictions", predicting, "the fit", fitting, 1)
    yield in_time("Its intervals", intervals, "the fit", fitting, 3, note)
    if y is None:
        row = {column: X[column].iloc[0].item() for column in X}
        yield _one_row("One row, from a dict", model, row, 2)
    else:
        yield _one_row("One row, from an array", model, X[:1], 1)


def measure_against_fitting(shrink: int = 1) -> Iterator[Result]:
    warnings.simplefilter("ignore", bl.BayeslinWarning)
    for name in CASES:
        yield from against_fitting(name, _ROWS // shrink)
    formula, table = framed(*simulate("logistic", _TRAINING_ROWS, 8))
    table["tree"] = np.resize(["ash", "elm", "oak"], len(table))
    model = bl.LogisticRegression(f"{formula} + tree", random_state=0).fit(table)
    yield _one_row("Logistic, 8 numbers and a factor: a dict", model, table.iloc[0].to_dict(), 2)


def measure(shrink: int = 1) -> Iterator[Result]:
    X, y = simulate("logistic", _TRAINING_ROWS + _ROWS // shrink, _COLUMNS)
    full = bl.LogisticRegression(random_state=0).fit(X[:_TRAINING_ROWS], y[:_TRAINING_ROWS])
    small, new, draws = full.compact(), X[_TRAINING_ROWS:], full.idata_.posterior
    slopes, intercepts = draws["coef"].to_numpy(), draws["intercept"].to_numpy()

    def over_draws() -> np.ndarray:
        blocks = np.array_split(new, len(new) // 32)
        etas = (block @ slopes.reshape(-1, _COLUMNS).T + intercepts.ravel() for block in blocks)
        return np.concatenate([(1 / (1 + np.exp(-eta))).mean(axis=1) for eta in etas])

    slow, expected = timed(over_draws)
    fast = median_run(partial(full.predict_proba, new), 3)[0]
    work = f"`predict_proba`, {len(new):,} x {_COLUMNS}"
    yield in_time(work, fast, "every draw, in NumPy", slow, 1 / 4)
    for work, model, limit in ("Its", full, 0.0005), ("After `compact()`, its", small, 0.005):
        gap = float(np.abs(model.predict_proba(new)[:, 1] - expected).max())
        work = f"{work} largest difference"
        yield Result(work, "error", gap, limit, "limit", "", gap / limit, 1, False)
    with tempfile.TemporaryDirectory() as folder:
        small.save(path := Path(folder, "fit.nc"))
        size = path.stat().st_size / 1000
    yield Result("The compact file", "size", size, 200, "limit", "kB", size / 200, 1, False)
