"""Split Hamiltonian Monte Carlo: the integrator, and the tuning of its step.

Positions z are whitened, so that their density is nearly standard normal. That part of the motion
is an exact rotation, and only the departure from it needs small steps. A subclass says how to
whiten, and how to do so better from the draws of a warm-up.
"""

from __future__ import annotations

from abc import abstractmethod
from collections import deque
from typing import Protocol

import numpy as np
from scipy.linalg import blas

from bayeslin.engines.sample.driver import Kernel
from bayeslin.parallel import parallel_map, spans
from bayeslin.posterior import Params

QUARTER_TURN = np.pi / 2  # after which a standard normal is independent of where it began
_DIVERGENCE = 1000  # an error in energy
_MOST_STEPS = 64  # in a quarter turn
_LEAST_ACCEPTANCE = 0.82
_JITTER = 0.2
_SHORTENING = 1.5
_REFIT_DRAWS = 64


class WhiteDensity(Protocol):
    """A density of z, which is (chains, size)."""

    def evaluate(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The log density, and the coefficients for which z stands."""

    def force(self, z: np.ndarray) -> np.ndarray:
        """Its gradient less a standard normal's. An error here lowers only the acceptance."""


def _kinetic_energy(momentum: np.ndarray) -> np.ndarray:
    """In double precision, even if the trajectory is not."""
    momentum = momentum.astype(float, copy=False)
    return np.vecdot(momentum, momentum) / 2


class SplitHMC[Density: WhiteDensity](Kernel):
    length = 1.0  # of the mean trajectory, in quarter turns
    rejections_per_step = 0.035  # at which the tuning aims

    def __init__(
        self, density: Density, z: np.ndarray, rng: np.random.Generator, least_steps: float = 1
    ) -> None:
        self.rng, self.least_steps = rng, least_steps
        self.steps = max(least_steps, 2.5)  # in a quarter turn, on average
        self.recent = deque[np.ndarray](maxlen=-(-_REFIT_DRAWS // len(z)))
        self.parts = [(slice(None), rng)]
        self.place(density, z)

    def place(self, density: Density, z: np.ndarray) -> None:
        self.density, self.z = density, z
        value, self.coefficients = density.evaluate(z)
        self.value = np.where(np.isnan(value), -np.inf, value)

    @property
    def cost(self) -> float:
        return self.steps * self.length + 4

    def step(self, gain: float) -> Params:
        # Both vary, so that no direction comes full circle and no chain's step is always too long.
        jitter = self.rng.uniform(-1, 1, 2)
        length = self.length + jitter[0] * abs(self.length - 1 + _JITTER)
        steps = max(int(self.steps * length * (1 + _JITTER * jitter[1]) + self.rng.random()), 1)
        stats = self.move(QUARTER_TURN * length / steps, steps)
        if gain:
            # While steps are few, one more adds little to the cost of an iteration.
            wanted = max(1 - self.rejections_per_step * self.steps, _LEAST_ACCEPTANCE)
            self.steps *= np.exp(gain * (wanted - stats["acceptance_rate"].mean()))
            self.steps = max(min(self.steps, _MOST_STEPS), self.least_steps)
            self.recent.append(self.coefficients.copy())
        return stats

    def move(self, angle: float, steps: int) -> Params:
        if len(self.parts) == 1:
            return self.transition(*self.parts[0], angle, steps)
        stats = [*parallel_map(lambda part: self.transition(*part, angle, steps), self.parts)]
        return {name: np.concatenate([each[name] for each in stats]) for name in stats[0]}

    def halve(self) -> None:
        """Give each half of the chains a thread, and a generator of its own."""
        halves = spans(len(self.z), -(-len(self.z) // 2))
        self.parts = [*zip(halves, self.rng.spawn(2), strict=True)]

    def density_of(self, chains: slice) -> Density:
        return self.density

    def transition(
        self, chains: slice, rng: np.random.Generator, angle: float, steps: int
    ) -> Params:
        """Follow one trajectory in each of these chains, and accept or reject its end."""
        z, density = self.z[chains].copy(), self.density_of(chains)
        momentum = rng.standard_normal(z.shape, z.dtype)
        before = _kinetic_energy(momentum) - self.value[chains]
        rotate = blas.srot if z.dtype == np.float32 else blas.drot

        def turn(by: float) -> None:
            both = z.ravel(), momentum.ravel()
            rotate(*both, np.cos(by), np.sin(by), overwrite_x=True, overwrite_y=True)

        turn(angle / 2)
        for step in range(steps):
            kick = density.force(z)
            kick *= angle
            momentum += kick
            turn(angle if step < steps - 1 else angle / 2)
        value, coefficients = density.evaluate(z)
        after = _kinetic_energy(momentum) - value
        error = np.where(np.isnan(after - before), np.inf, after - before)
        accepted = error < rng.standard_exponential(len(z))
        for state, new in (self.value, value), (self.z, z), (self.coefficients, coefficients):
            state[chains][accepted] = new[accepted]
        return {
            "acceptance_rate": np.exp(-np.maximum(error, 0)),
            "diverging": error > _DIVERGENCE,
            "energy": np.where(accepted, after, before),
        }

    def shorten_steps(self) -> None:
        self.steps = self.least_steps = max(min(_SHORTENING * self.steps, _MOST_STEPS), self.steps)

    def refit(self, positions: np.ndarray, acceptance: np.ndarray) -> bool:
        """Chains that are stuck, or lie where there is no mass, restart from the others."""
        moving = acceptance.mean(axis=0) >= np.median(acceptance.mean(axis=0)) / 4
        floor = self.value[moving].max() - 15 - 6 * np.sqrt(self.z.shape[1])
        sound = moving & (self.value >= floor)
        others = self.rng.choice(np.flatnonzero(sound), len(sound))
        thetas = positions[len(positions) // 4 :, sound].reshape(-1, positions.shape[2])
        coefficients = np.vstack([each[sound] for each in self.recent])[-len(thetas) :]
        return self.rewhiten(thetas, coefficients, np.where(sound, np.arange(len(sound)), others))

    @abstractmethod
    def rewhiten(self, thetas: np.ndarray, coefficients: np.ndarray, restarts: np.ndarray) -> bool:
        """`refit`, from many positions and the coefficients at the last few of them.

        Chain i then goes on from where chain `restarts[i]` is.
        """
