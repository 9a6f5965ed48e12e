"""A regression: a family, and a predictor for each of its parameters that has one."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import ndtri

from bayeslin.data.design import Design, Rows
from bayeslin.data.moments import Statistics
from bayeslin.declare import declaration, presentation
from bayeslin.families.base import ClassFamily, Given
from bayeslin.families.censored import Censored
from bayeslin.families.parameters import NOISE, Constants
from bayeslin.families.response import Response
from bayeslin.model import (
    Model,
    PredictsClasses,
    PredictsNumbers,
    PredictsSurvival,
    Settled,
    WaldInference,
)
from bayeslin.posterior import Params, count_draws
from bayeslin.priors import Prior
from bayeslin.protocols import Shortcuts
from bayeslin.regression import (
    censoring,
    classical,
    firth,
    group_average,
    identification,
    variances,
    wide,
)
from bayeslin.regression.default_prior import why_shrink
from bayeslin.regression.least_squares import LeastSquares
from bayeslin.regression.predictor import read_predictors
from bayeslin.regression.separation import refuse_separation
from bayeslin.regression.shortcuts import shortcuts_of
from bayeslin.regression.shrinkage.ridge import Ridge, ridge_of
from bayeslin.regression.specification import RegressionSpecification
from bayeslin.streams import stream
from bayeslin.terms.effects import Effects
from bayeslin.terms.fixed import Fixed
from bayeslin.terms.prior_book import PriorBook
from bayeslin.terms.shared_scale import SharedScale

_RATIO_NAMES = {"logit": "Odds ratio", "log": "Ratio of means", "cloglog": "Hazard ratio"}


class Regression(Model, PredictsNumbers, PredictsClasses, PredictsSurvival, WaldInference):
    specification: RegressionSpecification

    def __init__(
        self,
        specification: RegressionSpecification,
        statistics: Statistics,
        *,
        unshrunk: bool = False,
    ) -> None:
        super().__init__(specification, statistics)
        self.family = family = specification.family
        self.title = family.title
        by_link = _RATIO_NAMES.get(getattr(family, "link", "logit"), self.ratio_name)
        self.ratio_name = family._ratio_name or by_link
        self.count, self.mean_is_linear = float(statistics["count"]), family._is_normal

        self._book = book = PriorBook(self.prior, specification.settled)
        self.predictors, predicted, constant = read_predictors(
            specification, statistics, book, unshrunk
        )
        self.fixed = [predictor.fixed for predictor in self.predictors]
        self.main = self.fixed[0]
        self.noise_scale = self.main.scale.unit * specification.noise_unit(statistics)  # of sigma
        self.response = Response(family, self.main.scores, predicted)
        self.constants = Constants(constant, specification.classes, book)
        self.effects = Effects([term for each in self.predictors for term in each.terms])
        if not unshrunk:
            book.refuse_unknown_keys()
        self.shared = [fixed.shared for fixed in self.fixed if fixed.shared]
        self._parts: list[Fixed | Constants | SharedScale | Effects]
        self._parts = [*self.fixed, self.constants, *self.shared, self.effects]

        # Normal noise of one unknown sd, under which the coefficients can be integrated out.
        self.is_normal = family._is_normal and not predicted
        self.least_squares = (
            LeastSquares(self) if self.is_normal and not self.effects.terms else None
        )
        self.sufficient = self.least_squares is not None and not self.main.is_wide
        self.is_firth = self.prior == "jeffreys" and not family._is_normal

    @cached_property
    def shortcuts(self) -> Shortcuts:
        return shortcuts_of(self)

    @cached_property
    def ridge(self) -> Ridge | None:
        return ridge_of(self)

    @cached_property
    def unshrunk(self) -> Regression:
        """The same model, less the slopes that share a learnt scale."""
        return Regression(self.specification, self.statistics, unshrunk=True)

    @property
    def settled(self) -> Settled:
        return self._book.settled

    @property
    def why_shrink(self) -> str | None:
        return why_shrink(self.encoding, self.statistics, self.main.scores.count)

    # The definition

    def declare(self, rows: Design | None) -> Any:
        return declaration.declare(self, rows)

    present = presentation.present
    presented_draws = presentation.presented_draws

    @cached_property
    def dims(self) -> Mapping[str, tuple[str, ...]]:
        return {name: dims for part in self._parts for name, dims in part.dims.items()}

    @cached_property
    def coords(self) -> Mapping[str, Sequence[Any]]:
        by_class = dict.fromkeys(self.main.scores.dims, self.specification.classes)
        return {dim: each for part in self._parts for dim, each in part.coords.items()} | by_class

    @cached_property
    def priors(self) -> Mapping[str, Prior]:
        if self.is_firth:
            return {self.main.coef: Prior("Jeffreys")}
        return {label: prior for part in self._parts for label, prior in part.priors.items()}

    @property
    def hierarchical(self) -> bool:
        return bool(self.effects.terms) or super().hierarchical

    def log_prior(self, params: Params, rows: Rows) -> np.ndarray:
        if self.is_firth:
            return firth.log_prior(self, params, rows)
        total = self.effects.log_prior(params) + self.constants.log_prior(self.centred_own(params))
        total = total + sum(shared.log_prior(params) for shared in self.shared)
        return total + sum(fixed.log_prior(params) for fixed in self.fixed)

    def centred_own(self, params: Params) -> dict[str, np.ndarray]:
        """The family's constants as their priors see them, each (draws, size)."""
        shift = self.main.shift(self.main.coefficients(params))
        return self.constants.shifted(self.constants.given(params), -shift.T)

    def log_likelihood(self, params: Params, rows: Design) -> np.ndarray:
        self.specification.require_valid(rows)
        return self.family.log_density(rows.response, *self.arguments(params, rows))

    def check(self, method: str) -> None:
        identification.check(self, method)
        if self.least_squares is not None:
            self.least_squares.check(method)

    def check_rows(self, rows: Rows) -> None:
        if self.main.is_wide and self.main.flat.any():
            wide.check_flat_columns(self, rows.in_memory())
        if self.effects.terms:
            variances.check(self, rows.in_memory())

    @property
    def has_flat_directions(self) -> bool:
        flat = any(fixed.flat.any() for fixed in self.fixed)
        return flat and not (self.family._is_normal or self.is_firth)

    def refuse_if_unbounded(self, rows: Rows) -> None:
        refuse_separation(self, rows)

    # Reading a fit

    @cached_property
    def labels(self) -> Sequence[str]:
        return [label for part in self._parts for label in part.labels]

    @cached_property
    def supports(self) -> np.ndarray:
        """For each label: "coefficient", "real", "positive", "unit" or "correlation"."""
        return np.array([each for part in self._parts for each in part.supports], dtype=str)

    @property
    def outcome_counts(self) -> Mapping[str, float]:
        return censoring.outcome_counts(self)

    @property
    def coefficient_rows(self) -> np.ndarray:
        return self.supports == "coefficient"

    def tabulate(self, params: Params) -> np.ndarray:
        return np.hstack([part.tabulate(params) for part in self._parts])

    def attributes(self, point: Params) -> Mapping[str, Any]:
        found = {
            name: value for each in self.fixed for name, value in each.attributes(point).items()
        }
        if self.family.response == "class":
            found["coef_"] = np.atleast_2d(found["coef_"])
            found["intercept_"] = np.atleast_1d(found["intercept_"])
        return found | {f"{name}_": point[name][0] for name in self.constants.dims}

    @property
    def residual_dof(self) -> float:
        return np.inf if self.least_squares is None else self.least_squares.residual_dof

    point_intervals = classical.point_intervals
    normal_draws = classical.normal_draws
    has_classical_interval = classical.has_classical_interval
    classical_interval = classical.classical_interval

    # Prediction

    def eta(self, params: Params, rows: Design) -> np.ndarray:
        """(channels, draws, rows): every predictor's scores."""
        parts = [predictor.apply(params, rows, self.effects) for predictor in self.predictors]
        if rows.offset is not None:
            parts[0] += rows.offset
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def arguments(self, params: Params, rows: Design) -> tuple[np.ndarray, Given]:
        """The linear predictor and the parameters, as the family's methods take them."""
        return self.response.arguments(rows, self.eta(params, rows), self.constants.given(params))

    def linear_predictor(self, params: Params, rows: Design) -> np.ndarray:
        """(draws, rows), after a leading axis of scores if there are several."""
        return self.arguments(params, rows)[0]

    def log_scores(self, params: Params, rows: Design) -> np.ndarray:
        assert isinstance(self.family, ClassFamily)
        return group_average.log_expected(self, params, rows, self.family.log_proba)

    def average_log_scores(self, params: Params, rows: Design) -> np.ndarray:
        assert isinstance(self.family, ClassFamily)
        proba = group_average.expected(self, params, rows, self.family.average_proba)
        return np.log(proba) if (proba > 1e-290).all() else super().average_log_scores(params, rows)

    def mean(self, params: Params, rows: Design) -> np.ndarray:
        if self.mean_is_linear:  # so group effects average to zero
            return self.family.mean(*self.arguments(params, rows))
        return group_average.expected(self, params, rows, self.family.mean)

    def variance(self, params: Params, rows: Design) -> np.ndarray:
        return group_average.variance(self, params, rows)

    def simulate(self, params: Params, rows: Design, rng: np.random.Generator) -> np.ndarray:
        return group_average.simulate(self, params, rows, rng)

    @property
    def has_survival_curve(self) -> bool:
        return self.family._is_lifetime or isinstance(self.family, Censored)

    @property
    def is_time_to_event(self) -> bool:
        return self.family._is_lifetime or self.encoding.response.startswith("Surv(")

    @property
    def has_proportional_hazards(self) -> bool:
        return self.family._has_proportional_hazards and not self.response.predicted

    intervals = censoring.intervals
    log_survival = censoring.log_survival

    def predictive_sample(self, params: Params, rows: Design, seed: int) -> np.ndarray:
        if self.least_squares is None:
            return super().predictive_sample(params, rows, seed)
        # Evenly spread noise, so that quantiles carry almost no Monte Carlo error from it.
        count, (eta, given) = count_draws(params), self.arguments(params, rows)
        noise = ndtri((stream(seed).permutation(count) + 0.5) / count)
        return eta + noise[:, None] * given[NOISE]
