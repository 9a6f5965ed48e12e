"""The perceptron in PyMC: a prior over planes, times exp(-loss / temperature)."""

from __future__ import annotations

import pymc as pm

from bayeslin.data.design import Design
from bayeslin.declare.data import by_row, number, unnamed
from bayeslin.declare.priors import piece_of
from bayeslin.errors import Unsupported
from bayeslin.perceptron.model import LENGTH_POWER, GibbsPlane


def declare(model: GibbsPlane, rows: Design | None) -> pm.Model:
    if rows is None:
        raise Unsupported("the loss has no sufficient statistics")
    has_offset = model.encoding.intercept
    with pm.Model(coords=model.coords) as declared:
        # Only the weights' direction matters. The potential keeps their length near 1.
        weights = pm.Normal("weights", sigma=(len(model.names) + LENGTH_POWER) ** -0.5, dims="term")
        length = pm.math.sqrt((weights**2).sum())
        pm.Potential("length_prior", LENGTH_POWER * pm.math.log(length))
        offset = pm.Normal("offset", sigma=number(model.offset_sd)) if has_offset else 0

        declared.add_coord("row", length=len(rows))
        X = (by_row("X", rows.X, "term") - model.centre) / model.scale
        distance = pm.Deterministic("distance", X @ weights / length + offset, dims="row")
        loss = pm.math.maximum(0, -by_row("y_sign", 2.0 * rows.response - 1) * distance)
        pm.Potential("y", -(unnamed(rows.frequencies / model.temperature) * loss).sum())

        # The same plane in the data's own units, with ‖coef‖ = 1.
        raw = weights / length / model.scale
        size = pm.math.sqrt((raw**2).sum())
        plane = pm.Deterministic("coef", raw / size, dims="term")
        if has_offset:
            intercept = pm.Deterministic("intercept", (offset - raw @ model.centre) / size)
            plane = pm.math.concatenate([intercept[None], plane])
        for position, prior in model.own_priors.items():
            own = piece_of(model.labels[position], [prior])
            density = pm.logp(own.distribution.dist(**own.arguments), plane[position])
            pm.Potential(f"prior_{position}", density)
    return declared
