"""Slopes that are independent, given any scales that they share."""

from __future__ import annotations

from typing import Any

import numpy as np
import pymc as pm

from bayeslin.declare.data import number
from bayeslin.declare.pieces import Piece, joined
from bayeslin.declare.priors import piece_of, variable
from bayeslin.declare.transforms import Standardise
from bayeslin.priors import horseshoe_arguments
from bayeslin.regression.record import Regression
from bayeslin.regression.typical import typical_noise
from bayeslin.terms.fixed import Fixed


def independent_slopes(model: Regression, fixed: Fixed, sigma: Any) -> Any:
    """`sigma` is the sd of the model's noise, if it has one."""
    pieces, blocks = [], fixed.slope_blocks
    for position, at in enumerate(blocks):
        name = fixed.coef if len(blocks) == 1 else f"{fixed.coef}_{position}"
        priors = [fixed.coefficient_priors[fixed.first + j] for j in at]
        if priors[0].distribution == "Adaptive":
            sd = _adaptive_sd(fixed)
        elif priors[0].distribution == "Horseshoe":
            sd = _horseshoe_sd(name, fixed, at, _noise(model, fixed, sigma))
        else:
            pieces.append(piece_of(name, priors, (..., at), scores=fixed.scores))
            continue
        pieces.append(Piece(pm.Normal, {"mu": 0, "sigma": sd}, (..., at), Standardise()))
    return joined(fixed.coef, fixed.dims[fixed.coef], pieces)


def _adaptive_sd(fixed: Fixed) -> Any:
    """One learnt sd, in each column's own unit."""
    shared = fixed.shared
    assert shared is not None
    return variable(shared.name, shared.prior, support="positive") / shared.units


def _horseshoe_sd(name: str, fixed: Fixed, at: list[int], noise: Any) -> Any:
    """The regularised horseshoe of Piironen and Vehtari (2017), on standardised predictors."""
    given = horseshoe_arguments(fixed.coefficient_priors[fixed.first + at[0]])
    odds = given["expected_nonzero"] / (len(at) - given["expected_nonzero"])
    dim = fixed.dim if name == fixed.coef else f"{name}_term"
    pm.modelcontext(None).add_coord(dim, [fixed.columns.names[j] for j in at])

    overall = pm.HalfCauchy(f"{name}_global", beta=1)
    local = pm.HalfCauchy(f"{name}_local", beta=1, dims=(*fixed.scores.dims, dim))
    half_df = number(given["slab_df"] / 2)
    slab = pm.InverseGamma(f"{name}_slab", half_df, half_df)

    spike_sd = number(odds / np.sqrt(fixed.moments.count)) * noise * overall * local
    slab_variance = number(given["slab_scale"] * fixed.scale.unit) ** 2 * slab
    return (1 / spike_sd**2 + 1 / slab_variance) ** -0.5 / fixed.moments.scale[at]


def _noise(model: Regression, fixed: Fixed, sigma: Any) -> Any:
    if fixed is not model.main:
        return 1.0
    return number(typical_noise(model)) if sigma is None else sigma
