"""A trial with repeated visits and dropouts, against nlme's gls when Rscript is on the path."""

import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import Result, python, timed

_VISITS = 6
_GLS = """
library(nlme)
rows <- read.csv("rows.csv")
cat(system.time(gls(y ~ base + arm * factor(visit), rows, corSymm(form = ~ visit | id),
                    varIdent(form = ~ 1 | visit)))[["elapsed"]])
"""


def trial(subjects: int) -> pd.DataFrame:
    rng, visits, sds = np.random.default_rng(0), np.arange(_VISITS), np.linspace(1, 2, _VISITS)
    covariance = 0.7 ** abs(visits[:, None] - visits) * np.outer(sds, sds)
    arm, base = rng.integers(0, 2, subjects), rng.standard_normal(subjects)
    y = 0.5 * base[:, None] + 0.1 * np.outer(arm, visits)
    y += rng.multivariate_normal(np.zeros(_VISITS), covariance, subjects)
    who, when = np.nonzero(visits < rng.geometric(0.07, subjects)[:, None])
    columns = {"id": who, "visit": when + 1, "arm": arm[who], "base": base[who]}
    return pd.DataFrame(columns | {"y": y[who, when]})


def seconds(subjects: int) -> float:
    import bayeslin as bl

    formula, rows = "y ~ base + arm * C(visit) + unstructured(visit | id)", trial(subjects)
    model = bl.LinearRegression(formula, random_state=0)
    return timed(lambda: model.fit(rows))[0]


def measure(shrink: int = 1) -> Iterator[Result]:
    if not shutil.which("Rscript"):
        print("The trial is skipped, since Rscript is not on the path.", file=sys.stderr)
        return
    subjects = max(500 // shrink, 100)
    with tempfile.TemporaryDirectory() as folder:
        trial(subjects).to_csv(Path(folder, "rows.csv"))
        Path(folder, "fit.R").write_text(_GLS)
        theirs = float(subprocess.check_output(["Rscript", "fit.R"], cwd=folder))
    ours = float(python("-c", f"from benchmarks.visits import *; print(seconds({subjects}))"))
    work = f"unstructured, {subjects} subjects x {_VISITS} visits, first fit"
    yield Result(work, "time", ours, theirs, "gls", "s", ours / theirs, 1, False)
