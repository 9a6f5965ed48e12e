"""Copies of rows, where the slopes can fit every distinct row.

Each copy then fits without error too, which the likelihood takes as proof that there is no noise.
"""

from __future__ import annotations

import numpy as np

from bayeslin.data.design import Design
from bayeslin.data.moments import Statistics
from bayeslin.data.repeats import Repeats, may_be_wide
from bayeslin.priors import Prior, PriorChoice

_LIKELY_NOISE = 0.6  # the scale of the prior on sigma, in sds of the response
_MANY_COLUMNS = 500  # their cross-products cost far more than their repeats do
_CHANCE = 4  # ties of a discrete response are at most this many times as common as near misses


def summarise(rows: Design, prior: PriorChoice) -> Statistics:
    """For a linear model, which may be streamed. It costs a plain fit of many rows nothing."""
    named = [] if isinstance(prior, str) else [each.distribution for each in prior.values()]
    is_cheap = isinstance(rows.X, np.ndarray) and rows.X.shape[1] > _MANY_COLUMNS
    wanted = prior == "adaptive" or "Adaptive" in named or is_cheap or may_be_wide(rows)
    return {"repeats": Repeats.of(rows)} if wanted else {}


def count_copies(statistics: Statistics, width: int) -> float:
    """0 unless `width` coefficients outnumber the distinct rows."""
    repeats = statistics.get("repeats")
    if repeats is None or width <= repeats.distinct_rows:
        return 0
    copies = round(float(statistics["count"]) - repeats.distinct_rows, 6)
    # Rows that differ in their response alone do show the noise.
    return copies if copies > _CHANCE * (repeats.distinct_rows - repeats.distinct_predictors) else 0


def prior_of_noise(statistics: Statistics, width: int, scale: float) -> Prior | None:
    """What replaces the weak prior of sigma in a linear model, if the slopes can fit every row."""
    if copies := count_copies(statistics, width):
        # Each copy multiplies the likelihood by 1 / sigma, which this shape takes back.
        return Prior("Gamma", alpha=2 + copies, beta=2 / (_LIKELY_NOISE * scale))
    if width > statistics["count"]:  # rows that are nearly copies would pull it to zero
        return Prior("InverseGamma", alpha=1, beta=_LIKELY_NOISE * scale)
    return None
