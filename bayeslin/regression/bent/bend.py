"""Coordinates without bounds, for coefficients whose priors have no derivatives written out.

The rest of the density is that of the `loosened` model, in which those priors are flat. Each such
coefficient is its coordinate's value, until within a standard error or so of a bound it bends away.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy.special import expit, log_expit

from bayeslin.model import Model
from bayeslin.posterior import Params
from bayeslin.priors import FLAT, log_density_function, range_of
from bayeslin.regression.record import Regression

_STEP = 1e-4


def loosened(model: Model) -> Model:
    """The model itself, unless it has such priors and no other that needs PyMC."""
    if not isinstance(model, Regression) or isinstance(model.prior, str):
        return model
    keys = [key for fixed in model.fixed for key in fixed.bent_keys.values()]
    if not keys or model.absorbed or model.main.scores.several or model.main.is_wide:
        return model
    loose = model.with_prior({**model.prior, **dict.fromkeys(keys, FLAT)})
    return model if loose.why_no_derivatives else loose


class Bend:
    """From coordinates to the loosened model's θ.

    They are the other coefficients; these, in `span`; and then the rest of θ.
    """

    def __init__(
        self,
        model: Regression,
        constrain: Callable[[np.ndarray], Params],
        start: np.ndarray,
        errors: np.ndarray,
    ) -> None:
        """`start`, and its rough standard `errors`, are of the θ that `constrain` takes."""
        firsts = np.cumsum([0, *(fixed.width for fixed in model.fixed)])
        bent = [
            (f, first, at)
            for f, first in zip(model.fixed, firsts, strict=False)
            for at in f.bent_keys
        ]
        at, count = np.array([first + at for _, first, at in bent]), firsts[-1]
        priors = [fixed.coefficient_priors[at] for fixed, _, at in bent]
        self.units = np.array([fixed.units[at] for fixed, _, at in bent])
        self.span = slice(count - len(at), count)

        # What the priors see is affine in θ.
        probes = np.tile(start, (count + 1, 1))
        probes[:, :count] = np.eye(count + 1, count, -1)
        params = constrain(probes)
        seen = np.hstack([fixed.as_priors_see(fixed.centred(params))[0] for fixed in model.fixed])
        self.origin, axes = seen[0, at], np.eye(len(start))
        axes[at, :count] = ((seen[1:, at] - seen[0, at]) / self.units).T
        self.axes = axes[np.r_[np.delete(np.arange(count), at), at, count : len(start)]]
        self.matrix = np.linalg.inv(self.axes)

        self.ends = np.array([range_of(prior) for prior in priors], dtype=float).T
        self.lower, self.upper = (self.ends - self.origin) / self.units
        self.softness = np.minimum(np.linalg.norm(self.axes[self.span] * errors, axis=1), 1)
        self._densities = [
            (places, log_density_function(prior))
            for prior in dict.fromkeys(priors)
            if (places := [j for j, each in enumerate(priors) if each == prior])
        ]

    def near(self, thetas: np.ndarray) -> np.ndarray:
        """Coordinates for these θ, or for the nearest that the priors allow."""
        points = thetas @ self.axes.T
        points[:, self.span] = points[:, self.span].clip(self.lower, self.upper)
        return points

    def _gaps(self, free: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return (free - self.lower) / self.softness, (self.upper - free) / self.softness

    def bent(self, free: np.ndarray) -> np.ndarray:
        """Of the coordinates in `span`. Each is reckoned from its nearer bound, to keep digits."""
        above, below = self._gaps(free)
        near, far = np.minimum(above, below), np.maximum(above, below)
        inward = np.logaddexp(0, -np.abs(near)) - np.logaddexp(0, -far)
        inward *= np.where(above < below, self.softness, -self.softness)
        return free.clip(self.lower, self.upper) + inward

    def log_stretch(self, free: np.ndarray) -> np.ndarray:
        """The log of the slope of `bent`."""
        above, below = self._gaps(free)
        return log_expit(above) + log_expit(below) + np.log(-np.expm1(-above - below))

    def stretch_rate(self, free: np.ndarray) -> np.ndarray:
        """The slope of that."""
        above, below = self._gaps(free)
        return (expit(-above) - expit(-below)) / self.softness

    def thetas(self, points: np.ndarray) -> np.ndarray:
        straight = points.copy()
        straight[:, self.span] = self.bent(points[:, self.span])
        size = self.span.stop
        straight[:, :size] = straight[:, :size] @ self.matrix[:size, :size].T
        return straight

    def log_priors(self, free: np.ndarray) -> np.ndarray:
        """Of each coordinate in `span`, with its Jacobian."""
        values = (self.origin + self.units * self.bent(free)).clip(*self.ends)
        total = self.log_stretch(free)
        for places, density in self._densities:
            total[..., places] += density(values[..., places])
        return total

    def derivatives(self, free: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The first and second, of `log_priors`."""
        step = _STEP * self.softness
        below, here, above = self.log_priors(np.array([free - step, free, free + step]))
        return (above - below) / (2 * step), (above + below - 2 * here) / step**2
