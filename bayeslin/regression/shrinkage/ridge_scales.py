"""The density of a linear model's σ and its slopes' sd τ, with the coefficients integrated out.

A `ratio` is log(τ/σ), and a `size` is log σ.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy

from bayeslin.errors import Unsupported
from bayeslin.linalg.spectral import SpectralSystem
from bayeslin.priors import Prior, log_density_function
from bayeslin.regression.shrinkage.centred import CentredRegression

_RATIOS, _SIZES = 768, 128  # points of the grid along each axis
_RESOLVED, _UNRESOLVED = 32, 8  # cells across a peak: ample, and too few
_REACH = 45  # of the first grid, in logs
_NEGLIGIBLE = 16  # a fall in the log density
_LEVEL = 1e-4  # one that shows no peak
_TOO_NARROW = "the priors on the scales are too narrow to find on a grid"


@dataclass(frozen=True)
class Grid:
    """Each ratio has sizes of its own, since the best one moves with it."""

    ratios: np.ndarray  # (ratios,)
    sizes: np.ndarray  # (ratios, sizes)
    values: np.ndarray  # the log mass around each point

    def draws(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Ratios and sizes, spread evenly over each cell."""
        mass = scipy.special.softmax(self.values).ravel()
        row, column = np.divmod(rng.choice(len(mass), count, p=mass), _SIZES)
        nudges = rng.uniform(-0.5, 0.5, (2, count))
        ratios = self.ratios[row] + nudges[0] * (self.ratios[1] - self.ratios[0])
        first = np.interp(ratios, self.ratios, self.sizes[:, 0])
        return ratios, first + (column + nudges[1]) * (self.sizes[0, 1] - self.sizes[0, 0])


class RidgeScales:
    def __init__(self, system: SpectralSystem, centred: CentredRegression, sd_prior: Prior) -> None:
        self.system, self.centred = system, centred
        self._sd_density = log_density_function(sd_prior)
        self._ends = np.array([-_REACH, _REACH]) - np.log(system.space.singular.max(initial=0) or 1)

    def _log_density(
        self, ratios: np.ndarray, offsets: np.ndarray, posterior: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """Sizes at these offsets from each ratio's most likely one, and the log density there.

        It is the posterior of the logs; or else, for a MAP, the likelihood times σ's prior.
        """
        squares, volume = (each[:, None] for each in self.system.marginal(np.exp(-2 * ratios)))
        with np.errstate(all="ignore"):
            sizes = np.log(squares / self.centred.count) / 2 + offsets
            total = self.centred.log_noise(sizes) - (volume + squares * np.exp(-2 * sizes)) / 2
            if posterior:
                log_sd = ratios[:, None] + sizes
                total += self._sd_density(np.exp(log_sd)) + log_sd + sizes
        return sizes, np.where(np.isnan(total), -np.inf, total)

    def _narrowed_grid(self, posterior: bool) -> Grid:
        """Each axis is cut down to where the density is, until that fills it."""
        ratio_ends, offset_ends = self._ends, np.array([-12.0, 12.0])
        # Saved wide fits remake their draws, so their grid must stay as it is.
        may_stop = posterior and not self.centred.is_wide
        for points in (*[_RATIOS // 4] * 4, _RATIOS):
            ratios = np.linspace(ratio_ends[0], ratio_ends[1], points)
            offsets = np.linspace(offset_ends[0], offset_ends[1], _SIZES)
            sizes, values = self._log_density(ratios, offsets, posterior)
            if not np.isfinite(values.max()):
                raise Unsupported(_TOO_NARROW)
            if may_stop and _cells_across_peak(values) >= _RESOLVED:
                break
            inside = values > values.max() - _NEGLIGIBLE
            ratio_ends = _ends(ratios, inside.any(axis=1))
            offset_ends = _ends(offsets, inside.any(axis=0))
        return Grid(ratios, sizes, values)

    @cached_property
    def posterior(self) -> Grid:
        grid = self._narrowed_grid(posterior=True)
        if _cells_across_peak(grid.values) < _UNRESOLVED:
            raise Unsupported(_TOO_NARROW)
        return grid

    def at(self, point: np.ndarray) -> tuple[float, float]:
        """The size, and a MAP's log density, at a ratio and an offset."""
        size, value = self._log_density(point[:1], point[1:], posterior=False)
        return size.item(), value.item()

    def mode(self) -> tuple[np.ndarray, list[bool]]:
        """A MAP's ratio and offset, and whether τ and σ would each do as well at zero."""
        grid = self._narrowed_grid(posterior=False)
        row, column = np.unravel_index(grid.values.argmax(), grid.values.shape)
        offset = grid.sizes[row, column] - self.at(np.r_[grid.ratios[row], 0])[0]
        best = scipy.optimize.minimize(
            lambda point: -self.at(point)[1],
            [grid.ratios[row], offset],
            method="Nelder-Mead",
            bounds=[grid.ratios[[0, -1]], (None, None)],
            options={"xatol": 1e-7, "fatol": 1e-9},
        )
        return best.x, [
            self.at(np.r_[end, best.x[1]])[1] > -best.fun - _LEVEL for end in self._ends
        ]

    def information(self, point: np.ndarray, step: float) -> np.ndarray:
        """Of a MAP's ratio and offset, by central differences."""
        ratios, offsets = point[:, None] + step * np.arange(-1, 2)
        _, near = self._log_density(ratios, offsets, posterior=False)
        first, second = np.array([-0.5, 0, 0.5]), np.array([1, -2, 1])
        across = first @ near @ first
        return -np.array([[second @ near[:, 1], across], [across, second @ near[1]]]) / step**2


def _cells_across_peak(values: np.ndarray) -> int:
    """Within about two sds of it, along the axis that has fewer."""
    row, column = np.unravel_index(values.argmax(), values.shape)
    least = values[row, column] - 2
    return int(min((values[row] > least).sum(), (values[:, column] > least).sum()))


def _ends(points: np.ndarray, inside: np.ndarray) -> np.ndarray:
    at = np.flatnonzero(inside)
    return points[[max(at[0] - 1, 0), min(at[-1] + 1, len(points) - 1)]]
