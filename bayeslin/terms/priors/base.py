"""What a prior on a block of coefficients must offer."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from bayeslin.declare import declaring
from bayeslin.families.scores import Scores
from bayeslin.posterior import Params
from bayeslin.prior_book import PriorBook
from bayeslin.priors import Prior, check_scalar_prior, log_density_function, weak_sd
from bayeslin.terms.shared_scale import SharedScale


@dataclass(frozen=True)
class Units:
    """What the data say about the size of a coefficient."""

    columns: np.ndarray  # each predictor's sd
    eta: float  # the unit of the linear predictor
    noise: Any  # the residual sd, or its stand-in on the scale of eta
    rows: float
    shared: SharedScale | None


@dataclass(frozen=True)
class ColumnPrior(ABC):
    """The prior of some fixed coefficients, as the user wrote it. Defining one registers it."""

    name: str  # of the variable in the declaration
    positions: list[int]
    priors: list[Prior]  # one for each position; they differ only in their numbers

    kinds: ClassVar[list[type[ColumnPrior]]] = []
    # As for a `Term`. It is a prior on the coefficients as they are written, in their own units.
    changes_with: ClassVar[frozenset[str]] = frozenset({"shift", "coding", "units"})

    def __init_subclass__(cls) -> None:
        ColumnPrior.kinds.append(cls)

    @staticmethod
    def kind_of(prior: Prior) -> type[ColumnPrior]:
        return next(kind for kind in ColumnPrior.kinds if kind.takes(prior))

    @staticmethod
    @abstractmethod
    def takes(prior: Prior) -> bool:
        """Whether `prior` is of this kind, and so of no other."""

    @classmethod
    def check(cls, key: str, prior: Prior, count: int) -> None:
        """Refuse a prior that cannot apply to `count` coefficients."""
        check_scalar_prior(key, prior)

    @abstractmethod
    def declare(self, name: str, dims: tuple[str, ...], units: Units, **where: Any) -> Any:
        """A PyMC variable over `dims`. `where` is for `declaring.variable`."""

    def declare_by_class(self, scores: Scores, dims: tuple[str, ...], units: Units) -> Any:
        """The variable over the classes too if there are several, summing to zero if it must."""
        import pymc as pm

        if scores.basis is None:
            return self.declare(self.name, (*scores.dims, *dims), units)
        raw = self.declare(f"{self.name}_raw", (*scores.dims, *dims), units)
        return pm.Deterministic(self.name, raw - raw.mean(axis=0), dims=(*scores.dims, *dims))


class ScaledNormal(ABC):
    """Effects that are normal around zero, given sds and correlations that are learnt.

    Its `free` vector holds the log sds, in their units, and then what sets the correlations.
    """

    pair_names: Sequence[str] = ()
    # If set, `root`, `declare` and the priors describe the effects of the term's columns times it.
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
    def free_size(self) -> int:
        return len(self.sd_names) + len(self.pair_names)

    @abstractmethod
    def root(self, free: np.ndarray) -> np.ndarray:
        """Of one level's covariance: (draws, size, size), or (draws, size) if it is diagonal."""

    def root_matrix(self, free: np.ndarray) -> np.ndarray:
        """(draws, size, size): a root of the covariance of one level's reported effects."""
        root = self.root(free)
        return root if root.ndim == 3 else root[..., None] * np.eye(root.shape[1])

    @abstractmethod
    def declare(self, name: str, information: Any, shape: tuple[int, ...]) -> dict[str, Any]:
        """The graphs of "effects", with this shape, and of what `constrain` gives.

        `information` is the data's precision for each effect.
        """

    def declare_sds(self, name: str) -> list[Any]:
        priors = enumerate(self.sd_priors)
        return [declaring.variable(f"{name}_sd_{j}", prior, positive=True) for j, prior in priors]

    def free_draws(self, name: str, own: Params, information: np.ndarray | None) -> Params:
        """Of some variables that `declare` makes. With `information`, `own` has the effects."""
        return {f"{name}_sd_{j}": sd for j, sd in enumerate(own["sd"].T)}

    def declared_scales(self, scales: Params) -> Params:
        """Draws of the sds and correlations that have the priors, from the reported ones."""
        return scales

    def declare_reported(self, name: str, scales: Mapping[str, Any]) -> Mapping[str, Any]:
        """The inverse of `declared_scales`, for graphs."""
        return scales

    def present_root(self, scales: Mapping[str, Any]) -> Any:
        """A triangular `root_matrix`, from the declared scales. By default, its diagonal."""
        return scales["sd"]

    def correlation_variable(self) -> Any:
        """With `pair_names`: the pairs under their prior, outside any PyMC model."""
        raise NotImplementedError

    def correlation_logp(self, correlations: Any) -> Any:
        """With `pair_names`: the graph of their log density, up to a constant."""
        raise NotImplementedError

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

    def log_density(self, free: np.ndarray, *, jacobian: bool) -> np.ndarray:
        """Of the scales, up to a constant."""
        by_sd = zip(self._sd_densities, self.sds(free).T, strict=True)
        total = sum((density(sd) for density, sd in by_sd), np.zeros(len(free)))
        return total + free[:, : len(self.units)].sum(axis=1) if jacobian else total
