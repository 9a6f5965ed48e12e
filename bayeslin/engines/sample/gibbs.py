"""Gibbs sampling, for a model that brings its own conditional updates."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bayeslin import progress
from bayeslin.engines.problem import Engine, Problem
from bayeslin.engines.sample.checks import chain_posterior, draws_in_lane, end_to_end, lane_count
from bayeslin.posterior import Posterior
from bayeslin.regression.record import Regression
from bayeslin.regression.shrinkage import horseshoe
from bayeslin.regression.shrinkage.horseshoe import HorseshoeSweeps

_LANES = 16
_WARM_UP = 200
_THINNINGS = (4, 16, 48)  # sweeps for each draw that is kept, tried in turn


@dataclass(frozen=True)
class Gibbs(Engine):
    """Gibbs sampling, for a linear model with a horseshoe on all its slopes.

    Examples
    --------
    >>> import bayeslin as bl
    >>> prior = {"coef": bl.Prior("Horseshoe", expected_nonzero=2)}
    >>> model = bl.LinearRegression(prior=prior, engine=bl.engines.Gibbs())
    """

    name, method = "gibbs", "sample"
    merit = "the coefficients are normal given their scales"

    def obstacle(self, problem: Problem) -> str | None:
        model = problem.model
        applies = isinstance(model, Regression) and horseshoe.applies_to(model)
        return None if applies else "the model has no Gibbs sampler"

    def run(self, problem: Problem) -> Posterior:
        assert isinstance(problem.model, Regression)
        lanes = lane_count(problem, _LANES)
        with np.errstate(all="ignore"):
            progress.stage("Warming up")
            sweeps = HorseshoeSweeps(problem.model, lanes, problem.rng)
            for iteration in range(_WARM_UP):
                sweeps.sweep(2 / np.sqrt(1 + iteration))
            for thin in _THINNINGS:
                posterior = self._sample(problem, sweeps, lanes, thin)
                if not posterior.failed_checks:
                    break
        return posterior

    def _sample(
        self, problem: Problem, sweeps: HorseshoeSweeps, lanes: int, thin: int
    ) -> Posterior:
        progress.stage("Sampling")
        shape, kept = problem.working_shape, []
        length = draws_in_lane(shape, lanes)
        for _ in progress.track(range(length), length):
            for _ in range(thin):
                sweeps.sweep(0)
            kept.append(sweeps.params())
        params = {name: end_to_end(np.stack([k[name] for k in kept], 1), shape) for name in kept[0]}
        stats = {"sweeps": np.full(np.prod(shape), thin)}
        return chain_posterior(self.name, problem, params, stats, [])
