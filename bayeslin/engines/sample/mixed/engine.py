"""The engine: find the highest peak, warm up there, and sample."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bayeslin import progress
from bayeslin.engines.problem import Engine, Problem
from bayeslin.engines.sample.checks import chain_posterior, lane_count
from bayeslin.engines.sample.mixed import lengthening
from bayeslin.engines.sample.mixed import spectral as spectral_chain
from bayeslin.engines.sample.mixed.chain import Chain
from bayeslin.engines.sample.mixed.start import highest_peak
from bayeslin.engines.targets import NO_EFFECTS, has_normal_effects
from bayeslin.posterior import Posterior

# Python's own overhead outweighs the arithmetic in a small model, and more lanes share it.
_LANES_BY_CELLS = ((150, 64), (1000, 32), (np.inf, 16))
_SPECTRAL_LANES = 32


@dataclass(frozen=True)
class Latent(Engine):
    """The exact sampler for models with normal effects, such as group terms, in any family.

    Parameters
    ----------
    thin
        Iterations for each draw that is kept. By default the warm-up decides.

    Examples
    --------
    >>> import bayeslin as bl
    >>> model = bl.LogisticRegression("y ~ x + (1 | g)", engine=bl.engines.Latent(thin=2))
    """

    thin: int | None = None

    name, method = "latent", "sample"
    merit = "the effects are normal given their scales"

    def obstacle(self, problem: Problem) -> str | None:
        if problem.modes is not None and problem.modes.is_multimodal:
            return "its chains could stay in one of several modes"
        return None if has_normal_effects(problem.model) else NO_EFFECTS

    def run(self, problem: Problem) -> Posterior:
        model = problem.mixed_model
        if spectral_chain.suits(model):
            return self._run_spectral(problem, lane_count(problem, _SPECTRAL_LANES))
        predictors, rows = len(model.terms[0].loadings), model.terms[0].values.shape[0]
        cells = rows * predictors + sum(block.count for block in [*model.terms, *model.fixed])
        lanes = lane_count(problem, next(n for most, n in _LANES_BY_CELLS if cells < most))
        with np.errstate(all="ignore"):
            progress.stage("Finding the mode")
            chain = Chain(highest_peak(problem), lanes, problem.rng)
            progress.stage("Warming up")
            chain.warm_up()
        chain.thin = self.thin or chain.thin
        posterior = self._sample(problem, chain)
        if not posterior.failed_checks or self.thin:
            return posterior
        del posterior  # two sets of group effects may not fit in memory
        progress.stage("Warming up again")
        with np.errstate(all="ignore"):
            chain.take_more_care()
        return self._sample(problem, chain)

    def _run_spectral(self, problem: Problem, lanes: int) -> Posterior:
        with np.errstate(all="ignore"):
            progress.stage("Finding the mode")
            chain = spectral_chain.SpectralChain(highest_peak(problem), lanes, problem.rng)
            progress.stage("Warming up")
            chain.warm_up()
        progress.stage("Sampling")
        return lengthening.sample(self.name, problem, chain, self.thin)

    def _sample(self, problem: Problem, chain: Chain) -> Posterior:
        progress.stage("Sampling")
        with np.errstate(all="ignore"):
            params, stats = chain.sample(*problem.working_shape)
        return chain_posterior(self.name, problem, params, stats, [])
