"""Gradient descent and SGD: the textbook update at a given rate, or with steps that adapt."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import cycle, islice
from typing import Any

import numpy as np

from bayeslin.data.design import Design
from bayeslin.engines.problem import Problem
from bayeslin.engines.textbook.descent import Descent, Pass, TextbookEngine
from bayeslin.engines.textbook.loss import Loss, textbook_loss
from bayeslin.parallel import spans
from bayeslin.perceptron.rule import without_residue
from bayeslin.posterior import Posterior


class _FirstOrder(TextbookEngine):
    rate: float | None
    standardise: bool | None

    def run(self, problem: Problem) -> Posterior:
        rate, loss = self._rate(problem), Loss(self.measurable_target(problem))
        standardise = self.rate is None if self.standardise is None else self.standardise
        if rate or not standardise:
            loss = textbook_loss(loss.target, problem.rows, standardise=standardise)
        noisy = bool(rate) and isinstance(self, SGD)
        return Descent(self, problem, loss, self.rate, noisy).follow()

    def _rate(self, problem: Problem) -> float | None:
        """From zero, the perceptron's rate only scales its plane."""
        return self.rate or (1.0 if problem.target.mistakes else None)

    def why_rising(self, verb: str, what: str) -> str:
        if self.rate is None:
            return ""
        return (
            f"The {self.name!r} engine {verb} at rate={self.rate:g}: the loss {what}. Use a "
            "smaller rate, or standardise=True. The loss is a sum, so more rows need less."
        )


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

    Notes
    -----
    With a `rate`, or Newton's `steps`, the default `start` is zero. A run ends before its `steps`
    if it comes within `tolerance` of the optimum, except that SGD takes them all unless it has
    separated the perceptron's classes. A run that `steps` cuts short has no intervals. Steps that
    diverge raise `ConvergenceError`, or warn if `steps` ended the run first. SGD at a fixed rate
    may never settle, so without `steps` it keeps its best epoch and warns. A path of over 2 million
    numbers is not kept.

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

    def passes(self, problem: Problem, loss: Loss, here: Pass) -> Iterator[Pass]:
        rate = self._rate(problem)
        while rate:
            yield (here := Pass.through(loss, _stepped(here.points[0], rate * here.gradient)))
        length = 0.1 / (np.linalg.norm(here.gradient) + 1e-300)
        while True:
            for _ in range(60):
                there = Pass.through(loss, here.points[0] - length * here.gradient)
                if there.losses <= here.losses + 1e-13 * abs(here.losses):
                    break
                length /= 2
            turn = there.gradient - here.gradient
            guess = (there.points - here.points)[0] @ turn / (turn @ turn)
            length = guess if guess > 0 else 2 * length
            yield (here := there)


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
        unsummed = "the log density is not a sum over rows"
        return super().obstacle(problem) or (None if problem.target.sums_over_rows else unsummed)

    def passes(self, problem: Problem, loss: Loss, here: Pass) -> Iterator[Pass]:
        rows, rate = problem.rows.in_memory(), self._rate(problem)
        if not rate:
            return self._variance_reduced(rows, loss, here, problem.rng)
        return self._at_rate(rows, loss, here.points[0], rate)

    def _at_rate(self, rows: Design, loss: Loss, point: np.ndarray, rate: float) -> Iterator[Pass]:
        epoch = spans(len(rows), self.batch_size or 1)
        batches = (rows[span] for span in islice(cycle(epoch), self.steps))
        while True:
            points = []
            for batch in islice(batches, len(epoch)):
                gradient = loss.gradient(point[None], (batch, len(batch) / len(rows)))[0]
                points.append(point := _stepped(point, rate * gradient))
            yield Pass.through(loss, *points)

    def _variance_reduced(
        self, rows: Design, loss: Loss, anchor: Pass, rng: np.random.Generator
    ) -> Iterator[Pass]:
        batches = spans(len(rows), self.batch_size or max(32, len(rows) // 1000))
        # The last batch may be short; weighing it as a full one only shortens its step.
        rate, share = 0.1 / rows.frequencies.sum(), batches[0].stop / len(rows)
        while True:
            point, order = anchor.points[0], rng.permutation(len(rows))
            for span in batches:
                both = np.vstack([point, anchor.points])
                here, there = loss.gradient(both, (rows[order[span]], share)) / share
                point = point - rate * (here - there + anchor.gradient)
            if (epoch := Pass.through(loss, point)).losses <= anchor.losses:
                anchor, rate = epoch, rate * 1.2
            else:
                rate /= 2
            yield anchor


def _stepped(point: np.ndarray, change: np.ndarray) -> np.ndarray:
    return without_residue(point - change, np.abs(change))
