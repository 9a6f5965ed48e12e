"""Rising factorials, which the gamma and beta mixtures share.

As `size` grows the plain forms cancel, so Stirling's series takes over.
"""

import numpy as np

from bayeslin.families.special import digamma, log_gamma, trigamma

_LARGE = 1e3


def log_rising(count: np.ndarray, size: np.ndarray) -> np.ndarray:
    """log Γ(size + count) / (Γ(size) size^count), which tends to 0 as the size grows."""
    end = size + count
    plain = log_gamma(end) - log_gamma(size) - count * np.log(size)
    if (size < _LARGE).all():
        return plain
    stirling = (end - 0.5) * np.log1p(count / size) - count - count / (12 * size * end)
    return np.where(size < _LARGE, plain, stirling)


def rising_slope(count: np.ndarray, size: np.ndarray) -> np.ndarray:
    """The derivative of `log_rising` in log size."""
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
