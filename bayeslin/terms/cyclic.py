"""s(x, period=): a curve that joins up with itself."""

from __future__ import annotations

from typing import Any

import numpy as np

from bayeslin import limits
from bayeslin.data.schema import State

FIRST_WAVES = "cos 1", "sin 1"
_USUAL_SIZE = 21  # of the default k


class Cyclic:
    """Waves, scaled so that the coefficients' sum of squares is the roughness.

    They are the smoothest curves of a periodic cubic spline. Unlike a basis with knots, they give
    the same model wherever the cycle is taken to start.
    """

    def learn(
        self, x: np.ndarray, weights: np.ndarray, period: Any, k: int | None = None
    ) -> dict[str, Any]:
        if k is not None and (type(k) is not int or not 3 <= k <= limits.BASIS_SIZE):
            raise ValueError(f"k must be a whole number from 3 to {limits.BASIS_SIZE}")
        phases = len(np.unique(np.round((x - x.min()) / period % 1, 9) % 1))
        if phases < 3:
            raise ValueError(
                f"a cycle needs at least 3 distinct places within its period of {period:g}. Give "
                "the period in the column's units"
            )
        # Faster waves would look like slower ones at evenly spaced places.
        count = min(((k or _USUAL_SIZE) - 1) // 2, phases // 2)
        return {"period": period, "means": np.average(_waves(x, period, count), 0, weights)}

    def columns(self, x: np.ndarray, state: State) -> np.ndarray:
        return _waves(x, state["period"], len(state["means"]) // 2) - state["means"]

    def named(self, x: np.ndarray, state: State) -> dict[str, np.ndarray]:
        columns = enumerate(self.columns(x, state).T)
        return {f"{('cos', 'sin')[at % 2]} {at // 2 + 1}": column for at, column in columns}

    def sizes(self, state: State) -> np.ndarray:
        """Each column's sd over a whole cycle."""
        return _heights(len(state["means"]) // 2).repeat(2) / np.sqrt(2)


def _heights(count: int) -> np.ndarray:
    """With coefficients of sd 1, the curve lies about 1 from its mean."""
    heights = np.arange(1, count + 1) ** -2.0
    return heights / np.linalg.norm(heights)


def _waves(x: np.ndarray, period: float, count: int) -> np.ndarray:
    angles = 2 * np.pi * (x % period / period)[:, None] * np.arange(1, count + 1)
    waves = np.stack([np.cos(angles), np.sin(angles)], axis=-1) * _heights(count)[:, None]
    return waves.reshape(len(x), 2 * count)
