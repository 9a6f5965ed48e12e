"""The one way in which Markov chains are run: warm up, record, check, and try again.

A `Sampler` makes a whole run, and `sample` decides whether to accept it. Most samplers are
`Chains`, which warms up and records any `Kernel`.

Failed R-hat or ESS gets a longer run, thinned to the same size. Divergences, a heavy importance
weight or very slow mixing get a new warm-up with shorter steps, or a refitted proposal.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bayeslin import progress
from bayeslin.engines.problem import Problem
from bayeslin.engines.sample.checks import LEAST_ESS, Verdict, divergences, judge
from bayeslin.engines.targets import complete
from bayeslin.errors import Unsupported
from bayeslin.posterior import Params, Posterior, take_draws

# More than the checks ask, so that looking again and again does not end on a lucky R-hat.
_ESS_ON_RETRY = 1.25 * LEAST_ESS
_LEAST_GROWTH, _MOST_GROWTH = 1.3, 3.0  # of a run, from one look to the next
_BUDGET = 400  # gradients for each draw that is kept, over all warm-ups and runs
_SHORTEST_WINDOW, _USUAL_WINDOW, _LONGEST_WINDOW = 4, 16, 128  # iterations between refits
_WINDOW_GROWTH = 1.6


class Run(NamedTuple):
    """Draws in the problem's working shape, chain after chain."""

    params: Params
    stats: Params
    faults: Sequence[str] = ()  # the sampler's own findings, which more draws would not cure


class Sampler(ABC):
    thin: float = 1  # iterations for each draw that is kept
    most_thin: float = 1  # past which another engine would be quicker
    retunings = 0  # how many more times `retune` may be called
    least_ess = LEAST_ESS

    @abstractmethod
    def run(self) -> Run: ...

    def lengthen(self, thin: float) -> None:
        self.thin = np.ceil(thin)

    def retune(self) -> None:
        """Make the next run a more careful one, or raise `Unsupported`."""
        raise NotImplementedError


def sample(engine: str, problem: Problem, sampler: Sampler, thin: int | None = None) -> Posterior:
    """Run until the checks pass, or no remedy is left. With a given `thin` there is one run."""
    if thin:
        sampler.thin, sampler.retunings = thin, 0
    model, shape, wanted = problem.model, problem.working_shape, 0.0
    while True:
        params, stats, faults = sampler.run()
        if faults := [*faults, *divergences(stats)]:
            verdict = Verdict(faults)
        else:
            params = complete(problem.loose, params, problem.rows, problem.rng)
            verdict = judge(model, params, shape, sampler.least_ess)
        if thin or (not verdict.failures and verdict.ess > wanted):
            break
        wanted = max(_ESS_ON_RETRY, sampler.least_ess)
        if not _apply_remedy(sampler, verdict, wanted):
            break
        del params  # two sets of group effects may not fit in memory
    asked = np.arange(np.prod(shape)).reshape(shape)[: problem.chains, : problem.draws]
    which = slice(None) if asked.shape == shape else asked.ravel()
    return Posterior(
        "sample",
        engine,
        (problem.chains, problem.draws),
        take_draws(params, which),
        sample_stats=take_draws(stats, which),
        failed_checks=tuple(verdict.failures),
    )


def _apply_remedy(sampler: Sampler, verdict: Verdict, wanted_ess: float) -> bool:
    """Lengthen a run that is only too short, and otherwise retune. False if neither can be done."""
    growth = max(1.1 * wanted_ess / verdict.ess, _LEAST_GROWTH) if verdict.ess else np.inf
    if sampler.thin * growth <= sampler.most_thin:
        sampler.lengthen(sampler.thin * min(growth, _MOST_GROWTH))
        return True
    if not (verdict.failures and sampler.retunings):
        return False
    # Faults grow rarer with each retuning. If one does not cure slow mixing, more will not.
    sampler.retunings = 0 if verdict.ess else sampler.retunings - 1
    try:
        sampler.retune()
    except Unsupported:
        return False
    return True


class Kernel(ABC):
    """A Markov transition, and the state of many short chains that take it in lock step."""

    @property
    @abstractmethod
    def cost(self) -> float:
        """Of one step, roughly, in gradients."""

    @property
    @abstractmethod
    def position(self) -> np.ndarray:
        """(chains, coordinates): a new array of those that the warm-up watches."""

    @abstractmethod
    def step(self, gain: float) -> Params:
        """Returns each chain's statistics. A positive `gain` also tunes the step's size."""

    @abstractmethod
    def draw(self) -> Params:
        """One from each chain, in the form that `constrain` takes."""

    def constrain(self, draws: Params) -> Params:
        return draws

    def refit(self, positions: np.ndarray, acceptance: np.ndarray) -> bool:
        """Learn from a window's (iterations, chains, ...). False asks for another as long."""
        return True

    def shorten_steps(self) -> None:  # noqa: B027
        """For all later steps, whatever the tuning finds."""


