"""Wide classifiers under the default weak prior, against the first release."""

from collections.abc import Iterator
from functools import partial

import bayeslin as bl
from benchmarks.harness import Result, least_ess, now_and_released, timed
from benchmarks.large import in_time
from benchmarks.wide import CASES


def time_case(name: str, shrink: int) -> tuple[float, str, float]:
    """Seconds, the engine, and the least ESS."""
    X, y = CASES[name]()
    fit = bl.LogisticRegression(random_state=0).fit
    seconds, fitted = timed(partial(fit, X[::shrink], y[::shrink]))
    return seconds, fitted.engine_, least_ess(fitted.idata_["posterior"])


def measure(shrink: int = 1) -> Iterator[Result]:
    for name in ("digits", "lending_club"):
        ours, theirs = now_and_released(time_case, name, shrink)
        note = f"{ours[1]}, least ESS {ours[2]:,.0f} against {theirs[2]:,.0f}"
        yield in_time(f"Weak prior, {name}", ours[0], "the first release", theirs[0], 0.5, note)
