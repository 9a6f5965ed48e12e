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
from pytensor.graph import graph_replace


def number(values: Any) -> Any:
    """A constant that may differ from one fit to the next."""
    constant = pt.constant(np.asarray(values, dtype=float))
    constant.tag.swappable = True
    return constant


def by_row(name: str, values: np.ndarray, *dims: str) -> Any:
    """Data that a user may replace with other rows."""
    return pm.Data(name, values, dims=("row", *dims))


def unnamed(values: np.ndarray) -> Any:
    """Data of the training rows that new rows need not replace, such as their weights."""
    return pytensor.shared(np.asarray(values, dtype=float))


def weigh_rows(name: str, observed: Sequence[Any], weights: Any) -> None:
    """Count each row `weights` times. The observed variables stay, so that PyMC can predict."""
    total = 0
    for variable in observed:
        value = variable.type()
        density = graph_replace(pm.logp(variable, value, warn_rvs=False), {value: variable})
        total += ((weights - 1) * density.T).sum()  # the variable itself counts each row once
    pm.Potential(name, total)
