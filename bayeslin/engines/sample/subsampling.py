"""Exact subsampling: scalable Metropolis-Hastings (Cornish et al. 2019), of second order.

Proposals come from the normal at the mode, so only each row's departure from its quadratic
expansion is left to decide acceptance. Each row may veto a move, with a small probability that
has a known bound. Poisson thinning then finds the vetoes by looking at a handful of rows.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bayeslin import progress
from bayeslin.engines.problem import Engine, Problem
from bayeslin.engines.sample.driver import Run, Sampler, sample
from bayeslin.errors import Unsupported
from bayeslin.posterior import Posterior
from bayeslin.protocols import Remainders

# A row whose eta is less certain than this can skew a tail, which normal proposals would miss.
_WIDEST_ROW = 0.2
_LEAST_ACCEPTANCE = 0.6
_WARM_UP = 10


@dataclass(frozen=True)
class Subsampling(Engine):
    """Exact draws for large logistic regressions, at a cost per draw that falls with more rows.

    It applies to rows in memory whose log odds each have a posterior sd under 0.2. Its normal
    proposals are tested on the few rows that Poisson thinning picks.

    Examples
    --------
    >>> import bayeslin as bl
    >>> model = bl.LogisticRegression(engine=bl.engines.Subsampling())
    """

    name, method = "subsampling", "sample"
    merit = "the rows are so many that a few of them decide each step exactly"

    def obstacle(self, problem: Problem) -> str | None:
        unbounded = "the likelihood has no bound on its third derivative"
        return problem.why_no_target or (None if problem.target.remainders else unbounded)

    def run(self, problem: Problem) -> Posterior:
        return sample(self.name, problem, _Sampler(problem))


@dataclass
class _Sampler(Sampler):
    problem: Problem

    def run(self) -> Run:
        problem, mode = self.problem, self.problem.mode()
        target, rng, (chains, draws) = problem.target, problem.rng, problem.working_shape
        if len(problem.own_modes().found) > 1:
            raise Unsupported("its proposals would cover only one of several modes")
        assert target.remainders is not None
        remainders = target.remainders(mode.theta, mode.root)
        if remainders.widest_row > _WIDEST_ROW:
            raise Unsupported("the rows are too few to pin down every row's log odds")
        progress.stage("Sampling")
        z = rng.standard_normal((chains * (_WARM_UP + draws), len(mode.theta)))
        judge = _Judge(remainders, z, rng)
        if judge.rows_per_step > len(remainders.bounds) / 20:
            raise Unsupported("each step would look at too many of the rows")

        # Most moves are accepted, so judge them all at once as if they were, and judge afresh
        # the few that turn out to start elsewhere.
        steps = np.arange(len(z))
        accepted_in_turn = judge.accepts(steps - 1, steps).tolist()
        if np.mean(accepted_in_turn) < _LEAST_ACCEPTANCE:
            raise Unsupported("the rows would veto too many moves")
        states = steps.copy()
        for step in range(1, len(z)):
            state = states[step - 1]
            if step % (_WARM_UP + draws) == 0:
                continue  # a new chain
            in_turn = state == step - 1
            if not (accepted_in_turn[step] if in_turn else judge.accepts([state], [step])[0]):
                states[step] = state
        kept = steps % (_WARM_UP + draws) >= _WARM_UP
        params = target.constrain(mode.theta + z[states[kept]] @ mode.root.T)
        return Run(params, {"accepted": (states == steps)[kept]})


class _Judge:
    def __init__(self, remainders: Remainders, z: np.ndarray, rng: np.random.Generator) -> None:
        self.remainders, self.z, self.rng = remainders, z, rng
        self.cumulative = np.cumsum(remainders.bounds)
        self.cubes = np.linalg.norm(z, axis=1) ** 3
        self.prior = remainders.of_prior(z)
        self.rows_per_step = 2 * self.cumulative[-1] * self.cubes.mean()

    def accepts(self, old: np.ndarray | list[int], new: np.ndarray | list[int]) -> np.ndarray:
        rng, total, reach = self.rng, self.cumulative[-1], self.cubes[old] + self.cubes[new]
        accepted = self.prior[old] - self.prior[new] < rng.standard_exponential(len(reach))
        move = np.repeat(np.arange(len(reach)), rng.poisson(total * reach))
        rows = np.searchsorted(self.cumulative, total * rng.random(len(move)))
        ends = np.r_[np.take(old, move), np.take(new, move)]
        before, after = self.remainders.of_rows(np.r_[rows, rows], self.z[ends]).reshape(2, -1)
        bound = self.remainders.bounds[rows] * reach[move]
        accepted[move[rng.random(len(move)) * bound < before - after]] = False
        return accepted
