"""The order in which blocks of coefficients are eliminated.

First come either the `tree`, a chain of nested factors from the finest up, or the `banded` blocks,
where levels are linked to each other. Both cost time linear in the levels. The `dense` blocks are
then factorised together. Blocks too large for that are `wide`.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise

import numpy as np

from bayeslin.linalg.band import Band
from bayeslin.linalg.design import ColumnBlock, DesignOperator, Sums
from bayeslin.linalg.links import Neighbours


class Arrangement:
    """Where each block lies in a flat vector. Lists of blocks hold their positions in `blocks`.

    Rows are sorted by the finest factor, so that neighbours share their coefficients.
    """

    def __init__(
        self,
        blocks: Sequence[ColumnBlock],
        neighbours: Mapping[int, Neighbours],
        dense_work: float,
        all_dense: bool = False,
    ) -> None:
        """The blocks whose levels are linked have `neighbours`. They are never wide."""
        self.neighbours = neighbours
        factors = [at for at, block in enumerate(blocks) if block.codes is not None]
        factors = [] if all_dense else factors
        factors.sort(key=lambda at: -blocks[at].count)
        self.tree = _nested_chain(blocks, [at for at in factors if at not in neighbours])
        self.band = _narrow_band(blocks, factors, neighbours)
        if self.band and self.band.size > sum(blocks[at].count for at in self.tree):
            self.tree, self.banded = [], [*self.band.places]
        else:
            self.band, self.banded = None, []
        first = self.tree + self.banded
        self.dense: list[int] = []
        self.wide: list[int] = []
        before, width = sum(blocks[at].count for at in first), 0
        for at in sorted(set(range(len(blocks))) - {*first}, key=lambda at: blocks[at].count):
            wider = width + blocks[at].count
            if wider**2 * (before + 2 * wider) <= dense_work or at in neighbours:
                self.dense.append(at)
                width = wider
            else:
                self.wide.append(at)
        self.dense.sort(key=lambda at: (blocks[at].codes is None, at))

        placed = first + self.dense + self.wide
        ends = pairwise(accumulate((blocks[at].count for at in placed), initial=0))
        spans = dict(zip(placed, ends, strict=True))
        self.spans = [slice(*spans[at]) for at in range(len(blocks))]
        self.dense_span, self.dense_width = slice(before, before + width), width
        # Entries of the factor for each coefficient, beyond the few that nesting gives.
        self.fill = width + (self.band.bandwidth if self.band else 0)
        self.size = sum(block.count for block in blocks)
        self.predictors, self.rows = len(blocks[0].loadings), blocks[0].values.shape[0]

        finest = blocks[first[0]].codes if first else None
        self.order = np.arange(self.rows) if finest is None else np.argsort(finest, kind="stable")
        self.blocks = [*blocks] if finest is None else [b.take(self.order) for b in blocks]
        self.design = DesignOperator(self.blocks, self.spans)
        self.parents = [
            Sums(_parents(blocks[child], blocks[parent]), blocks[parent].levels)
            for child, parent in pairwise(self.tree)
        ]
        self.prior_entries = {at: self._prior_entries(at) for at in self.banded + self.dense}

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

    def _prior_entries(self, at: int) -> tuple[slice, np.ndarray, np.ndarray]:
        """Where a term's prior precision lies in the band, or else in the dense matrix.

        It indexes (draws, width, width, pairs of levels).
        """
        levels = np.arange(self.blocks[at].levels)
        pairs = self.neighbours[at].pairs if at in self.neighbours else np.array([levels, levels])
        if self.band and at in self.banded:
            return self.band.entries(at, at, pairs)
        places = np.r_[self.within_dense(at)].reshape(-1, len(levels))
        return slice(None), places[:, None, pairs[0]], places[:, pairs[1]]


def _narrow_band(
    blocks: Sequence[ColumnBlock], factors: list[int], neighbours: Mapping[int, Neighbours]
) -> Band | None:
    """The largest linked factor, with each other that adds less to its width than to the dense."""
    band, links = None, {at: each.pairs for at, each in neighbours.items()}
    for at in sorted(factors, key=lambda at: at not in links) if links else ():
        wider = Band({each: blocks[each] for each in [*(band.places if band else ()), at]}, links)
        if band is None or 2 * (wider.bandwidth - band.bandwidth) < blocks[at].count:
            band = wider
    return band


def _nested_chain(blocks: Sequence[ColumnBlock], factors: list[int]) -> list[int]:
    """The largest factor, with those that it nests in or that nest in it."""
    chain: list[int] = []
    for at in factors:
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
