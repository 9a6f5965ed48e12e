"""Predictions of a numeric response."""

from __future__ import annotations

from functools import partial

import numpy as np

from bayeslin.data.design import PRECISION, Design
from bayeslin.errors import warn
from bayeslin.families.base import Given, is_shipped
from bayeslin.families.censored import uncensored
from bayeslin.families.parameters import NOISE
from bayeslin.fit import Fit
from bayeslin.posterior import count_draws
from bayeslin.prediction import links
from bayeslin.prediction.blocks import by_blocks, classical_ends, equal_tails
from bayeslin.prediction.groups import (
    averaged_params,
    by_new_groups,
    each_alone,
    for_linear_mean,
    has_heavy_tail,
    spread_by_row,
)
from bayeslin.prediction.quadrature import average, completed
from bayeslin.prediction.quantiles import outcome_ends
from bayeslin.regression.group_average import is_averaged
from bayeslin.streams import stream


def estimate(fit: Fit, rows: Design) -> np.ndarray:
    """(rows,)"""
    model = fit.regression
    is_linear = model.link == "identity" and is_shipped(type(uncensored(model.family)))

    def by_draws(some: Design) -> np.ndarray:
        params = for_linear_mean(fit) if is_linear else averaged_params(fit, some)
        cells = count_draws(params) + some.X.shape[1] // 64
        centre = np.median if has_heavy_tail(fit, some) else np.mean
        return by_blocks(lambda span: centre(model.mean(params, some[span]), 0), len(some), cells)

    def log_of(eta: np.ndarray, given: Given) -> np.ndarray:
        return np.log(model.family.mean(eta, given))

    if is_linear:
        return by_draws(each_alone(model.encoding, rows))
    overflows = list[str]()
    with np.errstate(over="call", divide="ignore", call=lambda kind, _: overflows.append(kind)):
        means = by_new_groups(fit, rows, lambda some: average(fit, some, log_of, by_draws, np.exp))
    if overflows and (count := np.isinf(means).sum()):
        warn(
            "Use predict_interval, or scale='link'. The expected response overflows to infinity in "
            f"{count:,} of {len(means):,} rows, where the data hardly limit its size."
        )
    return means


def interval(fit: Fit, rows: Design, prob: float, kind: str) -> np.ndarray:
    """(rows, 2)"""
    if (classical := classical_ends(fit, rows, prob, kind)) is not None:
        return classical
    model = fit.regression

    def by_draws(some: Design) -> np.ndarray:
        params, rows_at = spread_by_row(fit, some)
        sample = partial(model.predictive_sample, seed=fit.posterior.seed)
        drawn = model.mean if kind == "mean" else sample
        ends = lambda span: equal_tails(drawn(params, rows_at(span)), prob)  # noqa: E731
        return by_blocks(ends, len(some), count_draws(params))

    if kind == "mean":
        return completed(
            links.interval_through_link(fit, rows, prob, model.family.mean), rows, by_draws
        )
    return completed(outcome_ends(fit, rows, prob), rows, by_draws)


def draws(fit: Fit, rows: Design, kind: str, seed: int) -> np.ndarray:
    """(rows, draws)"""
    model, params = fit.regression, fit.params

    def of_block(span: slice) -> np.ndarray:
        if kind == "mean":
            return model.mean(params, rows[span]).T
        return model.simulate(params, rows[span], stream([seed, 1, span.start])).T

    return by_blocks(of_block, len(rows), fit.posterior.size)


def uncertainty(fit: Fit, rows: Design) -> np.ndarray:
    """(rows, 2): the aleatoric and the epistemic variance."""
    model = fit.regression
    if model.is_normal and fit.axes is not None and not is_averaged(rows):
        noise = np.mean(fit.spread[NOISE] ** 2) / rows.extras.get(PRECISION, np.ones(len(rows)))
        return np.column_stack([noise, links.uncertainty(fit, rows)[:, 1]])
    params, rows_at = spread_by_row(fit, rows)

    def of_block(span: slice) -> np.ndarray:
        block = rows_at(span)
        noise = model.variance(params, block).mean(axis=0)
        return np.column_stack([noise, model.mean(params, block).var(axis=0)])

    return by_blocks(of_block, len(rows), count_draws(params))
