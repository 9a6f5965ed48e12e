"""Following a textbook's optimiser: when to stop it, and what to say of where it ended.

The Hessian measures the distance left, so that no run stops short unnoticed.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from bayeslin import progress
from bayeslin.engines.optimise.mode import Mode, inverse_root
from bayeslin.engines.problem import Engine, Problem
from bayeslin.engines.small_sample import estimate_at
from bayeslin.engines.textbook.loss import Loss, SquaredError
from bayeslin.errors import ConvergenceError, OptionError, Unsupported
from bayeslin.posterior import MOST_PATH_CELLS, Point, Posterior
from bayeslin.protocols import Target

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

    @classmethod
    def through(cls, loss: Loss, *points: np.ndarray) -> Pass:
        visited = np.array(points)
        return cls(visited, loss.value(visited), loss.gradient(visited[-1:])[0])


class TextbookEngine(Engine):
    """An optimiser that can begin at the user's `start`, and stop after so many `steps`."""

    tolerance: float
    max_iterations: int
    start: Any
    steps: int | None

    method = "map"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.start is None:
            return
        try:
            start = np.asarray(self.start, dtype=float)
        except (TypeError, ValueError):
            start = np.array(np.nan)
        if not np.isfinite(start).all() or start.ndim > 2:
            raise OptionError(
                f"{type(self).__name__}(start={self.start!r:.60}) is not valid. Use finite "
                "numbers: any intercept, then a slope for each column."
            )
        object.__setattr__(self, "start", _as_tuples(start))  # so that engines can be compared

    @property
    def needs_optimum(self) -> bool:
        return self.steps is None

    def obstacle(self, problem: Problem) -> str | None:
        if why := problem.why_no_target:
            return why
        if problem.is_restricted:
            return "its loss is the textbook's, and not the restricted likelihood"
        if problem.target.l1_penalty is not None:
            return "a Laplace prior has no gradient at its centre"
        return None if problem.target.mistakes else problem.target.why_no_hessian

    def measurable_target(self, problem: Problem) -> Target:
        target = problem.target
        with np.errstate(all="ignore"):
            if not target.mistakes and target.expand(target.start).precision is None:
                raise Unsupported("the model is too wide to measure the distance left")
        return target

    @abstractmethod
    def passes(self, problem: Problem, loss: Loss, here: Pass) -> Iterator[Pass]: ...

    @abstractmethod
    def why_rising(self, verb: str, what: str) -> str:
        """The message for a loss that rose, or "" if the steps adapt and so cannot be too long."""


def _as_tuples(values: np.ndarray) -> Any:
    return tuple(map(_as_tuples, values)) if values.ndim else float(values)


