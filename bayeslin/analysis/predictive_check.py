"""Responses replicated from a fit, for predictive checks and their plots."""

from __future__ import annotations

import numpy as np
from scipy.special import softmax

from bayeslin.data.design import Design
from bayeslin.fit import Fit
from bayeslin.model import Model, PredictsClasses
from bayeslin.posterior import Params, count_draws, take_draws
from bayeslin.prediction.blocks import by_blocks
from bayeslin.prediction.classes import draw_classes
from bayeslin.regression.record import Regression
from bayeslin.streams import stream


def some_draws(fit: Fit, most: int) -> Params:
    """Evenly spaced draws that carry the uncertainty; the point alone if nothing does."""
    if not fit.posterior.draws:
        count = min(most, max(100, 2**24 // fit.model.draw_size))
        return fit.exact_draws(count, stream(fit.posterior.seed))
    if not fit.has_spread:
        return fit.point
    params = fit.spread
    count = count_draws(params)
    return take_draws(params, np.linspace(0, count - 1, min(most, count)).astype(int))


def probabilities(model: Model, params: Params, rows: Design) -> np.ndarray:
    """(draws, rows, classes): p(y | x) under each draw."""
    assert isinstance(model, PredictsClasses)
    with np.errstate(invalid="ignore"):
        return softmax(model.log_scores(params, rows), axis=2)


def expected_response(fit: Fit, params: Params, rows: Design) -> np.ndarray:
    """(draws, rows). Of two classes, the second's probability."""
    if fit.is_classifier:
        return probabilities(fit.model, params, rows)[..., 1]
    return fit.regression.mean(params, rows)


def response_variance(fit: Fit, params: Params, rows: Design) -> np.ndarray:
    """(draws, rows), around `expected_response`."""
    if fit.is_classifier:
        return probabilities(fit.model, params, rows).prod(axis=2)
    return fit.regression.variance(params, rows)


def outcomes(model: Model, params: Params, rows: Design, seed: int) -> np.ndarray:
    """(draws, rows): a response for each row under each draw; classes by their positions."""

    def of_block(span: slice) -> np.ndarray:
        rng = stream([seed, 3, span.start])
        if model.encoding.classes is None:
            assert isinstance(model, Regression)
            return model.simulate(params, rows[span], rng).T
        return draw_classes(probabilities(model, params, rows[span]), rng).T

    return by_blocks(of_block, len(rows), count_draws(params)).T
