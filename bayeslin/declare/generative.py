"""What the discriminants and naive Bayes share: p(x, y) = p(y) Π p(some columns | y)."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayeslin.data.design import Design
from bayeslin.declare.data import by_row, unnamed, weigh_rows
from bayeslin.declare.pieces import Piece, joined
from bayeslin.declare.priors import piece_of, variable
from bayeslin.generative import cells
from bayeslin.generative.model import GenerativeModel
from bayeslin.generative.normal import NormalFeatures
from bayeslin.generative.shares import Shares
from bayeslin.limits import require_memory
from bayeslin.priors import Prior, is_hierarchical


@dataclass(frozen=True)
class Observation:
    """The distribution of some columns, given the class."""

    name: str
    columns: Any  # an index into X
    dims: tuple[str, ...]  # after "row"
    distribution: Any
    arguments: Callable[[Any, Any], Mapping[str, Any]]  # from the rows' classes and values


def class_prior(model: GenerativeModel, summarised: bool) -> None:
    part = model.class_shares
    shares(part, dirichlet(part.name, part.priors[part.name], part.a), summarised)


def dirichlet(name: str, prior: Prior, a: np.ndarray, run: slice = slice(None)) -> list[Piece]:
    """The prior of a run of shares. There is none for a single outcome, whose share is 1."""
    a = a[..., run]
    if a.shape[-1] == 1:
        return []
    if is_hierarchical(prior):
        a = variable(f"{name}_a", prior.parameters["a"], support="positive") * a
    return [Piece(pm.Dirichlet, {"a": a}, (..., run))]


def shares(part: Shares, pieces: Sequence[Piece], summarised: bool) -> Any:
    """If the rows are `summarised`, with the likelihood of their counts."""
    found = joined(part.name, part.dims[part.name], pieces, rest=1)
    if summarised:
        pm.Potential(f"{part.name}_likelihood", (part.counts * pm.math.log(found)).sum())
    return found


# Normal columns. One that is constant over all the rows is left out.


def class_means(part: NormalFeatures, tied: Callable[[np.ndarray, np.ndarray], Piece]) -> Any:
    """`tied` gives the conjugate prior of some columns' means, from its centre and the columns."""
    columns = part.active[part.plain]
    if part.kappa.any():
        pieces = [tied(part.report_means(part.mu)[:, columns], columns)]
    else:
        pieces = [Piece(pm.Flat, {}, np.s_[:, columns])]
    for position, (prior, own) in enumerate(part.others):
        pieces.append(piece_of(f"means_{position}", [prior], np.s_[:, part.active[own]]))
    return joined("means", part.dims["means"], pieces, rest=part.total.mean)


def among(values: Any, columns: np.ndarray, part: NormalFeatures, axes: int = 1) -> Any:
    """These columns along the last axes."""
    if len(columns) == len(part.positions):
        return values
    return values[..., *np.ix_(*[columns] * axes)]


def normal_columns(part: NormalFeatures, distribution: Any, arguments: Any) -> list[Observation]:
    if not len(part.active):
        return []
    dim = "feature" if len(part.active) == len(part.positions) else "varying_feature"
    pm.modelcontext(None).add_coord(dim, part.active_names)
    return [Observation("x", part.positions[part.active], (dim,), distribution, arguments)]


# The rows


def observe(
    model: GenerativeModel, observations: Sequence[Observation], rows: Design | None
) -> None:
    """Declare `y`, the columns given `y`, and log p(x, class), from which classes are predicted.

    Without rows, one that counts for nothing keeps a place for new ones.
    """
    declared, weights = pm.modelcontext(None), None
    if rows is None:
        rng = np.random.default_rng(0)
        draw = {name: v for part in model.parts for name, v in part.draws(1, rng).items()}
        rows, weights = Design(*model.generate(draw, rng)), 0
    elif rows.weights is not None:
        weights = unnamed(rows.weights)
    require_memory(3 * math.prod(rows.X.shape), "A PyMC model of every row", "Use fewer rows.")
    X, every_class = cells.dense(rows.X), np.arange(len(model.coords["class"]))[None]

    declared.add_coord("row", length=len(rows))
    count, classes = declared.dim_lengths["row"], by_row("y_data", rows.response.astype(np.int64))
    # Sized by the axis, so that new rows need no classes.
    y = pm.Categorical("y", declared["class_prior"], observed=classes, shape=count, dims="row")
    observed, log_joint = [y], pt.zeros((count, 1)) + pt.log(declared["class_prior"])
    for each in observations:
        dtype = np.int64 if issubclass(each.distribution, pm.Discrete) else float
        x = by_row(f"{each.name}_data", X[:, each.columns].astype(dtype), *each.dims)
        dims = ("row", *each.dims)
        observed.append(each.distribution(each.name, **each.arguments(y, x), observed=x, dims=dims))
        by_class = each.distribution.dist(**each.arguments(every_class, x[:, None]))
        densities = pm.logp(by_class, x[:, None])
        log_joint += densities.sum(axis=-1) if densities.ndim == 3 else densities
    pm.Deterministic("log_joint", log_joint, dims=("row", "class"))
    if weights is not None:
        weigh_rows("row_weights", observed, weights)
