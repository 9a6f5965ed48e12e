"""Laplace's method where the likelihood couples rows, as within a matched set or a risk set.

Any two effects may then be coupled too, so their precision is dense.
"""

from __future__ import annotations

import numpy as np

from bayeslin.limits import require_memory
from bayeslin.linalg.gram import Panels
from bayeslin.mixed.laplace import EffectsMode, LaplaceMarginal
from bayeslin.mixed.model import MixedModel

_STEP = 1e-4  # in eta


def laplace_marginal(model: MixedModel) -> LaplaceMarginal:
    return CoupledMarginal(model) if model.couples_rows else LaplaceMarginal(model)


class CoupledMarginal(LaplaceMarginal):
    def __init__(self, model: MixedModel) -> None:
        super().__init__(model)
        self.cells += self.arrangement.rows * self.arrangement.size
        require_memory(12 * self.cells, "Integrating out these effects", "Use method='sample'.")

    def effects(self, thetas: np.ndarray, rng: np.random.Generator | None) -> list[np.ndarray]:
        """A dense factor for each draw is slow. Draws around an estimate have the same scales, so
        they share one, and their modes follow the coefficients linearly."""
        count, first = len(thetas), self.model.fixed_count
        if rng is None or count <= 2 * first + 1 or np.ptp(thetas[:, first:], axis=0).any():
            return super().effects(thetas, rng)
        self._start_from(centre := thetas.mean(axis=0))
        with np.errstate(all="ignore"):
            mode = self._mode(centre[None])
            noise = rng.standard_normal((count, self.arrangement.size))
            effects = mode.effects + np.nan_to_num(mode.cholesky.colour(noise))
            if np.ptp(thetas, axis=0).any():
                shares, sizes, axes = np.linalg.svd(thetas - centre, full_matrices=False)
                for at, step in enumerate(axes[:first] * sizes[:first, None] / np.sqrt(count)):
                    up, down = self._mode(np.array([centre + step, centre - step])).effects
                    effects += np.outer(shares[:, at] * np.sqrt(count), (up - down) / 2)
        return self.by_term(effects)

    def information(self, eta: np.ndarray, own: np.ndarray, curvature: np.ndarray) -> Panels:
        draws = (self.likelihood.gram(self.terms, eta[:, [d]], own[[d]]) for d in range(len(own)))
        return Panels([], np.array([*draws]), np.zeros(0))

    def _spread(self, covariance: Panels) -> np.ndarray:
        """(draws, 1, effects, rows): moves of eta whose squares add up to its covariance."""
        values, vectors = np.linalg.eigh(np.nan_to_num(covariance.dense))
        roots = vectors.mT * np.sqrt(values.clip(0))[..., None]
        return np.array([self.terms.apply(each) for each in roots])

    def _half_trace(self, spread: np.ndarray, eta: np.ndarray, own: np.ndarray) -> np.ndarray:
        times = self.likelihood.curvature_times
        found = (moves * times(eta[:, [d]], own[[d]], moves) for d, moves in enumerate(spread))
        return np.array([each.sum(axis=(0, 1)) / 2 for each in found])

    def _curved(self, mode: EffectsMode, change: np.ndarray) -> np.ndarray:
        return self.likelihood.curvature_times(mode.eta, mode.own, change)

    def _skew(self, spread: np.ndarray, mode: EffectsMode) -> np.ndarray:
        # Third derivatives are symmetric, so eta need move only along each of `spread`.
        times, eta, own, found = self.likelihood.curvature_times, mode.eta, mode.own, []
        for d, moves in enumerate(spread):
            steps = _STEP / np.abs(moves).max(axis=2, keepdims=True).clip(1e-100)
            below, above = (
                times(eta[:, [d]] + s * moves, own[[d]], moves) for s in (-steps, steps)
            )
            found.append(((below - above) / (4 * steps)).sum(axis=1))
        return np.stack(found, axis=1)
