"""Gradient descent and SGD: the textbook update at a given rate, or with steps that adapt."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import cycle, islice
from typing import Any

import numpy as np

from bayeslin.engines.problem import Engine, Problem
from bayeslin.engines.textbook.descent import Descent, Pass
from bayeslin.engines.textbook.surface import Surface, textbook_surface
from bayeslin.errors import OptionError, Unsupported
from bayeslin.parallel import spans
from bayeslin.posterior import Posterior
from bayeslin.protocols import why_lacking


class _FirstOrder(Engine):
    tolerance: float
    max_iterations: int
    rate: float | None
    start: Any
    steps: int | None
    standardise: bool | None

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
        if not (problem.target.expand or problem.target.mistakes):
            return why_lacking(problem.target.expand)
        if problem.target.kinks is not None:
            return "a Laplace prior has no gradient at its kink"
        return None

    def run(self, problem: Problem) -> Posterior:
        target, rate = problem.target, self.rate
        if target.mistakes:
            rate = rate or 1.0  # from zero, the rate only scales the plane
        else:
            with np.errstate(all="ignore"):
                if target.expand(target.start).precision is None:
                    raise Unsupported("the model is too wide to measure the distance left")
        standardise = self.rate is None if self.standardise is None else self.standardise
        surface = Surface(target)
        if rate or not standardise:
            surface = textbook_surface(target, problem.rows, standardise=standardise)
        start = surface.zero if self.start is None else surface.point_at(np.array(self.start))
        if rate:
            passes = self._at_rate(problem, surface, start, rate)
        else:
            passes = self._adaptive(problem, surface, start)
        descent = Descent(
            problem, surface, self.name, self.tolerance, self.max_iterations, self.rate, self.steps
        )
        return descent.follow(start, passes, noisy=bool(rate) and isinstance(self, SGD))

    @abstractmethod
    def _at_rate(
        self, problem: Problem, surface: Surface, point: np.ndarray, rate: float
    ) -> Iterator[Pass]: ...

    @abstractmethod
    def _adaptive(
        self, problem: Problem, surface: Surface, point: np.ndarray
    ) -> Iterator[Pass]: ...


@dataclass(frozen=True)
class GradientDescent(_FirstOrder):
    """Steepest descent on the loss summed over the rows.

    It stops within `tolerance` standard errors of the optimum.

    Parameters
    ----------
    rate
        Each step is w ← w - rate · gradient. By default, steps have Barzilai-Borwein lengths,
        halved until the loss falls.
    start
        Any intercept and then the slopes, in the data's units, as in a row of `path_`.
    steps
        Stop after this many, even short of the optimum.
    standardise
        Step in the coefficients of standardised predictors. By default, unless `rate` is given.

    Examples
    --------
    >>> import bayeslin as bl
    >>> engine = bl.engines.GradientDescent(rate=0.1, start=[0, 0], steps=1)
    >>> fit = bl.LogisticRegression("cured ~ dose", method="map", engine=engine).fit(trial)
    >>> fit.path_[1].round(2)
    array([-0.1 ,  0.05])
    """

    tolerance: float = 1e-7
    max_iterations: int = 50_000
    rate: float | None = None
    start: Any = None
    steps: int | None = None
    standardise: bool | None = None

    name = "gradient"

    def _at_rate(
        self, problem: Problem, surface: Surface, point: np.ndarray, rate: float
    ) -> Iterator[Pass]:
        gradient = surface.gradient(point[None])[0]
        while True:
            point, loss, gradient = _evaluate(surface, point - rate * gradient)
            yield Pass(point[None], np.array([loss]), gradient)

    def _adaptive(self, problem: Problem, surface: Surface, point: np.ndarray) -> Iterator[Pass]:
        point, loss, gradient = _evaluate(surface, point)
        length = 0.1 / (np.linalg.norm(gradient) + 1e-300)
        while True:
            for _ in range(60):
                moved, new_loss, new_gradient = _evaluate(surface, point - length * gradient)
                if new_loss <= loss + 1e-13 * abs(loss):
                    break
                length /= 2
            turn = new_gradient - gradient
            guess = (moved - point) @ turn / (turn @ turn)
            length = guess if guess > 0 else 2 * length
            point, loss, gradient = moved, new_loss, new_gradient
            yield Pass(point[None], np.array([loss]), gradient)


@dataclass(frozen=True)
class SGD(_FirstOrder):
    """Stochastic gradient descent. One iteration is one epoch.

    It stops within `tolerance` standard errors of the optimum.

    Parameters
    ----------
    batch_size
        With a `rate`, one row by default. Otherwise 32, or a thousandth of the rows if more.
    rate
        Each step is w ← w - rate · the gradient of one batch's summed loss, with the rows taken
        in their given order. By default, a step is an epoch of shuffled batches with variance
        reduction (SVRG), at a rate that adapts.
    start, steps, standardise
        As for `GradientDescent`.

    Examples
    --------
    >>> import bayeslin as bl
    >>> model = bl.LogisticRegression(method="map", engine=bl.engines.SGD(rate=0.1, steps=500))
    """

    tolerance: float = 0.01
    max_iterations: int = 5_000
    batch_size: int | None = None
    rate: float | None = None
    start: Any = None
    steps: int | None = None
    standardise: bool | None = None

    name = "sgd"

    def obstacle(self, problem: Problem) -> str | None:
        return super().obstacle(problem) or why_lacking(problem.target.batch_gradient)

    def _at_rate(
        self, problem: Problem, surface: Surface, point: np.ndarray, rate: float
    ) -> Iterator[Pass]:
        rows = problem.rows.in_memory()
        epoch = spans(len(rows), self.batch_size or 1)
        batches = islice(cycle(epoch), self.steps)
        while True:
            points = []
            for span in islice(batches, len(epoch)):
                batch = rows[span]
                share = len(batch) / len(rows)
                point = point - rate * share * surface.batch_gradient(point[None], batch, share)[0]
                points.append(point)
            visited = np.array(points)
            yield Pass(visited, surface.loss(visited), surface.gradient(point[None])[0])

    def _adaptive(self, problem: Problem, surface: Surface, point: np.ndarray) -> Iterator[Pass]:
        rows = problem.rows.in_memory()
        batches = spans(len(rows), self.batch_size or max(32, len(rows) // 1000))
        anchor, loss, gradient = _evaluate(surface, point)
        rate = 0.1 / rows.frequencies.sum()
        while True:
            point, order = anchor, problem.rng.permutation(len(rows))
            for span in batches:
                batch = rows[order[span]]
                # The last batch may be short; weighing it as a full one only shortens its step.
                share = batches[0].stop / len(rows)
                here, there = surface.batch_gradient(np.array([point, anchor]), batch, share)
                point = point - rate * (here - there + gradient)
            epoch = _evaluate(surface, point)
            if epoch[1] <= loss:
                (anchor, loss, gradient), rate = epoch, rate * 1.2
            else:
                rate /= 2
            yield Pass(anchor[None], np.array([loss]), gradient)


def _evaluate(surface: Surface, point: np.ndarray) -> tuple[np.ndarray, float, np.ndarray]:
    return point, float(surface.loss(point[None])[0]), surface.gradient(point[None])[0]


def _as_tuples(values: np.ndarray) -> Any:
    return tuple(map(_as_tuples, values)) if values.ndim else float(values)
