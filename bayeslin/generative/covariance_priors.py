"""The priors that a covariance matrix can have, on the standardised columns that vary."""

from __future__ import annotations

from abc import ABC, abstractmethod

import numpy as np

from bayeslin.errors import PriorError, Unsupported
from bayeslin.generative.borrowing import of_others
from bayeslin.generative.densities import cholesky, gram_root, invert_lower, log_pivots
from bayeslin.generative.normal import with_defaults
from bayeslin.generative.scatter import ClassScatter
from bayeslin.generative.shares import numbers
from bayeslin.priors import Prior, check_scalar_prior, is_hierarchical

_KEY = "covariance"


class CovariancePrior(ABC):
    """`nu` and `root` give each group's inverse-Wishart kernel, or the weak one as a stand-in."""

    conjugate = False
    proper = True
    nu: np.ndarray
    root: np.ndarray

    def __init__(self, prior: Prior, normal: ClassScatter) -> None:
        self.prior = prior
        self.units = normal.units
        self.active = normal.active
        self.width = normal.width
        self.shared = normal.shared
        self.shape = (normal.groups, self.width, self.width)
        if not self.conjugate:
            stand_in = covariance_prior(None, normal)
            self.nu, self.root = stand_in.nu, stand_in.root
        self.read(normal)

    @abstractmethod
    def read(self, normal: ClassScatter) -> None:
        """Check the prior's arguments, and take them to standard units."""

    def log_density(self, covariance: np.ndarray) -> np.ndarray:
        """(draws, groups, d, d) -> (draws,), up to a constant."""
        factors = cholesky(covariance)
        trace = ((invert_lower(factors) @ self.root.mT) ** 2).sum(axis=(-2, -1))
        return -((self.nu + self.width + 1) * log_pivots(factors) + trace / 2).sum(axis=1)

    def number(self, argument: str, above: float, shape: tuple[int, ...] = ()) -> np.ndarray:
        values = numbers(_KEY, self.prior, argument, shape)
        if values.min() <= above:
            raise PriorError(
                f"The {self.prior.distribution} prior for {_KEY!r} has {argument}="
                f"{values.min():g}; with {len(self.units)} columns it must be above {above:g}."
            )
        return values

    def matrix_roots(self, argument: str) -> np.ndarray:
        """Each group's upper Cholesky factor of a matrix given whole, as a diagonal or a number.

        A third axis runs over the classes, each with a matrix or with its diagonal as one row.
        """
        groups, size = self.shape[0], len(self.units)
        scale, given = self.units[self.active], np.shape(self.prior.parameters[argument])
        if len(given) < 2 or (len(given) == 3 and given[1] == 1):
            diagonal = numbers(_KEY, self.prior, argument, (groups, 1, size), positive=True)
            return np.eye(self.width) * np.sqrt(diagonal[..., self.active]) / scale
        matrix = numbers(_KEY, self.prior, argument, (groups, size, size))
        matrix = matrix[:, self.active[:, None], self.active] / np.outer(scale, scale)
        tolerance = 1e-10 * np.abs(matrix).max(initial=0)
        if (abs(matrix - matrix.mT) > tolerance).any() or (np.linalg.eigvalsh(matrix) <= 0).any():
            raise PriorError(
                f"{argument} of the {self.prior.distribution} prior for {_KEY!r} must be "
                "symmetric and positive definite."
            )
        return cholesky(matrix).mT

    def require(self, *arguments: str) -> None:
        if set(self.prior.parameters) != set(arguments):
            raise PriorError(
                f"The {self.prior.distribution} prior for {_KEY!r} takes {' and '.join(arguments)}."
            )


class FlatPrior(CovariancePrior):
    conjugate = True
    proper = False

    def read(self, normal: ClassScatter) -> None:
        self.nu = np.full(normal.groups, -self.width - 1.0)
        self.root = np.zeros(self.shape)


