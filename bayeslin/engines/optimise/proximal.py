"""Newton's step under Laplace priors: the top of a quadratic less an L1 penalty, a lasso."""

from __future__ import annotations

import numpy as np
import scipy

from bayeslin.linalg.newton import Evaluation, Step, maximise
from bayeslin.protocols import Expansion, L1Penalty

_GROWTH = 4  # of the augmentation's weight, from one round to the next
_HEAVIEST = 1000  # times the greatest curvature
_CLOSED = 1e-14  # a gap, in the units of θ
_MOST_SWEEPS, _MOST_ROUNDS, _MOST_STEPS = 2000, 60, 200


def proximal_step(here: Expansion, theta: np.ndarray, l1: L1Penalty) -> np.ndarray:
    assert here.precision is not None
    values, vectors = np.linalg.eigh(here.precision)
    values = np.maximum(np.abs(values), 1e-10 * values.max())
    precision = (vectors * values) @ vectors.T
    if l1.is_separable:
        return _coordinate_descent(here.gradient, precision, theta, l1)
    # Coordinate descent would stall, so this is the method of multipliers.
    step, multipliers, weights = np.zeros_like(theta), np.zeros_like(l1.rate), l1.rate
    for _ in range(_MOST_ROUNDS):
        weights, before = np.minimum(_GROWTH * weights, _HEAVIEST * values.max()), multipliers
        at_zero = multipliers + weights * l1.gaps(theta)
        step, multipliers = _top_of_augmented(here.gradient, precision, l1, weights, at_zero, step)
        if abs((multipliers - before) / weights).max() < _CLOSED * (1 + abs(theta + step).max()):
            break
    return step


def _coordinate_descent(
    gradient: np.ndarray, precision: np.ndarray, theta: np.ndarray, l1: L1Penalty
) -> np.ndarray:
    """It skips the zeros, and so is quick where they are many."""
    directions = l1.over(len(theta))
    rate, centre = l1.rate @ directions, l1.centre @ directions
    position, slope, diagonal = theta - centre, gradient.copy(), np.diag(precision)
    for _ in range(_MOST_SWEEPS):
        largest = 0.0
        for j in np.flatnonzero((position != 0) | (np.abs(slope) > rate)):
            pull = position[j] * diagonal[j] + slope[j]
            move = np.sign(pull) * max(abs(pull) - rate[j], 0) / diagonal[j] - position[j]
            position[j] += move
            slope -= move * precision[j]
            largest = max(largest, move**2 * diagonal[j])
        if largest < 1e-22:
            break
    return position + centre - theta


def _top_of_augmented(
    gradient: np.ndarray,
    precision: np.ndarray,
    l1: L1Penalty,
    weights: np.ndarray,
    at_zero: np.ndarray,
    start: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The step that maximises the augmented Lagrangian, and the multipliers there.

    Each absolute value becomes Huber's function. Its slope is the multiplier, which is `at_zero`
    plus its weight times the gap's change, but never beyond its rate.
    """
    directions = l1.over(len(start))
    transposed = directions.T

    def unclipped(step: np.ndarray) -> np.ndarray:
        return at_zero + weights * (directions @ step)

    def sides(step: np.ndarray) -> np.ndarray:
        return np.trunc(unclipped(step) / l1.rate).clip(-1, 1)

    def evaluate(steps: np.ndarray) -> Evaluation:
        step = steps[0]
        slopes = (free := unclipped(step)).clip(-l1.rate, l1.rate)
        curve, huber = precision @ step, slopes @ ((free - slopes / 2) / weights)
        value = (gradient - curve / 2) @ steps.T - huber
        return Evaluation(value, kept=gradient - curve - transposed @ slopes)

    def solve(steps: np.ndarray, here: Evaluation) -> Step:
        before = sides(steps[0])
        curvature = precision + l1.curvature(weights * (before == 0), len(start))
        move = scipy.linalg.cho_solve(scipy.linalg.cho_factor(curvature), here.kept)
        # The function is one quadratic until a multiplier reaches or leaves its rate.
        is_exact = (sides(steps[0] + move) == before).all()
        return Step(move[None], np.array([0 if is_exact else here.kept @ move]), is_exact)

    found = maximise(start[None], evaluate, solve, 0, _MOST_STEPS)
    step = found.points[0] + found.step.kept * found.step.move[0]
    return step, unclipped(step).clip(-l1.rate, l1.rate)
