"""Accuracy and R², from sums that merge across partitions."""

from __future__ import annotations

from functools import partial
from operator import add
from typing import Any

import numpy as np

from bayeslin.data import partitioned
from bayeslin.data.design import Design
from bayeslin.data.moments import Moments
from bayeslin.data.schema import Leniency
from bayeslin.errors import DataError
from bayeslin.fit import Fit
from bayeslin.prediction import choices, classes, numbers


def score(fit: Fit, X: Any, y: Any, sample_weight: Any, leniency: Leniency) -> float:
    encoding = fit.model.encoding
    if (source := partitioned.as_source(X, y, sample_weight)) is None:
        rows = encoding.encode_labelled(X, y, sample_weight, leniency=leniency).design
        sums = _outcomes(fit, rows) if len(rows) else None
    else:
        _, sums = partitioned.read(encoding, source, partial(_outcomes, fit), add, leniency)
    if sums is None:
        raise DataError("There are no complete rows to score.")
    if encoding.classes is not None:
        return float(sums[0] / sums[1])
    spread, error = sums.sd[0] ** 2, sums.sd[1] ** 2 + sums.mean[1] ** 2
    # As in scikit-learn, a constant response scores 1 if it is predicted exactly and else 0.
    return float(1 - error / spread if spread else not error)


def _outcomes(fit: Fit, rows: Design) -> Any:
    """The weight of the hits and of all rows, or the moments of the response and its residual."""
    y, weights = rows.response, rows.precisions
    if choices.is_choice(fit):  # of the sets that have a case, those whose likeliest row is one
        hits, has_case = rows.units.sum(y * choices.choose(fit, rows)), rows.units.sum(y) > 0
        return np.array([hits, has_case]) @ rows.unit_weights
    if fit.is_classifier:
        hits = fit.decision.choose(classes.estimate(fit, rows)) == y
        return np.array([(weights * hits).sum(), weights.sum()])
    if rows.censored.any():
        raise DataError(
            "score is R², which needs each row's response, and some of these rows are censored. "
            "Use concordance(); or loo(), kfold() or bl.compare with data=, which score the "
            "likelihood."
        )
    columns = np.column_stack([y, y - numbers.estimate(fit, rows)])
    return Moments.of(columns, weights, joint=False)
