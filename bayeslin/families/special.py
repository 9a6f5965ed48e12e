"""Special functions by whole-array arithmetic, which is several times faster than SciPy's loops.

Small arrays, and the cells where a series is slow or would lose digits, still go to SciPy.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

FEWEST_CELLS = 1000
_HUGE = 1e30  # whose eighth power is still finite
_BERNOULLI = {2: 1 / 6, 4: -1 / 30, 6: 1 / 42, 8: -1 / 30, 10: 5 / 66, 12: -691 / 2730, 14: 7 / 6}
_STRIDE, _MOST_TERMS = 8, 128
_SLOW_SHARE = 0.03  # of the cells, which SciPy finishes sooner than more terms would
_LEAST_COMPLEMENT = 1e-3  # so that 1 - p keeps twelve digits


def mended(values: np.ndarray, is_sound: Any, exact: Callable[..., Any], *at: Any) -> np.ndarray:
    """`values`, with `exact(*at)` written over the cells that are not sound."""
    if (cells := np.logical_not(is_sound)).any():
        values[cells] = exact(*(np.broadcast_to(each, values.shape)[cells] for each in at))
    return values


# Log gamma and its derivatives: Stirling's series at x + 8, then eight steps back


def _suits_stirling(x: np.ndarray) -> bool:
    return x.size >= FEWEST_CELLS and x.dtype == float and x.min() > 1 / _HUGE and x.max() < _HUGE


def _stirling(inverse: np.ndarray, divisor: Callable[[int], int]) -> np.ndarray:
    """The sum over even n of the nth Bernoulli number × inverse^(n - 2) / divisor(n)."""
    square, total = inverse * inverse, np.zeros_like(inverse)
    for n, number in reversed(_BERNOULLI.items()):
        total *= square
        total += number / divisor(n)
    return total


def _steps(x: np.ndarray) -> list[np.ndarray]:
    """(x + k)(x + 7 - k), for k up to 3."""
    first = x * (x + 7)
    return [first, first + 6, first + 10, first + 12]


def log_gamma(x: np.ndarray) -> np.ndarray:
    if not _suits_stirling(x):
        return special.gammaln(x)
    (a, b, c, d), inverse = _steps(x), 1 / (x + 8)
    series = inverse * _stirling(inverse, lambda n: n * (n - 1)) + (np.log(2 * np.pi) / 2 - 8)
    return series - (x + 7.5) * np.log(inverse) - x - np.log(a * b * c * d)


def digamma(x: np.ndarray) -> np.ndarray:
    if not _suits_stirling(x):
        return special.digamma(x)
    (a, b, c, d), inverse = _steps(x), 1 / (x + 8)
    steps = (2 * x + 7) * ((a + b) / (a * b) + (c + d) / (c * d))
    return -np.log(inverse) - inverse * (0.5 + inverse * _stirling(inverse, int)) - steps


def trigamma(x: np.ndarray) -> np.ndarray:
    if not _suits_stirling(x):
        return special.zeta(2, x)
    square, inverse = (2 * x + 7) ** 2, 1 / (x + 8)
    steps = sum((square / each - 2) / each for each in _steps(x))
    return steps + inverse * (1 + inverse * (0.5 + inverse * _stirling(inverse, lambda _: 1)))


# Tails


def _series(log_first: np.ndarray, x: np.ndarray, ratio: Callable[[int], Any]) -> np.ndarray:
    """A sum of positive terms, each x × ratio(n) times the last. NaN where it has not settled."""
    term, total = np.ones(log_first.shape), np.ones(log_first.shape)
    for start in range(0, _MOST_TERMS, _STRIDE):
        for n in range(start, start + _STRIDE):
            term *= x
            term *= ratio(n)
            total += term
        if np.count_nonzero(is_slow := ~(term < 1e-16 * total)) <= _SLOW_SHARE * total.size:
            break
    total[is_slow | (log_first < -700)] = np.nan
    return total * np.exp(log_first)


def tail_from(
    known: np.ndarray, is_other: Any, exact: Callable[..., np.ndarray], *at: Any
) -> np.ndarray:
    """A probability, from itself or, where `is_other`, its complement. NaN means unknown."""
    tail = known * (1.0 - 2 * is_other) + is_other
    return mended(tail, (tail >= _LEAST_COMPLEMENT * is_other) & (tail <= 1), exact, *at)


@np.errstate(all="ignore")
def gamma_tail(shape: np.ndarray, x: np.ndarray, above: bool) -> np.ndarray:
    """The regularised incomplete gamma function, or its complement."""
    exact = special.gammaincc if above else special.gammainc
    if x.size < FEWEST_CELLS:
        return exact(shape, x)
    log_first = shape * np.log(x) - x - log_gamma(shape + 1)
    return tail_from(_series(log_first, x, lambda n: 1 / (shape + (n + 1))), above, exact, shape, x)


@np.errstate(all="ignore")
def beta_series(a: np.ndarray, b: np.ndarray, total: np.ndarray, x: np.ndarray) -> np.ndarray:
    """The regularised incomplete beta function where x is not near 1, and otherwise NaN.

    `total` is a + b, which may have fewer cells.
    """
    if np.prod(shape := np.broadcast_shapes(a.shape, b.shape, x.shape)) < FEWEST_CELLS:
        return np.full(shape, np.nan)
    log_first = a * np.log(x) + b * np.log1p(-x)
    log_first += log_gamma(total) - log_gamma(a + 1) - log_gamma(b)
    # Large shapes' log gammas cancel.
    return _series(
        log_first + np.where(total < 500, 0, np.nan), x, lambda n: (total + n) / (a + (n + 1))
    )
