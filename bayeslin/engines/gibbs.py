"""Gibbs sampling, for a model that brings its own conditional updates."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bayeslin import progress
from bayeslin.engines.chains import chain_posterior
from bayeslin.engines.problem import Engine, Problem
from bayeslin.posterior import Posterior
from bayeslin.protocols import Sweeps, why_lacking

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
        return why_lacking(problem.model.shortcuts.sweeps)

    def run(self, problem: Problem) -> Posterior:
        chains, _ = problem.working_shape
        lanes = chains * -(-_LANES // chains)
        with np.errstate(all="ignore"):
            progress.stage("Warming up")
            sweeps = problem.model.shortcuts.sweeps(lanes, problem.rng)
            for iteration in range(_WARM_UP):
                sweeps.sweep(2 / np.sqrt(1 + iteration))
            for thin in _THINNINGS:
                posterior = self._sample(problem, sweeps, lanes, thin)
                if not posterior.failed_checks:
                    break
        return posterior

    def _sample(self, problem: Problem, sweeps: Sweeps, lanes: int, thin: int) -> Posterior:
        progress.stage("Sampling")
        (chains, draws), kept = problem.working_shape, []
        length = -(-chains * draws // lanes)
        for _ in progress.track(range(length), length):
            for _ in range(thin):
                sweeps.sweep(0)
            kept.append(sweeps.params())
        # Several lanes, end to end, make one chain.
        order = np.arange(length * lanes).reshape(length, lanes).T.reshape(chains, -1)[:, :draws]
        params = {name: np.concatenate([k[name] for k in kept])[order.ravel()] for name in kept[0]}
        stats = {"sweeps": np.full(chains * draws, thin)}
        return chain_posterior(self.name, problem, params, stats, [])
