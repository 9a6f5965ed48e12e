"""The transforms that learn from the training rows, where a weight counts as repetition."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from bayeslin import limits
from bayeslin.data.moments import Moments
from bayeslin.data.schema import State


class Transform:
    """A call's literal arguments. Methods raise ValueError with the rest of a sentence."""

    wide: ClassVar[bool] = False  # gives several columns, so it cannot be nested

    @property
    def width(self) -> int:
        return 1

    def size(self, state: State) -> int:
        """The width, for a transform that only knows it once it has learnt."""
        return self.width

    @property
    def first_name(self) -> int:
        """The number in the name of its first column."""
        return 1

    @property
    def needs_data(self) -> bool:
        """Whether the state depends on the rows."""
        return True

    def learn(self, x: np.ndarray, weights: np.ndarray) -> State:
        raise NotImplementedError

    def apply(self, x: np.ndarray, state: State) -> np.ndarray:
        raise NotImplementedError


@dataclass(frozen=True)
class Scaling(Transform):
    center: bool | float = True
    scale: bool | float = True
    ddof: float = 1

    def __post_init__(self) -> None:
        _require_numbers("center, scale and ddof", [self.center, self.scale, self.ddof])

    @property
    def needs_data(self) -> bool:
        return self.center is True or self.scale is True

    def learn(self, x: np.ndarray, weights: np.ndarray) -> State:
        return self.from_moments(Moments.of(x[:, None], weights, joint=False))

    def from_moments(self, moments: Moments) -> State:
        center = moments.mean[0] if self.center is True else self.center
        scale = 1.0 if self.scale is False else self.scale
        if self.scale is True:
            if not moments.root[0]:
                raise ValueError("the values are constant. Leave the term out")
            if moments.count <= self.ddof:
                raise ValueError("the weights are frequencies, and must add up to more than ddof")
            bias = 0 if self.center is True else moments.mean_from(np.array([center]))[0]
            squares = moments.root[0] ** 2 + moments.count * bias**2
            scale = np.sqrt(squares / (moments.count - self.ddof))
        return {"center": float(center), "scale": float(scale)}

    def apply(self, x: np.ndarray, state: State) -> np.ndarray:
        return (x - state["center"]) / state["scale"]


def center() -> Scaling:
    return Scaling(scale=False)


@dataclass(frozen=True)
class Poly(Transform):
    """Orthonormal polynomials, as in R, by the three-term recurrence."""

    wide = True
    degree: int = 1
    raw: bool = False

    def __post_init__(self) -> None:
        _require_count("degree", self.degree, 1, limits.BASIS_DEGREE)

    @property
    def width(self) -> int:
        return self.degree

    @property
    def first_name(self) -> int:
        return 0 if self.raw else 1

    @property
    def needs_data(self) -> bool:
        return not self.raw

    def learn(self, x: np.ndarray, weights: np.ndarray) -> State:
        if self.raw:
            return {}
        if (distinct := len(np.unique(x))) <= self.degree:
            raise ValueError(f"there are only {distinct} distinct values. Lower the degree")
        shifts, norms = [], [float(np.sqrt(weights.sum()))]
        before, current = np.zeros_like(x), np.full_like(x, 1 / norms[0])
        for _ in range(self.degree):
            shifts.append(float(weights @ (x * current**2)))
            following = (x - shifts[-1]) * current - norms[-1] * before
            norms.append(float(np.sqrt(weights @ following**2)))
            before, current = current, following / norms[-1]
        return {"shifts": shifts, "norms": norms}

    def apply(self, x: np.ndarray, state: State) -> np.ndarray:
        if self.raw:
            return x[:, None] ** np.arange(1, self.degree + 1)
        shifts, norms = state["shifts"], state["norms"]
        columns = [np.zeros_like(x), np.ones_like(x) / norms[0]]
        for k in range(self.degree):
            columns.append(((x - shifts[k]) * columns[-1] - norms[k] * columns[-2]) / norms[k + 1])
        return np.column_stack(columns[2:])


@dataclass(frozen=True)
class _Spline(Transform):
    wide = True
    df: int | None = None
    knots: Sequence[float] | None = None

    def _check(self, least_df: int, bounds: list[float | None], extrapolation: str) -> None:
        if self.df is not None:
            if self.knots is not None:
                raise ValueError("give df or knots, not both")
            _require_count("df", self.df, least_df, limits.BASIS_SIZE)
        _require_numbers("knots", [] if self.knots is None else self.knots)
        _require_numbers("the bounds", [bound for bound in bounds if bound is not None])
        if extrapolation not in ("raise", "extend", "clip", "zero"):
            raise ValueError("extrapolation must be 'raise', 'extend', 'clip' or 'zero'")

    def _state(self, lower: float, upper: float, knots: Any) -> State:
        knots = sorted(map(float, knots))
        if lower >= upper or not all(lower <= knot <= upper for knot in knots):
            raise ValueError(f"it needs a range that holds the knots, not {lower:g} to {upper:g}")
        return {"knots": knots, "lower_bound": lower, "upper_bound": upper}


