"""One model's default posterior against its independent answer."""

from __future__ import annotations

import signal
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

import bayeslin as bl
from sweep.answers import KINDS, NoAnswer, answer, pose
from sweep.models import Model

MOST_GAP = 0.5  # in standard errors
LEAST_SD = 0.75  # of the standard error
ROWS_EACH = 10  # for each coefficient
CPU_SECONDS = 60  # for one fit, which leaves time to compile NUTS


@dataclass
class Verdict:
    """`outcome` is "sound", "skewed" (sound at a second look), "off", "failed" or "no answer"."""

    kind: str
    shape: str
    table: str
    formula: str
    rows_each: float
    outcome: str = "sound"
    reason: str = ""
    gap: float = np.nan
    sd_ratio: float = np.nan
    engine: str = ""
    seconds: float = np.nan
    warnings: list[str] = field(default_factory=list)


class OutOfTime(BaseException):
    """Not an `Exception`, which the code that it interrupts might catch."""


@contextmanager
def _time_limit(seconds: float) -> Iterator[None]:
    def stop(*_: object) -> None:
        raise OutOfTime(f"over {seconds:g} s of CPU")

    signal.signal(signal.SIGPROF, stop)
    signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def _informative_rows(model: Model, rows: pd.DataFrame) -> int:
    """Rows, events, amounts above zero, or the rarer side of the most even cut between classes."""
    problem = pose(model, rows, np.zeros(0))
    if problem.event is not None:
        return int(problem.event.sum())
    if model.kind.startswith("hurdle-"):
        return int((problem.y > 0).sum())
    if KINDS[model.kind].has_classes:
        below = np.bincount(problem.y.astype(int)).cumsum()
        return int(np.minimum(below, len(rows) - below).max())
    return len(rows)


def _gaps(estimates: pd.DataFrame, target: pd.DataFrame, peer: pd.DataFrame) -> pd.Series:
    apart = estimates.loc[peer.index, "estimate"] - target.loc[peer.index, "estimate"]
    return (apart.abs() / peer["sd"]).fillna(np.inf)


def _gaps_without_skew(
    model: Model, rows: pd.DataFrame, posterior: pd.DataFrame, peer: pd.DataFrame
) -> pd.Series:
    """Skew parts a correct mean from the MLE, so compare a mean with a mean, or a mode with a mode.

    With groups the modes come first, since a flat prior on their sd is far from neutral.
    """
    make = KINDS[model.kind].estimator

    def of_modes() -> pd.Series:
        with _time_limit(CPU_SECONDS):
            mode = make(model.formula, method="map", prior="weak").fit(rows)
        return _gaps(mode.summary(), peer, peer)

    with warnings.catch_warnings(action="ignore"):
        if model.group and (gaps := of_modes()).max() <= MOST_GAP:
            return gaps
        with suppress(bl.BayeslinError, OutOfTime), _time_limit(CPU_SECONDS / 6):
            flat = make(model.formula, prior="flat", random_state=1).fit(rows)
            return _gaps(posterior, flat.summary(), peer)
        return gaps if model.group else of_modes()


def _posterior(model: Model, rows: pd.DataFrame, verdict: Verdict) -> pd.DataFrame:
    with warnings.catch_warnings(record=True) as caught, _time_limit(CPU_SECONDS):
        warnings.simplefilter("always")
        start = time.process_time()
        fit = KINDS[model.kind].estimator(model.formula, random_state=0, progress=False).fit(rows)
        verdict.engine, verdict.seconds = fit.engine_, time.process_time() - start
        summary = fit.summary()
    verdict.warnings = [f"{each.category.__name__}: {each.message}" for each in caught]
    return summary


def _closer_look(
    model: Model, rows: pd.DataFrame, posterior: pd.DataFrame, peer: pd.DataFrame
) -> pd.DataFrame:
    """The same posterior from more draws, if its sds fall short by only Monte Carlo error."""
    found = posterior.loc[peer.index]
    shortfalls = 1 - found["sd"] / peer["sd"] / LEAST_SD
    errors = found["ess_bulk"] ** -0.5 if "ess_bulk" in found else 0
    if not ((shortfalls > 0).any() and (shortfalls < 3 * errors).all()):
        return posterior
    make = KINDS[model.kind].estimator
    with warnings.catch_warnings(action="ignore"), _time_limit(4 * CPU_SECONDS):
        return make(model.formula, draws=8000, random_state=0, progress=False).fit(rows).summary()


def judge(model: Model) -> Verdict:
    rows = model.rows()
    design = model.design(rows)
    rows_each = _informative_rows(model, rows) / design.shape[1]
    verdict = Verdict(model.kind, model.shape, model.table, model.formula, rows_each)
    try:
        peer = answer(model, rows, design)
    except NoAnswer as why:
        verdict.outcome, verdict.reason = "no answer", str(why)
        return verdict
    try:
        posterior = _closer_look(model, rows, _posterior(model, rows, verdict), peer)
    except (Exception, OutOfTime) as error:
        verdict.outcome, verdict.reason = "failed", f"{type(error).__name__}: {error}"
        return verdict

    gaps = _gaps(posterior, peer, peer)
    ratios = (posterior.loc[peer.index, "sd"] / peer["sd"]).fillna(0)
    if gaps.max() > MOST_GAP and ratios.min() >= LEAST_SD:
        try:
            gaps, verdict.outcome = _gaps_without_skew(model, rows, posterior, peer), "skewed"
        except (bl.BayeslinError, OutOfTime) as error:
            verdict.reason = f" (no second look: {type(error).__name__})"
    verdict.gap, verdict.sd_ratio = gaps.max(), ratios.min()
    if verdict.gap > MOST_GAP or verdict.sd_ratio < LEAST_SD:
        worst = gaps.idxmax() if verdict.gap > MOST_GAP else ratios.idxmin()
        verdict.outcome, verdict.reason = "off", worst + verdict.reason
    return verdict
