"""A number that tells data sets apart, so that one seed gives them independent draws.

It comes from sums over the rows, rounded far above their rounding error. So it does not depend
on how the rows are ordered, split or stored, nor on whether repeats are written as weights.
"""

from __future__ import annotations

import hashlib
from operator import add

import numpy as np

from bayeslin.data.design import Design, Rows
from bayeslin.data.moments import Moments, Statistics

# Not every statistic will do: some count rows, whatever their weights.
_TOTALS = "count", "class_counts", "ones", "level_counts", "sums", "events"
_MOST_CORRELATED = 200  # wider sparse columns keep no cross-products


def fingerprint(statistics: Statistics, rows: Rows | None) -> int:
    """63 bits. Give `rows` if the statistics do not say which rows have which response."""
    marks = [_blend(np.arcsinh(statistics[name])) for name in _TOTALS if name in statistics]
    for name in sorted(statistics):
        if name.startswith("moments"):
            marks += _marks(statistics[name])
    if rows is not None:
        marks.append(np.arcsinh(rows.reduce(_pairing, add) / statistics["count"]))
    # The offset keeps round numbers away from the steps.
    steps = np.floor(np.nan_to_num(marks) * 1e7 + 1 / np.pi).astype("<f8")
    return int.from_bytes(hashlib.sha256(steps.tobytes()).digest()[:8]) >> 1


def _marks(moments: Moments) -> list[float]:
    size = abs(moments.mean)
    scale = np.where(moments.sd > 1e-13 * size, moments.sd, size + 1)  # or constant, to rounding
    marks = [_blend(np.log(scale)), _blend(np.arcsinh(moments.mean / scale))]
    if moments.root.ndim == 2 and len(scale) <= _MOST_CORRELATED:
        blended = moments.root @ (_shares(np.arange(len(scale))) / scale)
        marks.append(np.arcsinh(blended @ blended / (moments.count or 1)))
    return marks


def _pairing(rows: Design) -> float:
    """How the responses line up with the columns and the groups."""
    scores = rows.X @ _shares(np.arange(rows.X.shape[1]))
    scores = scores + sum(_shares(block.codes) for block in rows.blocks if block.codes is not None)
    return float(rows.frequencies @ (np.arcsinh(rows.response) * scores))


def _blend(values: np.ndarray) -> float:
    return float(np.ravel(values) @ _shares(np.arange(np.size(values))))


def _shares(positions: np.ndarray) -> np.ndarray:
    """Unrelated multipliers, so that values which trade places give another sum."""
    return 2 + np.sin(positions + 1.0)
