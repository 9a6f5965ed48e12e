"""The calls that make a response, and the extras that go with it, from several columns."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import ClassVar

import numpy as np

from bayeslin.data.design import BOUNDS, ENTRY
from bayeslin.data.schema import State
from bayeslin.data.variables.columns import Column, finite_numbers, first_unusable
from bayeslin.errors import DataError

type Extras = dict[str, np.ndarray]

_ROUNDING = 1e-11


class ResponseCall(ABC):
    """Defining a subclass allows it on the left of a formula. Two of one name differ in length."""

    name: ClassVar[str]
    arguments: ClassVar[tuple[str, ...]]  # the outcome's column first
    written: ClassVar[tuple[str, ...]] = ()  # their order in a formula, if that is another
    extras: ClassVar[tuple[str, ...]]
    other_uses: ClassVar[str] = ""  # advice for a call with other arguments
    allows_gaps: ClassVar[bool] = False  # a row is incomplete only if both arguments are missing
    learns: ClassVar[bool] = False  # from the second argument's distinct values
    # The extras that prediction needs, with their values where the data lack the call's columns.
    defaults: ClassVar[Mapping[str, float]] = {}

    def __init_subclass__(cls) -> None:
        RESPONSE_CALLS.setdefault(cls.name, []).append(cls())

    def learn(self, second: Column) -> State:
        return {}

    @abstractmethod
    def read(self, columns: Sequence[Column], state: State) -> tuple[np.ndarray, Extras]:
        """The response and its extras."""


RESPONSE_CALLS: dict[str, list[ResponseCall]] = {}


class Successes(ResponseCall):
    name, arguments, extras = "cbind", ("successes", "failures"), ("trials",)
    defaults: ClassVar = {"trials": 1.0}

    def read(self, columns: Sequence[Column], state: State) -> tuple[np.ndarray, Extras]:
        successes, failures = map(finite_numbers, columns)
        for column, counts in zip(columns, (successes, failures), strict=True):
            rule = "cbind() takes the counts of successes and of failures, whole and 0 or more."
            _refuse(column, (counts < 0) | (counts != np.floor(counts)), rule)
        return successes, {"trials": successes + failures}


class Survival(ResponseCall):
    name = "Surv"
    arguments: ClassVar[tuple[str, ...]] = "time", "event"
    extras: ClassVar[tuple[str, ...]] = BOUNDS
    learns = True
    other_uses = " For left or interval censoring, write censored(lower, upper)."

    def learn(self, second: Column) -> State:
        """As in R, the codes are 1 and 2 if any row has a 2. Later rows need not show one."""
        return {"event": 2 if (self._codes(second) == 2).any() else 1}

    def read(self, columns: Sequence[Column], state: State) -> tuple[np.ndarray, Extras]:
        first, second = columns
        time, codes, event = finite_numbers(first), self._codes(second), state["event"]
        rule = (
            f"Surv() reads {event} as an event here, and {event - 1} as censored. For other "
            "codes, say which is the event, as in Surv(time, status == 2)."
        )
        _refuse(second, (codes != event) & (codes != event - 1), rule)
        return time, {"lower": time.copy(), "upper": np.where(codes == event, time, np.inf)}

    def _codes(self, event: Column) -> np.ndarray:
        if event.content == "text":
            rule = "Say which label is the event, as in Surv(time, status == 'dead')."
            _refuse(event, ~event.missing, rule)
        return finite_numbers(event)


class DelayedEntry(Survival):
    """A row is at risk after its start, up to and including its stop."""

    arguments, written = ("stop", "event", "start"), ("start", "stop", "event")
    extras = *BOUNDS, ENTRY

    def read(self, columns: Sequence[Column], state: State) -> tuple[np.ndarray, Extras]:
        stop, extras = super().read(columns[:2], state)
        start, name = finite_numbers(columns[2]), columns[0].name
        rule = f"That is after its stop in {name!r}. Write Surv(start, stop, event)."
        _refuse(columns[2], start > stop, rule)
        rule = (
            f"Its event in {name!r} comes at that same time, but a row is at risk only after its "
            "start. Start it a little earlier, or remove it."
        )
        _refuse(columns[2], start == extras["upper"], rule)
        return stop, {**extras, ENTRY: start}


class Bounds(ResponseCall):
    name, arguments, extras = "censored", BOUNDS, BOUNDS
    allows_gaps = True

    def read(self, columns: Sequence[Column], state: State) -> tuple[np.ndarray, Extras]:
        first, second = columns
        lower, upper = self._bound(first, -np.inf), self._bound(second, np.inf)
        rule = "censored() needs a finite bound on at least one side. Remove the row."
        _refuse(first, np.isinf(lower) & np.isinf(upper), rule)
        rule = f"That is above its upper bound in {second.name!r}. Write censored(lower, upper)."
        _refuse(first, lower > upper, rule)
        return np.where(np.isinf(lower), upper, lower), {"lower": lower, "upper": upper}

    def _bound(self, column: Column, open_end: float) -> np.ndarray:
        bound = np.where(column.missing, open_end, column.numbers())
        if where := first_unusable(bound, bound == open_end):
            rule = (
                f"This bound must be a number of ordinary size, or missing or {open_end} if open."
            )
            _refuse(column, np.arange(len(bound)) == where[0], rule)
        return bound


def with_near_ties_joined(y: np.ndarray, extras: Extras) -> tuple[np.ndarray, Extras]:
    """Where only the order of times counts, rounding must not decide it, as in 0.1 + 0.2 > 0.3."""
    names = [name for name in (*BOUNDS, ENTRY) if name in extras]
    times = np.array([y, *(extras[name] for name in names)])
    distinct, places = np.unique(times[finite := np.isfinite(times)], return_inverse=True)
    size = np.maximum(np.abs(distinct), np.median(np.abs(distinct)) if len(distinct) else 0)
    is_new = np.diff(distinct, prepend=-np.inf) > _ROUNDING * size
    times[finite] = distinct[is_new][np.cumsum(is_new) - 1][places]
    return times[0], {**extras, **dict(zip(names, times[1:], strict=True))}


def _refuse(column: Column, bad: np.ndarray, rule: str) -> None:
    if bad.any():
        raise DataError(f"The response's {column.name!r} has {column.cell(np.argmax(bad))}. {rule}")
