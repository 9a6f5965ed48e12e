"""How far each row's response lies from what a fit expects of it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import ndtri, ndtri_exp, xlogy

from bayeslin.analysis.censoring import log_ranks
from bayeslin.data.design import ENTRY, Design, within_strata
from bayeslin.decision import Decision
from bayeslin.errors import Unsupported
from bayeslin.families.abilities import ExponentialDispersion, Separable
from bayeslin.fit import Fit
from bayeslin.posterior import Params
from bayeslin.prediction import classes, numbers
from bayeslin.prediction.blocks import by_blocks
from bayeslin.regression.censoring import log_survival
from bayeslin.regression.record import Regression
from bayeslin.streams import stream

KINDS = "response", "pearson", "deviance", "quantile", "martingale"
_CELLS = 16  # for each row of a block
_FAR = 30.0  # on the scale of a link, where a probability is 0 or 1 to 13 digits
_LEAST_GAIN = 1e-13  # in a log density
_MOST_STEPS = 400
_NOT_TIMES = "martingale residuals are for times to an event that are exact or right-censored"


def residuals(fit: Fit, kind: str, rows: Design, index: pd.Index) -> pd.Series | pd.DataFrame:
    """Each is that of one observation, whatever its row's frequency."""
    fit.model.require_likelihood()
    if fit.is_classifier:
        values = _of_classes(replace(fit, decision=Decision()), kind, rows)
    elif fit.model.encoding.recipe.conditional:
        values = _within_strata(fit, kind, within_strata(rows))
    else:
        values = _of_numbers(fit, kind, rows)
    if values.ndim == 2:
        return pd.DataFrame(values, index, fit.model.encoding.classes)
    return pd.Series(values, index, name=kind)


def _of_classes(fit: Fit, kind: str, rows: Design) -> np.ndarray:
    if kind == "martingale":
        raise Unsupported(_NOT_TIMES)
    logs = classes.log_proba(fit, rows)
    proba, places = np.exp(logs), np.arange(logs.shape[1]) - rows.response[:, None]
    own, is_binary = logs[places == 0], logs.shape[1] == 2
    before, after = (proba * (places < 0)).sum(axis=1), (proba * (places > 0)).sum(axis=1)
    differences = np.where(places == 0, (before + after)[:, None], -proba)
    if kind == "response":
        return differences[:, 1] if is_binary else differences
    if kind == "pearson":
        with np.errstate(divide="ignore", invalid="ignore"):
            scaled = differences / np.sqrt(proba.prod(axis=1)[:, None] if is_binary else proba)
        scaled[differences == 0] = 0
        return scaled[:, 1] if is_binary else scaled
    is_ordered = is_binary or fit.model.encoding.recipe.response == "ordered"
    if kind == "deviance":
        return np.sqrt(-2 * own.clip(max=0)) * np.where(is_ordered & (before < after), -1, 1)
    if not is_ordered:
        raise Unsupported("classes with no order have no quantiles; use kind='deviance'")
    share = stream([fit.posterior.seed, 5]).random(len(rows))
    below, above = before + share * np.exp(own), after + (1 - share) * np.exp(own)
    return np.where(below < above, ndtri(below), -ndtri(above))


def _within_strata(fit: Fit, kind: str, rows: Design) -> np.ndarray:
    """The slope of a conditional likelihood is each row's events less those expected of it."""
    if kind in ("pearson", "quantile"):
        raise Unsupported(
            "a conditional likelihood gives no single row a variance or a distribution; use "
            "kind='martingale' or 'deviance'"
        )
    family, (eta, given) = fit.regression.family, fit.regression.arguments(fit.point, rows)
    excess = family.slope(rows.response, eta, given)[0]
    if kind != "deviance":
        return excess
    events = 1.0 * (family.escape(rows.response, given) > 0)
    return np.sign(excess) * np.sqrt((-2 * (excess + xlogy(events, events - excess))).clip(0))


def _of_numbers(fit: Fit, kind: str, rows: Design) -> np.ndarray:
    model, point = fit.regression, fit.point

    def each_block(work: Callable[[Design], np.ndarray]) -> np.ndarray:
        return by_blocks(lambda span: work(rows[span])[0], len(rows), _CELLS)

    unit = ExponentialDispersion.of(model.family).residual_unit(model.constants.given(point))
    if kind != "response" and not unit:
        raise Unsupported("the fit leaves no noise to measure them by; use kind='response'")
    if kind == "quantile":
        above, below = (log_ranks(fit, point, rows, above=side)[0] for side in (True, False))
        return np.where(below < above, ndtri_exp(below), -ndtri_exp(above))
    if kind == "martingale":
        if not model.is_time_to_event or np.isfinite(rows.bounds[1][rows.censored]).any():
            raise Unsupported(_NOT_TIMES)
        return ~rows.censored - each_block(lambda some: _cumulative_hazard(model, point, some))
    if kind == "deviance":
        return unit * each_block(lambda some: _deviance(model, point, some))
    differences = np.where(rows.censored, np.nan, rows.response - numbers.estimate(fit, rows))
    if kind == "response":
        return differences / rows.trials
    variance = each_block(lambda some: model.variance(point, some))
    if not np.isfinite(variance).all():
        raise Unsupported("the fitted distribution has no finite variance; use kind='quantile'")
    return unit * differences / np.sqrt(variance)


def _cumulative_hazard(model: Regression, point: Params, rows: Design) -> np.ndarray:
    """(1, rows), over the time that each was at risk."""
    times = np.column_stack([rows.bounds[0], rows.extras.get(ENTRY, np.full(len(rows), -np.inf))])
    return np.diff(log_survival(model, point, rows, times))[..., 0]


def _deviance(model: Regression, point: Params, rows: Design) -> np.ndarray:
    """(1, rows). The saturated model gives each row its best eta, and best chance of a zero."""
    family, y, (eta, given) = model.family, rows.response, model.arguments(point, rows)
    freed = {}
    for each in family.parameters(1.0):
        if (escape := Separable.of(family).escape_in(each.name, y, given)) is not None:
            limits = each.constrain(_FAR * np.nan_to_num(escape)[None])
            freed[each.name] = np.where(abs(escape) == 1, limits, given[each.name])
    best, height = _peaks(
        lambda at: family.log_density(y, at, {**given, **freed}), eta, model.main.scale.unit
    )
    signs = np.sign(y - family.mean(eta, given) if freed else best - eta)
    return signs * np.sqrt(2 * (height - family.log_density(y, eta, given)).clip(0))


def _peaks(
    density: Callable[[np.ndarray], np.ndarray], start: np.ndarray, unit: float
) -> tuple[np.ndarray, np.ndarray]:
    """Where each cell's density is highest, or levels off, and its value there.

    A step doubles while it gains, and otherwise turns back at half its length.
    """
    best, height, step = start, density(start), np.full(start.shape, unit)
    was_level = False
    with np.errstate(all="ignore"):
        for _ in range(_MOST_STEPS):
            there = density(best + step)
            gains = np.isfinite(there) & (there > height + _LEAST_GAIN)
            is_level = bool((abs(there - height) <= _LEAST_GAIN).all())
            if is_level and was_level:
                break
            best, height = np.where(gains, best + step, best), np.where(gains, there, height)
            step, was_level = step * np.where(gains, 2, -0.5), is_level
    return best, height
