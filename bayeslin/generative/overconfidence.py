"""Warning of class probabilities that the training rows contradict.

Correlated columns under naive Bayes, or many columns that are far from normal, overstate the
evidence. No prior can mend that, and the statistics cannot show it, so some rows are predicted.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from operator import add

import numpy as np
from scipy import sparse, special

from bayeslin.data.design import Design, NoRows, Rows
from bayeslin.errors import silenced, warn
from bayeslin.generative import cells
from bayeslin.generative.model import GenerativeModel

_MOST_ROWS = 2000
_FOLDS = 3
_CERTAINTIES = 0.99, 0.9, 0
# The errors must be this many times those claimed, this share of the rows more, and this unlikely.
_TIMES, _SHARE, _BY_CHANCE = 2, 0.02, 1e-3


def warn_of_overconfidence(model: GenerativeModel, rows: Rows, remedy: str, cause: str) -> None:
    counts = model.statistics["class_counts"]
    if isinstance(rows, NoRows) or len(counts) < 2:
        return
    # Where the weak posterior is overconfident, a point estimate is more so.
    model = model if model.prior == "weak" else model.with_prior("weak")
    take = partial(_sample, share=min(_MOST_ROWS / counts.sum(), 1))
    sample = _stacked(take(rows) if isinstance(rows, Design) else rows.reduce(take, add))
    y, weights = cells.class_positions(sample), sample.frequencies
    # A fit to few rows of many columns predicts those very rows too well.
    whole = len(sample) == counts.sum() and (weights == 1).all()
    left_out = whole and model.crowding > 0
    with silenced():
        scores = _left_out(model, sample) if left_out else model.predictive_log_scores(sample)
    proba = special.softmax(scores, axis=1)
    claimed, wrong = 1 - proba.max(axis=1), proba.argmax(axis=1) != y
    for certainty in _CERTAINTIES:
        among = weights * (claimed <= 1 - certainty)
        errors, expected = among @ wrong, among @ claimed
        too_many = errors > max(_TIMES * expected, expected + _SHARE * among.sum())
        if too_many and special.gammainc(errors, expected) < _BY_CHANCE:
            sure = f" that it is {certainty:.0%} sure of" * bool(certainty)
            warn(
                f"{remedy} The probabilities are overconfident: the model is wrong on "
                f"{errors:,.0f} of {among.sum():,.0f} {'left-out' if left_out else 'training'} "
                f"rows{sure}, where they imply {expected:,.1f}. {cause}"
            )
            return


def _sample(rows: Design, share: float) -> list[Design]:
    """Evenly spaced among the rows as their weights repeat them, with the times each was taken."""
    if rows.weights is None:
        taken = np.arange(0.5 / share, len(rows), 1 / share).astype(np.intp)
        return [Design(rows.X[taken], rows.response[taken], np.ones(len(taken)))]
    times = np.diff(np.floor(share * rows.weights.cumsum() + 0.5), prepend=0)
    taken = np.flatnonzero(times)
    return [Design(rows.X[taken], rows.response[taken], times[taken])]


def _stacked(blocks: list[Design]) -> Design:
    stack: Callable = sparse.vstack if sparse.issparse(blocks[0].X) else np.vstack
    y = np.concatenate([block.response for block in blocks])
    weights = np.concatenate([block.frequencies for block in blocks])
    return Design(stack([block.X for block in blocks]), y, weights)


def _left_out(model: GenerativeModel, rows: Design) -> np.ndarray:
    specification, scores = model.specification, np.empty((len(rows), len(model.setting.classes)))
    folds = np.argsort(np.argsort(rows.response, kind="stable")) % _FOLDS
    for fold in range(_FOLDS):
        rest = specification.build(specification.summarise(rows[folds != fold]))
        assert isinstance(rest, GenerativeModel)
        scores[folds == fold] = rest.predictive_log_scores(rows[folds == fold])
    return scores
