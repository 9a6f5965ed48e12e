"""s(x): a thin plate regression spline, whose smoothness is learnt."""

from __future__ import annotations

import numpy as np
import scipy

from bayeslin import limits
from bayeslin.data.schema import State

_MOST_KNOTS = 2 * limits.BASIS_SIZE
_EVEN_DENSITY = 5  # rows count as crowded where they are this much denser than their average
_WINDOW = 0.05  # the share of the rows, on each side, over which their density is measured
_USUAL_SIZE, _SIZE_PER_DOUBLING, _LARGEST_SIZE = 10, 6, 30  # of the default k


class ThinPlate:
    """The curves that bend, scaled so that the coefficients' sum of squares is the roughness.

    Where rows crowd together, as in a skewed column, a bend counts for less. One smoothness for
    the whole range would be set by the sparse tail, and miss what most of the rows show.

    Over the training rows the columns are orthogonal to each other and to a straight line. The
    fixed term x is therefore the curve's overall trend.
    """

    def learn(
        self, x: np.ndarray, weights: np.ndarray, k: int | None = None
    ) -> dict[str, np.ndarray]:
        if k is not None and (type(k) is not int or not 3 <= k <= limits.BASIS_SIZE):
            raise ValueError(f"k must be a whole number from 3 to {limits.BASIS_SIZE}")
        distinct, positions = np.unique(x, return_inverse=True)
        knots = _knots(distinct)
        if len(knots) < 3:
            raise ValueError("a curve needs at least 3 distinct values. Use the column as it is")
        unit = (knots - knots[0]) / np.ptp(knots)
        shares = np.bincount(positions, weights) / weights.sum()
        crowding = _crowding(knots, distinct, shares)
        k = k or min(_USUAL_SIZE + int(_SIZE_PER_DOUBLING * np.log2(crowding.max())), _LARGEST_SIZE)
        # Squeezing x by some factor multiplies a curve's squared bends by its fourth power.
        heights = _smoothest_curves(unit, crowding**4, min(k, len(knots)))

        roots = np.sqrt(shares)[:, None]
        curves = roots * _interpolate(distinct, knots, np.column_stack([unit**0, unit, heights]))
        trend = np.linalg.lstsq(curves[:, :2], curves[:, 2:])[0]
        heights -= trend[0] + unit[:, None] * trend[1]
        _, sizes, turn = np.linalg.svd(curves[:, 2:] - curves[:, :2] @ trend, full_matrices=False)
        # With coefficients of sd 1, the curve lies about 1 from its trend.
        heights = heights @ turn.T / np.linalg.norm(sizes)
        return {"knots": knots, "heights": heights * np.copysign(1, heights[-1])}

    def columns(self, x: np.ndarray, state: State) -> np.ndarray:
        return _interpolate(x, np.array(state["knots"]), np.array(state["heights"]))


def _knots(distinct: np.ndarray) -> np.ndarray:
    """Values that differ only by rounding share a knot."""
    apart = distinct[np.diff(distinct, prepend=-np.inf) > 1e-12 * np.ptp(distinct)]
    return np.quantile(apart, np.linspace(0, 1, _MOST_KNOTS)) if len(apart) > _MOST_KNOTS else apart


def _crowding(knots: np.ndarray, distinct: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Between each two knots, the rows' density over the most that counts as even; at least 1."""
    ranks = shares.cumsum() - shares / 2
    own = np.interp(knots, distinct, ranks)
    window = max(_WINDOW, 3 * shares.min())  # a few rows, or chance would look like crowding
    middle = (own[:-1] + own[1:]) / 2
    ends = np.array([np.minimum(middle - window, own[:-1]), np.maximum(middle + window, own[1:])])
    ends = ends.clip(ranks[0], ranks[-1])
    low, high = np.interp(ends, ranks, distinct)
    return np.maximum((ends[1] - ends[0]) / (high - low) * np.ptp(knots) / _EVEN_DENSITY, 1)


def _kernel(knots: np.ndarray, freedom: np.ndarray) -> np.ndarray:
    """Half the integral of freedom·(t - a)(b - t) between two knots: |a - b|³ / 12 if it is 1."""
    gaps = np.diff(knots)
    offsets, mass = knots[:-1] + gaps / 2 - knots[:, None], freedom * gaps
    after, before = offsets.clip(min=0), (-offsets).clip(min=0)
    upper = (after * mass) @ before.T - ((after > 0) * mass * gaps**2 / 12) @ (before > 0).T
    return (upper + upper.T) / 2


def _smoothest_curves(knots: np.ndarray, freedom: np.ndarray, rank: int) -> np.ndarray:
    """The heights at the knots of rank - 2 natural splines, orthonormal in ∫ f''² / freedom."""
    values, vectors = np.linalg.eigh(_kernel(knots, freedom))
    kept = np.argsort(-np.abs(values))[:rank]
    values, vectors = values[kept], vectors[:, kept]
    # These combinations are straight beyond the knots.
    natural = scipy.linalg.null_space(np.array([knots**0, knots]) @ vectors)
    roughness, turn = np.linalg.eigh(natural.T * values @ natural)
    resolved = roughness > 1e-14 * np.abs(values[0])
    if not resolved.all():
        raise ValueError(
            "a few values lie so far from the rest that the curve between the others cannot be "
            "computed. Transform the column, as in s(log(x)), or lower k"
        )
    return vectors * values @ natural @ turn / np.sqrt(roughness)


def _interpolate(x: np.ndarray, knots: np.ndarray, heights: np.ndarray) -> np.ndarray:
    """The natural cubic splines through the heights, which are straight beyond the knots."""
    spline = scipy.interpolate.CubicSpline(knots, heights, bc_type="natural")
    inside = x.clip(knots[0], knots[-1])
    return spline(inside) + (x - inside)[:, None] * spline(inside, 1)
