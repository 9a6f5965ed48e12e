"""Whether each term's hazard ratio drifts with time: Grambsch and Therneau's score test."""

from __future__ import annotations

import numpy as np
from scipy import sparse
from scipy.special import chdtrc

from bayeslin.analysis.censoring import observed_curve
from bayeslin.analysis.misfit.remedies import for_hazards
from bayeslin.analysis.misfit.replicates import standardised, term_names
from bayeslin.analysis.subsample import sample_observations
from bayeslin.errors import Unsupported, listing
from bayeslin.fit import Fit
from bayeslin.prediction.survival import survival_model
from bayeslin.regression.censoring import intervals, log_survival

_MOST_ROWS, _MOST_COLUMNS = 20_000, 200
_LEAST_EVENTS = 10
_FALSE_ALARMS = 0.01  # over all the terms


def drifting_hazards(fit: Fit) -> tuple[list[str], str]:
    """The problem, if any, and what was checked."""
    p_values, which = drift_p_values(fit)
    note = f"each term's hazard ratio against time, over {which}"
    limit = _FALSE_ALARMS / len(p_values)
    if not (
        found := sorted((t for t, p in p_values.items() if p < limit), key=p_values.__getitem__)
    ):
        return [], note
    return [
        f"Proportional hazards fails: the effect of {listing(found)} changes with time (p = "
        f"{p_values[found[0]]:.1g}), and the model reports one for all times. {for_hazards(fit)}"
    ], note


def drift_p_values(fit: Fit) -> tuple[dict[str, float], str]:
    """As R's cox.zph gives them, but at this fit's estimate; and which rows were used."""
    model, (rows, _, which) = survival_model(fit), sample_observations(fit, _MOST_ROWS)
    time, upper = intervals(model, rows)
    event = time == upper
    if not (event | np.isinf(upper)).all():
        raise Unsupported("it needs the order of events, which left and interval censoring hide")
    if sparse.issparse(rows.X) or not 0 < rows.X.shape[1] <= _MOST_COLUMNS:
        raise Unsupported(f"it needs from 1 to {_MOST_COLUMNS} dense columns of predictors")
    if event.sum() < _LEAST_EVENTS:
        raise Unsupported(f"there are fewer than {_LEAST_EVENTS} events")

    order = np.argsort(time)
    risk = -log_survival(model, fit.point, rows, np.median(time[event])[None])[0, order, 0]
    X, time, event = standardised(rows.X)[order], time[order], event[order]
    times, survival, _ = observed_curve(time, upper[order])
    clock = 1 - np.r_[1, survival][np.searchsorted(times, time[event])]
    clock -= clock.mean()

    # Each event's rows at risk start at the first with its time.
    start, passed = np.searchsorted(time, time[event]), np.searchsorted(time[event], time, "right")
    at_risk = np.cumsum(risk[::-1])[::-1][start]
    means = np.cumsum((risk[:, None] * X)[::-1], axis=0)[::-1][start] / at_risk[:, None]

    def information(by_event: np.ndarray) -> np.ndarray:
        exposure = risk * np.r_[0, np.cumsum(by_event / at_risk)][passed]
        return X.T * exposure @ X - means.T * by_event @ means

    # The drifts' scores, less what the constant effects explain of them.
    level, mixed, drift = (information(clock**power) for power in range(3))
    explained, residuals = mixed @ np.linalg.pinv(level, rtol=1e-10), X[event] - means
    scores = clock @ residuals - explained @ residuals.sum(axis=0)
    covariance, names, p_values = drift - explained @ mixed, np.array(term_names(fit)), {}
    for term in dict.fromkeys(names.tolist()):
        own = names == term
        sizes, turn = np.linalg.eigh(covariance[np.ix_(own, own)])
        known = sizes > 1e-8 * len(clock)
        statistic = ((scores[own] @ turn[:, known]) ** 2 / sizes[known]).sum()
        p_values[term] = float(chdtrc(known.sum(), statistic)) if known.any() else 1.0
    return p_values, which
