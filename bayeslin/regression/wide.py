"""Sparse predictors with too many columns to factorise, handled by products alone."""

from __future__ import annotations

import numpy as np
import scipy

from bayeslin.data.design import Design
from bayeslin.errors import Unsupported
from bayeslin.regression.identification import refuse_dependent
from bayeslin.regression.record import Regression
from bayeslin.regression.separation import refuse_separating_column
from bayeslin.terms.fixed import Fixed
from bayeslin.terms.priors.independent import LocationScale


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
    matrix = _operator(fixed, rows, flat / fixed.column_scale)
    probe = np.random.default_rng(0).standard_normal(fixed.width) * flat
    lost = probe - _least_squares(matrix, matrix @ probe)
    size = np.linalg.norm(lost)
    if size > 1e-3 and np.linalg.norm(matrix @ lost) < 1e-7 * size * np.sqrt(fixed.moments.count):
        refuse_dependent(
            fixed, model.count, names[np.abs(lost) > 1e-4 * np.abs(lost).max()].tolist()
        )
    refuse_separating_column(model, rows)


def interpolant(fixed: Fixed, rows: Design) -> np.ndarray:
    """The coefficients nearest the priors' means that fit every row exactly."""
    prior = fixed.quick_prior
    assert isinstance(prior, LocationScale)
    proper = prior.precision.all() and fixed.prior_is_centred
    if fixed.width < len(rows) or not proper:
        raise Unsupported("a factorisation would make the sparse columns dense")
    sd = prior.precision**-0.5
    fitted = fixed.matrix(rows).apply(prior.mu[None])[0] + (
        0 if rows.offset is None else rows.offset
    )
    matrix, wanted = (
        _operator(fixed, rows, sd),
        (rows.response - fitted) * np.sqrt(rows.precisions),
    )
    solution = _least_squares(matrix, wanted)
    if np.linalg.norm(matrix @ solution - wanted) > 1e-8 * np.linalg.norm(wanted):
        raise Unsupported("the mode has a closed form only at an exact fit")
    return prior.mu + sd * solution


def _operator(fixed: Fixed, rows: Design, units: np.ndarray) -> scipy.sparse.linalg.LinearOperator:
    matrix, root = fixed.matrix(rows), np.sqrt(rows.precisions)
    return scipy.sparse.linalg.LinearOperator(
        (len(rows), fixed.width),
        matvec=lambda v: matrix.apply((v * units)[None])[0] * root,
        rmatvec=lambda r: matrix.adjoint((r * root)[None])[0] * units,
        dtype=float,
    )


def _least_squares(matrix: scipy.sparse.linalg.LinearOperator, wanted: np.ndarray) -> np.ndarray:
    return scipy.sparse.linalg.lsmr(matrix, wanted, atol=1e-13, btol=1e-13, maxiter=5000)[0]
