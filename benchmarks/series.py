"""Posteriors with ar1(), against SARIMAX's estimate, and glmmTMB's when Rscript is on the path."""

import json
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from benchmarks.harness import Result, peak_megabytes, python, timed

LENGTHS = {"gaussian": 10_000, "poisson": 1_000}
_GLMMTMB = """
suppressMessages(library(glmmTMB))
data <- transform(read.csv("data.csv"), t = factor(t), g = 1)
cat(system.time(glmmTMB(y ~ x + ar1(t + 0 | g), data, family = poisson))[["elapsed"]])
"""


def series(family: str, length: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    x, steps = rng.standard_normal((2, length))
    eta = 1.5 + 0.3 * x + lfilter([0.3], [1, -0.8], steps)
    y = eta if family == "gaussian" else rng.poisson(np.exp(eta))
    return pd.DataFrame({"t": np.arange(length), "x": x, "y": y})


def _fits(library: str, family: str, length: int) -> dict[str, Any]:
    """In a fresh process."""
    table = series(family, length)
    if library == "statsmodels":
        from statsmodels.tsa.statespace.sarimax import SARIMAX

        def fit() -> object:
            X = table[["x"]].assign(constant=1.0)
            return SARIMAX(table["y"], X, order=(1, 0, 0)).fit(disp=False)
    else:
        import bayeslin as bl

        def fit() -> object:
            model = bl.GeneralizedLinearModel("y ~ x + ar1(t)", family=family, random_state=0)
            return model.fit(table)

    before = peak_megabytes()
    first, later = (timed(fit)[0] for _ in range(2))
    return {"first fit": first, "second fit": later, "memory": peak_megabytes() - before}


def _in_process(library: str, family: str, length: int) -> dict[str, Any]:
    return json.loads(python("-m", "benchmarks.series", library, family, str(length)))


def _glmmtmb(length: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        series("poisson", length).to_csv(Path(folder) / "data.csv")
        (Path(folder) / "fit.R").write_text(_GLMMTMB)
        return float(subprocess.check_output(["Rscript", "fit.R"], cwd=folder))


def measure(shrink: int = 1) -> Iterator[Result]:
    for family, whole in LENGTHS.items():
        length = whole // shrink
        work, ours = f"{family}, {length:,} times", _in_process("bayeslin", family, length)
        peers = []
        if family == "gaussian":
            theirs = _in_process("statsmodels", family, length)
            peers = [(which, "SARIMAX", theirs[which], 3) for which in ("first fit", "second fit")]
        elif shutil.which("Rscript"):
            peers = [("first fit", "glmmTMB", _glmmtmb(length), 10)]
        else:
            print("glmmTMB is skipped, since Rscript is not on the path.", file=sys.stderr)
        for which, name, peer, most in peers:
            own = ours[which]
            yield Result(f"{work}, {which}", "time", own, peer, name, "s", own / peer, most, False)
        double = _in_process("bayeslin", family, 2 * length)
        for which, unit in ("second fit", "s"), ("memory", "MB"):
            long, short = double[which], ours[which]
            title = f"{family}, {2 * length:,} times, {which}"
            yield Result(title, which, long, short, "half as long", unit, long / short, 2.5, False)


if __name__ == "__main__":
    print(json.dumps(_fits(sys.argv[1], sys.argv[2], int(sys.argv[3]))))
