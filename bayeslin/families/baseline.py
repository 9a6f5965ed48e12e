"""A smooth baseline hazard: a Weibull whose shape changes with time.

The shape is the slope of the log cumulative hazard in log time, as in Royston and Parmar's
models. It is linear between knots, so positive shapes at the knots give a positive hazard. Before
the first knot the shape is constant, and after the last the hazard is.

`shapes` is (draws, knots). Methods with `xp` work on arrays or, given PyTensor, on graphs.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from bayeslin.families.derivatives import Derivatives, pairs

_MOST_KEPT_ROWS = 5000
_LARGEST_LOG = 700  # whose exponential is finite, so that zero times it is still zero
_NODES = 5  # of quadrature, between two knots
_EARLY_EDGES = np.array([-9.0, -3.0, -1.0])  # of further panels, in log time from the first knot


@dataclass(frozen=True, eq=False)
class Baseline:
    knots: np.ndarray  # log times

    def _bases(self, log_time: Any, xp: Any) -> tuple[Any, Any]:
        """(rows, knots): each knot's share in the shape, and that share's integral."""
        # A row of each array for each knot, since NumPy is slow along a short axis.
        knots, line = self.knots[:, None], log_time[None]
        widths = knots[1:] - knots[:-1]
        ramps = xp.clip((line - knots[:-1]) / widths, 0, 1)
        areas = widths / 2 * ramps**2 + xp.maximum(line - knots[1:], 0)
        return (
            (self._to_hats @ xp.concatenate([xp.ones_like(line), ramps])).T,
            (self._to_hats @ xp.concatenate([line - knots[0], areas])).T,
        )

    @cached_property
    def _to_hats(self) -> np.ndarray:
        return np.eye(len(self.knots)) - np.eye(len(self.knots), k=1)

    @cached_property
    def _middle(self) -> tuple[float, np.ndarray]:
        """The knot up to which the baseline's average hazard is 1, and the integrals there."""
        middle = self.knots[[len(self.knots) // 2]]
        return middle.item(), self._bases(middle, np)[1]

    def logs(self, time: Any, shapes: Any, xp: Any = np) -> tuple[Any, Any]:
        """(draws, rows): the log cumulative hazard, and the log hazard."""
        within, hats, _, cumulative, later = self._parts(time, shapes, xp)
        return cumulative + xp.log1p(later), cumulative + xp.log(shapes @ hats.T) - within

    def log_cumulative(self, time: np.ndarray, shapes: np.ndarray) -> np.ndarray:
        """The first of `logs`."""
        *_, cumulative, later = self._parts(time, shapes, np)
        return cumulative + np.log1p(later)

    def _parts(self, time: Any, shapes: Any, xp: Any) -> tuple[Any, ...]:
        """Up to the last knot: the log time, `_bases` and the log cumulative hazard. Then the
        share by which the cumulative hazard grows after it."""
        if xp is np and len(time) <= _MOST_KEPT_ROWS:
            within, hats, integrals, beyond = _kept(self, np.asarray(time, float).tobytes())
        else:
            within, hats, integrals, beyond = self.of_times(time, xp)
        cumulative = self._middle[0] + shapes @ integrals.T
        return within, hats, integrals, cumulative, shapes[:, -1, None] * beyond

    def of_times(self, time: Any, xp: Any = np) -> tuple[Any, ...]:
        """What `_parts` needs that is free of the shapes."""
        within = xp.minimum(log_time := xp.log(time), self.knots[-1])
        hats, integrals = self._bases(within, xp)
        return within, hats, integrals - self._middle[1], xp.expm1(log_time - within)

    def with_shapes(
        self,
        time: np.ndarray,
        shapes: np.ndarray,
        of_tail: Callable[[np.ndarray], Derivatives],
        is_density: bool,
    ) -> Derivatives:
        """In eta and the log shapes, of a log tail, plus the log hazard if it `is_density`.

        `of_tail` takes the log cumulative hazard, and gives the tail's derivatives in eta.
        """
        _, hats, integrals, cumulative, later = self._parts(time, shapes, np)
        tail, late = of_tail(cumulative + np.log1p(later)), later / (1 + later)
        pull, per_shape = tail.slopes[0] + is_density, is_density / (shapes @ hats.T)
        knots = [*zip(shapes.T[..., None], hats.T.copy(), integrals.T.copy(), strict=True)]
        slopes = [shape * (pull * integral + per_shape * hat) for shape, hat, integral in knots]
        slopes[-1] += tail.slopes[0] * late

        def curvatures() -> list[np.ndarray]:
            (bend,), moves = tail.curvatures(), [1, *(s * integral for s, _, integral in knots)]
            moves[-1] += late
            shares = [0, *(shape * hat * per_shape for shape, hat, _ in knots)]
            own = [0, *slopes[:-1], slopes[-1] - tail.slopes[0] * late**2]
            return [
                bend * moves[i] * moves[j] + shares[i] * shares[j] - (own[i] if i == j else 0)
                for i, j in pairs(len(moves))
            ]

        return Derivatives([pull, *slopes], curvatures)

    def time_at(self, log_cumulative: np.ndarray, shapes: np.ndarray) -> np.ndarray:
        """(draws, rows): the inverse of the first of `logs`."""
        knots, at_knots = self.knots, self.logs(np.exp(self.knots), shapes)[0]
        log_time = knots[0] + np.minimum(log_cumulative - at_knots[:, :1], 0) / shapes[:, :1]
        for k, width in enumerate(np.diff(knots)):
            shape, change = shapes[:, [k]], (shapes[:, [k + 1]] - shapes[:, [k]]) / width
            rise = (
                np.clip(log_cumulative, at_knots[:, [k]], at_knots[:, [k + 1]]) - at_knots[:, [k]]
            )
            log_time += 2 * rise / (shape + np.sqrt(np.maximum(shape**2 + 2 * change * rise, 0)))
        later = np.expm1(np.maximum(log_cumulative - at_knots[:, -1, None], 0))
        return np.exp(log_time) * (1 + later / shapes[:, -1, None])

    @cached_property
    def _quadrature(self) -> tuple[np.ndarray, np.ndarray]:
        """Times and weights that integrate from 0 to the last knot."""
        edges = np.r_[self.knots[0] + _EARLY_EDGES, self.knots]
        places, weights = np.polynomial.legendre.leggauss(_NODES)
        halves = np.diff(edges)[:, None] / 2
        times = np.exp(edges[:-1, None] + halves * (1 + places))
        weights = times * weights
        weights *= (np.diff(np.exp(edges), prepend=0)[1:] / weights.sum(axis=1))[:, None]
        first = np.exp(edges[0])
        return np.r_[first / 2, times.ravel()], np.r_[first, weights.ravel()]

    def moment(self, power: int, eta: Any, shapes: Any, xp: Any = np) -> Any:
        """(draws, rows): the mean of the time or of its square, at the hazard ratio exp(eta)."""
        (times, weights), last = self._quadrature, np.exp(self.knots[-1])
        cumulative, hazard = map(xp.exp, self.logs(np.r_[times, last], shapes, xp))
        ratio = xp.exp(xp.clip(eta, -_LARGEST_LOG, _LARGEST_LOG))
        weights = weights * power * times ** (power - 1)
        if xp is np:  # node by node, which stays in cache
            early = sum(w * np.exp(-cumulative[:, [k]] * ratio) for k, w in enumerate(weights))
        else:
            early = (xp.exp(-cumulative[:, None, :-1] * ratio[..., None]) * weights).sum(axis=-1)
        wait = 1 / (hazard[:, -1, None] * ratio)
        late = wait if power == 1 else 2 * wait * (last + wait)
        return early + xp.exp(-cumulative[:, -1, None] * ratio) * late


@lru_cache(maxsize=16)
def _kept(baseline: Baseline, times: bytes) -> tuple[np.ndarray, ...]:
    """A sampler asks about the same few sets of times at every step."""
    return baseline.of_times(np.frombuffer(times))
