"""Newton's method with a line search."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy

from bayeslin import progress
from bayeslin.engines.optimise.proximal import proximal_step
from bayeslin.errors import ConvergenceError, Unsupported
from bayeslin.posterior import Point
from bayeslin.protocols import Expansion, Kinks, Target

TOLERANCE = 3e-7  # in standard errors
MAX_ITERATIONS = 200
MOST_PATH_CELLS = 2_000_000  # a longer path is not kept
_COLLAPSE = 22  # a scale that shrinks by e to this power is on its way to zero
# Squared steps, in standard errors.
_NEAR = 0.01  # below this, rounding can hide a step's gain in the value
_SETTLED = 1e-5  # below this, steps that have stopped shrinking are rounding
_PATIENCE = 4  # iterations in which they must halve
_LEVEL = 1e-4  # slope and curvature below which a transformed coordinate has reached its edge


class CollapseError(ConvergenceError):
    """The density grows without limit as a scale shrinks."""


@dataclass(frozen=True)
class Mode:
    theta: np.ndarray
    history: np.ndarray  # the loss at each iteration
    last_step: np.ndarray
    covariance_root: np.ndarray | None  # None if the Hessian was never formed
    path: np.ndarray | None = None  # θ at each iteration

    @property
    def height(self) -> float:
        return -float(self.history[-1])

    @property
    def root(self) -> np.ndarray:
        if self.covariance_root is None:
            raise Unsupported("the model is too wide for a Hessian")
        return self.covariance_root

    @property
    def spread(self) -> np.ndarray:
        """Each coordinate's standard error, or 0 if unknown."""
        root = self.covariance_root
        with np.errstate(over="ignore"):  # along a direction that no row informs
            return np.zeros(len(self.theta)) if root is None else np.linalg.norm(root, axis=1)

    @property
    def may_be_unbounded(self) -> bool:
        """Along a ray that never turns down, steps stay long while the curvature vanishes."""
        return bool((self.spread > 50).any() or (np.abs(self.last_step) > 1e-5).any())

    def is_reached(self, theta: np.ndarray, height: float, root: np.ndarray) -> bool:
        """Whether θ is no higher, and within a standard error by its own curvature and ours."""
        gaps = (np.linalg.solve(each, theta - self.theta) for each in (self.root, root))
        return height < self.height + 0.01 and all(gap @ gap < 1 for gap in gaps)


def find_mode(
    target: Target,
    tolerance: float = TOLERANCE,
    max_iterations: int = MAX_ITERATIONS,
    *,
    start: np.ndarray | None = None,
    known: Sequence[Mode] = (),
) -> Mode:
    """Stop when the next step is shorter than `tolerance` standard errors, or is only rounding.

    A climb that nears one of the `known` modes returns that one.
    """
    progress.stage("Finding the mode")
    theta, history, path = target.start if start is None else start, [], []
    gains = [np.inf] * _PATIENCE
    with np.errstate(all="ignore"):
        here = _expand(target, theta)
        if not _is_finite(here):
            raise ConvergenceError(
                "The log density is not finite where the optimiser starts. Check that the priors "
                "allow the values that the data suggest."
            )
        for _ in range(max_iterations):
            history.append(-here.value)
            path.append(theta)
            step, root = _direction(target, theta, here)
            for mode in known:
                if root is not None and mode.is_reached(theta + step, here.value, root):
                    return mode
            gain = float(here.gradient @ step) - _kink_change(target.kinks, theta, step)
            gains.append(gain)
            stalled = gains[-1 - _PATIENCE] / 2 < gain < _SETTLED
            done = stalled or gain < tolerance**2 + target.resolution * abs(here.value)
            if done or (better := _line_search(target, theta, here, step, gain)) is None:
                if not (done or gain < _SETTLED):
                    raise ConvergenceError(
                        "Newton's method found no step that improves the fit, short of the "
                        f"optimum. {target.why_no_convergence}"
                    )
                short = len(path) * len(theta) <= MOST_PATH_CELLS
                kept = np.array([*path[:-1], theta + step]) if short else None
                return Mode(theta + step, np.array(history), step, root, kept)
            theta, here = better
            scale_moves = (theta - target.start)[len(theta) - target.transformed_count :]
            if scale_moves.min(initial=0) < -_COLLAPSE:
                raise CollapseError(
                    "The density grows without limit as a scale shrinks to zero, because some rows "
                    "can be fitted exactly, so it has no mode. Use more rows or fewer columns."
                )
    raise ConvergenceError(
        f"Newton's method did not converge in {max_iterations} iterations; its next step was "
        f"{np.sqrt(abs(gain)):.2g} standard errors. {target.why_no_convergence}"
    )


def _expand(target: Target, theta: np.ndarray) -> Expansion:
    near = target.expand(theta)
    if near.precision is not None:
        # Past this point differences are all noise, so hold such a coordinate where it is.
        level = _LEVEL + 1e-7 * abs(near.value)
        for j in range(len(theta) - target.transformed_count, len(theta)):
            slope, curvature = abs(near.gradient[j]), near.precision[j, j]
            # Level ground that curves upward is the foot of a hill, and no edge.
            at_foot = slope > level / 1000 and curvature < -slope / 2
            if max(slope, abs(curvature)) < level and not at_foot:
                near.gradient[j] = near.precision[j] = near.precision[:, j] = 0
                near.precision[j, j] = _LEVEL
    if target.kinks is None:
        return near
    return Expansion(near.value - target.kinks.penalty(theta), near.gradient, near.precision)


