"""A few evenly spaced rows, gathered in a pass that has other work to do."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from bayeslin.data.design import Block, Design

KEPT_ROWS = 4096


@dataclass(frozen=True)
class Thinned:
    rows: Design
    step: int = 1  # each stands for this many

    @staticmethod
    def of(rows: Design, step: int = 1) -> Thinned:
        more = 1 << max((len(rows) - 1) // KEPT_ROWS, 0).bit_length()
        return Thinned(_every(rows, more), step * more)

    def __add__(self, other: Thinned) -> Thinned:
        step = max(self.step, other.step)
        return self.of(joined([_every(e.rows, step // e.step) for e in (self, other)]), step)


def _every(rows: Design, step: int) -> Design:
    return rows if step == 1 else rows.take_rows(np.arange(0, len(rows), step))


def joined(parts: Sequence[Design]) -> Design:
    def join(arrays: Sequence[Any]) -> Any:
        if sparse.issparse(arrays[0]):
            return sparse.vstack(arrays, format="csr")
        return None if arrays[0] is None else np.concatenate(arrays)

    names = ("X", "y", "weights", "offset", "clusters")
    blocks = tuple(
        Block(join([each.values for each in term]), join([each.codes for each in term]))
        for term in zip(*(part.blocks for part in parts), strict=True)
    )
    fields = {name: join([getattr(part, name) for part in parts]) for name in names}
    extras = {name: join([part.extras[name] for part in parts]) for name in parts[0].extras}
    return Design(**fields, extras=extras, blocks=blocks)
