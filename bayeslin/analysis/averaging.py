"""Predictions averaged over rows, within each draw."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from bayeslin import limits
from bayeslin.analysis.coreset import CoresetSearch
from bayeslin.analysis.counterfactual import Population
from bayeslin.analysis.derived import (
    Linearised,
    Sampled,
    conditional_draws,
    linearise,
    moved_along,
    with_absorbed_error,
)
from bayeslin.analysis.predictive_check import probabilities, some_draws
from bayeslin.analysis.scenarios import ByRow, Scenario, average
from bayeslin.analysis.survey_error import with_sampling
from bayeslin.data.design import Design, NoRows
from bayeslin.errors import Unsupported, require_choice, warn
from bayeslin.families.base import ClassFamily
from bayeslin.fit import Fit, effect_names
from bayeslin.posterior import Params, count_draws
from bayeslin.prediction.groups import averaged_params, has_heavy_tail
from bayeslin.prediction.horizons import Horizon, SmoothCurve
from bayeslin.prediction.links import link_classes, link_draws
from bayeslin.prediction.step_curves import NOISE, StepCurve
from bayeslin.prediction.survival import warn_if_means_extrapolate
from bayeslin.regression.mixed import effect_means

_EXACT_WORK = 2**24  # predictions; with more, a posterior is averaged over a coreset
_MOST_CELLS, _LEAST_DRAWS = 200_000_000, 400  # draws × rows, where no coreset is found
_TYPICAL_NODES = 10  # of the quadrature that averages over groups
_NOTABLE_GAP = 0.5  # sds

# From averages, (draws, scenarios, outputs, subsets), to the quantities asked for, (draws, ...).
type Report = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Outcome:
    """What is predicted for each row."""

    fit: Fit
    # The name and labels of the outputs, if there are several.
    axis: dict[str, Any]
    link: bool = False
    known_groups_only: bool = False  # groups that training never saw get an effect of zero
    curve: StepCurve | SmoothCurve | None = None  # of survival, which takes the mean's place

    @classmethod
    def of(cls, fit: Fit, scale: str, population: Population, horizon: Horizon | None) -> Outcome:
        require_choice("scale", scale, ("formula", "link"))
        if not fit.model.probabilistic:
            raise Unsupported(f"{fit.model.title} gives no probabilities")
        if horizon is not None:
            curve, posterior = horizon.curve(fit), fit.posterior
            if isinstance(curve, StepCurve) and not posterior.is_point:
                fit = replace(fit, posterior=replace(posterior, draws=curve.with_noise(fit.params)))
            return cls(fit, {"time": horizon.times} if horizon.is_list else {}, curve=curve)
        warn_if_means_extrapolate(fit, scale)
        classes = fit.model.encoding.classes
        if scale == "link":
            classes = link_classes(fit, population[:1].setting({}))
        elif classes is not None and len(classes) == 2:
            classes = None
        return cls(fit, {} if classes is None else {"class": classes}, scale == "link")

    @property
    def size(self) -> int:
        return max(map(len, self.axis.values()), default=1)

    @property
    def is_linear(self) -> bool:
        return self.link or (self.fit.regression.mean_is_linear and self.curve is None)

    def predict(self, params: Params, rows: Design) -> np.ndarray:
        """(draws, outputs, rows). Of two classes, only the second's probability."""
        fit, first = self.fit, int(not self.axis)
        if self.known_groups_only:
            rows = self._without_new_groups(rows)
        if self.curve is not None:
            return self.curve(params, rows)
        if self.link:
            return np.atleast_3d(link_draws(fit.model, params, rows)).mT
        if not fit.is_classifier:
            return fit.regression.mean(params, rows)[:, None]
        if fit.model.generative:
            return probabilities(fit.model, params, rows).mT[:, first:]
        family = fit.regression.family
        assert isinstance(family, ClassFamily)
        proba = fit.regression.expected(params, rows, partial(family.proba, first=first))
        return proba.swapaxes(0, 1)

    def _without_new_groups(self, rows: Design) -> Design:
        blocks = []
        for schema, block in zip(self.fit.model.encoding.blocks, rows.blocks, strict=True):
            if schema.kind == "group" and block.codes is not None:
                known = block.codes < len(schema.levels)
                block = replace(
                    block, values=block.values * known[:, None], codes=block.codes * known
                )
            blocks.append(block)
        return replace(rows, blocks=tuple(blocks))


