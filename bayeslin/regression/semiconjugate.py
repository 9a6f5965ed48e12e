"""Linear regression with normal or flat priors on the coefficients, and any prior on σ."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import scipy

from bayeslin.errors import Unsupported
from bayeslin.families.parameters import NOISE
from bayeslin.linalg.spectral import SpectralSystem, decompose
from bayeslin.priors import log_density_function
from bayeslin.regression.record import Regression
from bayeslin.terms.priors.independent import LocationScalePrior

_GRID = 2048
_LOG_SIGMA_REACH = 50


class Semiconjugate:
    """Coefficients here are as the priors see them: the intercept may be at the centre."""

    def __init__(self, model: Regression) -> None:
        prior = model.main.quick_prior
        assert isinstance(prior, LocationScalePrior) and prior.is_normal
        self.log_sigma_prior = log_density_function(model.constants.priors[NOISE])
        self.rows, self.flat = model.free_count, prior.precision == 0
        self.mu, self.sd = prior.mu[~self.flat], prior.precision[~self.flat] ** -0.5

        root = model.main.pseudo_rows(centred=model.main.prior_is_centred)
        self.size = float(np.linalg.norm(root[:, -1]))
        design, joint = root[:, :-1], model.main.joint
        if joint:
            design = model.main.slopes_times(design, joint.mixing)
        # Coefficients with proper priors become standard normal, and flat ones are eliminated.
        A, b = design[:, ~self.flat] * self.sd, root[:, -1] - design[:, ~self.flat] @ self.mu
        norms = np.linalg.norm(A, axis=0)
        if not joint and norms.any() and norms.max() > 1e8 * norms[norms > 0].min():
            raise Unsupported("the priors' widths differ too much for one factorisation")

        Q, self.flat_root = np.linalg.qr(design[:, self.flat])
        self.flat_A, self.flat_b = Q.T @ A, Q.T @ b
        A, b = A - Q @ self.flat_A, b - Q @ self.flat_b
        system = SpectralSystem.of(*decompose(A, largest=norms.max(initial=0)), b)
        self.rank = int(self.flat.sum()) + len(system.responses)
        self.fits_exactly = system.outside <= (4e-15 * self.size) ** 2 * (self.rank + 1)
        self.rss = 0.0 if self.fits_exactly else system.outside
        # Data are known only to rounding, which keeps σ's posterior proper at an exact fit.
        floor = (1e-16 * self.size) ** 2 if self.rows > self.rank else 0.0
        self.system = replace(system, outside=self.rss or floor)

    def coefficients(self, sigma: np.ndarray, noise: np.ndarray) -> np.ndarray:
        """Their mean given each σ, plus their covariance's root times standard `noise`."""
        space, z = self.system.space, noise[:, ~self.flat]
        along = space.coordinates(z)
        v = z + space.vectors(self.system.draws(sigma**2, sigma, along) - along)
        coefficients = np.empty(noise.shape)
        coefficients[:, ~self.flat] = self.mu + self.sd * v
        if self.flat.any():
            wanted = self.flat_b - v @ self.flat_A.T + sigma[:, None] * noise[:, self.flat]
            coefficients[:, self.flat] = scipy.linalg.solve_triangular(self.flat_root, wanted.T).T
        return coefficients

    def _log_marginal(self, log_sigma: np.ndarray) -> np.ndarray:
        """The density of log σ, with the coefficients integrated out."""
        variance = np.exp(2 * log_sigma)
        squares, volume = self.system.marginal(variance)
        misfit = squares / variance
        power = self.rows - self.flat.sum() - 1
        return self.log_sigma_prior(np.exp(log_sigma)) - power * log_sigma - (misfit + volume) / 2

    def _grid(self) -> tuple[np.ndarray, np.ndarray]:
        """Values of log σ, narrowed to where its mass is, and their log densities."""
        centre = np.log(self.size or 1.0)
        low, high = centre - _LOG_SIGMA_REACH, centre + _LOG_SIGMA_REACH
        for points in (512, *[_GRID] * 7):
            grid = np.linspace(low, high, points)
            values = np.nan_to_num(self._log_marginal(grid), nan=-np.inf, neginf=-np.inf)
            if not np.isfinite(values.max()):
                raise Unsupported("the prior on sigma is too narrow to find on a grid")
            inside = np.flatnonzero(values >= values.max() - 25)
            if inside[-1] - inside[0] > _GRID / 4 or high - low < 1e-7:
                break
            low, high = grid[max(inside[0] - 1, 0)], grid[min(inside[-1] + 1, points - 1)]
        return grid, values

    def draw_sigma(self, count: int, rng: np.random.Generator) -> np.ndarray:
        grid, values = self._grid()
        density = np.exp(values - values.max())
        # Cells that touch an impossible value get no mass, so draws respect a bounded prior.
        cdf = np.r_[0, np.cumsum(np.sqrt(density[1:] * density[:-1]))]
        return np.exp(np.interp(rng.random(count) * cdf[-1], cdf, grid))
