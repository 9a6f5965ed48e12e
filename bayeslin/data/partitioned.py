"""Encoded rows that stay in their partitions."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from operator import add
from typing import Any

from scipy import sparse

from bayeslin.data.design import Design, NoRows
from bayeslin.data.encoding import Encoding
from bayeslin.data.partitions.batches import Batches
from bayeslin.data.partitions.source import Chunk, Partitions, Source, is_dask
from bayeslin.data.schema import STRICT, Leniency, Recipe, Training
from bayeslin.data.survey import require_observations, survey
from bayeslin.data.tally import Tally
from bayeslin.errors import DataError, DataWarning, Unsupported, recording, silenced, warn

# Summaries do so little for each row that, in small blocks, merging them takes much of the time.
_FIRST_PASS_STRETCH = 4

type _Check = Callable[[Training], None]  # of one part's rows, which have their labels


@dataclass(frozen=True)
class _Encoded:
    design: Design
    tally: Tally


@dataclass
class PartitionedRows:
    parts: Partitions[_Encoded]
    tally: Tally
    # If set, the next pass may keep the parts, which take this many bytes, for later ones.
    size: int | None = None

    def reduce[T](self, statistic: Callable[[Design], T], merge: Callable[[T, T], T]) -> T:
        if self.size is not None:
            self.parts, self.size = self.parts.kept(self.size), None
        tally, _, result = _pass(self.parts, statistic, merge)
        if tally.used != self.tally.used:
            raise DataError(
                f"The data had {self.tally.used:,} rows on one pass and {tally.used:,} on another. "
                "Keep the files unchanged during a fit, and give any random step a seed."
            )
        return result

    def in_memory(self) -> Design:
        raise Unsupported("it needs all the rows in memory, and they are in partitions")

    def released(self) -> PartitionedRows:
        """Taken before any pass, this is the same rows without what later passes keep."""
        return replace(self, size=None)

    def __reduce__(self) -> tuple:
        return NoRows, ("they stayed in their partitions",)


def as_source(X: Any, y: Any, sample_weight: Any) -> Source | None:
    """None for data in memory."""
    if isinstance(X, Batches):
        return X.with_vectors(y, sample_weight)
    if is_dask(X):
        from bayeslin.data.partitions.dask_source import DaskSource

        return DaskSource(X, y, sample_weight)
    return None


def read[T](
    encoding: Encoding,
    source: Source,
    statistic: Callable[[Design], T],
    merge: Callable[[T, T], T],
    leniency: Leniency = STRICT,
    check: _Check | None = None,
) -> tuple[PartitionedRows, T]:
    """The first pass, which also counts the rows."""
    _encode(encoding, leniency, None, 1.0, source.blank)  # warns once, if at all
    raw, mean_weight = source.parts(encoding.used_columns), 1.0
    if encoding.recipe.weight_kind == "sampling":  # which are scaled over all the rows
        tally = _pass(raw.map(partial(_encode, encoding, leniency, check, 1.0)), len, add)[0]
        mean_weight = tally.weight / max(tally.used, 1)
    parts = raw.map(partial(_encode, encoding, leniency, check, mean_weight))
    tally, size, result = _pass(parts, statistic, merge, _FIRST_PASS_STRETCH)
    tally.warn_of_dropped()
    return PartitionedRows(parts, tally, size), result


def learn[T](
    recipe: Recipe, source: Source, first_pass: Callable[[Encoding], tuple[PartitionedRows, T]]
) -> tuple[Encoding, PartitionedRows, T]:
    """Learn the encoding, and make the first pass with it."""
    with silenced(), recording() as surveyed:
        encoding, seen = survey(recipe, source, labels_only=True)
    with silenced(), recording() as counted:
        rows, result = first_pass(encoding)
    rows.tally.require_rows()
    if rows.tally.dropped != seen.tally.dropped:  # so a label may be from rows that are dropped
        with silenced(), recording() as surveyed:
            exact, _ = survey(recipe, source)
        if exact != encoding:
            with silenced():
                encoding, (rows, result) = exact, first_pass(exact)
    for message in counted + surveyed:
        warn(message, DataWarning)
    require_observations(recipe, rows.tally.observations)
    return encoding, rows, result


def _encode(
    encoding: Encoding, leniency: Leniency, check: _Check | None, mean_weight: float, part: Chunk
) -> _Encoded:
    rows = encoding.encode_labelled(
        part.X, part.y, part.sample_weight, leniency=leniency, mean_weight=mean_weight
    )
    if check is not None:
        check(rows)
    design = rows.design
    tally = Tally.of(part.X.shape[0], len(design), design.weights, rows.dropped, rows.gaps)
    return _Encoded(design, tally)


def _pass[T](
    parts: Partitions[_Encoded],
    statistic: Callable[[Design], T],
    merge: Callable[[T, T], T],
    stretch: int = 1,
) -> tuple[Tally, int, T]:
    """The rows' number, their size in bytes and their statistic."""

    def of_part(part: _Encoded) -> tuple[Tally, int, Any]:
        rows = part.design
        cells = 2 * rows.X.nnz if sparse.issparse(rows.X) else rows.X.size
        result = rows.reduce(statistic, merge, stretch) if len(rows) else None
        return part.tally, 8 * (cells + 2 * len(rows)), result

    def of_both(left: tuple, right: tuple) -> tuple[Tally, int, Any]:
        both = left[0].used and right[0].used
        result = merge(left[2], right[2]) if both else (left if left[0].used else right)[2]
        return left[0] + right[0], left[1] + right[1], result

    return parts.reduce(of_part, of_both)
