"""From users' tables and arrays to a design: learnt once, and replayed at prediction."""

from __future__ import annotations

import copy
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayeslin.data.arrays.coder import ArrayCoder
from bayeslin.data.design import PRECISION
from bayeslin.data.partitions.source import Chunk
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
    Variable,
    read_json,
    write_json,
)
from bayeslin.data.survey import survey
from bayeslin.data.variables.columns import as_frame
from bayeslin.data.weights import weighted_as
from bayeslin.errors import BayeslinError, DataError, OptionError, StorageError

if TYPE_CHECKING:
    from bayeslin.data.formulas.coder import FormulaCoder
    from bayeslin.data.formulas.structure import ParsedFormula

type Coder = ArrayCoder | FormulaCoder

__all__ = [
    "BlockSchema",
    "Encoded",
    "Encoding",
    "Learnt",
    "Recipe",
    "Training",
    "Variable",
    "learn",
]


@dataclass(frozen=True, eq=False)
class Encoding:
    """How raw rows become numbers. It follows wholly from `recipe` and `learnt`."""

    formula: str | None
    columns: tuple[str, ...]  # the design's; the intercept has no column
    intercept: bool
    response: str
    classes: np.ndarray | None
    levels: dict[int, tuple]  # of the columns that hold level codes
    variables: dict[str, Variable]
    blocks: tuple[BlockSchema, ...]  # one for each of a design's blocks
    extras: tuple[str, ...]  # the names of the training rows' extras
    has_offset: bool
    feature_names: tuple[str, ...] | None
    n_features: int
    recipe: Recipe = field(repr=False)
    learnt: Learnt = field(repr=False)
    _coder: Coder = field(repr=False)

    @classmethod
    def build(cls, recipe: Recipe, learnt: Learnt) -> Encoding:
        """Needs no rows, so `learnt` may have been gathered from many partitions."""
        coder: Coder
        if recipe.formula is None:
            coder = ArrayCoder(recipe, learnt)
        else:
            from bayeslin.data.formulas.coder import FormulaCoder

            coder = FormulaCoder(recipe, learnt)
        return cls(
            formula=recipe.formula,
            columns=coder.columns,
            intercept=coder.intercept,
            response=learnt.response,
            classes=learnt.classes,
            levels=coder.levels,
            variables=learnt.variables,
            blocks=coder.blocks,
            extras=coder.extras + (PRECISION,) * (recipe.weight_kind == "precision"),
            has_offset=coder.has_offset,
            feature_names=coder.feature_names,
            n_features=len(learnt.variables),
            recipe=recipe,
            learnt=learnt,
            _coder=coder,
        )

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
    def parsed(self) -> ParsedFormula:
        """The formula, if there is one."""
        assert not isinstance(self._coder, ArrayCoder)
        return self._coder.formula

    @property
    def grouping(self) -> set[str]:
        """The columns that name groups."""
        return (
            {name for each in self.parsed.groups for name in each.columns} if self.groups else set()
        )

    @property
    def strata(self) -> tuple[str, ...]:
        """The columns that name each row's stratum."""
        return self.parsed.strata if self.formula else ()

    @property
    def terms(self) -> dict[str, tuple[int, ...]]:
        """Each term's positions among the columns."""
        return self._coder.terms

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
        chosen = self._coder.chosen_reference(name)
        return self.variables[name].values[0] if chosen is None else chosen

    def encode(self, X: Any, *, least: int = 1, leniency: Leniency = STRICT) -> Encoded:
        """Rows to predict, which need no response. Without a formula, at least `least`."""
        return self._coder.encode(self._with_optional(X), least, leniency)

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
        self, X: Any, y: Any = None, sample_weight: Any = None, *, leniency: Leniency = STRICT
    ) -> Training:
        """Rows to score, or a later batch. There may be none left."""
        return self._weighted(self._coder.encode_labelled(X, y, sample_weight, leniency))

    def training(self, selection: Any) -> Training:
        """The rows that the encoding was learnt from, as its survey chose them."""
        return self._weighted(self._coder.training(selection, STRICT))

    def _weighted(self, rows: Training) -> Training:
        return replace(rows, design=weighted_as(self.recipe.weight_kind, rows.design))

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

    def invert_response(self, values: np.ndarray) -> np.ndarray:
        """Take values from the formula's scale back to that of the response's column."""
        if (inverse := self._coder.inverse()) is None:
            raise OptionError(
                f"The response {self.response!r} has no known inverse. Only log, log2, log10, "
                "log1p and sqrt of a column can be undone; stay on the formula's scale."
            )
        return inverse(values)

    def to_json(self) -> dict[str, Any]:
        return copy.deepcopy(write_json(self.recipe, self.learnt)) | {"columns": list(self.columns)}

    @classmethod
    def from_json(cls, state: dict[str, Any]) -> Encoding:
        """Check the formula against the allow-list again, and rebuild the encoding."""
        try:
            encoding = cls.build(*read_json(state))
            if list(encoding.columns) != state["columns"]:
                raise ValueError("its formula no longer gives the saved columns")
        except BayeslinError:
            raise
        except (AttributeError, LookupError, OverflowError, TypeError, ValueError) as error:
            raise StorageError(f"The saved encoding is damaged ({error!r:.120}). Refit.") from None
        return encoding

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Encoding) and self.to_json() == other.to_json()

    def __reduce__(self) -> tuple:
        return Encoding.build, (self.recipe, self.learnt)


def response_extras(formula: str | None) -> tuple[str, ...]:
    """The extras that a formula's response gives, which is known before there are any data."""
    if formula is None:
        return ()
    from bayeslin.data.formulas.parsing import parse_response

    call = parse_response(formula).call
    return () if call is None else call.extras


def learn(
    recipe: Recipe, X: Any, y: Any = None, sample_weight: Any = None
) -> tuple[Encoding, Training]:
    """Learn the encoding from the training rows, and apply it to them."""
    learnt, surveyor = survey(recipe, Chunk(X, y, sample_weight))
    encoding = Encoding.build(recipe, learnt)
    training = encoding.training(surveyor.selection)
    require_observations(recipe, surveyor.selection.tally.observations)
    return encoding, training


def require_observations(recipe: Recipe, observations: float) -> None:
    if not recipe.partial and observations <= 1:
        raise DataError("The data have only 1 sample that can be used. A fit needs at least 2.")
