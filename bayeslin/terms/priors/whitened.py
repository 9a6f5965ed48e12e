"""Correlated effects whose prior is free of their columns' zeros, units, order and coding.

The columns are replaced by orthonormal ones with the same span, of which one is the constant if
they span it. Its effect is then a group's level at the columns' means. The others are
defined only up to a rotation, so the prior is on the sds along their principal axes.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import scipy

from bayeslin.data.moments import Moments, dependent_columns
from bayeslin.errors import PriorError
from bayeslin.posterior import Params
from bayeslin.prior_book import PriorBook
from bayeslin.priors import is_hierarchical
from bayeslin.terms.priors.base import log_slope
from bayeslin.terms.priors.correlated import Correlated

NO_BASIS = np.zeros(0)  # the priors are on the effects as they are reported


def orthonormal_basis(moments: Moments) -> np.ndarray:
    """The columns times this are orthonormal. `NO_BASIS` if they are dependent."""
    scatter = moments.root if moments.root.ndim == 2 else np.diag(moments.root)
    columns = np.vstack([moments.mean, scatter / np.sqrt(moments.count or 1)])
    if len(dependent_columns(columns)):
        return NO_BASIS
    orthonormal, triangle = np.linalg.qr(columns)
    # The first row holds each new column's mean, so this turn leaves all but the first centred.
    turn = np.linalg.qr(orthonormal[:1].T, mode="complete").Q
    basis = scipy.linalg.solve_triangular(triangle, turn)
    return basis * np.copysign(1, np.diag(basis))


def spans_constant(moments: Moments, basis: np.ndarray) -> bool:
    return bool(len(basis) and abs(moments.mean @ basis[:, 0]) > 1 - 1e-9)


class Whitened(Correlated):
    """The free vector and the priors describe the new columns' effects."""

    basis: np.ndarray

    def __init__(
        self,
        effects: Sequence[str],
        factor: str,
        unit: float,
        prefix: str,
        book: PriorBook,
        width: float,
        *,
        basis: np.ndarray,
        has_level: bool,
    ) -> None:
        self.axes = len(effects) - has_level  # how many effects have principal axes
        self.has_level, self.has_axes = has_level, self.axes > 1
        level = [f"{prefix}sd(1|{factor}) at the means"] * has_level
        others, units = (
            f"{prefix}principal sds({' + '.join(effects)}|{factor})",
            np.ones(len(basis)),
        )
        if is_one_slope(effects):  # centring leaves its sd as it is reported
            units = np.diag(basis)
            self.basis, self._keys = basis / units, [*level, f"{prefix}sd({effects[1]}|{factor})"]
        else:
            # With the level last, its partial correlations form no funnel with the others'.
            self.basis, self._keys = np.roll(basis, -has_level, 1), [others] * self.axes + level
        self.correlation_key = "cor at the means" if has_level else None
        super().__init__(effects, factor, unit * units, prefix, book, width)
        if self.has_axes and is_hierarchical(self.sd_priors[0]):
            raise PriorError(f"The arguments of the prior for {others!r} must be numbers.")

    @property
    def prior_keys(self) -> list[list[str]]:
        return [[key] for key in self._keys]

    # Between the new columns' effects and the reported ones

    def root_matrix(self, free: np.ndarray) -> np.ndarray:
        return self.basis @ self.root(free)

    def unconstrain(self, scales: Params) -> np.ndarray:
        """By way of roots, since far from zero the correlations are within rounding of ±1."""
        values, vectors = np.linalg.eigh(np.nan_to_num(self.correlation_matrix(scales)))
        root = scales["sd"][..., None] * vectors * np.sqrt(np.maximum(values, 1e-16))[:, None]
        lower = np.linalg.qr((np.linalg.inv(self.basis) @ root).mT, mode="r").mT
        lower = lower * np.copysign(1, np.diagonal(lower, 0, 1, 2))[:, None]
        left = np.sqrt(np.cumsum(lower[..., ::-1] ** 2, axis=-1)[..., ::-1]) + 1e-150
        i, j = self.below
        angles = np.arcsinh(lower[:, i, j] / left[:, i, j + 1])
        return np.hstack([np.log(left[..., 0] / self.units), angles.clip(-15, 15)])

    def declared_scales(self, scales: Params) -> Params:
        return self.scales_of(self.root(self.unconstrain(scales)))

    # The prior

    def on_axes(
        self, sd: Any, principal: Any, density: Callable[[Any], Any], log: Callable[[Any], Any]
    ) -> tuple[Any, Any]:
        """What moves the log prior from the sds to the principal ones, and the change of volume.

        The volume divides by the sum of each two principal variances. The difference would make
        them independent, but would leave the density infinite wherever two are equal.
        """
        sd, (i, j) = sd[..., : self.axes], np.triu_indices(self.axes, 1)
        log_ratio = (log(sd) - log(principal)).sum(axis=-1)
        # LKJ's density is left with the level's multiple correlation alone.
        moved = (density(principal) - density(sd)).sum(axis=-1) + 2 * (self.eta - 1) * log_ratio
        shares = (principal[..., i] ** 2 + principal[..., j] ** 2) / (sd[..., i] * sd[..., j])
        return moved, (1 + self.has_level) * log_ratio - log(shares).sum(axis=-1)

    def log_density(self, free: np.ndarray, *, jacobian: bool) -> np.ndarray:
        total = super().log_density(free, jacobian=jacobian)
        if not self.has_axes:
            return total
        others = np.nan_to_num(self.root(free)[:, : self.axes])
        principal = np.linalg.svd(others, compute_uv=False) + 1e-150
        moved, volume = self.on_axes(self.sds(free), principal, self._sd_densities[0], np.log)
        return total + moved + volume * jacobian

    def _prior_slope(self, root: np.ndarray) -> np.ndarray:
        if not self.has_axes:
            return super()._prior_slope(root)
        slope, others = (
            np.zeros(root.shape),
            np.nan_to_num(root[:, : self.axes]).clip(-1e100, 1e100),
        )
        if self.has_level:
            sd = np.linalg.norm(root[:, -1:], axis=2)
            slope[:, -1] = root[:, -1] * log_slope(self._sd_densities[-1], sd) / sd**2
        variances, axes = np.linalg.eigh(others @ others.mT)
        variances = np.maximum(variances, 1e-16 * variances[:, -1:])
        power = 2 * self.eta - 1 + self.has_level  # of each sd over a principal one
        shares = variances[..., None] / (variances[..., None] + variances[:, None])
        in_logs = log_slope(self._sd_densities[0], np.sqrt(variances)) - power
        in_logs -= 2 * shares.sum(axis=2) - 1
        slope[:, : self.axes] = (axes * (in_logs / variances)[:, None]) @ (axes.mT @ others)
        slope[:, : self.axes] += (
            others * (power + self.axes - 1) / (others**2).sum(2, keepdims=True)
        )
        return slope


def is_one_slope(effects: Sequence[str]) -> bool:
    return len(effects) == 2 and effects[0] == "1"
