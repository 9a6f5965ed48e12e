"""Coefficients as PyMC variables."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayeslin.likelihoods import declaring
from bayeslin.likelihoods.conditional.scores import Scores
from bayeslin.priors import (
    FLAT,
    Prior,
    horseshoe_arguments,
    is_flat,
    is_hierarchical,
    pymc_distribution,
)


@dataclass(frozen=True)
class Block:
    """Coefficients that one PyMC variable can hold, since their priors differ only in numbers."""

    name: str
    positions: list[int]
    priors: list[Prior]


@dataclass(frozen=True)
class Units:
    """What sets the horseshoe's scales."""

    columns: np.ndarray  # each predictor's sd
    eta: float  # the unit of the linear predictor
    noise: Any  # the residual sd, or its stand-in on the scale of eta
    rows: float


def blocks_of(name: str, priors: Sequence[Prior], keys: Sequence[str | None]) -> list[Block]:
    grouped: dict[object, list[int]] = {}
    for position, (prior, key) in enumerate(zip(priors, keys, strict=True)):
        alike = key if is_hierarchical(prior) else (prior.distribution, *sorted(prior.parameters))
        grouped.setdefault(alike, []).append(position)
    return [
        Block(name if len(grouped) == 1 else f"{name}_{number}", at, [priors[i] for i in at])
        for number, at in enumerate(grouped.values())
    ]


def declare_slopes(blocks: Sequence[Block], scores: Scores, units: Units) -> Any:
    """The variable `coef`."""
    import pymc as pm
    import pytensor.tensor as pt

    by_class = ("class",) if scores.several else ()
    if len(blocks) == 1:
        return declare_block(blocks[0], scores, ("term",), units)
    parts = [pt.zeros((len(scores.to_classes), 0) if scores.several else (0,))]
    for block in blocks:
        pm.modelcontext(None).add_coord(f"{block.name}_term", block.positions)
        parts.append(declare_block(block, scores, (f"{block.name}_term",), units))
    order = np.argsort([position for block in blocks for position in block.positions])
    joined = pt.concatenate(parts, axis=-1)[..., order.astype(int)]
    return pm.Deterministic("coef", joined, dims=(*by_class, "term"))


def declare_block(block: Block, scores: Scores, dims: tuple[str, ...], units: Units) -> Any:
    """One variable over `dims`, and over the classes too if there are several scores."""
    import pymc as pm

    name, first = block.name, block.priors[0]
    priors = block.priors if dims else first
    by_class = ("class", *dims) if scores.several else dims

    def independent(label: str) -> Any:
        if first.distribution == "Horseshoe":
            return _horseshoe(label, block, by_class, units)
        return declaring.variable(label, priors, dims=by_class or None)

    if scores.basis is None:
        return independent(name)
    if is_hierarchical(first):
        raw = independent(f"{name}_raw")
        return pm.Deterministic(name, raw - raw.mean(axis=0), dims=by_class)
    # Normal coordinates in an orthonormal basis are the same normal, restricted to sum to zero.
    direct = first.distribution == "Normal" or is_flat(first)
    free = declaring.variable(f"{name}_free", priors if direct else FLAT, dims=("score", *dims))
    value = pm.Deterministic(name, pm.math.dot(scores.basis, free), dims=by_class)
    if not direct:
        given = declaring.arguments(name, block.priors, vector=bool(dims))
        pm.Potential(f"{name}_prior", pm.logp(pymc_distribution(first).dist(**given), value).sum())
    return value


def free_values(name: str, draws: np.ndarray, scores: Scores) -> dict[str, np.ndarray]:
    """Draws of a block as draws of the free variable that `declare_block` made for it."""
    if scores.basis is None:
        return {name: draws}
    return {f"{name}_free": np.einsum("ks,dk...->ds...", scores.basis, draws)}


def _horseshoe(name: str, block: Block, dims: tuple[str, ...], units: Units) -> Any:
    """The regularised horseshoe of Piironen and Vehtari (2017), on standardised predictors."""
    import pymc as pm

    given = horseshoe_arguments(block.priors[0])
    odds = given["expected_nonzero"] / (len(block.positions) - given["expected_nonzero"])
    guess = declaring.data(f"{name}_global_guess", odds / np.sqrt(units.rows)) * units.noise
    overall = guess * pm.HalfCauchy(f"{name}_global", beta=1)
    local = pm.HalfCauchy(f"{name}_local", beta=1, dims=dims)
    slab = declaring.data(f"{name}_slab_scale", given["slab_scale"] * units.eta) ** 2
    slab *= pm.InverseGamma(f"{name}_slab", given["slab_df"] / 2, given["slab_df"] / 2)
    width = (1 / (overall * local) ** 2 + 1 / slab) ** -0.5
    columns = declaring.data(f"{name}_column_sd", units.columns[block.positions])
    information = declaring.data(f"{name}_rows", units.rows) / units.noise**2
    standard = declaring.standard_normal(name, width**2 * information, dims=dims)
    return pm.Deterministic(name, standard * width / columns, dims=dims)
