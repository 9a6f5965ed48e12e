"""Coefficients whose prior has an argument that is itself a prior, and that they all share."""

from __future__ import annotations

from typing import Any

from bayeslin.declare import declaring
from bayeslin.priors import Prior
from bayeslin.terms.priors.base import ColumnPrior, Units


class LearntScale(ColumnPrior):
    @staticmethod
    def takes(prior: Prior) -> bool:
        nested = any(isinstance(value, Prior) for value in prior.parameters.values())
        return nested and prior.distribution != "Horseshoe"

    def declare(self, name: str, dims: tuple[str, ...], units: Units, **where: Any) -> Any:
        return declaring.variable(name, self.priors[0], dims=dims or None, **where)
