"""The small interfaces through which engines meet likelihoods.

A model says beforehand which shortcuts it lacks. `Unsupported` is for what only running can show.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, NoReturn, Protocol

import numpy as np
from scipy import sparse

from bayeslin.data.design import Design, Rows
from bayeslin.errors import Unsupported
from bayeslin.latent_protocol import LatentModel
from bayeslin.posterior import Params, Point
from bayeslin.priors import Prior, PriorChoice

KINK_ROUNDING = 1e-11  # in the units of θ; anything nearer to a kink is on it


@dataclass(frozen=True)
class Expansion:
    """A log density near one point."""

    value: float
    gradient: np.ndarray
    precision: np.ndarray | None  # the negative Hessian, unless it is too large to form
    diagonal: np.ndarray | None = None  # then roughly its diagonal, to precondition with


@dataclass(frozen=True)
class Kinks:
    """The part -Σ rate·|directions·θ - centre| of a log density, which `expand` leaves out."""

    rate: np.ndarray
    centre: np.ndarray
    directions: sparse.csr_array  # a unit row for each kink, over the first coordinates of θ

    @property
    def are_oblique(self) -> bool:
        """Whether any lies across several coordinates."""
        return bool(self.directions.nnz > len(self.rate))

    def over(self, size: int) -> sparse.csr_array:
        """`directions` over this many coordinates."""
        return self.directions @ sparse.eye_array(self.directions.shape[1], size, format="csr")

    def gaps(self, thetas: np.ndarray) -> np.ndarray:
        return thetas[..., : self.directions.shape[1]] @ self.directions.T - self.centre

    def reached(self, theta: np.ndarray) -> np.ndarray:
        return np.abs(self.gaps(theta)) < KINK_ROUNDING

    def penalty(self, theta: np.ndarray) -> float:
        return float(self.rate @ np.abs(self.gaps(theta)))

    def curvature(self, by_kink: np.ndarray, size: int) -> np.ndarray:
        """The matrix over θ that has these curvatures across the kinks."""
        directions = self.over(size)
        return (directions.T * by_kink @ directions).toarray()


@dataclass(frozen=True)
class Remainders:
    """How each row's log likelihood departs from its quadratic expansion at a mode.

    With θ = mode + root·z, row i departs by at most `bounds[i]`·‖z‖³.
    """

    bounds: np.ndarray
    of_rows: Callable[[np.ndarray, np.ndarray], np.ndarray]  # (row numbers, z) -> departures
    of_prior: Callable[[np.ndarray], np.ndarray]  # many z -> the prior's own departures
    widest_row: float  # the largest posterior sd of any row's linear predictor


@dataclass(frozen=True)
class Lacking:
    """Stands where a shortcut would be. It is false, and calling it raises `Unsupported`."""

    reason: str

    def __bool__(self) -> bool:
        return False

    def __call__(self, *arguments: Any, **options: Any) -> NoReturn:
        raise Unsupported(self.reason)


def why_lacking(shortcut: object) -> str | None:
    return shortcut.reason if isinstance(shortcut, Lacking) else None


class Target(ABC):
    """A log density over unconstrained vectors of roughly unit scale, evaluated in batches."""

    start: np.ndarray
    kinks: Kinks | None = None
    # Whole sentences on why Newton's method may fail, and what to do.
    why_no_convergence: str = "The mode may not exist. Use prior='weak' or method='sample'."
    # With `other_starts`: whole sentences on what several modes mean, and what to do about them.
    modes_meaning: str = ""
    # How many of the last coordinates are logs or the like. The density may level off along those.
    transformed_count: int = 0
    # For some of those, whole sentences on what an estimate at the edge means, and what to do.
    edge_meanings: Mapping[int, str] = MappingProxyType({})
    # Why it is fit only for finding a mode, and not to be evaluated at every draw.
    why_slow: str | None = None
    # From the curvature's standard errors to the classical ones.
    error_scale: float = 1.0
    # The share of the value below which the gradient is too noisy to promise a gain.
    resolution: float = 1e-20
    # θ is coefficients and then log sigma, for normal noise under flat priors.
    is_least_squares: bool = False

    # Optional methods. A subclass defines those that it has, and engines ask before they call.

    expand: Callable[[np.ndarray], Expansion] | Lacking = Lacking(
        "the log density has no second derivatives"
    )
    # `log_density` in single precision.
    rough_log_density: Callable[[np.ndarray], np.ndarray] | Lacking = Lacking(
        "single precision would save nothing"
    )
    # (thetas, batch, the batch's share of the rows) -> the gradient as estimated from the batch.
    batch_gradient: Callable[[np.ndarray, Design, float], np.ndarray] | Lacking = Lacking(
        "the log density is not a sum over rows"
    )
    # From the mode and a root of its covariance.
    remainders: Callable[[np.ndarray, np.ndarray], Remainders] | Lacking = Lacking(
        "the likelihood has no bound on its third derivative"
    )
    # A move that may lead to another mode. It is its own inverse, and keeps volumes.
    reflect: Callable[[np.ndarray], np.ndarray] | Lacking = Lacking("it has no symmetry")
    # The weight of the rows that one θ misclassifies, for a loss that has no second derivatives.
    mistakes: Callable[[np.ndarray], float] | Lacking = Lacking("the loss is smooth")

    @abstractmethod
    def log_density(self, thetas: np.ndarray) -> np.ndarray:
        """(draws, size) -> (draws,), up to a constant."""

    @abstractmethod
    def gradient(self, thetas: np.ndarray, *, rough: bool = False) -> np.ndarray:
        """(draws, size) -> (draws, size). `rough` allows single precision."""

    @abstractmethod
    def constrain(self, thetas: np.ndarray) -> Params:
        """The parameters as reported."""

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


# Turns a target into draws from its normal approximation.
type Approximate = Callable[[Target], Params]


class MakesTarget(Protocol):
    def __call__(self, rows: Rows, *, jacobian: bool) -> Target: ...


class MakesLatent(Protocol):
    def __call__(self, rows: Rows, *, jacobian: bool) -> LatentModel: ...


class Sweeps(Protocol):
    """Chains in lock step, which the model moves by its own conditional updates."""

    def sweep(self, gain: float) -> None:
        """Update everything once. A positive `gain` tunes the steps, and so is for warm-up."""

    def params(self) -> Params:
        """One draw from each chain."""


def _already_means(params: Params, rows: Rows) -> Params:
    return params


def _already_complete(params: Params, rows: Rows, rng: np.random.Generator | None) -> Params:
    return params


class Condensed(Protocol):
    """Exact draws in far fewer numbers than the model has parameters.

    Each label's draws and each row's predictions follow their own posterior, but only those of
    training rows are right jointly.
    """

    @property
    def params(self) -> Params:
        """For the model's predictions and likelihood, with rows from `rows`."""

    def rows(self, rows: Design) -> Design: ...

    def tabulate(self, labels: np.ndarray) -> np.ndarray:
        """(draws, labels), from positions among the model's labels."""


