"""Independent normal effects that share one sd: a ridge penalty whose strength is learnt."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from bayeslin.prior_book import PriorBook
from bayeslin.terms.priors.base import ScaledNormal, log_slope

_LEAST_VARIANCE = 1e-140  # keeps the precisions, and their slopes, finite at an sd of zero


class Penalty(ScaledNormal):
    def __init__(
        self, name: str, size: int, unit: float, prefix: str, book: PriorBook, width: float
    ) -> None:
        super().__init__([name], np.array([unit]), prefix, book, width)
        self.size = size

    def effect_sds(self, sds: Any) -> Any:
        return sds * np.ones(self.size)

    def slope(self, free: np.ndarray, in_root: np.ndarray) -> np.ndarray:
        if self.pair_names:
            return super().slope(free, in_root)
        sd = self.sds(free)
        return log_slope(self._sd_densities[0], sd) + 1 + sd * in_root.sum(axis=1, keepdims=True)


class Penalties(ScaledNormal):
    """Several penalties on the same effects, each with its own sd. Their precisions add."""

    def __init__(
        self,
        names: Sequence[str],
        roughness: np.ndarray,
        unit: float,
        prefix: str,
        book: PriorBook,
        width: float,
    ) -> None:
        """`roughness` is (penalties, effects): each effect's precision at an sd of 1."""
        super().__init__(names, np.full(len(names), unit), prefix, book, width)
        self.roughness = roughness

    def effect_sds(self, sds: Any) -> Any:
        return ((1 / (sds**2 + _LEAST_VARIANCE)) @ self.roughness) ** -0.5
