"""s(): a curve, a cyclic curve or a surface, whose smoothness is learnt.

The curve is mgcv's default, a thin plate regression spline. Beyond the data it is a straight line.
Where the rows are over five times as dense as their average, as in a skewed column, it may bend
more sharply than mgcv's, whose smoothness the sparse tail would set. `k` is 3 to 100, and is
lowered to the number of distinct values. By default a curve has at most 9 degrees of freedom, or up
to 29 for a skewed column.

Its effects are Normal(0, sd). The effects' sum of squares is proportional to the integral of the
curve's squared second derivative, divided by the fourth power of any such excess density, so
`sd(s(x))` is near zero for a line. The sd has a group sd's weak prior, and takes another under its
label or `"sd"`. In `idata_` the variables are `s_sd` and `s_effects`.

A cyclic curve is a sum of sines and cosines, with the same penalty on its second derivative. It has
at most `k` − 1 of them, 20 by default, and fewer if the column takes few places in the cycle.

A surface is a tensor product, like mgcv's `te(x, z)`, so it changes if the axes are rotated. Its
sds are `sd(s(x, z) along x)` and `sd(s(x, z) along z)`. Its `k` is from 9 to 400, and 49 by
default: each column gets √`k` curves, rounded. The time grows at least as `k`². For a surface that
is cyclic in one column, write `s(hour, day, period=[24, None])`. With few rows, or a column along
which the surface is nearly straight, sampling takes about a second.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from bayeslin.data.basis import Basis
from bayeslin.data.schema import State
from bayeslin.terms.cyclic import Cyclic
from bayeslin.terms.surface import Surface
from bayeslin.terms.thin_plate import ThinPlate


class Smooth(Basis):
    name, most_columns = "s", 2

    def fixed_terms(self, count: int, options: Mapping[str, Any]) -> list[str]:
        periods = _periods(count, options.get("period"))
        lines = [name for name, each in zip(["{x}", "{z}"], periods, strict=False) if not each]
        return [*lines, "{x}:{z}"] if len(lines) == 2 else lines

    def learn(
        self, x: np.ndarray, weights: np.ndarray, k: int | None = None, period: Any = None
    ) -> Mapping[str, Any]:
        periods = _periods(x.ndim, period)
        if x.ndim == 2:
            return Surface().learn(x, weights, periods, k)
        return (
            Cyclic().learn(x, weights, periods[0], k)
            if period
            else ThinPlate().learn(x, weights, k)
        )

    def columns(self, x: np.ndarray, state: State) -> np.ndarray | Mapping[str, np.ndarray]:
        if "margins" in state:
            return Surface().columns(x, state)
        return Cyclic().named(x, state) if "period" in state else ThinPlate().columns(x, state)

    def roughness(self, state: State) -> list[list[float]]:
        return state.get("roughness", [])


def _periods(count: int, period: Any) -> list[float | None]:
    """One for each column, and None for one that does not repeat."""
    if period is None:
        return [None] * count
    periods = list(period) if isinstance(period, list | tuple) else [period]
    if len(periods) != count:
        raise ValueError("give one period for each column, as in s(hour, day, period=[24, None])")
    given = [each for each in periods if each is not None]
    if not given or any(type(each) not in (int, float) or not each > 0 for each in given):
        raise ValueError("a period must be a positive number, in the column's units")
    return periods
