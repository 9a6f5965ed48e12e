"""s(x, z): the products of two columns' curves, with a smoothness along each."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from bayeslin import limits
from bayeslin.data.schema import State
from bayeslin.terms.cyclic import Cyclic
from bayeslin.terms.thin_plate import ThinPlate

_LEAST_SIZE, _USUAL_SIZE, _LARGEST_SIZE = 9, 49, 400  # of k


class Surface:
    """Each column has curves of sd 1: a constant, a line unless it is cyclic, and some that bend.

    Those are orthogonal both in size and in roughness. So the surface's roughness along either
    column is a weighted sum of the squares of the products' coefficients.
    """

    def learn(
        self, x: np.ndarray, weights: np.ndarray, periods: Sequence[float | None], k: int | None
    ) -> dict[str, Any]:
        if k is not None and (type(k) is not int or not _LEAST_SIZE <= k <= _LARGEST_SIZE):
            raise ValueError(
                f"a surface's k must be a whole number from {_LEAST_SIZE} to {_LARGEST_SIZE}"
            )
        side = round((k or _USUAL_SIZE) ** 0.5)
        margins = [_learn_margin(*each, weights, side) for each in zip(x.T, periods, strict=True)]
        first, second = (_roughness(margin) for margin in margins)
        roughness = np.array([first.repeat(len(second)), np.tile(second, len(first))])
        bends, roots = roughness.any(axis=0), np.sqrt(weights)[:, None]
        products = roots * _products(x, margins)
        # So that the fixed terms are the surface's overall trend, as they are a curve's.
        trend = np.linalg.lstsq(products[:, ~bends], products[:, bends])[0]
        return {
            "margins": margins,
            "roughness": roughness[:, bends],
            "bends": bends,
            "trend": trend,
        }

    def columns(self, x: np.ndarray, state: State) -> np.ndarray:
        products, bends = _products(x, state["margins"]), np.array(state["bends"])
        return products[:, bends] - products[:, ~bends] @ np.array(state["trend"])


def _learn_margin(x: np.ndarray, period: float | None, weights: np.ndarray, k: int) -> State:
    if period:
        curve = Cyclic().learn(x, weights, period, k | 1)  # waves come in pairs
        return {"curve": curve, "sizes": Cyclic().sizes(curve), "line": []}
    if len(np.unique(x)) < 3:
        raise ValueError(
            "each column of a surface needs at least 3 distinct values. For a curve at each of "
            "two values, write s(x, by=C(z))"
        )
    curve, mean = ThinPlate().learn(x, weights, k), np.average(x, weights=weights)
    centred = np.column_stack([x - mean, ThinPlate().columns(x, curve)])
    sds = np.sqrt(np.average(centred**2, 0, weights))
    return {"curve": curve, "sizes": sds[1:], "line": [mean, sds[0]]}


def _roughness(margin: State) -> np.ndarray:
    return np.r_[np.zeros(2 if margin["line"] else 1), margin["sizes"] ** -2]


def _curves(x: np.ndarray, margin: State) -> np.ndarray:
    if not margin["line"]:
        return np.column_stack([x**0, Cyclic().columns(x, margin["curve"]) / margin["sizes"]])
    (mean, sd), bent = margin["line"], ThinPlate().columns(x, margin["curve"])
    return np.column_stack([x**0, (x - mean) / sd, bent / margin["sizes"]])


def _products(x: np.ndarray, margins: Sequence[State]) -> np.ndarray:
    first, second = map(_curves, x.T, margins)
    limits.require_memory(3 * first.size * second.shape[1], "This surface", "Lower k.")
    return (first[:, :, None] * second[:, None]).reshape(len(x), -1)
