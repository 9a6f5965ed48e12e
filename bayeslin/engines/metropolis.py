"""Independence Metropolis: propose every draw at once, score them in one pass, then accept."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bayeslin import progress
from bayeslin.engines.chains import chain_posterior
from bayeslin.engines.problem import Engine, Problem
from bayeslin.errors import Unsupported
from bayeslin.posterior import Posterior

# Above this, a skewed tail is being missed, although R-hat and ESS may look fine.
_LARGEST_WEIGHT = 5
_HOPELESS_MISMATCH = 4
_PROBES = 32
_MOST_ADAPTED = 8  # with more parameters, heavy tails waste most proposals


@dataclass(frozen=True)
class Metropolis(Engine):
    """Independence Metropolis from a Student-t near the mode, scaled by the inverse Hessian.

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

    def run(self, problem: Problem) -> Posterior:
        target, rng, (chains, draws) = problem.target, problem.rng, problem.working_shape
        mode = problem.mode()
        progress.stage("Scoring proposals")
        with np.errstate(all="ignore"):
            if self.adapt:
                proposal = _refitted(problem, _Proposal(mode.theta, 2 * mode.root, self.dof or 4))
            else:
                dof = self.dof or 8 + 4 * len(mode.theta)
                proposal = _Proposal(_skew_corrected_centre(problem), mode.root, dof)
            thetas, log_weights = proposal.weighed(problem, chains * draws * self.thin)
        weights = np.exp(log_weights)
        starts = rng.choice(len(weights), chains, p=weights / weights.sum())
        states = _accept(log_weights, starts, rng)

        # Judged 4,000 at a time, since the largest of more weights is larger by chance alone.
        groups = np.array_split(weights, len(weights) // 4000)
        largest = np.median([group.max() for group in groups]) / weights.mean()
        fault = f"one proposal weighs {largest:.1f} times the average, so a tail may be missed"
        faults = [fault] if largest >= _LARGEST_WEIGHT else []
        stats = {"accepted": (states == np.arange(len(states)))[:: self.thin]}
        params = target.constrain(thetas[states[:: self.thin]])
        return chain_posterior(self.name, problem, params, stats, faults)


@dataclass(frozen=True)
class _Proposal:
    centre: np.ndarray
    root: np.ndarray
    dof: float

    def weighed(self, problem: Problem, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Draws, and their log importance weights, of which the largest is 0."""
        rng, size = problem.rng, len(self.centre)
        z = rng.standard_normal((count, size)) * np.sqrt(
            self.dof / rng.chisquare(self.dof, (count, 1))
        )
        thetas = self.centre + z @ self.root.T
        log_proposal = -(self.dof + size) / 2 * np.log1p((z**2).sum(axis=1) / self.dof)
        log_weights = problem.target.log_density(thetas) - log_proposal
        if not np.isfinite(log_weights).all():
            raise Unsupported("the log density is not finite at every proposal")
        return thetas, log_weights - log_weights.max()


def _refitted(problem: Problem, proposal: _Proposal) -> _Proposal:
    if len(proposal.centre) > _MOST_ADAPTED:
        raise Unsupported("the posterior is too far from normal for independent proposals")
    for _ in range(3):
        thetas, log_weights = proposal.weighed(problem, 2000)
        weights = np.exp(log_weights)
        weights = np.minimum(weights, weights.sum() / 40)  # so that no one draw sets the scale
        centre = np.average(thetas, axis=0, weights=weights)
        spread = (thetas - centre) * np.sqrt(weights / weights.sum())[:, None]
        proposal = _Proposal(centre, np.linalg.qr(spread, mode="r").T, proposal.dof)
    if weights.sum() ** 2 < 0.25 * len(weights) * (weights @ weights):
        raise Unsupported("the posterior is too far from normal for independent proposals")
    return proposal


def _skew_corrected_centre(problem: Problem) -> np.ndarray:
    """One step towards the normal's best mean, from gradients at pairs of opposite points."""
    mode = problem.mode()
    z = problem.rng.standard_normal((_PROBES, len(mode.theta)))
    z = np.vstack([z, -z])
    departure = problem.target.gradient(mode.theta + z @ mode.root.T) @ mode.root + z
    shift = departure.mean(axis=0)
    if not ((departure - shift) ** 2).sum(axis=1).mean() < _HOPELESS_MISMATCH:
        raise Unsupported("the posterior is too far from normal for independent proposals")
    return mode.theta + mode.root @ shift


def _accept(log_weights: np.ndarray, starts: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The proposal at which each step of each chain ends."""
    heights = log_weights.tolist()
    bids = (log_weights + rng.standard_exponential(len(heights))).tolist()
    length, states = len(heights) // len(starts), []
    for chain, state in enumerate(starts.tolist()):
        for step in range(chain * length, (chain + 1) * length):
            if bids[step] > heights[state]:
                state = step
            states.append(state)
    return np.array(states)
