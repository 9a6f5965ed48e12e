"""Frames that are read one after another, afresh for each pass."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import pandas as pd

from bayeslin.data.partitions.source import (
    KEPT_BYTES,
    Chunk,
    Partitions,
    Source,
    merge_tree,
    work_on,
)
from bayeslin.errors import DataError
from bayeslin.progress import track


@dataclass(frozen=True)
class Batches(Source):
    """Stands for X in `fit`, `partial_fit` and `score`, with a formula.

    Each call of `open` must give the same frames, and a column the same type in each of them.
    """

    open: Callable[[], Iterator[pd.DataFrame]]
    sample_weight: Any = None

    def with_vectors(self, y: Any, sample_weight: Any) -> Batches:
        if y is not None or not isinstance(sample_weight, str | None):
            raise DataError(
                "Batches must hold their own response and weights. Name the response in a "
                "formula, and the weights' column in sample_weight."
            )
        return replace(self, sample_weight=sample_weight)

    @property
    def blank(self) -> Chunk:
        return Chunk(self._first[0], None, self.sample_weight)

    @cached_property
    def _first(self) -> tuple[pd.DataFrame, list, int]:
        """The columns, first label and length of the first frame that has rows."""
        for frame in self.open():
            if len(frame):
                return frame.iloc[:0].copy(), frame.index[:1].tolist(), len(frame)
        raise DataError("The data have 0 samples. A fit needs rows.")

    def parts(self, columns: Collection[str] | None = None) -> Partitions[Chunk]:
        return _Stream(lambda: (Chunk(frame, None, self.sample_weight) for frame in self._frames()))

    def _frames(self) -> Iterator[pd.DataFrame]:
        expected, frames = self._first[1:], filter(len, self.open())
        first = next(frames, None)
        if first is None or (first.index[:1].tolist(), len(first)) != expected:
            raise DataError("The batches must be the same frames each time that they are opened.")
        yield first
        del first
        yield from frames


@dataclass(frozen=True)
class _Stream[P](Partitions[P]):
    open: Callable[[], Iterable[P]]

    def _results[T](self, work: Callable[[P], T]) -> Iterator[T]:
        return (work_on(work, item, f"batch {n:,}") for n, item in enumerate(self.open(), 1))

    def map[Q](self, work: Callable[[P], Q]) -> Partitions[Q]:
        return _Stream(lambda: self._results(work))

    def reduce[T](self, work: Callable[[P], T], merge: Callable[[T, T], T]) -> T:
        return merge_tree(track(self._results(work), None), merge)

    def kept(self, size: int) -> Partitions[P]:
        if size > KEPT_BYTES:
            return self
        items = list(self.open())
        return _Stream(lambda: items)
