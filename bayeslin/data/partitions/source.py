"""Data that come in parts, and are never held whole."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from typing import Any

from bayeslin.errors import BayeslinError, silenced


@dataclass(frozen=True)
class Chunk:
    """The arguments of `fit`, for some of the rows."""

    X: Any
    y: Any = None
    sample_weight: Any = None


class Partitions[P](ABC):
    """A sequence of items that can be gone through again and again, wherever they are."""

    @abstractmethod
    def map[Q](self, work: Callable[[P], Q]) -> Partitions[Q]:
        """Lazily."""

    @abstractmethod
    def reduce[T](self, work: Callable[[P], T], merge: Callable[[T, T], T]) -> T:
        """One pass, merged by `merge_tree`."""

    @abstractmethod
    def kept(self, size: int) -> Partitions[P]:
        """The items held in memory if their `size` in bytes is small, or else these."""


class Source(ABC):
    """Users' rows in parts."""

    @property
    @abstractmethod
    def blank(self) -> Chunk:
        """No rows, with the columns and their types."""

    @abstractmethod
    def parts(self, columns: Collection[str] | None = None) -> Partitions[Chunk]:
        """With `columns`, X may hold only those and the weights if `can_skip_columns`."""

    can_skip_columns = False


# Encoded rows up to this size are kept between passes, in each process that holds some.
KEPT_BYTES = 2**28


def merge_tree[T](items: Iterable[T], merge: Callable[[T, T], T]) -> T:
    """Merge neighbours in a binary tree whose shape depends only on how many items there are."""
    stack: list[T] = []
    for count, item in enumerate(items, 1):
        stack.append(item)
        while count % 2 == 0:
            stack[-2:], count = [merge(*stack[-2:])], count // 2
    while len(stack) > 1:
        stack[-2:] = [merge(*stack[-2:])]
    return stack[0]


def work_on[P, T](work: Callable[[P], T], item: P, where: str) -> T:
    """Quietly, since callers warn once for all parts. Errors say which part it was."""
    try:
        with silenced():
            return work(item)
    except BayeslinError as error:
        raise type(error)(f"{error} This is in {where}.") from None


def is_dask(value: object) -> bool:
    return hasattr(type(value), "__dask_graph__") and hasattr(value, "npartitions")
