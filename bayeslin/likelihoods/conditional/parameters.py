"""A family's parameters besides the coefficients."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from bayeslin.data.moments import Statistics
from bayeslin.likelihoods import declaring
from bayeslin.priors import Prior


@dataclass(frozen=True)
class Parameter:
    """A positive number that a `Family` has besides its coefficients.

    Parameters
    ----------
    name
        Its name in summaries, in `idata_` and as a key of `prior=`.
    weak
        Its default prior.
    start
        Where optimisers start; None for the residual sd of a least-squares fit.
    flat_is_proper
        False if the likelihood levels off as it grows, so that a flat prior cannot be sampled.

    Examples
    --------
    >>> import bayeslin as bl
    >>> bl.Parameter("shape", weak=bl.Prior("Exponential", lam=1), start=1.0).name
    'shape'
    """

    name: str
    weak: Prior
    start: float | None = None
    flat_is_proper: bool = True

    size: ClassVar[int] = 1
    dim: ClassVar[str | None] = None

    @property
    def free_name(self) -> str:
        """Its name as a free variable of the declaration."""
        return f"{self.name}_centred" if self.dim else self.name

    def first_guess(self, statistics: Statistics, residual_sd: float) -> np.ndarray:
        return np.log([self.start or residual_sd])

    def constrain(self, free: np.ndarray) -> np.ndarray:
        """(draws, size) -> (draws, size)"""
        return np.exp(free)

    def log_jacobian(self, free: np.ndarray) -> np.ndarray:
        return free[:, 0]

    def declare(self, name: str, prior: Prior, statistics: Statistics) -> Any:
        return declaring.variable(name, prior, positive=True)


@dataclass(frozen=True)
class Cutpoints(Parameter):
    """Increasing thresholds on the linear predictor. They take the intercept's place."""

    count: int = 1
    dim = "cutpoint"

    @property
    def size(self) -> int:  # type: ignore[override]
        return self.count

    def first_guess(self, statistics: Statistics, residual_sd: float) -> np.ndarray:
        cutpoints = _marginal_cutpoints(statistics)
        return np.r_[cutpoints[0], np.log(np.diff(cutpoints))]

    def constrain(self, free: np.ndarray) -> np.ndarray:
        return np.cumsum(np.column_stack([free[:, 0], np.exp(free[:, 1:])]), axis=1)

    def log_jacobian(self, free: np.ndarray) -> np.ndarray:
        return free[:, 1:].sum(axis=1)

    def declare(self, name: str, prior: Prior, statistics: Statistics) -> Any:
        import pymc as pm
        import pytensor.tensor as pt

        ordered = declaring.variable(
            name,
            prior,
            dims=self.dim,
            transform=pm.distributions.transforms.ordered,
            initval=_marginal_cutpoints(statistics),
        )
        return pt.sort(ordered)  # the transform orders posterior draws, but not prior ones


def _marginal_cutpoints(statistics: Statistics) -> np.ndarray:
    counts = statistics["class_counts"] + 0.5
    below = np.cumsum(counts)[:-1]
    return np.log(below / (counts.sum() - below))
