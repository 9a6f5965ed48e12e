"""The units that `errors=` leaves out, and the pass over the rows that gives their steps."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from operator import add

import numpy as np
import pandas as pd
from scipy import sparse

from bayeslin.data.design import STRATA, Design, Rows
from bayeslin.data.errors_option import Errors
from bayeslin.errors import DataError
from bayeslin.limits import require_memory
from bayeslin.regression.jackknife.absorbed import EffectLeverage
from bayeslin.regression.jackknife.scores import (
    RowScores,
    keeps_strata_whole,
    needs_all_rows,
    positive_root,
    row_scores,
)
from bayeslin.regression.jackknife.steps import Moves, Stepper, Steps, sums_by
from bayeslin.regression.standardised import Standardised

STRETCHES = 8  # of time. More would each be too short to hold a long memory.
_MOST_KEPT_CELLS = 2**24

type Keys = Callable[[Design], np.ndarray]  # a number for each row, the same within a cluster


def ways_of(errors: Errors, rows: Rows) -> list[Keys]:
    """None if the units are rows. Two ways of clustering are followed by their crossing."""
    if errors.kind == "serial":
        times, weights = rows.reduce(_weights_by_time, _merge_times)
        return [partial(_stretch_keys, times[np.diff(stretches(weights), prepend=0) > 0])]
    if len(errors.by) == 2:
        return [partial(_cluster_keys, at) for at in ([0], [1], [0, 1])]
    # Surveys often number their clusters afresh in each stratum.
    return [partial(_cluster_keys, [0] if errors.strata is None else [0, 1])] * len(errors.by)


def stretches(weights: np.ndarray) -> np.ndarray:
    """For times in order, which of the equally heavy stretches holds each."""
    return (STRETCHES * (np.cumsum(weights) - weights / 2) / weights.sum() + 1e-9).astype(int)


def _clusters(rows: Design) -> np.ndarray:
    assert rows.clusters is not None
    return rows.clusters


def _weights_by_time(rows: Design) -> np.ndarray:
    return _merge_times(np.array([_clusters(rows)[:, 0], rows.frequencies]))


def _merge_times(*parts: np.ndarray) -> np.ndarray:
    times, weights = np.hstack(parts)
    distinct, codes = np.unique_inverse(times)
    return np.array([distinct, np.bincount(codes, weights)])


def _stretch_keys(starts: np.ndarray, rows: Design) -> np.ndarray:
    return np.searchsorted(starts, _clusters(rows)[:, 0], side="right")


def _cluster_keys(at: list[int], rows: Design) -> np.ndarray:
    first, *second = (_clusters(rows)[:, each] + 0.0 for each in at)  # which makes -0.0 into 0.0
    if not second:
        with np.errstate(invalid="ignore"):  # whole numbers are the quicker to sort out
            return whole if ((whole := first.astype(np.int64)) == first).all() else first
    return pd.util.hash_array(pd.util.hash_array(first) + pd.util.hash_array(second[0]) * 3)


@dataclass(frozen=True)
class _Totals:
    """Of the clusters in some blocks of rows. Other blocks may hold more rows of the same ones."""

    keys: np.ndarray
    strata: np.ndarray
    scores: np.ndarray  # (clusters, θ)
    curvatures: np.ndarray  # (clusters, coefficients, coefficients)

    def __add__(self, other: _Totals) -> _Totals:
        codes, keys = pd.factorize(np.r_[self.keys, other.keys])
        _require_room(len(keys), self.curvatures.shape[1])
        ours, theirs = np.split(codes, [len(self.keys)])

        def summed(left: np.ndarray, right: np.ndarray) -> np.ndarray:
            total = np.zeros((len(keys), *left.shape[1:]))
            total[ours] = left
            total[theirs] += right
            return total

        return _Totals(
            keys,
            _by_unit(codes, np.r_[self.strata, other.strata], len(keys)),
            summed(self.scores, other.scores),
            summed(self.curvatures, other.curvatures),
        )


def _require_room(clusters: int, width: int) -> None:
    what = f"The curvature of {width:,} coefficients in each of {clusters:,} clusters"
    require_memory(4 * clusters * width**2, what, "Use fewer columns, or larger clusters.")


def _by_unit(codes: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    """The value of some one row of each unit."""
    found = np.empty(count, values.dtype)
    found[codes] = values
    return found


def _by_size(codes: np.ndarray, roots: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The clusters of each size, and their rows' roots as (clusters, rows, coefficients)."""
    sizes = np.bincount(codes)
    # Transposing is a counting sort, and far quicker than `argsort`.
    members = sparse.csc_array((np.ones(len(codes), bool), codes, np.arange(len(codes) + 1)))
    order, starts = members.tocsr().indices, np.cumsum(sizes) - sizes
    for size in np.unique(sizes):
        units = np.flatnonzero(sizes == size)
        own = roots.take(order[(starts[units, None] + np.arange(size)).ravel()], axis=0)
        yield units, own.reshape(len(units), size * roots.shape[1], roots.shape[2])


