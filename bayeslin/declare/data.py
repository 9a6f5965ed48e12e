"""How numbers enter a declaration, so that NUTS can swap them without compiling again.

It swaps every `pm.Data`, every array of floats, and each `number`. A plain Python float counts as
part of the model's form, as the 2 in x**2 does.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.logprob.abstract import MeasurableOp
from pytensor.graph import graph_replace


def number(values: Any) -> Any:
    """A constant that may differ from one fit to the next."""
    constant = pt.constant(np.asarray(values, dtype=float))
    constant.tag.swappable = True
    return constant


def by_row(name: str, values: np.ndarray, *dims: str) -> Any:
    """Data that a user may replace with other rows."""
    return pm.Data(name, values, dims=("row", *dims))


def data_name(text: str) -> str:
    """Without the separators that netCDF, PyMC and nutpie each reserve."""
    return text.replace("/", "÷").replace("::", ":").replace(",", ";").strip(":")


def unnamed(values: np.ndarray) -> Any:
    """Data of the training rows that new rows need not replace, such as their weights."""
    return pytensor.shared(np.asarray(values, dtype=float))


def weigh_rows(name: str, observed: Sequence[Any], weights: Any) -> None:
    """Count each row `weights` times. The observed variables stay, so that PyMC can predict."""
    # The variable itself has counted each row once.
    pm.Potential(name, sum(((weights - 1) * log_density_of(each).T).sum() for each in observed))


def log_density_of(variable: Any) -> Any:
    """At whatever value is observed. `pm.logp` alone may put copies in its parents' place."""
    blanks = {variable: variable.type()}

    def alone(random: Any) -> Any:
        node = random.owner
        return node.clone_with_new_inputs([*map(detached, node.inputs)]).outputs[random.index]

    def detached(argument: Any) -> Any:
        if argument.owner is None:
            return argument
        if isinstance(argument.owner.op, MeasurableOp) and argument.name is None:
            return alone(argument)  # a component of a mixture
        return blanks.setdefault(argument, argument.type())

    density = pm.logp(alone(variable), blanks[variable])
    return graph_replace(density, {blank: each for each, blank in blanks.items()}, strict=False)
