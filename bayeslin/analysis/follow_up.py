"""Rows that were followed until an event, and the order in which a fit expects their events."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bayeslin.analysis.subsample import Subsample, sample_rows
from bayeslin.data.design import ENTRY, STRATA, Design
from bayeslin.errors import Unsupported
from bayeslin.families.risk_sets import RiskSets
from bayeslin.fit import Fit
from bayeslin.prediction.survival import survival_model
from bayeslin.regression.censoring import intervals, log_survival
from bayeslin.regression.step_baseline import has_step_baseline

_MOST_GATHERED = 200_000  # rows, from partitions


@dataclass(frozen=True)
class FollowUp:
    """Each row is at risk after its entry, up to and including its stop."""

    entry: np.ndarray
    stop: np.ndarray
    is_event: np.ndarray
    strata: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, fit: Fit, rows: Design) -> FollowUp:
        stop, upper = intervals(survival_model(fit), rows)
        if not ((stop == upper) | np.isinf(upper)).all():
            raise Unsupported(
                "it needs the order of events, which left and interval censoring hide"
            )
        entry = rows.extras.get(ENTRY, np.full(len(rows), -np.inf))
        strata = rows.extras.get(STRATA, np.zeros(len(rows), np.intp))
        return cls(entry, stop, stop == upper, strata, rows.frequencies)

    def __getitem__(self, rows: np.ndarray) -> FollowUp:
        return FollowUp(*(values[rows] for values in vars(self).values()))

    def risk_sets(self) -> RiskSets:
        if not self.is_event.any():
            raise Unsupported("these rows have no event")
        copies = np.ceil(self.weights * (1 - 1e-9))
        return RiskSets(self.stop, self.is_event, self.entry, self.strata, self.weights, copies)

    def at_risk(self, times: np.ndarray) -> np.ndarray:
        """Their weight just before each time, over all the strata."""

        def before(moments: np.ndarray) -> np.ndarray:
            order = moments.argsort()
            return np.r_[0, self.weights[order].cumsum()][np.searchsorted(moments[order], times)]

        return before(self.entry) - before(self.stop)

    def kaplan_meier(self) -> tuple[np.ndarray, np.ndarray]:
        """The event times, and the share that survives past each."""
        times, at = np.unique(self.stop[self.is_event], return_inverse=True)
        hazards = np.bincount(at, self.weights[self.is_event]) / self.at_risk(times)
        return times, np.cumprod((1 - hazards).clip(0))


def followed_rows(fit: Fit) -> Subsample:
    """All the training rows, unless they are in partitions."""
    if not isinstance(rows := fit.rows, Design):
        return sample_rows(fit, _MOST_GATHERED)
    return Subsample(rows, np.arange(len(rows)), f"all {len(rows):,} rows", is_all=True)


def log_risks(fit: Fit, rows: Design) -> np.ndarray:
    """The log of each row's cumulative hazard up to a typical time, give or take a constant."""
    model = survival_model(fit)
    if has_step_baseline(model):
        return model.linear_predictor(fit.point, rows)[0]
    hazards = -log_survival(model, fit.point, rows, np.median(rows.response)[None])[0, :, 0]
    return np.log(hazards.clip(1e-300, 1e300))
