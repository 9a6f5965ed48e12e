"""The density of θ with the effects integrated out by Laplace's method, as glmmTMB has it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from bayeslin.linalg.cholesky import Cholesky, NestedCholesky, inverse_root, product
from bayeslin.linalg.gram import Gram, Panels, positive_part
from bayeslin.linalg.newton import Evaluation, Step, maximise
from bayeslin.mixed.approximation import Approximation
from bayeslin.mixed.joint import Joint
from bayeslin.mixed.marginal import Marginal
from bayeslin.mixed.model import MixedModel
from bayeslin.mixed.profile import other_starts
from bayeslin.protocols import Expansion, difference_gradient

_MOST_ITERATIONS = 100
# Squared steps of Newton's method, in sds.
_CLOSE_ENOUGH = 1e-3  # for the centre of a random draw
_EXACT = 1e-19  # the log determinant changes in proportion to the step, not to its square
_STEP = 1e-4
_SD_STEP = 3e-3  # for a second difference
_FEW_OWN = 3
_NODES = 11


@dataclass(frozen=True)
class EffectsMode:
    """Of the effects, for each of some θ. `log_likelihood` is NaN where none was found."""

    effects: np.ndarray
    eta: np.ndarray
    own: np.ndarray
    slope: np.ndarray
    curvature: np.ndarray
    cholesky: Cholesky
    log_likelihood: np.ndarray


class LaplaceMarginal(Marginal):
    def __init__(self, model: MixedModel) -> None:
        super().__init__(model)
        self.require_memory()
        arrangement = self.arrangement
        self.cells = arrangement.fill * arrangement.size
        self.cells += arrangement.rows * arrangement.predictors**2
        self.gram, self.terms = Gram(arrangement), arrangement.design
        self._guess = np.zeros(arrangement.size)  # where the search for the effects starts
        # `total` may leave out a huge constant, and Newton's method judges noise by the value.
        eta = self.fixed.apply(self.start[None, : model.fixed_count])
        own = self.start[None, model.fixed_count :][:, : model.own_count]
        with np.errstate(all="ignore"):
            whole = self.likelihood.log_density(eta, own).sum()
            self._constant = whole - self.likelihood.total(eta, own)[0]

    @cached_property
    def resolution(self) -> float:  # type: ignore[override]
        """A family whose curvature comes from differences makes the value rough."""
        values = self.log_density(self.start + 1e-9 * np.arange(4)[:, None])
        roughness = np.abs(np.diff(values, 2)).max() / (1 + abs(values[0]))
        return 1e-15 + 10 * float(np.nan_to_num(roughness, posinf=0))

    def _mode(self, thetas: np.ndarray, tolerance: float = _EXACT) -> EffectsMode:
        first, likelihood = self.model.fixed_count, self.likelihood
        own, scales = np.hsplit(thetas[:, first:], [self.model.own_count])
        normals = self.model.normals(self.arrangement, scales)
        offset = self.fixed.apply(thetas[:, :first])

        def evaluate(effects: np.ndarray) -> Evaluation:
            eta = self.terms.apply(effects) + offset
            slope = likelihood.slope(eta, own)
            gradient = self.terms.adjoint(slope) - normals.pull(effects)
            value = likelihood.total(eta.copy(), own) + normals.log_density(effects)
            return Evaluation(value, gradient, (eta, slope))

        def solve(effects: np.ndarray, here: Evaluation) -> Step:
            assert here.gradient is not None
            eta, slope = here.kept
            curvature = likelihood.curvature(eta, own)
            guide = cholesky = normals.factorise(self.information(eta, own, curvature))
            if (failed := np.isnan(cholesky.log_determinant)).any():
                clipped = np.where(failed[:, None], positive_part(curvature), curvature)
                guide = normals.factorise(self.gram(clipped))
            white, marginal = guide.whiten(here.gradient), here.value + cholesky.log_determinant
            mode = EffectsMode(effects, eta, own, slope, curvature, cholesky, marginal)
            return Step(guide.colour(white), np.vecdot(white, white), mode)

        start = np.tile(self._guess, (len(thetas), 1))
        found = maximise(start, evaluate, solve, tolerance, _MOST_ITERATIONS)
        mode = found.step.kept
        return replace(mode, log_likelihood=np.where(found.converged, mode.log_likelihood, np.nan))

    def _start_from(self, theta: np.ndarray) -> None:
        with np.errstate(all="ignore"):
            mode = self._mode(theta[None])
        if np.isfinite(mode.log_likelihood[0]):
            self._guess = mode.effects[0]

    def expand(self, theta: np.ndarray) -> Expansion:
        self._start_from(theta)
        return super().expand(theta)

    def effects(self, thetas: np.ndarray, rng: np.random.Generator | None) -> list[np.ndarray]:
        self._start_from(np.median(thetas, axis=0))
        return super().effects(thetas, rng)

    def log_likelihood(self, thetas: np.ndarray) -> np.ndarray:
        return self._mode(thetas).log_likelihood + self._constant

    def conditional_effects(self, thetas: np.ndarray, noise: np.ndarray | None) -> np.ndarray:
        if noise is None:
            return self._mode(thetas).effects
        mode = self._mode(thetas, _CLOSE_ENOUGH)
        return mode.effects + np.nan_to_num(mode.cholesky.colour(noise))

    def other_starts(self, mode: np.ndarray) -> np.ndarray:
        self._start_from(mode)
        joint, hyper = Joint(self.model), mode[None, self.model.fixed_count :]
        vector = joint.vector(mode, self.by_term(self._guess[None]))
        return other_starts(Approximation(joint, vector, hyper), mode)

    def effect_means(self, thetas: np.ndarray) -> list[np.ndarray]:
        """Each term's mean given θ, to first order in the skewness."""
        with np.errstate(all="ignore"):
            mode = self._mode(thetas)
            _, drift = self._drift(mode, self._spread(mode.cholesky.covariance()))
        return self.by_term(mode.effects + drift)

    def information(self, eta: np.ndarray, own: np.ndarray, curvature: np.ndarray) -> Panels:
        """The likelihood's curvature in the effects."""
        assert not self.model.couples_rows
        return self.gram(curvature)

    def _spread(self, covariance: Panels) -> np.ndarray:
        """Of eta, from that of the effects."""
        return self.gram.row_covariances(covariance)

    def _half_trace(self, spread: np.ndarray, eta: np.ndarray, own: np.ndarray) -> np.ndarray:
        return (self.likelihood.curvature(eta, own) * spread).sum(axis=(0, 1)) / 2

    def _skew(self, spread: np.ndarray, mode: EffectsMode) -> np.ndarray:
        """The log determinant's slope in each row's eta."""
        eta, own, half_trace = mode.eta, mode.own, partial(self._half_trace, spread)
        # Under an identity link eta has the response's units, which only the curvature shows.
        steps = _STEP / np.sqrt(np.nanmean(np.abs(np.diagonal(mode.curvature)), axis=(0, 1)))
        return np.array(
            [
                (half_trace(eta - move, own) - half_trace(eta + move, own)) / (2 * move.sum())
                for move in np.diag(steps)[..., None, None]
            ]
        )

    def _curved(self, mode: EffectsMode, change: np.ndarray) -> np.ndarray:
        return (mode.curvature * change).sum(axis=1)

    def _drift(self, mode: EffectsMode, spread: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`_skew`, and how far it pulls the effects."""
        skew = self._skew(spread, mode)
        return skew, mode.cholesky.colour(mode.cholesky.whiten(self.terms.adjoint(skew)))

    def likelihood_gradient(self, thetas: np.ndarray) -> np.ndarray:
        """The log determinant depends on θ directly, and through the mode of the effects."""
        mode = self._mode(thetas)
        covariance = mode.cholesky.covariance()
        spread = self._spread(covariance)
        skew, drift = self._drift(mode, spread)
        drift_eta = self.terms.apply(drift)
        in_fixed = self.fixed.adjoint(mode.slope + skew - self._curved(mode, drift_eta))
        in_own = self._in_own(mode, spread, drift_eta) if mode.own.size else mode.own
        in_scales, _ = self.in_scales(thetas, mode.effects, mode.effects + 2 * drift, covariance)
        return np.hstack([in_fixed, in_own, in_scales])

    def _in_own(self, mode: EffectsMode, spread: np.ndarray, drift: np.ndarray) -> np.ndarray:
        """The gradient in the family's parameters. `drift` is that of eta."""
        eta, own, likelihood = mode.eta, mode.own, self.likelihood
        if own.shape[1] > _FEW_OWN and len(eta) == 1 and not self.model.couples_rows:
            # Their slopes' expansion in eta takes three passes, however many they are.
            centre, step = eta + _SD_STEP**2 * drift, _SD_STEP * np.sqrt(spread[0].clip(0))
            here, *sides = (
                likelihood.slopes(at, own)[1] for at in (eta, centre + step, centre - step)
            )
            return here + (sum(sides) / 2 - here) / _SD_STEP**2

        def with_own(moved: np.ndarray) -> np.ndarray:
            each = (likelihood.slope(eta, moved) * drift).sum(axis=0)
            each -= self._half_trace(spread, eta, moved)
            return likelihood.total(eta.copy(), moved) + each.sum(axis=1)

        return difference_gradient(with_own, own, 0, _STEP / 4)

    def error(self, thetas: np.ndarray) -> np.ndarray:
        """Roughly the log of the true integral over its approximation.

        Each level of the finest factor is integrated by quadrature along each of its axes, with
        all else at the mode.
        """
        arrangement, total = self.arrangement, np.zeros(len(thetas))
        if not (factors := arrangement.tree + arrangement.banded):
            return total
        mode, at = self._mode(thetas), factors[0]
        root, by_level = self._level_roots(mode.cholesky, at), arrangement.blocks[at].sums
        nodes, weights = np.polynomial.hermite_e.hermegauss(_NODES)
        peak, move = self.likelihood.log_density(mode.eta, mode.own), np.zeros(mode.effects.shape)
        for axis in range(root.shape[2]):
            arrangement.by_level(move, at)[:] = root[:, :, axis]
            change = self.terms.apply(move)
            linear = (mode.slope * change).sum(axis=0)
            square = (mode.curvature * change * change[:, None]).sum(axis=(0, 1)) / 2
            departures = [
                by_level(
                    self.likelihood.log_density(mode.eta + z * change, mode.own)
                    - (peak + z * linear - z**2 * square)
                )
                for z in nodes
            ]
            total += np.log(np.average(np.exp(departures), axis=0, weights=weights)).sum(axis=1)
        return total

    def _level_roots(self, cholesky: Cholesky, at: int) -> np.ndarray:
        """Of each level's covariance. Linked levels move together, so theirs is marginal."""
        if isinstance(cholesky, NestedCholesky):
            return cholesky.roots[0]
        own = np.equal(*self.arrangement.neighbours[at].pairs)
        covariance = cholesky.covariance().of_term(self.arrangement, at)[..., own]
        return product(covariance, inverse_root(covariance))