class InverseWishartPrior(CovariancePrior):
    conjugate = True

    def read(self, normal: ClassScatter) -> None:
        size = len(self.units)
        self.prior = with_defaults(
            _KEY, self.prior, nu=size + 2, psi=None, correlation=None, borrowed=None
        )
        nu = self.number("nu", size - 1, (normal.groups,))
        if "psi" not in self.prior.parameters:
            psi = normal.weak.scale(nu - size + 1)
            psi = psi[0] if len(psi) == 1 else psi[:, None]
            self.prior = Prior(self.prior.distribution, **self.prior.parameters, psi=psi)
        # The marginal of a block loses one degree of freedom for each column left out.
        self.nu = nu - (size - self.width)
        self.root = self.matrix_roots("psi")
        if "correlation" in self.prior.parameters:
            self._correlate(normal.scatter_root)
        if "borrowed" in self.prior.parameters:
            self._borrow(normal)

    def _borrow(self, normal: ClassScatter) -> None:
        """Add to each class's `psi` that fraction of what the other classes add to theirs."""
        fraction = float(numbers(_KEY, self.prior, "borrowed", ()))
        if self.shared or not 0 <= fraction <= 1:
            raise PriorError(
                f"borrowed of the InverseWishart prior for {_KEY!r} must be from 0 to 1, and "
                "needs covariance='class'."
            )
        added = (
            normal.scatter_root.mT @ normal.scatter_root
            + normal.pull[:, None] * normal.pull[..., None]
        )
        self.root = cholesky(self.root.mT @ self.root + fraction * of_others(added)).mT

    def _correlate(self, scatter_root: np.ndarray) -> None:
        """Give `psi` that fraction of the correlations within the group."""
        fraction = float(numbers(_KEY, self.prior, "correlation", ()))
        if not 0 <= fraction < 1 or np.triu(self.root, 1).any():
            raise PriorError(
                f"correlation of the InverseWishart prior for {_KEY!r} must be at least 0 and "
                "below 1, and psi must then be a diagonal."
            )
        norms = np.linalg.norm(scatter_root, axis=1, keepdims=True)
        shared = np.sqrt(fraction) * scatter_root / np.where(norms > 0, norms, 1)
        own = np.eye(self.width) * np.sqrt(1 - fraction * (norms > 0))
        roots = np.array([gram_root(pair) for pair in zip(shared, own, strict=True)])
        self.root = roots * np.diagonal(self.root, axis1=-2, axis2=-1)[:, None]


class WishartPrior(CovariancePrior):
    def read(self, normal: ClassScatter) -> None:
        self.require("nu", "V")
        self.dof = float(self.number("nu", len(self.units) - 1))
        if not self.dof.is_integer():
            raise PriorError(f"PyMC's Wishart needs a whole number for nu, not {self.dof:g}.")
        self.factor = self.matrix_roots("V").mT

    def log_density(self, covariance: np.ndarray) -> np.ndarray:
        factors = cholesky(covariance)
        trace = ((invert_lower(self.factor) @ factors) ** 2).sum(axis=(-2, -1))
        return ((self.dof - self.width - 1) * log_pivots(factors) - trace / 2).sum(axis=1)


class LKJPrior(CovariancePrior):
    def read(self, normal: ClassScatter) -> None:
        self.require("eta", "sd_dist")
        self.eta = float(self.number("eta", 0))
        self.sd = self.prior.parameters["sd_dist"]
        if not isinstance(self.sd, Prior) or is_hierarchical(self.sd):
            raise PriorError(
                f"sd_dist of the LKJCholeskyCov prior for {_KEY!r} must be a bl.Prior with fixed "
                "numbers, such as bl.Prior('HalfNormal', sigma=1)."
            )
        check_scalar_prior(_KEY, self.sd)

    def log_density(self, covariance: np.ndarray) -> np.ndarray:
        raise Unsupported("the LKJ prior is a density of the covariance's factor")


_KINDS: dict[str, type[CovariancePrior]] = {
    "Flat": FlatPrior,
    "InverseWishart": InverseWishartPrior,
    "Wishart": WishartPrior,
    "LKJCholeskyCov": LKJPrior,
}


def covariance_prior(prior: Prior | None, normal: ClassScatter) -> CovariancePrior:
    """None stands for the weak prior."""
    if prior is None and normal.shared:
        prior = normal.weak.shared_covariance(normal.fitted_means)
    elif prior is None:
        prior = normal.weak.class_covariances(normal.brought)
    if prior.distribution not in _KINDS:
        raise PriorError(
            f"The prior {prior} for {_KEY!r} does not describe a covariance matrix. "
            f"Use one of {', '.join(_KINDS)}."
        )
    return _KINDS[prior.distribution](prior, normal)
