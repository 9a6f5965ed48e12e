"""Newton's method with a backtracking line search, for a batch of independent problems.

The caller says how to evaluate its log densities and how to solve for a step. Arrays have one row
for each problem. A step's gain is gradient·move, which is its squared length in standard errors.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

_MOST_HALVINGS = 64
_CRAWL = 24  # halvings after which a step must raise the value, or only rounding let it pass
_NEAR = 0.01  # below this gain, rounding can hide a step's effect on the value
_SETTLED = 1e-5  # below this, gains that have stopped shrinking are rounding
_PATIENCE = 4  # iterations in which they must halve


@dataclass(frozen=True)
class Evaluation:
    value: np.ndarray
    gradient: np.ndarray | None = None  # if it is at hand, and the function is smooth
    kept: Any = None  # for the solver


@dataclass(frozen=True)
class Step:
    move: np.ndarray
    gain: np.ndarray
    kept: Any = None  # for the caller, such as the Hessian's factor
    length: float = 1.0  # the share of the move to try first


@dataclass(frozen=True)
class Maximum:
    points: np.ndarray
    here: Evaluation
    step: Step  # the last one solved for. A problem that converged has not taken it
    converged: np.ndarray
    stuck: np.ndarray  # where no step was found that raises the value


def maximise(
    points: np.ndarray,
    evaluate: Callable[[np.ndarray], Evaluation],
    solve: Callable[[np.ndarray, Evaluation], Step],
    tolerance: float,
    max_iterations: int,
    *,
    value: Callable[[np.ndarray], np.ndarray] | None = None,
    resolution: float = 0.0,
) -> Maximum:
    """Step until each gain is under `tolerance` plus `resolution` times the value, or is rounding.

    `value` gives an evaluation's value alone, if that is cheaper.
    """
    here, gains = evaluate(points), [np.full(len(points), np.inf)] * _PATIENCE
    converged = stuck = np.zeros(len(points), dtype=bool)
    for _ in range(max_iterations):
        step = solve(points, here)
        gains.append(gain := step.gain)
        stalled = (gains[-1 - _PATIENCE] / 2 < gain) & (gain < _SETTLED)
        converged = converged | stalled | (gain <= tolerance + resolution * np.abs(here.value))
        stuck = stuck | ~np.isfinite(gain)
        if (moving := ~(converged | stuck)).any():
            points, here, failed = _line_search(points, here, step, moving, evaluate, value)
            converged, stuck = converged | (failed & (gain < _SETTLED)), stuck | failed
        if not (moving & ~stuck).any():
            break
    return Maximum(points, here, step, converged, stuck & ~converged)


def _line_search(
    points: np.ndarray,
    here: Evaluation,
    step: Step,
    moving: np.ndarray,
    evaluate: Callable[[np.ndarray], Evaluation],
    value: Callable[[np.ndarray], np.ndarray] | None,
) -> tuple[np.ndarray, Evaluation, np.ndarray]:
    """Halve each step until it meets Armijo's condition. The last result marks those that fail."""
    move, lengths = np.where(moving[:, None], step.move, 0), np.full(len(points), step.length)
    floor = here.value - 1e-11 * (1 + np.abs(here.value))  # what rounding can take
    for halvings in range(_MOST_HALVINGS):
        moved, least = points + lengths[:, None] * move, floor + 1e-4 * lengths * step.gain
        # The first step is usually taken. After it, the value alone is the cheaper test.
        if not (halvings and value and (too_long := moving & ~(value(moved) >= least)).any()):
            there = evaluate(moved)
            if there.gradient is not None:
                # The slope keeps more digits, and shows that the step came close to the top.
                levelled = np.abs(np.vecdot(there.gradient, move)) < step.gain / 2
                least -= _NEAR * (levelled & (step.gain < _NEAR))
            too_long = moving & ~(np.isfinite(there.value) & (there.value >= least))
            if not too_long.any():
                is_tiny = lengths < step.length / 2**_CRAWL
                return moved, there, is_tiny & (there.value <= here.value)
        lengths[too_long] /= 2
    moved[too_long] = points[too_long]
    return moved, evaluate(moved), too_long
