"""The order in which blocks of coefficients are eliminated.

The `tree` is a chain of nested factors, finest first, which costs time linear in the levels. The
`dense` blocks are then factorised together. Blocks too large for that are `wide`.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate, pairwise

import numpy as np

from bayeslin.linalg.design import ColumnBlock, DesignOperator, Sums


class Arrangement:
    """Where each block lies in a flat vector. Lists of blocks hold their positions in `blocks`.

    Rows are sorted by the finest factor, so that neighbours share their coefficients.
    """

    def __init__(self, blocks: Sequence[ColumnBlock], dense_work: float = np.inf) -> None:
        self.tree = _nested_chain(blocks)
        self.dense: list[int] = []
        self.wide: list[int] = []
        in_tree, width = sum(blocks[at].count for at in self.tree), 0
        for at in sorted(set(range(len(blocks))) - {*self.tree}, key=lambda at: blocks[at].count):
            wider = width + blocks[at].count
            if wider**2 * (in_tree + 2 * wider) <= dense_work:
                self.dense.append(at)
                width = wider
            else:
                self.wide.append(at)
        self.dense.sort(key=lambda at: (blocks[at].codes is None, at))

        placed = self.tree + self.dense + self.wide
        ends = pairwise(accumulate((blocks[at].count for at in placed), initial=0))
        spans = dict(zip(placed, ends, strict=True))
        self.spans = [slice(*spans[at]) for at in range(len(blocks))]
        self.dense_span, self.dense_width = slice(in_tree, in_tree + width), width
        self.size = sum(block.count for block in blocks)
        self.predictors, self.rows = len(blocks[0].loadings), blocks[0].values.shape[0]

        finest = blocks[self.tree[0]].codes if self.tree else None
        self.order = np.arange(self.rows) if finest is None else np.argsort(finest, kind="stable")
        self.blocks = [*blocks] if finest is None else [b.take(self.order) for b in blocks]
        self.design = DesignOperator(self.blocks, self.spans)
        self.parents = [
            Sums(_parents(blocks[child], blocks[parent]), blocks[parent].levels)
            for child, parent in pairwise(self.tree)
        ]

    def beside(self, blocks: Sequence[ColumnBlock]) -> DesignOperator:
        """Other blocks, if any, on the rows as they are sorted here."""
        empty = ColumnBlock(np.zeros((self.rows, 0)), np.eye(self.predictors))
        return DesignOperator([block.take(self.order) for block in blocks] or [empty])

    def part(self, vectors: np.ndarray, at: int) -> np.ndarray:
        return self.design.part(vectors, at)

    def by_level(self, vectors: np.ndarray, at: int) -> np.ndarray:
        """A view of one block: (draws, width, levels)."""
        return vectors[:, self.spans[at]].reshape(len(vectors), -1, self.blocks[at].levels)

    def within_dense(self, at: int) -> slice:
        first = self.dense_span.start
        return slice(self.spans[at].start - first, self.spans[at].stop - first)


def _nested_chain(blocks: Sequence[ColumnBlock]) -> list[int]:
    """The largest factor, with those that it nests in or that nest in it."""
    chain: list[int] = []
    factors = [at for at, block in enumerate(blocks) if block.codes is not None]
    for at in sorted(factors, key=lambda at: -blocks[at].count):
        longer = sorted([*chain, at], key=lambda at: -blocks[at].levels)
        if all(_is_nested(blocks[child], blocks[parent]) for child, parent in pairwise(longer)):
            chain = longer
    return chain


def _parents(child: ColumnBlock, parent: ColumnBlock) -> np.ndarray:
    assert parent.codes is not None
    parents = np.zeros(child.levels, dtype=np.intp)
    parents[child.codes] = parent.codes
    return parents


def _is_nested(child: ColumnBlock, parent: ColumnBlock) -> bool:
    return bool((_parents(child, parent)[child.codes] == parent.codes).all())
