"""What a pass finds out about partitions. Only distinct labels and moments leave them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from bayeslin import limits
from bayeslin.data.moments import Moments
from bayeslin.data.partitions.source import Chunk, Source
from bayeslin.data.tally import Tally
from bayeslin.data.variables.columns import Column
from bayeslin.errors import DataError, LimitError


@dataclass(frozen=True)
class Census:
    tally: Tally = field(default_factory=Tally)
    labels: Mapping[Any, Column] = field(default_factory=dict)  # each distinct value once
    moments: Mapping[str, Moments] = field(default_factory=dict)

    def __add__(self, other: Census) -> Census:
        tally = self.tally + other.tally
        if not (self.tally.used and other.tally.used):
            whole = self if self.tally.used else other
            return Census(tally, whole.labels, whole.moments)
        return Census(
            tally,
            {key: _union(column, other.labels[key]) for key, column in self.labels.items()},
            {key: moments + other.moments[key] for key, moments in self.moments.items()},
        )


def distinct(column: Column, is_labels: bool = True) -> Column:
    """Of a column that turns out to hold numbers, one value is enough to show that."""
    series = column.series.drop_duplicates() if is_labels else column.series.head(1).copy()
    if len(series) > limits.FACTOR_LEVELS:
        raise LimitError(
            f"Column {column.name!r} is read as labels, but has more than "
            f"{limits.FACTOR_LEVELS:,} distinct values. An ID column, numbers stored as text or "
            "a continuous response is the usual cause: convert it, or leave it out."
        )
    return Column(column.name, series, column.declared)


def _union(left: Column, right: Column) -> Column:
    both = [left.series, right.series]
    if left.categorical and right.categorical and left.series.dtype != right.series.dtype:
        if left.series.cat.ordered or right.series.cat.ordered:
            raise DataError(
                f"Column {left.name!r} has different ordered categories in different partitions. "
                "Give it one CategoricalDtype."
            )
        categories = left.series.cat.categories.union(right.series.cat.categories)
        both = [series.cat.set_categories(categories) for series in both]
    return distinct(Column(left.name, pd.concat(both), left.declared))


def take_census(source: Source, columns: list[str], count: Callable[[Chunk], Census]) -> Census:
    census = source.parts(columns).reduce(count, Census.__add__)
    census.tally.require_rows()
    return census
