"""Which shortcuts a regression's structure allows."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from bayeslin.data.design import Rows
from bayeslin.declare import declaration
from bayeslin.latent.marginal import Marginal
from bayeslin.posterior import Params
from bayeslin.priors import is_hierarchical
from bayeslin.protocols import Approximate, Shortcuts
from bayeslin.regression import latent
from bayeslin.regression.firth import FirthTarget
from bayeslin.regression.row_target import RowTarget
from bayeslin.regression.shrinkage import latent as shrunk
from bayeslin.regression.shrinkage import ridge, sparse_ridge
from bayeslin.regression.shrinkage.centred import CentredRegression
from bayeslin.regression.shrinkage.horseshoe import HorseshoeSweeps
from bayeslin.regression.standardised import lacking_derivatives
from bayeslin.terms.priors.horseshoe import Horseshoe

if TYPE_CHECKING:
    from bayeslin.regression.record import Regression


def shortcuts_of(model: Regression) -> Shortcuts:
    found = Shortcuts(rough_draws=partial(_rough_draws, model))
    if (lacking := lacking_derivatives(model)) is not None:
        found = replace(found, target=lacking, closed_form=lacking, exact_draws=lacking)
        return _with_shrinkage(found, model)
    if model.least_squares is not None:
        return model.least_squares.added_to(found)
    if not model.effects.terms:
        return replace(found, target=partial(FirthTarget if model.is_firth else RowTarget, model))
    return latent.added_to(found, model)


def _with_shrinkage(found: Shortcuts, model: Regression) -> Shortcuts:
    is_centred = CentredRegression.applies_to(model)
    if is_centred and model.sufficient and Horseshoe.takes(model.main.coefficient_priors[-1]):
        return replace(found, sweeps=partial(HorseshoeSweeps, model))
    if model.main.shared is None or is_hierarchical(model.main.shared.prior):
        return found
    if lacking_derivatives(model.unshrunk) is not None:
        return found
    found = shrunk.added_to(found, model)
    if not is_centred:
        return found
    return (ridge if model.sufficient else sparse_ridge).added_to(found, model)


def _rough_draws(model: Regression, rows: Rows, approximate: Approximate) -> Params:
    guide = model.with_prior("weak") if lacking_derivatives(model) is not None else model
    make = partial(latent.guide, guide) if guide.effects.terms else guide.shortcuts.target
    draws = approximate(target := make(rows, jacobian=True))
    if isinstance(target, Marginal):
        draws = guide.shortcuts.complete(draws, rows, np.random.default_rng(0))
    return declaration.free_draws(model, draws, rows)
