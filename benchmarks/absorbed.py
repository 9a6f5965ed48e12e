"""A clustered posterior with absorbed firms and years, against pyfixest's point estimate."""

import json
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.harness import Result, peak_megabytes, python, timed

FIRMS, YEARS = 50_000, 20
FORMULA = "y ~ x + z | firm + year"
MOST_MB = 2000


def panel(firms: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    firm, year = np.divmod(rng.permutation(firms * YEARS), YEARS)
    level = rng.normal(size=firms)[firm] + rng.normal(size=YEARS)[year]
    x, z, noise = rng.normal(size=(3, len(firm)))
    columns = {"firm": firm, "year": 2000 + year, "x": x + level, "z": z}
    return pd.DataFrame(columns | {"y": 0.5 * columns["x"] + level + noise})


def _fits(library: str, firms: int) -> dict[str, Any]:
    """In a fresh process."""
    table = panel(firms)
    if library == "pyfixest":
        import pyfixest

        def slope() -> float:
            return float(pyfixest.feols(FORMULA, table, vcov="iid").coef()["x"])
    else:
        import bayeslin as bl

        model = bl.LinearRegression(FORMULA, errors="cluster(firm)", random_state=0)

        def slope() -> float:
            return float(model.fit(table).coef_[0])

    (first, found), *later = (timed(slope) for _ in range(6))
    median = float(np.median([seconds for seconds, _ in later]))
    return {"first fit": first, "later fits": median, "slope": found, "peak": peak_megabytes()}


def measure(shrink: int = 1) -> Iterator[Result]:
    firms = FIRMS // shrink
    ours, theirs = (
        json.loads(python("-m", "benchmarks.absorbed", library, str(firms)))
        for library in ("bayeslin", "pyfixest")
    )
    work = f"{firms * YEARS:,} rows"
    note = f"slopes {ours['slope']:.4f} and {theirs['slope']:.4f}"
    for which in "first fit", "later fits":
        own, peer = ours[which], theirs[which]
        yield Result(
            f"{work}, {which}", "time", own, peer, "pyfixest", "s", own / peer, 1, False, note
        )
    peak, note = ours["peak"], f"pyfixest {theirs['peak']:,.0f} MB"
    yield Result(work, "memory", peak, MOST_MB, "2 GB", "MB", peak / MOST_MB, 1, False, note)


if __name__ == "__main__":
    print(json.dumps(_fits(sys.argv[1], int(sys.argv[2]))))
