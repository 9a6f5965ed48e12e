"""Jeffreys' prior for binary logistic regression: half the log determinant of the information.

Coefficients here are (draws, width), for the centred columns.
"""

from __future__ import annotations

from operator import add

import numpy as np

from bayeslin.data.design import Design, Rows
from bayeslin.families.noise import logistic_curvature
from bayeslin.parallel import parallel_map, spans
from bayeslin.terms.fixed import Fixed


def log_density(fixed: Fixed, rows: Rows, coefficients: np.ndarray) -> np.ndarray:
    batches = spans(len(coefficients), 2**22 // fixed.width**2)
    signs, logs = np.hstack(
        [np.linalg.slogdet(_information(fixed, rows, coefficients[at])) for at in batches]
    )
    return np.where(signs > 0, logs / 2, -np.inf)


def gradient(fixed: Fixed, rows: Rows, coefficients: np.ndarray) -> np.ndarray:
    """With respect to the coefficients in their `units`."""
    information = np.nan_to_num(_information(fixed, rows, coefficients))
    covariance = np.linalg.pinv(information, rtol=1e-15, hermitian=True)

    def of_block(block: Design) -> np.ndarray:
        A = fixed.matrix(block).dense() * fixed.units
        eta = _eta(A, block, coefficients / fixed.units)
        leverage = np.array([((A @ each) * A).sum(axis=1) for each in covariance])
        leverage *= logistic_curvature(eta) * block.frequencies
        return -0.5 * (leverage * np.tanh(eta / 2)) @ A

    return rows.reduce(of_block, add)


def _information(fixed: Fixed, rows: Rows, coefficients: np.ndarray) -> np.ndarray:
    def of_block(block: Design) -> np.ndarray:
        A = fixed.matrix(block).dense() * fixed.units

        def of_draws(draws: slice) -> np.ndarray:
            eta = _eta(A, block, coefficients[draws] / fixed.units)
            return (A.T * (logistic_curvature(eta) * block.frequencies)[:, None]) @ A

        batches = spans(len(coefficients), 2**18 // max(A.size, 1))
        return np.concatenate(list(parallel_map(of_draws, batches)))

    return rows.reduce(of_block, add)


def _eta(A: np.ndarray, rows: Design, standard: np.ndarray) -> np.ndarray:
    return standard @ A.T + (0 if rows.offset is None else rows.offset)
