"""From a `Prior` to the PyMC distribution of the same name: Prior("Normal") is pm.Normal."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pymc as pm
from pymc.distributions import transforms

from bayeslin.declare.distributions import Reciprocal, Truncated
from bayeslin.declare.pieces import LOCATIONS, Piece, joined
from bayeslin.declare.transforms import Standardise, SumToZero
from bayeslin.errors import PriorError
from bayeslin.families.scores import ONE_SCORE, Scores
from bayeslin.priors import (
    Prior,
    is_flat,
    is_hierarchical,
    one_if_equal,
    pymc_distribution,
    reaches_beyond,
)

_POSITIVE_ARGUMENTS = ("sigma", "tau", "b", "nu", "lam", "scale")


def variable(
    name: str,
    prior: Prior,
    dims: Sequence[str] = (),
    support: str = "real",
    *,
    shift: Any = None,
    scores: Scores = ONE_SCORE,
    ordered: bool = False,
) -> Any:
    """Declare `name`, whose elements are `shift` more than values with this prior."""
    piece = piece_of(name, [prior], support=support, scores=scores)
    if ordered:
        piece = replace(piece, transform=transforms.ordered)
    return joined(name, dims, [piece], shift=shift)


def piece_of(
    name: str,
    priors: Sequence[Prior],
    where: Any = ...,
    support: str = "real",
    scores: Scores = ONE_SCORE,
) -> Piece:
    """Elements whose priors differ only in their numbers. Hyperpriors join the model."""
    first = priors[0]
    arguments: dict[str, Any] = {}
    for argument, value in first.parameters.items():
        if isinstance(value, Prior):
            own_support = "positive" if argument in _POSITIVE_ARGUMENTS else "real"
            arguments[argument] = variable(f"{name}_{argument}", value, support=own_support)
        else:
            arguments[argument] = one_if_equal([prior.parameters[argument] for prior in priors])
    distribution = _distribution(name, first, support)
    if distribution is pm.Exponential and isinstance(arguments.get("lam"), np.ndarray | float):
        arguments = {"scale": 1 / arguments["lam"]}  # which PyMC keeps, and so can print

    transform: Any = Standardise() if distribution in LOCATIONS else None
    if distribution is pm.LogitNormal:  # PyMC gives it none, so a sampler would leave (0, 1)
        transform = transforms.logodds
    # A learnt scale needs no constraint, since only contrasts of classes reach the likelihood.
    if not is_hierarchical(first):
        transform = SumToZero.over(scores, transform)
    return Piece(distribution, arguments, where, transform)


def _distribution(name: str, prior: Prior, support: str) -> Any:
    """A PyMC class, or something that is called and has `dist` as they do."""
    if is_flat(prior):
        if support == "unit":
            return pm.Uniform
        return pm.Flat if (prior.distribution, support) == ("Flat", "real") else pm.HalfFlat
    if prior.distribution == "Reciprocal":
        return Reciprocal
    whole = pymc_distribution(prior)
    if not reaches_beyond(prior, support):
        return whole
    if not hasattr(whole, "logcdf"):
        raise PriorError(
            f"The prior {prior} reaches beyond the values that {name!r} can take, and PyMC cannot "
            f"truncate it, since it has no distribution function for {prior.distribution}. Use "
            "another prior, such as Gamma for a positive parameter or Beta for a probability."
        )
    return Truncated(whole, list(prior.parameters), upper=1 if support == "unit" else None)
