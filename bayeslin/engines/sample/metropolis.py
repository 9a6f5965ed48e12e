"""Independence Metropolis: propose every draw at once, score them in one pass, then accept."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bayeslin import progress
from bayeslin.engines.problem import Engine, Problem
from bayeslin.engines.sample.checks import chain_posterior
from bayeslin.errors import Unsupported
from bayeslin.posterior import Posterior
from bayeslin.protocols import Target

# Above this, a skewed tail is being missed, although R-hat and ESS may look fine.
_LARGEST_WEIGHT = 5
# Its ESS is lost in a few long stays at single points, which can each move an interval's end.
_LEAST_ESS = 1000
_LARGEST_MISMATCH = 4
_PROBES = 32
_MOST_ADAPTED = 8  # with more parameters, heavy tails waste most proposals


@dataclass(frozen=True)
class Metropolis(Engine):
    """Independence Metropolis from a Student-t near the mode, scaled by the inverse Hessian.

    Every other step offers the current state's mirror image, which makes means more precise.

    Parameters
    ----------
    dof
        The proposal's degrees of freedom. By default 8 plus 4 for each parameter, or 4 if `adapt`.
    thin
        Proposals for each draw that is kept.
    adapt
        Refit the proposal to importance-weighted draws, which suits a few skewed parameters.

    Examples
    --------
    >>> import bayeslin as bl
    >>> model = bl.LogisticRegression(engine=bl.engines.Metropolis(dof=10))
    """

    dof: float | None = None
    thin: int = 1
    adapt: bool = False

    name, method = "metropolis", "sample"
    merit = "one proposal distribution covers the posterior"
    covers_modes = True

    def obstacle(self, problem: Problem) -> str | None:
        return problem.why_no_target or problem.target.why_no_hessian

    def run(self, problem: Problem) -> Posterior:
        (target, mode), rng, (chains, draws) = problem.unimodal, problem.rng, problem.working_shape
        progress.stage("Scoring proposals")
        with np.errstate(all="ignore"):
            if self.adapt:
                proposal = _refitted(problem, _Proposal(mode.theta, 2 * mode.root, self.dof or 4))
            else:
                dof = self.dof or 8 + 4 * len(mode.theta)
                proposal = _Proposal(_skew_corrected_centre(problem), mode.root, dof)
            thetas, log_proposal = proposal.draw(rng, chains * draws * self.thin)
            log_weights = _LogWeights(target, thetas, log_proposal)
            weights = log_weights.weights()
            starts = rng.choice(len(weights), chains, p=weights / weights.sum())
            states = log_weights.walk(starts, rng.standard_exponential(chains * draws * self.thin))

        # Judged 4,000 at a time, since the largest of more weights is larger by chance alone.
        groups = np.array_split(weights, len(weights) // 4000)
        largest = np.median([group.max() for group in groups]) / weights.mean()
        fault = f"one proposal weighs {largest:.1f} times the average, so a tail may be missed"
        failed_checks = [fault] if largest >= _LARGEST_WEIGHT else []
        stats = {"accepted": (np.diff(states, prepend=-1) != 0)[:: self.thin]}
        params = target.constrain(thetas[states[:: self.thin]])
        return chain_posterior(self.name, problem, params, stats, failed_checks, _LEAST_ESS)


@dataclass(frozen=True)
class _Proposal:
    centre: np.ndarray
    root: np.ndarray
    dof: float

    def draw(self, rng: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Draws, each followed by its mirror image in the centre, and their log densities."""
        z = rng.standard_normal((-(-count // 2), len(self.centre)))
        z *= np.sqrt(self.dof / rng.chisquare(self.dof, (len(z), 1)))
        z = np.stack([z, -z], axis=1).reshape(2 * len(z), -1)
        squares = np.einsum("ij,ij->i", z, z)
        log_density = -(self.dof + z.shape[1]) / 2 * np.log1p(squares / self.dof)
        return self.centre + z @ self.root.T, log_density


class _LogWeights:
    """Log importance weights: in single precision where that cannot change a decision."""

    def __init__(self, target: Target, thetas: np.ndarray, log_proposal: np.ndarray) -> None:
        self.target, self.thetas, self.log_proposal = target, thetas, log_proposal
        self.exact, self.margin = np.zeros(len(thetas), dtype=bool), np.inf
        self.values = np.full(len(thetas), np.nan)
        if target.rough_log_density:
            self.values = target.rough_log_density(thetas) - log_proposal
            # The furthest proposals have the largest terms, and so the largest rounding.
            probes = np.r_[:_PROBES, np.argpartition(log_proposal, _PROBES)[:_PROBES]]
            rough = self.values[probes]
            self._settle(probes)
            self.margin = 10 * np.abs(rough - self.values[probes]).max()
        if not (self.margin < 0.05 and np.isfinite(self.values).all()):
            self._settle(np.arange(len(thetas)))
        if not np.isfinite(self.values).all():
            raise Unsupported("the log density is not finite at every proposal")

    def _settle(self, which: np.ndarray) -> None:
        self.values[which] = self.target.log_density(self.thetas[which]) - self.log_proposal[which]
        self.exact[which] = True

    def weights(self) -> np.ndarray:
        return np.exp(self.values - self.values.max())

    def walk(self, starts: np.ndarray, minus_log_uniforms: np.ndarray) -> np.ndarray:
        """The chains that double precision would give, found by settling each close call."""
        while True:
            states = _accept(self.values, starts, minus_log_uniforms)
            before = np.column_stack([starts, states.reshape(len(starts), -1)[:, :-1]]).ravel()
            steps = np.arange(len(states))
            offered = np.where(steps % 2, before ^ 1, steps)
            log_ratios = self.values[offered] - self.values[before]
            close = np.abs(log_ratios + minus_log_uniforms) < self.margin
            doubtful = np.union1d(offered[close], before[close])
            if self.exact[doubtful].all():
                return states
            self._settle(doubtful[~self.exact[doubtful]])


def _refitted(problem: Problem, proposal: _Proposal) -> _Proposal:
    if len(proposal.centre) > _MOST_ADAPTED:
        raise Unsupported("the posterior is too far from normal for independent proposals")
    for _ in range(3):
        thetas, log_proposal = proposal.draw(problem.rng, 2000)
        weights = _LogWeights(problem.unimodal[0], thetas, log_proposal).weights()
        weights = np.minimum(weights, weights.sum() / 40)  # so that no one draw sets the scale
        centre = np.average(thetas, axis=0, weights=weights)
        spread = (thetas - centre) * np.sqrt(weights / weights.sum())[:, None]
        proposal = _Proposal(centre, np.linalg.qr(spread, mode="r").T, proposal.dof)
    if weights.sum() ** 2 < 0.25 * len(weights) * (weights @ weights):
        raise Unsupported("the posterior is too far from normal for independent proposals")
    return proposal


def _skew_corrected_centre(problem: Problem) -> np.ndarray:
    """One step towards the normal's best mean, from gradients at pairs of opposite points."""
    target, mode = problem.unimodal
    z = problem.rng.standard_normal((_PROBES, len(mode.theta)))
    z = np.vstack([z, -z])
    departure = target.gradient(mode.theta + z @ mode.root.T) @ mode.root + z
    shift = departure.mean(axis=0)
    if not ((departure - shift) ** 2).sum(axis=1).mean() < _LARGEST_MISMATCH:
        raise Unsupported("the posterior is too far from normal for independent proposals")
    return mode.theta + mode.root @ shift


def _accept(
    log_weights: np.ndarray, starts: np.ndarray, minus_log_uniforms: np.ndarray
) -> np.ndarray:
    """The proposal at which each step of each chain ends.

    Even steps offer a fresh proposal, and odd ones the mirror image of the current state.
    """
    log_weight, allowed_drop = log_weights.tolist(), minus_log_uniforms.tolist()
    length, states = len(minus_log_uniforms) // len(starts), []
    for chain, state in enumerate(starts.tolist()):
        for step in range(chain * length, (chain + 1) * length):
            offered = state ^ 1 if step & 1 else step
            if log_weight[offered] + allowed_drop[step] > log_weight[state]:
                state = offered
            states.append(state)
    return np.array(states)
