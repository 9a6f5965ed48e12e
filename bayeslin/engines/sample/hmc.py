"""HMC on any batched log density, whitened by one matrix."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bayeslin.engines.problem import Engine, Problem
from bayeslin.engines.sample.driver import Chains, chain_count, sample
from bayeslin.engines.sample.hamiltonian import SplitHMC
from bayeslin.errors import ConvergenceError, Unsupported
from bayeslin.posterior import Params, Posterior
from bayeslin.protocols import Target

_CHAINS = 32
_MANY_STEPS, _LONG_LENGTH = 5, 4 / 3


@dataclass(frozen=True)
class HMC(Engine):
    """Split HMC, whitened at first by the Hessian at the mode.

    Parameters
    ----------
    steps
        Gradients in each quarter turn; the least number, if `adapt`.
    thin
        Iterations for each draw that is kept. By default, as many as the checks need.
    adapt
        Let the warm-up improve the whitening, and take more steps if they are needed.

    Examples
    --------
    >>> import bayeslin as bl
    >>> model = bl.LogisticRegression(engine=bl.engines.HMC(steps=6))
    """

    steps: int = 3
    thin: int | None = None
    adapt: bool = True

    name, method = "hmc", "sample"
    merit = "the log density has a batched gradient"
    covers_modes = True

    def obstacle(self, problem: Problem) -> str | None:
        return problem.why_no_target or (None if self.adapt else problem.target.why_no_hessian)

    @np.errstate(all="ignore")
    def run(self, problem: Problem) -> Posterior:
        density, z = self._start(problem, chain_count(problem, _CHAINS))
        chains = Chains(problem, DenseKernel(density, z, problem.rng, self.steps, self.adapt))
        chains.retunings *= self.adapt
        return sample(self.name, problem, chains, self.thin)

    def _start(self, problem: Problem, count: int) -> tuple[Affine, np.ndarray]:
        """At the mode. With none to be had, an adapting sampler begins at the target's starts."""
        target = problem.target
        z = np.zeros((count, len(target.start)))
        if not target.why_no_hessian:
            try:
                unimodal, mode = problem.unimodal
                return Affine(unimodal, mode.theta, mode.root), z
            except (Unsupported, ConvergenceError):
                if not self.adapt:
                    raise
        density = Affine(target, target.start, 0.1 * np.eye(len(target.start)))
        if target.why_no_hessian and len(starts := target.other_starts(target.start)):
            # Far apart, so that chains in different modes show up as a failure to mix.
            z = density.whiten(np.resize(starts, z.shape))
        return density, z


class Affine:
    """θ = centre + root·z"""

    def __init__(self, target: Target, centre: np.ndarray, root: np.ndarray) -> None:
        self.target, self.centre, self.root = target, centre, root

    def whiten(self, thetas: np.ndarray) -> np.ndarray:
        return np.linalg.solve(self.root, (thetas - self.centre).T).T.copy()

    def evaluate(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        thetas = self.centre + z @ self.root.T
        return self.target.log_density(thetas), thetas

    def force(self, z: np.ndarray) -> np.ndarray:
        thetas = self.centre + z @ self.root.T
        return self.target.gradient(thetas) @ self.root + z

    def refitted(self, thetas: np.ndarray) -> Affine:
        """To the covariance C that solves C·cov(gradient)·C = cov(θ), at these draws.

        A warm-up has too few draws to estimate a large covariance. But along a direction in which
        the posterior is normal, the gradients show the same sampling error as the draws, and it
        cancels. C is also narrow where separable classes or rare levels put a wall.
        """
        z = self.whiten(thetas)
        both = np.array([z, self.force(z) - z])
        both -= both.mean(axis=1, keepdims=True)
        # Shrunk to the present one, or directions that are yet to be explored would narrow.
        ridge = z.shape[1] / (2 * len(z))
        of_positions, of_gradients = both.mT @ both / len(z) + ridge * np.eye(z.shape[1])
        # This bounds every product below, which even finite gradients can make overflow.
        if not np.isfinite(np.trace(of_positions) * np.trace(of_gradients)):
            return self
        # The floors hold in exact arithmetic, and keep rounding from making a variance negative.
        curvatures, axes = np.linalg.eigh(of_gradients)
        scales = np.sqrt(np.maximum(curvatures, ridge))
        values, vectors = np.linalg.eigh((axes * scales).T @ of_positions @ (axes * scales))
        change = (axes / scales) @ vectors * np.maximum(values, ridge**2) ** 0.25
        return Affine(self.target, thetas.mean(axis=0), self.root @ change)


class DenseKernel(SplitHMC[Affine]):
    def __init__(
        self, density: Affine, z: np.ndarray, rng: np.random.Generator, steps: int, adapt: bool
    ) -> None:
        super().__init__(density, z, rng, steps)
        self.steps, self.adapt = steps, adapt

    @property
    def position(self) -> np.ndarray:
        return self.coefficients.copy()

    def draw(self) -> Params:
        return {"theta": self.coefficients}

    def constrain(self, draws: Params) -> Params:
        return self.density.target.constrain(draws["theta"])

    def step(self, gain: float) -> Params:
        if (target := self.density.target).reflect:
            reflected = target.reflect(self.coefficients)
            odds = target.log_density(reflected) - self.value
            flipped = self.rng.logistic(size=len(odds)) < odds  # Barker's rule
            if flipped.any():
                self.z[flipped] = self.density.whiten(reflected[flipped])
                self.place(self.density, self.z)
        return super().step(gain * self.adapt)

    def refit(self, positions: np.ndarray, acceptance: np.ndarray) -> bool:
        # Fewer draws than parameters cannot improve a whitening that needs no more steps.
        iterations, chains, size = positions.shape
        is_futile = iterations * chains < size and self.steps == self.least_steps
        return is_futile or not self.adapt or super().refit(positions, acceptance)

    def rewhiten(self, thetas: np.ndarray, coefficients: np.ndarray, restarts: np.ndarray) -> bool:
        density = self.density.refitted(thetas)
        self.place(density, density.whiten(self.coefficients[restarts]))
        # Many steps mean a wall, beside which the whitening is narrow and a quarter turn too short.
        self.length = _LONG_LENGTH if self.steps > _MANY_STEPS else 1
        return True