def _is_finite(near: Expansion) -> bool:
    parts = near.value, near.gradient, 0 if near.precision is None else near.precision
    return all(np.isfinite(part).all() for part in parts)


def _line_search(
    target: Target, theta: np.ndarray, here: Expansion, step: np.ndarray, gain: float
) -> tuple[np.ndarray, Expansion] | None:
    # Near the top the gain is lost in the rounding of the value.
    slack = 1e-11 * (1 + abs(here.value))
    # A leap in a log scale could land on the level ground beyond the optimum.
    leap = np.abs(step[len(step) - target.transformed_count :]).max(initial=0) / 2
    length = 1 / max(1.0, leap, np.abs(step).max() / (10 + 10 * np.abs(theta).max()))
    for attempt in range(50):
        moved, least = theta + length * step, here.value + 1e-4 * length * gain - slack
        # The first step is usually taken. After it, the value alone is the cheaper test.
        if not attempt or target.log_density(moved[None])[0] >= least:
            there = _expand(target, moved)
            # The slope keeps more digits, and shows that the step came close to the top.
            levelled = target.kinks is None and abs(there.gradient @ step) < gain / 2 < _NEAR / 2
            if _is_finite(there) and there.value >= least - levelled * _NEAR:
                return moved, there
        length /= 2
    return None


def _direction(
    target: Target, theta: np.ndarray, here: Expansion
) -> tuple[np.ndarray, np.ndarray | None]:
    if here.precision is None:
        return _conjugate_gradient_step(target, theta, here), None
    if target.kinks is None:
        root = inverse_root(here.precision)
        return root @ (root.T @ here.gradient), root
    kinks, step = target.kinks, proximal_step(here, theta, target.kinks)
    # A normal of the Laplace prior's variance stands in for the curvature that a kink lacks.
    stand_in = kinks.curvature(kinks.reached(theta + step) * kinks.rate**2 / 2, len(theta))
    return step, inverse_root(here.precision + stand_in)


def inverse_root(precision: np.ndarray) -> np.ndarray:
    """L with LLᵀ the inverse. Away from a maximum, eigenvalues count by their size."""
    try:
        upper = np.linalg.cholesky(precision, upper=True)
    except np.linalg.LinAlgError:
        scale = np.sqrt(np.abs(np.diag(precision)) + 1e-300)
        values, vectors = np.linalg.eigh(precision / np.outer(scale, scale))
        return vectors / scale[:, None] / np.sqrt(np.maximum(np.abs(values), 1e-14))
    return scipy.linalg.solve_triangular(upper, np.eye(len(upper)), check_finite=False)


def _conjugate_gradient_step(target: Target, theta: np.ndarray, here: Expansion) -> np.ndarray:
    """Solve for Newton's step with the Hessian's products taken as differences of gradients."""
    assert here.diagonal is not None
    diagonal, residual, step = here.diagonal + 1e-12, here.gradient, np.zeros_like(theta)
    direction = residual / diagonal
    size = residual @ direction
    enough = size * np.clip(np.sqrt(size), 1e-6, 1e-2)
    for _ in range(500):
        if not size > enough:
            break
        reach = 1e-4 / np.sqrt(direction**2 @ diagonal)
        product = (here.gradient - target.gradient((theta + reach * direction)[None])[0]) / reach
        if not (curvature := direction @ product) > 0:
            return step if step.any() else direction
        step, residual = step + size / curvature * direction, residual - size / curvature * product
        previous, size = size, residual @ (residual / diagonal)
        direction = residual / diagonal + size / previous * direction
    return step


def _kink_change(kinks: Kinks | None, theta: np.ndarray, step: np.ndarray) -> float:
    return 0.0 if kinks is None else kinks.penalty(theta + step) - kinks.penalty(theta)


def is_on_kink(target: Target, mode: Mode) -> bool:
    return target.kinks is not None and bool(target.kinks.reached(mode.theta).any())


def point_at(target: Target, mode: Mode) -> Point:
    """The mode as reported parameters, with standard errors by the delta method."""
    values = target.constrain(mode.theta[None])
    # A plain lasso never has them. Programs may rely on those of softmax away from its kinks.
    is_plain_lasso = target.kinks is not None and not target.kinks.are_oblique
    if mode.covariance_root is None or is_plain_lasso or is_on_kink(target, mode):
        return Point(values, history=mode.history)
    columns = mode.covariance_root.T * target.error_scale
    reach = 1e-3 / np.maximum(np.linalg.norm(columns, axis=1), 1)
    above, below = (target.constrain(mode.theta + s * reach[:, None] * columns) for s in (1, -1))
    deviations = {name: ((above[name] - below[name]).T / (2 * reach)).T for name in values}
    return Point(values, deviations=deviations, history=mode.history)
