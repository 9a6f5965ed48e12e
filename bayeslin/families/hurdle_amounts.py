"""Amounts with exact zeros, such as costs: 0 with probability `zero`, and otherwise positive.

The gamma's MLE is that of glmmTMB's `ziGamma`. The lognormal's is that of a linear model of the
logs, with one `sigma`; glmmTMB's `lognormal` instead holds the amounts' own sd constant.
`bl.compare` takes the two together, but refuses a family that gives a zero a density.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bayeslin.families.abilities import inequalities_of
from bayeslin.families.base import Given
from bayeslin.families.derivatives import Derivatives, pairs
from bayeslin.families.gamma import Gamma
from bayeslin.families.lifetimes import LogNormal
from bayeslin.families.parameters import Parameter
from bayeslin.families.point_masses import ZERO, PointMasses
from bayeslin.families.zeros import CHANCE_OF_ZERO


class HurdleAmounts(PointMasses):
    atoms = (0.0,)
    ratio_name = "Ratio in the positive part"
    why_rows_are_ignored = "only the positive amounts inform a hurdle's main formula"

    @property
    def title(self) -> str:
        return f"Hurdle {self.between.name} regression ({self.link} link)"

    def parameters(self, scale: float) -> Sequence[Parameter]:
        no_zeros = (
            f"No amount is 0, so this is a {self.between.name} model, whose estimates hold. Use "
            f"family={self.between.name!r}."
        )
        return [*self.between.parameters(scale), replace(CHANCE_OF_ZERO, edge_meaning=no_zeros)]

    def _log_shares(self, eta: Any, given: Given, xp: Any = np) -> tuple[Any, Any, Any]:
        with np.errstate(divide="ignore"):
            return xp.log(given["zero"]), xp.log1p(-given["zero"]), -np.inf

    def _share_derivatives(
        self, place: Any, eta: np.ndarray, given: Given, names: list[str]
    ) -> Derivatives:
        zero, count = given["zero"], 1 + len(names)
        slopes, curvatures = [0] * count, [0] * len(pairs(count))
        if "zero" in names:  # which comes last
            slopes[-1], curvatures[-1] = (place == ZERO) - zero, zero * (1 - zero)
        return Derivatives(slopes, lambda: curvatures)

    def invalid(self, y: np.ndarray, given: Given) -> tuple[np.ndarray, str]:
        return y < 0, "amounts of 0 or more"

    def inequalities(self, y: np.ndarray, given: Given) -> tuple[np.ndarray, np.ndarray]:
        return inequalities_of(np.where(y == 0, np.nan, 0.0))

    def escape_in(self, name: str, y: np.ndarray, given: Given) -> np.ndarray | None:
        return np.where(y == 0, 1.0, -1.0) if name == "zero" else None


class HurdleGamma(HurdleAmounts):
    name, link, between = "hurdle-gamma", "log", Gamma()

    def _declare_mean_between(self, eta: Any, given: Given) -> Any:
        return eta.exp()


class HurdleLogNormal(HurdleAmounts):
    name, link, between = "hurdle-lognormal", "log", LogNormal()

    def _declare_mean_between(self, eta: Any, given: Given) -> Any:
        return (eta + given["sigma"] ** 2 / 2).exp()
