"""What only some families do. A family inherits those that it has, beside `Family`."""

from __future__ import annotations

from abc import ABC
from collections.abc import Mapping, Sequence
from typing import Any, Self, cast

import numpy as np

from bayeslin.data.encoding import Encoding
from bayeslin.data.moments import Statistics
from bayeslin.families.base import Family, Given, weighted_sum
from bayeslin.families.scores import ONE_SCORE, Scores


class Ability(ABC):  # noqa: B024
    """Each method has a default that suits any family, so callers need not ask which it is."""

    @classmethod
    def of(cls, family: Family) -> Self:
        """The family itself if it inherits this ability, or else the defaults."""
        if isinstance(family, cls):
            return family
        defaults = cls()
        vars(defaults)["_family"] = family
        return defaults

    @property
    def family(self) -> Family:
        return cast(Family, vars(self).get("_family", self))


class LearnsFromRows(Ability):
    """It needs statistics of the response, to place its knots or to refuse hopeless data."""

    def summarise(self, y: np.ndarray, weights: np.ndarray, given: Given) -> Statistics:
        """Of one block of rows. Those of two blocks are merged by adding them."""
        return {}

    def suited_to(self, encoding: Encoding, statistics: Statistics) -> Family:
        """Itself, or a copy that holds what it needs to know of the rows."""
        return self.family

    def why_undetermined(self, statistics: Statistics) -> Mapping[str, str]:
        """For each parameter that these rows cannot estimate, whole sentences that say why."""
        return {}

    @property
    def typical_extras(self) -> Mapping[str, float]:
        """Of those for which 1 is not typical."""
        return {}


class Separable(Ability):
    """Its likelihood can rise without limit in ways that `Family.escape` cannot describe."""

    # If some rows say nothing about eta, and so are in no inequality: a clause that says which.
    why_rows_are_ignored: str = ""

    def inequalities(self, y: np.ndarray, given: Given) -> tuple[np.ndarray, np.ndarray]:
        """When no row fits worse along a ray: row numbers, and for each a vector c with c·v ≥ 0.

        v holds the change in each of the row's scores, then in each value of a level parameter.
        """
        return inequalities_of(self.family.escape(y, given))

    def escape_in(self, name: str, y: np.ndarray, given: Given) -> np.ndarray | None:
        """Like `escape`, for a parameter's own linear predictor. None if no row can escape."""
        return None


def inequalities_of(escape: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A row that cannot escape must stay where it is, which takes two inequalities.

    A row whose `escape` is NaN fits equally well anywhere, and is in none.
    """
    rising, falling = np.flatnonzero(escape >= 0), np.flatnonzero(escape <= 0)
    signs = np.repeat([1.0, -1.0], [len(rising), len(falling)])
    return np.r_[rising, falling], signs[:, None]


class Atoms(Ability):
    """It is continuous, but for some values that each have a probability of their own.

    Its `working_response` is NaN at those, as they do not show the level of eta.
    """

    atoms: tuple[float, ...] = ()


class SeveralScores(Ability):
    """It has a linear predictor for each class, so eta is (scores, draws, rows)."""

    def scores(self, classes: Sequence[Any]) -> Scores:
        return ONE_SCORE

    def observed(self, y: np.ndarray) -> np.ndarray:
        """The response as the distribution from `declare` takes it."""
        return y

    def curvature_parts(self, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """The diagonal of `curvature`, and u if the rest is that of -uuᵀ. Both are like eta."""
        raise NotImplementedError


class QuickTotal(Ability):
    """It can sum its log density faster than it can give each row's."""

    def total(
        self, y: np.ndarray, eta: np.ndarray, given: Given, weights: np.ndarray | None
    ) -> np.ndarray:
        """(draws,), up to a constant. It may overwrite `eta`."""
        return weighted_sum(self.family.log_density(y, eta, given), weights)


class Subsampled(Ability):
    """Its log density is so near a quadratic that a sampler need read only a few rows."""

    # The largest |third derivative| of `log_density` in eta, for one trial.
    third_derivative_bound: float | None = None


class DeclaresMean(Ability):
    """PyMC lacks its mean, or would draw it with needless arrows."""

    def declare_mean(self, eta: Any, given: Given) -> Any:
        """`mean` as a graph."""
        return None


class ExponentialDispersion(Ability):
    """Its variance is a dispersion times a function of the mean, as in a classical GLM."""

    def residual_unit(self, constants: Given) -> float:
        """The dispersion's root. By convention, Pearson and deviance residuals keep it."""
        return 1.0


class Absorbs(Ability):
    """`diagnose` may advise it."""

    absorbs: frozenset[str] = frozenset()  # of "tails", "skew", "overdispersion" and "zeros"
