"""One row to predict, given as a dict from the columns' names to single values."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd


def is_record(X: Any) -> bool:
    if not isinstance(X, Mapping) or hasattr(X, "shape"):  # SciPy has a sparse dict
        return False
    return not any(map(pd.api.types.is_list_like, X.values()))


class Record:
    """As much of a frame as a formula reads. A real one takes longer to make than to predict."""

    index = pd.RangeIndex(1)

    def __init__(self, cells: Mapping[Any, Any]) -> None:
        self.cells = {str(name): np.nan if cell is None else cell for name, cell in cells.items()}
        self.columns = np.array([*self.cells], dtype=object)

    def __len__(self) -> int:
        return 1

    def __contains__(self, name: str) -> bool:
        return name in self.cells

    def __getitem__(self, name: str) -> pd.Series:
        cell = self.cells[name]
        is_number = isinstance(cell, int | float | np.number)
        return pd.Series(np.array([cell]) if is_number else [cell], self.index, copy=False)

    def frame(self, first: Iterable[str] | None = None) -> pd.DataFrame:
        """A dict's order means nothing, so the columns named in `first` lead, in that order."""
        names = [*dict.fromkeys([*(name for name in first or () if name in self), *self.cells])]
        cells = [[self.cells[name] for name in names]]
        are_floats = all(isinstance(cell, float) for cell in cells[0])
        return pd.DataFrame(np.array(cells) if are_floats else cells, self.index, names)
