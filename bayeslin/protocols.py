"""The small interfaces through which engines meet likelihoods."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import MappingProxyType

import numpy as np
from scipy import sparse

from bayeslin.data.design import Design, Rows
from bayeslin.errors import Unsupported
from bayeslin.posterior import Params, Point

L1_ROUNDING = 1e-11  # in the units of θ; anything nearer to a Laplace prior's centre is at it
_NO_HESSIAN = "the log density has no second derivatives"


@dataclass(frozen=True)
class Expansion:
    """A log density near one point."""

    value: float
    gradient: np.ndarray
    precision: np.ndarray | None  # the negative Hessian, unless it is too large to form
    diagonal: np.ndarray | None = None  # then roughly its diagonal, to precondition with


@dataclass(frozen=True)
class L1Penalty:
    """The part -Σ rate·|directions·θ - centre| of a log density, which `expand` leaves out."""

    rate: np.ndarray
    centre: np.ndarray
    directions: sparse.csr_array  # a unit row for each term, over the first coordinates of θ

    @property
    def is_separable(self) -> bool:
        """Whether each term lies along one coordinate."""
        return bool(self.directions.nnz == len(self.rate))

    def over(self, size: int) -> sparse.csr_array:
        """`directions` over this many coordinates."""
        return self.directions @ sparse.eye_array(self.directions.shape[1], size, format="csr")

    def gaps(self, thetas: np.ndarray) -> np.ndarray:
        return thetas[..., : self.directions.shape[1]] @ self.directions.T - self.centre

    def reached(self, theta: np.ndarray) -> np.ndarray:
        return np.abs(self.gaps(theta)) < L1_ROUNDING

    def value(self, theta: np.ndarray) -> float:
        return float(self.rate @ np.abs(self.gaps(theta)))

    def curvature(self, by_term: np.ndarray, size: int) -> np.ndarray:
        """The matrix over θ that has these curvatures along the terms' directions."""
        directions = self.over(size)
        return (directions.T * by_term @ directions).toarray()


@dataclass(frozen=True)
class Remainders:
    """How each row's log likelihood departs from its quadratic expansion at a mode.

    With θ = mode + root·z, row i departs by at most `bounds[i]`·‖z‖³.
    """

    bounds: np.ndarray
    of_rows: Callable[[np.ndarray, np.ndarray], np.ndarray]  # (row numbers, z) -> departures
    of_prior: Callable[[np.ndarray], np.ndarray]  # many z -> the prior's own departures
    widest_row: float  # the largest posterior sd of any row's linear predictor


class Target(ABC):
    """A log density over unconstrained vectors of roughly unit scale, evaluated in batches."""

    start: np.ndarray
    l1_penalty: L1Penalty | None = None
    # Whole sentences on why Newton's method may fail, and what to do.
    why_no_convergence: str = "The mode may not exist. Use prior='weak' or method='sample'."
    # With `other_starts`: whole sentences on what several modes mean, and what to do about them.
    modes_meaning: str = ""
    # How many of the last coordinates are logs or the like. The density may level off along those.
    transformed_count: int = 0
    # For some of those, whole sentences on what an estimate at the edge means; the remedy last.
    edge_meanings: Mapping[int, str] = MappingProxyType({})
    # Why it is fit only for finding a mode, and not to be evaluated at every draw.
    why_slow: str | None = None
    # From the curvature's standard errors to the classical ones.
    error_scale: float = 1.0
    # The share of the value below which the gradient is too noisy to promise a gain.
    resolution: float = 1e-20
    # θ is coefficients and then log sigma, for normal noise under flat priors.
    is_least_squares: bool = False
    # Whether it has a `batch_gradient`.
    sums_over_rows: bool = False

    # Methods that only some targets have.

    # From the mode and a root of its covariance, if the likelihood's third derivative is bounded.
    remainders: Callable[[np.ndarray, np.ndarray], Remainders] | None = None
    # A move that may lead to another mode. It is its own inverse, and keeps volumes.
    reflect: Callable[[np.ndarray], np.ndarray] | None = None
    # The weight of the rows that one θ misclassifies, for a loss that has no second derivatives.
    mistakes: Callable[[np.ndarray], float] | None = None

    @abstractmethod
    def log_density(self, thetas: np.ndarray) -> np.ndarray:
        """(draws, size) -> (draws,), up to a constant."""

    @abstractmethod
    def gradient(self, thetas: np.ndarray) -> np.ndarray:
        """(draws, size) -> (draws, size)."""

    @abstractmethod
    def constrain(self, thetas: np.ndarray) -> Params:
        """The parameters as reported."""

    def expand(self, theta: np.ndarray) -> Expansion:
        raise Unsupported(_NO_HESSIAN)

    @property
    def why_no_hessian(self) -> str | None:
        return _NO_HESSIAN if type(self).expand is Target.expand else None

    def batch_gradient(self, thetas: np.ndarray, batch: Design, share: float) -> np.ndarray:
        """Of some rows, which are this share of all, with that share of the prior's."""
        raise NotImplementedError

    def coefficient_table(self, thetas: np.ndarray) -> np.ndarray:
        """(draws, [classes,] columns): any intercept, then the slopes. It is affine in θ."""
        params = self.constrain(thetas)
        first = [params["intercept"][..., None]] if "intercept" in params else []
        return np.concatenate([*first, params["coef"]], axis=-1)

    def other_starts(self, mode: np.ndarray) -> np.ndarray:
        """(starts, size): points from which Newton's method may reach another mode than this."""
        return np.zeros((0, len(mode)))


def difference_gradient(
    function: Callable[[np.ndarray], np.ndarray],
    thetas: np.ndarray,
    first: int,
    step: float = 1e-5,
    *,
    together: bool = False,
) -> np.ndarray:
    """Central differences along coordinates `first` onwards: (draws, coordinates, ...).

    `together` makes one call for all the moves, if `function` takes any number of vectors.
    """
    moves = step * np.eye(thetas.shape[1] - first, thetas.shape[1], first)
    points = thetas + np.array([moves, -moves])[:, :, None]
    if together:
        values = function(points.reshape(-1, thetas.shape[1]))
    else:
        values = np.concatenate([function(moved) for side in points for moved in side])
    above, below = values.reshape(*points.shape[:3], *values.shape[1:])
    return (above - below).swapaxes(0, 1) / (2 * step)


class ExactPosterior(ABC):
    """A posterior that is known in closed form."""

    @abstractmethod
    def closed_form(self, rows: Rows) -> Point:
        """The mode."""

    @abstractmethod
    def exact_draws(self, count: int, rng: np.random.Generator) -> Params: ...

    @property
    def draws_on_demand(self) -> bool:
        """Whether the draws are too large to keep. A fit then holds only their seed."""
        return False

    def posterior_mean(self) -> Params:
        """As one draw. It is needed only where the draws are made on demand."""
        raise Unsupported("the draws are kept")
