"""The first pass over users' rows, whether they are in memory or in partitions."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bayeslin.data import partitioned
from bayeslin.data.borrowed import BorrowedRows
from bayeslin.data.design import Design, Rows
from bayeslin.data.encoding import Encoding
from bayeslin.data.extent import Extent
from bayeslin.data.moments import Statistics, merge_statistics
from bayeslin.data.partitioned import PartitionedRows, as_source
from bayeslin.data.partitions.source import Source
from bayeslin.data.schema import Recipe, Training
from bayeslin.data.survey import learn
from bayeslin.data.thinning import Thinned
from bayeslin.data.weights import row_counts
from bayeslin.errors import DataWarning, recording, warn
from bayeslin.model import Model, Specification
from bayeslin.regression.absorbed import pruning
from bayeslin.regression.specification import RegressionSpecification

type _Totals = tuple[Statistics, Extent, Thinned | None]


@dataclass(frozen=True)
class FirstPass:
    model: Model
    rows: Rows  # for the engines
    kept: Rows  # for the fit to keep
    dropped: int
    extent: Extent
    index: pd.Index | None = None
    table: pd.DataFrame | None = None
    sample: Design | None = None  # some of a regression's rows, if they are in partitions


def read_first(
    recipe: Recipe, specify: Callable[[Encoding], Specification], X: Any, y: Any, weights: Any
) -> FirstPass:
    """Learn the encoding too."""
    source = as_source(X, y, weights)
    if source is None:
        with recording() as said:
            encoding, training = learn(recipe, X, y, weights)
        if encoding.absorbed:
            relearn = partial(_relearn, recipe, (X, y, weights), said)
            return _absorbing(specify, encoding, training, relearn)
        return _in_memory(specify(encoding), training)
    encoding, rows, totals = partitioned.learn(recipe, source, lambda e: _read(specify(e), source))
    return _in_parts(specify(encoding), rows, totals)


def _absorbing(
    specify: Callable[[Encoding], Specification],
    encoding: Encoding,
    training: Training,
    relearn: Callable[[np.ndarray], pruning.Read],
) -> FirstPass:
    specification = specify(encoding)
    assert isinstance(specification, RegressionSpecification)  # the others have refused
    specification.require_possible(training)
    family = specification.family
    encoding, training = pruning.without_infinite_effects(encoding, training, family, relearn)
    read = _in_memory(specify(encoding), training)
    fewer = pruning.without_redundant_columns(encoding, training, read.model.statistics)
    return read if fewer is None else _in_memory(specify(fewer[0]), fewer[1])


def _relearn(
    recipe: Recipe, table: tuple[Any, Any, Any], said: list[str], keep: np.ndarray
) -> pruning.Read:
    """From some of the rows, without repeating what was `said` of them all."""
    with recording(show=False) as messages:
        read = learn(recipe, *table, keep=keep)
    for message in messages:
        if message not in said and ". Dropped " not in message:
            warn(message, DataWarning)
    return read


def read_more(specification: Specification, X: Any, y: Any, weights: Any) -> FirstPass:
    """With the specification's own encoding. There may be no rows."""
    encoding = specification.encoding
    if (source := as_source(X, y, weights)) is None:
        return _in_memory(specification, encoding.encode_labelled(X, y, weights))
    rows, totals = _read(specification, source)
    if not rows.tally.used:
        totals = _totals(specification, Design(np.empty((0, len(encoding.columns))), np.empty(0)))
    return _in_parts(specification, rows, totals)


def _in_memory(specification: Specification, training: Training) -> FirstPass:
    specification.require_possible(training)
    rows = training.design
    statistics, extent, _ = rows.reduce(partial(_totals, specification), _merge)
    model = specification.build(specification.with_whole(statistics, rows))
    kept: Rows = rows
    if model.encoding.recipe.borrows(rows.X):
        kept = BorrowedRows(rows, partial(_summarise, specification), model.statistics)
    return FirstPass(model, rows, kept, training.dropped, extent, training.index, training.table)


def _read(specification: Specification, source: Source) -> tuple[PartitionedRows, _Totals]:
    thins = isinstance(specification, RegressionSpecification)
    totals, check = partial(_totals, specification, thins=thins), specification.require_possible
    return partitioned.read(specification.encoding, source, totals, _merge, check=check)


def _in_parts(specification: Specification, rows: PartitionedRows, totals: _Totals) -> FirstPass:
    model = specification.build(totals[0])
    sample = None if totals[2] is None else totals[2].rows
    return FirstPass(model, rows, rows.released(), rows.tally.dropped, totals[1], sample=sample)


def _totals(specification: Specification, rows: Design, thins: bool = False) -> _Totals:
    return _summarise(specification, rows), Extent.of(rows), Thinned.of(rows) if thins else None


def _summarise(specification: Specification, rows: Design) -> Statistics:
    return {**specification.summarise(rows), **row_counts(rows)}


def _merge(left: _Totals, right: _Totals) -> _Totals:
    thinned = left[2] + right[2] if left[2] and right[2] else None
    return merge_statistics(left[0], right[0]), left[1] + right[1], thinned
