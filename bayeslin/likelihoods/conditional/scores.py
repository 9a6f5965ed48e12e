"""How a model's linear predictors relate to its reported coefficients."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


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

    def squeezed(self, by_score: np.ndarray) -> np.ndarray:
        """Drop the leading axis for a family with one linear predictor."""
        return by_score if self.several else by_score[0]


ONE_SCORE = Scores(np.ones((1, 1)), np.ones((1, 1)), [""])
