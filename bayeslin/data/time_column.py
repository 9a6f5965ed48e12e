"""The column that seems to give the time of each row, whether or not the formula has it."""

from __future__ import annotations

from collections.abc import Collection
from contextlib import suppress

import numpy as np
import pandas as pd

from bayeslin.data.clusters import times_of
from bayeslin.data.variables.columns import Column
from bayeslin.errors import DataError

# Those that come round again, such as months, give the order of time only if nothing else does.
_NAMES = (
    *("timestamp", "datetime", "date", "time", "t", "year", "yr", "period", "wave"),
    *("quarter", "month", "week", "day"),
)


def find_time(
    frame: pd.DataFrame, index: pd.Index, others: Collection[str]
) -> tuple[str, np.ndarray] | None:
    """Its name, and its values in the rows of `index`. It is none of the `others`."""
    ranks = {}
    for name, dtype in zip(frame.columns.tolist(), frame.dtypes.tolist(), strict=True):
        if isinstance(name, str) and name not in others and "`" not in name:
            if dtype.kind == "M" or isinstance(dtype, pd.PeriodDtype):
                ranks[name] = -1
            elif name.casefold() in _NAMES:
                ranks[name] = _NAMES.index(name.casefold())
    is_whole = len(frame) == len(index)
    if not (ranks and frame.columns.is_unique and (is_whole or frame.index.is_unique)):
        return None
    for name in sorted(ranks, key=lambda each: (ranks[each], each)):
        column = Column(name, frame[name] if is_whole else frame[name].loc[index])
        with suppress(DataError):
            if not column.missing.any() and np.ptp(times := times_of(column)) > 0:
                return name, times
    return None
