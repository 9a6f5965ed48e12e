"""Predictions of the linear predictor. Where there are several, they run along a last axis."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from bayeslin.data.design import Design
from bayeslin.errors import OptionError
from bayeslin.fit import Fit
from bayeslin.model import Model
from bayeslin.posterior import Params, count_draws
from bayeslin.prediction.blocks import by_blocks, equal_tails
from bayeslin.prediction.groups import spread_by_row, uses_effects
from bayeslin.regression.classical import link_interval
from bayeslin.regression.record import Regression


def link_draws(model: Model, params: Params, rows: Design) -> np.ndarray:
    """(draws, rows), or (draws, rows, scores)."""
    if not isinstance(model, Regression):
        raise OptionError(
            f"scale='link' needs a regression, and {model.title} has no link. Use "
            "decision_function for its scores."
        )
    eta = model.linear_predictor(params, rows)
    return eta if eta.ndim == 2 else np.moveaxis(eta, 0, -1)


def link_classes(fit: Fit, rows: Design) -> np.ndarray | None:
    """The class that each linear predictor is for, if there are several."""
    shape, classes = link_draws(fit.model, fit.point, rows[:1]).shape, fit.model.encoding.classes
    return None if classes is None or len(shape) == 2 else classes[-shape[2] :]


def _over_draws(
    fit: Fit, params: Params | None, rows: Design, work: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """Without `params`, over draws that carry each row's own uncertainty."""
    used, rows_at = spread_by_row(fit, rows) if params is None else (params, rows.__getitem__)
    classes = fit.model.encoding.classes
    cells = count_draws(used) * (1 if classes is None else len(classes))
    return by_blocks(
        lambda span: work(link_draws(fit.model, used, rows_at(span))), len(rows), cells
    )


def estimate(fit: Fit, rows: Design) -> np.ndarray:
    return _over_draws(fit, fit.point, rows, lambda eta: eta[0])


def interval(fit: Fit, rows: Design, prob: float, kind: str) -> np.ndarray:
    """(rows, ..., 2). The link scale has no noise, so each kind gives the mean's."""
    model, posterior, deviations = fit.model, fit.posterior, fit.posterior.deviations
    if not (deviations and isinstance(model, Regression)) or uses_effects(model.encoding, rows):
        return _over_draws(fit, None, rows, lambda eta: equal_tails(eta, prob))
    cells = (count_draws(deviations) + 1) * model.main.scores.count
    return by_blocks(lambda at: link_interval(model, posterior, rows[at], prob).T, len(rows), cells)


def draws(fit: Fit, rows: Design, kind: str, seed: int) -> np.ndarray:
    """(rows, draws, ...)"""
    return _over_draws(fit, fit.params, rows, lambda eta: eta.swapaxes(0, 1))


def uncertainty(fit: Fit, rows: Design) -> np.ndarray:
    """(rows, ..., 2): the aleatoric variance, which is zero, and the epistemic one."""
    variance = _over_draws(fit, None, rows, lambda eta: eta.var(axis=0))
    return np.stack([np.zeros_like(variance), variance], axis=-1)
