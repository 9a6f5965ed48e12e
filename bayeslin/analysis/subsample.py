"""A bounded random part of the training rows, wherever they live."""

from __future__ import annotations

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from operator import add, or_
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from bayeslin.data.design import Design, Rows
from bayeslin.data.events import Events, EventUnits
from bayeslin.data.thinning import joined
from bayeslin.data.units import Strata, Units
from bayeslin.errors import Unsupported
from bayeslin.families.cox import Cox
from bayeslin.fit import Fit
from bayeslin.regression.record import Regression
from bayeslin.streams import stream


@dataclass(frozen=True)
class Subsample:
    rows: Design
    positions: np.ndarray  # of its units, rows or strata, among those of the training rows
    note: str
    is_all: bool


class _Part(NamedTuple):
    digest: bytes
    length: int
    weight: float

    @classmethod
    def of(cls, block: Design) -> _Part:
        return cls(_digest(block), len(block), block.frequencies.sum())


def sample_rows(fit: Fit, most: int) -> Subsample:
    """At most `most` rows with their weights, or whole strata that hold about as many.

    The choice depends on the number of rows and their weights alone, so fits of the same data
    share it. From a table of counts it takes observations, and the weights say how many of each.
    """
    try:
        whole, parts = fit.rows.in_memory(), []
        units, weight = whole.units, whole.unit_weights.sum()
        if isinstance(units, Strata):
            most = max(most * len(units) // len(whole), 2)
    except Unsupported:
        whole, parts = None, fit.rows.reduce(lambda block: [_Part.of(block)], add)
        units, weight = Units(sum(p.length for p in parts)), sum(p.weight for p in parts)
    total, count = len(units), round(float(weight))
    if total <= most:
        every = np.arange(total)
        rows = _gather(fit.rows, parts, every, by_weight=False)[0] if whole is None else whole
        return Subsample(rows, every, f"all {total:,} {units.plural}", is_all=True)
    # A sample of rows could miss the few that hold most of the observations.
    by_weight = count > total and not fit.model.statistics.get("fractional_rows", 0)
    chosen = np.sort(stream(0).choice(count if by_weight else total, most, replace=False))
    if whole is None:
        rows, positions = _gather(fit.rows, parts, chosen, by_weight)
    else:
        rows, positions = _take(whole, chosen, by_weight)
    note = f"a random {len(positions):,} of the {total:,} {units.plural}"
    if by_weight and not isinstance(units, Strata):
        note = f"a random {most:,} of the {count:,} observations"
    return Subsample(rows, positions, note, is_all=False)


def scores_events(fit: Fit) -> bool:
    return isinstance(fit.model, Regression) and isinstance(fit.model.family, Cox)


def scored(fit: Fit, rows: Design) -> Design:
    """In the form whose units cross-validation leaves out."""
    return Events.of(rows) if scores_events(fit) else rows


def sample_units(fit: Fit, most: int) -> Subsample:
    """`sample_rows`, of the units that are `scored`."""
    if scores_events(fit):
        fit = replace(fit, rows=Events.of(fit.rows.in_memory()))
    return sample_rows(fit, most)


def _take(rows: Design, chosen: np.ndarray, by_weight: bool) -> tuple[Design, np.ndarray]:
    """These units and their positions. `by_weight`, `chosen` counts each unit's observations."""
    if not by_weight:
        return rows.take_units(chosen), chosen
    owners = np.searchsorted(rows.unit_weights.round().cumsum(), chosen, side="right")
    positions, counts = np.unique(owners, return_counts=True)
    some = rows.take_units(positions)
    return replace(some, weights=some.units.spread(counts).astype(float)), positions


def sample_observations(fit: Fit, most: int) -> tuple[Design, np.ndarray, str]:
    """About `most` unweighted rows at most, repeated by weight; their positions; and a note."""
    require_means(fit)
    sample = sample_rows(fit, most)
    rows, positions, note = sample.rows, sample.positions, sample.note
    if rows.weights is None:
        return rows, positions, note
    # Copies of a sampled row would pass for independent evidence.
    weights = rows.weights / rows.weights.max() if fit.is_design_based else rows.weights
    share = min(most / weights.sum(), 1)
    rng = stream(0)
    whole = np.floor(weights + rng.random(len(rows))).astype(np.int64)
    counts = rng.binomial(whole, share)
    note = f"{counts.sum():,} observations, drawn by weight from {note}"
    chosen = np.repeat(np.arange(len(rows)), counts)
    return repeated(rows, chosen), positions[chosen], note


def repeated(rows: Design, positions: np.ndarray) -> Design:
    """The rows at these positions, which recur in place of weights."""
    return replace(rows, weights=None)[positions]


def raw_predictors(fit: Fit, rows: Design, positions: np.ndarray) -> pd.DataFrame:
    """The predictors as the user gave them, of the training `rows` at these positions."""
    encoding = fit.model.encoding
    if encoding.formula is not None:
        if fit.table is None:
            raise Unsupported("it needs the formula's columns; pass rows as data=")
        return fit.table.iloc[positions][list(encoding.variables)]
    if sparse.issparse(rows.X):
        raise Unsupported("sparse features have no typical row to hold them at")
    table = encoding.decoded(rows.X)
    for extra, name in encoding.recipe.extras.items():
        table[name] = rows.extras[extra]
    return table[list(encoding.variables)]


def row_labels(fit: Fit, positions: np.ndarray) -> pd.Index:
    """The user's labels of these training rows if they tell rows apart, or else the positions."""
    if fit.index is None or fit.index.nlevels > 1 or not fit.index.is_unique:
        return pd.Index(positions, name="row")
    return fit.index[positions].rename("row")


def unit_labels(fit: Fit, positions: np.ndarray) -> pd.Index:
    """Those of the rows at these positions, or else of the events' rows or the strata."""
    if not fit.model.encoding.recipe.conditional:
        return row_labels(fit, positions)
    if scores_events(fit):
        places = Events.of(fit.rows.in_memory()).places
        return row_labels(fit, places[positions]).rename(EventUnits.noun)
    assert fit.table is not None
    first = fit.rows.in_memory().units.first(np.arange(len(fit.table)))[positions]
    labels = fit.table[list(fit.model.encoding.strata)].iloc[first].to_numpy(object).tolist()
    joined = [each[0] if len(each) == 1 else ":".join(map(str, each)) for each in labels]
    return pd.Index(joined, name=Strata.noun)


def unit_count(fit: Fit) -> float:
    """How many units cross-validation may leave out, each counted by its weight."""
    statistics = fit.model.statistics
    if "strata" not in statistics:
        return float(statistics["count"])
    if scores_events(fit):
        return float(statistics["counted"])
    if statistics["strata"] <= 1:
        raise Unsupported("only a whole stratum can be left out, and there is just one")
    if "weights" in fit.regression.family.extras and statistics["count"] != statistics["rows"]:
        raise Unsupported("it leaves out whole strata, and these weights are of rows within them")
    return float(statistics["strata"])


def require_means(fit: Fit) -> None:
    if fit.model.encoding.recipe.conditional:
        raise Unsupported("a conditional likelihood gives no single row a mean or a distribution")


def _digest(block: Design) -> bytes:
    X = block.X
    arrays = [X.data, X.indices, X.indptr] if sparse.issparse(X) else [X]
    arrays += [block.y, block.weights, block.offset, *block.extras.values()]
    arrays += [array for term in block.blocks for array in (term.codes, term.values)]
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(b"" if array is None else array.tobytes())
    return digest.digest()


def _gather(
    rows: Rows, parts: Sequence[_Part], chosen: np.ndarray, by_weight: bool
) -> tuple[Design, np.ndarray]:
    """`_take` in partitions. A block does not know where it lies, so its digest finds its share."""
    shares, row, first = defaultdict(list), 0, 0
    for digest, length, weight in parts:
        size = round(weight) if by_weight else length
        start, stop = np.searchsorted(chosen, [first, first + size])
        if start < stop:
            shares[digest].append((row, chosen[start:stop] - first))
        row, first = row + length, first + size

    def taken(block: Design) -> dict[int, tuple[Design, np.ndarray]]:
        return {row: _take(block, some, by_weight) for row, some in shares.get(_digest(block), ())}

    found = sorted(rows.reduce(taken, or_).items())
    if len(found) < sum(map(len, shares.values())):
        raise Unsupported("the training rows changed between two passes over them")
    positions = np.hstack([row + within for row, (_, within) in found])
    return joined([some for _, (some, _) in found]), positions
