"""What predictions of numbers and of classes share."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from bayeslin import progress
from bayeslin.data.design import Design
from bayeslin.fit import Fit
from bayeslin.parallel import parallel_map, spans
from bayeslin.prediction.groups import uses_effects
from bayeslin.regression.classical import classical_interval, has_classical_interval
from bayeslin.regression.group_average import is_averaged
from bayeslin.regression.record import Regression

_BLOCK_CELLS = 2**17
_BLOCKS_AT_ONCE = 256


def by_blocks(work: Callable[[slice], np.ndarray], rows: int, cells_per_row: int) -> np.ndarray:
    """Stack `work(span)` over spans of the rows, along the first axis."""
    blocks, result = spans(rows, max(_BLOCK_CELLS // cells_per_row, 8)), None
    with progress.counting(len(blocks)) as report:
        for batch in spans(len(blocks), _BLOCKS_AT_ONCE):
            parts = parallel_map(work, blocks[batch])
            for span, part in zip(blocks[batch], parts, strict=True):
                if result is None:
                    result = np.empty((rows, *part.shape[1:]), part.dtype)
                result[span] = part
            report(batch.stop)
    assert result is not None
    return result


def equal_tails(draws: np.ndarray, prob: float) -> np.ndarray:
    """(draws, ...) -> (..., 2). The ends are draws themselves, so counts stay whole."""
    ordered, outside = np.moveaxis(draws, 0, -1).copy(), count_outside(len(draws), prob)
    ordered.partition(outside, axis=-1)  # one place at a time is several times faster than two
    lower, rest = ordered[..., outside].copy(), ordered[..., outside:]
    rest.partition(-1 - outside, axis=-1)
    return np.stack([lower, rest[..., -1 - outside]], axis=-1)


def count_outside(draws: int, prob: float) -> int:
    """How many draws lie beyond each end of an interval."""
    return max(int(np.ceil(draws * (1 - prob) / 2 - 1e-9)) - 1, 0)


def classical_ends(fit: Fit, rows: Design, prob: float, kind: str) -> np.ndarray | None:
    """(rows, ..., 2): the textbook interval of a point estimate, if it has one."""
    model = fit.model
    if fit.posterior.deviations is None or not (
        isinstance(model, Regression) and has_classical_interval(model, kind)
    ):
        return None
    if uses_effects(model.encoding, rows):
        return None
    if is_averaged(rows) and not (kind == "mean" and fit.regression.mean_is_linear):
        return None

    def ends(span: slice) -> np.ndarray:
        interval = classical_interval(model, fit.posterior, rows[span], prob, kind)
        return np.moveaxis(interval, 0, -1)

    return by_blocks(ends, len(rows), rows.X.shape[1] + 1)
