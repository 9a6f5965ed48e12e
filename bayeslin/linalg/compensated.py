"""Least-squares residuals in more than double precision, using doubles alone.

`np.longdouble` would be simpler, but on Windows and Apple silicon it is only a double. Here a
value is a pair of doubles, stacked along the first axis, whose sum it is.
"""

import numpy as np

_BITS = 53


def residual_products(
    X: np.ndarray,
    centre: np.ndarray,
    coefficients: np.ndarray,
    response: np.ndarray,
    offset: np.ndarray | float,
    weights: np.ndarray | float,
) -> np.ndarray:
    """AᵀW(response - offset - A @ coefficients) as a pair, where A is X - centre."""
    centred, lost = _exact_sum(X, -centre)
    target, target_lost = _exact_sum(response, -offset)
    high, low = _product(np.column_stack([target, centred]), np.r_[1, -coefficients])
    residual, residual_lost = _exact_sum(high, low + target_lost - lost @ coefficients)

    # Two halves multiply exactly, and what they leave is small enough to round.
    leading, rest = _split(residual, residual, _BITS // 2)
    weight, weight_rest = _split(weights, weights, _BITS // 2)
    weighted, weighted_rest = leading * weight, leading * weight_rest
    weighted_rest += (rest + residual_lost) * weights

    high, low = _product(centred.T, weighted)
    return np.array([high, low + weighted_rest @ centred + residual * weights @ lost])


def add_pairs(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    high, lost = _exact_sum(left[0], right[0])
    return np.array([high, lost + left[1] + right[1]])


def _exact_sum(a: np.ndarray, b: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
    """The rounded sum and what the rounding lost, by Knuth's two-sum."""
    total = a + b
    b_kept = total - a
    return total, (a - (total - b_kept)) + (b - b_kept)


def _product(matrix: np.ndarray, vector: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`matrix @ vector`, with leading parts so short that BLAS sums their products exactly."""
    bits = (_BITS - len(vector).bit_length()) // 2
    # The vector's powers of two move into the matrix, so that a row's terms share one scale.
    vector, exponents = np.frexp(vector)
    matrix = matrix * np.ldexp(vector != 0, exponents, dtype=float)
    leading, rest = _split(matrix, np.abs(matrix).max(axis=1, keepdims=True, initial=0), bits)
    vector_leading, vector_rest = _split(vector, 0.5, bits)
    return leading @ vector_leading, leading @ vector_rest + rest @ vector


def _split(
    values: np.ndarray | float, largest: np.ndarray | float, bits: int
) -> tuple[np.ndarray, np.ndarray]:
    """The values rounded to the first `bits` binary places of `largest`, and the exact rest."""
    shift = np.ldexp(1.5, np.frexp(largest)[1] + _BITS - 1 - bits)
    leading = (values + shift) - shift
    return leading, values - leading
