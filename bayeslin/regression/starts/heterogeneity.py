"""Other starts for a regression with known standard errors, from a scan over sigma."""

from __future__ import annotations

import numpy as np

from bayeslin.data.design import Rows
from bayeslin.families.parameters import NOISE
from bayeslin.regression.standardised import Standardised
from bayeslin.regression.starts import outliers

MEANING = (
    "With known standard errors, the sd between rows has several modes when a few precise rows "
    "agree and the others do not: a small sd follows the precise rows, and a large one all of them."
)
_STEP = 0.25  # in log sigma
_BELOW = 3  # the scan starts this far below the least log se, where sigma no longer matters


def modes_meaning(vector: Standardised) -> str:
    model = vector.model
    has_both = "se" in model.encoding.extras and NOISE in model.constants.dims
    return MEANING * (has_both and model.main.width <= outliers.MOST_COLUMNS)


def other_starts(vector: Standardised, rows: Rows, mode: np.ndarray) -> np.ndarray:
    """The peaks of the profile over sigma, but for the one that `mode` is on."""
    if not modes_meaning(vector):
        return np.zeros((0, len(mode)))
    main = vector.model.main
    X, y, counts, se = outliers.sample_of(rows, main)
    counts = counts * vector.model.count / counts.sum()
    grid = np.arange(np.log(se.min()) - _BELOW, np.log(np.abs(y).max() + se.max()) + 1, _STEP)
    thetas, heights = np.tile(mode, (len(grid), 1)), np.empty(len(grid))
    for at, log_sigma in enumerate(grid):
        variances = se**2 + np.exp(2 * log_sigma)
        weighted = X.T * (counts / variances)
        best = np.linalg.lstsq(weighted @ X, weighted @ y)[0]
        heights[at] = -counts @ (np.log(variances) + (y - X @ best) ** 2 / variances) / 2
        if vector.jacobian:  # a posterior weighs the coefficients' volume too
            heights[at] -= np.linalg.slogdet(weighted @ X + np.eye(main.width))[1] / 2
        thetas[at] = np.r_[best, log_sigma]
    padded = np.pad(heights := heights + grid * vector.jacobian, 1, constant_values=-np.inf)
    is_peak = (heights > padded[:-2]) & (heights >= padded[2:])
    return thetas[is_peak & (np.abs(grid - max(mode[-1], grid[0])) > _STEP)]
