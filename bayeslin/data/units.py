"""A likelihood is a product over units. A unit is one row, or else all the rows of a stratum."""

from __future__ import annotations

import numpy as np

from bayeslin.parallel import spans


class Units:
    """Each row is a unit. Values run along their last axis, by row or by unit."""

    noun, plural = "row", "rows"

    def __init__(self, count: int) -> None:
        self.count = count

    def __len__(self) -> int:
        return self.count

    def sum(self, by_row: np.ndarray) -> np.ndarray:
        return by_row

    def first(self, by_row: np.ndarray) -> np.ndarray:
        """Each unit's first row's value."""
        return by_row

    def spread(self, by_unit: np.ndarray) -> np.ndarray:
        """Each row's unit's value."""
        return by_unit

    def spans(self, size: int) -> list[slice]:
        """Runs of about `size` rows, which split no unit."""
        return spans(self.count, size)


class Strata(Units):
    """In the order of their codes. A stratum's rows need not be neighbours."""

    noun, plural = "stratum", "strata"

    def __init__(self, codes: np.ndarray) -> None:
        _, self.of_rows, self.sizes = np.unique(codes, return_inverse=True, return_counts=True)
        self.order = np.argsort(self.of_rows, kind="stable")
        self.starts = np.cumsum(self.sizes) - self.sizes
        super().__init__(len(self.sizes))
        # reduceat is slow over short runs. Small sets of one size are the columns of a table.
        is_table = len(self) and self.sizes.min() == self.sizes.max() <= len(self)
        self._table = self.order.reshape(len(self), -1).T.copy() if is_table else None

    def sum(self, by_row: np.ndarray) -> np.ndarray:
        return self.reduce(np.add, by_row)

    def reduce(self, function: np.ufunc, by_row: np.ndarray) -> np.ndarray:
        if self._table is not None:
            return function.reduce(by_row.take(self._table, axis=-1), axis=-2)
        return function.reduceat(by_row.take(self.order, axis=-1), self.starts, axis=-1)

    def log_sum_exp(self, by_row: np.ndarray) -> np.ndarray:
        top = self.reduce(np.maximum, by_row)
        return top + np.log(self.sum(np.exp(by_row - self.spread(top))))

    def first(self, by_row: np.ndarray) -> np.ndarray:
        return by_row[..., self.order[self.starts]]

    def spread(self, by_unit: np.ndarray) -> np.ndarray:
        return by_unit.take(self.of_rows, axis=-1)

    def spans(self, size: int) -> list[slice]:
        if not (rows := len(self.order)):
            return [slice(0, 0)]
        last = self.spread(self.order[self.starts + self.sizes - 1])
        ends = 1 + np.flatnonzero(np.maximum.accumulate(last) == np.arange(rows))
        cuts = np.unique(ends[np.searchsorted(ends, [run.stop for run in spans(rows, size)])])
        return [*map(slice, [0, *cuts[:-1].tolist()], cuts.tolist())]

    def rows_in(self, strata: slice | np.ndarray) -> np.ndarray:
        """Stratum after stratum."""
        sizes = self.sizes[strata]
        within = np.arange(sizes.sum()) - np.repeat(np.cumsum(sizes) - sizes, sizes)
        return self.order[np.repeat(self.starts[strata], sizes) + within]

    def are_whole(self, rows: slice | np.ndarray) -> bool:
        """Whether these rows hold each of their strata exactly once."""
        present, sizes = np.unique(self.of_rows[rows], return_counts=True)
        once = isinstance(rows, slice) or rows.dtype == bool or len(np.unique(rows)) == len(rows)
        return once and bool((sizes == self.sizes[present]).all())

    def centred(self, columns: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """(rows, columns) less each stratum's mean. What is constant there becomes exactly 0."""
        moved = columns.T - self.spread(self.first(columns.T))
        return (moved - self.spread(self.sum(moved * weights) / self.sum(weights))).T.copy()
