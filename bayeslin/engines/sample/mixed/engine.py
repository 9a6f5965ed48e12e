"""The engine: find the highest peak, warm up there, and sample."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bayeslin import progress
from bayeslin.engines.problem import Engine, Problem
from bayeslin.engines.sample.driver import Chains, Kernel, chain_count, sample
from bayeslin.engines.sample.mixed import spectral
from bayeslin.engines.sample.mixed.blocked import BlockedKernel
from bayeslin.engines.sample.mixed.rescaled import RescaledKernel, saves_factorising
from bayeslin.engines.sample.mixed.start import highest_peak, is_bounded
from bayeslin.engines.targets import (
    NO_EFFECTS,
    has_many_scales,
    has_normal_effects,
    has_scale_slopes,
)
from bayeslin.mixed.profile import may_have_other_modes
from bayeslin.posterior import Posterior
from bayeslin.regression.record import Regression

# Python's own overhead outweighs the arithmetic in a small model, and more chains share it.
_CHAINS_BY_CELLS = ((150, 64), (1000, 32), (np.inf, 16))
_RESCALED_CHAINS = 32


@dataclass(frozen=True)
class Latent(Engine):
    """The exact sampler for models with normal effects, such as group terms, in any family.

    Parameters
    ----------
    thin
        Iterations for each draw that is kept. By default, as many as the checks need.

    Notes
    -----
    This engine approximates each row's likelihood by a normal. It uses that to whiten the
    coefficients and effects: to transform them so that, given their scales, they are nearly
    independent with sd 1. HMC then moves the whitened values, and Metropolis moves the scales. Both
    accept or reject by the true density, so a poor approximation costs only speed. For a normal
    response it is exact. With twenty adaptive slopes or more, or under ten rows to each, HMC
    usually moves the slopes and their sd together. It moves the scales too if there are 12 or more,
    or if whitening afresh for each value of them would cost more, as with a large surface.

    The whitening is exact for the largest grouping factor, those nested with it, and about 150
    other columns, and approximate beyond those. A coefficient whose prior is not flat, normal,
    Student-t or Laplace is moved with the scales.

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
        if isinstance(problem.model, Regression) and problem.model.noise:
            return "it needs rows that are independent given the effects"
        return None if has_normal_effects(problem.loose) else NO_EFFECTS

    @np.errstate(all="ignore")
    def run(self, problem: Problem) -> Posterior:
        chains = _without_search(problem) or Chains(problem, _kernel(problem))
        return sample(self.name, problem, chains, self.thin)


def _without_search(problem: Problem) -> Chains | None:
    """For many scales, whose modes are slow to search, if nothing hints at a second mode."""
    model = problem.mixed_model
    if not has_many_scales(problem.model) or is_bounded(model):
        return None
    kernel = RescaledKernel(model, chain_count(problem, _RESCALED_CHAINS), problem.rng)
    chains = Chains(problem, kernel)
    return None if may_have_other_modes(kernel.density.frame.approximation) else chains


def _kernel(problem: Problem) -> Kernel:
    progress.stage("Finding the mode")
    model = problem.mixed_model
    if spectral.suits(model):
        count = chain_count(problem, spectral.least_chains(model))
        peak = highest_peak(problem, spectral.DENSE_WORK)
        return spectral.SpectralKernel(peak, count, problem.rng)
    may_rescale = has_scale_slopes(problem.model) and not is_bounded(model)
    predictors, rows = len(model.terms[0].loadings), model.terms[0].values.shape[0]
    cells = rows * predictors + sum(block.count for block in [*model.terms, *model.fixed])
    count = chain_count(problem, next(n for most, n in _CHAINS_BY_CELLS if cells < most))
    peak = highest_peak(problem)
    if may_rescale and (has_many_scales(problem.model) or saves_factorising(peak)):
        return RescaledKernel(model, count, problem.rng, peak)
    return BlockedKernel(peak, count, problem.rng)
