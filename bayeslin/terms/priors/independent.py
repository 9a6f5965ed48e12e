"""A fixed prior for each coefficient, with derivatives for the common ones."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bayeslin.priors import (
    Prior,
    quick_arguments,
)


@dataclass(frozen=True)
class LocationScalePrior:
    """Independent flat, normal, Student-t and Laplace priors, as vectors."""

    mu: np.ndarray
    precision: np.ndarray  # 1/sigma², or 0 where flat or Laplace
    inverse_nu: np.ndarray  # 0 unless Student-t
    rate: np.ndarray  # 1/b where Laplace, else 0

    @classmethod
    def of(cls, priors: Sequence[Prior]) -> LocationScalePrior | None:
        described = [_describe(prior) for prior in priors]
        if None in described:
            return None
        return cls(*np.array(described, dtype=float).reshape(-1, 4).T)

    @property
    def is_normal(self) -> bool:
        return not (self.inverse_nu.any() or self.rate.any())

    def log_density(self, x: np.ndarray) -> np.ndarray:
        """Without the Laplace part, like the derivatives."""
        squared = self.precision * (x - self.mu) ** 2
        if heavy := np.flatnonzero(self.inverse_nu).tolist():
            inverse_nu = self.inverse_nu[heavy]
            squared[..., heavy] = (1 + 1 / inverse_nu) * np.log1p(inverse_nu * squared[..., heavy])
        return -0.5 * squared

    def slope(self, x: np.ndarray) -> np.ndarray:
        pull = self.precision * (x - self.mu)
        return -(1 + self.inverse_nu) * pull / (1 + self.inverse_nu * pull * (x - self.mu))

    def curvature(self, x: np.ndarray) -> np.ndarray:
        tail = self.inverse_nu * self.precision * (x - self.mu) ** 2
        return (1 + self.inverse_nu) * self.precision * (1 - tail) / (1 + tail) ** 2


def _describe(prior: Prior) -> tuple[float, float, float, float] | None:
    match prior.distribution, quick_arguments(prior):
        case "Flat", _:
            return 0, 0, 0, 0
        case "Normal", {"mu": mu, "sigma": sigma}:
            return mu, sigma**-2.0, 0, 0
        case "StudentT", {"nu": nu, "mu": mu, "sigma": sigma}:
            return mu, sigma**-2.0, 1 / nu, 0
        case "Cauchy", {"alpha": mu, "beta": sigma}:
            return mu, sigma**-2.0, 1, 0
        case "Laplace", {"mu": mu, "b": width}:
            return mu, 0, 0, 1 / width
    return None
