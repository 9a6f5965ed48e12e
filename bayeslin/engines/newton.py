"""The MAP by Newton's method."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np

from bayeslin.engines.declared import DeclaredTarget
from bayeslin.engines.optimise.bounded import Bounded
from bayeslin.engines.optimise.mode import MAX_ITERATIONS, TOLERANCE, Mode
from bayeslin.engines.problem import Problem
from bayeslin.engines.small_sample import estimate_at
from bayeslin.engines.targets import complete
from bayeslin.engines.textbook.descent import Descent, Pass, TextbookEngine
from bayeslin.engines.textbook.loss import CoefficientLoss, Loss, textbook_loss
from bayeslin.errors import remedy_first
from bayeslin.posterior import Posterior
from bayeslin.priors import is_at_bound, ranges_of
from bayeslin.protocols import Target

_PROBE = 0.1  # standard errors
_AT_BOUND = "If that is a bound of its prior, the data point beyond it. Widen the prior's bounds."


@dataclass(frozen=True)
class Newton(TextbookEngine):
    """Newton's method with a line search; proximal under Laplace priors, matrix-free when wide.

    It stops when the next step is shorter than `tolerance` standard errors.

    Parameters
    ----------
    start, steps
        As for `GradientDescent`. With either, each step is the textbook's w ← w - H⁻¹ · gradient,
        never shortened, and the default start is zero.

    Examples
    --------
    >>> import bayeslin as bl
    >>> engine = bl.engines.Newton(start=[0, 0], steps=1)
    >>> fit = bl.LogisticRegression("cured ~ dose", method="map", engine=engine).fit(trial)
    >>> fit.path_[1].round(2)
    array([-1.2 ,  1.87])
    """

    tolerance: float = TOLERANCE
    max_iterations: int = MAX_ITERATIONS
    start: Any = None
    steps: int | None = None

    name = "newton"
    merit = "it reaches the mode in a few passes over the rows"

    @property
    def _is_textbook(self) -> bool:
        return self.start is not None or self.steps is not None

    def obstacle(self, problem: Problem) -> str | None:
        why = super().obstacle(problem) if self._is_textbook else problem.why_no_mode
        return why or problem.any_target.why_no_hessian

    def passes(self, problem: Problem, loss: Loss, here: Pass) -> Iterator[Pass]:
        assert isinstance(loss, CoefficientLoss)
        while True:
            yield (here := Pass.through(loss, here.points[0] - loss.newton_step(here.points[0])))

    def why_rising(self, verb: str, what: str) -> str:
        return (
            f"Newton's method {verb} from this start: the loss {what}. Start nearer, or leave out "
            "start= and steps= to have such steps shortened."
        )

    def run(self, problem: Problem) -> Posterior:
        if self._is_textbook:
            loss = textbook_loss(self.measurable_target(problem), problem.rows, standardise=True)
            return Descent(self, problem, loss).follow()
        target = problem.any_target
        options = {"tolerance": self.tolerance, "max_iterations": self.max_iterations}
        modes = problem.own_modes() if self == Newton() else problem.search(target, **options)
        mode = modes.best
        posterior = Posterior.at(estimate_at(problem.model, target, mode), self.name)
        if mode.path is not None and "coef" in posterior.draws:
            posterior = replace(posterior, path=target.coefficient_table(mode.path))
        warnings = _edge_warnings(problem, mode) + posterior.convergence_warnings
        return replace(posterior, convergence_warnings=warnings)


def _edge_warnings(problem: Problem, mode: Mode) -> tuple[str, ...]:
    """A scale along which the density has levelled off is at the end of its range."""
    target, model, by_meaning = problem.any_target, problem.model, dict[str, list[str]]()
    scales = np.arange(len(mode.theta)) >= len(mode.theta) - target.transformed_count
    explained = np.isin(np.arange(len(scales)), list(target.edge_meanings))
    moving = (scales | explained | (np.abs(mode.last_step) > 0.01)) & (mode.spread > 50)
    if isinstance(target, DeclaredTarget) and (bounded := _at_bounds(problem, mode)):
        by_meaning[_AT_BOUND], moving[:] = bounded, False
    elif isinstance(target, Bounded) and moving[target.at].any():
        by_meaning[_AT_BOUND] = [label for at, label in target.labels.items() if moving[at]]
        moving[target.at] = False
    for at in np.flatnonzero(moving).tolist():
        ray = 1.0 * (np.arange(len(moving)) == at)
        if not scales[at]:  # centred coefficients run off together
            ray = mode.root @ (mode.root[at] / mode.spread[at]) / mode.spread[at]
            if _is_peak(target, mode.theta, ray * mode.spread[at]):
                continue  # its error is large only because other columns nearly repeat its own
        ends = target.constrain(mode.theta + np.outer([-3, 3], ray))
        before, after = model.tabulate(complete(model, ends, problem.rows, None))
        change = np.abs(after - before) / (np.abs(after) + np.abs(before) + 1e-300)
        if scales[at]:  # its slopes vanish with it, and are listed before it
            change[: np.flatnonzero(change >= 0.9 * np.nanmax(change))[-1]] = 0
        meaning = target.edge_meanings.get(at, "Use a simpler model, or method='sample'.")
        by_meaning.setdefault(meaning, []).append(model.labels[change.argmax()])
    return tuple(
        remedy_first(
            f"The estimate of {' and of '.join(map(repr, list(dict.fromkeys(labels))[:5]))} is at "
            f"the edge of its range, where standard errors do not hold. {meaning}"
        )
        for meaning, labels in by_meaning.items()
    )


def _is_peak(target: Target, theta: np.ndarray, error: np.ndarray) -> bool:
    """Whether the density falls as a normal's does, both ways along this standard error."""
    with np.errstate(all="ignore"):
        top, *sides = target.log_density(theta + np.outer([0, -_PROBE, _PROBE], error))
    return bool(np.allclose(top - sides, _PROBE**2 / 2, rtol=0.5))


def _at_bounds(problem: Problem, mode: Mode) -> list[str]:
    """The declaration's coordinates are whitened, so none of them stands for one parameter."""
    model, steps = problem.model, np.eye(len(mode.theta) + 1, len(mode.theta), -1)
    estimate, *near = model.tabulate(problem.any_target.constrain(mode.theta + 1e-3 * steps))
    sd = np.linalg.norm(mode.root.T @ (near - estimate), axis=0) / 1e-3
    ranges = ranges_of(model.priors, model.labels)
    return list(compress(model.labels, is_at_bound(ranges, estimate, sd)))
