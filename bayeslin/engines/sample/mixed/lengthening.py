"""Sampling until the checks pass, in the same memory, by keeping ever fewer of the iterations."""

from __future__ import annotations

import numpy as np

from bayeslin import progress
from bayeslin.engines.problem import Problem
from bayeslin.engines.sample.checks import LEAST_ESS, chain_posterior, draws_in_lane, end_to_end
from bayeslin.engines.sample.mixed.chain import statistics_of
from bayeslin.engines.sample.mixed.spectral import SpectralChain
from bayeslin.engines.sample.mixing import worst_diagnostics
from bayeslin.posterior import Params, Posterior

# More than the checks ask, so that looking again and again does not end on a lucky R-hat.
_WANTED_ESS = 1.25 * LEAST_ESS
_LEAST_GROWTH, _MOST_GROWTH = 1.3, 3.0
_MOST_THINNING = 32


class _Record:
    """Arrays of (lanes, iterations kept, ...)."""

    def __init__(self, chain: SpectralChain, shape: tuple[int, int]) -> None:
        self.chain, self.shape = chain, shape
        self.length = draws_in_lane(shape, len(chain.state[1]))
        self.stores: tuple[dict[str, np.ndarray], ...] = {}, {}, {}

    def fill(self, old: int, thin: float) -> None:
        """Keep `old` of the iterations, evenly spaced, and follow them with new ones."""
        for store in self.stores:
            for values in store.values():
                for at in range(old):
                    values[:, at] = values[:, (at + 1) * self.length // old - 1]
        chain = self.chain
        for at in progress.track(range(old, self.length), self.length - old):
            errors = [chain.iterate() for _ in range(int((at + 1) * thin) - int(at * thin))]
            state, density = chain.state, chain.density
            found = density.constrain(*state), statistics_of(errors), {"θ": density.thetas(*state)}
            for store, new in zip(self.stores, found, strict=True):
                for name, values in new.items():
                    if name not in store:
                        shape = len(values), self.length, *values.shape[1:]
                        store[name] = np.empty(shape, values.dtype)
                    store[name][:, at] = values

    def draws(self) -> list[Params]:
        """The parameters, the statistics and θ."""
        return [
            {name: end_to_end(values, self.shape) for name, values in store.items()}
            for store in self.stores
        ]


def sample(engine: str, problem: Problem, chain: SpectralChain, asked: int | None) -> Posterior:
    """With the thinning that was `asked` for, there is one run."""
    record = _Record(chain, problem.working_shape)
    thin, old, shortenings = float(asked or 1), 0, 2
    while True:
        with np.errstate(all="ignore"):
            record.fill(old, thin)
        params, stats, slowest = record.draws()
        is_last = bool(asked) or thin > _MOST_THINNING
        if stats["diverging"].any():
            if shortenings and not is_last:
                chain.angle, old, shortenings = chain.angle / 2, 0, shortenings - 1
                continue
            is_last = True
        ess = worst_diagnostics(slowest["θ"].T.reshape(-1, *problem.working_shape))[1].min()
        if is_last or ess > _WANTED_ESS:
            posterior = chain_posterior(engine, problem, params, stats, [])
            if is_last or not posterior.failed_checks:
                return posterior
            del posterior  # two sets of slopes may not fit in memory
        growth = np.clip(np.nan_to_num(1.1 * _WANTED_ESS / ess), _LEAST_GROWTH, _MOST_GROWTH)
        thin, old = thin * growth, int(record.length / growth)
        progress.stage("Sampling further")
