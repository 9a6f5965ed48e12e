"""Which of a predictor's slopes have the weak prior, and its numbers as the fit keeps them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy

from bayeslin.errors import PriorError
from bayeslin.prior_book import PriorBook
from bayeslin.priors import Prior
from bayeslin.terms.priors.independent import LocationScalePrior
from bayeslin.terms.weak_prior import WeakRule

# In `prior_`, it says that the slopes have the correlations that the weak prior gives them.
BY_DESIGN = Prior("Design")
_NUMBERS = "mean", "root", "centre"


def named_numbers(coef: str, *numbers: np.ndarray) -> dict[str, np.ndarray]:
    """The slopes' mean, the root of their covariance, and the columns' centre, as settled."""
    return {f"{name} of {coef}": each for name, each in zip(_NUMBERS, numbers, strict=True)}


@dataclass(frozen=True)
class JointSlopes:
    """Slopes that are `mixing` times independent normals with the same sds."""

    mean: np.ndarray
    root: np.ndarray  # of the covariance; lower triangular

    @cached_property
    def sds(self) -> np.ndarray:
        return np.linalg.norm(self.root, axis=1)

    @cached_property
    def mixing(self) -> np.ndarray:
        return self.root / self.sds

    @cached_property
    def unmixing(self) -> np.ndarray:
        return scipy.linalg.solve_triangular(self.mixing, np.eye(len(self.mean)), lower=True)

    @property
    def independent_priors(self) -> list[Prior]:
        pairs = zip((self.unmixing @ self.mean).tolist(), self.sds.tolist(), strict=True)
        return [Prior("Normal", mu=mean, sigma=sd) for mean, sd in pairs]


class WeakSlopes:
    def __init__(
        self,
        rule: WeakRule,
        applies: np.ndarray,
        among: np.ndarray | slice,
        coef: str,
        prefix: str,
        book: PriorBook,
    ) -> None:
        """It `applies` to some of the slopes, which are `among` the rule's columns."""
        self.rule, self.applies, self.coef, self.key = rule, applies, coef, f"{prefix}cor(coef)"
        self.is_named = len(applies) > 1 and bool(book.key_among([self.key]))
        if self.is_named and book.given[self.key] != BY_DESIGN:
            raise PriorError(f"The prior for {self.key!r} can only be {BY_DESIGN!r}.")
        self.is_used = self.is_named or bool(applies.any())
        self.names = [f"{name} of {coef}" for name in _NUMBERS]
        self.means = self._root = self.centre = np.zeros(len(applies))
        if self.is_used:
            if self.names[0] not in book.settled:
                book.settled |= self.numbers(rule)
            self.means, self._root, self.centre = (book.settled[n][among] for n in self.names)
        self.sds = self._root if self._root.ndim == 1 else np.linalg.norm(self._root, axis=1)

    def numbers(self, rule: WeakRule) -> dict[str, np.ndarray]:
        return named_numbers(self.coef, *rule.mean_and_root(), rule.moments.mean[:-1])

    def joint(self, priors: Sequence[Prior]) -> JointSlopes | None:
        """Given each slope's own prior. Beside any of the user's, the others are independent."""
        if self._root.shape != (len(priors),) * 2 or len(priors) < 2:
            return None
        if not self.is_named:
            return JointSlopes(self.means, self._root) if self.applies.all() else None
        given = LocationScalePrior.of(priors)
        if given is None or not (given.is_normal and given.precision.all()):
            raise PriorError(f"{self.key!r} needs a normal prior on every slope.")
        return JointSlopes(given.mu, self._root * (given.precision**-0.5 / self.sds)[:, None])
