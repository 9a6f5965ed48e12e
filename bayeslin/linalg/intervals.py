"""A softmax at every point of a line, among the intervals that cover the point.

Running sums do it in linear time. Where they would underflow or cancel, a segment tree does it in
logs, with no subtraction, in n log n.
"""

from __future__ import annotations

from functools import cached_property
from typing import Protocol

import numpy as np
from scipy import sparse

_FACTORS = 8
_LANES, _LEAST_FOLDED = 16, 2048
_LEAST_TOTAL = 1e-250
_LEAST_DIFFERENCE = 1e-8  # of two running sums, as a share of them


class Shares(Protocol):
    """Of one unit of each interval's weight, at each point. Values run along their last axis."""

    @property
    def log_totals(self) -> np.ndarray:
        """By point."""

    def sum_of_logs(self, counts: np.ndarray) -> np.ndarray:
        """`log_totals @ counts`"""

    def of(self, intervals: np.ndarray, points: np.ndarray) -> np.ndarray:
        """For these pairs."""

    def means(self, by_interval: np.ndarray) -> np.ndarray:
        """At each point, weighted by the shares."""

    def spread(self, by_point: np.ndarray) -> np.ndarray:
        """For each interval, the sum over its points of the value times its share there."""


class Intervals:
    """Each covers the points from `first` up to `end`, and every point is covered.

    `parts` labels the points in ascending order, and no interval spans two parts.
    """

    def __init__(
        self, first: np.ndarray, end: np.ndarray, weights: np.ndarray, parts: np.ndarray
    ) -> None:
        self.first, self.end, self.weights, self.parts = first, end, weights, parts
        self.is_weighted = bool((weights != 1).any())
        self.starts, self.stops = (np.searchsorted(parts, parts, way) for way in ("left", "right"))
        self.covering = some = np.flatnonzero(first < end)
        late = some[first[some] > self.starts[first[some]]]
        self.ending_after = self._after(some, end)
        self.starting_after = self._after(late, first) if len(late) else None

    def _after(self, some: np.ndarray, ends: np.ndarray) -> _RunningSums:
        """For each point, over those of `some` in its part whose `ends` lie beyond it."""
        order = some[np.argsort(-ends[some], kind="stable")]
        beyond = len(order) - np.cumsum(np.bincount(ends[some], minlength=len(self.parts) + 1))
        return _RunningSums(order, -self.parts[ends[order] - 1], beyond[self.stops], beyond[:-1])

    @cached_property
    def before(self) -> list[_RunningSums]:
        """For each interval, over its part's points before its end, and before any late start."""
        points, start = np.arange(len(self.parts)), self.first.copy()
        start[self.covering] = self.starts[self.first[self.covering]]
        ends = (self.end,) if self.starting_after is None else (self.end, self.first)
        return [_RunningSums(points, self.parts, start, each) for each in ends]

    @cached_property
    def tree(self) -> tuple[_Pools, _Pools]:
        """The intervals that each node holds whole, and the nodes above each point."""
        leaves = 1 << len(self.parts).bit_length()
        low, high, held = self.first + leaves, self.end + leaves, []
        while (low < high).any():
            left, right = (np.flatnonzero((low < high) & (each & 1 > 0)) for each in (low, high))
            held += [[low[left], left], [high[right] - 1, right]]
            low, high = (low + 1) >> 1, high >> 1
        nodes, intervals = np.hstack(held)
        nodes, pools = np.unique(nodes, return_inverse=True)
        above = (np.arange(len(self.parts)) + leaves)[:, None] >> np.arange(leaves.bit_length())
        points, levels = np.nonzero(np.isin(above, nodes))
        members = np.searchsorted(nodes, above[points, levels])
        return _Pools(pools, intervals, len(self.first)), _Pools(points, members, len(nodes))

    def softmax(self, logs: np.ndarray) -> Shares:
        """Of weight × exp(logs)."""
        running = _Running(self, logs)
        return running if running.is_accurate else _InTree(self, logs)


