"""What a fit keeps of its errors on rows that it did not see: their quantiles, by prediction."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

_TAILS = np.array([0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3])
LEVELS = np.r_[_TAILS, 0.4, 0.5, 0.6, 1 - _TAILS[::-1]]  # saved fits depend on them
MIDDLE = len(LEVELS) // 2
_NORMAL = ndtri(LEVELS)


@dataclass(frozen=True)
class ErrorTable:
    knots: np.ndarray  # predictions, in rising order
    quantiles: np.ndarray  # (knots, levels)
    at_bounds: np.ndarray  # (knots, 2): the shares of responses at the floor and at the ceiling

    def between(self, predictions: np.ndarray, level: float) -> np.ndarray:
        """Interpolated. Past the outer levels, the tails go on as a normal's would."""
        middle, z = self.quantiles[:, MIDDLE], ndtri(level)
        inside = z.clip(_NORMAL[0], _NORMAL[-1])
        below, part = divmod(np.interp(inside, _NORMAL, range(len(LEVELS))), 1)
        pair = self.quantiles[:, [int(below), min(int(below) + 1, len(LEVELS) - 1)]]
        stretch = 1 if z == inside else z / inside
        by_knot = middle + (pair @ [1 - part, part] - middle) * stretch
        return np.interp(predictions, self.knots, by_knot)

    def at_least(self, predictions: np.ndarray, level: float) -> np.ndarray:
        """Of the nearest knot and the next level up, for errors that move in steps."""
        if (column := np.searchsorted(LEVELS, level - 1e-12)) == len(LEVELS):
            return np.full(len(predictions), np.inf)
        nearest = np.searchsorted((self.knots[1:] + self.knots[:-1]) / 2, predictions)
        return self.quantiles[nearest, column]


@dataclass(frozen=True)
class Bounds:
    """The values that a numeric response can take. Trials, if any, are a further ceiling."""

    floor: float = -np.inf
    ceiling: float = np.inf
    whole: bool = False


@dataclass(frozen=True)
class Calibration:
    table: ErrorTable
    new_groups: ErrorTable | None  # for rows whose group's effect is unknown
    count: int  # of the errors
    held_out: bool  # they are of the user's other rows, and not of left-out training rows
    bounds: Bounds
    prevalence: list[float] | None  # that of the fit's decision when the errors were found

    @property
    def source(self) -> str:
        return f"{self.count:,} {'held-out' if self.held_out else 'left-out'} rows"
