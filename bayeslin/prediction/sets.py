"""Sets of classes that hold the true one with a given probability.

A set takes the classes from the likeliest down. A calibration says how far down the true class lay
for rows of which the model was about as sure.
"""

from __future__ import annotations

import numpy as np
from scipy.special import log_expit

from bayeslin.data.design import Design
from bayeslin.errors import OptionError
from bayeslin.fit import Fit
from bayeslin.perceptron.model import GibbsPlane
from bayeslin.prediction import choices, classes
from bayeslin.prediction.blocks import by_blocks
from bayeslin.prediction.calibrated import tables_for, warn_if_beyond

_LEAST_LOG = -1e12  # for a probability of zero, so that differences stay defined


def margins(fit: Fit, rows: Design) -> np.ndarray:
    """(rows,): the perceptron's signed distances."""

    def median(span: slice) -> np.ndarray:
        distances = GibbsPlane.distances(fit.params, rows[span])
        # The lower median, so that its sign is the majority's even when the vote is tied.
        return np.quantile(distances, 0.5, axis=0, method="lower")

    return by_blocks(median, len(rows), fit.posterior.size)


def class_logs(fit: Fit, rows: Design) -> np.ndarray:
    """(rows, classes): log probabilities. The perceptron's serve only to put rows in order."""
    if fit.model.probabilistic:
        return (
            (choices if choices.is_choice(fit) else classes).log_proba(fit, rows).clip(_LEAST_LOG)
        )
    return log_expit(np.outer(margins(fit, rows), [-1, 1]))


def sureness(logs: np.ndarray) -> np.ndarray:
    """(rows,): the log odds of the likeliest class, with their long tail drawn in."""
    ordered = np.sort(logs, axis=1)
    others = np.logaddexp.reduce(ordered[:, :-1], axis=1, initial=_LEAST_LOG)
    return np.arcsinh(ordered[:, -1] - others)


def _log_remaining(logs: np.ndarray) -> np.ndarray:
    """(rows, classes): the log probability of each class and of all that are no likelier."""
    order = np.argsort(logs, axis=1)
    ordered = np.take_along_axis(logs, order, axis=1)
    sums = np.logaddexp.accumulate(ordered, axis=1)
    sums[:, :-1][np.diff(ordered, axis=1) < 1e-12] = np.inf  # ties share the last one's sum
    sums = np.minimum.accumulate(sums[:, ::-1], axis=1)[:, ::-1]
    return np.take_along_axis(sums, order.argsort(axis=1), axis=1)


def depths(logs: np.ndarray) -> np.ndarray:
    """(rows, classes): -1 for the likeliest class, 0 for the next, and then more as less remains.

    They leave out how sure the model is of the likeliest class, which `sureness` tells.
    """
    remaining = _log_remaining(logs)
    first = remaining == remaining.max(axis=1, keepdims=True)
    second = np.where(first, _LEAST_LOG, remaining).max(axis=1, keepdims=True)
    return np.where(first, -1.0, second - remaining)


def sets(fit: Fit, rows: Design, logs: np.ndarray, prob: float) -> np.ndarray:
    """(rows, classes) booleans, from the rows' `class_logs`."""
    if (calibration := fit.calibration) is None:
        if not fit.model.probabilistic:
            raise OptionError(
                "The perceptron gives no probabilities, so its sets come from its errors on "
                "left-out rows. Call with_calibration() first."
            )
        return _log_remaining(logs) > np.log1p(-prob) + 1e-12 * prob
    if calibration.prevalence != fit.decision.prevalence:
        raise OptionError(
            "This fit was calibrated for another prevalence. Call with_calibration after "
            "with_decision."
        )
    warn_if_beyond(calibration, prob, 1, "the sets hold every class")
    deepest, sure = np.empty(len(rows)), sureness(logs)
    for table, which in tables_for(fit, rows):
        deepest[which] = table.at_least(sure[which], prob)
    return depths(logs) <= deepest[:, None]
