"""Questions put to a fit, against the tools that analysts would otherwise put them to."""

from collections.abc import Iterator
from functools import partial

import arviz as az
import statsmodels.formula.api as smf

import bayeslin as bl
from benchmarks.data import framed, simulate
from benchmarks.harness import Result, timed
from benchmarks.large import in_time


def effects(rows: int) -> Result:
    formula, table = framed(*simulate("logistic", rows, 10))
    ours, _ = timed(
        partial(bl.LogisticRegression(formula, random_state=0).fit(table).effects, "x0")
    )
    theirs, _ = timed(smf.logit(formula, table).fit(disp=0).get_margeff)
    work = f"`effects`, logistic, {rows:,} x 10"
    return in_time(work, ours, "statsmodels", theirs, 1, "its delta method, for all ten columns")


def loo(rows: int) -> Result:
    formula, table = framed(*simulate("logistic", rows, 10))
    fit = bl.LogisticRegression(formula, random_state=0).fit(table)
    ours, _ = timed(fit.loo)
    draws = fit.extend_idata("log_likelihood")
    theirs, _ = timed(partial(az.loo, draws))
    work = f"`loo`, logistic, {rows:,} x 10"
    return in_time(work, ours, "ArviZ", theirs, 1, "given the log likelihood")


def measure(shrink: int = 1) -> Iterator[Result]:
    yield effects(1_000_000 // shrink)
    yield loo(10_000 // shrink)
