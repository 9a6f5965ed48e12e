"""Checks on sparse predictors that have too many columns to factorise."""

from __future__ import annotations

import numpy as np

from bayeslin.data.design import Design
from bayeslin.linalg.ridge import solve_ridge
from bayeslin.regression.identification import refuse_dependent
from bayeslin.regression.record import Regression
from bayeslin.regression.separation import refuse_separating_column


def check_flat_columns(model: Regression, rows: Design) -> None:
    """Refuse the dependence that a Hessian would have shown, and the commonest separation."""
    fixed = model.main
    names, flat = np.array(fixed.names, dtype=object), fixed.flat
    constant = np.r_[[False] * fixed.first, fixed.moments.sd[:-1] == 0] & flat
    if fixed.first and constant.any():
        refuse_dependent(fixed, model.count, names[constant].tolist()[:1])
    if flat.sum() > len(rows):
        refuse_dependent(fixed, model.count, names[flat].tolist())
    # What least squares cannot recover of a random vector lies in the null space.
    A, widths, weights = fixed.matrix(rows), flat[None] / fixed.column_scale, rows.precisions
    probe = np.random.default_rng(0).standard_normal(fixed.width) * widths
    (lost,) = probe - solve_ridge(A, A.apply(probe), widths, penalty=0, weights=weights)
    seen, lost = np.average(A.apply(lost) ** 2, weights=weights) ** 0.5, lost * fixed.column_scale
    if np.linalg.norm(lost) > max(1e-3, 1e7 * seen):
        refuse_dependent(
            fixed, model.count, names[np.abs(lost) > 1e-4 * np.abs(lost).max()].tolist()
        )
    refuse_separating_column(model, rows)
