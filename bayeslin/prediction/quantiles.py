"""The ends of a regression's intervals without sorting draws. See `quadrature` for the rules."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy.special import ndtri

from bayeslin.data.design import Design
from bayeslin.families.base import Family
from bayeslin.families.beta_binomial import BetaBinomial
from bayeslin.families.censored import uncensored
from bayeslin.families.gaussian import NormalNoise
from bayeslin.families.tails import Tails
from bayeslin.fit import Fit
from bayeslin.prediction.blocks import count_outside
from bayeslin.prediction.quadrature import (
    Nodes,
    by_axes,
    completed,
    is_near_normal,
    log_mean,
    sds_of,
)
from bayeslin.regression.axes import MOST_AXES, Axes

_LEAST_OUTSIDE = 20  # draws beyond each end, for their count to say where it is
_MOST_SURPRISE = 2.5  # in that count, in its sds
_MOST_KURTOSIS = 0.6  # in excess; past it a normal's density is too far off for the step
_WIDEST_TAIL = 0.8  # the posterior sd of the log of the chance to lie beyond an end
_WIDEST_ARGUMENT = 1.5  # and of any of the family's arguments, on the scale of its link
_NARROW_TAIL, _FEW_AXES = 0.3, 48
_SECANT_STEPS, _MOST_HALVINGS = 3, 50
# Errors in the log of the chance to lie beyond an end: a last one, and one that a step removes.
_CONVERGED, _ONE_STEP = 0.005, 0.1
_LOG_NO_CHANCE = -30.0


def link_ends(fit: Fit, rows: Design, prob: float) -> np.ndarray | None:
    """(rows, 2), for a lone linear predictor.

    The draws beyond a normal's ends are counted. Where they are about as many as they should be,
    one Newton step on that count leads to the draws' own quantile.
    """
    if (axes := fit.axes) is None or axes.scores is None or axes.model.response.channels > 1:
        return None
    count = axes.scores.shape[1]
    if (wanted := count_outside(count, prob) + 0.5) < _LEAST_OUTSIDE:
        return None
    normal = float(-ndtri(wanted / count))
    density = count * np.exp(-(normal**2) / 2) / np.sqrt(2 * np.pi)

    def tally(draws: np.ndarray) -> list[np.ndarray]:
        below, above = _count(draws < -normal), _count(draws > normal)
        squares = np.square(draws, out=draws)
        return [below, above, np.vecdot(squares, squares)]

    def of_block(axes: Axes, block: Design) -> np.ndarray:
        centre, moves = axes.of_rows(block)
        found = axes.over_standard_draws(moves[0], sd := sds_of(moves[0]), tally)
        surplus, kurtosis = found[:2] - wanted, found[2] / count - 3
        surplus[np.abs(surplus) > _MOST_SURPRISE * np.sqrt(wanted * (1 - wanted / count))] = np.nan
        surplus[:, np.abs(kurtosis) > _MOST_KURTOSIS] = np.nan
        return (centre + sd * (normal + surplus / density) * [[-1], [1]]).T

    return by_axes(fit, rows, of_block)


def _count(marks: np.ndarray) -> np.ndarray:
    """In each row. Packed into bits, they are counted several times faster."""
    return np.bitwise_count(np.packbits(marks, axis=1)).sum(axis=1, dtype=np.int32)


def outcome_ends(fit: Fit, rows: Design, prob: float) -> np.ndarray | None:
    """(rows, 2), for a new response: the quantiles of a mixture over a few nodes."""
    model, share = fit.regression, (1 - prob) / 2
    family = uncensored(model.family)
    # More would give a node a negative weight. A beta-binomial's tail costs more than its draws.
    if model.response.channels + model.constants.free_size > 3 or isinstance(family, BetaBinomial):
        return None

    def of_block(axes: Axes, block: Design, widest_tail: float = _WIDEST_TAIL) -> np.ndarray:
        nodes = Nodes.of(axes, block, with_constants=True)
        ends, sd = _Mixture(family, nodes, share).ends()
        # Under the identity link eta is in the response's units, and the tails show its spread.
        sds = nodes.sds[int(model.link == "identity") :]
        widest = sds.max(axis=0, initial=axes.constant_sds.max(initial=0))
        # What a normal leaves out is of third order, in the tail's sd and the arguments' own.
        size = np.cbrt(sd * np.maximum(sd, widest) ** 2)
        is_tight = (size <= widest_tail) & (widest <= _WIDEST_ARGUMENT)
        is_tight &= is_near_normal(axes, size, np.sqrt((1 - share) / share))
        return np.where(is_tight, ends, np.nan).T

    def of_rest(rest: Design) -> np.ndarray:
        found = by_axes(fit, rest, of_block, sampled=MOST_AXES)
        return np.full((len(rest), 2), np.nan) if found is None else found

    if fit.axes is None or fit.axes.scores is not None:
        return by_axes(fit, rows, of_block)
    # Where the noise is nearly all of the spread, a rough variance of the rest will do.
    roughly = partial(of_block, widest_tail=_NARROW_TAIL)
    return completed(by_axes(fit, rows, roughly, sampled=_FEW_AXES), rows, of_rest)


@dataclass(frozen=True)
class _Mixture:
    family: Family
    nodes: Nodes
    share: float  # beyond each end

    def ends(self) -> np.ndarray:
        """(2, 2, rows): the ends, and the posterior sd of the log chance to lie beyond each."""
        if isinstance(self.family, NormalNoise):
            return np.stack([self._normal_end(above) for above in (False, True)], axis=1)
        frozen = self.family.distribution(self.nodes.eta, self.nodes.given)
        is_whole = hasattr(getattr(frozen, "dist", None), "logpmf")
        find = self._whole_end if is_whole else self._real_end
        return np.stack([find(frozen, above) for above in (False, True)], axis=1)

    def _excess(self, y: np.ndarray, above: bool) -> tuple[np.ndarray, np.ndarray]:
        """How far the log chance to lie beyond y is above the wanted one, and that log's sd."""
        logs = Tails.of(self.family).log_tail(y, self.nodes.eta, self.nodes.given, True)
        # Upper tails are several times quicker for counts, and no end needs the digits lost.
        logs = logs if above else np.log(-np.expm1(logs))
        mean, sd = log_mean(logs.clip(_LOG_NO_CHANCE), self.nodes.weights)
        return mean - np.log(self.share), sd

    def _normal_end(self, above: bool) -> tuple[np.ndarray, np.ndarray]:
        """By Newton's method, from the normal with the mixture's variance."""
        nodes, normal = self.nodes, ndtri(self.share) * (-1 if above else 1)
        sd = np.sqrt(
            nodes.weights @ self.family.variance(nodes.eta, nodes.given) + nodes.sds[0] ** 2
        )
        step = sd * np.sign(normal) * self.share * np.sqrt(2 * np.pi) * np.exp(normal**2 / 2)
        end = nodes.eta[0] + normal * sd
        excess, spread = self._excess(end, above)
        return np.where(np.abs(excess) < _ONE_STEP, end + step * excess, np.nan), spread

    def _real_end(self, frozen: Any, above: bool) -> tuple[np.ndarray, np.ndarray]:
        """By secants, from the least and the greatest of the nodes' own quantiles."""
        own = frozen.ppf(1 - self.share if above else self.share)
        last, end = own.min(axis=0), own.max(axis=0)
        agree, before, (now, sd) = (
            last == end,
            self._excess(last, above)[0],
            self._excess(end, above),
        )
        for _ in range(_SECANT_STEPS):
            step = np.where(now == before, 0, now * (end - last) / (now - before))
            last, end, before = end, end - step, now
            now, sd = self._excess(end, above)
        return np.where(agree | (np.abs(now) < _CONVERGED), end, np.nan), sd

    def _whole_end(self, frozen: Any, above: bool) -> tuple[np.ndarray, np.ndarray]:
        """By halving the range that Cantelli's inequality leaves."""
        mean, sd, odds = frozen.mean(), np.sqrt(frozen.var()), np.sqrt(1 / self.share - 1)
        down, up = (1 / odds, odds) if above else (odds, 1 / odds)
        low, end = np.ceil(mean - down * sd).min(axis=0) - 1, np.ceil(mean + up * sd).max(axis=0)
        is_known = np.isfinite(end - low)
        low, end = np.where(is_known, low, 0), np.where(is_known, end, 0)
        for _ in range(_MOST_HALVINGS):
            if not (is_open := end - low > 1).any():
                break
            middle = np.where(is_open, np.floor((low + end) / 2), end)
            excess = self._excess(middle, above)[0]
            is_known &= ~(is_open & np.isnan(excess))
            is_past = ~is_open | (excess <= 0 if above else excess >= 0)
            low, end = np.where(is_past, low, middle), np.where(is_past, middle, end)
        return np.where(is_known & (end - low == 1), end + 0.0, np.nan), self._excess(end, above)[1]
