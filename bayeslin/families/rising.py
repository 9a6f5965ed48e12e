"""Rising factorials, which the gamma and beta mixtures share.

As `size` grows the plain forms cancel, so Stirling's series takes over.
"""

import math
from collections.abc import Callable

import numpy as np

from bayeslin.families.special import FEWEST_CELLS, digamma, log_gamma, trigamma

_LARGE = 1e3
_MOST_FACTORS = 20  # up to which the product itself is quicker


def _factors(count: np.ndarray, size: np.ndarray) -> list[np.ndarray] | None:
    """For each factor but the first, its step: 0 past the count. None unless they are few."""
    if size.size < FEWEST_CELLS or count.max() > _MOST_FACTORS or not size.min() > 1e-12:
        return None
    is_whole = (count == np.floor(abs(count))).all()
    return [step * (step < count) for step in np.arange(1.0, count.max())] if is_whole else None


def log_rising(count: np.ndarray, size: np.ndarray) -> np.ndarray:
    """log Γ(size + count) / (Γ(size) size^count), which tends to 0 as the size grows."""
    if steps := _factors(count, size):
        inverse = 1 / size
        return np.log(math.prod(1 + step * inverse for step in steps))
    end = size + count
    plain = log_gamma(end) - log_gamma(size) - count * np.log(size)
    if (size < _LARGE).all():
        return plain
    stirling = (end - 0.5) * np.log1p(count / size) - count - count / (12 * size * end)
    return np.where(size < _LARGE, plain, stirling)


def rising_slope(count: np.ndarray, size: np.ndarray) -> np.ndarray:
    """The derivative of `log_rising` in log size."""
    if steps := _factors(count, size):
        return -np.asarray(sum(step / (size + step) for step in steps))
    end = size + count
    plain = size * (digamma(end) - digamma(size)) - count
    if (size < _LARGE).all():
        return plain
    series = count / (2 * end) + (1 / size - size / end**2) / 12
    return np.where(size < _LARGE, plain, size * np.log1p(count / size) - count + series)


def rising_bend(count: np.ndarray, size: np.ndarray) -> np.ndarray:
    """The second derivative of `log_rising` in log size."""
    end = size + count
    rest = count + size**2 * (trigamma(end) - trigamma(size))
    if not (size < _LARGE).all():
        series = count * (size + end) / (2 * end**2) + (1 / size - size**2 / end**3) / 6
        rest = np.where(size < _LARGE, rest, count**2 / end - series)
    return rising_slope(count, size) + rest


def by_count(function: Callable[..., np.ndarray], y: np.ndarray, size: np.ndarray) -> np.ndarray:
    """function(y, size). With one size for all rows, the distinct counts are few and cheap."""
    if size.shape[-1] > 1:
        return function(y, size)
    counts, which = np.unique(y, return_inverse=True)
    return function(counts, size).take(which, axis=1)
