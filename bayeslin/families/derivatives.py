"""Derivatives of a row's log probability, in eta and in the family's parameters."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import add, sub
from typing import Any

import numpy as np

from bayeslin.families.base import Family, Given
from bayeslin.families.parameters import Parameter

_STEP, _SECOND_STEP = 1e-5, 1e-3


def pairs(count: int) -> list[tuple[int, int]]:
    """The lower triangle, row by row."""
    return [(i, j) for i in range(count) for j in range(i + 1)]


@dataclass(frozen=True)
class Derivatives:
    """In eta, and then in any parameters' unconstrained values. Each broadcasts to eta's shape."""

    slopes: list[Any]
    # Minus the second derivatives, in the order of `pairs`. Most callers never ask for them.
    curvatures: Callable[[], list[Any]]
    value: np.ndarray | None = None  # of the log probability itself, if it was found on the way

    def _combined(self, other: Derivatives, combine: Callable[[Any, Any], Any]) -> Derivatives:
        return Derivatives(
            [*map(combine, self.slopes, other.slopes)],
            lambda: [*map(combine, self.curvatures(), other.curvatures())],
        )

    def __add__(self, other: Derivatives) -> Derivatives:
        return self._combined(other, add)

    def __sub__(self, other: Derivatives) -> Derivatives:
        return self._combined(other, sub)

    def where(self, kept: np.ndarray, other: Derivatives | None = None) -> Derivatives:
        """Elsewhere the other's, or zero."""
        if np.all(kept):
            return self
        return self._combined(other or self, lambda a, b: np.where(kept, a, b if other else 0))

    def in_sum(self, share: np.ndarray) -> Derivatives:
        """Those of log(constant ± probability), where the second term is this share of the sum."""

        def curvatures() -> list[Any]:
            both = zip(self.curvatures(), self.products(), strict=True)
            return [share * (each - (1 - share) * product) for each, product in both]

        return Derivatives([share * each for each in self.slopes], curvatures)

    def products(self) -> list[Any]:
        """Of the slopes, in the order of `pairs`."""
        return [self.slopes[i] * self.slopes[j] for i, j in pairs(len(self.slopes))]

    def matrix(self, shape: tuple[int, ...]) -> np.ndarray:
        """The curvatures, as (coordinates, coordinates, *shape)."""
        count = len(self.slopes)
        matrix = np.empty((count, count, *shape))
        for (i, j), each in zip(pairs(count), self.curvatures(), strict=True):
            matrix[i, j] = matrix[j, i] = each
        return matrix

    def extended(self, slope: Any, curvatures: Callable[[], list[Any]]) -> Derivatives:
        """With one more coordinate. Its curvatures pair it with each other one, then itself."""
        return Derivatives([*self.slopes, slope], lambda: self.curvatures() + curvatures())

    def with_scale(self, residual: np.ndarray, is_density: bool) -> Derivatives:
        """From eta's alone, if eta is a location and the next coordinate the log of its scale."""
        (slope,) = self.slopes

        def curvatures() -> list[Any]:
            (in_eta,) = self.curvatures()
            return [in_eta, crossed := in_eta * residual + slope, crossed * residual]

        return Derivatives([slope, residual * slope - is_density], curvatures)


class Differentiable(Family):
    """A family that has closed forms for the derivatives in its parameters too."""

    @abstractmethod
    def derivatives(
        self, y: np.ndarray, eta: np.ndarray, given: Given, parameters: Sequence[Parameter]
    ) -> Derivatives:
        """Of `log_density`. `parameters` are some of the family's, in its own order.

        There are none only where `slope` or `curvature` is left to this class.
        """

    def slope(self, y: np.ndarray, eta: np.ndarray, given: Given) -> np.ndarray:
        return self.derivatives(y, eta, given, ()).slopes[0]

    def curvature(self, y: np.ndarray, eta: np.ndarray, given: Given) -> np.ndarray:
        return self.derivatives(y, eta, given, ()).curvatures()[0]


class SummedDerivatives(ABC):
    """A family whose one parameter is so long a vector that rows cannot each have their own."""

    @abstractmethod
    def own_slope(
        self, y: np.ndarray, eta: np.ndarray, given: Given, weights: np.ndarray
    ) -> np.ndarray:
        """(draws, values), of the weighted sum."""

    @abstractmethod
    def own_curvatures(
        self, y: np.ndarray, eta: np.ndarray, given: Given, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Of that sum for one draw: (values, rows) with eta, and (values, values)."""


def differentiate(
    family: Family,
    y: np.ndarray,
    eta: np.ndarray,
    given: Given,
    parameters: Sequence[Parameter] = (),
) -> Derivatives:
    """Of any family's `log_density`."""
    if parameters and isinstance(family, Differentiable):
        return family.derivatives(y, eta, given, parameters)

    def in_eta(at: Given) -> Derivatives:
        return Derivatives([family.slope(y, eta, at)], lambda: [family.curvature(y, eta, at)])

    return with_differences(in_eta, lambda at: family.log_density(y, eta, at), given, parameters)


def with_differences(
    known: Callable[[Given], Derivatives],
    value: Callable[[Given], np.ndarray],
    given: Given,
    parameters: Sequence[Parameter],
) -> Derivatives:
    """The `known` derivatives of `value`, and then those in `parameters` by central differences."""
    here, axes = known(given), [(each, axis) for each in parameters for axis in np.eye(each.size)]

    def around(at: Given, parameter: Parameter, step: np.ndarray) -> list[Given]:
        free = parameter.unconstrain(at[parameter.name])
        return [{**at, parameter.name: parameter.constrain(free + s)} for s in (step, -step)]

    def slopes(at: Given) -> list[np.ndarray]:
        moved = (around(at, each, _STEP * axis) for each, axis in axes)
        with np.errstate(invalid="ignore"):
            return [(value(above) - value(below)) / (2 * _STEP) for above, below in moved]

    def curvatures() -> list[Any]:
        found = here.curvatures()
        for count, (each, axis) in enumerate(axes, len(here.slopes) + 1):
            moved = around(given, each, _SECOND_STEP * axis)
            above, below = (known(at).slopes + slopes(at) for at in moved)
            found += [(below[at] - above[at]) / (2 * _SECOND_STEP) for at in range(count)]
        return found

    return Derivatives(here.slopes + slopes(given), curvatures, here.value) if axes else here
