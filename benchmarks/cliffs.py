"""The first fit of many everyday models, and the first questions put to each.

`python -m benchmarks.cliffs gamma groups` runs those whose description has every one of the words.
`--seeds 3 17` picks them by number, and `--hard` runs the named models.
"""

import argparse
import gc
import importlib
import multiprocessing
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from pathlib import Path

import numpy as np

import bayeslin as bl
from bayeslin.estimators.fitted import fit_of
from benchmarks.combinations import COUNT, HARD, Combination, combination
from benchmarks.harness import Result, python

CAP = 6.0  # seconds for each step
STEPS = ("fit", "summary", "effects", "loo", "predict")
_LIMIT, _USUAL, _LISTED = 3.0, 1.0, 8
_IMPORT = """
import time, bayeslin.estimators.regression
start = time.perf_counter()
import arviz_stats
print(time.perf_counter() - start)
"""
_POLR = """
data <- transform(read.csv("data.csv"), y = ordered(y))
invisible(loadNamespace("MASS"))
cat(system.time(MASS::polr(as.formula(commandArgs(TRUE)), data, Hess = TRUE))[["elapsed"]])
"""


@dataclass
class Run:
    case: Combination
    seconds: dict[str, float] = field(default_factory=dict)  # of the steps that were not refused
    notes: dict[str, str] = field(default_factory=dict)
    converged: bool = False

    def __str__(self) -> str:
        times = (f"{self.seconds[s]:7.2f}" if s in self.seconds else " " * 7 for s in STEPS)
        notes = "; ".join(f"{step}: {note}" for step, note in self.notes.items())
        return f"{self.case.seed:4} {' '.join(times)}  {self.case} [{notes}]"


def _steps(run: Run, steps: tuple[str, ...], cap: float, cpu: bool, pipe: Connection) -> None:
    """In a child, which the timer's signal ends. So each step is first reported as stopped."""
    warnings.simplefilter("ignore")
    clock = time.process_time if cpu else time.perf_counter
    case, table, model = run.case, run.case.table(), run.case.estimator()
    scale = "link" if case.family == "matched" else "formula"
    work = {
        "fit": lambda: model.fit(table, sample_weight="w" if case.weights else None),
        "summary": model.summary,
        "effects": lambda: model.effects("x0"),
        "loo": model.loo,
        "predict": lambda: model.predict(table, scale=scale),
    }
    for step in steps:
        run.seconds[step], run.notes[step] = cap, "stopped"
        pipe.send(run)
        signal.setitimer(signal.ITIMER_PROF if cpu else signal.ITIMER_REAL, cap)
        start = clock()
        try:
            work[step]()
        except Exception as error:
            is_refusal = isinstance(error, bl.BayeslinError) and not isinstance(
                error, bl.ConvergenceError
            )
            run.notes[step] = f"{'refused' if is_refusal else 'failed'}, {str(error)[:90]}"
            if is_refusal:
                del run.seconds[step]
            if step == "fit":
                break
        else:
            run.seconds[step] = clock() - start
            del run.notes[step]
        if step == "fit":
            posterior = fit_of(model).posterior
            run.converged = not (posterior.failed_checks or posterior.stopped_short)
            run.notes[step] = posterior.engine + ", not converged" * (not run.converged)
    pipe.send(run)


def first_run(
    case: Combination, steps: tuple[str, ...] = STEPS, cap: float = CAP, cpu: bool = False
) -> Run:
    """In a fork of this process, which has imported the libraries but has fitted nothing."""
    for module in "bayeslin.estimators.regression", "arviz_stats":  # the latter for loo's result
        importlib.import_module(module)
    gc.freeze()  # or the child's first collection would copy every page
    context, run = multiprocessing.get_context("fork"), Run(case)
    ours, theirs = context.Pipe(duplex=False)
    child = context.Process(target=_steps, args=(run, steps, cap, cpu, theirs))
    child.start()
    theirs.close()
    try:
        while True:
            run = ours.recv()
    except EOFError:
        child.join()
    if child.exitcode not in (0, -signal.SIGALRM, -signal.SIGPROF):
        raise RuntimeError(f"The process for {case} ended with code {child.exitcode}.")
    return run


def _polr(case: Combination) -> float:
    with tempfile.TemporaryDirectory() as folder:
        case.table().to_csv(Path(folder) / "data.csv")
        (Path(folder) / "fit.R").write_text(_POLR)
        return float(subprocess.check_output(["Rscript", "fit.R", case.formula], cwd=folder))


def _against(work: str, seconds: float, goal: float, note: str = "") -> Result:
    return Result(work, "time", seconds, goal, "goal", "s", seconds / goal, 1, False, note)


def totals(runs: list[Run]) -> Iterator[Result]:
    runs = [run for run in runs if "fit" in run.seconds]
    count, passed = len(runs), sum(run.converged for run in runs)
    stopped = sum(run.notes["fit"] == "stopped" for run in runs)
    note = f"{passed} converged, {stopped} were stopped and {count - passed - stopped} failed"
    share = count / max(passed, 1)
    yield Result("fits", "count", count, passed, "converged", "fits", share, 1, False, note)
    for step in STEPS:
        if timed := [run for run in runs if step in run.seconds]:
            times = np.array([run.seconds[step] for run in timed])
            note = (
                f"median {np.median(times):.2g} s; of {len(times)}, {sum(times > _USUAL)} took "
                f"over {_USUAL:g} s and {sum(times > _LIMIT)} over {_LIMIT:g} s"
            )
            yield _against(f"`{step}`, nine in ten", float(np.quantile(times, 0.9)), _USUAL, note)
            for at in np.argsort(-times, kind="stable")[: _LISTED if step == "fit" else 1]:
                work, note = f"`{step}`: {timed[at].case}", timed[at].notes.get(step, "")
                yield _against(work, float(times[at]), _LIMIT, note)


def measure(shrink: int = 1) -> Iterator[Result]:
    yield _against(
        "importing `arviz_stats`, for the first `loo`", float(python("-c", _IMPORT)), _LIMIT
    )
    yield from totals([first_run(combination(seed)) for seed in range(COUNT // shrink)])
    if not shutil.which("Rscript"):
        print("polr is skipped, since Rscript is not on the path.", file=sys.stderr)
    for work, case in HARD.items():
        run = first_run(case, ("fit",), 2 * CAP)
        ours, note = run.seconds["fit"], run.notes["fit"]
        work = f"{work}, {case.rows:,} rows"
        if case.family == "ordinal" and shutil.which("Rscript"):
            peer = _polr(case)
            most = max(3, _LIMIT / peer)
            yield Result(work, "time", ours, peer, "polr", "s", ours / peer, most, False, note)
        else:
            yield _against(work, ours, _LIMIT, note)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--seeds", type=int, nargs="+", default=range(COUNT))
    parser.add_argument("--hard", action="store_true", help="the named models, not the seeded")
    parser.add_argument("--steps", nargs="*", choices=STEPS[1:], default=STEPS[1:])
    parser.add_argument("--cap", type=float, default=CAP, help="seconds for each step")
    parser.add_argument("--cpu", action="store_true", help="count CPU time, on a busy machine")
    asked, done = parser.parse_args(), []
    print("seed", *(f"{step:>7}" for step in STEPS))
    for each in HARD.values() if asked.hard else map(combination, asked.seeds):
        if all(word in str(each) for word in asked.words):
            done.append(first_run(each, ("fit", *asked.steps), asked.cap, asked.cpu))
            print(done[-1], flush=True)
    for result in totals(done):
        print(f"{result.work}: {result.ours:.3g} {result.unit}. {result.note}")
