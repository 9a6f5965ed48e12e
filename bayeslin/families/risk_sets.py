"""Who is at risk at each event time, and the terms of Efron's partial likelihood.

Where d events tie, Efron's k-th denominator is the risk set's total hazard less k/d of theirs.
"""

from __future__ import annotations

from functools import cached_property

import numpy as np

from bayeslin.linalg.intervals import Intervals

# Among many ties the terms change slowly, so runs that grow by a 32nd are each summed from two
# points. The error is under 1e-9 for each event, and a count of millions costs a few hundred terms.
_RUN_ENDS = np.unique(np.r_[np.arange(32), np.floor(32 * (33 / 32) ** np.arange(1400))])


class RiskSets:
    """One for each distinct event time, in the order of the strata and then of time.

    A row is at risk after its entry, up to and including its stop. `copies` says how many tied
    events each row would count as.
    """

    def __init__(
        self,
        stop: np.ndarray,
        is_event: np.ndarray,
        entry: np.ndarray | None,
        strata: np.ndarray,
        weights: np.ndarray,
        copies: np.ndarray,
    ) -> None:
        self.is_event, self.weights, self.counts = is_event, weights, weights * is_event
        clock, ticks = np.unique(stop, return_inverse=True)
        # On one line, along which the strata follow each other.
        origin = strata.astype(np.int64) * len(clock)
        moments, places = np.unique(origin + ticks, return_inverse=True)
        has_event = np.bincount(places, is_event, len(moments)) > 0
        keys = moments[has_event]
        self.strata, self.times = keys // len(clock), clock[keys % len(clock)]
        entered = origin if entry is None else origin + np.searchsorted(clock, entry, side="right")
        # Each row is in the sets from `first` up to `end`. An event's own set is its last.
        self.first, self.end = np.searchsorted(keys, entered), np.cumsum(has_event)[places]
        self.intervals = Intervals(self.first, self.end, weights, self.strata)

        self.event_rows = np.flatnonzero(is_event)
        self.own = self.end[self.event_rows] - 1
        self.events = np.bincount(self.own, weights[self.event_rows], len(keys))
        self.ties = np.bincount(self.own, copies[self.event_rows], len(keys))
        self.tied = np.flatnonzero(self.ties > 1)
        rows = self.event_rows[self.ties[self.own] > 1]
        self.tied_rows = rows[np.argsort(self.end[rows], kind="stable")]
        self.of_tied_rows = np.searchsorted(self.tied, self.end[self.tied_rows] - 1)
        self.of_terms, self.fractions, shares = _efron_terms(self.ties[self.tied])
        self.masses = shares * self.events[self.tied][self.of_terms]
        self.row_starts, self.term_starts = (
            np.searchsorted(each, np.arange(len(self.tied)))
            for each in (self.of_tied_rows, self.of_terms)
        )

    def at(self, eta: np.ndarray) -> Risk:
        """Under these log hazard ratios, (draws, rows)."""
        return Risk(self, eta)

    @cached_property
    def at_risk(self) -> np.ndarray:
        """The weight in each set."""
        entering, leaving = (
            np.bincount(at, self.weights, len(self.times) + 1) for at in (self.first, self.end)
        )
        return np.cumsum(entering - leaving)[:-1]

    def to_events(self, by_set: np.ndarray) -> np.ndarray:
        """By row: the value of an event's own set, and 0 for a censored row."""
        by_row = np.zeros((*by_set.shape[:-1], len(self.weights)))
        by_row[..., self.event_rows] = by_set[..., self.own]
        return by_row

    def comparisons(self) -> tuple[np.ndarray, np.ndarray]:
        """Few pairs of rows, whose order implies that each event leads its whole risk set."""
        leaders = np.zeros(len(self.times), dtype=np.intp)
        leaders[self.own] = self.event_rows
        pairs = [np.array([self.event_rows, leaders[self.own]])]  # tied events must be level
        rows, at = np.arange(len(self.weights)), self.end - 1
        at[leaders] -= 1
        while (inside := at >= self.first[rows]).any():
            rows, at = rows[inside], at[inside]
            pairs.append(np.array([leaders[at], rows]))
            # The sets that hold that leader are led by rows at least as high.
            at = self.first[leaders[at]] - 1
        first, second = np.hstack(pairs)
        return first[first != second], second[first != second]


