"""A bounded random part of the training rows, wherever they live."""

from __future__ import annotations

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from operator import add, or_
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from bayeslin.data.design import STRATA, Block, Design, Rows
from bayeslin.data.units import Strata
from bayeslin.errors import Unsupported
from bayeslin.fit import Fit
from bayeslin.streams import stream


class _Part(NamedTuple):
    digest: bytes
    length: int
    weight: float

    @classmethod
    def of(cls, block: Design) -> _Part:
        return cls(_digest(block), len(block), block.frequencies.sum())


def sample_rows(fit: Fit, most: int) -> tuple[Design, np.ndarray | None, str]:
    """At most `most` rows with their weights, their positions unless they are all, and a note.

    The choice depends on the number of rows and their weights alone, so fits of the same data
    share it. From a table of counts it takes observations, and the weights say how many of each.
    """
    try:
        whole, blocks = fit.rows.in_memory(), []
        total, weight = len(whole), whole.frequencies.sum()
    except Unsupported:
        whole, blocks = None, fit.rows.reduce(lambda block: [_Part.of(block)], add)
        total, weight = sum(each.length for each in blocks), sum(each.weight for each in blocks)

    if whole is not None and isinstance(whole.units, Strata):
        return _sample_strata(whole, whole.units, most)

    def rows_at(positions: np.ndarray) -> Design:
        return _gather(fit.rows, blocks, positions) if whole is None else whole[positions]

    if total <= most:
        return rows_at(np.arange(total)) if whole is None else whole, None, f"all {total:,} rows"
    count = round(float(weight))
    if count <= total or fit.model.statistics.get("fractional_rows", 0):
        positions = choose_positions(total, most)
        return rows_at(positions), positions, f"a random {most:,} of the {total:,} rows"
    # A sample of rows could miss the few that hold most of the observations.
    chosen = choose_positions(count, most)
    owners = _owners_in_parts(fit.rows, blocks, chosen) if whole is None else _owners(whole, chosen)
    positions, counts = np.unique(owners, return_counts=True)
    rows = replace(rows_at(positions), weights=counts.astype(float))
    return rows, positions, f"a random {most:,} of the {count:,} observations"


def _sample_strata(
    rows: Design, strata: Strata, most: int
) -> tuple[Design, np.ndarray | None, str]:
    size = max(most * len(strata) // len(rows), 2)
    if size >= len(strata):
        return rows, None, f"all {len(strata):,} strata"
    chosen, weights = choose_positions(len(strata), size), None
    if rows.weights is not None and not (rows.weights % 1).any():
        drawn = choose_positions(round(rows.unit_weights.sum()), size)
        chosen, counts = np.unique(_owners(rows, drawn), return_counts=True)
        weights = counts.repeat(strata.sizes[chosen]).astype(float)
    some = rows.take_units(chosen)
    some = some if weights is None else replace(some, weights=weights)
    return some, strata.rows_in(chosen), f"a random {len(chosen):,} of the {len(strata):,} strata"


def _owners(rows: Design, observations: np.ndarray) -> np.ndarray:
    """The unit that holds each of these observations, if they are numbered unit by unit."""
    return np.searchsorted(rows.unit_weights.round().cumsum(), observations, side="right")


def _owners_in_parts(rows: Rows, blocks: Sequence[_Part], observations: np.ndarray) -> np.ndarray:
    shares, row, first = defaultdict(list), 0, 0
    for digest, length, count in blocks:
        start, stop = np.searchsorted(observations, [first, first + round(count)])
        shares[digest].append((row, observations[start:stop] - first))
        row, first = row + length, first + round(count)

    def owners(block: Design) -> dict[int, np.ndarray]:
        return {row: row + _owners(block, some) for row, some in shares[_digest(block)]}

    return np.hstack([*rows.reduce(owners, or_).values()])


def choose_positions(total: int, most: int) -> np.ndarray:
    if total <= most:
        return np.arange(total)
    return np.sort(stream(0).choice(total, most, replace=False))


def sample_observations(fit: Fit, most: int) -> tuple[Design, np.ndarray, str]:
    """About `most` unweighted rows at most, repeated by weight; their positions; and a note."""
    require_means(fit)
    rows, positions, note = sample_rows(fit, most)
    positions = np.arange(len(rows)) if positions is None else positions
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


def row_labels(fit: Fit, count: int, positions: np.ndarray | None = None) -> pd.Index:
    """The user's labels of `count` training rows if they tell rows apart, or else positions."""
    positions = np.arange(count) if positions is None else positions
    if fit.index is None or fit.index.nlevels > 1 or not fit.index.is_unique:
        return pd.Index(positions, name="row")
    return fit.index[positions].rename("row")


def unit_positions(fit: Fit, rows: Design, positions: np.ndarray | None) -> np.ndarray:
    """Among the training rows' units, for the result of `sample_rows`."""
    if positions is None:
        return np.arange(len(rows.units))
    if STRATA not in rows.extras:
        return positions
    every = fit.rows.in_memory().units
    return every.spread(np.arange(len(every)))[rows.units.first(positions)]


def unit_labels(fit: Fit, rows: Design, positions: np.ndarray | None = None) -> pd.Index:
    """Those of the rows, or else of their strata."""
    if STRATA not in rows.extras:
        return row_labels(fit, len(rows), positions)
    assert fit.table is not None
    first = rows.units.first(np.arange(len(rows)) if positions is None else positions)
    labels = fit.table[list(fit.model.encoding.strata)].iloc[first].to_numpy(object).tolist()
    joined = [each[0] if len(each) == 1 else ":".join(map(str, each)) for each in labels]
    return pd.Index(joined, name=rows.units.noun)


def unit_count(fit: Fit) -> float:
    """How many units cross-validation may leave out, each counted by its weight."""
    statistics = fit.model.statistics
    if "strata" not in statistics:
        return float(statistics["count"])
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


def _gather(rows: Rows, blocks: Sequence[_Part], positions: np.ndarray) -> Design:
    """A block does not know where it lies, so it finds its share by its digest."""
    starts = np.cumsum([0, *(each.length for each in blocks)])
    owners = np.searchsorted(starts, positions, side="right") - 1
    wanted: dict[bytes, list[int]] = defaultdict(list)
    for slot, owner in enumerate(owners):
        wanted[blocks[owner].digest].append(slot)
    within = {key: (positions - starts[owners])[slots] for key, slots in wanted.items()}

    def share(block: Design) -> dict[bytes, Design]:
        key = _digest(block)
        return {key: block[within[key]]} if key in within else {}

    found = rows.reduce(share, or_)
    if found.keys() != wanted.keys():
        raise Unsupported("the training rows changed between two passes over them")
    return _joined([found[key] for key in wanted])[np.argsort(np.hstack([*wanted.values()]))]


def _joined(parts: Sequence[Design]) -> Design:
    def join(arrays: Sequence[Any]) -> Any:
        if sparse.issparse(arrays[0]):
            return sparse.vstack(arrays, format="csr")
        return None if arrays[0] is None else np.concatenate(arrays)

    names = ("X", "y", "weights", "offset")
    blocks = tuple(
        Block(join([each.values for each in term]), join([each.codes for each in term]))
        for term in zip(*(part.blocks for part in parts), strict=True)
    )
    fields = {name: join([getattr(part, name) for part in parts]) for name in names}
    extras = {name: join([part.extras[name] for part in parts]) for name in parts[0].extras}
    return Design(**fields, extras=extras, blocks=blocks)
