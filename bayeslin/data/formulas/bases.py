"""A call of a `Basis`, as a transform that learns from the training rows."""

import inspect
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayeslin.data.basis import BASES, Basis, IndexedBasis
from bayeslin.data.formulas.transforms import Transform
from bayeslin.data.schema import State, plain
from bayeslin.errors import listing


@dataclass(frozen=True, eq=False)
class BasisCall(Transform):
    wide = True
    name: str
    options: Mapping[str, Any]

    def __post_init__(self) -> None:
        known = list(inspect.signature(self.basis.learn).parameters)[2:]
        if unknown := [option for option in self.options if option not in known]:
            raise ValueError(
                f"{self.name}() has no option {unknown[0]!r}. It takes {listing([*known, 'by'])}"
            )

    @property
    def basis(self) -> Basis:
        return BASES[self.name]()

    def learn(self, x: np.ndarray, weights: np.ndarray) -> State:
        learnt = self.basis.learn(x, weights, **self.options)
        # Through JSON at once, so that a fit predicts the same before and after it is saved.
        learnt = json.loads(json.dumps(learnt, default=lambda a: a.tolist(), allow_nan=False))
        return {"learnt": learnt, "effects": list(self._columns(x[:1], learnt))}

    def apply(self, x: np.ndarray, state: State) -> np.ndarray:
        """The columns, and after them any codes."""
        columns = self._columns(x, state["learnt"])
        if list(columns) != state["effects"]:
            raise ValueError("it no longer gives the columns that were fitted. Refit")
        values = [*columns.values()]
        if isinstance(basis := self.basis, IndexedBasis):
            codes = basis.codes(x, state["learnt"])
            if not np.isin(codes, np.arange(len(basis.levels(state["learnt"])))).all():
                raise ValueError("it has no level for some of these values")
            values.append(codes)
        return np.array(values, dtype=np.float64).T

    def size(self, state: State) -> int:
        return len(state["effects"]) + isinstance(self.basis, IndexedBasis)

    def levels(self, state: State) -> tuple:
        basis = self.basis
        labels = basis.levels(state["learnt"]) if isinstance(basis, IndexedBasis) else ()
        return tuple(map(plain, labels))

    def _columns(self, x: np.ndarray, learnt: State) -> Mapping[str, np.ndarray]:
        columns = self.basis.columns(x, learnt)
        if isinstance(columns, Mapping):
            return columns
        return {str(number): column for number, column in enumerate(columns.T, 1)}
