"""Averages over a regression's posterior from a few nodes, for the rows where that is accurate.

A shortcut gives NaN for the other rows, or None for all, and `completed` sends those to the
draws. A row's own numbers decide which way it goes, so other rows cannot change its answer.

- A regression's mean or probability: quadrature over the linear predictors. It takes the draws
  where their sd is over 0.4, or 0.65 for a lone one, or their skew or tails are marked.
- Its interval: a normal's ends, corrected by counting the draws beyond them. It takes the draws
  where that count or the kurtosis is not a normal's, or the mean depends on more than one linear
  predictor.
- A new response's interval: the quantiles of a mixture over quadrature nodes. It takes the draws
  where the parameters' uncertainty nears the noise; with over three parameters to a row; for the
  beta-binomial.
- A generative model's probability: exact under conjugate priors. It takes the draws under other
  priors.
- Its interval: from three cumulants of the log odds. It takes the draws where their sd is over
  0.63, or a class is small; for a discriminant with under 1,000 rows, or a covariance for each
  class.

A regression's posterior also takes the draws for new or averaged groups, and if it has over 256
parameters. So do `predict_draws`, `decide`'s confidence, and `predict_uncertainty` on the
response's scale unless the noise is normal with one sd.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np

from bayeslin.data.design import Design
from bayeslin.families.base import Given, is_shipped
from bayeslin.families.censored import uncensored
from bayeslin.fit import Fit
from bayeslin.prediction.blocks import by_blocks
from bayeslin.prediction.groups import has_new_level, lacks_rows_for
from bayeslin.regression.axes import Axes
from bayeslin.regression.group_average import Quantity, is_averaged
from bayeslin.regression.record import Regression

# In the least normal direction, a shortcut may be off by this share of a Monte Carlo error.
_SHARE_OF_ERROR = 0.5
_LEAST_DRAWS = 4000  # that error is for so many independent draws, even after compact()
_WIDEST_NORMAL = 0.4  # the sd, on a log scale, up to which three nodes an axis may serve
# Five nodes with the row's own skewness and kurtosis serve up to these.
_WIDEST_SHAPED, _MOST_SKEWNESS, _MOST_KURTOSIS = 0.65, 0.5, 1.0
_STEP = np.sqrt(3)  # which gives the nodes along one axis a normal's kurtosis
_FIVE_NODES, _FIVE_WEIGHTS = np.array(np.polynomial.hermite_e.hermegauss(5))[:, [2, 0, 1, 3, 4]]
_CELLS_A_ROW = 16  # the least, for the nodes and their temporaries


def completed(
    found: np.ndarray | None, rows: Design, rest: Callable[[Design], np.ndarray]
) -> np.ndarray:
    """A shortcut's result, with `rest` of the rows for which it has none."""
    if found is None:
        return rest(rows)
    if not np.isnan(found.sum()):
        return found
    left = np.flatnonzero(np.isnan(found.reshape(len(found), -1)).any(axis=1))
    if len(left) == len(rows):
        return rest(rows)
    if len(left):
        found[left] = rest(rows[left])
    return found


def by_axes(
    fit: Fit,
    rows: Design,
    work: Callable[[Axes, Design], np.ndarray],
    *,
    sampled: int = 0,
) -> np.ndarray | None:
    """Stack `work` over blocks of the rows whose levels are all known.

    Axes that only sample the covariance are used only if `sampled` says how many of them will do.
    """
    if is_averaged(rows) or lacks_rows_for(fit, rows):
        return None
    if (axes := fit.axes) is None or (axes.scores is None and not sampled):
        return None
    axes = axes.first(sampled) if axes.scores is None else axes
    known = ~has_new_level(fit.model.encoding, rows)
    if not known.any():
        return None
    some = rows if known.all() else rows[np.flatnonzero(known)]
    channels = axes.model.response.channels
    cells = max(len(axes.constants), _CELLS_A_ROW, channels**2) * channels

    def of_block(span: slice) -> np.ndarray:
        with np.errstate(all="ignore"):
            return work(axes, some[span])

    found = by_blocks(of_block, len(some), cells)
    if some is rows:
        return found
    padded = np.full((len(rows), *found.shape[1:]), np.nan)
    padded[known] = found
    return padded


def sds_of(moves: np.ndarray) -> np.ndarray:
    """(..., axes, rows) -> (..., rows)"""
    return np.sqrt(np.einsum("...ar,...ar->...r", moves, moves))


def mean_needs_constants(model: Regression) -> bool:
    """Whether the mean, or a class's probability, may depend on the family's constants."""
    return any(
        each.is_level or each.shapes_mean or not is_shipped(type(uncensored(model.family)))
        for each in model.constants.parameters
    )


def is_near_normal(axes: Axes, sd: np.ndarray, error: np.ndarray | float) -> np.ndarray:
    """Whether a normal with this sd gives the mean of exp() to well within `error` / √draws."""
    skewness, kurtosis = axes.worst_shape
    count = _LEAST_DRAWS if axes.scores is None else max(axes.scores.shape[1], _LEAST_DRAWS)
    return sd * sd * sd * (skewness / 6 + kurtosis / 24 * sd) <= (
        error * (_SHARE_OF_ERROR / np.sqrt(count))
    )


