"""Linear regression whose slopes share an sd τ, solved exactly: given σ and τ they are normal."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import scipy

from bayeslin.data.design import Rows
from bayeslin.families.parameters import NOISE
from bayeslin.limits import require_memory
from bayeslin.linalg.spectral import SpectralSystem, decompose
from bayeslin.model import once_per_model
from bayeslin.posterior import Params, Point
from bayeslin.priors import is_hierarchical
from bayeslin.protocols import ExactPosterior
from bayeslin.regression.record import Regression
from bayeslin.regression.shrinkage.centred import CentredRegression
from bayeslin.regression.shrinkage.ridge_scales import RidgeScales
from bayeslin.regression.shrinkage.row_space_draws import RowSpaceDraws

_DEFERRED_WIDTH = 200  # with more slopes than this and than rows, draws are made on demand
_WIDEST_COVARIANCE = 2000  # more slopes have standard errors alone
_STEP = 1e-3  # of differences in the scales' logs


@once_per_model
def ridge_of(model: Regression) -> Ridge | None:
    """If the model's statistics give its posterior in this form."""
    shared = model.main.shared
    if shared is None or is_hierarchical(shared.prior) or not model.sufficient:
        return None
    return Ridge(model, CentredRegression(model)) if CentredRegression.applies_to(model) else None