@dataclass(frozen=True)
class Shortcuts:
    """What a model can do without compiling its declaration."""

    closed_form: Callable[[Rows], Point] | Lacking = Lacking("the mode has no closed form")
    # From how many draws are wanted.
    exact_draws: Callable[[int, np.random.Generator], Params] | Lacking = Lacking(
        "the posterior has no closed form"
    )
    # The same, where the statistics are not enough and the rows are needed.
    draws_from_rows: Callable[[Rows, int, np.random.Generator], Params] | Lacking = Lacking(
        "the rows give no closed form"
    )
    # Their mean as one draw, if the draws are so large that they should be made only on demand.
    exact_mean: Callable[[], Params] | Lacking = Lacking("the draws are kept")
    # What stands in for those draws, from how many are wanted.
    condensed: Callable[[int, np.random.Generator], Condensed] | Lacking = Lacking(
        "the draws have no smaller form"
    )
    # (labels, 4): the mean, sd and interval of this probability, if drawing them would be slow.
    exact_summary: Callable[[float], np.ndarray] | Lacking = Lacking("the summary needs draws")
    # (rows, classes): the log of the posterior mean of exp(`log_scores`).
    exact_scores: Callable[[Design], np.ndarray] | Lacking = Lacking("predictions need draws")
    # For each label, how many posterior sds it moves if the prior counts double.
    prior_influence: Callable[[], np.ndarray] | Lacking = Lacking("the prior is not conjugate")
    # From how many chains are wanted.
    sweeps: Callable[[int, np.random.Generator], Sweeps] | Lacking = Lacking(
        "the model has no Gibbs sampler"
    )
    target: MakesTarget | Lacking = Lacking("the model has no batched log density")
    latent: MakesLatent | Lacking = Lacking("the model has no normal effects")
    # Adds what `target` integrated out: draws of it, or with no generator its conditional mode.
    complete: Callable[[Params, Rows, np.random.Generator | None], Params] = _already_complete
    # Moves effects from their conditional mode to about their conditional mean.
    effect_means: Callable[[Params, Rows], Params] = _already_means
    # Some hundreds of draws near the posterior, by the names of the declaration's free variables.
    # They only set the coordinates in which NUTS starts. A variable may be left out.
    rough_draws: Callable[[Rows, Approximate], Params] | Lacking = Lacking(
        "the model has no guess at its posterior"
    )


class Fittable(Protocol):
    """What an engine may ask of a model. `likelihoods.base.Model` documents each member."""

    @property
    def shortcuts(self) -> Shortcuts: ...
    @property
    def dims(self) -> Mapping[str, tuple[str, ...]]: ...
    @property
    def prior(self) -> PriorChoice: ...
    @property
    def priors(self) -> Mapping[str, Prior]: ...
    @property
    def sufficient(self) -> bool: ...
    @property
    def hierarchical(self) -> bool: ...
    @property
    def has_flat_directions(self) -> bool: ...
    @property
    def labels(self) -> Sequence[str]: ...
    @property
    def coefficient_rows(self) -> np.ndarray: ...
    @property
    def coords(self) -> Mapping[str, Sequence[Any]]: ...
    def declare(self, rows: Design | None) -> Any: ...
    def refuse_if_unbounded(self, rows: Rows) -> None: ...
    def tabulate(self, params: Params) -> np.ndarray: ...
