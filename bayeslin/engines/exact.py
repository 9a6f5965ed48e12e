"""Engines for models whose mode or posterior has a closed form."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import compress

import numpy as np

from bayeslin.engines.problem import Engine, Problem
from bayeslin.errors import Unsupported
from bayeslin.generative.model import GenerativeModel
from bayeslin.model import Model
from bayeslin.perceptron.model import GibbsPlane
from bayeslin.posterior import Params, Posterior
from bayeslin.priors import SUPPORTS, ranges_of
from bayeslin.protocols import ExactPosterior
from bayeslin.regression.least_squares import least_squares_of
from bayeslin.regression.record import Regression
from bayeslin.regression.shrinkage import sparse_ridge
from bayeslin.regression.shrinkage.ridge import ridge_of


def why_inexact(model: Model, *, mode: bool = False) -> str | None:
    """Why the model's posterior, or only its mode, has no closed form."""
    if isinstance(model, GenerativeModel):
        return None if model.conjugate else "the prior is not conjugate"
    if isinstance(model, Regression) and model.why_no_derivatives:
        return None if ridge_of(model) else model.why_no_derivatives
    if not (isinstance(model, Regression) and model.is_plain_linear):
        return f"the {'mode' if mode else 'posterior'} has no closed form"
    if not model.main.has_normal_prior:
        return "the coefficients' priors are not all normal or flat"
    if model.main.is_wide and not mode:  # an exact fit can be found by products alone
        return "a factorisation would make the sparse columns dense"
    return None


def exact_posterior(model: Model, *, mode: bool = False) -> ExactPosterior:
    if why := why_inexact(model, mode=mode):
        raise Unsupported(why)
    if isinstance(model, Regression):
        return ridge_of(model) or least_squares_of(model)
    assert isinstance(model, GenerativeModel)
    return model


def draws_on_demand(model: Model) -> bool:
    return not why_inexact(model) and exact_posterior(model).draws_on_demand


@dataclass(frozen=True)
class ClosedForm(Engine):
    """The model's own point estimate: least squares, counts and moments, or the perceptron rule.

    Examples
    --------
    >>> import bayeslin as bl
    >>> model = bl.LinearRegression(method="map", engine=bl.engines.ClosedForm())
    """

    name, method = "closed-form", "map"
    merit = "the model has its own rule for the estimate"

    def obstacle(self, problem: Problem) -> str | None:
        model = problem.model
        if not isinstance(model, GibbsPlane) and (why := why_inexact(model, mode=True)):
            return why
        if not isinstance(model.prior, str):
            scales = compress(model.labels, ~model.coefficient_rows)
            if {*map(tuple, ranges_of(model.priors, scales).T)} - {*SUPPORTS.values()}:
                return "a prior has bounds of its own"
        return None

    def run(self, problem: Problem) -> Posterior:
        model = problem.model
        solver = model if isinstance(model, GibbsPlane) else exact_posterior(model, mode=True)
        point = solver.closed_form(problem.rows)
        return Posterior.at(point, point.rule or self.name)


@dataclass(frozen=True)
class Exact(Engine):
    """Independent draws from a posterior that is known in closed form.

    Examples
    --------
    >>> import bayeslin as bl
    >>> model = bl.LinearRegression(engine=bl.engines.Exact())
    """

    name, method = "exact", "sample"
    merit = "the posterior is known in closed form, so the draws are independent"

    def obstacle(self, problem: Problem) -> str | None:
        model = problem.model
        is_sparse_ridge = isinstance(model, Regression) and sparse_ridge.applies_to(model)
        return None if is_sparse_ridge else why_inexact(model)

    def run(self, problem: Problem) -> Posterior:
        model, shape = problem.model, (problem.chains, problem.draws)
        count, rng = problem.chains * problem.draws, np.random.default_rng(problem.seed)
        draws: Params = {}
        if isinstance(model, Regression) and sparse_ridge.applies_to(model):
            draws = sparse_ridge.draws(model, problem.rows, count, rng)
        elif (exact := exact_posterior(model)).draws_on_demand:
            exact.posterior_mean()  # so that any obstacle shows now
        else:
            draws = exact.exact_draws(count, rng)
        return Posterior("sample", self.name, shape, draws, seed=problem.seed, independent=True)
