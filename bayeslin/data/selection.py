"""The rows that can be used: those that are complete and have a positive weight."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from bayeslin.data.tally import Tally
from bayeslin.data.variables.columns import Column


@dataclass(frozen=True)
class Selection:
    X: Any  # a frame of the columns that the model reads, or a matrix
    index: pd.Index
    y: Column | None = None  # as it was passed; a formula has a response of its own
    weights: np.ndarray | None = None
    named: bool = True  # scikit-learn counts a header as names only if it is all text
    columns: dict[str, Column] = field(default_factory=dict)  # those of X, for a formula
    tally: Tally = field(default_factory=Tally)

    @property
    def header(self) -> tuple[str, ...] | None:
        return tuple(self.X.columns.tolist()) if isinstance(self.X, pd.DataFrame) else None


def only(rows: Selection, keep: np.ndarray) -> Selection:
    """Some of the usable rows, as if the others had not been given."""
    some, tally = usable(rows, None, {"": ~keep}), rows.tally
    return replace(some, tally=replace(tally, used=some.tally.used, weight=some.tally.weight))


def usable(rows: Selection, classes: Column | None, lost: Mapping[str, np.ndarray]) -> Selection:
    """`classes` is the response, if it has them. `lost` marks the rows that each column spoils."""
    X, index, y, weights, columns = rows.X, rows.index, rows.y, rows.weights, rows.columns
    wanted = np.ones(len(index), dtype=bool) if weights is None else weights > 0
    gaps = tuple(name for name, missing in lost.items() if missing[wanted].any())
    keep = reduce(lambda keep, name: keep & ~lost[name], gaps, wanted)
    unused: tuple = ()
    if not keep.all():
        if classes is not None:
            codes, labels = classes.take(~keep).labelled
            unused = tuple(labels[code] for code in np.unique(codes) if code >= 0)
        X = X.iloc[keep] if isinstance(X, pd.DataFrame) else X[keep]
        index = X.index if isinstance(X, pd.DataFrame) else index[keep]
        columns = {name: Column(name, X[name]) for name in columns}
        y = None if y is None else y.take(keep)
        weights = None if weights is None else weights[keep]
    dropped = int(np.count_nonzero(wanted)) - len(index)
    tally = Tally.of(len(keep), len(index), weights, dropped, gaps, unused)
    return replace(rows, X=X, index=index, y=y, weights=weights, columns=columns, tally=tally)
