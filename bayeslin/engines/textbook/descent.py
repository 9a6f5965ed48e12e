"""Following a first-order optimiser: when to stop it, and what to say of where it ended.

The Hessian serves only to measure the distance left, so that no run stops short unnoticed.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from bayeslin import progress
from bayeslin.engines.optimise.mode import MOST_PATH_CELLS, Mode, inverse_root, point_at
from bayeslin.engines.problem import Problem
from bayeslin.engines.textbook.surface import SquaresSurface, Surface
from bayeslin.errors import ConvergenceError
from bayeslin.posterior import Point, Posterior

# A run whose steps are noisy ends when neither this many steps nor this many passes improve it.
_PATIENT_STEPS, _PATIENT_PASSES = 1000, 10
_MOST_NOISY_STEPS = 100_000
_REFRESH = 100  # passes between Hessians


@dataclass(frozen=True)
class Pass:
    """The steps of one pass over the rows."""

    points: np.ndarray  # (steps, size)
    losses: np.ndarray
    gradient: np.ndarray  # at the last point


@dataclass
class Descent:
    problem: Problem
    surface: Surface
    name: str
    tolerance: float
    max_iterations: int
    rate: float | None
    steps: int | None
    _history: list[float] = field(default_factory=list, init=False)
    _root: np.ndarray | None = field(default=None, init=False)  # of the covariance
    _per_gradient: float = field(default=0.0, init=False)  # standard errors
    _path: list[np.ndarray] = field(default_factory=list, init=False)

    def follow(self, start: np.ndarray, passes: Iterator[Pass], *, noisy: bool) -> Posterior:
        """`noisy` steps can raise the loss at any rate, and so need never settle."""
        progress.stage("Descending")
        surface, mistakes = self.surface, self.surface.target.mistakes
        patient = (noisy or bool(mistakes)) and self.steps is None
        with np.errstate(all="ignore"):
            latest = Pass(start[None], surface.loss(start[None]), surface.gradient(start[None])[0])
            least, best, number = np.inf, (start, 0, 0), 0
            while True:
                point, taken = latest.points[-1], self._record(latest)
                if isinstance(surface, SquaresSurface) and not latest.losses[-1]:
                    return self._posterior(self._plain(point), taken)  # every row is fitted
                left = self._left(point, latest.gradient, number)
                if left < (1e-300 if mistakes else self.tolerance):
                    return self._converged(point)
                if taken == self.steps:
                    return self._cut_short(point, noisy)
                if (score := left if mistakes else self._history[-1]) < least - 1e-12 * abs(score):
                    least, best = score, (point, taken, number)
                stalled = taken - best[1] > _PATIENT_STEPS and number - best[2] > _PATIENT_PASSES
                if patient and (stalled or taken >= _MOST_NOISY_STEPS):
                    return self._unsettled(*best[:2])
                oscillates = stalled and self._rise(noisy)
                if (oscillates or number == self.max_iterations) and self.steps is None:
                    if mistakes:
                        return self._unsettled(*best[:2])
                    raise self._not_converged(left, noisy)
                latest, number = next(passes), number + 1

    def _record(self, latest: Pass) -> int:
        """Returns the number of steps so far."""
        if not (np.isfinite(latest.losses).all() and np.isfinite(latest.gradient).all()):
            if self.rate is None or not self._history:
                raise ConvergenceError(
                    f"The loss is not finite where the {self.name!r} engine "
                    f"{'went' if self._history else 'starts'}. Use another start=, or "
                    "engine='newton'."
                )
            taken = len(self._history) + int(np.isfinite(latest.losses).sum())
            raise ConvergenceError(self._too_fast("diverges", f"overflowed by step {taken:,}"))
        self._history += latest.losses.tolist()
        if len(self._history) * latest.points.shape[1] <= MOST_PATH_CELLS:
            self._path += [*latest.points]
        return len(self._history) - 1

    def _left(self, point: np.ndarray, gradient: np.ndarray, number: int) -> float:
        """The standard errors to the optimum, or the weight of the misclassified rows."""
        surface, target = self.surface, self.surface.target
        if target.mistakes:
            return target.mistakes(surface.thetas(point[None])[0])
        # In between, the distance is taken to shrink as the gradient does.
        size = float(np.linalg.norm(gradient))
        if number % _REFRESH and (guess := self._per_gradient * size) >= self.tolerance:
            return guess
        near = target.expand(surface.thetas(point[None])[0])
        assert near.precision is not None
        if not np.isfinite(near.precision).all():
            self._per_gradient = np.inf
            return np.inf
        self._root = inverse_root(near.precision)
        distance = float(np.linalg.norm(near.gradient @ self._root))
        self._per_gradient = distance / (size or 1)
        return distance

    def _posterior(self, point: Point, taken: int, *, short: bool = False) -> Posterior:
        path = None
        if len(self._path) > taken:
            thetas = self.surface.thetas(np.array(self._path[: taken + 1]))
            path = self.surface.target.coefficient_table(thetas)
        point = replace(point, history=np.array(self._history[: taken + 1]), path=path)
        return replace(Posterior.at(point, self.name), stopped_short=short)

    def _plain(self, point: np.ndarray, *warnings: str) -> Point:
        """With no standard errors, which hold only at an optimum."""
        values = self.surface.target.constrain(self.surface.thetas(point[None]))
        return Point(values, convergence_warnings=warnings)

    def _converged(self, point: np.ndarray) -> Posterior:
        problem, target, taken = self.problem, self.surface.target, len(self._history) - 1
        if target.mistakes:
            return self._posterior(self._plain(point), taken)
        if self.steps is not None:
            problem.require_proper()  # a loss with no least value also levels off
        theta = self.surface.thetas(point[None])[0]
        found = point_at(target, Mode(theta, np.zeros(1), np.zeros_like(theta), self._root))
        if target.modes_meaning:
            gap = problem.mode().height - target.log_density(theta[None])[0]
            if gap > 0.1 + self.tolerance**2:
                warning = (
                    f"The {self.name!r} engine stopped at a mode that is {gap:.1f} log units "
                    f"below the highest. {target.modes_meaning} engine='newton' finds the highest."
                )
                found = replace(found, convergence_warnings=(warning,))
        return self._posterior(found, taken)

    def _cut_short(self, point: np.ndarray, noisy: bool) -> Posterior:
        taken = len(self._history) - 1
        warnings = [rise] if (rise := self._rise(noisy)) else []
        return self._posterior(self._plain(point, *warnings), taken, short=True)

    def _unsettled(self, point: np.ndarray, taken: int) -> Posterior:
        target, total = self.surface.target, len(self._history) - 1
        if rise := self._rise(noisy=True):
            raise ConvergenceError(rise)
        left = self._left(point, np.ones(1), 0)
        if target.mistakes:
            warning = (
                f"The {self.name!r} engine met no plane that separates the classes in {total:,} "
                f"steps, and kept the best, which misclassifies {left:g} rows. engine='auto' "
                "settles whether there is one."
            )
        else:
            warning = (
                f"At rate={self.rate:g}, SGD had not settled after {total:,} steps. Its best epoch "
                f"was kept, about {left:.2g} standard errors from the optimum. Leave rate= out "
                "to converge, or give steps=."
            )
        return self._posterior(self._plain(point, warning), taken, short=True)

    def _rise(self, noisy: bool) -> str:
        """The message, if the loss grew in a way that shows the rate to be too large."""
        losses = self._history
        if self.rate is None or self.surface.target.mistakes:
            return ""
        # Noise alone may add a little to the loss, but does not multiply it.
        slack = max(abs(losses[0]), 1) if noisy else 1e-9 * abs(losses[0])
        for at in [0] if noisy else [0, max(len(losses) - 3, 0), len(losses) - 2]:
            if (peak := max(losses[at + 1 :][-2 + noisy :])) > losses[at] + slack:
                digits = next(n for n in range(4, 18) if f"{peak:.{n}g}" != f"{losses[at]:.{n}g}")
                low, high = f"{losses[at]:.{digits}g}", f"{peak:.{digits}g}"
                if not at:
                    return self._too_fast("diverges", f"rose from {low} to {high}")
                return self._too_fast("overshoots", f"fell to {low}, but then rose to {high}")
        return ""

    def _too_fast(self, verb: str, what: str) -> str:
        return (
            f"The {self.name!r} engine {verb} at rate={self.rate:g}: the loss {what}. Use a "
            "smaller rate, or standardise=True. The loss is a sum, so more rows need less."
        )

    def _not_converged(self, left: float, noisy: bool) -> ConvergenceError:
        if rise := self._rise(noisy):
            return ConvergenceError(rise)
        faster = "max_iterations" if self.rate is None else "max_iterations or rate, give steps="
        return ConvergenceError(
            f"The {self.name!r} engine did not converge in {self.max_iterations:,} iterations; it "
            f"was still about {left:.2g} standard errors from the optimum. Raise {faster}, or use "
            "engine='newton'."
        )
