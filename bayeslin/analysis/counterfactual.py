"""The same rows with raw columns set to other values, encoded as the fit would."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bayeslin.data.design import Design, NoRows
from bayeslin.data.encoding import Encoding
from bayeslin.data.schema import STRICT, Leniency
from bayeslin.data.variables.columns import as_frame, require_frame
from bayeslin.data.variables.vectors import read_weights
from bayeslin.errors import (
    DataError,
    OptionError,
    Unsupported,
    listing,
    recording,
    suggestion,
)
from bayeslin.fit import Fit
from bayeslin.prediction.groups import with_groups


@dataclass(frozen=True)
class Population:
    """Rows to average over: a raw `table` with a formula, and otherwise their `design`."""

    encoding: Encoding
    weights: np.ndarray
    table: Any = None
    design: Any = None
    groups: str = "own"  # which group effects the rows get
    leniency: Leniency = STRICT
    own: frozenset[str] = frozenset()  # grouping factors that keep their own effects regardless
    # If the rows are those of the survey that was fitted, each one's position in it.
    sampled: np.ndarray | None = None
    # The code of each group that training never saw, by its term and labels.
    new_groups: dict[tuple, int] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        fit: Fit,
        data: Any = None,
        weights: Any = None,
        groups: str = "own",
        leniency: Leniency = STRICT,
    ) -> Population:
        """The training rows unless there is `data`. `weights` replace the rows' own."""
        found = cls._read(fit, data, weights, groups, leniency)
        if fit.is_design_based and found.is_training_set(fit):
            return replace(found, sampled=np.arange(len(found)))
        return found

    def is_training_set(self, fit: Fit) -> bool:
        if isinstance(fit.rows, NoRows) or len(rows := fit.rows.in_memory()) != len(self):
            return False
        ratios = self.weights / rows.frequencies
        gaps = abs(self.setting({}).X - rows.X)
        same = not gaps.size or gaps.max() <= 1e-9 * abs(rows.X).max()
        return bool(same and np.allclose(ratios, ratios[0], rtol=1e-9, atol=0))

    @classmethod
    def _read(
        cls, fit: Fit, data: Any, weights: Any, groups: str, leniency: Leniency
    ) -> Population:
        encoding = fit.model.encoding
        if data is None:
            if encoding.formula and fit.table is None:
                raise Unsupported("the fit does not hold its raw rows; pass some as data=")
            rows = fit.rows.in_memory()
            whole = cls(encoding, rows.frequencies, fit.table, rows, groups, leniency)
            if weights is None:
                return whole
            if isinstance(weights, str):
                raise OptionError(f"weights={weights!r} names a column of data=, so pass data=.")
            index = pd.RangeIndex(len(rows)) if fit.index is None else fit.index
            return whole.weighted(read_weights(weights, fit.table, fit.table, index))
        encoded = encoding.encode(data, leniency=leniency)
        fit.extent.warn_if_far(encoding, encoded)
        table = require_frame(data) if encoding.formula else as_frame(data)
        if weights is None and encoding.recipe.weight_kind != "precision":  # which counts no rows
            weights = encoding.weight_column_in(table)
        weights = read_weights(weights, data, table, encoded.index)
        ones = np.ones(len(encoded.index))
        if table is None or not encoding.formula:
            return cls(encoding, ones, None, encoded.design, groups, leniency).weighted(weights)
        complete = encoded.complete
        if encoding.recipe.generative:  # which would predict from a row's other columns
            complete = table[list(encoding.variables)].notna().all(axis=1).to_numpy()
        if len(table) and not complete.any():
            raise DataError("data= has no complete rows to average over.")
        return cls(encoding, ones, table, None, groups, leniency).weighted(
            complete * (1.0 if weights is None else weights)
        )

    def weighted(self, weights: np.ndarray | None) -> Population:
        weights = self.weights if weights is None else weights
        if not weights.any():
            raise DataError("There are no rows with a positive weight to average over.")
        return replace(self, weights=weights)[slice(None) if weights.all() else weights > 0]

    def __len__(self) -> int:
        return len(self.weights)

    def __getitem__(self, rows: slice | np.ndarray) -> Population:
        sampled = None if self.sampled is None else self.sampled[rows]
        some = replace(self, weights=self.weights[rows], sampled=sampled)
        if self.table is None:
            return replace(some, design=self.design[rows])
        return replace(some, table=self.table.iloc[rows], design=None)

    @property
    def factors(self) -> dict[str, str]:
        """Which effects each grouping factor gets, as `groups=` names them."""
        labels = (term.label for term in self.encoding.blocks if term.is_random)
        return {label: "own" if label in self.own else self.groups for label in labels}

    def column(self, name: str) -> pd.Series:
        known = list(self.encoding.columns if self.table is None else self.table.columns)
        if name not in known:
            raise OptionError(
                f"There is no column {name!r} among {listing(known)}.{suggestion(name, known)} "
                "Rows with other columns can be passed as data=."
            )
        if self.table is not None:
            return self.table[name]
        values = _dense_column(self.design.X, known.index(name))
        if (levels := self.encoding.levels.get(known.index(name))) is None:
            return pd.Series(values)
        return pd.Series(
            pd.Categorical.from_codes(np.nan_to_num(values, nan=-1).astype(int), levels)
        )

    def setting(self, columns: Mapping[str, Any]) -> Design:
        """Each column is set to one value, or to one for each row."""
        if self.table is not None:
            table = self.table.copy(deep=False)
            for name, values in columns.items():
                table[name] = values
            with recording(show=False):  # the rows have had their warnings already
                rows = self.encoding.encode(table, leniency=self.leniency).design
            rows = with_groups(self.encoding, rows, self.groups, self.own)
            # One new group still has a cell of its own in (1 | g:c) for each level set for c.
            return self._with_stable_codes(
                rows, table[[*columns]] if self.groups == "new" else table
            )
        X = self.design.X if sparse.issparse(self.design.X) else self.design.X.copy()
        for name, values in columns.items():
            at = self.encoding.columns.index(name)
            if (levels := self.encoding.levels.get(at)) is not None:
                values = levels.index(values)
            if sparse.issparse(X):
                place = np.arange(X.shape[0]), np.full(X.shape[0], at)
                X = X + sparse.csr_array((values - _dense_column(X, at), place), shape=X.shape)
            else:
                X[:, at] = values
        return replace(self.design, X=X)

    def _with_stable_codes(self, rows: Design, table: pd.DataFrame) -> Design:
        """Encoding numbers new groups afresh each time, which would mix up their effects."""
        blocks = list(rows.blocks)
        for at, (schema, block) in enumerate(zip(self.encoding.blocks, rows.blocks, strict=True)):
            known = len(schema.levels)
            if block.codes is None or not (new := np.flatnonzero(block.codes >= known)).size:
                continue
            names = [name for name in table if f":{name}:" in f":{schema.label}:"]
            _, first, which = np.unique(block.codes[new], return_index=True, return_inverse=True)
            stable = [
                self.new_groups.setdefault((at, *labels), len(self.new_groups))
                for labels in table.iloc[new[first]][names].to_numpy(object)
            ]
            codes = block.codes.copy()
            codes[new] = known + np.array(stable)[which]
            blocks[at] = replace(block, codes=codes)
        return replace(rows, blocks=tuple(blocks))


def _dense_column(X: Any, at: int) -> np.ndarray:
    column = X[:, [at]]
    return (column.toarray() if sparse.issparse(column) else column)[:, 0]