@dataclass(frozen=True)
class Nodes:
    """Points with each row's mean and covariance of the family's arguments. The mean is first."""

    eta: np.ndarray  # as the family takes them, with a node in place of each draw
    given: Given
    weights: np.ndarray
    sds: np.ndarray  # (channels, rows)

    @classmethod
    def of(cls, axes: Axes, rows: Design, *, with_constants: bool) -> Nodes:
        model, (centre, moves) = axes.model, axes.of_rows(rows)
        shared, sds = axes.shared * with_constants, sds_of(moves)
        if shared or len(moves) > 1:
            moves = np.concatenate([moves[:, :shared], _root(moves[:, shared:])], axis=1)
        else:
            moves = sds[:, None]
        steps, weights = _rule(moves.shape[1])
        free = axes.constants[0] + steps[:, :shared] @ axes.constants[1 : 1 + shared]
        eta = centre[:, None] + steps @ moves
        arguments = model.response.arguments(rows, eta, model.constants.constrain(free))
        return cls(*arguments, weights, sds)


@cache
def _rule(axes: int) -> tuple[np.ndarray, np.ndarray]:
    """The unscented transform's steps and weights. The first weight is negative past three axes."""
    steps = _STEP * np.vstack([np.zeros(axes), np.eye(axes), -np.eye(axes)])
    return steps, np.r_[1 - axes / 3, np.full(2 * axes, 1 / 6)]


def _root(moves: np.ndarray) -> np.ndarray:
    """(channels, channels, rows): moves along as few axes as give the same covariance."""
    sds = sds_of(moves)
    if len(moves) == 1:
        return sds[:, None]
    standard = np.ascontiguousarray(np.moveaxis(moves / sds[:, None].clip(1e-300), -1, 0))
    correlations = np.nan_to_num(standard @ standard.mT) + 1e-10 * np.eye(len(moves))
    return np.moveaxis(np.linalg.cholesky(correlations), 0, -1) * sds[:, None]


def log_mean(logs: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The log of the mean, and the logs' sd, which is each row's largest.

    `logs` is (nodes, rows, ...), with the centre first. `weights` is (nodes,) or (nodes, rows).
    """
    changes = logs[1:] - logs[0]
    weights = weights[1:].reshape(weights[1:].shape + (1,) * (logs.ndim - weights.ndim))
    variance = (weights * changes * changes).sum(axis=0).reshape(logs.shape[1], -1).max(axis=1)
    return logs[0] + np.log1p((weights * np.expm1(changes)).sum(axis=0)), np.sqrt(variance)


def _shape(draws: np.ndarray) -> list[np.ndarray]:
    """The skewness and excess kurtosis of each row's standardised draws."""
    squares, count = draws * draws, draws.shape[1]
    return [np.vecdot(squares, draws) / count, np.vecdot(squares, squares) / count - 3]


def average(
    fit: Fit,
    rows: Design,
    log_of: Quantity,
    by_draws: Callable[[Design], np.ndarray],
    then: Callable[[np.ndarray], np.ndarray] = np.asarray,
) -> np.ndarray:
    """(rows, ...): `then` of the log of a quantity's posterior mean, or else `by_draws`."""
    model = fit.regression
    if fit.posterior.is_point:
        return by_draws(rows)
    with_constants = mean_needs_constants(model)

    def as_normal(axes: Axes, block: Design) -> np.ndarray:
        nodes = Nodes.of(axes, block, with_constants=with_constants)
        mean, sd = log_mean(log_of(nodes.eta, nodes.given), nodes.weights)
        sd = np.maximum(sd, nodes.sds.max(axis=0))
        if with_constants:
            sd = np.maximum(sd, axes.constant_sds.max())
        mean[~((sd <= _WIDEST_NORMAL) & is_near_normal(axes, sd, sd))] = np.nan
        return then(mean)

    def with_own_shape(axes: Axes, block: Design) -> np.ndarray:
        centre, moves = axes.of_rows(block)
        sd = sds_of(moves[0])
        skewness, kurtosis = axes.over_standard_draws(moves[0], sd, _shape)
        at = _FIVE_NODES[:, None]
        # The Gram-Charlier series, which gives the nodes those two moments.
        shape = 1 + skewness * (at**3 - 3 * at) / 6 + kurtosis * (at**4 - 6 * at**2 + 3) / 24
        weights = shape * _FIVE_WEIGHTS[:, None] / _FIVE_WEIGHTS.sum()
        own = model.constants.constrain(axes.constants[:1])
        logs = log_of(*model.response.arguments(block, centre[:, None] + at * sd, own))
        mean, spread = log_mean(logs, weights)
        is_mild = (np.abs(skewness) <= _MOST_SKEWNESS) & (np.abs(kurtosis) <= _MOST_KURTOSIS)
        mean[~(is_mild & (np.maximum(spread, sd) <= _WIDEST_SHAPED))] = np.nan
        return then(mean)

    def of_rest(rest: Design) -> np.ndarray:
        shaped = not with_constants and model.response.channels == 1
        found = by_axes(fit, rest, with_own_shape) if shaped else None
        return completed(found, rest, by_draws)

    return completed(by_axes(fit, rows, as_normal), rows, of_rest)
