"""What the tests and the docstrings' examples share."""

import gc
import os

import numpy as np
import pandas as pd
import pytest
from threadpoolctl import threadpool_limits

import bayeslin as bl


def pytest_collection_finish():
    if int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", 1)) > 1:
        threadpool_limits(1)  # each core has a worker already, so more threads would only wait
    gc.freeze()  # or every full collection walks the imported libraries and all the tests again


@pytest.fixture(scope="session")
def example_names():
    points = pd.DataFrame({"x": [0, 1, 2, 3, 4], "y": [1, 3, 2, 5, 4]})
    trial = pd.DataFrame({"dose": [0, 0, 0, 0, 0, 1, 1, 1], "cured": [0, 0, 1, 0, 0, 1, 0, 1]})
    return {
        "bl": bl,
        "np": np,
        "pd": pd,
        "points": points,
        "trial": trial,
        "new": pd.DataFrame({"x": [10], "dose": [1]}),
        "line": bl.LinearRegression("y ~ x", method="map").fit(points),
        "odds": bl.LogisticRegression("cured ~ dose", method="map").fit(trial),
        "posterior": bl.LinearRegression("y ~ x", random_state=0).fit(points),
    }


@pytest.fixture(autouse=True)
def docstring_examples(request):
    if isinstance(request.node, pytest.DoctestItem):
        request.getfixturevalue("doctest_namespace").update(
            request.getfixturevalue("example_names")
        )
        request.getfixturevalue("monkeypatch").chdir(request.getfixturevalue("tmp_path"))
