"""What a regression can say of a response that is censored, or is a time to an event."""

from __future__ import annotations

import numpy as np

from bayeslin.data.design import ENTRY, Design
from bayeslin.errors import DataWarning, warn
from bayeslin.families.base import Given
from bayeslin.families.censored import Censored, uncensored
from bayeslin.families.lifetimes import Lifetime
from bayeslin.families.tails import Tails
from bayeslin.posterior import Params
from bayeslin.regression.record import Regression

_NOTABLE_TIE = 0.03  # of the events


def warn_of_tied_times(model: Regression) -> None:
    """A continuous curve misses a step by half its height. That may be two standard errors."""
    events = model.statistics.get("exact_times")
    if events is None or not len(events.values):
        return
    so_far = np.cumsum(events.weights)
    heavy = events.weights * (events.weights / 2 > 2 * np.sqrt(so_far))
    if (share := heavy.max() / so_far[-1]) < _NOTABLE_TIE:
        return
    remedy = (
        "Give each row one period, and use family='bernoulli' with link='cloglog' and a term for "
        "the period, since censored() has no delayed entry."
        if ENTRY in model.encoding.extras
        else "Write rounded times as intervals, in censored(lower, upper): 2 and 3 for an event "
        "in the third year, and upper missing for a censored row."
    )
    warn(
        f"{remedy} {share:.0%} of the events are tied at {events.values[heavy.argmax()]:.6g}, but "
        f"the {model.family.name} family takes times as exact, so its curves may be wrong.",
        DataWarning,
    )


def intervals(model: Regression, rows: Design) -> tuple[np.ndarray, np.ndarray]:
    """Each response lies in (after, upper], or is `upper` where the two are equal."""
    lower, upper = rows.bounds
    return model.family.just_under(lower) if isinstance(model.family, Censored) else lower, upper


def log_survival(
    model: Regression, params: Params, rows: Design, times: np.ndarray, above: bool = True
) -> np.ndarray:
    """(draws, rows, times): log P(response > time), or its complement unless `above`.

    Each row may have times of its own.
    """
    family = uncensored(model.family)
    least = 0 if isinstance(family, Lifetime) else -np.inf

    def log_tails(eta: np.ndarray, given: Given) -> np.ndarray:
        found = []
        for time in np.broadcast_to(times, (len(rows), times.shape[-1])).T:
            inside = (least < time) & (time < np.inf)
            tail = Tails.of(family).log_tail(np.where(inside, time, 1), eta, given, above)
            found.append(np.where(inside, tail, np.where((time > least) == above, -np.inf, 0)))
        return np.stack(found, axis=-1)

    return model.log_expected(params, rows, log_tails)
