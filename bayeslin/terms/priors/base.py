"""The prior of a term's effects."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from bayeslin.posterior import Params
from bayeslin.prior_book import PriorBook
from bayeslin.priors import Prior, log_density_function, weak_sd
from bayeslin.protocols import difference_gradient

_STEP = 1e-5
_NUDGES = np.exp([_STEP, -_STEP])


class ScaledNormal:
    """Effects that are normal around zero, given sds and correlations that are learnt.

    Its `free` vector holds the log sds, in their units, and then what sets the correlations.
    """

    pair_names: Sequence[str] = ()
    pair_support = "correlation"  # or "unit", if they cannot be negative
    # If set, `root` and the priors describe the effects of the term's columns times it.
    basis: np.ndarray | None = None

    def __init__(
        self, names: Sequence[str], units: np.ndarray, prefix: str, book: PriorBook, width: float
    ) -> None:
        """The scale of an sd's weak prior is `width` of its units."""
        self.sd_names, self.units, self.prefix = names, units, prefix
        self.sd_labels = [f"{prefix}sd({name})" for name in names]
        self.sd_priors = [
            book.scalar(keys, weak_sd(width * unit))
            for keys, unit in zip(self.prior_keys, units, strict=True)
        ]

    @property
    def prior_keys(self) -> list[list[str]]:
        """For each sd, the keys of `prior=` that reach it, from strongest to weakest."""
        return [[label, "sd"] for label in self.sd_labels]

    @property
    def priors(self) -> Mapping[str, Prior]:
        return {keys[0]: prior for keys, prior in zip(self.prior_keys, self.sd_priors, strict=True)}

    @property
    def pair_labels(self) -> list[str]:
        return [f"{self.prefix}cor({name})" for name in self.pair_names]

    @property
    def free_size(self) -> int:
        return len(self.sd_names) + len(self.pair_names)

    def effect_sds(self, sds: Any) -> Any:
        """Of independent effects, as (..., size), from the learnt sds. Those may be a graph."""
        return sds

    def root(self, free: np.ndarray) -> np.ndarray:
        """Of one level's covariance: (draws, size, size), or (draws, size) if it is diagonal."""
        return self.effect_sds(self.sds(free))

    def root_matrix(self, free: np.ndarray) -> np.ndarray:
        """(draws, size, size): a root of the covariance of one level's reported effects."""
        root = self.root(free)
        return root if root.ndim == 3 else root[..., None] * np.eye(root.shape[1])

    def declared_scales(self, scales: Params) -> Params:
        """Draws of the sds and correlations that have the priors, from the reported ones."""
        return scales

    def sds(self, free: np.ndarray) -> np.ndarray:
        return np.exp(free[:, : len(self.units)]) * self.units

    def constrain(self, free: np.ndarray) -> dict[str, np.ndarray]:
        return {"sd": self.sds(free)}

    def unconstrain(self, scales: Params) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return np.log(scales["sd"] / self.units)

    @cached_property
    def _sd_densities(self) -> list[Callable[[np.ndarray], np.ndarray]]:
        return [log_density_function(prior) for prior in self.sd_priors]

    @cached_property
    def _sds_by_prior(self) -> list[np.ndarray]:
        firsts = np.array([self.sd_priors.index(prior) for prior in self.sd_priors])
        return [np.flatnonzero(firsts == first) for first in np.unique(firsts)]

    def _of_sds(self, sds: np.ndarray) -> np.ndarray:
        """The log density of each of (..., sds), in one call for those that share a prior."""
        found = np.empty(sds.shape)
        for some in self._sds_by_prior:
            found[..., some] = self._sd_densities[some[0]](sds[..., some])
        return found

    def log_density(self, free: np.ndarray, *, jacobian: bool) -> np.ndarray:
        """Of the scales, up to a constant."""
        total = self._of_sds(self.sds(free)).sum(axis=1)
        return total + free[:, : len(self.units)].sum(axis=1) if jacobian else total

    def slope(self, free: np.ndarray, in_root: np.ndarray) -> np.ndarray:
        """Of `log_density` with its Jacobian, plus a function that has this slope in the `root`."""

        def total(points: np.ndarray) -> np.ndarray:
            roots = self.root(points)
            linear = roots.reshape(-1, len(free), *roots.shape[1:]) * in_root
            return self.log_density(points, jacobian=True) + linear.reshape(len(points), -1).sum(1)

        return difference_gradient(total, free, 0, together=True)

    def through_covariance(self, free: np.ndarray, in_covariance: np.ndarray) -> np.ndarray:
        """The slope of a function that has this one in a level's covariance.

        Only the prior of a term whose noise links have an `adjoint` needs it.
        """
        raise NotImplementedError


def log_slope(density: Callable[[np.ndarray], np.ndarray], sds: np.ndarray) -> np.ndarray:
    """A density's slope in the log of each sd."""
    above, below = density(np.multiply.outer(_NUDGES, sds))
    return (above - below) / (2 * _STEP)
