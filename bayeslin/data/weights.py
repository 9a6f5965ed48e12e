"""What the rows' weights are taken to mean."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy import sparse

from bayeslin.data.design import PRECISION, Design
from bayeslin.data.moments import Statistics
from bayeslin.errors import DataWarning, warn

WEIGHT_KINDS = ("frequency", "precision", "sampling")
_LARGE_WEIGHT = 5  # on average
_FEW_ROWS, _LONG_TABLE = 20, 100
_ROWS_LOOKED_AT = 20


def weighted_as(kind: str | None, rows: Design, mean: float | None = None) -> Design:
    """From rows that hold the user's weights to rows whose `weights` are frequencies.

    `mean` is that of all the weights, if these rows are only a part.
    """
    if kind == "precision":
        return replace(rows, weights=None, extras={**rows.extras, PRECISION: rows.frequencies})
    if kind == "sampling" and rows.weights is not None and len(rows):
        # As they stand they would count the population as observed, and drown the prior.
        return replace(rows, weights=rows.weights / (mean or rows.weights.mean()))
    return rows


def row_counts(rows: Design) -> Statistics:
    """Statistics that go beside a model's own. Fits saved in earlier formats lack some."""
    fractional = single = measured = 0
    if (weights := rows.weights) is not None and len(rows):
        fractional = (abs(weights - weights.round()) > 1e-9 * weights).sum()
        single, first = (weights == 1).sum(), rows.take_units(slice(_ROWS_LOOKED_AT))
        cells = first.X.data if sparse.issparse(first.X) else first.X
        measured = len(rows) * bool((cells % 1).any() or (first.response % 1).any())
    return {
        "rows": np.asarray(len(rows)),
        "fractional_rows": np.asarray(fractional),
        "single_and_measured_rows": np.array([single, measured]),
    }


def _unlike_counts(statistics: Statistics) -> bool:
    """Whether whole weights are too large for rows such as these to have repeated so often.

    Measurements seldom repeat exactly, and a long table of counts has many cells of one.
    """
    if "single_and_measured_rows" not in statistics:
        return False
    rows, (single, measured) = statistics["rows"], statistics["single_and_measured_rows"]
    if statistics["count"] < _LARGE_WEIGHT * rows:
        return False
    return bool(measured >= _FEW_ROWS or (rows >= _LONG_TABLE and single < rows / 10))


def warn_of_fractional(kind: str | None, statistics: Statistics) -> None:
    """And of whole weights that do not look like frequencies either."""
    fractional = statistics.get("fractional_rows", 0)
    if kind is None and (fractional or _unlike_counts(statistics)):
        warn(
            "Set weight_kind to 'sampling' for survey or class-balancing weights, 'precision' for "
            f"inverse variances, or else 'frequency'. {'Fractional' if fractional else 'Large'} "
            f"weights were taken as frequencies, so the {int(statistics['rows']):,} rows count as "
            f"{rounded(statistics['count'])} independent observations. For other weights that "
            "makes the intervals wrong.",
            DataWarning,
        )


def describe_rows(kind: str | None, statistics: Statistics) -> str:
    """How many rows there are, for the printed fit."""
    count = rounded(statistics["count"])
    if statistics.get("strata", 0) > 1:
        return f"{count}, in {rounded(statistics['strata'])} strata"
    if kind == "precision":
        return f"{count}, with precision weights; sigma is for a weight of 1"
    if kind == "sampling":
        return f"{count}, with sampling weights"
    if statistics.get("fractional_rows", 0):
        return f"{int(statistics['rows']):,}, taken as {count} by their fractional weights"
    if kind is None and statistics.get("rows", np.inf) < statistics["count"]:
        return f"{int(statistics['rows']):,}, taken as {count} by their weights"
    return count


def rounded(count: float) -> str:
    return f"{round(float(count), 0 if count >= 100 else 2):,.15g}"
