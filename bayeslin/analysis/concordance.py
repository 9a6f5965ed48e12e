"""Harrell's C: how often the row with the higher predicted risk has its event first."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, logit, ndtri

from bayeslin.analysis.follow_up import FollowUp, followed_rows, log_risks
from bayeslin.analysis.summary import COLUMNS
from bayeslin.data.schema import Leniency
from bayeslin.errors import Unsupported, warn
from bayeslin.fit import Fit


def concordance(fit: Fit, data: Any, leniency: Leniency, prob: float = 0.95) -> pd.Series:
    """As R's `concordance`: within strata, with the infinitesimal jackknife's sd."""
    encoding = fit.model.encoding
    if data is not None:
        column = encoding.weight_column_in(data)
        rows = encoding.encode_labelled(data, None, column, leniency=leniency).design
    else:
        rows = (sample := followed_rows(fit)).rows
        if not sample.is_all:
            warn(f"Read the result as an estimate. The concordance is that of {sample.note}.")
    sets = FollowUp.of(fit, rows).risk_sets()
    ranks, weights, events = _ranks(log_risks(fit, rows)), sets.weights, sets.event_rows
    # An event is compared with the rows that outlast its set, which its own ties do not.
    first, end = sets.first, sets.end - sets.is_event

    # For each row: the weight of those that it is compared with, and the agreement among them.
    pairs, agreed = _tally(sets.own, ranks[events], weights[events], first, end, ranks)
    agreed = pairs - agreed  # here the others should have the higher risk
    changes = np.r_[first, end], np.r_[ranks, ranks], np.r_[weights, -weights]
    more = _tally(*changes, 0 * sets.own, sets.own + 1, ranks[events])
    pairs[events] += more[0]
    agreed[events] += more[1]
    if (total := weights @ pairs) <= 1e-9 * weights.min() ** 2:
        raise Unsupported("no row outlasts another's event, so there is no pair to compare")
    estimate = np.clip(weights @ agreed / total, 0, 1)
    influence = 2 * (agreed - estimate * pairs) / total
    sd = np.sqrt(weights ** (1 + fit.is_design_based) @ influence**2)
    reach = ndtri((1 + prob) / 2) * sd / max(estimate * (1 - estimate), 1e-9)
    ends = expit(logit(estimate) + np.array([-reach, reach]))
    return pd.Series([estimate, sd, *ends], COLUMNS, name="concordance")


def _ranks(risks: np.ndarray) -> np.ndarray:
    """From 0. Risks that differ only by rounding tie."""
    values, which = np.unique(risks, return_inverse=True)
    return np.r_[0, np.cumsum(np.diff(values) > 1e-13 * abs(values).max())][which]


def _tally(
    places: np.ndarray,
    ranks: np.ndarray,
    weights: np.ndarray,
    first: np.ndarray,
    end: np.ndarray,
    asked: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Of the points with a place in each range: their weight, and that of those below the rank
    asked, where a tie counts half. A wavelet matrix narrows all the ranges one bit at a time."""
    order = np.argsort(places, kind="stable")
    ranks, weights = ranks[order], weights[order]
    ranges = np.searchsorted(places[order], [first, end])

    def within(values: np.ndarray) -> np.ndarray:
        return np.diff(np.r_[0, np.cumsum(values)][ranges], axis=0)[0]

    total, below = within(weights), np.zeros(len(asked))
    for bit in reversed(range(int(max(ranks.max(), asked.max())).bit_length())):
        is_low, asks_high = ranks >> bit & 1 == 0, asked >> bit & 1 == 1
        below += asks_high * within(weights * is_low)
        lows = np.r_[0, np.cumsum(is_low)]
        ranges = np.where(asks_high, lows[-1] + ranges - lows[ranges], lows[ranges])
        ranks, weights = (np.r_[each[is_low], each[~is_low]] for each in (ranks, weights))
    return total, below + within(weights) / 2
