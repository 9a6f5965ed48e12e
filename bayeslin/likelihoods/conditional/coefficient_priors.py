"""The prior of each coefficient: which one applies, and its density with derivatives."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from bayeslin.data.encoding import Encoding
from bayeslin.errors import PriorError, Unsupported
from bayeslin.priors import Prior, check_scalar_prior, horseshoe_arguments, quick_arguments

CENTRED_INTERCEPT = "Intercept at the means"


def slope_keys(encoding: Encoding, names: Sequence[str]) -> list[tuple[str, ...]]:
    """For each column, the keys of `prior=` that reach it, from strongest to weakest."""
    keys: list[tuple[str, ...]] = [(name, "coef") for name in names]
    for term, positions in encoding.terms.items():
        for position in positions:
            if term != encoding.columns[position]:
                keys[position] = (names[position], term, "coef")
    return keys


def chosen_keys(given: Mapping[str, Prior], keys: Sequence[tuple[str, ...]]) -> list[str | None]:
    """The key that sets each column's prior, or None where the default applies."""
    chosen = [next((key for key in column if key in given), None) for column in keys]
    for key in set(chosen) - {None}:
        assert key is not None
        if given[key].distribution != "Horseshoe":
            check_scalar_prior(key, given[key])
        elif horseshoe_arguments(given[key])["expected_nonzero"] >= chosen.count(key):
            raise PriorError(
                f"The horseshoe under {key!r} covers {chosen.count(key)} coefficients, so "
                "expected_nonzero must be smaller than that."
            )
    return chosen


@dataclass(frozen=True)
class LocationScale:
    """Independent flat, normal, Student-t and Laplace priors, as vectors."""

    mu: np.ndarray
    precision: np.ndarray  # 1/sigma², or 0 where flat or Laplace
    inverse_nu: np.ndarray  # 0 unless Student-t
    rate: np.ndarray  # 1/b where Laplace, else 0

    @classmethod
    def of(cls, priors: Sequence[Prior]) -> LocationScale:
        return cls(*np.array([_describe(prior) for prior in priors], dtype=float).reshape(-1, 4).T)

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


def _describe(prior: Prior) -> tuple[float, float, float, float]:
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
    raise Unsupported(f"the prior {prior} is not flat, normal, Student-t or Laplace")


def require_symmetric(key: str, prior: Prior) -> None:
    """Coefficients that sum to zero over classes can only have a prior centred on zero."""
    symmetric = ("Flat", "Normal", "StudentT", "Cauchy", "Laplace", "Logistic", "Horseshoe")
    centre = prior.parameters.get("alpha" if prior.distribution == "Cauchy" else "mu", 0)
    if prior.distribution not in symmetric or centre != 0:
        raise PriorError(
            f"Softmax coefficients sum to zero over the classes, so the prior for {key!r} must be "
            f"symmetric about 0, which {prior} is not. Centre it, or use multiclass='ovr'."
        )
