"""The perceptron, as a Gibbs posterior over planes and as the classical rule.

Its loss is the summed distance of misclassified rows to the plane, in standardised features.
exp(-loss / temperature) is a pseudo-likelihood: it is no distribution over the labels.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import add
from typing import Any

import numpy as np

from bayeslin.data.design import Design, Rows
from bayeslin.data.moments import Moments, Statistics
from bayeslin.errors import DataError, OptionError, PriorError, listing
from bayeslin.model import Model, PredictsClasses, Specification, shown_names
from bayeslin.perceptron.rule import pocket_planes, with_unit_length
from bayeslin.posterior import Params, Point
from bayeslin.prior_book import slope_keys
from bayeslin.priors import (
    FLAT,
    WEAK_WIDTH,
    Prior,
    check_scalar_prior,
    given_priors,
    is_hierarchical,
    log_density_function,
)

_OFFSET = "standardised offset"
# Only the direction of the weights matters. This power of their length keeps that length near
# 1, away from the origin, where every direction meets in a funnel.
LENGTH_POWER = 16


@dataclass(frozen=True)
class PlaneSpecification(Specification):
    temperature: float
    sampled: bool

    def __post_init__(self) -> None:
        encoding, temperature = self.encoding, self.temperature
        if not (isinstance(temperature, int | float | np.number) and 0 < temperature < np.inf):
            raise OptionError(f"temperature={temperature!r} is not valid. Use a positive number.")
        classes = [] if encoding.classes is None else encoding.classes.tolist()
        if len(classes) != 2:
            raise DataError(
                f"Only binary classification is supported. The response {encoding.response!r} has "
                f"the classes {listing(classes)}; use LogisticRegression for more than two."
            )
        if encoding.blocks or encoding.extras or encoding.has_offset or not encoding.columns:
            raise OptionError(
                "The perceptron needs predictors, and takes no offset or groups, smooths or "
                "further formulas."
            )

    def summarise(self, rows: Design) -> Statistics:
        return {
            "count": np.asarray(rows.frequencies.sum()),
            "class_counts": np.bincount(rows.response, rows.frequencies, 2),
            "moments": Moments.of(rows.X, rows.weights, joint=False),
        }

    def build(self, statistics: Statistics) -> GibbsPlane:
        return GibbsPlane(self, statistics)


class GibbsPlane(Model, PredictsClasses):
    title = "Perceptron"
    probabilistic = False
    # As for a `Term`. Its loss is a distance in standardised columns, which a coding changes.
    changes_with = frozenset({"coding"})

    def __init__(self, specification: PlaneSpecification, statistics: Statistics) -> None:
        super().__init__(specification, statistics)
        self.temperature, self.sampled = float(specification.temperature), specification.sampled
        self.names = shown_names(self.encoding.columns, ["Intercept", "coef"])
        offset = specification.settled.get(_OFFSET)
        self.offset_sd = offset.parameters["sigma"] if isinstance(offset, Prior) else WEAK_WIDTH

    @property
    def settled(self) -> dict[str, Prior]:
        return {_OFFSET: Prior("Normal", mu=0, sigma=self.offset_sd)}

    @property
    def dims(self) -> Mapping[str, tuple[str, ...]]:
        return {**({"intercept": ()} if self.encoding.intercept else {}), "coef": ("term",)}

    @property
    def coords(self) -> Mapping[str, Sequence[Any]]:
        return {"term": self.names}

    @cached_property
    def own_priors(self) -> dict[int, Prior]:
        """The user's priors by position among the labels. They multiply the standing prior."""
        reaching = slope_keys(self.encoding, self.names)
        first = ["Intercept"] * self.encoding.intercept
        given = given_priors(self.prior, [*first, *(key for keys in reaching for key in keys)])
        for key, prior in given.items():
            check_scalar_prior(key, prior)
            if is_hierarchical(prior):
                raise PriorError(
                    f"A plane has no scale, so the prior for {key!r} cannot learn one."
                )
        keys = [*first, *(next((k for k in keys if k in given), None) for keys in reaching)]
        return {at: given[k] for at, k in enumerate(keys) if k and k in given and given[k] != FLAT}

    @property
    def priors(self) -> Mapping[str, Prior]:
        if not self.sampled:
            return {}
        standing = {"standardised direction": Prior("UniformOnSphere")}
        if self.encoding.intercept:
            standing |= self.settled
        return standing | {self.labels[at]: prior for at, prior in self.own_priors.items()}

    def check(self, method: str) -> None:
        if method == "laplace":
            raise OptionError("The perceptron's loss has no curvature. Use method='sample'.")
        if method == "map" and self.own_priors:
            raise PriorError("The perceptron's rule takes no prior. Use method='sample'.")
        if self.prior == "jeffreys" or (method == "sample" and self.prior == "flat"):
            raise PriorError(
                f"prior={self.prior!r} is not defined for the perceptron, whose pseudo-likelihood "
                "ignores the weights' length and so needs a proper prior. Use prior='weak'."
            )

    @cached_property
    def centre(self) -> np.ndarray:
        return self.statistics["moments"].mean * self.encoding.intercept

    @cached_property
    def scale(self) -> np.ndarray:
        return self.statistics["moments"].scale

    def standard(self, X: np.ndarray) -> np.ndarray:
        return (X - self.centre) / self.scale

    def signed(self, rows: Design) -> np.ndarray:
        """Each standardised row, and a 1 for the offset, times its class's sign."""
        ones = np.ones((len(rows), int(self.encoding.intercept)))
        return np.hstack([self.standard(rows.X), ones]) * (2 * rows.response - 1)[:, None]

    def _in_own_units(self, planes: np.ndarray) -> np.ndarray:
        """Standardised planes as any intercept, and then the weights of the columns as given."""
        raw = planes[:, : len(self.names)] / self.scale
        return np.hstack([planes[:, len(self.names) :] - (raw @ self.centre)[:, None], raw])

    def reported(self, planes: np.ndarray) -> Params:
        return with_unit_length(self._in_own_units(planes), int(self.encoding.intercept))

    @property
    def why_no_derivatives(self) -> str | None:
        return "the batched density has only the standing prior" if self.own_priors else None

    def closed_form(self, rows: Rows) -> Point:
        design = rows.in_memory()
        planes, history, convergence_warnings = pocket_planes(
            self.signed(design), design.frequencies
        )
        return Point(
            self.reported(planes[-1:]),
            history=history,
            path=None if planes[0].any() else self._in_own_units(planes),
            rule="pocket",
            convergence_warnings=convergence_warnings,
        )

    def mean_difference(self, rows: Rows) -> np.ndarray:
        """A standardised plane through the centre, which faces from one class to the other."""
        pull, width = rows.reduce(lambda b: b.frequencies @ self.signed(b), add), len(self.names)
        direction = pull[:width] if pull[:width].any() else np.ones(width)
        return np.r_[direction / np.linalg.norm(direction), np.zeros(len(pull) - width)]

    @property
    def hierarchical(self) -> bool:
        return True  # the weights' length is free, and the loss has no Hessian

    def rough_draws(self, rows: Rows) -> Params:
        start = self.mean_difference(rows)
        noise = np.random.default_rng(0).normal(0, 0.1, (400, len(start)))
        draws, width = start + noise / np.sqrt(len(start)), len(self.names)
        return {"weights": draws[:, :width], "offset": draws[:, -1]}

    @property
    def labels(self) -> Sequence[str]:
        return ["Intercept"] * self.encoding.intercept + self.names

    def tabulate(self, params: Params) -> np.ndarray:
        return np.column_stack([params[name] for name in self.dims])

    def attributes(self, point: Params) -> Mapping[str, Any]:
        return {"coef_": point["coef"], "intercept_": point.get("intercept", np.zeros(1))}

    @staticmethod
    def distances(params: Params, rows: Design) -> np.ndarray:
        """(draws, rows): signed, in the data's own units."""
        return params["coef"] @ rows.X.T + np.reshape(params.get("intercept", 0), (-1, 1))

    def _standard_length(self, params: Params) -> np.ndarray:
        return np.linalg.norm(params["coef"] * self.scale, axis=1)

    def log_prior(self, params: Params, rows: Rows) -> np.ndarray:
        """Of the standardised direction and offset."""
        offset = self.distances(params, Design(self.centre[None]))[:, 0]
        total = -0.5 * (offset / self._standard_length(params) / self.offset_sd) ** 2
        for position, prior in self.own_priors.items():
            total += log_density_function(prior)(self.tabulate(params)[:, position])
        return total

    def log_likelihood(self, params: Params, rows: Design) -> np.ndarray:
        margins = (2 * rows.response - 1) * self.distances(params, rows)
        return np.minimum(margins, 0) / (self._standard_length(params)[:, None] * self.temperature)

    def log_scores(self, params: Params, rows: Design) -> np.ndarray:
        vote = self.distances(params, rows) > 0
        return np.where(np.stack([~vote, vote], axis=-1), 0.0, -np.inf)
