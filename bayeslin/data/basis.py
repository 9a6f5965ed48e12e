"""The calls in a formula, such as s(x), whose columns are a block with a prior of its own."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from bayeslin.data.schema import Label, State


class Basis(ABC):
    """Defining a subclass allows `name(x, option=..., by=...)` in formulas.

    The call gives a dense block whose kind is `name`. With `by=`, a factor gives a block for each
    level, and a number multiplies the block. A ValueError's text tells the user what is wrong.
    """

    name: ClassVar[str]
    # Terms that join the formula's fixed terms, with {x} for the call's first argument.
    unpenalised: ClassVar[tuple[str, ...]] = ()
    # If it is 2, a call may name a second column, {z}. Then `x` is (rows, 2).
    most_columns: ClassVar[int] = 1
    # `learn(x, weights, option=default, ...)` gives the state, in numbers, text, lists and arrays.
    # Its keywords are the call's options. The weights are frequencies.
    learn: Callable[..., Mapping[str, Any]] = staticmethod(lambda x, weights: {})

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            BASES[cls.name] = cls

    @abstractmethod
    def columns(self, x: np.ndarray, state: State) -> np.ndarray | Mapping[str, np.ndarray]:
        """A (rows, effects) array, or each effect's column by name. Arrays in `state` are lists."""

    def fixed_terms(self, count: int, options: Mapping[str, Any]) -> Sequence[str]:
        """`unpenalised`, for a call with this many columns and these options."""
        return self.unpenalised

    def roughness(self, state: State) -> Sequence[Sequence[float]]:
        """For an sd along each of the call's columns: the effects' precisions at an sd of 1."""
        return ()


class IndexedBasis(Basis):
    """Like a group term, it has effects for each of some levels, and a row takes one level's."""

    @abstractmethod
    def levels(self, state: State) -> Sequence[Label]:
        """Their labels. A level needs no training rows."""

    @abstractmethod
    def codes(self, x: np.ndarray, state: State) -> np.ndarray:
        """Each row's position among the levels."""

    def columns(self, x: np.ndarray, state: State) -> np.ndarray | Mapping[str, np.ndarray]:
        return np.ones((len(x), 1))


BASES: dict[str, type[Basis]] = {}
