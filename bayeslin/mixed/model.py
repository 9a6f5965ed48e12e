"""What a mixed model tells the algorithms that fit it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any

import numpy as np

from bayeslin.linalg.arrangement import Arrangement
from bayeslin.linalg.design import ColumnBlock
from bayeslin.linalg.links import Links, Neighbours
from bayeslin.linalg.normals import Normals
from bayeslin.linalg.tiles import Likelihood
from bayeslin.posterior import Params
from bayeslin.protocols import L1Penalty

# From (points, sds) of log sds: the best θ given each, and roughly its marginal log density.
type Profile = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True)
class Noise:
    """Normal noise that is correlated between rows."""

    response: np.ndarray  # less all that is known of eta
    roots: np.ndarray  # of the rows' precision weights
    order: np.ndarray  # of the rows, as the next two take them
    links: Callable[[np.ndarray], Links]  # from the scales
    effects: Callable[[np.ndarray], np.ndarray]  # of its term, from the weighted residuals


class MixedModel(ABC):
    """Fixed coefficients under any prior, and terms whose effects are normal given their scales.

    θ holds the fixed coefficients, block after block; the family's own parameters; and the
    terms' scales. All are unconstrained and of roughly unit size.
    """

    fixed: Sequence[ColumnBlock]
    terms: Sequence[ColumnBlock]
    start: np.ndarray
    own_count: int
    # The count of rows, if the response is normal and the one own parameter is its log sigma.
    normal_count: float | None = None
    noise: Noise | None = None  # there is then no own parameter, and may be no term
    couples_rows: bool = False  # so the likelihood's `curvature` is only a diagonal
    # There is one term, with no levels, and the one hyperparameter is the log of its effects' sd.
    has_one_sd: bool = False
    local_count: int = 0  # of the last scales, which are drawn given the effects and not proposed
    log_sds: np.ndarray = np.zeros(0, dtype=int)  # the places in θ that a `Profile` runs over
    # As a `Target`'s.
    l1_penalty: L1Penalty | None = None
    modes_meaning: str = ""
    edge_meanings: Mapping[int, str] = MappingProxyType({})

    @property
    def fixed_count(self) -> int:
        return sum(block.count for block in self.fixed)

    @abstractmethod
    def likelihood(self, rows: np.ndarray) -> Likelihood:
        """Of the rows with these numbers."""

    @abstractmethod
    def roots(self, scales: np.ndarray) -> list[np.ndarray]:
        """Each term's covariance root: (draws, size, size) lower, or its diagonal (draws, size)."""

    def unseen_levels(self) -> np.ndarray | None:
        """(levels, rows): sets of rows whose eta can move together with no change in the
        likelihood, if a term can move them so. Each row has its rough curvature, or else 0."""
        return None

    def links(self, scales: np.ndarray) -> dict[int, Links]:
        """Of the terms whose levels are not independent, by their positions."""
        return {}

    def arrange(
        self, *others: ColumnBlock, dense_work: float = np.inf, all_dense: bool = False
    ) -> Arrangement:
        """The terms, and after them any other blocks."""
        links = self.links(self.start[None, self.fixed_count + self.own_count :])
        neighbours = {at: Neighbours(each) for at, each in links.items()}
        return Arrangement([*self.terms, *others], neighbours, dense_work, all_dense)

    def normals(self, arrangement: Arrangement, scales: np.ndarray) -> Normals:
        return Normals(arrangement, self.roots(scales), self.links(scales))

    @abstractmethod
    def log_prior(self, thetas: np.ndarray) -> np.ndarray:
        """(draws,)"""

    @abstractmethod
    def prior_slope(self, thetas: np.ndarray) -> np.ndarray:
        """The gradient of `log_prior` in the fixed coefficients."""

    def hyper_slope(self, thetas: np.ndarray, in_roots: Mapping[int, np.ndarray]) -> np.ndarray:
        """Its gradient in the rest of θ, plus that of a function with these slopes in the `roots`.

        Only a model with many scales needs it.
        """
        raise NotImplementedError

    @abstractmethod
    def prior_precision(self, theta: np.ndarray) -> Any:
        """That of a normal like the fixed coefficients' prior near θ. It may be sparse."""

    @abstractmethod
    def constrain(self, thetas: np.ndarray, effects: Sequence[np.ndarray] | None = None) -> Params:
        """The parameters as reported. Each term's `effects` are (draws, copies, size, levels)."""

    def starts_given_scales(self, mode: np.ndarray) -> np.ndarray:
        """Those of `other_starts` that owe nothing to the sds."""
        return np.zeros((0, len(mode)))

    def other_starts(self, mode: np.ndarray, profile: Profile) -> np.ndarray:
        """(starts, size): values of θ from which a climb may reach another mode than this."""
        return np.zeros((0, len(mode)))