@dataclass(frozen=True)
class Averages:
    """Of each scenario, within each subset of the rows."""

    outcome: Outcome
    scenarios: Sequence[Scenario]
    population: Population  # subset after subset
    sizes: Sequence[int]  # of the subsets

    @cached_property
    def subsets(self) -> list[np.ndarray]:
        return np.split(np.arange(len(self.population)), np.cumsum(self.sizes)[:-1])

    @property
    def work(self) -> int:
        """The predictions that one draw takes."""
        each = self.outcome.size if self.outcome.curve is None else self.outcome.curve.cost
        count = len(self.population) * len(self.scenarios) * each
        integrates = "average" in self.population.factors.values() and not self.outcome.is_linear
        return count * (_TYPICAL_NODES if integrates else 1)

    def __call__(self, params: Params) -> np.ndarray:
        """(draws, scenarios, outputs, subsets)"""
        count = len(self.scenarios) * self.outcome.size * len(self.sizes)
        limits.require_memory(
            4 * count_draws(params) * count,
            f"Keeping the draws of {count:,} averages",
            "Ask for fewer levels or columns at a time.",
        )
        weights = self.population.weights
        found = [
            np.dstack([average(by_row, params, rows, weights) for rows in self.subsets])
            for by_row in self._evaluators(self.population)
        ]
        return np.stack(found, axis=1)

    def _evaluators(self, population: Population) -> Iterator[ByRow]:
        """One at a time, since each holds a design of all the rows."""
        return (each.evaluator(population, self.outcome.predict) for each in self.scenarios)

    def derive(self, report: Report, watch: Report | None = None) -> Sampled | Linearised:
        """A coreset must reproduce the quantities of `watch`, by default those reported."""
        found = self._given_the_rows(report, watch)
        if not self.outcome.fit.has_spread:
            return found
        if self.population.sampled is not None:
            found = self._with_sampling(found, report)
        if isinstance(found, Linearised) and isinstance(curve := self.outcome.curve, StepCurve):
            return moved_along(found, lambda at: report(self(at)), NOISE, curve.noise_directions())
        return found

    def _with_sampling(self, found: Sampled | Linearised, report: Report) -> Sampled | Linearised:
        fit, population = self.outcome.fit, self.population
        limits.require_memory(
            3 * self.work, "The sampling error of these averages", "Ask for fewer levels at a time."
        )
        values = [each(fit.point, slice(None))[0] for each in self._evaluators(population)]
        return with_sampling(fit, found, report, np.array(values), population, self.subsets)

    def _given_the_rows(self, report: Report, watch: Report | None) -> Sampled | Linearised:
        fit = self.outcome.fit

        def quantities(averages: Averages, params: Params) -> np.ndarray:
            return report(averages(params)).reshape(count_draws(params), -1)

        if not fit.posterior.is_point:
            few = self
            if self.work * fit.posterior.size > _EXACT_WORK:
                few = self._on_coreset(watch or report)
            is_mean = not (self.outcome.link or self.outcome.curve)
            heavy = is_mean and has_heavy_tail(fit, self.population[:1].setting({}))
            return Sampled(quantities(few, some_draws(fit, few.affordable_draws)), heavy)
        if fit.model.encoding.absorbed:
            asked, count = partial(quantities, self), np.clip(_MOST_CELLS // self.work, 200, 2000)
            return with_absorbed_error(linearise(fit, asked), asked, int(count))
        steps = self.outcome.curve if isinstance(self.outcome.curve, StepCurve) else None
        own = set(effect_names(fit.model)) - self._unused
        used = set(effect_names(fit.model)) if steps else own  # Cox's baseline moves with them all
        if not used and "new" not in self.population.factors.values():
            return linearise(fit, partial(quantities, self))
        # The variance through the estimates, plus that of the effects given the estimates.
        if steps and (spread := fit.step_baseline.spread):  # it stands in for the lost rows
            estimate = quantities(self, averaged_params(fit, self.population[:1].setting({})))
            still = np.zeros((count_draws(fit.posterior.deviations or spread), estimate.shape[1]))
            return Linearised(fit, estimate.mean(axis=0), still).widened(quantities(self, spread))
        known = replace(self, outcome=replace(self.outcome, known_groups_only=True))
        found = linearise(fit, partial(quantities, known), bool(used))
        if found.deviations is None:
            return found
        count = int(np.clip(_EXACT_WORK // (self.work + fit.model.draw_size), 200, 2000))
        if self.population.new_groups and not self.outcome.is_linear:  # they do not average out
            some = some_draws(fit, count)
            return Sampled(quantities(self, steps.with_noise(some) if steps else some))
        draws = quantities(self, conditional_draws(fit, count))
        found, averaged = found.widened(draws), draws.mean(axis=0)
        if steps:  # whose baseline is an average over the effects already
            return found
        if used and not isinstance(fit.rows, NoRows):
            # The draws are normal around the modes, and the effects' true law is skewed.
            means = effect_means(fit.regression, fit.point, fit.rows)
            averaged += quantities(known, means)[0] - found.estimate
        _warn_if_modes_mislead(found, averaged)
        return found

    @property
    def _unused(self) -> set[str]:
        if "own" in self.population.factors.values():
            return set()
        is_series = self.outcome.fit.model.encoding.series
        return {"group_effects"} if is_series else {"group_effects", "noise_effects"}

    @property
    def affordable_draws(self) -> int:
        return max(_MOST_CELLS // len(self.population), _LEAST_DRAWS)

    def _on_coreset(self, watch: Report) -> Averages:
        fit, weights = self.outcome.fit, []
        # A column that every scenario sets has no part in how the rows differ.
        used = sum(
            each.size for name, each in fit.point.items() if name not in {NOISE, *self._unused}
        )
        parameters = max(used - len(self.scenarios), 0)
        most = min(self.affordable_draws, fit.posterior.size) // 2
        for rows in self.subsets:
            part = self.population[rows[0] : rows[-1] + 1]
            search = CoresetSearch(partial(self._evaluators, part), part.weights, watch)
            weights.append(search.weights_within(partial(some_draws, fit), parameters, most))
        joined = np.concatenate(weights)
        population = replace(self.population, weights=joined)[joined > 0]
        return replace(self, population=population, sizes=[len(w[w > 0]) for w in weights])


def _warn_if_modes_mislead(found: Linearised, averaged: np.ndarray) -> None:
    gaps = np.abs(averaged - found.estimate)
    # Rounding gives a gap even to a quantity that has no uncertainty.
    real = (gaps > 1e-9 * (1 + np.abs(found.estimate))) & (found.sd > 0)
    if (gap := np.max(gaps[real] / found.sd[real], initial=0)) > _NOTABLE_GAP:
        warn(
            "Use method='sample'. This point estimate predicts at the modes of its groups' or "
            "smooths' effects. Averaging over their uncertainty would move a result by about "
            f"{gap:.1f} of its sds."
        )
