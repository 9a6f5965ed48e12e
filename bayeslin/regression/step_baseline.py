"""Cox's baseline hazard, which steps up at each event time, in a form that needs no rows.

Its log is linear in the coefficients and effects near their estimates. So it is kept as its value
there, its slopes, and the variance that it would have if those were known (Tsiatis, 1981).
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bayeslin.data.design import STRATA, Design
from bayeslin.families.cox import Cox
from bayeslin.families.risk_sets import Risk
from bayeslin.limits import require_memory
from bayeslin.posterior import Params, count_draws, take_draws
from bayeslin.regression.record import Regression

_EXACT_CELLS = 2**22  # rows × parameters; with more, slopes are interpolated between knots
_KNOTS = 32  # in each stratum
AVERAGED_DRAWS, _AVERAGED_CELLS = 400, 2**20  # at most; the cells are rows × draws


@dataclass(frozen=True)
class StepBaseline:
    """Each stratum's steps follow each other. Its first is at minus infinity, and has no hazard."""

    strata: np.ndarray
    times: np.ndarray
    cumulative: np.ndarray  # the hazard so far, in units of exp(the stratum's level)
    variance: np.ndarray  # of that
    levels: np.ndarray  # by stratum
    ends: np.ndarray  # by stratum, the last time at which a row was at risk
    centre: np.ndarray  # the `moving` parameters at which all this holds
    knots: np.ndarray  # the steps that have slopes
    slopes: np.ndarray  # (knots, parameters): how fast the log of the cumulative hazard falls
    unfinished: np.ndarray  # the share of the rows that it expects to outlast the `horizon`
    # Of a point estimate with effects: some of its `Fit.spread`, which takes rows to make.
    spread: Params | None = None

    @property
    def horizon(self) -> float:
        """The last time that every stratum was followed to."""
        return float(self.ends.min())

    @cached_property
    def _clock(self) -> tuple[np.ndarray, np.ndarray]:
        """The distinct times, and a rising key for each step."""
        clock, ticks = np.unique(self.times, return_inverse=True)
        return clock, self.strata * len(clock) + ticks

    def steps_at(self, strata: np.ndarray, times: np.ndarray) -> np.ndarray:
        """(strata, times): the last step up to each time."""
        clock, keys = self._clock
        wanted = strata[:, None] * len(clock) + np.searchsorted(clock, times, "right") - 1
        return np.searchsorted(keys, wanted, "right") - 1

    def logs(self, steps: np.ndarray) -> np.ndarray:
        """Of the cumulative hazard at the centre, where eta is 0."""
        with np.errstate(divide="ignore"):
            return np.log(self.cumulative[steps]) + self.levels[self.strata[steps]]

    def relative_variance(self, steps: np.ndarray) -> np.ndarray:
        return self.variance[steps] / np.maximum(self.cumulative[steps] ** 2, 1e-300)

    def shifts(self, moves: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """(moves, *steps.shape): what moving from the centre adds to `logs`."""
        place = np.interp(steps.ravel(), self.knots, np.arange(len(self.knots)))
        below, beyond = place.astype(int), (place % 1)[:, None]
        above = np.minimum(below + 1, len(self.knots) - 1)
        slopes = (1 - beyond) * self.slopes[below] + beyond * self.slopes[above]
        return (moves @ -slopes.T).reshape(len(moves), *steps.shape)


def has_step_baseline(model: object) -> bool:
    return isinstance(model, Regression) and isinstance(model.family, Cox)


def _moving_names(model: Regression) -> list[str]:
    return [model.main.coef, *(name for name in model.dims if name.endswith("_effects"))]


def moving(model: Regression, params: Params) -> np.ndarray:
    """(draws, parameters): those that eta is linear in."""
    return np.hstack([params[name] for name in _moving_names(model)])


def estimate_baseline(
    model: Regression, rows: Design, point: Params, draws: Params | None
) -> StepBaseline:
    """With `draws`, its log is their average. Uncertain effects make a risk set's total hazard
    larger than their estimates alone would, which matters where groups are small."""
    assert isinstance(model.family, Cox)
    sets = model.family.risk_sets(rows.response, model.response.extras(rows))
    design, centre = _design(model, rows), moving(model, point)
    risk = sets.at(eta := model.linear_predictor(point, rows))
    logs = risk.log_increments[0]
    if draws is not None:
        total = count_draws(draws)
        count = min(max(_AVERAGED_CELLS // len(rows), 8), AVERAGED_DRAWS, total)
        some = moving(model, take_draws(draws, np.linspace(0, total - 1, count).astype(int)))
        logs = sets.at(eta + (some - some.mean(axis=0)) @ design.T).log_increments.mean(axis=0)

    of_rows = rows.extras[STRATA]
    ends, levels = np.full((2, of_rows.max() + 1), -np.inf)
    np.maximum.at(ends, of_rows, rows.response)
    np.maximum.at(levels, sets.strata, logs)
    levels, every = np.nan_to_num(levels, neginf=0), np.arange(len(ends))
    firsts = np.searchsorted(sets.strata, every)
    increments = np.exp(logs - levels[sets.strata])
    variances = increments**2 / risk.shapes[0]
    if model.encoding.recipe.weight_kind == "sampling":  # a heavy row is still one event
        variances *= np.bincount(sets.own, sets.weights[sets.event_rows] ** 2) / sets.events
    cumulative, variance = _running(np.column_stack([increments, variances]), sets.strata).T

    if design.shape[0] * design.shape[1] <= _EXACT_CELLS:
        knots = np.arange(len(logs))
        totals = _running((risk.slopes(design.T.toarray()) * increments).T, sets.strata)
    else:
        knots, totals = _at_knots(risk, design, increments, of_rows)
    found = StepBaseline(
        np.insert(sets.strata, firsts, every),
        np.insert(sets.times, firsts, -np.inf),
        np.insert(cumulative, firsts, 0),
        np.insert(variance, firsts, 0),
        levels,
        ends,
        centre[0],
        knots + sets.strata[knots] + 1,
        totals / cumulative[knots, None],
        np.zeros(()),
    )
    last = found.logs(found.steps_at(every, np.array([found.horizon])))[of_rows, 0]
    share = np.average(np.exp(-np.exp(np.minimum(eta[0] + last, 50))), weights=rows.frequencies)
    return replace(found, unfinished=np.asarray(share))


def _running(values: np.ndarray, strata: np.ndarray) -> np.ndarray:
    """Sums down each stratum's rows, which no other stratum's rounding reaches."""
    return pd.DataFrame(values).groupby(strata).cumsum().to_numpy() if values.size else values


def _design(model: Regression, rows: Design) -> Any:
    """Sparse, (rows, `moving` parameters)."""
    parts: dict[str, list[Any]] = {name: [] for name in _moving_names(model)}
    parts[model.main.coef].append(sparse.csr_array(rows.X))
    for term in model.effects.terms:
        block = term.block(rows)
        part = sparse.csr_array(block.values)
        if block.codes is not None:
            places = block.codes[:, None] * term.size + np.arange(term.size)
            cells = block.values.ravel(), places.ravel(), np.arange(len(rows) + 1) * term.size
            part = sparse.csr_array(cells, (len(rows), term.levels * term.size))
        parts[f"{term.stem}_effects"].append(part)
    return sparse.hstack([part for each in parts.values() for part in each], "csr")


def _at_knots(
    risk: Risk, design: Any, increments: np.ndarray, of_rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Some of the risk sets, and the slopes of the cumulative hazard up to each.

    They are closest at a stratum's ends, where few events or few rows make the slopes change most.
    """
    sets, strata = risk.sets, np.unique(risk.sets.strata)
    first, stop = (np.searchsorted(sets.strata, strata, side) for side in ("left", "right"))
    shares = (1 - np.cos(np.linspace(0, np.pi, _KNOTS))) / 2
    places = first + np.outer(shares, stop - 1 - first).round().astype(int)  # (knots, strata)
    knots = np.unique(places)
    require_memory(
        len(knots) * design.shape[1],
        f"The baselines of {len(strata):,} strata, with {design.shape[1]:,} effects,",
        "Use fewer strata or groups.",
    )
    totals = np.zeros((len(knots), design.shape[1]))
    for last in places:
        pulls = risk.pulls(increments * (np.arange(len(increments)) <= last.repeat(stop - first)))
        by_stratum = sparse.csr_array((pulls[0] * sets.weights, (of_rows, np.arange(len(of_rows)))))
        totals[np.searchsorted(knots, last)] = (by_stratum @ design)[strata].toarray()
    return knots, totals


def pooled(baselines: Sequence[StepBaseline]) -> StepBaseline | None:
    """By Rubin's rules. None if the imputations differ in the times of their events."""
    first, count = baselines[0], len(baselines)
    for each in baselines:
        if not all(np.array_equal(vars(each)[k], vars(first)[k]) for k in ("strata", "times")):
            return None

    def mean(name: str) -> np.ndarray:
        return np.mean([vars(each)[name] for each in baselines], axis=0)

    centre, levels, steps = mean("centre"), mean("levels"), np.arange(len(first.times))
    moved = [
        each.logs(steps) + each.shifts((centre - each.centre)[None], steps) for each in baselines
    ]
    hazards = np.exp(np.vstack(moved) - levels[first.strata])
    cumulative = hazards.mean(axis=0)
    within = np.mean([each.relative_variance(steps) for each in baselines], axis=0) * cumulative**2
    variance = within + (1 + 1 / count) * hazards.var(axis=0, ddof=1)
    averages = {name: mean(name) for name in ("centre", "levels", "slopes", "unfinished")}
    spreads = [each.spread for each in baselines if each.spread]
    mixed = {k: np.concatenate([each[k] for each in spreads])[::count] for k in first.spread or ()}
    return replace(
        first, cumulative=cumulative, variance=variance, spread=mixed or None, **averages
    )
