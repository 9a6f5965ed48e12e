"""One mode of a target, and the standard errors there."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import scipy
from scipy.sparse.linalg import LinearOperator, cg

from bayeslin import progress
from bayeslin.engines.optimise.proximal import proximal_step
from bayeslin.errors import ConvergenceError, Unsupported
from bayeslin.linalg.newton import Evaluation, Step, maximise
from bayeslin.posterior import MOST_PATH_CELLS, Point
from bayeslin.protocols import Expansion, Target

TOLERANCE = 3e-7  # in standard errors
MAX_ITERATIONS = 200
_COLLAPSE = 22  # a scale that shrinks by e to this power is on its way to zero
_LEVEL = 1e-4  # slope and curvature below which a transformed coordinate has reached its edge
_UNBOUNDED = 50  # a standard error
_MOST_INFLATION = 1e5  # of a standard error by other columns; the Hessian loses its square
_PROBE = 1e-3  # in standard errors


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
        return bool((self.spread > _UNBOUNDED).any() or (np.abs(self.last_step) > 1e-5).any())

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
    history, path, reached = list[float](), list[np.ndarray](), list[Mode]()
    logs = slice(len(target.start) - target.transformed_count, None)

    def solve(points: np.ndarray, here: Evaluation) -> Step:
        theta, value = points[0], here.value[0]
        if np.isnan(value):
            raise ConvergenceError(
                "The log density is not finite where the optimiser starts. Check that the priors "
                "allow the values that the data suggest."
            )
        if path and (theta - target.start)[logs].min(initial=0) < -_COLLAPSE:
            raise CollapseError(
                "The density grows without limit as a scale shrinks to zero, because some rows "
                "can be fitted exactly, so it has no mode. Use more rows or fewer columns."
            )
        history.append(-float(value))
        path.append(theta)
        move, gain, root = _newton_step(target, theta, here.kept)
        if root is not None:
            reached.extend(mode for mode in known if mode.is_reached(theta + move, value, root))
        # A leap in a log scale could land on the level ground beyond the optimum.
        leap = np.abs(move[logs]).max(initial=0) / 2
        length = 1 / max(
            1.0, leap, np.abs(move).max(initial=0) / (10 + 10 * np.abs(theta).max(initial=0))
        )
        return Step(move[None], np.array([0 if reached else gain]), root, length)

    with np.errstate(all="ignore"):
        found = maximise(
            (target.start if start is None else start)[None],
            partial(_evaluate, target),
            solve,
            tolerance**2,
            max_iterations,
            value=target.log_density,
            resolution=target.resolution,
        )
    if reached:
        return reached[0]
    if found.stuck[0]:
        raise ConvergenceError(
            "Newton's method found no step that improves the fit, short of the optimum. "
            + target.why_no_convergence
        )
    if not found.converged[0]:
        raise ConvergenceError(
            f"Newton's method did not converge in {max_iterations} iterations; its next step was "
            f"{np.sqrt(abs(found.step.gain[0])):.2g} standard errors. {target.why_no_convergence}"
        )
    last_step = found.step.move[0]
    path[-1] = theta = found.points[0] + last_step
    kept = np.array(path) if len(path) * len(theta) <= MOST_PATH_CELLS else None
    return Mode(theta, np.array(history), last_step, found.step.kept, kept)


def _evaluate(target: Target, points: np.ndarray) -> Evaluation:
    """The value is NaN unless the whole expansion is finite."""
    theta = points[0]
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
    parts = near.value, near.gradient, 0 if near.precision is None else near.precision
    value = np.array([near.value if all(np.isfinite(part).all() for part in parts) else np.nan])
    if target.l1_penalty is None:
        return Evaluation(value, near.gradient[None], near)
    return Evaluation(value - target.l1_penalty.value(theta), None, near)


def _newton_step(
    target: Target, theta: np.ndarray, near: Expansion
) -> tuple[np.ndarray, float, np.ndarray | None]:
    """The move, its gain, and a root of the covariance."""
    if near.precision is None:
        move = _conjugate_gradient_step(target, theta, near)
        return move, near.gradient @ move, None
    if (l1 := target.l1_penalty) is None:
        root = inverse_root(near.precision)
        move = root @ (root.T @ near.gradient)
        return move, near.gradient @ move, root
    move = proximal_step(near, theta, l1)
    gain = near.gradient @ move - (l1.value(theta + move) - l1.value(theta))
    # At its centre a Laplace prior has no curvature, so a normal of its variance supplies one.
    curvature = l1.curvature(l1.reached(theta + move) * l1.rate**2 / 2, len(theta))
    return move, gain, inverse_root(near.precision + curvature)


def inverse_root(precision: np.ndarray) -> np.ndarray:
    """L with LLᵀ the inverse. Away from a maximum, eigenvalues count by their size."""
    try:
        upper = np.linalg.cholesky(precision, upper=True)
    except np.linalg.LinAlgError:
        scale = np.sqrt(np.abs(np.diag(precision)) + 1e-300)
        values, vectors = np.linalg.eigh(precision / np.outer(scale, scale))
        return vectors / scale[:, None] / np.sqrt(np.maximum(np.abs(values), 1e-14))
    return scipy.linalg.lapack.dtrtri(upper)[0] if len(upper) else upper


def _conjugate_gradient_step(target: Target, theta: np.ndarray, near: Expansion) -> np.ndarray:
    """In units that make the Hessian's diagonal 1, with its products from gradients."""
    assert near.diagonal is not None
    units = (near.diagonal + 1e-12) ** -0.5

    def times(direction: np.ndarray) -> np.ndarray:
        reach = 1e-4 / np.linalg.norm(direction)
        there = target.gradient((theta + reach * units * direction)[None])[0]
        product = units * (near.gradient - there) / reach
        if not direction @ product > 0:
            raise np.linalg.LinAlgError  # the density curves upward, so stop at the last iterate
        return product

    slope, hessian = units * near.gradient, LinearOperator((len(theta),) * 2, times, dtype=float)
    rtol, iterates = np.sqrt(np.clip(np.linalg.norm(slope), 1e-6, 1e-2)), [slope]
    with suppress(np.linalg.LinAlgError):
        cg(hessian, slope, rtol=rtol, maxiter=500, callback=iterates.append)
    return units * iterates[-1]


