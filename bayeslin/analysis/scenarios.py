"""What effects and means do to the rows: set columns to values, or move one by a small step."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
import pandas as pd
from scipy import sparse

from bayeslin.analysis.counterfactual import Population
from bayeslin.data.design import Design
from bayeslin.data.encoding import Encoding
from bayeslin.errors import OptionError, Unsupported, listing, suggestion
from bayeslin.fit import Fit
from bayeslin.parallel import parallel_map, spans
from bayeslin.posterior import Params, count_draws
from bayeslin.progress import track

_STEP = 1e-4  # of a column's sd
_MOST_BEND = 1e-3  # the share by which a transform's slope may change over a step
_PROBED_ROWS = 10_000
_BLOCK_CELLS = 2**17

type Predict = Callable[[Params, Design], np.ndarray]  # -> (draws, outputs, rows)
type ByRow = Callable[[Params, slice | np.ndarray], np.ndarray]  # the same, at some of the rows


class Scenario(Protocol):
    def evaluator(self, population: Population, predict: Predict) -> ByRow:
        """Encode the rows once, and return what gives the values to average over them."""


def average(by_row: ByRow, params: Params, rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(draws, outputs): over the rows at these ascending positions, by their `weights`."""

    def total(span: slice) -> np.ndarray:
        some = rows[span]
        is_run = some[-1] - some[0] < len(some)  # which can be had without a copy
        return by_row(params, slice(some[0], some[-1] + 1) if is_run else some) @ weights[some]

    blocks = spans(len(rows), max(_BLOCK_CELLS // count_draws(params), 8))
    return sum(track(parallel_map(total, blocks), len(blocks))) / weights[rows].sum()


@dataclass(frozen=True)
class SetColumns:
    """The prediction with these columns set on every row."""

    columns: Mapping[str, Any]

    def evaluator(self, population: Population, predict: Predict) -> ByRow:
        rows = population.setting(self.columns)
        return lambda params, some: predict(params, rows[some])


@dataclass(frozen=True)
class Slope:
    """The prediction's derivative in a column, followed by the prediction itself if `relative`."""

    name: str
    relative: bool
    scale: float
    smallest: float  # steps shrink with the value down to this size, for the sake of log(x)
    ends: tuple[float, float]  # the range seen, outside which a transform may be undefined

    @classmethod
    def of(cls, name: str, relative: bool, seen: pd.Series) -> Slope:
        known = seen.dropna().to_numpy(float)
        scale = known.std() or abs(known[0]) or 1.0
        smallest = max(abs(known).min(where=known != 0, initial=scale), _STEP * scale)
        ends = (known.min(), known.max()) if np.ptp(known) else (-np.inf, np.inf)
        return cls(name, relative, scale, smallest, ends)

    def with_longest_steps(self, population: Population) -> Slope:
        """Short steps magnify rounding, so keep them only if a transform bends near zero."""
        if population.table is None:
            return replace(self, smallest=self.scale)
        x = population.column(self.name).to_numpy(float)
        probe, smallest = _probe(population), self.scale
        while smallest > self.smallest and self._bends(probe, x[abs(x).argmin()], _STEP * smallest):
            smallest /= 10
        return replace(self, smallest=max(smallest, self.smallest))

    def _bends(self, probe: Population, start: float, step: float) -> bool:
        end = max(self.ends, key=lambda each: abs(each - start))
        share = step / abs(end - start)
        places = start + (end - start) * np.array([0, share, 2 * share])
        designs = [probe.setting({self.name: value}) for value in (*places, end)]
        first, second, third, last = map(_numbers, designs)
        # A square is flat at zero, so its mean slope counts too.
        change = abs(second - first) + share * abs(last - first)
        bend = abs(first - 2 * second + third)
        return bool((bend.max(axis=0) > _MOST_BEND * change.max(axis=0)).any())

    def around(self, population: Population) -> np.ndarray:
        """(2, rows): just below and just above each row's value."""
        x = population.column(self.name).to_numpy(float)
        step = _STEP * np.clip(abs(x), self.smallest, self.scale)
        return np.clip([x - step, x + step], *self.ends)

    def evaluator(self, population: Population, predict: Predict) -> ByRow:
        down, up = self.around(population)
        low, high = (population.setting({self.name: values}) for values in (down, up))

        def by_row(params: Params, some: slice | np.ndarray) -> np.ndarray:
            before, after = predict(params, low[some]), predict(params, high[some])
            slope = (after - before) / (up[some] - down[some])
            return np.hstack([slope, (before + after) / 2]) if self.relative else slope

        return by_row

    def require_smooth(self, population: Population) -> None:
        """A step such as I(x > 3) has no slope, or an infinite one."""
        if population.table is None or np.isinf(self.ends[0]):
            return
        probe = _probe(population)
        down, up = self.around(probe)
        ends = (probe.setting({self.name: end}).blocks for end in self.ends)
        for schema, one, other in zip(population.encoding.blocks, *ends, strict=True):
            if schema.kind != "group" and not np.array_equal(one.codes, other.codes):
                raise self._no_slope(schema.label)
        low = self._encoded(probe, down)
        near = abs(self._encoded(probe, up) - low)
        for end in self.ends:
            distant = abs(self._encoded(probe, end) - low)
            flat = (near.max(axis=0) == 0) & (distant.max(axis=0) > 0)
            steep = near.max(axis=0) > distant.max(axis=0) / 20
            # A spline's column is flat too, away from its knots, so look closer.
            for column in np.flatnonzero(flat | steep).tolist():
                row = (distant if flat[column] else near)[:, column].argmax()
                if self._jumps(probe, row, column, down[row], end if flat[column] else up[row]):
                    raise self._no_slope(population.encoding.columns[column])

    def _no_slope(self, label: str) -> OptionError:
        return OptionError(
            f"{label!r} jumps with {self.name!r}, so there is no slope to average. Compare two "
            "values with between=(a, b)."
        )

    def _jumps(self, probe: Population, row: int, column: int, start: float, stop: float) -> bool:
        """Zoom in on the column's largest change. Unless it is a jump, it shrinks with the step."""
        copies, changes = probe[np.full(65, row)], []
        for _ in range(3):
            grid = np.linspace(start, stop, len(copies))
            steps = abs(np.diff(self._encoded(copies, grid)[:, column]))
            start, stop = grid[steps.argmax() :][:2]
            changes.append(steps.max())
        return bool(changes[-1] > changes[-2] / 2)

    def _encoded(self, population: Population, values: Any) -> np.ndarray:
        return _dense(population.setting({self.name: values}).X)


def _probe(population: Population) -> Population:
    return population[:: -(-len(population) // _PROBED_ROWS)]


def _dense(X: Any) -> np.ndarray:
    return X.toarray() if sparse.issparse(X) else X


def _numbers(rows: Design) -> np.ndarray:
    """Every column through which a predictor can act."""
    offset = [] if rows.offset is None else [rows.offset]
    return np.column_stack([_dense(rows.X), *(block.values for block in rows.blocks), *offset])


def require_predictor(encoding: Encoding, name: str, remedy: str = "") -> None:
    known = [each for each in encoding.variables if each not in encoding.recipe.extras.values()]
    if name not in known:
        raise OptionError(
            f"{name!r} is not a predictor.{suggestion(name, known)} "
            f"Use one of {listing(known)}.{remedy}"
        )
    if name in encoding.confounded:
        raise OptionError(
            f"The absorbed effects replace a term of {name!r}, so what changing it would do is "
            "unknown. Read the coefficients of its other terms, or absorb fewer factors."
        )


def seen_values(fit: Fit, population: Population, name: str) -> pd.Series:
    """A column in the rows to average over, and in the training rows if the fit holds them."""
    seen = population.column(name)
    with suppress(Unsupported):
        seen = pd.concat([seen, Population.of(fit).column(name)])
    return seen


def levels_of(encoding: Encoding, name: str, seen: pd.Series) -> Sequence[Any] | None:
    """None for a continuous column."""
    if values := encoding.variables[name].values:
        return values
    return (0, 1) if ((seen == 0) | (seen == 1)).all() else None


def read_between(encoding: Encoding, name: str, between: Any) -> list[Any]:
    if np.ndim(np.array(between, dtype=object)) != 1 or len(between) != 2:
        raise OptionError(f"between={between!r:.80} is not valid. Use two values, as in (a, b).")
    levels, values = encoding.variables[name].values or None, list(between)
    for value in values:
        if levels is None and not (
            isinstance(value, int | float | np.integer | np.floating) and -1e300 < value < 1e300
        ):
            raise OptionError(f"between= has {value!r:.80}, but {name!r} needs finite numbers.")
        if levels is not None and not (np.isscalar(value) and value in levels):
            raise OptionError(
                f"between= has {value!r:.80}, which is not a level of {name!r}."
                f"{suggestion(value, levels)} Use two of {listing(levels)}."
            )
    return values if levels is None else [levels[levels.index(value)] for value in values]
