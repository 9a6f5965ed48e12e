"""Whether each term's hazard ratio drifts with time: Grambsch and Therneau's score test."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import chdtrc

from bayeslin.analysis.follow_up import FollowUp, followed_rows, log_risks
from bayeslin.analysis.misfit.remedies import for_hazards
from bayeslin.analysis.misfit.replicates import standardised, term_names
from bayeslin.errors import Unsupported, listing
from bayeslin.fit import Fit
from bayeslin.prediction.survival import survival_model
from bayeslin.streams import stream

_MOST_CELLS, _MOST_COLUMNS = 2**22, 200
_LEAST_EVENTS = 10
_FALSE_ALARMS = 0.01  # over all the terms


def drifting_hazards(fit: Fit) -> tuple[list[str], str]:
    """The problem, if any, and what was checked."""
    if fit.model.outcome_counts.get("events", fit.model.count) < _LEAST_EVENTS:
        raise Unsupported(f"there are fewer than {_LEAST_EVENTS} events")
    tests = drift_tests(fit)
    p_values = tests["p_value"].iloc[:-1].sort_values()
    note = f"each term's hazard ratio against time, over {tests.attrs['rows']}"
    if (found := p_values[p_values < _FALSE_ALARMS / len(p_values)]).empty:
        return [], note
    return [
        f"Proportional hazards fails: the effect of {listing(found.index)} changes with time (p = "
        f"{found.iloc[0]:.1g}), and the model reports one for all times. {for_hazards(fit)}"
    ], note


def drift_tests(fit: Fit) -> pd.DataFrame:
    """As R's cox.zph gives them, but at this fit's estimate. The last row is of all the terms."""
    if not survival_model(fit).has_proportional_hazards:
        raise Unsupported("this model does not assume proportional hazards")
    sample = followed_rows(fit)
    rows, which = sample.rows, sample.note
    if sparse.issparse(rows.X) or not 0 < rows.X.shape[1] <= _MOST_COLUMNS:
        raise Unsupported(f"it needs from 1 to {_MOST_COLUMNS} dense columns of predictors")
    followed, chances = FollowUp.of(fit, rows), np.full(len(rows), _MOST_CELLS / rows.X.size)
    if fit.is_design_based:  # a heavy row would pass for many independent ones
        chances = chances.clip(max=1) * followed.weights / followed.weights.max()
        followed = replace(followed, weights=np.ones(len(rows)))
    if not (kept := stream(0).random(len(rows)) < chances).all():
        which = f"{kept.sum():,} rows, drawn from {which}"
    X, followed = standardised(rows.X[kept]).T, followed[kept]
    sets = followed.risk_sets()
    risk, (times, survival) = sets.at(log_risks(fit, rows)[None, kept]), followed.kaplan_meier()
    clock = 1 - np.r_[1, survival][np.searchsorted(times, sets.times)]
    clock -= np.average(clock, weights=sets.events)

    # The drifts' scores, less what the constant effects explain of them.
    level, mixed, drift = (risk.curvature_over(clock**k, X) * sets.weights @ X.T for k in range(3))
    residuals = (X - sets.to_events(risk.means(X))) * sets.counts
    explained = mixed @ np.linalg.pinv(level, rtol=1e-10)
    scores = residuals @ sets.to_events(clock) - explained @ residuals.sum(axis=1)
    covariance, names = drift - explained @ mixed, np.array(term_names(fit))

    def test(own: np.ndarray) -> tuple[float, ...]:
        sizes, turn = np.linalg.eigh(covariance[np.ix_(own, own)])
        known = sizes > 1e-10 * sets.events.sum()
        statistic = ((scores[own] @ turn[:, known]) ** 2 / sizes[known]).sum()
        df = int(known.sum())
        return statistic, df, chdtrc(df, statistic) if df else np.nan

    terms = list(dict.fromkeys(names.tolist()))
    found = [*(test(names == term) for term in terms), test(np.ones(len(names), bool))]
    index = pd.Index([*terms, "All terms"], name="term")
    table = pd.DataFrame(found, index, ["chi_squared", "df", "p_value"])
    table.attrs["rows"] = which
    return table
