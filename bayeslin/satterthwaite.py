"""Degrees of freedom for any quantity, from how uncertain a point estimate's covariance is."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

_LEAST_DRAWN_DOF = 4  # with fewer, the draws' variance would be mostly Monte Carlo error


@dataclass(frozen=True)
class Satterthwaite:
    """In the coordinates of `Posterior.deviations`, where the covariance is the identity.

    A variance v whose estimate has the sd s gets 2 v² / s² degrees of freedom, and at least 1.
    """

    # (sources, directions, directions): how the covariance moves with one sd of each of some
    # independent errors, such as those of a mixed model's variances.
    changes: np.ndarray | None = None
    # (units, directions): independent moves, whose squares add up to the covariance.
    parts: np.ndarray | None = None
    most: float = np.inf
    least: float = 1.0

    def dof(self, deviations: np.ndarray) -> np.ndarray:
        """(directions, ...) -> (...). Any directions past our own have a known variance."""
        flat = deviations.reshape(len(deviations), -1)
        with np.errstate(all="ignore"):
            unit, noise = flat / np.linalg.norm(flat, axis=0), np.zeros(flat.shape[1])
            for change in () if self.changes is None else self.changes:
                own = unit[: len(change)]
                noise += (own * (change @ own)).sum(axis=0) ** 2 / 2
            if self.parts is not None:
                noise += ((self.parts @ unit[: self.parts.shape[1]]) ** 4).sum(axis=0)
            return np.fmin(np.maximum(1 / noise, self.least), self.most).reshape(
                deviations.shape[1:]
            )

    def own_axes(self, axes: np.ndarray) -> np.ndarray:
        """Orthonormal (directions, contrasts), turned to where the largest parts point.

        A jackknife's joint test then depends on the contrasts' span, and not on their coding.
        """
        if self.parts is None:
            return axes
        moves = self.parts @ axes[: self.parts.shape[1]]
        return axes @ np.linalg.eigh(moves.T * (moves**2).sum(axis=1) @ moves).eigenvectors

    def with_t_tails(self, noise: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Standard normal (draws, directions), each under its own draw of the covariance."""
        if self.changes is not None and self.changes.size:
            # Each of the axes that the changes share, or nearly, is stretched on its own.
            axes = np.linalg.eigh((self.changes @ self.changes).sum(axis=0)).eigenvectors
            own, others = np.hsplit(noise, [len(axes)])
            own = own @ axes
            for sds in (axes * (self.changes @ axes)).sum(axis=1):
                own = own * _stretches(sds, len(noise), rng)
            noise = np.hstack([own @ axes.T, others])
        return noise * _stretches(np.sqrt([2 / self.most]), len(noise), rng)


def _stretches(sds: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """√(ν / χ²) for variances with these relative sds, by Wilson and Hilferty's cube."""
    largest = np.sqrt(2 / _LEAST_DRAWN_DOF)
    thirds = sds.clip(-largest, largest) / 3
    errors = rng.standard_normal((count, 1)).clip(-3, 3)
    return (1 - thirds**2 + errors * thirds) ** -1.5
