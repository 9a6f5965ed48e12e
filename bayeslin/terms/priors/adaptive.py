"""Normal slopes that share one sd, which the data set."""

from __future__ import annotations

from math import inf
from typing import Any

from bayeslin.declare import declaring
from bayeslin.errors import PriorError
from bayeslin.priors import ADAPTIVE, Prior
from bayeslin.terms.priors.base import ColumnPrior, Units


class Adaptive(ColumnPrior):
    changes_with = frozenset({"shift", "coding"})

    @staticmethod
    def takes(prior: Prior) -> bool:
        return prior.distribution == ADAPTIVE.distribution

    @classmethod
    def check(cls, key: str, prior: Prior, count: int) -> None:
        scale, *others = ({"scale": 1} | prior.parameters).values()
        if others or not (isinstance(scale, int | float) and 0 < scale < inf):
            raise PriorError(
                f"The adaptive prior under {key!r} takes no arguments but scale, a positive number "
                "that multiplies the shared sd. Give that sd a prior under 'sd(coef)'."
            )

    def declare(self, name: str, dims: tuple[str, ...], units: Units, **where: Any) -> Any:
        shared = units.shared
        assert shared is not None
        sd = declaring.variable(shared.name, shared.prior, positive=True)
        columns = declaring.data(f"{name}_column_unit", shared.units)
        squares = units.rows * units.columns[self.positions] ** 2
        information = declaring.data(f"{name}_squares", squares) / units.noise**2
        return declaring.scaled_normal(name, sd / columns, information, dims)
