"""Sparse predictors with too many columns to factorise, handled by products alone."""

from __future__ import annotations

import numpy as np
import scipy

from bayeslin.data.design import Design
from bayeslin.errors import Unsupported
from bayeslin.likelihoods.conditional.coefficient_priors import LocationScale
from bayeslin.likelihoods.conditional.identification import refuse_dependent
from bayeslin.likelihoods.conditional.layout import Layout
from bayeslin.likelihoods.conditional.predictors import Predictors
from bayeslin.likelihoods.conditional.separation import refuse_separating_column


def check_flat_columns(layout: Layout, rows: Design) -> None:
    """Refuse the dependence that a Hessian would have shown, and the commonest separation."""
    names, flat = np.array(layout.coefficient_names, dtype=object), layout.flat
    constant = np.r_[[False] * layout.has_intercept, layout.moments.sd[:-1] == 0] & flat
    if layout.has_intercept and constant.any():
        refuse_dependent(layout, names[constant].tolist()[:1])
    if flat.sum() > len(rows):
        refuse_dependent(layout, names[flat].tolist())
    # What least squares cannot recover of a random vector lies in the null space.
    units = flat / np.r_[[1.0] * layout.has_intercept, layout.column_scale]
    matrix = _operator(layout, rows, units)
    probe = np.random.default_rng(0).standard_normal(layout.width) * flat
    lost = probe - _least_squares(matrix, matrix @ probe)
    size = np.linalg.norm(lost)
    if size > 1e-3 and np.linalg.norm(matrix @ lost) < 1e-7 * size * np.sqrt(layout.moments.count):
        refuse_dependent(layout, names[np.abs(lost) > 1e-4 * np.abs(lost).max()].tolist())
    refuse_separating_column(layout, rows)


def interpolant(layout: Layout, rows: Design) -> np.ndarray:
    """The coefficients nearest the priors' means that fit every row exactly."""
    prior = LocationScale.of(layout.coefficient_priors)
    proper = prior.is_normal and prior.precision.all() and layout.intercept_is_centred
    if layout.width < len(rows) or not proper:
        raise Unsupported("a factorisation would make the sparse columns dense")
    sd = prior.precision**-0.5
    fitted = Predictors.of(layout, rows).eta(prior.mu[None, None])[0, 0]
    matrix, wanted = (
        _operator(layout, rows, sd),
        (rows.response - fitted) * np.sqrt(rows.frequencies),
    )
    solution = _least_squares(matrix, wanted)
    if np.linalg.norm(matrix @ solution - wanted) > 1e-8 * np.linalg.norm(wanted):
        raise Unsupported("the mode has a closed form only at an exact fit")
    return prior.mu + sd * solution


def _operator(
    layout: Layout, rows: Design, units: np.ndarray
) -> scipy.sparse.linalg.LinearOperator:
    predictors, root = Predictors.of(layout, rows), np.sqrt(rows.frequencies)
    return scipy.sparse.linalg.LinearOperator(
        (len(rows), layout.width),
        matvec=lambda v: predictors.times((v * units)[None])[0] * root,
        rmatvec=lambda r: predictors.gather((r * root)[None])[0] * units,
        dtype=float,
    )


def _least_squares(matrix: scipy.sparse.linalg.LinearOperator, wanted: np.ndarray) -> np.ndarray:
    return scipy.sparse.linalg.lsmr(matrix, wanted, atol=1e-13, btol=1e-13, maxiter=5000)[0]
