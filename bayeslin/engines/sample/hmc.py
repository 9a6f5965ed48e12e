"""Split Hamiltonian Monte Carlo, with many chains in lock step.

Positions are whitened by a reference normal, whose part of the motion is an exact rotation.
Only the departure from it needs small steps, and each gradient is one matrix product.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bayeslin import progress
from bayeslin.engines.problem import Engine, Problem
from bayeslin.engines.sample.checks import (
    DIVERGENCE,
    LEAST_ESS,
    QUARTER_TURN,
    chain_posterior,
    draws_in_lane,
    end_to_end,
    lane_count,
)
from bayeslin.errors import ConvergenceError, Unsupported
from bayeslin.posterior import Posterior
from bayeslin.protocols import Target

LANES = 16
_MOST_RERUN = 100  # parameters
_WARM_UP = 15
_ADAPTATION_ROUNDS = (20, 20, 30, 50, 100)

# For each draw, a row for each lane: its chance of acceptance, whether it diverged, and then θ.
type Kept = list[np.ndarray]


@dataclass(frozen=True)
class HMC(Engine):
    """Split HMC, whitened by the Hessian at the mode.

    Parameters
    ----------
    steps
        Gradients in each quarter turn.
    thin
        Iterations for each draw that is kept.
    adapt
        Learn the whitening from a warm-up, and take more steps than `steps` if they are needed.

    Examples
    --------
    >>> import bayeslin as bl
    >>> model = bl.LogisticRegression(engine=bl.engines.HMC(steps=6, adapt=True))
    """

    steps: int = 3
    thin: int = 1
    adapt: bool = False

    name, method = "hmc", "sample"
    merit = "the log density has a batched gradient"
    covers_modes = True

    def obstacle(self, problem: Problem) -> str | None:
        return problem.why_no_target or (None if self.adapt else problem.target.why_no_hessian)

    def run(self, problem: Problem) -> Posterior:
        with np.errstate(all="ignore"):
            lanes = self._lanes(problem, lane_count(problem, LANES))
            progress.stage("Warming up")
            angle = self._adapt(lanes) if self.adapt else QUARTER_TURN / self.steps
            acceptance = np.mean([lanes.move(angle)[0] for _ in range(_WARM_UP)])
        if not acceptance > 0.4:
            raise Unsupported(f"only {acceptance:.0%} of its moves were accepted")
        posterior = self._sample(problem, lanes, angle, self.thin)
        is_cheap = len(lanes.centre) <= _MOST_RERUN
        # A small model's rerun costs less than a compile, and NUTS cannot cross between modes.
        if posterior.failed_checks and self.adapt and (is_cheap or problem.may_trap_chains):
            diverged = posterior.sample_stats["diverging"].any()
            angle, thin = (angle / 3, 2 * self.thin) if diverged else (angle, 5 * self.thin)
            posterior = self._sample(problem, lanes, angle, thin)
        return posterior

    def _judged(self, problem: Problem, lanes: Lanes, kept: Kept, least_ess: int) -> Posterior:
        flat = end_to_end(np.array(kept).swapaxes(0, 1), problem.working_shape)
        stats = {"acceptance_rate": flat[:, 0], "diverging": flat[:, 1] > 0}
        params = lanes.target.constrain(flat[:, 2:])
        return chain_posterior(self.name, problem, params, stats, [], least_ess)

    def _sample(self, problem: Problem, lanes: Lanes, angle: float, thin: int) -> Posterior:
        kept = lanes.sample(angle, draws_in_lane(problem.working_shape, len(lanes.z)), thin)
        return self._judged(problem, lanes, kept, LEAST_ESS)

    def _lanes(self, problem: Problem, count: int) -> Lanes:
        """At the mode. With none to be had, an adapting sampler begins at the target's starts."""
        target = problem.target
        if not target.why_no_hessian:
            try:
                unimodal, mode = problem.unimodal
                return Lanes(unimodal, problem.rng, count, mode.theta, mode.root)
            except (Unsupported, ConvergenceError):
                if not self.adapt:
                    raise
        lanes = Lanes(target, problem.rng, count, target.start, 0.1 * np.eye(len(target.start)))
        if target.why_no_hessian and len(starts := target.other_starts(target.start)):
            lanes.scatter(starts)
        return lanes

    def _adapt(self, lanes: Lanes) -> float:
        """Refit the reference to the lanes' own draws, and return the angle of one step."""
        widest = QUARTER_TURN / self.steps
        angle = widest
        for iterations in (*_ADAPTATION_ROUNDS, 0):
            visited = []
            for iteration in range(iterations or 30):
                chance, _ = lanes.move(angle)
                angle = min(
                    angle * np.exp((chance.mean() - 0.9) * 3 / np.sqrt(1 + iteration)), widest
                )
                visited.append(lanes.z)
            if iterations:
                lanes.refit(np.array(visited[iterations // 3 :]))
        return angle


class Lanes:
    length, most_steps = QUARTER_TURN, 32  # of one trajectory, whose length is an angle

    def __init__(
        self,
        target: Target,
        rng: np.random.Generator,
        count: int,
        centre: np.ndarray,
        root: np.ndarray,
    ) -> None:
        self.target, self.rng, self.centre, self.root = target, rng, centre, root
        self._place(np.zeros((count, len(centre))))

    @property
    def theta(self) -> np.ndarray:
        return self.centre + self.z @ self.root.T

    def _place(self, z: np.ndarray) -> None:
        self.z, self.force = z, self._force(z)
        self.value = self.target.log_density(self.theta)

    def _force(self, z: np.ndarray) -> np.ndarray:
        # An inexact force costs no accuracy: the accept step uses the exact density.
        return self.target.gradient(self.centre + z @ self.root.T, rough=True) @ self.root + z

    def scatter(self, thetas: np.ndarray) -> None:
        """Start far apart, so that lanes in different modes show up as a failure to mix."""
        self._place(self._whitened(np.resize(thetas, self.z.shape)))

    def _whitened(self, thetas: np.ndarray) -> np.ndarray:
        return np.linalg.solve(self.root, (thetas - self.centre).T).T

    def refit(self, visited: np.ndarray) -> None:
        """From (iterations, lanes, size). Lanes stuck where there is no mass join the others."""
        size = len(self.centre)
        value = np.where(np.isnan(self.value), -np.inf, self.value)
        sound = value >= value.max() - 15 - 6 * np.sqrt(size)  # equal, if rounding hides the margin
        self.z = np.where(sound[:, None], self.z, self.rng.choice(self.z[sound], len(sound)))
        visited = visited[:, sound].reshape(-1, size)
        count = len(visited)
        mean, covariance = visited.mean(axis=0), np.atleast_2d(np.cov(visited.T))
        trust = count / (count + 5 * size)
        blend = trust * covariance + (1 - trust) * np.diag(np.diag(covariance))
        change = np.linalg.cholesky(blend + 1e-6 * np.eye(size))
        self.centre, self.root = self.centre + self.root @ mean, self.root @ change
        self._place(np.linalg.solve(change, (self.z - mean).T).T)

    def sample(self, angle: float, draws: int, thin: int) -> Kept:
        progress.stage("Sampling")
        kept = []
        with np.errstate(all="ignore"):
            for _ in progress.track(range(draws), draws):
                chance, diverged = np.array([self.move(angle) for _ in range(thin)]).swapaxes(0, 1)
                kept.append(np.column_stack([chance.mean(0), diverged.any(0), self.theta]))
        return kept

    def move(self, angle: float) -> tuple[np.ndarray, np.ndarray]:
        """One iteration of every lane: each one's chance of acceptance, and whether it diverged."""
        rng, count = self.rng, len(self.z)
        steps = min(int(np.ceil(self.length / angle - 1e-9)), self.most_steps)
        turn = min(angle, self.length / steps) * rng.uniform(0.8, 1.2, (count, 1))
        cos, sin = np.cos(turn), np.sin(turn)
        z, force, momentum = self.z, self.force, rng.standard_normal(self.z.shape)
        energy = (momentum**2).sum(axis=1) / 2 - self.value
        for _ in range(steps):
            momentum = momentum + turn / 2 * force
            z, momentum = cos * z + sin * momentum, cos * momentum - sin * z
            force = self._force(z)
            momentum = momentum + turn / 2 * force
        value = self.target.log_density(self.centre + z @ self.root.T)
        error = np.nan_to_num((momentum**2).sum(axis=1) / 2 - value - energy, nan=np.inf)
        accepted = error < rng.standard_exponential(count)
        self.z = np.where(accepted[:, None], z, self.z)
        self.force = np.where(accepted[:, None], force, self.force)
        self.value = np.where(accepted, value, self.value)
        if self.target.reflect:
            self._try_reflection()
        return np.exp(-np.maximum(error, 0)), error > DIVERGENCE

    def _try_reflection(self) -> None:
        assert self.target.reflect is not None
        reflected = self.target.reflect(self.theta)
        drop = self.value - self.target.log_density(reflected)
        flipped = (drop < self.rng.standard_exponential(len(drop))) & (
            self.rng.random(len(drop)) < 0.5
        )
        if flipped.any():
            self._place(np.where(flipped[:, None], self._whitened(reflected), self.z))
