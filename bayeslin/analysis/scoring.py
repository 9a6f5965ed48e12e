"""The log predictive density of rows under a fit, and its sum over the data."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import reduce

import numpy as np

from bayeslin.analysis.predictive_check import some_draws
from bayeslin.data.design import Design
from bayeslin.data.events import Events
from bayeslin.data.response_scales import ORIGINAL
from bayeslin.errors import Unsupported
from bayeslin.fit import Fit
from bayeslin.limits import require_memory
from bayeslin.model import log_sum_exp
from bayeslin.parallel import parallel_map, spans
from bayeslin.posterior import Params, count_draws, take_draws
from bayeslin.prediction import classes
from bayeslin.prediction.blocks import by_blocks
from bayeslin.prediction.groups import averaged_params
from bayeslin.streams import stream

_NODES = 2, 4, 8, 16, 32, 64
_QUADRATURE_ERROR = 1e-3
_PROBED_ROWS = 2000
_RISK_CELLS, _PARTS_AT_ONCE = 2**18, 16


def log_predictive(fit: Fit, rows: Design, nodes: int = 0) -> np.ndarray:
    """(units,): log p(y | x), averaged over the draws. `nodes` is as for `log_density`."""
    if fit.is_classifier:
        return classes.log_proba(fit, rows)[np.arange(len(rows)), rows.response]

    if isinstance(rows, Events):
        params = averaged_params(fit, rows.among)
        sums = (log_sum_exp(each, axis=0) for each in _of_events(fit, params, rows))
        return reduce(np.logaddexp, sums) - np.log(count_draws(params))
    params = averaged_params(fit, rows)

    def of_block(span: slice) -> np.ndarray:
        return log_sum_exp(log_density(fit, params, rows.take_units(span), nodes), axis=0)

    return by_units(of_block, rows, count_draws(params)) - np.log(count_draws(params))


def by_units(work: Callable[[slice], np.ndarray], rows: Design, draws: int) -> np.ndarray:
    """`by_blocks` over the rows' units."""
    count = len(rows.units)
    return by_blocks(work, count, draws * max(len(rows), 1) // max(count, 1))


def densities(fit: Fit, params: Params, rows: Design) -> Callable[[slice], np.ndarray]:
    """`log_density` for any span of the units. Events share one pass over their risk sets."""
    if not isinstance(rows, Events):
        return lambda span: log_density(fit, params, rows.take_units(span), 0)
    require_memory(len(rows) * count_draws(params), "Scoring these events", "Lower max_rows.")
    every = np.vstack([each.astype(np.float32) for each in _of_events(fit, params, rows)])
    return lambda span: every[:, span].astype(float)


def _of_events(fit: Fit, params: Params, events: Events) -> Iterator[np.ndarray]:
    """(draws, events), a few draws at a time."""

    def work(some: slice) -> np.ndarray:
        return fit.model.log_likelihood(take_draws(params, some), events.among)[:, events.places]

    parts = spans(count_draws(params), _RISK_CELLS // len(events.among))
    for batch in spans(len(parts), _PARTS_AT_ONCE):
        yield from parallel_map(work, parts[batch])


def log_density(fit: Fit, params: Params, rows: Design, nodes: int) -> np.ndarray:
    """(draws, units). With `nodes` of quadrature, the probability of rounding to the count.

    That count is the response's column, before any transform such as log(y).
    """
    if not nodes:
        return rows.units.sum(fit.model.log_likelihood(params, rows))
    places, weights = np.polynomial.legendre.leggauss(nodes)
    scale = fit.model.encoding.response_scale or ORIGINAL
    nearby = scale.forward(scale.inverse(rows.response) + places[:, None] / 2)
    at_nodes = [
        fit.model.log_likelihood(params, replace(rows, y=y)) + scale.log_slope(y) + np.log(weight)
        for y, weight in zip(nearby, weights / 2, strict=True)
    ]
    return log_sum_exp(np.array(at_nodes), axis=0)


def rounding_nodes(fit: Fit, rows: Design) -> int:
    """How many nodes integrate this fit's density accurately over each response ± ½."""
    if rows.censored.any():
        raise Unsupported("a count's bounds are included, and so mean something else for a density")
    rows = rows[:_PROBED_ROWS]
    finer = log_density(fit, fit.point, rows, _NODES[0])
    for nodes in _NODES:
        coarser, finer = finer, log_density(fit, fit.point, rows, 2 * nodes)
        if abs(coarser - finer).mean() < _QUADRATURE_ERROR:
            return nodes
    raise Unsupported("its density is too narrow to be turned into a probability")


def is_discrete(fit: Fit, rows: Design) -> bool:
    """Whether the likelihood gives probabilities of whole numbers, and not a density."""
    if fit.is_classifier or fit.model.encoding.recipe.conditional:
        return True
    rng = stream(0)
    simulated = fit.regression.simulate(some_draws(fit, 20), rows[:100], rng)
    return not np.any(simulated % 1)


def total(values: np.ndarray, weights: np.ndarray, count: float) -> tuple[float, float, float]:
    """The sum over `count` observations, its standard error, and the subsampling error."""
    mean = np.average(values, weights=weights)
    with np.errstate(invalid="ignore"):
        squares, unseen = (values - mean) ** 2, max(1 - weights.sum() / count, 0)
    # Whole weights count observations that were sampled one by one. Others came with their row.
    leverage = weights**2 if (weights % 1).any() else weights
    sampling = count * np.sqrt(unseen * (leverage @ squares)) / weights.sum()
    variance = np.average(squares, weights=weights) * count / max(count - 1, 1)
    return count * mean, np.sqrt(count * variance), sampling


def total_of_groups(
    values: np.ndarray, weights: np.ndarray, groups: np.ndarray
) -> tuple[float, float]:
    """The sum and its standard error, where each group is one observation."""
    with np.errstate(invalid="ignore"):
        sums = np.bincount(groups, weights * (values - np.average(values, weights=weights)))
    return weights @ values, np.sqrt(sums @ sums * len(sums) / max(len(sums) - 1, 1))