@dataclass
class Descent:
    engine: TextbookEngine
    problem: Problem
    loss: Loss
    rate: float | None = None
    noisy: bool = False  # steps can raise the loss at any rate, and so need never settle
    _history: list[float] = field(default_factory=list, init=False)
    _path: list[np.ndarray] = field(default_factory=list, init=False)
    _root: np.ndarray | None = field(default=None, init=False)  # of the covariance
    _per_gradient: float = field(default=0.0, init=False)  # standard errors

    def follow(self) -> Posterior:
        progress.stage("Descending")
        engine, loss, mistakes = self.engine, self.loss, self.loss.target.mistakes
        patient = (self.noisy or bool(mistakes)) and engine.steps is None
        start = loss.zero if engine.start is None else loss.point_at(np.array(engine.start))
        with np.errstate(all="ignore"):
            latest = Pass.through(loss, start)
            passes = engine.passes(self.problem, loss, latest)
            least, best, number = np.inf, (start, 0, 0), 0
            while True:
                point, taken = latest.points[-1], self._record(latest)
                if isinstance(loss, SquaredError) and not latest.losses[-1]:
                    return self._posterior(self._plain(point), taken)  # every row is fitted
                left = self._left(point, latest.gradient, number)
                # Noisy steps move on from the optimum, so all that were asked for are taken.
                goes_on = self.noisy and not mistakes and taken < (engine.steps or 0)
                if left < (1e-300 if mistakes else engine.tolerance) and not goes_on:
                    return self._converged(point, taken)
                if taken == engine.steps:
                    return self._posterior(self._plain(point, self._rise()), taken, short=True)
                if (score := left if mistakes else self._history[-1]) < least - 1e-12 * abs(score):
                    least, best = score, (point, taken, number)
                stalled = taken - best[1] > _PATIENT_STEPS and number - best[2] > _PATIENT_PASSES
                if patient and (stalled or taken >= _MOST_NOISY_STEPS):
                    return self._unsettled(*best[:2])
                spent = number == engine.max_iterations or (stalled and self._rise())
                if spent and engine.steps is None:
                    if mistakes:
                        return self._unsettled(*best[:2])
                    raise ConvergenceError(self._rise() or self._why_slow(left))
                latest, number = next(passes), number + 1

    def _record(self, latest: Pass) -> int:
        """Returns the number of steps so far."""
        if not (np.isfinite(latest.losses).all() and np.isfinite(latest.gradient).all()):
            taken = len(self._history) + int(np.isfinite(latest.losses).sum())
            too_long = self.engine.why_rising("diverges", f"overflowed by step {taken:,}")
            raise ConvergenceError(
                too_long * bool(self._history)
                or f"The loss is not finite where the {self.engine.name!r} engine "
                f"{'went' if self._history else 'starts'}. Use another start=, or engine='newton'."
            )
        self._history += latest.losses.tolist()
        if len(self._history) * latest.points.shape[1] <= MOST_PATH_CELLS:
            self._path += [*latest.points]
        return len(self._history) - 1

    def _left(self, point: np.ndarray, gradient: np.ndarray, number: int) -> float:
        """The standard errors to the optimum, or the weight of the misclassified rows."""
        target = self.loss.target
        if target.mistakes:
            return target.mistakes(self.loss.thetas(point[None])[0])
        # In between, the distance is taken to shrink as the gradient does.
        size = float(np.linalg.norm(gradient))
        if number % _REFRESH and (guess := self._per_gradient * size) >= self.engine.tolerance:
            return guess
        near = target.expand(self.loss.thetas(point[None])[0])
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
            thetas = self.loss.thetas(np.array(self._path[: taken + 1]))
            path = self.loss.target.coefficient_table(thetas)
        point = replace(point, history=np.array(self._history[: taken + 1]), path=path)
        return replace(Posterior.at(point, self.engine.name), stopped_short=short)

    def _plain(self, point: np.ndarray, warning: str = "") -> Point:
        """With no standard errors, which hold only at an optimum."""
        values = self.loss.target.constrain(self.loss.thetas(point[None]))
        return Point(values, convergence_warnings=(warning,) if warning else ())

    def _converged(self, point: np.ndarray, taken: int) -> Posterior:
        problem, target = self.problem, self.loss.target
        if target.mistakes:
            return self._posterior(self._plain(point), taken)
        if self.engine.steps is not None:
            problem.require_proper()  # a loss with no least value also levels off
        theta = self.loss.thetas(point[None])[0]
        mode = Mode(theta, np.zeros(1), np.zeros_like(theta), self._root)
        found = estimate_at(problem.model, target, mode)
        if target.modes_meaning:
            gap = problem.mode().height - target.log_density(theta[None])[0]
            if gap > 0.1 + self.engine.tolerance**2:
                warning = (
                    f"Use engine='newton' to find the highest mode. The {self.engine.name!r} "
                    f"engine stopped at a mode that is {gap:.1f} log units below the highest. "
                    f"{target.modes_meaning}"
                )
                found = replace(found, convergence_warnings=(warning,))
        return self._posterior(found, taken)

    def _unsettled(self, point: np.ndarray, taken: int) -> Posterior:
        target, total = self.loss.target, len(self._history) - 1
        if rise := self._rise():
            raise ConvergenceError(rise)
        left = self._left(point, np.ones(1), 0)
        if target.mistakes:
            warning = (
                "Use engine='auto' to settle whether the classes can be separated. The "
                f"{self.engine.name!r} engine met no plane that separates the classes in {total:,} "
                f"steps, and kept the best, which misclassifies {left:g} rows."
            )
        else:
            warning = (
                f"Leave rate= out to converge, or give steps=. At rate={self.rate:g}, SGD had not "
                f"settled after {total:,} steps. Its best epoch was kept, about {left:.2g} "
                "standard errors from the optimum."
            )
        return self._posterior(self._plain(point, warning), taken, short=True)

    def _rise(self) -> str:
        """The message, if the loss grew in a way that shows the steps to be too long."""
        losses, noisy, why = self._history, self.noisy, self.engine.why_rising
        if self.loss.target.mistakes:
            return ""
        # Noise alone may add a little to the loss, but does not multiply it.
        slack = max(abs(losses[0]), 1) if noisy else 1e-9 * abs(losses[0])
        for at in [0] if noisy else [0, max(len(losses) - 3, 0), len(losses) - 2]:
            if (peak := max(losses[at + 1 :][-2 + noisy :])) > losses[at] + slack:
                digits = next(n for n in range(4, 18) if f"{peak:.{n}g}" != f"{losses[at]:.{n}g}")
                low, high = f"{losses[at]:.{digits}g}", f"{peak:.{digits}g}"
                if not at:
                    return why("diverges", f"rose from {low} to {high}")
                return why("overshoots", f"fell to {low}, but then rose to {high}")
        return ""

    def _why_slow(self, left: float) -> str:
        faster = "max_iterations" if self.rate is None else "max_iterations or rate, give steps="
        return (
            f"The {self.engine.name!r} engine did not converge in {self.engine.max_iterations:,} "
            f"iterations; it was still about {left:.2g} standard errors from the optimum. Raise "
            f"{faster}, or use engine='newton'."
        )
