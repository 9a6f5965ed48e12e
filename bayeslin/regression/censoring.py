"""What a regression can say of a response that is censored, or is a time to an event."""

from __future__ import annotations

import numpy as np

from bayeslin.data.design import Design
from bayeslin.families.base import Given
from bayeslin.families.censored import Censored, uncensored
from bayeslin.families.lifetimes import Lifetime
from bayeslin.families.tails import Tails
from bayeslin.posterior import Params
from bayeslin.regression.record import Regression


def intervals(model: Regression, rows: Design) -> tuple[np.ndarray, np.ndarray]:
    """Each response lies in (after, upper], or is `upper` where the two are equal."""
    lower, upper = rows.bounds
    return lower - (isinstance(model.family, Censored) and model.family.is_count), upper


def log_survival(model: Regression, params: Params, rows: Design, times: np.ndarray) -> np.ndarray:
    """(draws, rows, times): log P(response > time). Each row may have times of its own."""
    family = uncensored(model.family)
    least = 0 if isinstance(family, Lifetime) else -np.inf

    def log_tails(eta: np.ndarray, given: Given) -> np.ndarray:
        found = []
        for time in np.broadcast_to(times, (len(rows), times.shape[-1])).T:
            inside = (least < time) & (time < np.inf)
            tail = Tails.of(family).log_tail(np.where(inside, time, 1), eta, given, above=True)
            found.append(np.where(inside, tail, np.where(time > least, -np.inf, 0)))
        return np.stack(found, axis=-1)

    return model.log_expected(params, rows, log_tails)
