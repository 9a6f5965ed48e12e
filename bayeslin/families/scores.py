"""How a predictor's scores relate to the classes by which its coefficients are reported."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bayeslin.errors import PriorError
from bayeslin.priors import Prior

_SYMMETRIC = (
    "Flat",
    "Normal",
    "StudentT",
    "Cauchy",
    "Laplace",
    "Logistic",
    "Horseshoe",
    "Adaptive",
)


@dataclass(frozen=True)
class Scores:
    """Coefficients are reported by class, and computed and summarised by score."""

    to_classes: np.ndarray  # (classes, scores)
    from_classes: np.ndarray  # (scores, classes)
    names: Sequence[str]
    # Orthonormal columns that span the coefficients, if those must sum to zero over classes.
    basis: np.ndarray | None = None

    @property
    def count(self) -> int:
        return len(self.from_classes)

    @property
    def several(self) -> bool:
        return self.count > 1

    @property
    def are_separate(self) -> bool:
        """Whether each has a likelihood of its own, as one class against the rest does."""
        return self.several and self.basis is None

    @property
    def dims(self) -> tuple[str, ...]:
        return ("class",) if self.several else ()

    @property
    def prior_share(self) -> float:
        """Scales weak priors, so that a contrast of two classes gets the binary model's prior."""
        return 1.0 if self.basis is None else float(np.sqrt(0.5))

    @property
    def copies_to_classes(self) -> np.ndarray:
        """(classes, copies): a term's effects by class, from its independent copies."""
        return np.eye(self.count) if self.basis is None else self.basis

    @property
    def loadings(self) -> np.ndarray:
        """(scores, copies)"""
        return self.from_classes @ self.copies_to_classes

    def squeezed(self, by_score: np.ndarray) -> np.ndarray:
        """Drop the leading axis for a family with one linear predictor."""
        return by_score if self.several else by_score[0]

    def by_score(self, reported: np.ndarray) -> np.ndarray:
        """(scores, draws, ...) from draws as they are reported."""
        return np.tensordot(self.from_classes, reported, (1, 1)) if self.several else reported[None]

    def by_class(self, by_score: np.ndarray) -> np.ndarray:
        return by_score if self.basis is None else np.tensordot(self.to_classes, by_score, 1)

    def reported(self, by_score: np.ndarray) -> np.ndarray:
        """The inverse of `by_score`."""
        return self.by_class(by_score).swapaxes(0, 1) if self.several else by_score[0]

    def check_prior(self, key: str, prior: Prior) -> None:
        """Coefficients that sum to zero over classes can only have a prior centred on zero."""
        centre = prior.parameters.get("alpha" if prior.distribution == "Cauchy" else "mu", 0)
        if self.basis is not None and (prior.distribution not in _SYMMETRIC or centre != 0):
            raise PriorError(
                f"Softmax coefficients sum to zero over the classes, so the prior for {key!r} must "
                f"be symmetric about 0, which {prior} is not. Centre it, or use multiclass='ovr'."
            )


ONE_SCORE = Scores(np.ones((1, 1)), np.ones((1, 1)), [""])
