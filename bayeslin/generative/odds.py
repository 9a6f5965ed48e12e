"""Intervals for class probabilities in closed form, where the posterior pins the scores down.

A class's log odds against the rest are then nearly linear in the scores. Their variance and skew
follow from the scores' cumulants, and their mean from the probability, which is known exactly.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

# Of the log odds of any class in doubt. Past these a row needs draws.
_MOST_VARIANCE, _MOST_SKEWNESS = 0.4, 0.2
_NO_DOUBT = 1e-6  # an interval this near to 0 or 1 need not be right in its own digits


@dataclass(frozen=True)
class ScoreSpread:
    """How rows' log scores vary over the posterior. The arrays are (rows, classes)."""

    # Of the parts that are independent between classes.
    variance: np.ndarray
    third: np.ndarray
    # From weights that sum to 1: what the parameters that the classes share add to those two
    # cumulants of each score less the scores' weighted mean.
    shared: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]] | None = None


def probability_ends(proba: np.ndarray, spread: ScoreSpread, prob: float) -> np.ndarray:
    """(rows, classes, 2), with NaN in the rows for which the closed form is not accurate."""
    normal = ndtri((1 + prob) / 2)
    with np.errstate(all="ignore"):
        rest, variance, rest_third, shared_third = _against_the_rest(proba, spread)
        # Given the row, the posterior is a mixture: either the class or a rival has also seen it.
        own, rival = proba * (variance + spread.third), rest * (variance + rest_third)
        third = spread.third - rest_third + shared_third
        total = own + rival + own * rival
        sd = np.sqrt(total)
        centre = (own - rival) / 2 + third / 6 * ((normal**2 - 1) / total - 1)
        moves = np.exp(centre - normal * sd), np.exp(centre + normal * sd)
        ends = np.empty((*proba.shape, 2))
        for side, odds in enumerate(moves):
            odds *= proba
            np.divide(odds, odds + rest, out=ends[..., side])
        is_mild = variance <= _MOST_VARIANCE
        # Skews that cancel still leave their kurtosis. The classes' own are all negative.
        is_mild &= np.abs(shared_third) - spread.third - rest_third <= _MOST_SKEWNESS * total * sd
        if not is_mild.all():
            # The mean of a probability bounds its quantiles, whatever its distribution.
            is_mild |= np.minimum(proba, rest) < _NO_DOUBT * (1 - prob) / 2
            ends[~is_mild.all(axis=1)] = np.nan
    return ends


def _against_the_rest(proba: np.ndarray, spread: ScoreSpread) -> tuple[np.ndarray, ...]:
    """The rivals' probability, the log odds' variance, and two parts of their third cumulant."""
    # The likeliest class's rivals are summed apart, since taking it off a total would lose them.
    top = np.arange(len(proba)), proba.argmax(axis=1)
    rivals, rest = proba.copy(), 1 - proba
    rivals[top] = 0
    rest[top] = rivals.sum(axis=1)
    rivals /= rest[top].clip(1e-300)[:, None]

    squares, inverse = proba * proba, 1 / rest
    second, third = squares * spread.variance, squares * proba * spread.third
    second = second.sum(axis=1, keepdims=True) - second
    third = third.sum(axis=1, keepdims=True) - third
    scale, shared_third = inverse * inverse, np.zeros_like(proba)
    if spread.shared:
        shared_second, shared_third = spread.shared(proba)
        second += shared_second
    second *= scale
    scale *= inverse
    third *= scale
    shared_third *= scale

    squares = rivals * rivals
    second[top] = np.vecdot(squares, spread.variance)
    third[top] = np.vecdot(squares * rivals, spread.third)
    if spread.shared:
        shared_second, of_top = spread.shared(rivals)
        second[top] += shared_second[top]
        shared_third[top] = of_top[top]
    return rest, second + spread.variance, third, shared_third