class Scorer:
    """The rows' scores at one θ: all at once if they are few enough, else block by block."""

    def __init__(self, vector: Standardised, theta: np.ndarray, rows: Rows) -> None:
        self.model, self.rows = vector.model, rows
        self.of: Callable[[Design], RowScores] = partial(row_scores, vector, theta)
        self.kept = self.effects = None
        if isinstance(rows, Design):
            self.effects = EffectLeverage(vector, theta, rows) if self.model.absorbed else None
            cells = len(rows) * vector.size * self.model.response.channels
            if cells <= _MOST_KEPT_CELLS or needs_all_rows(self.model):
                require_memory(5 * cells, "The rows' scores", "Use fewer columns.")
                self.kept = self.of(rows)

    def _sum[T](self, work: Callable[[Design, RowScores], T]) -> T:
        if self.kept is not None:
            return work(self.rows.in_memory(), self.kept)
        scores = self.of  # a cluster of workers gets this, and not the rows
        return self.rows.reduce(lambda block: work(block, scores(block)), add)

    def information(self) -> np.ndarray:
        def gram(rows: Design, found: RowScores) -> np.ndarray:
            roots = found.weighted(rows.weights).roots
            flat = roots.reshape(len(roots) * roots.shape[1], roots.shape[2])
            return flat.T @ flat

        return self._sum(gram)

    def of_rows(self, stepper: Stepper) -> Steps:
        """A frequency weight stands for that many units, and a sampling weight for one."""
        is_sample = self.model.encoding.recipe.weight_kind == "sampling"
        by_stratum = keeps_strata_whole(self.model)

        def steps(rows: Design, found: RowScores) -> Steps:
            copies = None if rows.weights is None or is_sample else rows.weights
            found = self.effects.of_rows(found, is_sample) if self.effects else found
            # Less than one copy can be left out only as it is.
            found = found.weighted(rows.weights if copies is None else None)
            if copies is not None and (copies < 1).any():
                found = RowScores(found.scores, found.weighted(np.minimum(copies, 1)).roots)
            if not by_stratum:
                return stepper(found.scores, found.roots, copies).summed(copies)
            codes = pd.factorize(rows.extras[STRATA])[0]
            copies = _by_unit(codes, rows.frequencies, codes.max() + 1)
            moves, order = _moves(stepper, codes, found, copies)
            return moves.summed(copies[order])

        return self._sum(steps)

    def of_clusters(self, stepper: Stepper, keys: Keys, errors: Errors) -> Steps:
        def strata_of(rows: Design, codes: np.ndarray) -> np.ndarray:
            return _by_unit(codes, _clusters(rows)[:, -1], codes.max() + 1)

        def totals(rows: Design, found: RowScores) -> _Totals:
            (codes, labels), found = pd.factorize(keys(rows)), found.weighted(rows.weights)
            _require_room(len(labels), width := found.roots.shape[2])
            curvatures = np.empty((len(labels), width, width))
            for units, roots in _by_size(codes, found.roots):
                curvatures[units] = roots.mT @ roots
            scores = sums_by(codes, found.scores, len(labels))
            return _Totals(labels, strata_of(rows, codes), scores, curvatures)

        if self.kept is None:
            whole = self._sum(totals)
            _require_two(len(whole.keys), errors)
            # A root in θ itself would lose the digits that tell a leverage from 1.
            white = positive_root(stepper.white @ whole.curvatures @ stepper.white.T)
            moves = stepper(whole.scores, white @ np.linalg.inv(stepper.white).T)
            strata = whole.strata
        else:
            rows = self.rows.in_memory()
            codes, labels = pd.factorize(keys(rows))
            _require_two(len(labels), errors)
            if keeps_strata_whole(self.model):
                _require_whole_strata(rows, codes, errors)
            found = self.kept.weighted(rows.weights)
            found = self.effects.of_clusters(found, codes, stepper.white) if self.effects else found
            moves, order = _moves(stepper, codes, found)
            strata = strata_of(rows, codes)[order]
        return moves.as_clusters(None if errors.strata is None else strata, errors.kind == "serial")


def _moves(
    stepper: Stepper, codes: np.ndarray, found: RowScores, copies: np.ndarray | None = None
) -> tuple[Moves, np.ndarray]:
    """And which cluster each is of."""
    scores, parts, order = sums_by(codes, found.scores, codes.max() + 1), [], []
    for units, roots in _by_size(codes, found.roots):
        parts.append(stepper(scores[units], roots, None if copies is None else copies[units]))
        order.append(units)
    return Moves.joined(parts), np.concatenate(order)


def _require_two(count: int, errors: Errors) -> None:
    if count < 2:
        raise DataError(
            f"errors={str(errors)!r} finds only one {errors.noun} in these rows, so none can be "
            "left out. Name a column that varies, or use errors='robust'."
        )


def _require_whole_strata(rows: Design, codes: np.ndarray, errors: Errors) -> None:
    if (rows.units.spread(rows.units.first(codes)) != codes).any():
        raise DataError(
            f"errors={str(errors)!r} splits some matched sets, and part of a set has no "
            "likelihood. Name a column that is the same throughout each set."
        )
