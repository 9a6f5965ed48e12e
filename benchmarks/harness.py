"""What the benchmarks share: a result, a stopwatch, and fresh processes."""

import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parent.parent


@dataclass(frozen=True)
class Result:
    work: str
    measure: str
    ours: float
    peer: float
    peer_name: str
    unit: str
    ratio: float
    target: float
    higher_is_better: bool
    note: str = ""

    @property
    def met(self) -> bool:
        return self.ratio >= self.target if self.higher_is_better else self.ratio <= self.target


def timed[T](work: Callable[[], T]) -> tuple[float, T]:
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def median_run[T](work: Callable[[], T], repeats: int) -> tuple[float, T]:
    """The run of median length, after one that warms the caches."""
    work()
    return sorted((timed(work) for _ in range(repeats)), key=lambda run: run[0])[repeats // 2]


def least_ess(posterior: Any) -> float:
    """Of the bulk, tail and sd ESS of every variable."""
    import arviz as az  # here, since it would add to the peak memory of other sections

    kinds = {"bulk": None, "tail": (0.05, 0.95), "sd": None}
    sizes = (az.ess(posterior, method=kind, prob=prob) for kind, prob in kinds.items())
    return min(float(v.min()) for size in sizes for v in size.data_vars.values())


def python(*arguments: str) -> str:
    """The output of a fresh interpreter."""
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return done.stdout


def peak_megabytes() -> float:
    """This process's own peak. `getrusage` would start from its parent's."""
    status = Path("/proc/self/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e6
