"""A term such as ar1(t | g), which has a level for each time at which each series was seen."""

from __future__ import annotations

import numpy as np
import pandas as pd

from bayeslin.data.clusters import times_of
from bayeslin.data.design import Block
from bayeslin.data.formulas.groups import group_codes, learn_combinations, level_labels
from bayeslin.data.formulas.structure import SeriesTerm
from bayeslin.data.formulas.values import Values
from bayeslin.data.schema import BlockSchema, Learnt, State, Timing, plain
from bayeslin.data.variables.columns import Column, finite_numbers
from bayeslin.errors import DataError

_NEARLY_WHOLE = 0.02  # of a step, as a year's decimals may be rounded
_DAY = 86400


def learn_series(term: SeriesTerm, values: Values) -> tuple[tuple[tuple, ...], State]:
    """The labels of its series, and what codes its times."""
    column = values.columns[term.time]
    keys = learn_combinations(term.group, values) if term.group else ((),)
    clock = _learn_clock(column)
    raw = _read(column, clock)
    distinct, first = np.unique(raw, return_index=True)
    is_apart = np.diff(distinct, prepend=-np.inf) > _tolerance(distinct)
    times, first = distinct[is_apart], first[is_apart]
    series = group_codes(term.group, values, keys) if term.group else 0
    cells = np.unique(series * len(times) + np.searchsorted(times, raw, side="right") - 1)
    gaps = np.diff(times[cells % len(times)])[np.diff(cells // len(times)) == 0]
    step = float(np.quantile(gaps, 0.5, method="lower")) if len(gaps) else 1.0
    whole = np.round(gaps / step).clip(min=1)
    shown = (plain(each) for each in column.series.iloc[first].tolist())
    return keys, clock | {
        "times": times.tolist(),
        "labels": [str(each).removesuffix(" 00:00:00").removesuffix(".0") for each in shown],
        "cells": cells.tolist(),
        "step": step,
        "is_regular": bool((np.abs(gaps / step - whole) <= _NEARLY_WHOLE).all()),
    }


class SeriesCoder:
    def __init__(self, term: SeriesTerm, learnt: Learnt, parameter: str | None) -> None:
        self.term, self.state = term, learnt.states[term.label]
        self.keys, state = learnt.groups[term.label], self.state
        self.times, self.cells = np.array(state["times"], float), np.array(state["cells"], np.intp)
        series, ranks = np.divmod(self.cells, len(self.times))
        names = [f"{label}, " for label in level_labels(self.keys)] if term.group else [""]
        pairs = zip(series.tolist(), ranks.tolist(), strict=True)
        levels = tuple(names[at] + state["labels"][rank] for at, rank in pairs)
        timing = Timing(series, self._in_steps(self.times[ranks]), state["is_regular"], self._step)
        self.schemas = [
            BlockSchema(term.kind, term.label, ("Intercept",), levels, parameter, timing)
        ]

    @property
    def _step(self) -> str:
        step, clock = self.state["step"], self.state["clock"]
        if clock == "number":
            return f"{step:.6g} in {self.term.time!r}"
        if clock == "second" and step >= _DAY:
            step, clock = step / _DAY, "day"
        return f"{step:.6g} {clock}{'s' * (step != 1)}"

    def _in_steps(self, times: np.ndarray) -> np.ndarray:
        return (times - self.times[0]) / self.state["step"]

    def fill(self, values: Values) -> list[Block]:
        ones, group = np.ones((len(values.index), 1)), self.term.group
        series = np.zeros(len(ones), np.intp)
        if values.leniency.ungrouped or not len(ones):
            return [Block(ones, series)]
        series = group_codes(group, values, self.keys) if group else series
        raw, tolerance = _read(values.columns[self.term.time], self.state), _tolerance(self.times)
        ranks = (np.searchsorted(self.times, raw + tolerance, side="right") - 1).clip(min=0)
        cells = series * len(self.times) + ranks
        codes = np.searchsorted(self.cells, cells).clip(max=len(self.cells) - 1)
        is_seen = (self.cells[codes] == cells) & (np.abs(raw - self.times[ranks]) <= 2 * tolerance)
        if is_seen.all():
            return [Block(ones, codes)]
        places = np.column_stack([series, self._in_steps(raw)])
        return [Block(ones, np.where(is_seen, codes, len(self.cells)), places)]


def _tolerance(times: np.ndarray) -> float:
    """Times that differ only by rounding are one."""
    return 1e-11 * np.ptp(times) + 4 * np.spacing(np.abs(times).max())


def _learn_clock(column: Column) -> State:
    """Dates that all fall on the same day of a month count in months, whose lengths differ."""
    if column.content in ("number", "boolean"):
        return {"clock": "number"}
    if column.content == "text" and column.categorical and column.series.cat.ordered:
        return {"clock": "level", "order": list(column.labelled[1])}
    seconds = np.unique(_seconds(column))
    for lead in (0, _DAY):  # the last day of a month is the eve of a first
        if np.ptp(_months(seconds + lead)[1]) == 0:
            return {"clock": "month", "lead": lead}
    return {"clock": "second"}


def _read(column: Column, state: State) -> np.ndarray:
    if state["clock"] == "level":
        return column.positions(state["order"], "time").astype(float)
    if (column.content in ("number", "boolean")) != (state["clock"] == "number"):
        wanted = "numbers" if state["clock"] == "number" else "dates"
        raise DataError(
            f"Column {column.name!r} has {column.cell(0)}, but the fit's times were {wanted}. "
            f"Convert it to {wanted}."
        )
    if state["clock"] == "number":
        return finite_numbers(column)
    if state["clock"] == "second":
        return _seconds(column)
    months, rest = _months(_seconds(column) + state["lead"])
    return months + rest / (31 * _DAY)


def _seconds(column: Column) -> np.ndarray:
    """Midnights are read on their own calendar, so that summer time makes no day longer."""
    series = column.series.astype(object) if column.categorical else column.series
    if isinstance(series.dtype, pd.DatetimeTZDtype):
        local = series.dt.tz_localize(None)
        series = local if (local == local.dt.normalize()).all() else series
    return times_of(Column(column.name, series))


def _months(seconds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Whole months since 1970, and the seconds since each began."""
    months = np.floor(seconds).astype("datetime64[s]").astype("datetime64[M]")
    return months.astype(float), seconds - months.astype("datetime64[s]").astype(float)
