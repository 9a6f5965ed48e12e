"""HMC on the whitened coefficients and Metropolis on the hyperparameters, by turns.

Both kinds of move are accepted against the true density.
"""

from __future__ import annotations

import numpy as np

from bayeslin.engines.sample.hamiltonian import QUARTER_TURN, SplitHMC
from bayeslin.engines.sample.mixed.proposal import Proposal
from bayeslin.engines.sample.mixed.start import Peak, step_hyper
from bayeslin.mixed import level_slopes
from bayeslin.mixed.approximation import Approximation, Transport
from bayeslin.posterior import Params

_ACCEPTANCE = 0.35  # of the hyperparameters' moves, below which they grow shorter
_MOST_CLIMBS, _MOST_PAIRS = 20, 2.5
_SIZE_FOR_THREADS, _LONG_PASS = 6e4, 1e6  # over all the chains


class BlockedKernel(SplitHMC[Transport]):
    accepted_moves = 0.65  # that a step needs, for each pair of hyperparameters

    def __init__(self, peak: Peak, count: int, rng: np.random.Generator) -> None:
        self.joint, self.proposal = (
            peak.approximation.joint,
            Proposal.normal(peak.hyper[0], peak.root),
        )
        self.turn = QUARTER_TURN  # of the hyperparameters, towards a fresh proposal
        self.hyper_moves = 0  # in each step, once the chains are near the posterior
        self.acceptance, self.climbs = _ACCEPTANCE, 0
        z = rng.standard_normal((count, self.joint.arrangement.size))
        super().__init__(Transport(peak.approximation, peak.hyper.repeat(count, axis=0)), z, rng)
        # On small arrays threads only wait for each other, and they share a pass's rows already.
        if not (cells := count * self.joint.pass_cells):
            is_large = z.size > _SIZE_FOR_THREADS
        else:
            is_large = cells > _LONG_PASS and level_slopes.suits(self.joint)
        if is_large:
            self.halve()

    @property
    def position(self) -> np.ndarray:
        return self.joint.thetas(self.coefficients, self.density.hyper)

    def draw(self) -> Params:
        return self.joint.constrain(self.coefficients, self.density.hyper)

    def place(self, density: Transport, z: np.ndarray) -> None:
        super().place(density, z)
        self._halves: dict[int, Transport] = {}

    def density_of(self, chains: slice) -> Transport:
        if len(self.parts) == 1:
            return self.density
        if chains.start not in self._halves:
            self._halves[chains.start] = self.density.view(chains)
        return self._halves[chains.start]

    def step(self, gain: float) -> Params:
        stats = dict(super().step(gain))
        accepted = stats.pop("hyper_moves")
        if self.hyper_moves and gain:
            share = accepted.mean() / self.hyper_moves
            self.turn = min(self.turn * np.exp(gain * (share - _ACCEPTANCE)), QUARTER_TURN)
            self.acceptance += gain / 2 * (share - self.acceptance)
            # A fresh proposal renews every hyperparameter at once, however many there are.
            most = _MOST_PAIRS / np.sin(self.turn) ** 2
            needed = self.accepted_moves * np.clip(len(self.proposal.centre) / 2, 1, most)
            self.hyper_moves = int(np.ceil(needed / max(self.acceptance, _ACCEPTANCE)))
        return stats

    def transition(
        self, chains: slice, rng: np.random.Generator, angle: float, steps: int
    ) -> Params:
        accepted = np.zeros(len(self.z[chains]))
        for _ in range(self.hyper_moves):
            accepted[self._move_hyper(chains, rng)] += 1
        return {**super().transition(chains, rng, angle, steps), "hyper_moves": accepted}

    def _move_hyper(self, chains: slice, rng: np.random.Generator) -> np.ndarray:
        """With z held, so the coefficients follow. Returns which of the chains accepted."""
        density = self.density_of(chains)
        hyper, odds = self.proposal.propose(density.hyper, self.turn, rng)
        other = Transport(density.approximation, hyper)
        value, coefficients = other.evaluate(self.z[chains])
        allowed_drop = rng.standard_exponential(len(odds))
        accepted = np.flatnonzero(value - self.value[chains] + odds > -allowed_drop)
        self.value[chains][accepted] = value[accepted]
        self.coefficients[chains][accepted] = coefficients[accepted]
        density.adopt(other, accepted)
        return accepted

    def rewhiten(self, thetas: np.ndarray, coefficients: np.ndarray, restarts: np.ndarray) -> bool:
        visited = thetas[:, len(self.joint.fixed) :]
        approximation = Approximation(self.joint, coefficients, visited[-len(coefficients) :])
        hyper, z = self.density.hyper[restarts], self.z[restarts]
        if level_slopes.suits(self.joint):
            approximation.shorten_gradient(coefficients, self.coefficients[restarts], hyper)
        if not hyper.size:  # as with absorbed effects alone
            self.place(Transport(approximation, hyper), z)
            return True
        if self.hyper_moves:
            self.proposal = self.proposal.refitted(visited)
        else:  # stochastic EM, since with many levels the peak can be many sds from the posterior
            peak = step_hyper(approximation, hyper[:1], z[:1])
            self.proposal = Proposal.normal(peak.hyper[0], peak.root)
            self.climbs += 1
            if peak.distance < 2 + np.sqrt(len(peak.root)) or self.climbs == _MOST_CLIMBS:
                self.hyper_moves = 2
            else:
                hyper = peak.hyper.repeat(len(z), axis=0)
        self.place(Transport(approximation, hyper), z)
        return self.hyper_moves > 0
