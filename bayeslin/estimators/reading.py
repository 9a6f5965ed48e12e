"""The first pass over users' rows, whether they are in memory or in partitions."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayeslin.data.borrowed import BorrowedRows
from bayeslin.data.design import Design, Rows
from bayeslin.data.encoding import Encoding, Recipe, Training, learn
from bayeslin.data.moments import merge_statistics
from bayeslin.data.partitions.source import as_source
from bayeslin.likelihoods.base import Likelihood


@dataclass(frozen=True)
class Reading:
    model: Likelihood  # with these rows' statistics
    rows: Rows  # for the engines
    kept: Rows  # for the fit to keep
    dropped: int
    index: pd.Index | None = None
    table: pd.DataFrame | None = None


def read_first(
    recipe: Recipe, likelihood: Callable[[Encoding], Likelihood], X: Any, y: Any, weights: Any
) -> Reading:
    """Learn the encoding too."""
    if (source := as_source(X, y, weights)) is None:
        encoding, training = learn(recipe, X, y, weights)
        return _in_memory(likelihood(encoding), training)
    from bayeslin.data import partitioned

    encoding, rows, statistics = partitioned.learn(
        recipe, source, lambda encoding: likelihood(encoding).summarise, merge_statistics
    )
    model = likelihood(encoding).given(statistics)
    return Reading(model, rows, rows.released(), rows.tally.dropped)


def read_more(model: Likelihood, X: Any, y: Any, weights: Any) -> Reading:
    """With the model's own encoding. There may be no rows."""
    encoding = model.encoding
    if (source := as_source(X, y, weights)) is None:
        return _in_memory(model, encoding.encode_labelled(X, y, weights))
    from bayeslin.data import partitioned

    rows, statistics = partitioned.read(encoding, source, model.summarise, merge_statistics)
    if not rows.tally.used:
        statistics = model.summarise(Design(np.empty((0, len(encoding.columns))), np.empty(0)))
    return Reading(model.given(statistics), rows, rows.released(), rows.tally.dropped)


def _in_memory(model: Likelihood, training: Training) -> Reading:
    rows = training.design
    model = model.given(rows.reduce(model.summarise, merge_statistics))
    kept: Rows = rows
    if model.encoding.recipe.borrows(rows.X):
        kept = BorrowedRows(rows, model.summarise, model.statistics)
    return Reading(model, rows, kept, training.dropped, training.index, training.table)
