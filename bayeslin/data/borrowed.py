"""Training rows that share their cells with the user's matrix."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import astuple, dataclass

import numpy as np

from bayeslin.data.design import Design
from bayeslin.data.moments import Moments, Statistics, merge_statistics
from bayeslin.data.quantiles import Quantiles
from bayeslin.data.repeats import Repeats
from bayeslin.errors import Unsupported

_Summary = Moments | Quantiles | Repeats


@dataclass(frozen=True)
class BorrowedRows:
    """Copying would cost more than the fit did, so each use checks that they still give the fit."""

    design: Design
    summarise: Callable[[Design], Statistics]
    statistics: Statistics

    def reduce[T](self, statistic: Callable[[Design], T], merge: Callable[[T, T], T]) -> T:
        return self.in_memory().reduce(statistic, merge)

    def in_memory(self) -> Design:
        now = self.design.reduce(self.summarise, merge_statistics)
        if not all(
            name in now and _same(now[name], then) for name, then in self.statistics.items()
        ):
            raise Unsupported("it needs the training rows, and X has since been changed in place")
        return self.design


def _same(now: object, then: object) -> bool:
    if isinstance(now, _Summary) and isinstance(then, _Summary):
        return all(map(_same, astuple(now), astuple(then)))
    return np.allclose(np.asarray(now), np.asarray(then), rtol=1e-12, atol=0)