@dataclass(frozen=True)
class BSpline(_Spline):
    degree: int = 3
    lower_bound: float | None = None
    upper_bound: float | None = None
    extrapolation: str = "raise"

    def __post_init__(self) -> None:
        _require_count("degree", self.degree, 1, limits.BASIS_DEGREE)
        self._check(self.degree, [self.lower_bound, self.upper_bound], self.extrapolation)

    @property
    def width(self) -> int:
        return self.df or len(self.knots or ()) + self.degree

    @property
    def needs_data(self) -> bool:
        return self.df is not None or None in (self.lower_bound, self.upper_bound)

    def learn(self, x: np.ndarray, weights: np.ndarray) -> State:
        lower, upper, inside = _bounds(x, self.lower_bound, self.upper_bound)
        if self.df is None:
            return self._state(lower, upper, self.knots or ())
        shares = np.linspace(0, 1, self.df - self.degree + 2)[1:-1]
        knots = _quantiles(x[inside], weights[inside], shares)
        state = self._state(lower, upper, _off_the_bounds(knots, lower, upper))
        if np.diff([lower, *knots, upper]).all():
            return state
        # Tied knots can leave columns that the rows cannot tell apart, for which R reports NA.
        distinct = np.unique(x[inside])
        columns = self.apply(distinct, state)
        if np.linalg.matrix_rank(columns - columns.mean(axis=0)) == self.df:
            return state
        return self._state(lower, upper, np.quantile(distinct, shares))

    def apply(self, x: np.ndarray, state: State) -> np.ndarray:
        from formulaic.transforms import basis_spline

        _require_inside(x, state, self.extrapolation)
        columns = basis_spline(x, degree=self.degree, extrapolation=self.extrapolation, **state)
        return np.column_stack([np.broadcast_to(each, x.shape) for each in columns.values()])


@dataclass(frozen=True)
class NaturalSpline(_Spline):
    lower_bound: float | None = None
    upper_bound: float | None = None
    constraints: str | None = None
    extrapolation: str = "extend"

    def __post_init__(self) -> None:
        if self.df is None and self.knots is None:
            raise ValueError("give df or knots")
        if self.constraints not in (None, "center"):
            raise ValueError("constraints must be 'center' or None")
        self._check(2, [self.lower_bound, self.upper_bound], self.extrapolation)

    @property
    def width(self) -> int:
        return self.df or len(set(self.knots or ())) + 2 - bool(self.constraints)

    @property
    def needs_data(self) -> bool:
        return bool(self.df or self.constraints) or None in (self.lower_bound, self.upper_bound)

    def learn(self, x: np.ndarray, weights: np.ndarray) -> State:
        lower, upper, inside = _bounds(x, self.lower_bound, self.upper_bound)
        knots: Any = self.knots
        if self.df is not None:
            shares = np.linspace(0, 1, self.df + bool(self.constraints))[1:-1]
            distinct = np.unique(x[inside])
            knots = _quantiles(distinct, np.ones(len(distinct)), shares)
        state = self._state(lower, upper, knots)
        if self.constraints:
            means = np.average(self.apply(x, state), axis=0, weights=weights)
            state["constraints"] = [means.tolist()]
        return state

    def apply(self, x: np.ndarray, state: State) -> np.ndarray:
        from formulaic.transforms import natural_cubic_spline

        _require_inside(x, state, self.extrapolation)
        columns = natural_cubic_spline(x, extrapolation=self.extrapolation, **state)
        return np.column_stack(list(columns.values()))


STATEFUL: dict[str, Callable[..., Transform]] = {
    "scale": Scaling,
    "center": center,
    "poly": Poly,
    "bs": BSpline,
    "cr": NaturalSpline,
}


def _bounds(x: np.ndarray, lower: float | None, upper: float | None) -> tuple[float, float, Any]:
    lower = float(x.min() if lower is None else lower)
    upper = float(x.max() if upper is None else upper)
    return lower, upper, (x >= lower) & (x <= upper)


def _off_the_bounds(knots: np.ndarray, lower: float, upper: float) -> np.ndarray:
    """As in R, a knot at a bound moves an eighth of the way to the next knot."""
    knots = knots.copy()
    for bound in (lower, upper):
        if len(gaps := knots[knots != bound] - bound):
            knots[knots == bound] += gaps[np.abs(gaps).argmin()] / 8
    return knots


def _require_inside(x: np.ndarray, state: State, extrapolation: str) -> None:
    lower, upper = state["lower_bound"], state["upper_bound"]
    if extrapolation == "raise" and (outside := (x < lower) | (x > upper)).any():
        raise ValueError(
            f"{x[outside][0]:g} is outside the spline's range, {lower:g} to {upper:g}. Set "
            "lower_bound and upper_bound, or add extrapolation='extend' or 'clip'"
        )


def _quantiles(x: np.ndarray, weights: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """NumPy's default quantiles of the rows repeated by their weights."""
    if not len(x):
        raise ValueError("no value lies between the bounds")
    order = np.argsort(x)
    ends = np.cumsum(weights[order] / min(weights.mean(), 1))
    ranks = shares * (ends[-1] - 1)
    below, above = (
        x[order][np.minimum(np.searchsorted(ends, np.floor(ranks) + step, "right"), len(x) - 1)]
        for step in (0, 1)
    )
    return below + (ranks % 1) * (above - below)


def _require_count(name: str, value: object, least: int, most: int) -> None:
    if type(value) is not int or not least <= value <= most:
        raise ValueError(f"{name} must be a whole number from {least} to {most}")


def _require_numbers(name: str, values: object) -> None:
    if not isinstance(values, list | tuple) or len(values) > limits.BASIS_SIZE:
        raise ValueError(f"{name} must be a list of at most {limits.BASIS_SIZE} numbers")
    if not all(
        isinstance(value, int | float) and abs(value) < limits.LARGEST_VALUE for value in values
    ):
        raise ValueError(f"{name} must be finite numbers")
