"""The first pass over users' rows, whether they are in memory or in partitions."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bayeslin.data.borrowed import BorrowedRows
from bayeslin.data.design import Design, Rows
from bayeslin.data.encoding import Encoding, Recipe, Training, learn
from bayeslin.data.extent import Extent
from bayeslin.data.moments import Statistics, merge_statistics
from bayeslin.data.partitions.inputs import as_source
from bayeslin.data.weights import row_counts
from bayeslin.errors import OptionError
from bayeslin.model import Model, Specification

type _Totals = tuple[Statistics, Extent]


@dataclass(frozen=True)
class FirstPass:
    model: Model
    rows: Rows  # for the engines
    kept: Rows  # for the fit to keep
    dropped: int
    extent: Extent
    index: pd.Index | None = None
    table: pd.DataFrame | None = None


def read_first(
    recipe: Recipe, specify: Callable[[Encoding], Specification], X: Any, y: Any, weights: Any
) -> FirstPass:
    """Learn the encoding too."""
    source = as_source(X, y, weights)
    if source is not None or recipe.partial:
        _refuse_sampling_weights(recipe)
    if source is None:
        encoding, training = learn(recipe, X, y, weights)
        return _in_memory(specify(encoding), training)
    from bayeslin.data import partitioned

    encoding, rows, (statistics, extent) = partitioned.learn(
        recipe,
        source,
        lambda encoding: partial(_totals, specify(encoding)),
        _merge,
        lambda encoding: specify(encoding).require_possible,
    )
    model = specify(encoding).build(statistics)
    return FirstPass(model, rows, rows.released(), rows.tally.dropped, extent)


def read_more(specification: Specification, X: Any, y: Any, weights: Any) -> FirstPass:
    """With the specification's own encoding. There may be no rows."""
    encoding = specification.encoding
    _refuse_sampling_weights(encoding.recipe)
    if (source := as_source(X, y, weights)) is None:
        return _in_memory(specification, encoding.encode_labelled(X, y, weights))
    from bayeslin.data import partitioned

    rows, totals = partitioned.read(
        encoding,
        source,
        partial(_totals, specification),
        _merge,
        check=specification.require_possible,
    )
    if not rows.tally.used:
        totals = _totals(specification, Design(np.empty((0, len(encoding.columns))), np.empty(0)))
    statistics, extent = totals
    return FirstPass(
        specification.build(statistics), rows, rows.released(), rows.tally.dropped, extent
    )


def _refuse_sampling_weights(recipe: Recipe) -> None:
    if recipe.weight_kind == "sampling":
        raise OptionError(
            "Sampling weights are scaled over all the rows at once, so they take no batches or "
            "partitions. Fit one table in memory."
        )


def _in_memory(specification: Specification, training: Training) -> FirstPass:
    specification.require_possible(training)
    rows = training.design
    statistics, extent = rows.reduce(partial(_totals, specification), _merge)
    model = specification.build(statistics)
    kept: Rows = rows
    if model.encoding.recipe.borrows(rows.X):
        kept = BorrowedRows(rows, partial(_summarise, specification), model.statistics)
    return FirstPass(model, rows, kept, training.dropped, extent, training.index, training.table)


def _totals(specification: Specification, rows: Design) -> _Totals:
    return _summarise(specification, rows), Extent.of(rows)


def _summarise(specification: Specification, rows: Design) -> Statistics:
    return {**specification.summarise(rows), **row_counts(rows)}


def _merge(left: _Totals, right: _Totals) -> _Totals:
    return merge_statistics(left[0], right[0]), left[1] + right[1]
