"""The regularised horseshoe of Piironen and Vehtari (2017), on standardised predictors."""

from __future__ import annotations

from typing import Any

import numpy as np

from bayeslin.declare import declaring
from bayeslin.errors import PriorError
from bayeslin.priors import Prior, horseshoe_arguments
from bayeslin.terms.priors.base import ColumnPrior, Units


class Horseshoe(ColumnPrior):
    changes_with = frozenset({"shift", "coding"})

    @staticmethod
    def takes(prior: Prior) -> bool:
        return prior.distribution == "Horseshoe"

    @classmethod
    def check(cls, key: str, prior: Prior, count: int) -> None:
        if horseshoe_arguments(prior)["expected_nonzero"] >= count:
            raise PriorError(
                f"The horseshoe under {key!r} covers {count} coefficients, so expected_nonzero "
                "must be smaller than that."
            )

    def declare(self, name: str, dims: tuple[str, ...], units: Units, **where: Any) -> Any:
        import pymc as pm

        given = horseshoe_arguments(self.priors[0])
        odds = given["expected_nonzero"] / (len(self.positions) - given["expected_nonzero"])
        guess = declaring.data(f"{name}_global_guess", odds / np.sqrt(units.rows)) * units.noise
        overall = guess * pm.HalfCauchy(f"{name}_global", beta=1)
        local = pm.HalfCauchy(f"{name}_local", beta=1, dims=dims)
        slab = declaring.data(f"{name}_slab_scale", given["slab_scale"] * units.eta) ** 2
        slab *= pm.InverseGamma(f"{name}_slab", given["slab_df"] / 2, given["slab_df"] / 2)
        width = (1 / (overall * local) ** 2 + 1 / slab) ** -0.5
        columns = declaring.data(f"{name}_column_sd", units.columns[self.positions])
        information = declaring.data(f"{name}_rows", units.rows) / units.noise**2
        return declaring.scaled_normal(name, width / columns, information * columns**2, dims)
