"""Predictions of the linear predictor. Where there are several, they run along a last axis."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from bayeslin.data.design import Design
from bayeslin.errors import OptionError
from bayeslin.families.base import is_shipped
from bayeslin.families.censored import uncensored
from bayeslin.fit import Fit
from bayeslin.model import Model
from bayeslin.posterior import Params, count_draws
from bayeslin.prediction.blocks import by_blocks, equal_tails
from bayeslin.prediction.groups import for_linear_mean, spread_by_row, uses_effects
from bayeslin.prediction.quadrature import by_axes, completed, mean_needs_constants, sds_of
from bayeslin.prediction.quantiles import link_ends
from bayeslin.regression.axes import Axes
from bayeslin.regression.classical import link_interval
from bayeslin.regression.group_average import Quantity, is_averaged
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
    return _over_draws(fit, for_linear_mean(fit), rows, lambda eta: eta.mean(axis=0))


def drawn_interval(fit: Fit, rows: Design, prob: float) -> np.ndarray:
    """(rows, ..., 2): the equal tails of the draws."""
    return completed(
        link_ends(fit, rows, prob),
        rows,
        lambda rest: _over_draws(fit, None, rest, lambda eta: equal_tails(eta, prob)),
    )


def interval_through_link(
    fit: Fit, rows: Design, prob: float, quantity: Quantity
) -> np.ndarray | None:
    """(rows, ..., 2) for a mean or a probability, if that is monotone in one linear predictor."""
    model = fit.model
    if not isinstance(model, Regression) or model.response.channels > 1 or is_averaged(rows):
        return None
    if mean_needs_constants(model) or not is_shipped(type(uncensored(model.family))):
        return None
    ends, own = drawn_interval(fit, rows, prob).T[None], model.given(fit.point, rows)
    one, other = quantity(*model.response.arguments(rows, ends, own))
    return np.stack([np.minimum(one, other), np.maximum(one, other)], axis=-1)


def interval(fit: Fit, rows: Design, prob: float, kind: str) -> np.ndarray:
    """(rows, ..., 2). The link scale has no noise, so each kind gives the mean's."""
    model, posterior, deviations = fit.model, fit.posterior, fit.posterior.deviations
    if not (deviations and isinstance(model, Regression)) or uses_effects(model.encoding, rows):
        return drawn_interval(fit, rows, prob)
    cells = (count_draws(deviations) + 1) * model.main.scores.count
    return by_blocks(lambda at: link_interval(model, posterior, rows[at], prob).T, len(rows), cells)


def draws(fit: Fit, rows: Design, kind: str, seed: int) -> np.ndarray:
    """(rows, draws, ...)"""
    return _over_draws(fit, fit.params, rows, lambda eta: eta.swapaxes(0, 1))


def uncertainty(fit: Fit, rows: Design) -> np.ndarray:
    """(rows, ..., 2): the aleatoric variance, which is zero, and the epistemic one."""

    def of_block(axes: Axes, block: Design) -> np.ndarray:
        scores = axes.model.main.scores
        return scores.squeezed(sds_of(axes.of_rows(block)[1][: scores.count])).T ** 2

    variance = completed(
        by_axes(fit, rows, of_block),
        rows,
        lambda rest: _over_draws(fit, None, rest, lambda eta: eta.var(axis=0)),
    )
    return np.stack([np.zeros_like(variance), variance], axis=-1)
