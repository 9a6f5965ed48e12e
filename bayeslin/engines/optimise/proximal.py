"""Newton's step under Laplace priors: the top of a quadratic with kinks, which is a lasso."""

from __future__ import annotations

import numpy as np
import scipy

from bayeslin.protocols import Expansion, Kinks

_GROWTH = 4  # of the stiffness, from one round to the next
_STIFFEST = 1000  # times the greatest curvature
_ON_KINK = 1e-14  # in the units of θ
_MOST_SWEEPS, _MOST_ROUNDS, _MOST_STEPS = 2000, 60, 200


def proximal_step(here: Expansion, theta: np.ndarray, kinks: Kinks) -> np.ndarray:
    assert here.precision is not None
    values, vectors = np.linalg.eigh(here.precision)
    values = np.maximum(np.abs(values), 1e-10 * values.max())
    quadratic = Expansion(0, here.gradient, (vectors * values) @ vectors.T)
    if not kinks.are_oblique:
        return _by_coordinates(quadratic, theta, kinks)
    return _by_multipliers(quadratic, theta, kinks, _STIFFEST * values.max())


def _by_coordinates(quadratic: Expansion, theta: np.ndarray, kinks: Kinks) -> np.ndarray:
    """Coordinate descent, which skips the zeros and so is quick where they are many."""
    assert quadratic.precision is not None
    precision, directions = quadratic.precision, kinks.over(len(theta))
    rate, centre = kinks.rate @ directions, kinks.centre @ directions
    position, slope, diagonal = theta - centre, quadratic.gradient.copy(), np.diag(precision)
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


def _by_multipliers(
    quadratic: Expansion, theta: np.ndarray, kinks: Kinks, stiffest: float
) -> np.ndarray:
    """The method of multipliers, for oblique kinks, on which coordinate descent would stall.

    Each round replaces every kink by a spring, which pulls no harder than the kink's rate. It
    starts from the pull that the last round ended with, so the gaps close at a finite stiffness.
    """
    step, pull, stiffness = np.zeros_like(theta), np.zeros_like(kinks.rate), kinks.rate
    for _ in range(_MOST_ROUNDS):
        stiffness = np.minimum(_GROWTH * stiffness, stiffest)
        at_start = pull + stiffness * kinks.gaps(theta)
        step, moved = _top_with_springs(quadratic, kinks, stiffness, at_start, step)
        if np.abs((moved - pull) / stiffness).max() < _ON_KINK * (1 + np.abs(theta + step).max()):
            break
        pull = moved
    return step


def _top_with_springs(
    quadratic: Expansion,
    kinks: Kinks,
    stiffness: np.ndarray,
    at_start: np.ndarray,
    step: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The best step and the springs' pull there. `at_start` is their pull at a step of zero."""
    assert quadratic.precision is not None
    precision, directions = quadratic.precision, kinks.over(len(step))
    transposed = directions.T

    def pull(step: np.ndarray) -> np.ndarray:
        return np.clip(at_start + stiffness * (directions @ step), -kinks.rate, kinks.rate)

    def gradient(step: np.ndarray) -> np.ndarray:
        return quadratic.gradient - precision @ step - transposed @ pull(step)

    def at_limit(step: np.ndarray) -> np.ndarray:
        return np.trunc(pull(step) / kinks.rate)

    def slope(length: float, step: np.ndarray, move: np.ndarray) -> float:
        return float(gradient(step + length * move) @ move)

    for _ in range(_MOST_STEPS):
        limits = at_limit(step)
        curvature = precision + kinks.curvature(stiffness * (limits == 0), len(step))
        move = scipy.linalg.cho_solve(scipy.linalg.cho_factor(curvature), gradient(step))
        # The function is one quadratic until a spring reaches or leaves its limit.
        if (at_limit(step + move) == limits).all() or slope(0, step, move) <= 0:
            return step + move, pull(step + move)
        if slope(1, step, move) < 0:
            move *= scipy.optimize.brentq(slope, 0, 1, (step, move), rtol=1e-3, disp=False)
        step = step + move
    return step, pull(step)
