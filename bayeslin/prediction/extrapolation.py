"""Rows whose combination of values is unlike any in training."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

import numpy as np

from bayeslin.data.borrowed import BorrowedRows
from bayeslin.data.design import Design
from bayeslin.data.leverage import Leverage
from bayeslin.errors import Unsupported
from bayeslin.fit import Fit


def leverage_of(fit: Fit) -> Leverage | None:
    """It takes two passes over the rows, so it is found on first use and then kept."""
    kept, encoding = vars(fit), fit.model.encoding
    if fit.leverage is None and "found_leverage" not in kept:
        with suppress(Unsupported):
            kept["found_leverage"] = Leverage.of(fit.rows, len(encoding.columns), encoding.levels)
    return fit.leverage or kept.get("found_leverage")


def keeping_leverage(fit: Fit) -> Fit:
    """For a fit that is about to lose its rows. Those in partitions are not read again for it."""
    if isinstance(fit.rows, Design | BorrowedRows):
        leverage_of(fit)
    found = vars(fit).get("found_leverage")
    return fit if found is None else replace(fit, leverage=found)


def extrapolation(fit: Fit, leverage: Leverage | None, rows: Design) -> np.ndarray:
    """(rows,): over 1 for a row that is more unusual than the training rows."""
    if leverage is None:
        return np.full(len(rows), np.nan)
    return leverage.ratios(rows, fit.model.encoding.levels)
