"""Independence Metropolis: propose every draw at once, score them in one pass, then accept."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bayeslin import progress
from bayeslin.engines.optimise.mode import Mode
from bayeslin.engines.problem import Engine, Problem
from bayeslin.engines.sample.driver import Run, Sampler, sample
from bayeslin.errors import Unsupported
from bayeslin.posterior import Posterior
from bayeslin.protocols import Target

# Above this, a skewed tail is being missed, although R-hat and ESS may look fine.
_LARGEST_WEIGHT = 5
_LARGEST_MISMATCH = 4
_PROBES = 32
_MOST_ADAPTED = 8  # with more parameters, heavy tails waste most proposals
_TOO_FAR = "the posterior is too far from normal for independent proposals"


@dataclass(frozen=True)
class Metropolis(Engine):
    """Independence Metropolis from a Student-t near the mode, scaled by the inverse Hessian.

    Parameters
    ----------
    dof
        The proposal's degrees of freedom. By default 8 plus 4 for each parameter, or 4 if adapted.
    thin
        Proposals for each draw that is kept. By default, as many as the checks need.
    adapt
        Refit the proposal to importance-weighted draws, which suits a few skewed parameters.
        By default, only if the first proposal fails.

    Examples
    --------
    >>> import bayeslin as bl
    >>> model = bl.LogisticRegression(engine=bl.engines.Metropolis(dof=10))
    """

    dof: float | None = None
    thin: int | None = None
    adapt: bool | None = None

    name, method = "metropolis", "sample"
    merit = "one proposal distribution covers the posterior"
    covers_modes = True

    def obstacle(self, problem: Problem) -> str | None:
        return problem.why_no_target or problem.target.why_no_hessian

    @np.errstate(all="ignore")
    def run(self, problem: Problem) -> Posterior:
        return sample(self.name, problem, _Sampler(problem, self.dof, self.adapt), self.thin)


class _Sampler(Sampler):
    # Its ESS is lost in a few long stays at single points, which can each move an interval's end.
    least_ess = 1000
    most_thin = 3

    def __init__(self, problem: Problem, dof: float | None, adapt: bool | None) -> None:
        self.target, self.mode = problem.unimodal
        self.rng, self.shape, self.dof = problem.rng, problem.working_shape, dof
        progress.stage("Scoring proposals")
        centre = None if adapt else _skew_corrected_centre(self.target, self.mode, self.rng)
        if centre is not None:
            self.proposal = _Proposal(centre, self.mode.root, dof or 8 + 4 * len(centre))
            self.retunings = int(adapt is None)
        elif adapt or adapt is None:
            self.retune()
        else:
            raise Unsupported(_TOO_FAR)

    def run(self) -> Run:
        (chains, draws), thin = self.shape, int(self.thin)
        thetas, log_weights = self._weighed(self.proposal, chains * draws * thin)
        weights = np.exp(log_weights)
        starts = self.rng.choice(len(weights), chains, p=weights / weights.sum())
        states = _accept(log_weights, starts, self.rng.standard_exponential(chains * draws * thin))

        # Judged 4,000 at a time, since the largest of more weights is larger by chance alone.
        groups = np.array_split(weights, len(weights) // 4000)
        largest = np.median([group.max() for group in groups]) / weights.mean()
        fault = f"one proposal weighs {largest:.1f} times the average, so a tail may be missed"
        stats = {"accepted": (np.diff(states, prepend=-1) != 0)[::thin]}
        params = self.target.constrain(thetas[states[::thin]])
        return Run(params, stats, [fault] if largest >= _LARGEST_WEIGHT else [])

    def retune(self) -> None:
        """Fit a proposal with heavy tails to its own importance-weighted draws."""
        if len(self.mode.theta) > _MOST_ADAPTED:
            raise Unsupported(_TOO_FAR)
        proposal = _Proposal(self.mode.theta, 2 * self.mode.root, self.dof or 4)
        for _ in range(3):
            thetas, log_weights = self._weighed(proposal, 2000)
            weights = np.exp(log_weights)
            weights = np.minimum(weights, weights.sum() / 40)  # so that no one draw sets the scale
            centre = np.average(thetas, axis=0, weights=weights)
            spread = (thetas - centre) * np.sqrt(weights / weights.sum())[:, None]
            proposal = _Proposal(centre, np.linalg.qr(spread, mode="r").T, proposal.dof)
        if weights.sum() ** 2 < 0.25 * len(weights) * (weights @ weights):
            raise Unsupported(_TOO_FAR)
        self.proposal, self.thin = proposal, self.most_thin

    def _weighed(self, proposal: _Proposal, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Proposals, and their log importance weights, of which the largest is 0."""
        thetas, log_proposal = proposal.draw(self.rng, count)
        log_weights = self.target.log_density(thetas) - log_proposal
        if not np.isfinite(log_weights).all():
            raise Unsupported("the log density is not finite at every proposal")
        return thetas, log_weights - log_weights.max()


@dataclass(frozen=True)
class _Proposal:
    centre: np.ndarray
    root: np.ndarray
    dof: float

    def draw(self, rng: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Draws, and their log densities."""
        z = rng.standard_normal((count, len(self.centre)))
        z *= np.sqrt(self.dof / rng.chisquare(self.dof, (count, 1)))
        squares = np.einsum("ij,ij->i", z, z)
        log_density = -(self.dof + z.shape[1]) / 2 * np.log1p(squares / self.dof)
        return self.centre + z @ self.root.T, log_density


def _skew_corrected_centre(
    target: Target, mode: Mode, rng: np.random.Generator
) -> np.ndarray | None:
    """One step towards the normal's best mean, from gradients at pairs of opposite points.

    None if they show that no normal fits.
    """
    z = rng.standard_normal((_PROBES, len(mode.theta)))
    z = np.vstack([z, -z])
    departure = target.gradient(mode.theta + z @ mode.root.T) @ mode.root + z
    shift = departure.mean(axis=0)
    fits = ((departure - shift) ** 2).sum(axis=1).mean() < _LARGEST_MISMATCH
    return mode.theta + mode.root @ shift if fits else None


def _accept(
    log_weights: np.ndarray, starts: np.ndarray, minus_log_uniforms: np.ndarray
) -> np.ndarray:
    """The proposal at which each step of each chain ends."""
    log_weight, allowed_drop = log_weights.tolist(), minus_log_uniforms.tolist()
    length, states = len(minus_log_uniforms) // len(starts), []
    for chain, state in enumerate(starts.tolist()):
        for step in range(chain * length, (chain + 1) * length):
            if log_weight[step] + allowed_drop[step] > log_weight[state]:
                state = step
            states.append(state)
    return np.array(states)
