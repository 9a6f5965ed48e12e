"""Split HMC on the coefficients and the hyperparameters at once, for models with many scales.

Metropolis needs ever more moves as the scales grow in number, and each move needs a factorisation.
"""

from __future__ import annotations

import numpy as np

from bayeslin.engines.sample.hamiltonian import SplitHMC
from bayeslin.engines.sample.mixed.start import Peak, near_mode
from bayeslin.limits import require_scales
from bayeslin.mixed.approximation import Approximation
from bayeslin.mixed.joint import Joint
from bayeslin.mixed.model import MixedModel
from bayeslin.mixed.normal_joint import NormalJoint, saves_time
from bayeslin.mixed.rescaled import Rescaled
from bayeslin.posterior import Params

_DENSE_WORK = 2e9  # all the chains share one factorisation
_SD_SCATTER, _SCATTER = 2.0, 0.1  # at the start, of the log sds and of the other hyperparameters
_NARROWEST, _LONGEST_LENGTH = 1e-5, 1.25
_WORK_PER_CELL, _OVERHEAD = 60, 1000  # a step's cost, in cells of a pass
_DRAWS_PER_CORRELATION = 20  # how many draws a correlation of zero is worth, per coordinate


def saves_factorising(peak: Peak) -> bool:
    """Whether Metropolis would spend most of its time on the precision of large smooths."""
    joint = peak.approximation.joint
    if any(block.codes is not None for block in joint.model.terms) or joint.model.has_one_sd:
        return False
    return joint.arrangement.dense_width**3 > _WORK_PER_CELL * (joint.pass_cells + _OVERHEAD)


class RescaledKernel(SplitHMC[Rescaled]):
    def __init__(
        self, model: MixedModel, count: int, rng: np.random.Generator, peak: Peak | None = None
    ) -> None:
        """With no `peak` the chains start far apart, and the warm-up must find it."""
        require_scales(len(model.start) - model.fixed_count)
        joint, theta = Joint(model, _DENSE_WORK), model.start if peak is None else peak.theta
        hyper = theta[None, model.fixed_count :]
        centre = near_mode(joint, joint.vector(theta), hyper).centre
        self.joint = NormalJoint(model, centre, _DENSE_WORK) if saves_time(model) else joint
        scatter = np.full(len(theta), _SCATTER)
        scatter[model.log_sds] = _SD_SCATTER
        root = np.diag(scatter[model.fixed_count :]) if peak is None else peak.root
        hyper = hyper + rng.uniform(-1, 1, (count, hyper.size)) @ root.T
        z = rng.standard_normal((count, joint.arrangement.size))
        super().__init__(*self._fitted(hyper, centre.repeat(count, axis=0), z, hyper), rng, 2)
        self.steps = 6

    @property
    def position(self) -> np.ndarray:
        return self.joint.thetas(self.coefficients, self.density.hyper(self.z))

    def draw(self) -> Params:
        return self.joint.constrain(self.coefficients, self.density.hyper(self.z))

    def rewhiten(self, thetas: np.ndarray, coefficients: np.ndarray, restarts: np.ndarray) -> bool:
        visited, hyper = thetas[:, len(self.joint.fixed) :], self.density.hyper(self.z)
        self.place(*self._fitted(visited, coefficients, self.z[restarts], hyper[restarts]))
        # A trajectory must cross the widest of them.
        widths = self.density.with_hyper(visited[:, :0], visited).std(axis=0)
        self.length = np.clip(widths.max(), 1, _LONGEST_LENGTH)
        return True

    def _fitted(
        self, visited: np.ndarray, coefficients: np.ndarray, z: np.ndarray, hyper: np.ndarray
    ) -> tuple[Rescaled, np.ndarray]:
        """A map that suits the points visited, and in it the chains' positions."""
        (count, size), latest = visited.shape, visited[-len(coefficients) :]
        density = Rescaled(Approximation(self.joint, coefficients, latest), visited.std(axis=0))
        visited = density.with_hyper(visited[:, :0], visited)
        z = density.with_hyper(z, hyper)
        # Each one's width lies between those that its draws and its gradients suggest.
        sds = np.sqrt(visited.std(axis=0) / np.nanstd(density.force(z) - z, axis=0)[-size:])
        trust = count / (count + _DRAWS_PER_CORRELATION * size)
        correlations = trust * np.nan_to_num(np.corrcoef(visited.T)) + (1 - trust) * np.eye(size)
        sds = np.nan_to_num(sds).clip(_NARROWEST, _SD_SCATTER)
        density.root = sds[:, None] * np.linalg.cholesky(correlations)
        return density, density.with_hyper(z, hyper)
