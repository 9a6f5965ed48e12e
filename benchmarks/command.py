"""The command line as a whole process, and its reading of a file."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import pandas as pd

import bayeslin as bl
from benchmarks.data import framed, simulate
from benchmarks.harness import Result, median_run, python

BAMBI_SCRIPT = """
import sys
import arviz as az, bambi as bmb, pandas as pd
model = bmb.Model(sys.argv[2], pd.read_csv(sys.argv[1]), family="bernoulli")
trace = model.fit(tune=400, chains=4, cores=2, inference_method="nutpie", progressbar=False)
print(az.summary(trace))
"""


def compare(
    work: str, ours: list[str], name: str, theirs: list[str], target: float, repeats: int
) -> Result:
    mine, peer = (median_run(partial(python, *command), repeats)[0] for command in (ours, theirs))
    return Result(work, "time", mine, peer, name, "s", mine / peer, target, False)


def reading(rows: int) -> Result:
    _, table = framed(*simulate("logistic", rows, 10))
    with tempfile.TemporaryDirectory() as folder:
        table.round(6).to_csv(path := Path(folder, "rows.csv"), index=False)
        mine, peer = (
            median_run(partial(read, path), 5)[0] for read in (bl.read_table, pd.read_csv)
        )
    work, note = f"`read_table`, a CSV of {rows:,} x 10", "within one process"
    return Result(work, "time", mine, peer, "`pandas.read_csv`", "s", mine / peer, 1.5, False, note)


def measure(shrink: int = 1) -> Iterator[Result]:
    formula, table = framed(*simulate("logistic", 1000, 10))
    with tempfile.TemporaryDirectory() as folder:
        table.to_csv(path := str(Path(folder, "rows.csv")), index=False)
        ours, theirs = ["-m", "bayeslin", "fit", path, formula], ["-c", BAMBI_SCRIPT, path, formula]
        yield compare(
            "`bayeslin fit`, logistic, 1,000 x 10", ours, "a Bambi script", theirs, 0.25, 3
        )
    ours, theirs = ["-m", "bayeslin", "--help"], ["-c", "import typer"]
    yield compare("`bayeslin --help`", ours, "`import typer`", theirs, 2, 15)
    yield reading(200_000 // shrink)
