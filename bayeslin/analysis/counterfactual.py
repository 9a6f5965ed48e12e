"""The same rows with one raw column set to other values, encoded as the fit would."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bayeslin.data.design import Design
from bayeslin.data.encoding import Encoding
from bayeslin.data.variables.columns import as_frame, require_frame
from bayeslin.data.variables.vectors import read_weights
from bayeslin.errors import DataError, OptionError, Unsupported, listing, recording, suggestion
from bayeslin.fit import Fit


@dataclass(frozen=True)
class Population:
    """Rows to average over: a raw `table` with a formula, and otherwise their `design`."""

    encoding: Encoding
    weights: np.ndarray
    table: Any = None
    design: Any = None

    @classmethod
    def of(cls, fit: Fit, data: Any = None) -> Population:
        encoding = fit.model.encoding
        if data is None:
            if encoding.formula and fit.table is None:
                raise Unsupported("the fit does not hold its raw rows; pass some as data=")
            rows = fit.rows.in_memory()
            return cls(encoding, rows.frequencies, fit.table, rows)
        encoded = encoding.encode(data)
        table = require_frame(data) if encoding.formula else as_frame(data)
        weights = read_weights(encoding.weight_column_in(table), data, table, encoded.index)
        weights = np.ones(len(encoded.index)) if weights is None else weights
        if not weights.any():
            raise DataError("data= has no rows with a positive weight to average over.")
        if table is None or not encoding.formula:
            return cls(encoding, weights[weights > 0], design=encoded.design[weights > 0])
        keep = table[list(encoding.variables)].notna().all(axis=1).to_numpy() & (weights > 0)
        if not keep.any():
            raise DataError("data= has no complete rows to average over.")
        return cls(encoding, weights[keep], table[keep])

    def column(self, name: str) -> pd.Series:
        known = list(self.encoding.columns if self.table is None else self.table.columns)
        if name not in known:
            raise OptionError(
                f"There is no column {name!r} among {listing(known)}.{suggestion(name, known)} "
                "Rows with other columns can be passed as data=."
            )
        if self.table is not None:
            return self.table[name]
        values = self._encoded(known.index(name))
        if (levels := self.encoding.levels.get(known.index(name))) is None:
            return pd.Series(values)
        return pd.Series(
            pd.Categorical.from_codes(np.nan_to_num(values, nan=-1).astype(int), levels)
        )

    def _encoded(self, at: int) -> np.ndarray:
        column = self.design.X[:, [at]]
        return (column.toarray() if sparse.issparse(column) else column)[:, 0]

    def setting(self, name: str, values: Any) -> Design:
        """`values` is one value, or one for each row."""
        if self.table is not None:
            table = self.table.copy(deep=False)
            table[name] = values
            with recording(show=False):  # the rows have had their warnings already
                return self.encoding.encode(table).design
        at, X = self.encoding.columns.index(name), self.design.X
        if (levels := self.encoding.levels.get(at)) is not None:
            values = levels.index(values)
        if sparse.issparse(X):
            place = np.arange(X.shape[0]), np.full(X.shape[0], at)
            X = X + sparse.csr_array((values - self._encoded(at), place), shape=X.shape)
        else:
            X = X.copy()
            X[:, at] = values
        return replace(self.design, X=X)
