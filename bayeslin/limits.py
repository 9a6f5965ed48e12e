"""Limits that turn a runaway job into a prompt refusal."""

import os
import sys
from pathlib import Path

from bayeslin.errors import LimitError

FORMULA_CHARACTERS = 100_000
FORMULA_TERMS = 5_000
FACTOR_LEVELS = 2_000
CLASSES = 500
CROSSED_FACTORS = 6  # categorical factors in one term; coding them takes about 4**n steps
FORMULA_DEPTH = 150  # nested operations in one expression
FORMULA_COLUMNS = 100_000
BASIS_DEGREE = 20  # of a polynomial or a spline
BASIS_SIZE = 100  # a spline's columns or knots
SCALES = 250  # sds and correlations of a model's terms; the work grows with their cube
LARGEST_VALUE = 1e150  # beyond this, squares overflow
NESTED_PRIORS = 30  # priors among the arguments of one prior, at any depth
TABLE_DIGITS = 100
EFFECT_GROUPS = 50  # values of the column that effects are averaged within


def container_limits(root: Path = Path("/")) -> list[int]:
    """In bytes, of this process's control groups on Linux and of their ancestors."""
    membership = root / "proc/self/cgroup"
    found = []
    for line in membership.read_text().splitlines() if membership.exists() else ():
        _, controllers, path = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        # Version 1 names its controllers. A container may mount its own group as the top one.
        name = "memory.limit_in_bytes" if controllers else "memory.max"
        group = Path(path.lstrip("/"))
        for folder in (group, *group.parents):
            file = root / "sys/fs/cgroup" / controllers / folder / name
            if os.access(file, os.R_OK) and (text := file.read_text().strip()).isdecimal():
                found.append(int(text))
    return found


def memory_budget() -> int:
    """The bytes that one step may plan for: most of the machine or container, or of a cap."""
    import psutil

    budget = min([psutil.virtual_memory().total, *container_limits()])
    if sys.platform != "win32":
        import resource

        usage = psutil.Process(os.getpid()).memory_info()
        for kind, used in (
            (resource.RLIMIT_AS, usage.vms),
            (resource.RLIMIT_DATA, getattr(usage, "data", usage.rss)),
        ):
            cap = resource.getrlimit(kind)[0]
            if cap != resource.RLIM_INFINITY:
                budget = min(budget, cap - used)
    return int(0.8 * budget)


def require_memory(cells: float, what: str, remedy: str) -> None:
    """Refuse before allocating `cells` float64 numbers that will not fit."""
    needed = 8 * cells
    if needed > 2**26 and needed > (budget := memory_budget()):
        raise LimitError(
            f"{what} would need about {needed / 1e9:,.1f} GB of memory, and "
            f"{budget / 1e9:,.1f} GB is available. {remedy}"
        )


def require_curvature(predictors: int, rows: int) -> None:
    """Each row has a second derivative for every pair of linear predictors."""
    require_memory(
        3 * predictors**2 * rows,
        f"The curvature of {predictors:,} linear predictors in {rows:,} rows",
        "Merge the rare classes, or use GaussianDiscriminant or NaiveBayes."
        if predictors > 3
        else "Use fewer rows.",
    )


def require_scales(count: int) -> None:
    if count > SCALES:
        raise LimitError(
            f"The model has {count:,} sds, correlations and other scales to learn, which is past "
            f"the limit of {SCALES}. If f is a factor, (f | g) has one for each pair of its "
            "levels: write (1 | g) + (1 | g:f), which has two."
        )