def chain_count(problem: Problem, least: int) -> int:
    """How many chains a kernel runs, so that each reported chain joins as many of them."""
    chains, _ = problem.working_shape
    return chains * -(-least // chains)


def warm_up(kernel: Kernel, window: int) -> float:
    """Refit after ever longer windows, until the chains forget their past within one.

    Returns its cost.
    """
    costs = []

    def tune(iterations: int) -> tuple[np.ndarray, np.ndarray]:
        gains = 2 / np.sqrt(2 + np.arange(iterations))
        seen = [(kernel.step(gain)["acceptance_rate"], kernel.position) for gain in gains]
        acceptance, positions = map(np.array, zip(*seen, strict=True))
        costs.append(iterations * kernel.cost)
        return positions, acceptance

    progress.stage("Warming up")
    while True:
        positions, acceptance = tune(window)
        if kernel.refit(positions, acceptance):
            has_mixed = window >= _USUAL_WINDOW and _autocorrelation_time(positions) < window
            if has_mixed or window >= _LONGEST_WINDOW:
                break
            window = int(np.ceil(_WINDOW_GROWTH * window))
    tune(_USUAL_WINDOW // 2)
    return sum(costs)


def _autocorrelation_time(positions: np.ndarray) -> float:
    """The longest of any coordinate, as if each were an autoregression of order one."""
    jumps = (np.diff(positions, axis=0) ** 2).mean(axis=(0, 1))
    return float((4 * positions.var(axis=(0, 1)) / (jumps + 1e-300) - 1).max())


class Chains(Sampler):
    """A kernel's draws. A longer run takes the same memory, by keeping fewer of the iterations."""

    retunings = 4

    def __init__(self, problem: Problem, kernel: Kernel) -> None:
        self.kernel, self.shape = kernel, problem.working_shape
        self.length = -(-self.shape[0] * self.shape[1] // len(kernel.position))
        # The draws and their statistics, as (chains, length, ...), of which `filled` are made.
        self.records: tuple[dict[str, np.ndarray], ...] = {}, {}
        self._start(_BUDGET, _SHORTEST_WINDOW)

    def _start(self, budget: float, window: int) -> None:
        self.filled, self.thin = 0, 1
        self.most_thin = (budget - warm_up(self.kernel, window) / self.length) / self.kernel.cost

    def run(self) -> Run:
        progress.stage("Sampling further" if self.filled else "Sampling")
        for at in progress.track(range(self.filled, self.length), self.length - self.filled):
            iterations = int((at + 1) * self.thin) - int(at * self.thin)
            stats = _merged([self.kernel.step(0) for _ in range(iterations)])
            for record, new in zip(self.records, (self.kernel.draw(), stats), strict=True):
                for name, values in new.items():
                    if name not in record:
                        shape = len(values), self.length, *values.shape[1:]
                        record[name] = np.zeros(shape, values.dtype)
                    record[name][:, at] = values
            if self.retunings and stats["diverging"].any():
                return Run({}, stats)  # it will be retuned, so the rest would be wasted
        draws, stats = ({k: self._joined(v) for k, v in each.items()} for each in self.records)
        return Run(self.kernel.constrain(draws), stats)

    def _joined(self, values: np.ndarray) -> np.ndarray:
        """Several of the kernel's chains, end to end, make each reported one."""
        (chains, draws), rest = self.shape, values.shape[2:]
        by_chain = values.reshape(chains, len(values) // chains * self.length, *rest)
        return by_chain[:, :draws].reshape(chains * draws, *rest)

    def lengthen(self, thin: float) -> None:
        self.filled, self.thin = int(self.length * self.thin / thin), thin
        for record in self.records:
            for values in record.values():
                for at in range(self.filled):
                    values[:, at] = values[:, (at + 1) * self.length // self.filled - 1]

    def retune(self) -> None:
        budget = (self.most_thin - self.thin) * self.kernel.cost
        self.kernel.shorten_steps()
        self._start(budget, 2 * _USUAL_WINDOW)
        if self.most_thin < _MOST_GROWTH:
            self.retunings = 0


def _merged(stats: list[Params]) -> Params:
    """The statistics of one draw, from those of the iterations that led to it."""
    if len(stats) == 1:
        return stats[0]
    acceptance = np.mean([each["acceptance_rate"] for each in stats], axis=0)
    diverging = np.any([each["diverging"] for each in stats], axis=0)
    return {**stats[-1], "acceptance_rate": acceptance, "diverging": diverging}
