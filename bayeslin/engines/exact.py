"""Engines for models that bring their own answer."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import compress

import numpy as np

from bayeslin.engines.problem import Engine, Problem
from bayeslin.posterior import Params, Posterior
from bayeslin.priors import SUPPORTS, ranges_of
from bayeslin.protocols import why_lacking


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
        if model.shortcuts.closed_form and not isinstance(model.prior, str):
            scales = compress(model.labels, ~model.coefficient_rows)
            if {*map(tuple, ranges_of(model.priors, scales).T)} - {*SUPPORTS.values()}:
                return "a prior has bounds of its own"
        return why_lacking(model.shortcuts.closed_form)

    def run(self, problem: Problem) -> Posterior:
        point = problem.model.shortcuts.closed_form(problem.rows)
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
        shortcuts = problem.model.shortcuts
        return why_lacking(shortcuts.draws_from_rows) and why_lacking(shortcuts.exact_draws)

    def run(self, problem: Problem) -> Posterior:
        model, shape = problem.model, (problem.chains, problem.draws)
        rng = np.random.default_rng(problem.seed)
        draws: Params = {}
        if not why_lacking(model.shortcuts.draws_from_rows):
            draws = model.shortcuts.draws_from_rows(problem.rows, shape[0] * shape[1], rng)
        elif why_lacking(model.shortcuts.exact_mean):
            draws = model.shortcuts.exact_draws(shape[0] * shape[1], rng)
        else:  # the draws are too large to keep, and are made on demand
            model.shortcuts.exact_mean()  # so that any obstacle shows now
        return Posterior("sample", self.name, shape, draws, seed=problem.seed, independent=True)
