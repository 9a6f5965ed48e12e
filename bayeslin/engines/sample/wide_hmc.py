"""Split HMC for many parameters, whitened by the gradients as well as the draws of a warm-up.

A warm-up has too few draws to estimate a large covariance. But along a direction in which the
posterior is normal, the gradients show the same sampling error as the draws, so it cancels in the
geometric mean of the draws' covariance and the inverse of the gradients'. That mean also narrows
the directions in which separable classes or rare levels put a wall, which allows longer steps.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bayeslin import progress
from bayeslin.engines.optimise.mode import Mode
from bayeslin.engines.problem import Problem
from bayeslin.engines.sample.checks import LEAST_ESS, draws_in_lane, lane_count
from bayeslin.engines.sample.hmc import HMC, LANES, Lanes
from bayeslin.posterior import Posterior

_LEAST_SIZE = 50
_ROUNDS = (5, 10, 25)
_LAST_ROUND = 15
_ACCEPTANCE = 0.88
_WIDEST_ANGLE = np.pi / 12
_AMPLE_ESS = 800  # with less, the run is made twice as long and thinned
_AFTER_DIVERGENCE = 0.7  # the share of the step that is left
_STRIDE = 3  # neighbouring points of a trajectory say much the same


@dataclass(frozen=True)
class WideHMC(HMC):
    """A candidate of the ladder. It starts at the mode, so it needs a Hessian."""

    def obstacle(self, problem: Problem) -> str | None:
        if obstacle := super().obstacle(problem):
            return obstacle
        return "the parameters are few" if len(problem.target.start) < _LEAST_SIZE else None

    def run(self, problem: Problem) -> Posterior:
        target, mode = problem.unimodal
        count = lane_count(problem, LANES)
        length = draws_in_lane(problem.working_shape, count)
        with np.errstate(all="ignore"):
            lanes = WideLanes(target, problem.rng, count, mode.theta, mode.root)
            progress.stage("Warming up")
            angle = _warm_up(lanes, mode)
        kept = lanes.sample(angle, length, thin=1)
        posterior = self._judged(problem, lanes, kept, _AMPLE_ESS)
        if not posterior.failed_checks:
            return posterior
        # Carry on, since a later candidate would have to warm up afresh.
        if np.any([draw[:, 1] for draw in kept]):
            kept, angle = [], _AFTER_DIVERGENCE * angle
        kept = kept[1::2]
        kept += lanes.sample(angle, length - len(kept), thin=2)
        return self._judged(problem, lanes, kept, LEAST_ESS)


def _warm_up(lanes: WideLanes, mode: Mode) -> float:
    """Refit the reference after each round, and return the angle of one step."""
    angle, moments = _WIDEST_ANGLE / 2, Moments(mode)
    for iterations in _ROUNDS:
        for iteration in range(iterations):
            chance, thetas, gradients = lanes.traced_move(angle)
            angle = _tuned(angle, chance, iteration)
            moments.add(thetas, gradients, len(chance))
        lanes.refer_to(*moments.reference())
    for iteration in range(_LAST_ROUND):
        angle = _tuned(angle, lanes.move(angle)[0], iteration)
    return angle


def _tuned(angle: float, chance: np.ndarray, iteration: int) -> float:
    gain = 2 / (1 + iteration) ** 0.75
    return min(angle * np.exp(gain * (chance.mean() - _ACCEPTANCE)), _WIDEST_ANGLE)


class Moments:
    """Running sums of positions and of gradients, both whitened by the normal at the mode."""

    def __init__(self, mode: Mode) -> None:
        self.mode, self.whitener, size = mode, np.linalg.inv(mode.root), len(mode.theta)
        self.points = self.trajectories = 0
        self.sums, self.products = np.zeros((2, size)), np.zeros((2, size, size))

    def add(self, thetas: np.ndarray, gradients: np.ndarray, trajectories: int) -> None:
        both = np.array([(thetas - self.mode.theta) @ self.whitener.T, gradients @ self.mode.root])
        self.points += len(thetas)
        self.trajectories += trajectories
        self.sums += both.sum(axis=1)
        self.products += both.mT @ both

    def reference(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean of θ, and a root of the C that solves C·cov(gradient)·C = cov(θ)."""
        means, size = self.sums / self.points, len(self.mode.theta)
        covariances = self.products / self.points - means[:, :, None] * means[:, None]
        # Shrunk to the mode's, or directions that the lanes have yet to explore would narrow.
        ridge = size / (2 * self.trajectories)
        of_positions, of_gradients = covariances + ridge * np.eye(size)
        # The floors hold in exact arithmetic, and keep rounding from making a variance negative.
        curvatures, axes = np.linalg.eigh(of_gradients)
        scales = np.sqrt(np.maximum(curvatures, ridge))
        values, vectors = np.linalg.eigh((axes * scales).T @ of_positions @ (axes * scales))
        change = (axes / scales) @ vectors * np.maximum(values, ridge**2) ** 0.25
        return self.mode.theta + self.mode.root @ means[0], self.mode.root @ change


class WideLanes(Lanes):
    # The reference is narrower than the posterior beside a wall, so a quarter turn falls short.
    length, most_steps = 2 * np.pi / 3, 64
    _trace: list[np.ndarray] | None = None

    def refer_to(self, centre: np.ndarray, root: np.ndarray) -> None:
        """Take another reference normal. The lanes stay where they are."""
        thetas = self.theta
        self.centre, self.root = centre, root
        self._place(self._whitened(thetas))

    def _place(self, z: np.ndarray) -> None:
        self._single_root = self.root.astype(np.float32)
        super()._place(z)

    def _force(self, z: np.ndarray) -> np.ndarray:
        """With products in single precision, since here they cost as much as the rows' do."""
        thetas = self.centre + z.astype(np.float32) @ self._single_root.T
        gradients = self.target.gradient(thetas, rough=True)
        if self._trace is not None:
            self._trace.append(np.array([thetas, gradients]))
        return gradients.astype(np.float32) @ self._single_root + z

    def traced_move(self, angle: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each lane's chance of acceptance, and then θ and the gradient at many points.

        Those are each lane's start, and some steps of each trajectory that was accepted.
        """
        before, trace = self.z, list[np.ndarray]()
        self._trace = trace
        self._force(before)
        chance, _ = self.move(angle)
        self._trace = None
        accepted = (self.z != before).any(axis=1)
        along = [step[:, accepted] for step in trace[_STRIDE::_STRIDE]]
        thetas, gradients = np.concatenate([trace[0], *along], axis=1)
        return chance, thetas, gradients
