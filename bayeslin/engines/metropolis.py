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


@dataclass(frozen=True)
class Metropolis(Engine):
    """Independence Metropolis from a Student-t near the mode, scaled by the inverse Hessian.

    `dof` is the proposal's degrees of freedom; by default 8, plus 4 for each parameter.

    Examples
    --------
    >>> import bayeslin as bl
    >>> model = bl.LogisticRegression(engine=bl.engines.Metropolis(dof=10))
    """

    dof: float | None = None

    name, method = "metropolis", "sample"
    merit = "the posterior is close to normal"

    def run(self, problem: Problem) -> Posterior:
        target, rng, (chains, draws) = problem.target, problem.rng, problem.working_shape
        mode, size = problem.mode(), len(target.start)
        progress.stage("Scoring proposals")
        with np.errstate(all="ignore"):
            centre = _skew_corrected_centre(problem)
            dof = self.dof or 8 + 4 * size
            z = rng.standard_normal((chains * draws, size))
            z *= np.sqrt(dof / rng.chisquare(dof, (len(z), 1)))
            thetas = centre + z @ mode.root.T
            log_proposal = -(dof + size) / 2 * np.log1p((z**2).sum(axis=1) / dof)
            log_weights = target.log_density(thetas) - log_proposal
        if not np.isfinite(log_weights).all():
            raise Unsupported("the log density is not finite at every proposal")
        weights = np.exp(log_weights - log_weights.max())
        starts = rng.choice(len(weights), chains, p=weights / weights.sum())
        states = _accept(log_weights, starts, rng)

        # Judged 4,000 at a time, since the largest of more weights is larger by chance alone.
        groups = np.array_split(weights, len(weights) // 4000)
        largest = np.median([group.max() for group in groups]) / weights.mean()
        fault = f"one proposal weighs {largest:.1f} times the average, so a tail may be missed"
        accepted = {"accepted": states == np.arange(len(states))}
        faults = [fault] if largest >= _LARGEST_WEIGHT else []
        return chain_posterior(
            self.name, problem, target.constrain(thetas[states]), accepted, faults
        )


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
