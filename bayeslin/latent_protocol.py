"""What a latent-normal model tells the algorithms that fit it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from types import MappingProxyType
from typing import Any, Protocol

import numpy as np

from bayeslin.posterior import Params
from bayeslin.protocols import Kinks

# From (points, sds) of log sds: the best θ given each, and roughly its marginal log density.
type Profile = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True, eq=False)
class Columns:
    """Coefficients shaped (copies, size, levels), and how they enter the linear predictors."""

    values: Any  # (rows, size); it may be sparse if there are no codes
    loadings: np.ndarray  # (predictors, copies)
    codes: np.ndarray | None = None  # each row's level
    levels: int = 1

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.loadings.shape[1], self.values.shape[1], self.levels

    @property
    def width(self) -> int:
        """The coefficients of one level."""
        return self.loadings.shape[1] * self.values.shape[1]

    @property
    def count(self) -> int:
        return self.width * self.levels

    def take(self, rows: np.ndarray | slice) -> Columns:
        codes = None if self.codes is None else self.codes[rows]
        return replace(self, values=self.values[rows], codes=codes)


class RowLikelihood(Protocol):
    """The likelihood of some rows, with their weights and offsets.

    `eta` is (predictors, draws, rows). `own` is (draws, parameters): the family's, unconstrained.
    """

    def log_density(self, eta: np.ndarray, own: np.ndarray) -> np.ndarray:
        """(draws, rows)"""

    def total(self, eta: np.ndarray, own: np.ndarray) -> np.ndarray:
        """(draws,), up to a constant. It may overwrite `eta`."""

    def slope(self, eta: np.ndarray, own: np.ndarray) -> np.ndarray:
        """(predictors, draws, rows)"""

    def curvature(self, eta: np.ndarray, own: np.ndarray) -> np.ndarray:
        """(predictors, predictors, draws, rows): minus the derivative of `slope`."""


class LatentModel(ABC):
    """Fixed coefficients under any prior, and terms whose levels are independent normals.

    θ holds the fixed coefficients, block after block; the family's own parameters; and the
    terms' scales. All are unconstrained and of roughly unit size.
    """

    fixed: Sequence[Columns]
    terms: Sequence[Columns]
    start: np.ndarray
    own_count: int
    # The count of rows, if the response is normal and the one own parameter is its log sigma.
    normal_count: float | None = None
    has_normal_prior: bool = False  # or a flat one, for the fixed coefficients
    # There is one term, with no levels, and the one hyperparameter is the log of its effects' sd.
    has_one_sd: bool = False
    # The least precision in which the rows' slopes may be taken.
    rough_type: type[np.floating] = np.float64
    log_sds: np.ndarray = np.zeros(0, dtype=int)  # the places in θ that a `Profile` runs over
    # As a `Target`'s.
    kinks: Kinks | None = None
    modes_meaning: str = ""
    edge_meanings: Mapping[int, str] = MappingProxyType({})

    @property
    def fixed_count(self) -> int:
        return sum(block.count for block in self.fixed)

    @abstractmethod
    def likelihood(self, rows: np.ndarray) -> RowLikelihood:
        """Of the rows with these numbers."""

    @abstractmethod
    def roots(self, scales: np.ndarray) -> list[np.ndarray]:
        """Each term's covariance root: (draws, size, size) lower, or its diagonal (draws, size)."""

    @abstractmethod
    def log_prior(self, thetas: np.ndarray) -> np.ndarray:
        """(draws,)"""

    @abstractmethod
    def prior_slope(self, thetas: np.ndarray) -> np.ndarray:
        """The gradient of `log_prior` in the fixed coefficients."""

    @abstractmethod
    def prior_precision(self, theta: np.ndarray) -> Any:
        """That of a normal like the fixed coefficients' prior near θ. It may be sparse."""

    @abstractmethod
    def constrain(self, thetas: np.ndarray, effects: Sequence[np.ndarray] | None = None) -> Params:
        """The parameters as reported. Each term's `effects` are (draws, copies, size, levels)."""

    def other_starts(self, mode: np.ndarray, profile: Profile) -> np.ndarray:
        """(starts, size): values of θ from which a climb may reach another mode than this."""
        return np.zeros((0, len(mode)))
