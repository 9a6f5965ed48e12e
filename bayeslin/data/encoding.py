"""From users' tables and arrays to a design: learnt once, and replayed at prediction."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayeslin.data.design import PRECISION, Design
from bayeslin.data.response_scales import ORIGINAL, ResponseScale
from bayeslin.data.schema import (
    OPTIONAL_EXTRAS,
    STRICT,
    BlockSchema,
    Encoded,
    Label,
    Learnt,
    Leniency,
    Recipe,
    Training,
    write_json,
)
from bayeslin.data.selection import Selection
from bayeslin.data.variables.columns import as_frame
from bayeslin.data.variables.record import Record, is_record
from bayeslin.data.weights import weighted_as
from bayeslin.errors import OptionError

if TYPE_CHECKING:
    from bayeslin.data.formulas.structure import ParsedFormula


class Encoding(ABC):
    """How raw rows become numbers. It follows wholly from `recipe` and `learnt`, and needs no rows.

    `data/arrays` has the one for data without a formula, and `data/tables` the one with.
    """

    columns: tuple[str, ...]  # the design's; the intercept has no column
    terms: dict[str, tuple[int, ...]]  # each term's positions among the columns
    levels: dict[int, tuple]  # of the columns that hold level codes
    intercept: bool
    feature_names: tuple[str, ...] | None
    # Only a formula gives the rest.
    parsed: ParsedFormula
    blocks: tuple[BlockSchema, ...] = ()  # one for each of a design's blocks
    has_offset = False
    grouping: frozenset[str] = frozenset()  # the columns that name groups, or a series' times
    confounded: frozenset[str] = frozenset()  # those of terms that absorbed effects replace
    strata: tuple[str, ...] = ()  # the columns that name each row's stratum
    used_columns: list[str] | None = None  # by a fit; None is all of them

    def __init__(self, recipe: Recipe, learnt: Learnt, extras: tuple[str, ...] = ()) -> None:
        self.recipe, self.learnt, self.formula = recipe, learnt, recipe.formula
        self.response, self.classes = learnt.response, learnt.classes
        self.variables, self.n_features = learnt.variables, len(learnt.variables)
        # The names of the training rows' extras.
        self.extras = (*recipe.extras, *extras, *[PRECISION] * (recipe.weight_kind == "precision"))

    @abstractmethod
    def _encode(self, X: Any, least: int, leniency: Leniency) -> Encoded: ...

    @abstractmethod
    def _select(self, X: Any, y: Any, sample_weight: Any, leniency: Leniency) -> Selection: ...

    @abstractmethod
    def _labelled(self, selection: Selection, leniency: Leniency) -> Design:
        """With the response, and the weights as the user gave them."""

    @property
    def class_order(self) -> np.ndarray:
        """The position among `classes` of each of an estimator's `classes_`.

        scikit-learn's metrics take the columns of probabilities to be in sorted order.
        """
        assert self.classes is not None
        return self.classes.argsort() if self.learnt.sorts_classes else np.arange(len(self.classes))

    @property
    def groups(self) -> tuple[BlockSchema, ...]:
        return tuple(block for block in self.blocks if block.kind == "group")

    @property
    def series(self) -> tuple[BlockSchema, ...]:
        return tuple(block for block in self.blocks if block.timing)

    @property
    def absorbed(self) -> tuple[BlockSchema, ...]:
        return tuple(block for block in self.blocks if block.kind == "absorbed")

    @property
    def related_columns(self) -> list[list[int]]:
        """The sets of two or more columns whose terms are linked by the variables they share."""
        if self.formula is None:
            return []
        terms = self.parsed.sides[0].fixed.terms
        sets: list[tuple[set[str], list[int]]] = []
        holders: dict[str, int] = {}
        for term, positions in zip(terms, self.terms.values(), strict=True):
            names, columns = {name for factor in term for name in factor.columns}, [*positions]
            for at in {holders[name] for name in names if name in holders}:
                names, columns = names | sets[at][0], columns + sets[at][1]
                sets[at] = set(), []
            holders |= dict.fromkeys(names, len(sets))
            sets.append((names, columns))
        return [sorted(columns) for _, columns in sets if len(columns) > 1]

    def reference(self, name: str) -> Label:
        """The level of a categorical or boolean column that its other levels are compared with."""
        return self.variables[name].values[0]

    def encode(self, X: Any, *, least: int = 1, leniency: Leniency = STRICT) -> Encoded:
        """Rows to predict, which need no response. Without a formula, at least `least`.

        A dict of single values is one row.
        """
        if is_record(X):
            absent = {name: each for name, each in self.optional.items() if pd.isna(X.get(name))}
            return self._encode(Record({**X, **absent}), least, leniency)
        return self._encode(self._with_optional(X), least, leniency)

    @property
    def optional(self) -> dict[str, float]:
        """The columns that rows to predict may lack, and the value that each then has."""
        needed = () if self.formula is None else self.parsed.predictors
        return {
            column: OPTIONAL_EXTRAS[name]
            for name, column in self.recipe.extras.items()
            if name in OPTIONAL_EXTRAS and column not in needed
        }

    def _with_optional(self, X: Any) -> Any:
        if not self.optional or (frame := as_frame(X)) is None:
            return X
        frame = frame.copy(deep=False)
        for name, value in self.optional.items():
            if name not in frame:  # without a formula, the columns' order matters
                frame.insert(min(list(self.variables).index(name), frame.shape[1]), name, value)
            elif frame[name].isna().all(axis=None):
                frame[name] = value
        return frame

    def encode_labelled(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        leniency: Leniency = STRICT,
        mean_weight: float | None = None,
    ) -> Training:
        """Rows to score, or a later batch. There may be none left."""
        selection = self._select(X, y, sample_weight, leniency)
        training = self.training(selection, leniency, mean_weight)
        selection.tally.warn_of_dropped()
        return training

    def training(
        self, selection: Selection, leniency: Leniency = STRICT, mean_weight: float | None = None
    ) -> Training:
        design = weighted_as(
            self.recipe.weight_kind, self._labelled(selection, leniency), mean_weight
        )
        table, tally = None if self.formula is None else selection.X, selection.tally
        return Training(design, selection.index, tally.dropped, table, tally.gaps)

    def weight_column_in(self, data: Any) -> str | None:
        """The column that weighted the training rows, if these other rows have it too."""
        column = self.learnt.weight_column
        return column if column in list(getattr(data, "columns", ())) else None

    def decoded(self, X: np.ndarray) -> pd.DataFrame:
        """The design's columns by name, with levels in place of their codes."""
        table = pd.DataFrame(X, columns=list(self.columns))
        for position, levels in self.levels.items():
            table.isetitem(position, pd.Index(levels).take(table.iloc[:, position].astype(int)))
        return table

    @property
    def response_scale(self) -> ResponseScale | None:
        """How the response comes from its column. None if that cannot be undone."""
        return ORIGINAL

    def invert_response(self, values: np.ndarray) -> np.ndarray:
        """Take values from the formula's scale back to that of the response's column."""
        if (scale := self.response_scale) is None:
            raise OptionError(
                f"The response {self.response!r} has no known inverse. Only log, log2, log10, "
                "log1p and sqrt of a column can be undone; stay on the formula's scale."
            )
        return scale.inverse(values)

    def to_json(self) -> dict[str, Any]:
        return write_json(self.recipe, self.learnt) | {"columns": list(self.columns)}

    def __eq__(self, other: object) -> bool:
        bare: dict[str, Any] = {"labels": {}}  # they change no number
        return isinstance(other, Encoding) and self.to_json() | bare == other.to_json() | bare

    def __reduce__(self) -> tuple:
        return type(self), (self.recipe, self.learnt)


def response_extras(formula: str | None) -> tuple[str, ...]:
    """The extras that a formula's response gives, which is known before there are any data."""
    if formula is None:
        return ()
    from bayeslin.data.formulas.parsing import parse_response

    call = parse_response(formula).call
    return () if call is None else call.extras


def has_strata(formula: object) -> bool:
    """Whether it calls strata(), which is also known before there are any data."""
    if not (isinstance(formula, str) and "strata" in formula):
        return False
    from bayeslin.data.formulas.parsing import split_words

    return any(re.match(r"strata\s*\(", word) for _, word in split_words(formula))
