"""Linear regression whose slopes share an sd τ, solved exactly.

One SVD splits the data into independent values c_j ~ Normal(0, σ² + τ²s_j²). Their density is
laid on a grid of σ and τ, and given those the slopes are normal.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy

from bayeslin.data.design import Rows
from bayeslin.errors import Unsupported
from bayeslin.limits import require_memory
from bayeslin.model import once_per_model
from bayeslin.parallel import spans
from bayeslin.posterior import Params, Point
from bayeslin.priors import is_hierarchical, log_density_function
from bayeslin.protocols import ExactPosterior
from bayeslin.regression.record import Regression
from bayeslin.regression.shrinkage.centred import CentredRegression
from bayeslin.regression.shrinkage.condensed import CondensedSlopes
from bayeslin.regression.shrinkage.ridge_mode import mode
from bayeslin.regression.shrinkage.row_space import RowSpace
from bayeslin.regression.shrinkage.spectrum import Spectrum

_RATIOS, _SIZES = 768, 128  # points of the grid along each axis
_RESOLVED, _UNRESOLVED = 32, 8  # cells across a peak: ample, and too few
_REACH = 45  # of the first grid, in logs
_NEGLIGIBLE = 16  # a fall in the log density
_CACHED_CELLS = 2**15
_DEFERRED_WIDTH = 200  # with more slopes than this and than rows, draws are made on demand


@dataclass(frozen=True)
class _Grid:
    """Over log(τ/σ), and for each of those over log σ, which moves with it."""

    ratios: np.ndarray  # (ratios,)
    sizes: np.ndarray  # (ratios, sizes)
    values: np.ndarray  # the log mass around each point


class Ridge(ExactPosterior):
    def __init__(self, model: Regression, centred: CentredRegression) -> None:
        assert model.main.shared is not None
        self.shared, self.centred = model.main.shared, centred
        self.is_survey = model.encoding.recipe.weight_kind == "sampling"
        self._sd_density = log_density_function(self.shared.prior)
        X, y = self.centred.rows(self.shared.units)
        is_tall = not model.main.is_wide and X.shape[1] <= len(X)
        self.space = None if is_tall else RowSpace(X, centred.constant)
        if self.space is None:
            U, self.singular, self._Vt = np.linalg.svd(X, full_matrices=False)
        else:
            U, self.singular = self.space.U, self.space.singular
        self.c, self._U, self._X = y @ U, U, X
        self.ratio_ends = np.array([-_REACH, _REACH]) - np.log(self.singular.max(initial=0) or 1.0)
        # Data are known only to rounding, which keeps σ's posterior proper at an exact fit.
        floor = 1e-30 * (y @ y) if len(self.c) < model.count - model.main.first else 0
        rss = float(np.linalg.norm(y - U @ self.c)) ** 2
        # Under fractional weights, fewer rows than columns can still leave a true residual.
        self.rss = max(rss, floor) if floor or rss > 1e-8 * (y @ y) else 0.0

    def spectrum(self) -> Spectrum:
        size, counts = np.sqrt(self.rss + self.c @ self.c) or 1.0, np.ones(len(self.c))
        squares, responses = self.singular**2, self.c[:, None] / size
        return Spectrum(squares, counts, responses, self.rss / size**2, self._X, self._U.T)

    def log_density(self, ratios: np.ndarray, sizes: np.ndarray, posterior: bool) -> np.ndarray:
        """Of the logs; or else the marginal likelihood times σ's prior, for a MAP."""
        spread = self._spread(ratios)
        squares, volume = self._squares(spread), np.log(spread).sum(axis=1)
        with np.errstate(all="ignore"):
            total = self.centred.log_noise(sizes)
            total -= (volume[:, None] + squares[:, None] * np.exp(-2 * sizes)) / 2
            if posterior:
                log_sd = ratios[:, None] + sizes
                total += self._sd_density(np.exp(log_sd)) + log_sd + sizes
        total[np.isnan(total)] = -np.inf
        return total

    def _spread(self, ratios: np.ndarray) -> np.ndarray:
        return 1 + np.outer(np.exp(2 * ratios), self.singular**2)

    def _squares(self, spread: np.ndarray) -> np.ndarray:
        return self.rss + (1 / spread) @ self.c**2

    def best_sizes(self, ratios: np.ndarray) -> np.ndarray:
        """log σ, going by the likelihood alone."""
        return np.log(self._squares(self._spread(ratios)) / self.centred.count) / 2

    def narrowed_grid(self, posterior: bool) -> _Grid:
        """Each axis is cut down to where the density is, until that fills it."""
        ratio_ends, size_ends = self.ratio_ends, np.array([-12.0, 12.0])
        for points in (*[_RATIOS // 4] * 4, _RATIOS):
            ratios = np.linspace(ratio_ends[0], ratio_ends[1], points)
            offsets = np.linspace(size_ends[0], size_ends[1], _SIZES)
            sizes = self.best_sizes(ratios)[:, None] + offsets
            values = self.log_density(ratios, sizes, posterior)
            if not np.isfinite(values.max()):
                raise Unsupported("the priors on the scales are too narrow to find on a grid")
            # Saved wide fits remake their draws, so their grid must stay as it is.
            if posterior and self.space is None and _cells_across_peak(values) >= _RESOLVED:
                break
            inside = values > values.max() - _NEGLIGIBLE
            ratio_ends = _ends(ratios, inside.any(axis=1))
            size_ends = _ends(offsets, inside.any(axis=0))
        # Draws are spread evenly over each cell, which is sound only if the peak spans many.
        if posterior and _cells_across_peak(values) < _UNRESOLVED:
            raise Unsupported("the priors on the scales are too narrow to find on a grid")
        return _Grid(ratios, sizes, values)

    @cached_property
    def _grid(self) -> _Grid:
        return self.narrowed_grid(posterior=True)

    @cached_property
    def basis(self) -> np.ndarray:
        """(columns, coordinates): the directions along which the slopes are independent."""
        if self.space is None:
            return self._Vt.T
        return self.space.A.T @ (self.space.U / self.singular)

    def spanned_variances(self, ratios: np.ndarray) -> np.ndarray:
        """(ratios, coordinates): of the slopes along `basis`, in units of σ²."""
        precisions = self.singular**2 + np.exp(-2 * ratios)[:, None]
        return np.reciprocal(precisions, out=precisions)

    def spanned_means(self, ratios: np.ndarray) -> np.ndarray:
        return self.spanned_variances(ratios) * (self.singular * self.c)

    def _slopes(
        self, spanned: np.ndarray, sd: np.ndarray, rng: np.random.Generator | None
    ) -> np.ndarray:
        slopes = spanned @ self._Vt if self.space is None else self.space.lift(spanned, sd, rng)
        slopes /= self.shared.units
        return slopes

    def reported(self, spanned: np.ndarray, sigma: np.ndarray, sd: np.ndarray) -> Params:
        """With all that these leave open at its mean."""
        slopes = self._slopes(spanned, sd, None)
        return {**self.centred.params(slopes, sigma, None), **self.shared.report(sd)}

    def closed_form(self, rows: Rows) -> Point:
        return mode(self, rows)

    @property
    def draws_on_demand(self) -> bool:
        # Sampling weights rescale the draws, which must then be kept.
        is_wide = self.space is not None and len(self.shared.units) > _DEFERRED_WIDTH
        return is_wide and not self.is_survey

    def posterior_mean(self) -> Params:
        grid = self._grid
        mass = scipy.special.softmax(grid.values)
        sigma = (mass * np.exp(grid.sizes)).sum(axis=1)  # each ratio's part of the mean
        spanned = mass.sum(axis=1) @ self.spanned_means(grid.ratios)
        return self.reported(spanned[None], sigma.sum()[None], (sigma @ np.exp(grid.ratios))[None])

    def _spanned_draws(
        self, count: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray, Params]:
        """The slopes along `basis`, τ, and the rest with the intercept at the columns' centre."""
        grid = self._grid
        mass = scipy.special.softmax(grid.values).ravel()
        row, column = np.divmod(rng.choice(len(mass), count, p=mass), _SIZES)
        nudges = rng.uniform(-0.5, 0.5, (2, count))
        ratios = grid.ratios[row] + nudges[0] * (grid.ratios[1] - grid.ratios[0])
        sizes = np.interp(ratios, grid.ratios, grid.sizes[:, 0])
        sigma = np.exp(sizes + (column + nudges[1]) * (grid.sizes[0, 1] - grid.sizes[0, 0]))
        spanned = rng.standard_normal((count, len(self.singular)))
        for at in spans(count, _CACHED_CELLS // max(len(self.singular), 1)):
            variances = self.spanned_variances(ratios[at])
            spanned[at] *= np.sqrt(variances) * sigma[at, None]
            spanned[at] += variances * (self.singular * self.c)
        sd = sigma * np.exp(ratios)
        return spanned, sd, {**self.centred.at_centre(sigma, rng), **self.shared.report(sd)}

    def exact_draws(self, count: int, rng: np.random.Generator) -> Params:
        width = len(self.shared.units)
        require_memory(
            count * width, f"{count:,} draws of {width:,} slopes", "Ask for fewer draws."
        )
        spanned, sd, others = self._spanned_draws(count, rng)
        return self.centred.with_slopes(others, self._slopes(spanned, sd, rng))

    def condensed_draws(self, count: int, rng: np.random.Generator) -> CondensedSlopes:
        """Within the rows' span, these are what `exact_draws` makes from the same seed."""
        spanned, sd, others = self._spanned_draws(count, rng)
        # Every row and slope shares this noise, so it is evenly spread to leave little error.
        outside = sd * scipy.special.ndtri((rng.permutation(count) + 0.5) / count)
        fixed = self.centred.fixed
        params = {**others, fixed.coef: np.column_stack([spanned, outside])}
        return CondensedSlopes(fixed, self.shared.units, self.basis, params)


def _cells_across_peak(values: np.ndarray) -> int:
    """Within about two sds of it, along the axis that has fewer."""
    row, column = np.unravel_index(values.argmax(), values.shape)
    least = values[row, column] - 2
    return int(min((values[row] > least).sum(), (values[:, column] > least).sum()))


def _ends(points: np.ndarray, inside: np.ndarray) -> np.ndarray:
    at = np.flatnonzero(inside)
    return points[[max(at[0] - 1, 0), min(at[-1] + 1, len(points) - 1)]]


@once_per_model
def ridge_of(model: Regression) -> Ridge | None:
    """If the model's statistics give its posterior in this form."""
    shared = model.main.shared
    if shared is None or is_hierarchical(shared.prior) or not model.sufficient:
        return None
    return Ridge(model, CentredRegression(model)) if CentredRegression.applies_to(model) else None
