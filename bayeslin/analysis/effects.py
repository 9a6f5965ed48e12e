"""Average effects and adjusted means: over the rows first, within each draw."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations, product
from math import prod
from typing import Any

import numpy as np
import pandas as pd

from bayeslin import limits
from bayeslin.analysis import naming, scenarios
from bayeslin.analysis.answer import Answer
from bayeslin.analysis.averaging import Averages, Outcome
from bayeslin.analysis.counterfactual import Population
from bayeslin.analysis.derived import Linearised
from bayeslin.analysis.scenarios import SetColumns, Slope
from bayeslin.data.schema import Encoded
from bayeslin.errors import LimitError, OptionError, listing, require_choice
from bayeslin.fit import Fit
from bayeslin.prediction.groups import factors_asked_about, grouping_columns
from bayeslin.prediction.horizons import Horizon
from bayeslin.prediction.requests import Request

_FAR_FROM_ZERO = 5  # standard errors, beyond which no draw of a mean would change its sign


def effects(
    fit: Fit,
    name: str,
    kind: str,
    by: Any,
    data: Any,
    between: Any,
    pairwise: bool,
    groups: str | None,
    request: Request,
    at_time: Any = None,
    up_to: Any = None,
) -> Answer:
    """`groups` is as the user gave it, and replaces the request's."""
    require_choice("kind", kind, ("difference", "ratio"))
    horizon = Horizon.asked(fit, at_time, up_to, request.scale)
    if fit.model.encoding.recipe.conditional and horizon is None:
        request = replace(request, scale="link")  # a row has no mean
    if kind == "ratio" and request.scale == "link":
        raise OptionError(
            "kind='ratio' has no meaning on the link scale. Exponentiate the difference, which "
            "gives an odds ratio under the logit link."
        )
    scenarios.require_predictor(fit.model.encoding, name)
    request, within = replace(request, groups="average" if groups is None else groups), _names(by)
    whole = Population.of(fit, data, None, request.groups, request.leniency)
    seen = whole.column(name) if data is None else scenarios.seen_values(fit, whole, name)
    values, pairs = _comparisons(fit, name, seen, between, pairwise)
    if groups is None:
        whole = _keeping_own(whole, [name], within)
    outcome = Outcome.of(fit, request.scale, whole, horizon)
    population, sizes, subsets = _subsets(whole, within)
    for value in values if between is not None else ():
        row = Encoded(whole[:1].setting({name: value}), pd.Index(["between="]), np.ones(1, bool))
        fit.extent.warn_if_far(fit.model.encoding, row)
    ratio = kind == "ratio"
    if pairs:
        labels = [f"{name}: {values[to]} vs {values[start]}" for start, to in pairs]
        averages = Averages(outcome, [SetColumns({name: v}) for v in values], population, sizes)
        starts, ends = np.array(pairs).T
    else:
        labels, slope = [name], Slope.of(name, ratio, seen)
        slope.require_smooth(population)
        averages = Averages(outcome, [slope.with_longest_steps(population)], population, sizes)

    def report(found: np.ndarray) -> np.ndarray:
        if not pairs:
            slopes, means = found[:, :, : outcome.size], found[:, :, outcome.size :]
            return slopes / _positive(fit, means) if ratio else slopes
        found = np.log(_positive(fit, found)) if ratio else found
        return found[:, ends] - found[:, starts]

    if ratio and not fit.is_classifier:
        _require_mean_away_from_zero(averages, continuous=not pairs)
    index = _crossed({"effect": labels} | outcome.axis, subsets)
    quantity = naming.effect(fit, request.scale, ratio, None if pairs else name, horizon)
    rows = naming.rows(whole, data is not None, within)
    request = replace(request, groups=whole.groups)
    return Answer(
        fit, averages.derive(report), index, request, quantity, rows, ratio, horizon=horizon
    )


