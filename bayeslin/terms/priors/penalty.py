"""Independent normal effects that share one sd: a ridge penalty whose strength is learnt."""

from __future__ import annotations

from typing import Any

import numpy as np

from bayeslin.prior_book import PriorBook
from bayeslin.terms.priors.base import ScaledNormal


class Penalty(ScaledNormal):
    def __init__(
        self, name: str, size: int, unit: float, prefix: str, book: PriorBook, width: float
    ) -> None:
        super().__init__([name], np.array([unit]), prefix, book, width)
        self.size = size

    def effect_sds(self, sds: Any) -> Any:
        return sds * np.ones(self.size)
