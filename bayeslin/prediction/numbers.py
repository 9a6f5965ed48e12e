"""Predictions of a numeric response."""

from __future__ import annotations

import numpy as np

from bayeslin.data.design import Design
from bayeslin.fit import Fit
from bayeslin.posterior import count_draws
from bayeslin.prediction.blocks import by_blocks, classical_ends, equal_tails
from bayeslin.prediction.groups import averaged_params, has_heavy_tail, spread_by_row
from bayeslin.streams import stream


def estimate(fit: Fit, rows: Design) -> np.ndarray:
    """(rows,)"""
    model = fit.regression
    params = fit.point if model.mean_is_linear else averaged_params(fit, rows)
    cells = count_draws(params) + rows.X.shape[1] // 64
    centre = np.median if has_heavy_tail(fit, rows) else np.mean
    return by_blocks(lambda span: centre(model.mean(params, rows[span]), 0), len(rows), cells)


def interval(fit: Fit, rows: Design, prob: float, kind: str) -> np.ndarray:
    """(rows, 2)"""
    if (classical := classical_ends(fit, rows, prob, kind)) is not None:
        return classical
    model, (params, rows_at) = fit.regression, spread_by_row(fit, rows)

    def ends(span: slice) -> np.ndarray:
        if kind == "mean":
            return equal_tails(model.mean(params, rows_at(span)), prob)
        return equal_tails(model.predictive_sample(params, rows_at(span), fit.posterior.seed), prob)

    return by_blocks(ends, len(rows), count_draws(params))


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
    model, (params, rows_at) = fit.regression, spread_by_row(fit, rows)

    def of_block(span: slice) -> np.ndarray:
        block = rows_at(span)
        noise = model.variance(params, block).mean(axis=0)
        return np.column_stack([noise, model.mean(params, block).var(axis=0)])

    return by_blocks(of_block, len(rows), count_draws(params))