def means(
    fit: Fit,
    by: Any,
    data: Any,
    weights: Any,
    groups: str | None,
    request: Request,
    at_time: Any = None,
    up_to: Any = None,
) -> Answer:
    """`groups` is as the user gave it, and replaces the request's."""
    horizon = Horizon.asked(fit, at_time, up_to, request.scale)
    names, usual = _names(by), "average" if data is None else "own"
    request = replace(request, groups=usual if groups is None else groups)
    population = Population.of(fit, data, weights, request.groups, request.leniency)
    if groups is None and data is None:
        population = _keeping_own(population, names, [])
    outcome = Outcome.of(fit, request.scale, population, horizon)
    levels = [_values_to_set(fit, population, name) for name in names]
    if (count := prod(map(len, levels))) > limits.FACTOR_LEVELS:
        raise LimitError(
            f"by= gives {count:,} combinations, and the limit is {limits.FACTOR_LEVELS:,}. "
            "Use fewer columns."
        )
    settings = [SetColumns(dict(zip(names, values, strict=True))) for values in product(*levels)]
    averages = Averages(outcome, settings, population, [len(population)])
    # Differences between the means are derived from their draws, and can be far more precise.
    found = averages.derive(
        lambda each: each, lambda each: np.hstack([each, np.diff(each, axis=1)])
    )
    axes = [*zip(names, levels, strict=True), *outcome.axis.items()]
    titles, labels = zip(*axes or [("mean", [fit.model.encoding.response])], strict=True)
    index = pd.MultiIndex.from_product(labels, names=titles)
    request = replace(request, groups=population.groups)
    rows = naming.rows(population, data is not None, [])
    support = "unit" if fit.is_classifier else "positive" if fit.model.link == "log" else None
    support = None if outcome.link else "unit" if horizon else support
    quantity = naming.mean(fit, request.scale, horizon)
    return Answer(fit, found, index, request, quantity, rows, support=support, horizon=horizon)


def _keeping_own(population: Population, changed: list[str], within: list[str]) -> Population:
    """With their own effects for the grouping factors that the question is about."""
    factors = grouping_columns(population.encoding)
    own = factors_asked_about(population.encoding, [*changed, *within])
    if any(set(factors[label]) & set(within) for label in own):
        # All the rows of one class are in one school, so the school is asked about too.
        subsets = population.table.groupby([population.column(n) for n in within], observed=True)
        for label, columns in factors.items():
            if set(columns) <= set(population.table):
                own |= {label} if (subsets[list(columns)].nunique() <= 1).all(axis=None) else set()
    if not own:
        return population
    groups = "own" if own == factors.keys() else population.groups
    leniency = replace(population.leniency, ungrouped=False)
    population = replace(population, groups=groups, own=frozenset(own), leniency=leniency)
    names = population.encoding.grouping
    return population[np.all([population.column(name).notna() for name in names], axis=0)]


def _names(by: Any) -> list[str]:
    names = [] if by is None else list(by) if pd.api.types.is_list_like(by) else [by]
    if isinstance(by, dict) or not all(map(np.isscalar, names)) or len(set(names)) < len(names):
        raise OptionError(f"by={by!r:.80} is not valid. Name a column, or list different ones.")
    return names


def _subsets(population: Population, by: list[str]) -> tuple[Population, list[int], pd.DataFrame]:
    """The rows in order of their values of `by`, and each combination's size and values."""
    if not by:
        return population, [len(population)], pd.DataFrame(index=[0])
    columns = pd.DataFrame({name: population.column(name).array for name in by})
    for name, count in columns.nunique().items():
        if count > limits.EFFECT_GROUPS:
            raise OptionError(
                f"by={name!r} has {count:,} values, and the limit is {limits.EFFECT_GROUPS}. "
                "Bin it into a new column, and pass the rows as data=."
            )
    codes = columns.groupby(by, observed=True).ngroup().dropna().astype(int)
    if codes.empty:
        raise OptionError(f"Every row has a missing value in by={listing(by)}.")
    order, sizes = codes.sort_values(kind="stable").index.to_numpy(), np.bincount(codes)
    return population[order], sizes.tolist(), columns.iloc[order[sizes.cumsum() - 1]]


