"""Any model in PyMC."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from bayeslin.data.design import Design
from bayeslin.declare import declaration, presentation
from bayeslin.generative.model import GenerativeModel
from bayeslin.model import Model, Presented
from bayeslin.perceptron.model import GibbsPlane
from bayeslin.posterior import Params
from bayeslin.regression.record import Regression


def declare(model: Model, rows: Design | None) -> Any:
    """The `pm.Model`. Without rows, the same posterior from sufficient statistics.

    Each key of `model.dims` names a variable in it. Those are affine in its free variables unless
    the prior is hierarchical, so its mode without Jacobians is the MAP.
    """
    if isinstance(model, Regression):
        return declaration.declare(model, rows)
    assert isinstance(model, GenerativeModel | GibbsPlane)
    return model.declare(rows)


def present(model: Model, rows: Design | None) -> Any:
    """The same posterior as a `pm.Model` for people to read, extend and predict with."""
    if isinstance(model, Regression):
        return presentation.present(model, rows)
    assert isinstance(model, GenerativeModel | GibbsPlane)
    return model.present(rows)


def presented_draws(model: Model, params: Params) -> Mapping[str, Presented]:
    """Of those free variables of `present` that are not among `model.dims`."""
    if isinstance(model, Regression):
        return presentation.presented_draws(model, params)
    return model.presented_draws(params) if isinstance(model, GibbsPlane) else {}
