"""Gibbs sampling, for a model that brings its own conditional updates."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bayeslin.engines.problem import Engine, Problem
from bayeslin.engines.sample.driver import Chains, Kernel, chain_count, sample
from bayeslin.engines.sample.mixed.local import LocalKernel
from bayeslin.engines.sample.mixed.start import highest_peak
from bayeslin.posterior import Params, Posterior
from bayeslin.regression.record import Regression
from bayeslin.regression.shrinkage import horseshoe
from bayeslin.regression.shrinkage.horseshoe import HorseshoeSweeps

_CHAINS, _LOCAL_CHAINS = 16, 32
_SWEEPS = 4  # in one step


@dataclass(frozen=True)
class Gibbs(Engine):
    """Gibbs sampling, for slopes under the horseshoe, in any family.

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
        applies = isinstance(model, Regression) and model.has_horseshoe
        return None if applies else "the model has no Gibbs sampler"

    @np.errstate(all="ignore")
    def run(self, problem: Problem) -> Posterior:
        assert isinstance(problem.model, Regression)
        if not horseshoe.applies_to(problem.model):
            count = chain_count(problem, _LOCAL_CHAINS)
            kernel = LocalKernel(highest_peak(problem), count, problem.rng)
            return sample(self.name, problem, Chains(problem, kernel))
        sweeps = HorseshoeSweeps(problem.model, chain_count(problem, _CHAINS), problem.rng)
        chains = Chains(problem, _Kernel(sweeps))
        chains.retunings = 0
        return sample(self.name, problem, chains)


@dataclass(frozen=True)
class _Kernel(Kernel):
    sweeps: HorseshoeSweeps

    @property
    def cost(self) -> float:
        return 4 * _SWEEPS

    @property
    def position(self) -> np.ndarray:
        return np.hstack([self.sweeps.scales, self.sweeps.reach])

    def step(self, gain: float) -> Params:
        for _ in range(_SWEEPS):
            self.sweeps.sweep(gain / _SWEEPS)
        count = len(self.sweeps.scales)
        return {"acceptance_rate": np.ones(count), "diverging": np.zeros(count, dtype=bool)}

    def draw(self) -> Params:
        return self.sweeps.params()