class _RunningSums:
    """Sums of `values[order[start:stop]]`, where each start begins a run of equal `parts`.

    Each part is summed from zero, so that a small one loses nothing to the others. Those of about
    the same length are padded to share one call. A long one is folded into lanes, since whole lanes
    add up several times faster than `cumsum` takes one number after another.
    """

    def __init__(
        self, order: np.ndarray, parts: np.ndarray, starts: np.ndarray, stops: np.ndarray
    ) -> None:
        _, firsts, sizes = np.unique(parts, return_index=True, return_counts=True)
        kinds, places = np.log2(sizes).astype(int), np.zeros(len(order) + 1, dtype=np.intp)
        layout, self.spans, at = [np.zeros(1, dtype=np.intp)], [], 1  # the first place holds 0
        self.ends = np.zeros(len(starts), dtype=np.intp)
        for kind in np.unique(kinds):
            some, width = firsts[kinds == kind], sizes[kinds == kind].max()
            lanes = _LANES if width >= _LEAST_FOLDED else 1
            depth = -(-width // lanes)
            folded = np.arange(depth * lanes).reshape(depth, lanes).T.ravel()
            layout.append(order.take(some[:, None] + folded, mode="clip").ravel())
            places[some] = at + len(folded) * np.arange(len(some))
            here = (places[starts] >= at) & (stops > starts)
            down, lane = np.divmod((stops - starts - 1)[here], lanes)
            self.ends[here] = places[starts[here]] + lane * depth + down
            self.spans.append((slice(at, at := at + len(layout[-1])), lanes, depth))
        self.layout = np.concatenate(layout)

    def __call__(self, values: np.ndarray) -> np.ndarray:
        if not (self.spans and values.size):
            return np.zeros((*values.shape[:-1], len(self.ends)))
        laid = values.take(self.layout, axis=-1, mode="clip")
        laid[..., 0] = 0
        for span, lanes, depth in self.spans:
            runs = laid[..., span].reshape(*laid.shape[:-1], -1, lanes, depth)
            for lane in range(1, lanes):
                runs[..., lane, :] += runs[..., lane - 1, :]
            last = runs[..., -1:, :]
            last.cumsum(axis=-1, out=last)
            runs[..., :-1, 1:] += last[..., :-1]
        return laid.take(self.ends, axis=-1, mode="clip")


class _Running:
    def __init__(self, intervals: Intervals, logs: np.ndarray) -> None:
        self.intervals, top = intervals, logs.max(axis=-1, keepdims=True)
        self.ratios = logs - top
        np.exp(self.ratios, out=self.ratios)
        self.weighted = self.ratios * intervals.weights if intervals.is_weighted else self.ratios
        self.totals, least = intervals.ending_after(self.weighted), _LEAST_TOTAL
        if intervals.starting_after is not None:
            least += _LEAST_DIFFERENCE * self.totals
            self.totals -= intervals.starting_after(self.weighted)
        self.is_accurate = bool((self.totals > least).all())
        self.top = top

    @cached_property
    def log_totals(self) -> np.ndarray:
        return np.log(self.totals) + self.top

    def sum_of_logs(self, counts: np.ndarray) -> np.ndarray:
        """Most counts are 1, so several totals can share one log, which is the slow step."""
        whole = len(counts) // _FACTORS * _FACTORS
        is_odd = counts != 1
        is_odd[whole:] = True
        odd, lead = np.flatnonzero(is_odd), self.totals.shape[:-1]
        if 2 * len(odd) >= len(counts):
            return self.log_totals @ counts
        with np.errstate(all="ignore"):
            products = self.totals[..., :whole].reshape(*lead, _FACTORS, -1).prod(axis=-2)
        if not ((products > _LEAST_TOTAL) & (products < np.inf)).all():
            return self.log_totals @ counts
        rest = np.log(self.totals[..., odd]) @ (counts[odd] - (odd < whole))
        return np.log(products).sum(axis=-1) + rest + self.top[..., 0] * counts.sum()

    def of(self, intervals: np.ndarray, points: np.ndarray) -> np.ndarray:
        return self.ratios.take(intervals, axis=-1) / self.totals.take(points, axis=-1)

    def means(self, by_interval: np.ndarray) -> np.ndarray:
        sums = self.intervals.ending_after(values := self.weighted * by_interval)
        if self.intervals.starting_after is not None:
            sums -= self.intervals.starting_after(values)
        return np.divide(sums, self.totals, out=sums)

    def spread(self, by_point: np.ndarray) -> np.ndarray:
        rates = by_point / self.totals
        sums, *before_start = (each(rates) for each in self.intervals.before)
        for each in before_start:
            sums -= each
        return np.multiply(sums, self.ratios, out=sums)


class _Pools:
    """Members may be in several pools, and no pool is empty."""

    def __init__(self, pools: np.ndarray, members: np.ndarray, count: int) -> None:
        order = np.argsort(pools, kind="stable")
        self.pools, self.members = pools[order], members[order]
        self.starts = np.flatnonzero(np.diff(self.pools, prepend=-1))
        cells = np.ones(len(order)), self.members, np.arange(len(order) + 1)
        self._to_members = sparse.csr_array(cells, (len(order), count))

    def softmax(self, logs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each pool's log total, and each membership's share."""
        logs = logs[..., self.members]
        top = np.maximum.reduceat(logs, self.starts, axis=-1)
        ratios = np.exp(logs - top[..., self.pools])
        totals = np.add.reduceat(ratios, self.starts, axis=-1)
        return top + np.log(totals), ratios / totals[..., self.pools]

    def means(self, shares: np.ndarray, by_member: np.ndarray) -> np.ndarray:
        return np.add.reduceat(shares * by_member[..., self.members], self.starts, axis=-1)

    def spread(self, shares: np.ndarray, by_pool: np.ndarray) -> np.ndarray:
        parts = shares * by_pool[..., self.pools]
        sums = parts.reshape(-1, parts.shape[-1]) @ self._to_members
        return sums.reshape(*parts.shape[:-1], -1)


class _InTree:
    def __init__(self, intervals: Intervals, logs: np.ndarray) -> None:
        self.logs, self.weights, (self.nodes, self.points) = logs, intervals.weights, intervals.tree
        by_node, self.in_nodes = self.nodes.softmax(logs + np.log(self.weights))
        self.log_totals, self.at_points = self.points.softmax(by_node)

    def sum_of_logs(self, counts: np.ndarray) -> np.ndarray:
        return self.log_totals @ counts

    def of(self, intervals: np.ndarray, points: np.ndarray) -> np.ndarray:
        return np.exp(self.logs[..., intervals] - self.log_totals[..., points])

    def means(self, by_interval: np.ndarray) -> np.ndarray:
        return self.points.means(self.at_points, self.nodes.means(self.in_nodes, by_interval))

    def spread(self, by_point: np.ndarray) -> np.ndarray:
        by_node = self.points.spread(self.at_points, by_point)
        return self.nodes.spread(self.in_nodes, by_node) / self.weights