def sharpened(target: Target, mode: Mode) -> Mode:
    """With the digits that a Hessian of nearly dependent columns has lost.

    Along the axes of its own root the precision is near the identity, so gradients there mend it.
    """
    if (root := mode.covariance_root) is None or target.l1_penalty is not None:
        return mode
    is_open = np.arange(len(root)) >= len(root) - target.transformed_count
    is_open &= mode.spread > _UNBOUNDED
    if is_open.any() or not (mode.spread > _MOST_INFLATION * np.abs(np.diag(root))).any():
        return mode
    with np.errstate(all="ignore"):
        below, above = (target.gradient(mode.theta + step * root.T) for step in (-_PROBE, _PROBE))
        precision = (below - above) @ root / (2 * _PROBE)
    if not np.isfinite(precision).all():
        return mode
    return replace(mode, covariance_root=root @ inverse_root((precision + precision.T) / 2))


def point_at(target: Target, mode: Mode) -> Point:
    """The mode as reported parameters, with standard errors by the delta method."""
    values = target.constrain(mode.theta[None])
    if mode.covariance_root is None or target.l1_penalty is not None:
        return Point(values, history=mode.history)
    columns = mode.covariance_root.T * target.error_scale
    # Relative to θ, since a large coordinate would lose a short step in rounding.
    reach = 1e-3 / np.maximum(np.linalg.norm(columns / (1 + np.abs(mode.theta)), axis=1), 1)
    above, below = (target.constrain(mode.theta + s * reach[:, None] * columns) for s in (1, -1))
    deviations = {name: ((above[name] - below[name]).T / (2 * reach)).T for name in values}
    return Point(values, deviations=deviations, history=mode.history)
