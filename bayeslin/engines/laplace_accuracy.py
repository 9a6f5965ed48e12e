"""The warning for an estimate that Laplace's method has moved."""

from __future__ import annotations

import numpy as np

from bayeslin.engines.optimise.bounded import Bounded
from bayeslin.engines.problem import Problem
from bayeslin.engines.targets import complete
from bayeslin.mixed.laplace import LaplaceMarginal

_SHIFT = 0.3  # in standard errors
_STEP = 1e-3


def laplace_warnings(problem: Problem) -> tuple[str, ...]:
    """From one step of Newton's method on what quadrature adds to the approximation."""
    if problem.method == "sample" or problem.modes is None:
        return ()
    target, mode = problem.modes.target, problem.modes.best
    marginal = target.inner if isinstance(target, Bounded) else target
    if not isinstance(marginal, LaplaceMarginal):
        return ()
    # A scale at the edge of its range has no standard error to measure a shift by.
    columns = mode.root.T[np.linalg.norm(mode.root, axis=0) < 50]
    nudged = mode.theta + np.vstack([np.zeros_like(mode.theta), _STEP * columns])
    thetas = target.inner_thetas(nudged) if isinstance(target, Bounded) else nudged
    errors = marginal.in_batches(marginal.error, thetas)
    step = np.nan_to_num(errors[1:] - errors[0]) / _STEP @ columns
    if not (np.abs(step) > _SHIFT * mode.spread).any():
        return ()
    model = problem.model
    params = target.constrain(np.vstack([mode.theta + step, nudged]))
    better, estimate, *near = model.tabulate(complete(model, params, problem.rows, None))
    shifts = np.abs(better - estimate) / (np.linalg.norm(near - estimate, axis=0) / _STEP + 1e-300)
    at = int(shifts.argmax())
    return (
        "Use method='sample', which is exact. The group effects are integrated out by the Laplace "
        "approximation, which is poor here: a better integral would "
        f"{'raise' if better[at] > estimate[at] else 'lower'} the estimate of {model.labels[at]!r} "
        f"by roughly {shifts[at]:.1f} standard errors. That happens when each group holds little "
        "information, as with a few binary rows.",
    )
