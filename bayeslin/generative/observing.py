"""The rows inside a generative model's PyMC declaration."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from bayeslin.data.design import Design
from bayeslin.declare import declaring
from bayeslin.generative import cells
from bayeslin.generative.part import Features, Observation
from bayeslin.limits import require_memory


def observe(
    model: Any, features: Sequence[Features], rows: Design, *, counted: bool = True
) -> list[tuple[Observation, Any]]:
    """Declare `y`, then the columns given `y`. Returns each group of columns with its `pm.Data`.

    Rows that are not `counted` have a weight of zero, as have any that replace them.
    """
    import pymc as pm

    require_memory(3 * math.prod(rows.X.shape), "A PyMC model of every row", "Use fewer rows.")
    X = cells.dense(rows.X)
    model.add_coord("row", length=len(rows))  # which follows whichever data are replaced
    classes = pm.Data("y_data", rows.response.astype(np.int64), dims="row")
    # Sized by the axis, so that new rows need no classes.
    y = pm.Categorical(
        "y", model["class_prior"], observed=classes, shape=model.dim_lengths["row"], dims="row"
    )
    observed, variables = [], [(y, classes)]
    for part in features:
        for each in part.observations(model):
            dtype = np.int64 if issubclass(each.distribution, pm.Discrete) else float
            numbers = X[:, part.positions][:, each.columns].astype(dtype)
            values = pm.Data(f"{each.name}_data", numbers, dims=each.dims)
            given = each.arguments(y, values)
            x = each.distribution(each.name, **given, observed=values, dims=each.dims)
            observed.append((each, values))
            variables.append((x, values))
    if rows.weights is not None or not counted:
        # Beside the observed variables, and not in their place, so that PyMC can still predict.
        repeats = (declaring.data("weights", rows.weights) if counted else 0) - 1
        total = sum((repeats * pm.logp(x, values).T).sum() for x, values in variables)
        pm.Potential("row_weights", total)
    return observed


def add_log_joint(model: Any, observed: Sequence[tuple[Observation, Any]]) -> None:
    """log p(x, class) for each row and each class, from which classes are predicted."""
    import pymc as pm
    import pytensor.tensor as pt

    classes = np.arange(len(model.coords["class"]))
    total = pt.zeros((model.dim_lengths["row"], 1)) + pt.log(model["class_prior"])
    for each, values in observed:
        given = each.arguments(classes[None], values[:, None])
        densities = pm.logp(each.distribution.dist(**given), values[:, None])
        total += densities.sum(axis=-1) if densities.ndim == 3 else densities
    pm.Deterministic("log_joint", total, dims=("row", "class"))
