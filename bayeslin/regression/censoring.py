"""What a regression can say of a response that is censored, or is a time to an event."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from bayeslin.data.design import Design
from bayeslin.families.base import Given
from bayeslin.families.censored import KINDS, Censored
from bayeslin.posterior import Params
from bayeslin.regression.group_average import log_expected

if TYPE_CHECKING:
    from bayeslin.regression.record import Regression


def intervals(model: Regression, rows: Design) -> tuple[np.ndarray, np.ndarray]:
    lower, upper = rows.bounds
    return lower - (isinstance(model.family, Censored) and model.family.is_count), upper


def outcome_counts(model: Regression) -> dict[str, float]:
    if not isinstance(model.family, Censored):
        return {}
    exact, right, left, interval = (float(model.statistics[kind]) for kind in KINDS)
    if model.is_time_to_event and not (left or interval):
        return {"events": exact, "censored": right}
    counts = zip(KINDS, (exact, right, left, interval), strict=True)
    return {kind: count for kind, count in counts if count}


def log_survival(model: Regression, params: Params, rows: Design, times: np.ndarray) -> np.ndarray:
    family = model.family._uncensored
    least = 0 if family._is_lifetime else -np.inf

    def log_tails(eta: np.ndarray, given: Given) -> np.ndarray:
        found = []
        for time in np.broadcast_to(times, (len(rows), times.shape[-1])).T:
            inside = (least < time) & (time < np.inf)
            tail = family._log_tail(np.where(inside, time, 1), eta, given, above=True)
            found.append(np.where(inside, tail, np.where(time > least, -np.inf, 0)))
        return np.stack(found, axis=-1)

    return log_expected(model, params, rows, log_tails)
