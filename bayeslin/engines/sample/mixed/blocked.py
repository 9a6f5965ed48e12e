"""Many chains in lock step. Both kinds of move are accepted against the true density."""

from __future__ import annotations

import numpy as np

from bayeslin.engines.sample.checks import QUARTER_TURN
from bayeslin.engines.sample.mixed.proposal import Proposal
from bayeslin.mixed.stand_in import StandIn, Transport


class Lanes:
    def __init__(
        self, stand_in: StandIn, hyper: np.ndarray, z: np.ndarray, rng: np.random.Generator
    ) -> None:
        self.stand_in, self.z, self.rng = stand_in, z, rng
        self.transport = Transport(stand_in, hyper)
        self.vectors = self.transport.coefficients(z)
        self.value = np.nan_to_num(self.transport.log_density(self.vectors), nan=-np.inf)

    @property
    def hyper(self) -> np.ndarray:
        return self.transport.hyper

    def _accept(self, value: np.ndarray, odds: np.ndarray) -> np.ndarray:
        allowed_drop = self.rng.standard_exponential(len(odds))
        accepted = np.flatnonzero(value - self.value + odds > -allowed_drop)
        self.value[accepted] = value[accepted]
        return accepted

    def move_coefficients(self, steps: int) -> np.ndarray:
        """Split HMC on z for about a quarter turn. Returns each lane's error in energy."""
        z, momentum = self.z, self.rng.standard_normal(self.z.shape)
        kinetic = np.vecdot(momentum, momentum) / 2
        angle = QUARTER_TURN / steps * self.rng.uniform(0.8, 1.2, (len(z), 1))
        half, whole = np.exp(-0.5j * angle), np.exp(-1j * angle)
        state = np.empty(z.shape, dtype=complex)  # so that a rotation is one product
        state.real, state.imag = z, momentum
        state *= half
        for step in range(steps):
            z = state.real.copy()
            z += self.transport.gradient(z)
            z *= angle
            state.imag += z
            state *= whole if step < steps - 1 else half
        z = state.real.copy()
        vectors = self.transport.coefficients(z)
        value = self.transport.log_density(vectors)
        odds = kinetic - np.vecdot(state.imag, state.imag) / 2
        error = self.value - value - odds
        accepted = self._accept(value, odds)
        self.z[accepted], self.vectors[accepted] = z[accepted], vectors[accepted]
        return np.where(np.isnan(error), np.inf, error)

    def move_hyper(self, proposal: Proposal, angle: float) -> float:
        """Metropolis with z held, so the coefficients follow. Returns the share accepted."""
        hyper, odds = proposal.propose(self.hyper, angle, self.rng)
        other = Transport(self.stand_in, hyper)
        vectors = other.coefficients(self.z)
        accepted = self._accept(other.log_density(vectors), odds)
        self.vectors[accepted] = vectors[accepted]
        self.transport.adopt(other, accepted)
        return len(accepted) / len(hyper)


class ExactLanes(Lanes):
    """For a stand-in that is exact. Then z is standard normal, and integrates out."""

    def __init__(
        self, stand_in: StandIn, hyper: np.ndarray, z: np.ndarray, rng: np.random.Generator
    ) -> None:
        super().__init__(stand_in, hyper, z, rng)
        self.squares = _squares_at_zero(stand_in)
        self.value = self._marginal(self.transport)

    @staticmethod
    def apply_to(stand_in: StandIn) -> bool:
        model = stand_in.joint.model
        if model.normal_count is None or not model.has_normal_prior or stand_in.wide:
            return False
        # Their marginal is a difference of sums of squares, which must keep enough digits.
        return _squares_at_zero(stand_in) * np.exp(-2 * stand_in.hyper[0, 0]) < 1e11

    def _marginal(self, transport: Transport) -> np.ndarray:
        model, hyper, shift = transport.joint.model, transport.hyper, transport.shift
        at_zero = model.log_prior(np.hstack([np.zeros((len(hyper), model.fixed_count)), hyper]))
        at_zero -= model.normal_count * hyper[:, 0] + self.squares * np.exp(-2 * hyper[:, 0]) / 2
        gain = np.vecdot(shift, shift) / transport.spread[:, 0] ** 2 / 2
        return at_zero + gain + transport.normals.log_constant + transport.log_jacobian

    def move_coefficients(self, steps: int) -> np.ndarray:
        self.rng.standard_normal(out=self.z)
        self.vectors = self.transport.coefficients(self.z)
        return np.zeros(len(self.z))

    def move_hyper(self, proposal: Proposal, angle: float) -> float:
        """It leaves the coefficients out of date until they next move."""
        hyper, odds = proposal.propose(self.hyper, angle, self.rng)
        other = Transport(self.stand_in, hyper)
        accepted = self._accept(self._marginal(other), odds)
        self.transport.adopt(other, accepted)
        return len(accepted) / len(hyper)


def _squares_at_zero(stand_in: StandIn) -> float:
    """The residuals' sum of squares when every coefficient is zero."""
    joint = stand_in.joint
    return joint.normal_residuals(np.zeros((1, joint.arrangement.size)))[2]
