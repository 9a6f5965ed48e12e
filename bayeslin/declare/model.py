"""Any model in PyMC. Its declaration is what `to_pymc()` returns and what NUTS samples."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayeslin.data.design import Design
from bayeslin.errors import listing
from bayeslin.generative.gaussian import GaussianClasses
from bayeslin.generative.naive_bayes import NaiveBayesModel
from bayeslin.model import Model
from bayeslin.perceptron.model import GibbsPlane
from bayeslin.posterior import Params
from bayeslin.priors import is_hierarchical
from bayeslin.regression.record import Regression
from bayeslin.terms.effects import WHITENED


def declare(model: Model, rows: Design | None, *, placeholder: bool = False) -> Any:
    """The `pm.Model`. Without rows, the same posterior from sufficient statistics.

    Its variables have the names in `model.dims`, and its mode without Jacobians is the MAP.
    `placeholder` gives a generative model without rows one that new rows can replace.
    """
    from bayeslin.declare import discriminant, naive_bayes, perceptron, regression

    if isinstance(model, Regression):
        return regression.declare(model, rows)
    if isinstance(model, GaussianClasses):
        return discriminant.declare(model, rows, placeholder)
    if isinstance(model, NaiveBayesModel):
        return naive_bayes.declare(model, rows, placeholder)
    assert isinstance(model, GibbsPlane)
    return perceptron.declare(model, rows)


def is_likelihood(potential: str) -> bool:
    """Whether a potential of this name is part of the likelihood, and not of the prior."""
    return potential == "y" or potential.endswith(("_weights", "_likelihood"))


def why_no_forward_draws(model: Model, declared: Any) -> str | None:
    """Why drawing each variable from its distribution would not give the prior, if so."""
    if names := [each.name for each in declared.potentials if not is_likelihood(each.name)]:
        return f"the prior has the terms {listing(names)}, which PyMC can weigh but not draw from"
    if isinstance(model, Regression) and model.main.scores.basis is not None:
        for prior in model.main.coefficient_priors:
            if prior.distribution != "Normal" and not is_hierarchical(prior):
                return f"PyMC cannot draw from {prior} for coefficients that sum to zero"
    return None


def as_reported(model: Model, draws: Params) -> Params:
    """Only contrasts between softmax's classes matter, so its draws are centred over them."""
    if not isinstance(model, Regression) or model.main.scores.basis is None:
        return draws
    return {
        name: each - each.mean(axis=1, keepdims=True) if "class" in model.dims[name] else each
        for name, each in draws.items()
    }


@dataclass(frozen=True)
class LabelledDraws:
    axes: Mapping[str, Sequence[Any]]  # the labels along each axis after the first
    draws: np.ndarray


def unreported_draws(model: Model, params: Params) -> Mapping[str, LabelledDraws]:
    """Of the free variables that are not among `model.dims`, but follow from those."""
    if isinstance(model, GibbsPlane):
        weights = params["coef"] * model.scale
        length = np.linalg.norm(weights, axis=1)
        found = {"weights": LabelledDraws(model.coords, weights / length[:, None])}
        if model.encoding.intercept:
            offset = params["intercept"] + params["coef"] @ model.centre
            found["offset"] = LabelledDraws({}, offset / length)
        return found
    if not isinstance(model, Regression):
        return {}
    effects = model.effects
    stems = {term.stem for term in effects.terms if term.prior.basis is not None}
    names = [f"{stem}_{role}" for stem in sorted(stems) for role in ("sd", "correlation")]
    if not names or not params.keys() >= set(names):
        return {}
    shares = [term.prior.declared_scales(effects.share(term, params)) for term in effects.terms]
    scales = effects.join(shares, np.concatenate)
    return {
        name + WHITENED: LabelledDraws({d: model.coords[d] for d in model.dims[name]}, scales[name])
        for name in names
    }