def _crossed(axes: dict[str, Any], subsets: pd.DataFrame) -> pd.MultiIndex:
    """Every combination of the axes' labels with every subset, which varies fastest."""
    own = pd.MultiIndex.from_product(list(axes.values())).repeat(len(subsets))
    arrays = [own.get_level_values(at) for at in range(own.nlevels)]
    arrays += [subsets[name].tolist() * (len(own) // len(subsets)) for name in subsets]
    return pd.MultiIndex.from_arrays(arrays, names=[*axes, *subsets])


def _comparisons(
    fit: Fit, name: str, seen: pd.Series, between: Any, pairwise: bool
) -> tuple[Sequence[Any], list[tuple[int, int]]]:
    """The values to set, and the positions of each (from, to). A slope has neither."""
    encoding = fit.model.encoding
    if between is not None:
        if pairwise:
            raise OptionError("between= names one pair and pairwise=True all of them. Use one.")
        return scenarios.read_between(encoding, name, between), [(0, 1)]
    if (levels := scenarios.levels_of(encoding, name, seen)) is None:
        if pairwise:
            raise OptionError(f"{name!r} is continuous, so it has no pairs. Use between=(a, b).")
        return (), []
    if len(levels) < 2:
        raise OptionError(f"The column {name!r} has one level only, so it has no effect to show.")
    if pairwise:
        count = len(levels) * (len(levels) - 1) // 2
        limits.require_memory(
            4 * count * max(fit.posterior.size, 2 * len(fit.model.labels)),
            f"Comparing {count:,} pairs of levels",
            "Choose pairs with between=(a, b).",
        )
        return levels, list(combinations(range(len(levels)), 2))
    start = levels.index(encoding.reference(name)) if encoding.variables[name].levels else 0
    return levels, [(start, to) for to in range(len(levels)) if to != start]


def _values_to_set(fit: Fit, population: Population, name: str) -> Sequence[Any]:
    encoding = fit.model.encoding
    scenarios.require_predictor(encoding, name, " To average over some rows, pass them as data=.")
    seen = scenarios.seen_values(fit, population, name)
    if (levels := scenarios.levels_of(encoding, name, seen)) is not None:
        return levels
    values = population.column(name).dropna().unique()
    if len(values) > limits.EFFECT_GROUPS:
        raise OptionError(
            f"by={name!r} has {len(values):,} values, and the limit is {limits.EFFECT_GROUPS}. "
            "Round it or set it in the rows, and pass them as data=."
        )
    return sorted(values.tolist())


def _positive(fit: Fit, means: np.ndarray) -> np.ndarray:
    if not (means > 0).all():
        raise OptionError(
            f"kind='ratio' needs a positive mean response, and that of "
            f"{fit.model.encoding.response!r} can be zero or below. Use kind='difference'."
        )
    return means


def _require_mean_away_from_zero(averages: Averages, continuous: bool) -> None:
    """Catch what the signs of the averages under the posterior's own draws would not."""
    fit = averages.outcome.fit
    if continuous:
        averages = replace(averages, scenarios=[SetColumns({})])
        rows = averages.population.setting({})
        each = averages.outcome.predict(fit.point, rows)[0, 0] * averages.population.weights
        # Where positive and negative means largely cancel, a change per unit is no multiple.
        _positive(fit, np.array([2 * each[s].sum() - abs(each[s]).sum() for s in averages.subsets]))
    if fit.posterior.is_point and fit.has_spread:
        found = averages.derive(lambda each: each)
        if isinstance(found, Linearised) and (found.estimate < _FAR_FROM_ZERO * found.sd).any():
            # Whether the mean can really cross zero depends on the link.
            _positive(fit, averages(fit.spread))