class Ridge(ExactPosterior):
    def __init__(self, model: Regression, centred: CentredRegression) -> None:
        assert model.main.shared is not None
        self.shared, self.centred = model.main.shared, centred
        self.jackknifed = model.encoding.recipe.jackknife.kind != "model"
        X, y = centred.rows(self.shared.units)
        system = SpectralSystem.of(*decompose(X, centred.constant), y)
        if len(system.responses) < model.free_count - model.main.first:
            # Data are known only to rounding, which keeps σ's posterior proper at an exact fit.
            system = replace(system, outside=max(system.outside, 1e-30 * (y @ y)))
        elif system.outside <= 1e-8 * (y @ y):  # only fractional weights leave a true residual
            system = replace(system, outside=0.0)
        self.system, self.space = system, system.space
        self.scales = RidgeScales(system, centred, self.shared.prior)

    def _params(self, standard: np.ndarray, others: Params) -> Params:
        """From the standardised slopes, which it overwrites."""
        standard /= self.shared.units
        return self.centred.with_slopes(others, standard)

    def _others(self, sigma: np.ndarray, sd: np.ndarray, rng: np.random.Generator | None) -> Params:
        """All but the slopes, with the intercept at the columns' centre."""
        return {**self.centred.at_centre(sigma, rng), **self.shared.report(sd)}

    # The posterior

    @property
    def draws_on_demand(self) -> bool:
        # The jackknife rescales the draws, which must then be kept.
        return self.centred.is_wide and self.space.width > _DEFERRED_WIDTH and not self.jackknifed

    def posterior_mean(self) -> Params:
        grid = self.scales.posterior
        mass = scipy.special.softmax(grid.values)
        sigma = (mass * np.exp(grid.sizes)).sum(axis=1)  # each ratio's part of the mean
        coordinates = mass.sum(axis=1) @ self.system.means(np.exp(-2 * grid.ratios))
        others = self._others(sigma.sum()[None], (sigma @ np.exp(grid.ratios))[None], None)
        return self._params(self.space.vectors(coordinates[None]), others)

    def _draws(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, Params]:
        """The slopes' coordinates in the row space, τ, and the others.

        Saved fits remake their draws, so `rng` must be used in this order.
        """
        ratios, sizes = self.scales.posterior.draws(count, rng)
        sigma, sd = np.exp(sizes), np.exp(sizes + ratios)
        noise = rng.standard_normal((count, len(self.space.singular)))
        coordinates = self.system.draws(np.exp(-2 * ratios), sigma, noise)
        return coordinates, sd, self._others(sigma, sd, rng)

    def exact_draws(self, count: int, rng: np.random.Generator) -> Params:
        what = f"{count:,} draws of {self.space.width:,} slopes"
        require_memory(count * self.space.width, what, "Ask for fewer draws.")
        coordinates, sd, others = self._draws(count, rng)
        return self._params(self.space.lift(coordinates, sd, rng), others)

    def row_space_draws(self, count: int, rng: np.random.Generator) -> RowSpaceDraws:
        """Within the rows' span, these are what `exact_draws` makes from the same seed."""
        coordinates, sd, others = self._draws(count, rng)
        # Every row and slope shares this noise, so it is evenly spread to leave little error.
        outside = sd * scipy.special.ndtri((rng.permutation(count) + 0.5) / count)
        params = {**others, self.centred.fixed.coef: np.column_stack([coordinates, outside])}
        return RowSpaceDraws(self.centred.fixed, self.shared.units, self.space.basis, params)

    # The mode at the scales of highest marginal likelihood

    def _mode_given(self, points: np.ndarray) -> Params:
        """Each point is a ratio and an offset, as `RidgeScales` has them."""
        sigma = np.exp([self.scales.at(point)[0] for point in points])
        standard = self.space.vectors(self.system.means(np.exp(-2 * points[:, 0])))
        return self._params(standard, self._others(sigma, sigma * np.exp(points[:, 0]), None))

    def closed_form(self, rows: Rows) -> Point:
        point, at_zero = self.scales.mode()
        warnings = tuple(
            f"Use method='sample'. The estimate of {name!r} is at the edge of its range, zero, "
            "although the data may allow larger values."
            for name, is_zero in zip(("sd(coef)", NOISE), at_zero, strict=True)
            if is_zero
        )
        values, information = self._mode_given(point[None]), self.scales.information(point, _STEP)
        # The jackknife of a mode does not allow for learnt scales.
        if warnings or self.jackknifed or not np.linalg.eigvalsh(information)[0] > 0:
            return Point(values, convergence_warnings=warnings)
        return self._with_uncertainty(values, point, information)

    def _with_uncertainty(
        self, values: Params, point: np.ndarray, information: np.ndarray
    ) -> Point:
        """The normal posterior given the scales, plus what their own errors pass on to the mode."""
        fixed, basis, sigma = self.centred.fixed, self.space.basis, values[NOISE]

        def moves(standard: np.ndarray, level: np.ndarray | float = 0.0) -> Params:
            still = dict.fromkeys(values.keys() - {fixed.coef}, np.zeros(len(standard)))
            return self._params(standard, still | {fixed.intercept: level + still[NOISE]})

        steps = np.linalg.inv(np.linalg.cholesky(information))
        up, down = (self._mode_given(point + sign * _STEP * np.eye(2)) for sign in (1, -1))
        parts: list[Params] = [
            {name: steps @ (up[name] - down[name]) / (2 * _STEP) for name in values},
            moves(np.zeros((fixed.first, len(basis))), self.centred.level_precision(sigma) ** -0.5),
            moves((basis * sigma * np.sqrt(self.system.variances(np.exp(-2 * point[:1])))).T),
        ]
        # Directions that no row spans keep the prior's spread.
        sd, is_whole = sigma * np.exp(point[0]), len(basis) == basis.shape[1]
        has_covariance = len(basis) <= _WIDEST_COVARIANCE or not self.centred.is_wide
        if has_covariance and not is_whole:
            parts.append(moves(sd * (np.eye(len(basis)) - basis @ basis.T)))
        elif not is_whole:  # one move that has the right size for each coefficient
            centre = fixed.centre / self.shared.units
            of_centre = np.linalg.norm(centre - basis @ (centre @ basis), keepdims=True)
            outside = moves(sd * np.sqrt(np.maximum(1 - np.vecdot(basis, basis), 0))[None])
            parts.append({**outside, fixed.intercept: sd * of_centre})
        every = {name: np.concatenate([part[name] for part in parts]) for name in values}
        if has_covariance:
            return Point(values, deviations=every)
        return Point(values, errors={k: np.linalg.norm(every[k], axis=0)[None] for k in every})
