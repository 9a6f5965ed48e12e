"""The priors that a covariance matrix can have, on the standardised columns that vary."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from bayeslin.errors import PriorError, Unsupported
from bayeslin.likelihoods import declaring
from bayeslin.likelihoods.generative.densities import cholesky, invert_lower, log_pivots
from bayeslin.likelihoods.generative.distributions import (
    declare_flat_covariance,
    declare_inverse_wishart,
)
from bayeslin.likelihoods.generative.normal import with_defaults
from bayeslin.likelihoods.generative.shares import numbers
from bayeslin.priors import Prior, check_scalar_prior, is_hierarchical, pymc_distribution

_KEY = "covariance"
_FREE = "covariance_standard"


def weak_covariance(units: np.ndarray) -> Prior:
    return Prior("InverseWishart", nu=len(units) + 2, psi=units**2)


class CovariancePrior(ABC):
    """`nu` and `root` give the inverse-Wishart kernel, or the weak one as a stand-in."""

    conjugate = False
    proper = True

    def __init__(self, prior: Prior, units: np.ndarray, active: np.ndarray, groups: int) -> None:
        self.prior = prior
        self.units = units
        self.active = active
        self.width = len(active)
        self.shape = (groups, self.width, self.width)
        self.nu = self.width + 2.0
        self.root = np.eye(self.width)
        self.read()

    @abstractmethod
    def read(self) -> None:
        """Check the prior's arguments, and take them to standard units."""

    @abstractmethod
    def declare(self, scale: Any) -> Any:
        """The stack of standardised covariances."""

    def free(self, covariance: np.ndarray) -> dict[str, np.ndarray]:
        return {_FREE: covariance}

    def log_density(self, covariance: np.ndarray) -> np.ndarray:
        """(draws, groups, d, d) -> (draws,), up to a constant."""
        factors = cholesky(covariance)
        trace = ((invert_lower(factors) @ self.root.T) ** 2).sum(axis=(-2, -1))
        return -((self.nu + self.width + 1) * log_pivots(factors) + trace / 2).sum(axis=1)

    def number(self, argument: str, above: float) -> float:
        value = float(numbers(_KEY, self.prior, argument, ()))
        if value <= above:
            raise PriorError(
                f"The {self.prior.distribution} prior for {_KEY!r} has {argument}={value:g}; "
                f"with {len(self.units)} columns it must be above {above:g}."
            )
        return value

    def matrix_root(self, argument: str) -> np.ndarray:
        """The upper Cholesky factor of a matrix given whole, by its diagonal or as one number."""
        size = len(self.units)
        scale = self.units[self.active]
        if np.ndim(self.prior.parameters[argument]) < 2:
            diagonal = numbers(_KEY, self.prior, argument, (size,), positive=True)
            return np.diag(np.sqrt(diagonal[self.active]) / scale)
        matrix = numbers(_KEY, self.prior, argument, (size, size))
        matrix = matrix[np.ix_(self.active, self.active)] / np.outer(scale, scale)
        tolerance = 1e-10 * np.abs(matrix).max(initial=0)
        if (np.abs(matrix - matrix.T) > tolerance).any() or (np.linalg.eigvalsh(matrix) <= 0).any():
            raise PriorError(
                f"{argument} of the {self.prior.distribution} prior for {_KEY!r} must be "
                "symmetric and positive definite."
            )
        return cholesky(matrix).T

    def require(self, *arguments: str) -> None:
        if set(self.prior.parameters) != set(arguments):
            raise PriorError(
                f"The {self.prior.distribution} prior for {_KEY!r} takes {' and '.join(arguments)}."
            )


class _Flat(CovariancePrior):
    conjugate = True
    proper = False

    def read(self) -> None:
        self.nu = -self.width - 1.0
        self.root = np.zeros_like(self.root)

    def declare(self, scale: Any) -> Any:
        return declare_flat_covariance(_FREE, self.shape)


class _InverseWishart(CovariancePrior):
    conjugate = True

    def read(self) -> None:
        self.prior = with_defaults(_KEY, self.prior, weak_covariance(self.units))
        # The marginal of a block loses one degree of freedom for each column left out.
        self.nu = self.number("nu", len(self.units) - 1) - (len(self.units) - self.width)
        self.root = self.matrix_root("psi")

    def declare(self, scale: Any) -> Any:
        return declare_inverse_wishart(_FREE, self.nu, np.broadcast_to(self.root, self.shape))


class _Wishart(CovariancePrior):
    def read(self) -> None:
        self.require("nu", "V")
        self.dof = self.number("nu", len(self.units) - 1)
        if not self.dof.is_integer():
            raise PriorError(f"PyMC's Wishart needs a whole number for nu, not {self.dof:g}.")
        self.factor = self.matrix_root("V").T

    def declare(self, scale: Any) -> Any:
        import pymc as pm

        factor = declaring.data(f"{_FREE}_factor", self.factor)
        return pm.Wishart(_FREE, nu=int(self.dof), scale_chol=factor, shape=self.shape)

    def log_density(self, covariance: np.ndarray) -> np.ndarray:
        factors = cholesky(covariance)
        trace = ((invert_lower(self.factor) @ factors) ** 2).sum(axis=(-2, -1))
        return ((self.dof - self.width - 1) * log_pivots(factors) - trace / 2).sum(axis=1)


class _LKJ(CovariancePrior):
    def read(self) -> None:
        self.require("eta", "sd_dist")
        self.eta = self.number("eta", 0)
        self.sd = self.prior.parameters["sd_dist"]
        if not isinstance(self.sd, Prior) or is_hierarchical(self.sd):
            raise PriorError(
                f"sd_dist of the LKJCholeskyCov prior for {_KEY!r} must be a bl.Prior with fixed "
                "numbers, such as bl.Prior('HalfNormal', sigma=1)."
            )
        check_scalar_prior(_KEY, self.sd)

    def declare(self, scale: Any) -> Any:
        import pymc as pm
        import pytensor.tensor as pt

        factors = []
        for group in range(self.shape[0]):
            sd = pymc_distribution(self.sd).dist(**self.sd.parameters, shape=self.width)
            packed = pm.LKJCholeskyCov(
                f"covariance_factor_{group}", self.eta, self.width, sd, compute_corr=False
            )
            factors.append(pm.expand_packed_triangular(self.width, packed) / scale[:, None])
        stacked = pt.stack(factors)
        return stacked @ stacked.mT

    def free(self, covariance: np.ndarray) -> dict[str, np.ndarray]:
        factors = cholesky(covariance) * self.units[self.active, None]
        packed = factors[..., *np.tril_indices(self.width)]
        return {f"covariance_factor_{group}": packed[:, group] for group in range(self.shape[0])}

    def log_density(self, covariance: np.ndarray) -> np.ndarray:
        raise Unsupported("the LKJ prior is a density of the covariance's factor")


_KINDS: dict[str, type[CovariancePrior]] = {
    "Flat": _Flat,
    "InverseWishart": _InverseWishart,
    "Wishart": _Wishart,
    "LKJCholeskyCov": _LKJ,
}


def covariance_prior(
    prior: Prior, units: np.ndarray, active: np.ndarray, groups: int
) -> CovariancePrior:
    if prior.distribution not in _KINDS:
        raise PriorError(
            f"The prior {prior} for {_KEY!r} does not describe a covariance matrix. "
            f"Use one of {', '.join(_KINDS)}."
        )
    return _KINDS[prior.distribution](prior, units, active, groups)
