"""Which log density a model's structure allows, without compiling its declaration.

A target is a density over a few parameters, with any normal effects integrated out exactly. Where
they cannot be, the engines work on the mixed model instead.
"""

from __future__ import annotations

from typing import TypeGuard

import numpy as np

from bayeslin.data.design import Rows
from bayeslin.errors import Unsupported
from bayeslin.generative.model import GenerativeModel
from bayeslin.model import Model
from bayeslin.perceptron.model import GibbsPlane
from bayeslin.perceptron.plane_target import PlaneTarget
from bayeslin.perceptron.rule import MistakesTarget
from bayeslin.posterior import Params
from bayeslin.protocols import Target
from bayeslin.regression.firth import FirthTarget
from bayeslin.regression.least_squares import least_squares_of
from bayeslin.regression.mixed import MixedRegression, complete_effects
from bayeslin.regression.record import Regression
from bayeslin.regression.row_target import RowTarget
from bayeslin.regression.shrinkage import as_term as shrunk
from bayeslin.regression.shrinkage.local_scales import HorseshoeRegression

NO_EFFECTS = "the model has no normal effects"
_MANY_SCALES = 12


def why_no_target(model: Model) -> str | None:
    if isinstance(model, GibbsPlane):
        return model.why_no_derivatives
    if not isinstance(model, Regression):
        return "the model has no batched log density"
    if model.has_shrunk_slopes:
        return "the slopes' scale is learnt"
    if has_normal_effects(model) and not model.is_normal:
        return "the effects cannot be integrated out exactly"
    return model.why_no_derivatives


def target_of(model: Model, rows: Rows, *, jacobian: bool) -> Target:
    if why := why_no_target(model):
        raise Unsupported(why)
    if isinstance(model, GibbsPlane):
        # An optimiser gets the classical loss, whose least value is no mode of the posterior.
        return PlaneTarget(model, rows) if jacobian else MistakesTarget(rows, model.encoding)
    assert isinstance(model, Regression)
    if model.effects.terms:
        return mixed_model_of(model, rows, jacobian=jacobian).target()
    if model.is_plain_linear:
        return least_squares_of(model).target(rows, jacobian=jacobian)
    return (FirthTarget if model.is_firth else RowTarget)(model, rows, jacobian=jacobian)


def has_normal_effects(model: Model) -> bool:
    """Whether it has groups, smooths, shrunk slopes or absorbed effects that have no closed form.

    False under a prior that needs PyMC.
    """
    if not isinstance(model, Regression):
        return False
    has_effects = model.effects.terms or (model.absorbed and not model.is_normal)
    return model.has_shrunk_slopes or bool(has_effects and not model.why_no_derivatives)


def has_scale_slopes(model: Model) -> TypeGuard[Regression]:
    """Whether `MixedModel.hyper_slope` gives the whole gradient in its scales."""
    if not (isinstance(model, Regression) and has_normal_effects(model)):
        return False
    return not (model.noise or any(term.is_linked for term in model.effects.terms))


def has_many_scales(model: Model) -> bool:
    """Too many to search for modes, or to move without that gradient."""
    return has_scale_slopes(model) and model.effects.free_size >= _MANY_SCALES


def is_profiled(model: Model) -> bool:
    """Whether its mode is found with absorbed effects at their best for the slopes."""
    return has_normal_effects(model) and not model.hierarchical


def mixed_model_of(model: Model, rows: Rows, *, jacobian: bool) -> MixedRegression:
    if isinstance(model, Regression) and model.has_horseshoe:
        return HorseshoeRegression(model, rows, jacobian=jacobian)
    if not (isinstance(model, Regression) and has_normal_effects(model)):
        raise Unsupported(NO_EFFECTS)
    kind = shrunk.ShrunkRegression if model.has_shrunk_slopes else MixedRegression
    return kind(model, rows, jacobian=jacobian)


def complete(model: Model, params: Params, rows: Rows, rng: np.random.Generator | None) -> Params:
    """Add what an engine integrated out: draws of it, or with no generator its conditional mode."""
    if isinstance(model, GenerativeModel):
        return model.complete(params, rows, rng)
    if not (isinstance(model, Regression) and has_normal_effects(model)):
        return params
    add = shrunk.complete if model.has_shrunk_slopes else complete_effects
    return add(model, params, rows, rng)
