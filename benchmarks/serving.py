"""A compact fit against the full one: speed, agreement and size."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

import bayeslin as bl
from benchmarks.data import simulate
from benchmarks.harness import Result, median_run
from benchmarks.large import in_time

_TRAINING_ROWS, _COLUMNS = 2000, 30


def measure(shrink: int = 1) -> Iterator[Result]:
    X, y = simulate("logistic", _TRAINING_ROWS + 100_000 // shrink, _COLUMNS)
    full = bl.LogisticRegression(random_state=0).fit(X[:_TRAINING_ROWS], y[:_TRAINING_ROWS])
    small, new = full.compact(), X[_TRAINING_ROWS:]
    slow, expected = median_run(partial(full.predict_proba, new), 3)
    fast, found = median_run(partial(small.predict_proba, new), 3)
    with tempfile.TemporaryDirectory() as folder:
        small.save(path := Path(folder, "fit.nc"))
        size = path.stat().st_size / 1000
    gap = float(np.abs(found - expected).max())
    work = f"Compact `predict_proba`, {len(new):,} x {_COLUMNS}"
    yield in_time(work, fast, "the full fit", slow, 1 / 20)
    yield Result("Its largest difference", "error", gap, 0.005, "limit", "", gap / 0.005, 1, False)
    yield Result("Its file", "size", size, 200, "limit", "kB", size / 200, 1, False)
