"""Evaluate checked expressions on a table's rows."""

from collections.abc import Iterable
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from bayeslin.data.formulas.bases import BasisCall
from bayeslin.data.formulas.expressions import (
    CONNECTIVES,
    CompoundResponse,
    Factor,
    Match,
    Name,
    Node,
    Operation,
    SideBySide,
    Stateful,
    is_logical,
)
from bayeslin.data.formulas.responses import Extras
from bayeslin.data.formulas.transforms import Scaling
from bayeslin.data.moments import Moments
from bayeslin.data.schema import STRICT, Leniency, State
from bayeslin.data.variables.columns import (
    Column,
    describe_unusable,
    finite_numbers,
    first_unusable,
    row_name,
)
from bayeslin.errors import DataError, FormulaError, listing


class Values:
    """The factors' values on some rows. A missing cell gives NaN, and nothing else may."""

    def __init__(
        self,
        columns: dict[str, Column],
        index: pd.Index,
        states: dict[str, State],
        leniency: Leniency = STRICT,
    ) -> None:
        self.columns, self.index, self.states, self.leniency = columns, index, states, leniency
        # Of partitions: each label of a computed factor, by its key, which stands in for the rows.
        self.surveyed: dict[str, Column] = {}

    def learn_state(
        self, node: Stateful, factor: Factor, weights: np.ndarray | None, partial: bool
    ) -> None:
        if isinstance(node.transform, BasisCall):
            self._require_learnable(node, partial)
        elif partial and node.transform.needs_data:
            raise FormulaError(
                f"{node.source!r} learns from all the rows, so the first batch cannot fix it. "
                "Give its constants, as in scale(x, center=50, scale=10), poly(x, 2, "
                "raw=True) or a spline's knots and bounds."
            )
        x = self.operand(node, factor) if node.transform.needs_data else np.zeros(0)
        frequencies = np.ones(len(x)) if weights is None else weights
        self.states[node.source] = _attempt(node, node.transform.learn, x, frequencies)

    def _require_learnable(self, node: Stateful, partial: bool) -> None:
        if partial:
            raise FormulaError(f"{node.source!r} needs all the rows at once. Use fit.")
        for at, each in enumerate(_operands(node)):
            if isinstance(each, Name) and self.columns[each.column].categorical:
                other = "name it in by=" if at else "use a group term, as in (1 | g)"
                raise DataError(
                    f"{node.source!r} needs numbers, and {each.column!r} is categorical. "
                    f"Convert the column, or {other}."
                )

    def learn_scale(self, node: Stateful, moments: Moments) -> None:
        """From the operand's moments, in place of its rows."""
        assert isinstance(node.transform, Scaling)
        self.states[node.source] = _attempt(node, node.transform.from_moments, moments)

    def operand(self, node: Stateful, factor: Factor) -> np.ndarray:
        found = [
            np.broadcast_to(self._evaluate(each, factor), len(self.index))
            for each in _operands(node)
        ]
        return np.column_stack(found) if len(found) > 1 else found[0]

    def numbers(self, factor: Factor) -> np.ndarray:
        """A vector, or a matrix for a basis. It may be a view of the user's data."""
        return self._evaluate(factor.node, factor)

    def column(self, factor: Factor) -> Column:
        """The factor as raw values, to be read as labels or as a response."""
        if factor.key in self.surveyed:
            return self.surveyed[factor.key]
        declared = factor.contrast is not None
        if isinstance(factor.node, Name):
            column = self.columns[factor.node.column]
            return Column(column.name, column.series, True) if declared else column
        series = pd.Series(self.numbers(factor), index=self.index)
        if is_logical(factor.node):
            series = series.astype("boolean")
        return Column(factor.label, series, declared)

    def response(self, factor: Factor) -> tuple[Column, Extras]:
        if not isinstance(node := factor.node, CompoundResponse):
            return self.column(factor), {}
        state = self.states[factor.label] if node.call.learns else {}
        y, extras = node.call.read([*map(self.column, node.arguments)], state)
        return Column(factor.label, pd.Series(y, self.index)), extras

    def missing(self, names: Iterable[str]) -> np.ndarray:
        masks = (self.columns[name].missing for name in names)
        return reduce(np.logical_or, masks, np.zeros(len(self.index), dtype=bool))

    def require_usable(self, values: np.ndarray, label: str, names: list[str]) -> None:
        if not first_unusable(values):
            return
        if where := first_unusable(values, self.missing(names)):
            raise DataError(
                f"{label!r} gives {describe_unusable(values[where])} in "
                f"{row_name(self.index, where[0])}, where "
                + " and ".join(
                    f"{name!r} is {listing([self.columns[name].series.iloc[where[0]]])[1:-1]}"
                    for name in list(dict.fromkeys(names))[:4]
                )
                + ". Correct or remove that row, or change the term."
            )

    def _evaluate(self, node: Node, factor: Factor) -> Any:
        match node:
            case Name(name):
                return finite_numbers(self.columns[name])
            case Match(name, wanted):
                codes, labels = self.columns[name].labelled_as(wanted)
                return np.array([label in wanted for label in labels] + [np.nan])[codes]
            case Operation():
                values = self._operate(node, factor)
            case Stateful():
                values = self._transform(node, factor)
            case _:
                assert isinstance(node, float)
                return np.float64(node)
        # Checked at each step, or a comparison could hide the log of a negative number.
        values = np.broadcast_to(values, (len(self.index), *values.shape[1:]))
        self.require_usable(values, factor.label, factor.columns)
        return values

    def _operate(self, node: Operation, factor: Factor) -> np.ndarray:
        operands = [self._evaluate(operand, factor) for operand in node.operands]
        if node.function in CONNECTIVES and any(np.any(np.abs(x * (x - 1)) > 0) for x in operands):
            raise DataError(
                f"{factor.label!r} applies and, or or not to values other than 0 and 1."
            )
        function = node.function
        with np.errstate(all="ignore"):
            values = function(*operands) if function.nin == 1 else reduce(function, operands)
        if is_logical(node) or function is np.power:  # these can turn NaN into a number
            return np.where(reduce(np.logical_or, map(np.isnan, operands)), np.nan, values)
        return np.asarray(values)

    def _transform(self, node: Stateful, factor: Factor) -> np.ndarray:
        x = self.operand(node, factor)
        transform, state = node.transform, self.states[node.source]
        known = ~(np.isnan(x) if x.ndim == 1 else np.isnan(x).any(axis=1))
        values = np.full((len(x), transform.size(state)) if transform.wide else len(x), np.nan)
        if known.any():
            values[known] = _attempt(node, transform.apply, x[known], state)
        return values


def _operands(node: Stateful) -> tuple[Node, ...]:
    return node.operand.operands if isinstance(node.operand, SideBySide) else (node.operand,)


def _attempt(node: Stateful, step: Any, *arguments: Any) -> Any:
    try:
        with np.errstate(all="ignore"):
            return step(*arguments)
    except (ValueError, TypeError, LookupError, ArithmeticError) as error:
        reason = " ".join(str(error).split()).rstrip(".")
        raise DataError(f"{node.source!r} cannot be computed: {reason}.") from None
