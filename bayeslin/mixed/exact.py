"""The density of θ for a normal response, whose effects integrate out from cross-products."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayeslin.linalg.cholesky import Cholesky
from bayeslin.linalg.gram import Gram, Panels
from bayeslin.linalg.normals import Normals
from bayeslin.mixed.marginal import Marginal
from bayeslin.mixed.model import MixedModel
from bayeslin.parallel import spans

_MOST_WORK = 2e6  # operations in one factorisation, for a sampler that needs one at every draw
_COLUMN_CELLS = 2**22
_DEEPEST = 6  # below the first log sigma, at which a climb may start
_LEAST_SHARE = 1e-5  # of a sum of squares, that a subtraction may leave


@dataclass(frozen=True)
class _Sums:
    """Weighted cross-products of the terms Z, and of C: X beside the residual at the start."""

    ZZ: Panels
    CZ: np.ndarray
    CC: np.ndarray
    weights: np.ndarray


class ExactMarginal(Marginal):
    resolution = 1e-15

    def __init__(self, model: MixedModel) -> None:
        super().__init__(model)
        assert model.normal_count is not None
        self.count, self.width = model.normal_count, model.fixed_count
        fill, size = self.arrangement.fill, self.arrangement.size
        self.can_interpolate = self.arrangement.rows <= size
        self.cells = (fill + 2) * size
        if fill**2 * size > _MOST_WORK:
            self.why_slow = "too many effects are crossed to be integrated out at every draw"

    @cached_property
    def sums(self) -> _Sums:
        self.require_memory()
        arrangement, unit_sigma = self.arrangement, np.zeros((1, 1))
        fixed, terms, likelihood = self.fixed, arrangement.design, self.likelihood
        eta = fixed.apply(self.start[None, : self.width])
        weights = likelihood.curvature(eta, unit_sigma)

        def with_both(weighted: np.ndarray) -> np.ndarray:
            with_residual = weighted[0] @ (slope / weights[0])[0].T
            return np.hstack([terms.adjoint(weighted), fixed.adjoint(weighted), with_residual])

        slope, columns = likelihood.slope(eta, unit_sigma), np.eye(self.width)
        batches = spans(self.width, _COLUMN_CELLS // arrangement.rows) if self.width else []
        parts = [with_both(weights[0] * fixed.apply(columns[some])) for some in batches]
        CZ, CC = np.hsplit(np.vstack([*parts, with_both(slope)]), [arrangement.size])
        return _Sums(Gram(arrangement)(weights), CZ.copy(), CC.copy(), weights[0])

    def _factorise(self, thetas: np.ndarray) -> tuple[np.ndarray, Normals, Cholesky]:
        """σ², and the factor of σ² times the effects' precision."""
        variance = np.exp(2 * thetas[:, self.width])
        normals = self.model.normals(self.arrangement, thetas[:, self.width + 1 :])
        return variance, normals, normals.factorise(self.sums.ZZ, weight=variance)

    def _white(self, thetas: np.ndarray, cholesky: Cholesky) -> tuple[np.ndarray, np.ndarray]:
        """The residual as a combination of C, and its whitened products with Z."""
        moves = (self.start - thetas)[:, : self.width]
        combination = np.column_stack([moves, np.ones(len(thetas))])
        return combination, cholesky.whiten(combination @ self.sums.CZ)

    def _squares(
        self, thetas: np.ndarray, normals: Normals, cholesky: Cholesky
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """The penalised sum of squares at the effects' mode; then as for `_from_rows`."""
        combination, white = self._white(thetas, cholesky)
        total = np.vecdot(combination @ self.sums.CC, combination)
        squares = np.abs(total - np.vecdot(white, white))
        if not self.can_interpolate or (squares > _LEAST_SHARE * total).all():
            return squares, None
        # With an effect for each row sigma can near zero, where that difference is all rounding.
        return self._from_rows(thetas, normals, cholesky, cholesky.colour(white))

    def _from_rows(
        self, thetas: np.ndarray, normals: Normals, cholesky: Cholesky, effects: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The same, and X's products with the residuals, after a step of iterative refinement."""
        terms, weights = self.arrangement.design, self.sums.weights
        eta = terms.apply(effects) + self.fixed.apply(thetas[:, : self.width])
        weighted = self.likelihood.slope(eta, np.zeros((len(thetas), 1)))
        pull = np.exp(2 * thetas[:, self.width, None]) * normals.pull(effects)
        step = cholesky.colour(cholesky.whiten(terms.adjoint(weighted) - pull))
        weighted -= weights * terms.apply(step)
        squares = (weighted**2 / weights)[0].sum(axis=1) + np.vecdot(effects + 2 * step, pull)
        return squares, self.fixed.adjoint(weighted)

    def log_likelihood(self, thetas: np.ndarray) -> np.ndarray:
        variance, normals, cholesky = self._factorise(thetas)
        volume = normals.log_constant + cholesky.log_determinant
        volume += (self.arrangement.size - self.count) * thetas[:, self.width]
        return volume - self._squares(thetas, normals, cholesky)[0] / (2 * variance)

    def likelihood_gradient(self, thetas: np.ndarray) -> np.ndarray:
        variance, normals, cholesky = self._factorise(thetas)
        combination, white = self._white(thetas, cholesky)
        effects, covariance = cholesky.colour(white), cholesky.covariance()
        in_scales, together = self.in_scales(thetas, effects, effects, covariance, variance)
        squares, slope = self._squares(thetas, normals, cholesky)
        if slope is None:
            slope = (combination @ self.sums.CC - effects @ self.sums.CZ.T)[:, :-1]
        in_sigma = squares / variance - self.count - together
        return np.column_stack([slope / variance[:, None], in_sigma, in_scales])

    def conditional_effects(self, thetas: np.ndarray, noise: np.ndarray | None) -> np.ndarray:
        variance, _, cholesky = self._factorise(thetas)
        white = self._white(thetas, cholesky)[1]
        return cholesky.colour(white if noise is None else white + noise * variance[:, None] ** 0.5)

    def other_starts(self, mode: np.ndarray) -> np.ndarray:
        places = self.model.log_sds

        def profile(log_sds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            thetas = np.tile(mode, (len(log_sds), 1))
            thetas[:, places] = log_sds
            thetas = self.in_batches(lambda some: self._best_given_ratios(some, mode), thetas)
            return thetas, self.log_density(thetas)

        starts = self.model.other_starts(mode, profile)
        if self.can_interpolate:  # the density levels off as sigma nears zero, so no peak is there
            starts[:, self.width] = starts[:, self.width].clip(self.start[self.width] - _DEEPEST)
        return starts

    def _best_given_ratios(self, thetas: np.ndarray, mode: np.ndarray) -> np.ndarray:
        """The coefficients and sigma that fit best, with each sd keeping its ratio to sigma."""
        variance, normals, cholesky = self._factorise(thetas)
        sums, thetas = self.sums, thetas.copy()
        white = np.stack([cholesky.whiten(np.tile(row, (len(thetas), 1))) for row in sums.CZ], 1)
        left = np.nan_to_num(sums.CC - white @ white.mT)
        prior = variance[:, None, None] * self.model.prior_precision(mode)
        pull = variance[:, None] * self.model.prior_slope(mode[None])
        slope = (left @ np.r_[(self.start - mode)[: self.width], 1])[:, :-1] + pull
        step = (
            np.linalg.pinv(left[:, :-1, :-1] + np.nan_to_num(prior), hermitian=True)
            @ slope[..., None]
        )
        thetas[:, : self.width] += step[..., 0]
        squares = self._squares(thetas, normals, cholesky)[0]
        scaled = np.r_[self.width, self.model.log_sds]
        thetas[:, scaled] += np.log(squares / self.count / variance)[:, None] / 2
        return thetas
