"""Estimates with known standard errors, as in a meta-analysis: the variance is se² + sigma²."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bayeslin.data.encoding import Encoding
from bayeslin.data.moments import Statistics
from bayeslin.data.schema import BlockSchema
from bayeslin.families.abilities import LearnsFromRows
from bayeslin.families.base import Family, Given
from bayeslin.families.derivatives import Derivatives
from bayeslin.families.gaussian import Gaussian, NormalNoise
from bayeslin.families.parameters import Parameter

_NO_HETEROGENEITY = (
    "The rows differ no more than their standard errors explain, so the other estimates are "
    "those of a common-effect model. With few rows that does not show that the true sigma is "
    "zero. Use method='sample'."
)


def term_of_rows(encoding: Encoding, count: float) -> BlockSchema | None:
    """A group term that gives each row an intercept of its own."""
    own = (each for each in encoding.groups if each.parameter is None)
    return next((t for t in own if "Intercept" in t.effects and len(t.levels) >= count), None)


class KnownErrors(NormalNoise, LearnsFromRows):
    """Its class has no `link`, and so is not registered: `se=` chooses it."""

    title = "Linear regression with known standard errors"
    extras = ("se",)

    typical_se: float | None = None  # until the rows have been seen
    has_sigma = True

    def __init__(self, classes: int = 0) -> None:
        super().__init__(classes)
        vars(self).update(name=Gaussian.name, link=Gaussian.link)

    def summarise(self, y: np.ndarray, weights: np.ndarray, given: Given) -> Statistics:
        return {"log_se": np.asarray(weights @ np.log(given["se"]))}

    def suited_to(self, encoding: Encoding, statistics: Statistics) -> Family:
        if self.typical_se is not None:  # a refit to some of the rows is of the same model
            return self
        suited, count = KnownErrors(), float(statistics["count"])
        suited.typical_se = float(np.exp(statistics["log_se"] / max(count, 1e-300)))
        suited.has_sigma = term_of_rows(encoding, count) is None
        return suited

    @property
    def typical_extras(self) -> Mapping[str, float]:
        return {"se": self.typical_se or 1.0}

    def parameters(self, scale: float) -> Sequence[Parameter]:
        (sigma,) = super().parameters(scale)
        return [replace(sigma, can_vanish=True, edge_meaning=_NO_HETEROGENEITY)] * self.has_sigma

    def weak_units(self, mean: float, sd: float) -> tuple[float, float]:
        # A few estimates can lie close together by chance, and must not make the priors tight.
        return mean, float(np.hypot(sd, self.typical_se or 0))

    def invalid(self, y: np.ndarray, given: Given) -> tuple[np.ndarray, str]:
        return given["se"] <= 0, "a standard error above 0 beside it. Correct or drop that row"

    def _scale(self, given: Given) -> Any:
        """From arrays or from graphs."""
        return (given["se"] ** 2 + given["sigma"] ** 2) ** 0.5 if self.has_sigma else given["se"]

    def _with_sigma(
        self, in_eta: Derivatives, residual: np.ndarray, given: Given, is_density: bool
    ) -> Derivatives:
        in_sd = in_eta.with_scale(residual, is_density)
        share = (given["sigma"] / self._scale(given)) ** 2  # the slope of log sd in log sigma

        def curvatures() -> list[np.ndarray]:
            _, crossed, own = in_sd.curvatures()
            return [share * crossed, share * (share * own - 2 * (1 - share) * in_sd.slopes[1])]

        return in_eta.extended(share * in_sd.slopes[1], curvatures)
