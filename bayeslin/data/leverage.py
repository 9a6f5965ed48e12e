"""How unusual a row's combination of values is, beside those of the training rows."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from operator import add

import numpy as np
from scipy import sparse
from scipy.special import fdtri

from bayeslin.data.design import Design, Rows, rows_of
from bayeslin.data.moments import Moments
from bayeslin.parallel import spans

_MOST_COLUMNS = 500
_UNUSUAL = 0.002  # the share of training rows that set the limit
# As a share of a column's sd. A direction that no training row spans has this spread.
_LEAST_SPREAD = 1e-8
_BLOCK_CELLS = 2**18


@dataclass(frozen=True)
class Leverage:
    """A row's leverage is 1 / count + |(x - centre) · whitening|²."""

    centre: np.ndarray
    whitening: np.ndarray
    count: float
    limit: float  # the leverage of the most unusual training rows, each left out

    @classmethod
    def of(cls, rows: Rows, width: int, levels: Mapping[int, tuple]) -> Leverage | None:
        """None if the columns are too many to keep, or so many that every new row is unusual."""
        if width + sum(map(len, levels.values())) - len(levels) > _MOST_COLUMNS:
            return None
        moments = rows.reduce(partial(_moments, levels), add)
        count, root = moments.count, moments.root / moments.scale
        if count < 3:
            return None
        _, spreads, axes = np.linalg.svd(root / np.sqrt(count))
        rank = int((spreads > _LEAST_SPREAD).sum())
        if count < rank + 3:
            return None
        spreads = np.pad(spreads, (0, len(axes) - len(spreads))).clip(_LEAST_SPREAD)
        whitening = np.ascontiguousarray((axes / moments.scale).T / (spreads * np.sqrt(count)))
        unscaled, top = cls(moments.mean, whitening, count, 1.0), _UNUSUAL * count
        largest = rows.reduce(
            lambda block: _largest(top, [unscaled.ratios(block, levels), block.frequencies]),
            lambda left, right: _largest(top, np.hstack([left, right])),
        )
        seen = largest[0, -1]
        # A level's only row has a leverage of 1, and so has a new row of that level.
        left_out = seen / (1 - seen) if seen < 1 - 1e-6 else 1 + 1e-6
        # Few rows show little of the tail, so the limit is at least that of normal columns.
        ratio = fdtri(rank, count - rank, 1 - _UNUSUAL) if rank else 0
        normal = (1 + (count + 1) * rank / (count - rank) * ratio) / count
        return cls(moments.mean, whitening, count, float(max(left_out, normal)))

    def ratios(self, rows: Design, levels: Mapping[int, tuple]) -> np.ndarray:
        """Each row's leverage over the limit; NaN if one of its values is missing."""
        white = ((X - self.centre) @ self.whitening for _, X in _dense(rows, levels))
        squares = np.concatenate([np.vecdot(each, each) for each in white])
        return (1 / self.count + squares) / self.limit


def _dense(rows: Design, levels: Mapping[int, tuple]) -> Iterator[tuple[slice, np.ndarray]]:
    """Runs of rows, with a column for each level in place of a column of their codes."""
    width = rows.X.shape[1] + sum(map(len, levels.values()))
    for span in spans(len(rows), _BLOCK_CELLS // (width + 1)) or [slice(0)]:
        X = rows_of(rows.X, span)
        X = X.toarray() if sparse.issparse(X) else X
        if levels:
            marks = [
                np.where(np.isnan(X[:, [at]]), np.nan, X[:, [at]] == np.arange(len(labels)))
                for at, labels in levels.items()
            ]
            X = np.hstack([np.delete(X, list(levels), axis=1), *marks])
        yield span, X


def _moments(levels: Mapping[int, tuple], rows: Design) -> Moments:
    parts = []
    for span, X in _dense(rows, levels):
        complete = ~np.isnan(X).any(axis=1)
        parts.append(Moments.of(X[complete].astype(float), rows.frequencies[span][complete]))
    return sum(parts[1:], parts[0])


def _largest(weight: float, pairs: list[np.ndarray] | np.ndarray) -> np.ndarray:
    """Of (values, weights), the largest values that together reach this weight."""
    known = np.compress(~np.isnan(pairs[0]), pairs, axis=1)
    ordered = known[:, np.argsort(-known[0])]
    return ordered[:, : np.searchsorted(ordered[1].cumsum(), weight) + 1]
