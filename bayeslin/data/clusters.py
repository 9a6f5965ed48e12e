"""The columns that `errors=` names, as numbers."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import pandas as pd

from bayeslin.data.errors_option import Errors
from bayeslin.data.variables.columns import EXACT_INTEGERS, Column
from bayeslin.errors import DataError


def read_clusters(errors: Errors, columns: Mapping[str, Column]) -> np.ndarray | None:
    """For `Design.clusters`. None unless all the columns are there."""
    if not errors.columns or not columns.keys() >= set(errors.columns):
        return None
    read = times_of if errors.kind == "serial" else _labels_of
    return np.array([read(columns[name]) for name in errors.columns]).T


def _labels_of(column: Column) -> np.ndarray:
    """A number for each label, which is the same in every partition of the rows."""
    if column.content in ("number", "boolean"):
        keys = column.numbers()
        if not (huge := abs(keys) >= EXACT_INTEGERS).any():
            return keys
        return np.where(huge, _hashed(column.series), keys)
    return _hashed(column.series)


def _hashed(series: pd.Series) -> np.ndarray:
    codes, labels = pd.factorize(series)
    hashes = pd.util.hash_array(np.array(list(map(str, labels)), dtype=object))
    return (hashes >> 11).astype(float)[codes]


def times_of(column: Column) -> np.ndarray:
    """Numbers in the order of time."""
    series = column.series
    if column.content in ("number", "boolean", "empty"):
        return column.numbers()
    if column.categorical and series.cat.ordered:
        return series.cat.codes.to_numpy(float)
    codes, labels = pd.factorize(series)
    labels = pd.Index(labels.tolist()) if column.categorical else labels
    if isinstance(labels, pd.PeriodIndex):
        labels = labels.to_timestamp()
    if not isinstance(labels, pd.TimedeltaIndex):
        dates = pd.to_datetime(labels, format="ISO8601", errors="coerce", utc=True)
        if dates.hasnans:
            raise DataError(
                f"Column {column.name!r} must give the order of time, but has "
                f"{column.cell(np.argmax(dates.isna()[codes]))}. Use numbers, dates such as "
                "2020-01-31, or an ordered Categorical."
            )
        labels = dates - pd.Timestamp(0, unit="s", tz="UTC")
    return labels.total_seconds().to_numpy()[codes]
