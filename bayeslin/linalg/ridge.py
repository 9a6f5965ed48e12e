"""Least squares under a diagonal penalty, solved in the way that suits the columns."""

from __future__ import annotations

import numpy as np
import scipy

from bayeslin.linalg.design import ColumnBlock


def solve_ridge(
    block: ColumnBlock,
    y: np.ndarray,
    widths: np.ndarray,
    means: np.ndarray | float = 0.0,
    *,
    penalty: float = 1.0,
    weights: np.ndarray | float = 1.0,
) -> np.ndarray:
    """The x that minimises Σ weights·(y - Ax)² + penalty·‖(x - means) / widths‖², for each draw.

    `widths` is (draws, columns), and `y` and `means` may vary by draw too. A penalty of zero gives
    the limit: of the best fits, the one nearest the means.
    """
    roots = np.sqrt(weights) * np.ones(block.values.shape[0])
    wanted = (y - block.apply(means + np.zeros(widths.shape))) * roots
    if block.is_sparse or not penalty:
        pairs = zip(widths, wanted, strict=True)
        return means + widths * [_by_products(block, roots, *each, penalty) for each in pairs]
    A = block.values * roots[:, None]
    ridge = penalty * np.eye(min(A.shape))
    if len(A) >= A.shape[1]:
        system = A.T @ A * widths[:, None] * widths[..., None] + ridge
        return means + widths * np.linalg.solve(system, (wanted @ A * widths)[..., None])[..., 0]
    system = np.array([(scaled := A * each) @ scaled.T for each in widths]) + ridge
    return means + widths**2 * (np.linalg.solve(system, wanted[..., None])[..., 0] @ A)


def _by_products(
    block: ColumnBlock, roots: np.ndarray, widths: np.ndarray, wanted: np.ndarray, penalty: float
) -> np.ndarray:
    operator = scipy.sparse.linalg.LinearOperator(
        block.values.shape,
        matvec=lambda z: block.apply(z * widths) * roots,
        rmatvec=lambda residual: block.adjoint(residual * roots) * widths,
        dtype=float,
    )
    options = {"atol": 1e-13, "btol": 1e-13, "maxiter": 5000}
    return scipy.sparse.linalg.lsmr(operator, wanted, penalty**0.5, **options)[0]
