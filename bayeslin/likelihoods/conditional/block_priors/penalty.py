"""Independent normal effects that share one sd: a ridge penalty whose strength is learnt."""

from __future__ import annotations

from typing import Any

import numpy as np

from bayeslin.likelihoods import declaring
from bayeslin.likelihoods.conditional.block_priors.base import ScaledNormal
from bayeslin.likelihoods.conditional.prior_book import PriorBook


class Penalty(ScaledNormal):
    def __init__(
        self, name: str, size: int, unit: float, prefix: str, book: PriorBook, width: float
    ) -> None:
        super().__init__([name], np.array([unit]), prefix, book, width)
        self.size = size

    def root(self, free: np.ndarray) -> np.ndarray:
        return np.repeat(self.sds(free), self.size, axis=1)

    def declare(self, name: str, information: Any, shape: tuple[int, ...]) -> dict[str, Any]:
        (sd,) = self.declare_sds(name)
        standard = declaring.standard_normal(name, sd**2 * information, shape=shape)
        return {"sd": sd[None], "effects": sd * standard}
