"""What the rows themselves say of a censored response, and where each falls under the model."""

from __future__ import annotations

import numpy as np

from bayeslin.data.design import ENTRY, Design
from bayeslin.families.tails import log_of
from bayeslin.fit import Fit
from bayeslin.posterior import Params, count_draws
from bayeslin.prediction.blocks import by_blocks
from bayeslin.regression.censoring import intervals, log_survival
from bayeslin.streams import stream

_MOST_STEPS, _SETTLED = 5000, 1e-7


def log_ranks(fit: Fit, params: Params, rows: Design, above: bool = True) -> np.ndarray:
    """(draws, rows): log P(a replicate > the response), whose exponential is uniform.

    A censored response, or a count, takes a random place among those that its bounds allow. After
    a delayed entry, the replicate has survived as long as that. Unless `above`, it is the log of
    the complement, which keeps the digits of the other tail.
    """
    if ENTRY in rows.extras and not above:
        return log_of(-np.expm1(log_ranks(fit, params, rows)))
    model = fit.regression
    ends = np.column_stack(intervals(model, rows))
    # From just below an exact response, so as to span any probability that it has itself.
    ends[:, 0] = np.minimum(ends[:, 0], np.nextafter(ends[:, 1], -np.inf))

    def of_block(span: slice) -> np.ndarray:
        after, upper = log_survival(model, params, rows[span], ends[span], above).T
        share = stream([fit.posterior.seed, 5, span.start]).random(after.shape)
        ranks = np.logaddexp(np.log1p(-share) + after, np.log(share) + upper)
        if ENTRY in rows.extras:
            ranks -= log_survival(model, params, rows[span], rows.extras[ENTRY][span, None]).T[0]
        return np.minimum(ranks, 0)

    return by_blocks(of_block, len(rows), count_draws(params)).T


def turnbull(after: np.ndarray, upper: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Times, and the share of rows beyond each with no model.

    Each row shares its mass among the upper bounds in its interval, until that settles.
    """
    after = np.where(after == upper, np.nextafter(after, -np.inf), after)
    times = np.unique(upper)
    first, stop = (np.searchsorted(times, ends, side="right") for ends in (after, upper))
    mass = np.full(len(times), 1 / len(times))
    for _ in range(_MOST_STEPS):
        below = np.r_[0, np.cumsum(mass)]
        claims = 1 / (len(upper) * (below[stop] - below[first]))
        opened, closed = (np.bincount(at, claims, len(below)) for at in (first, stop))
        mass, before = mass * np.cumsum(opened - closed)[:-1], mass
        if abs(mass - before).max() < _SETTLED:
            break
    finite = np.isfinite(times)
    return times[finite], np.maximum(1 - np.cumsum(mass), 0)[finite]
