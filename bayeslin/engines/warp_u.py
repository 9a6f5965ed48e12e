"""Several modes mapped onto one, so that a sampler made for one mode covers them all.

This is known as the Warp-U transformation. A mixture of Student-t distributions, one at each
mode, shares the density out among the modes. Each share is then moved to the origin and
whitened, and the shares are summed. A draw of that sum goes back to a mode chosen at random, in
proportion to its term, which gives an exact draw of the target. A poor mixture costs only speed.
"""

from __future__ import annotations

import numpy as np

from bayeslin.engines.optimise.mode import Mode
from bayeslin.engines.optimise.search import Modes
from bayeslin.posterior import Params
from bayeslin.protocols import Target

_DOF = 8


class WarpU(Target):
    def __init__(self, modes: Modes, rng: np.random.Generator) -> None:
        assert isinstance(modes.target, Target)
        self.target, self.rng = modes.target, rng
        self.centres = np.array([mode.theta for mode in modes.found])
        self.roots = np.array([mode.root for mode in modes.found])
        self.whiteners = np.linalg.inv(self.roots)
        self.log_volumes = np.linalg.slogdet(self.roots)[1]
        self.log_peaks = np.log(modes.shares) - self.log_volumes
        self.start = np.zeros(self.centres.shape[1])
        self.mode = Mode(self.start, np.zeros(1), self.start, np.eye(len(self.start)))

    def _at_each_mode(self, z: np.ndarray) -> np.ndarray:
        """θ for each z at the first mode, then at the second, and so on."""
        return (self.centres[:, None] + z @ self.roots.mT).reshape(-1, z.shape[1])

    def _terms(self, thetas: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each mode's log part of the warped density, (modes, draws); its share's gradient in θ."""
        count, every = len(self.centres), np.arange(len(thetas))
        own = every // (len(thetas) // count)
        whitened = (thetas - self.centres[:, None]) @ self.whiteners.mT
        spread, power = _DOF + (whitened**2).sum(axis=2), _DOF + thetas.shape[1]
        log_shares = self.log_peaks[:, None] - power / 2 * np.log(spread)
        log_shares -= np.logaddexp.reduce(log_shares)
        terms = self.target.log_density(thetas) + log_shares[own, every] + self.log_volumes[own]
        slopes = -power * (whitened @ self.whiteners) / spread[..., None]
        slope = slopes[own, every] - (np.exp(log_shares)[..., None] * slopes).sum(axis=0)
        return np.where(np.isnan(terms), -np.inf, terms).reshape(count, -1), slope

    def log_density(self, thetas: np.ndarray) -> np.ndarray:
        return np.logaddexp.reduce(self._terms(self._at_each_mode(thetas))[0])

    def gradient(self, thetas: np.ndarray) -> np.ndarray:
        terms, slope = self._terms(points := self._at_each_mode(thetas))
        slope += self.target.gradient(points)
        by_mode = np.where(np.isfinite(slope), slope, 0).reshape(*terms.shape, -1) @ self.roots
        return (np.exp(terms - np.logaddexp.reduce(terms))[..., None] * by_mode).sum(axis=0)

    def constrain(self, thetas: np.ndarray) -> Params:
        with np.errstate(all="ignore"):
            terms, _ = self._terms(points := self._at_each_mode(thetas))
        chosen = (terms + self.rng.gumbel(size=terms.shape)).argmax(axis=0)
        return self.target.constrain(points[chosen * len(thetas) + np.arange(len(thetas))])
