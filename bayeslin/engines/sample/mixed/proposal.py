"""Proposals for the hyperparameters: a Student-t, after a Box-Cox change of each.

The log of an sd near zero has a long left tail, which a power between 0 and 1 draws in.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import exprel

_DOF = 7
_POWERS = np.linspace(1e-6, 1, 11)
_DRAWS_PER_CORRELATION = 20  # how many draws the earlier correlations are worth, per coordinate


@dataclass(frozen=True)
class Proposal:
    origin: np.ndarray
    power: np.ndarray
    centre: np.ndarray
    root: np.ndarray
    whitener: np.ndarray

    @classmethod
    def normal(cls, centre: np.ndarray, root: np.ndarray) -> Proposal:
        """It moves only as many of the first hyperparameters as `root` has rows."""
        centre = centre[: len(root)]
        return cls(centre, np.full(len(centre), _POWERS[0]), 0 * centre, root, np.linalg.inv(root))

    def refitted(self, draws: np.ndarray) -> Proposal:
        count, size = (draws := draws[:, : len(self.centre)]).shape
        origin = np.median(draws, axis=0)
        offsets = draws - origin
        changed = offsets * exprel(_POWERS[:, None, None] * offsets)
        fit = _POWERS[:, None] * offsets.mean(axis=0) - np.log(changed.std(axis=1) + 1e-300)
        best = np.nan_to_num(fit, nan=-np.inf).argmax(axis=0)
        changed = changed[best, :, np.arange(size)]
        earlier = self.root @ self.root.T
        # A round in which few moves were accepted must not leave the proposal with no width.
        sd = np.maximum(changed.std(axis=1), np.sqrt(np.diag(earlier)) / 10)
        earlier *= np.outer(*[sd / np.sqrt(np.diag(earlier))] * 2)
        trust = count / (count + _DRAWS_PER_CORRELATION * size)
        root = np.linalg.cholesky(trust * np.atleast_2d(np.cov(changed)) + (1 - trust) * earlier)
        return Proposal(origin, _POWERS[best], changed.mean(axis=1), root, np.linalg.inv(root))

    def whiten(self, hyper: np.ndarray) -> np.ndarray:
        changed = np.expm1(self.power * (hyper - self.origin)) / self.power
        return (changed - self.centre) @ self.whitener.T

    def propose(
        self, hyper: np.ndarray, angle: float, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """New values and the log of Hastings' ratio, which is -inf where they are out of range.

        The move turns by `angle` towards a fresh draw, and leaves the Student-t as it is.
        """
        hyper, held = hyper[:, : len(self.centre)], hyper[:, len(self.centre) :]
        old, (count, size) = self.whiten(hyper), hyper.shape
        before = _DOF + np.vecdot(old, old)
        noise = rng.standard_normal(old.shape)
        if angle < np.pi / 2:
            noise *= np.sqrt(before / rng.chisquare(_DOF + size, count))[:, None]
        else:
            noise *= np.sqrt(_DOF / rng.chisquare(_DOF, count))[:, None]
        new = np.cos(angle) * old + np.sin(angle) * noise
        moved = self.origin + np.log1p(self.power * (self.centre + new @ self.root.T)) / self.power
        odds = (_DOF + size) / 2 * np.log((_DOF + np.vecdot(new, new)) / before)
        odds += (hyper - moved) @ self.power
        valid = np.isfinite(odds)
        moved = np.concatenate([np.where(valid[:, None], moved, hyper), held], axis=1)
        return moved, np.where(valid, odds, -np.inf)