def _efron_terms(ties: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each term: its tie, its fraction k/d, and its share of the tie's events."""
    runs = np.searchsorted(_RUN_ENDS, ties)
    tie = np.arange(len(ties)).repeat(runs)
    run = np.arange(len(tie)) - (np.cumsum(runs) - runs)[tie]
    length = np.minimum(_RUN_ENDS[run + 1], ties[tie]) - _RUN_ENDS[run]
    # Gauss's rule for a sum. The runs count back from the last term, where the log is steepest.
    middle, reach = _RUN_ENDS[run] + (length + 1) / 2, np.sqrt((length**2 - 1) / 12)
    points = 1 + (length > 1)
    left = np.column_stack([middle - reach, middle + reach])[np.arange(2) < points[:, None]]
    tie = tie.repeat(points)
    return tie, 1 - left / ties[tie], (length / points).repeat(points) / ties[tie]


class Risk:
    """The risk sets under some draws. Results by set are (draws, sets), and those by row are for
    one unit of the row's weight. `vectors` are by row, and eta broadcasts against them."""

    def __init__(self, sets: RiskSets, eta: np.ndarray) -> None:
        self.sets, self._shares = sets, sets.intervals.softmax(eta)
        self._of_tied = self._shares.of(sets.tied_rows, sets.tied[sets.of_tied_rows])
        # Each term's denominator, as a share of the total.
        self._left = 1 - sets.fractions * self._among_tied(1.0).take(sets.of_terms, axis=-1)

    @property
    def log_totals(self) -> np.ndarray:
        """Of weight × exp(eta)."""
        return self._shares.log_totals

    def _among_tied(self, values: np.ndarray | float) -> np.ndarray:
        weighted = self._of_tied * (self.sets.weights[self.sets.tied_rows] * values)
        return np.add.reduceat(weighted, self.sets.row_starts, axis=-1)

    def _over_terms(self, values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values * self.sets.masses, self.sets.term_starts, axis=-1)

    def _by_set(self, power: int) -> np.ndarray:
        """The sum over each set's terms of 1 / denominator to this power."""
        sums = np.broadcast_to(self.sets.events, self.log_totals.shape).copy()
        sums[..., self.sets.tied] = self._over_terms(self._left**-power)
        return sums

    def _to_rows(self, by_set: np.ndarray, taken_from_tied: np.ndarray) -> np.ndarray:
        by_row, sets = self._shares.spread(by_set), self.sets
        by_row[..., sets.tied_rows] -= self._of_tied * taken_from_tied[..., sets.of_tied_rows]
        return by_row

    @property
    def total(self) -> np.ndarray:
        """(draws,): the sum of all the log denominators."""
        return self._shares.sum_of_logs(self.sets.events) + np.log(self._left) @ self.sets.masses

    @property
    def log_denominators(self) -> np.ndarray:
        """Their mean in each set."""
        logs, tied = self.log_totals.copy(), self.sets.tied
        logs[..., tied] += self._over_terms(np.log(self._left)) / self.sets.events[tied]
        return logs

    @property
    def log_increments(self) -> np.ndarray:
        """Of the cumulative hazard where eta is 0, as in R's survfit."""
        return np.log(self._by_set(1)) - self.log_totals

    @property
    def shapes(self) -> np.ndarray:
        """Each increment's square over its variance given eta."""
        return self._by_set(1) ** 2 / self._by_set(2)

    @cached_property
    def expected(self) -> np.ndarray:
        """Each row's cumulative hazard over its time at risk."""
        return self._to_rows(self._by_set(1), self._over_terms(self.sets.fractions / self._left))

    def _moments(self, vectors: np.ndarray, power: int) -> tuple[np.ndarray, np.ndarray]:
        """Each term's mean of the vectors, over its denominator to this power: summed by set, and
        for each tie also with the terms' fractions as weights."""
        sets, means = self.sets, self._shares.means(vectors)
        of_tied = self._among_tied(vectors[..., sets.tied_rows])
        left, fractions = self._left ** -(power + 1), sets.fractions
        plain, once, twice = (self._over_terms(left * fractions**k) for k in range(3))
        by_set, at_ties = means * sets.events, means[..., sets.tied]
        by_set[..., sets.tied] = plain * at_ties - once * of_tied
        return by_set, once * at_ties - twice * of_tied

    def means(self, vectors: np.ndarray) -> np.ndarray:
        """What each set expects of a row that has its event there."""
        return self._moments(vectors, 0)[0] / self.sets.events

    def slopes(self, vectors: np.ndarray) -> np.ndarray:
        """How fast each log increment falls as eta moves along the vectors."""
        return self._moments(vectors, 1)[0] / self._by_set(1)

    def pulls(self, by_set: np.ndarray) -> np.ndarray:
        """The transpose of `slopes`: each row's part in their sum with these weights."""
        scaled, sets = by_set / self._by_set(1), self.sets
        of_tied = self._over_terms(sets.fractions / self._left**2)
        return self._to_rows(scaled * self._by_set(2), scaled[..., sets.tied] * of_tied)

    def curvature_over(self, by_set: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        """`curvature_times`, with each set's part multiplied by these."""
        tied, (means, of_tied) = by_set[self.sets.tied], self._moments(vectors, 1)
        taken = self._over_terms(self.sets.fractions / self._left)
        expected = self._to_rows(by_set * self._by_set(1), tied * taken)
        return expected * vectors - self._to_rows(by_set * means, tied * of_tied)

    def curvature_times(self, vectors: np.ndarray) -> np.ndarray:
        """The Hessian of `total` in eta, times the vectors."""
        pulled = self._to_rows(*self._moments(vectors, 1))
        return np.subtract(self.expected * vectors, pulled, out=pulled)
