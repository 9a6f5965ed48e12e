"""What an estimator asks of the data, and what the training rows then fix for good."""

from dataclasses import dataclass, field, fields
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy import sparse

from bayeslin.data.design import Design
from bayeslin.data.errors_option import Errors, read_errors

type Label = str | int | float | bool
type State = dict[str, Any]  # what one stateful transform learnt, as plain JSON


@dataclass(frozen=True)
class Recipe:
    """What an estimator asks for."""

    formula: str | None
    response: Literal["number", "class", "ordered"]
    intercept: bool = True  # applies where there is no formula
    generative: bool = False  # no offsets or groups; missing cells stay NaN at prediction
    coded: bool = False  # each factor is one column of level codes, not dummies
    extras: dict[str, str] = field(default_factory=dict)  # the column of each of Design.extras
    counts: tuple[str, ...] = ()  # the extras that are whole numbers, 0 or more
    sparse: bool = False  # SciPy sparse input is allowed
    classes: tuple | None = None  # declared in advance, so a batch may hold only one
    partial: bool = False  # the rows are only the first batch of a stream
    categorical: bool | tuple[str, ...] = False  # all columns, or these, are factors
    conditional: bool = False  # rows are compared within strata, which take the intercept's place
    weight_kind: str | None = None  # None is "frequency", with a warning about fractions
    errors: str | None = None  # None is the model's own, unless the weights are a sample's

    @property
    def jackknife(self) -> Errors:
        """What the jackknife leaves out. Its kind is "model" if there is to be none."""
        return read_errors(self.errors or ("robust" if self.weight_kind == "sampling" else "model"))

    def frequencies(self, weights: np.ndarray | None) -> np.ndarray | None:
        """The user's weights if they repeat rows, as transforms then must too."""
        return weights if self.weight_kind in (None, "frequency") else None

    def borrows(self, X: Any) -> bool:
        """Whether training rows may share their cells with X, as `BorrowedRows`."""
        return self.generative and sparse.issparse(X)

    def makes_factor(self, name: str) -> bool:
        return self.categorical if isinstance(self.categorical, bool) else name in self.categorical


STRATA_KEY = "strata()"  # in `Learnt.groups`, of the strata that each have a baseline hazard


@dataclass(frozen=True)
class Leniency:
    """What new rows are excused from."""

    unseen: bool = False  # a level may be new: it is then the average one, or missing if generative
    ungrouped: bool = False  # the grouping columns are not read, and every row has the first level


STRICT = Leniency()
# The extras that rows to predict may lack. With no standard error, an outcome is the true value.
OPTIONAL_EXTRAS = {"se": 0.0}


@dataclass(frozen=True)
class Variable:
    """A raw column that prediction needs."""

    kind: Literal["number", "boolean", "category"]
    levels: tuple | None = None

    @property
    def values(self) -> tuple:
        """All that it can take; none for a number."""
        return (False, True) if self.kind == "boolean" else self.levels or ()


NUMBER = Variable("number")


@dataclass(frozen=True)
class Timing:
    """Where the levels of a term such as ar1(t | g) lie. They run by series, and then by time."""

    series: np.ndarray
    times: np.ndarray  # in steps, of which one is the median gap within a series
    is_regular: bool  # every such gap is a whole number of steps
    step: str  # in words


@dataclass(frozen=True)
class BlockSchema:
    """What one of a design's blocks holds."""

    kind: str  # "group", "absorbed", a basis's name, or "fixed" in a parameter's formula
    label: str  # a group term's factor, a basis's call, or the parameter
    effects: tuple[str, ...]  # the names of the block's columns
    levels: tuple = ()  # of an indexed block
    parameter: str | None = None  # the family's parameter that it predicts, if not the main one
    timing: Timing | None = field(default=None, compare=False, repr=False)
    structure: str = ""  # of a group term that is written as a call, such as "unstructured"
    # Of a basis with a smoothness along each of its columns: their labels, and `Basis.roughness`.
    penalties: tuple[tuple[str, tuple[float, ...]], ...] = field(default=(), kw_only=True)

    @property
    def term_kind(self) -> str:
        return self.structure or self.kind

    @property
    def is_random(self) -> bool:
        """Whether its effects are a sample from a population, which `groups=` can average over."""
        return self.kind == "group" or self.timing is not None


@dataclass(frozen=True)
class Learnt:
    """Everything that encoding takes from the training rows. With a recipe, it is an encoding."""

    variables: dict[str, Variable]
    response: str
    classes: np.ndarray | None = None
    # The table's names: those that "." stands for or, without a formula, all of them in order.
    header: tuple[str, ...] | None = None
    named: bool = True  # scikit-learn counts a header as names only if it is all text
    weight_column: str | None = None
    levels: dict[str, tuple] = field(default_factory=dict)  # by categorical factor
    groups: dict[str, tuple[tuple, ...]] = field(default_factory=dict)  # a label per column
    states: dict[str, State] = field(default_factory=dict)  # by call
    # As in format 1, || sets terms apart, each with all its levels, in place of single columns.
    split_by_term: bool = False
    # Fits of formats 1 and 2 gave probabilities in the order of `classes`, and go on doing so.
    sorts_classes: bool = True
    # Beside absorbed effects: the levels whose effects are infinite, as `groups` has the others,
    left_out: dict[str, tuple[tuple, ...]] = field(default_factory=dict)
    redundant: tuple[str, ...] = ()  # and the formula's columns that the effects replace
    labels: dict[str, str] = field(default_factory=dict)  # of the used columns that have one


@dataclass(frozen=True)
class Encoded:
    """Rows to predict."""

    design: Design  # the complete rows only
    index: pd.Index  # all the input rows
    complete: np.ndarray


@dataclass(frozen=True)
class Training:
    """Rows with their responses."""

    design: Design
    index: pd.Index  # the rows that were kept
    dropped: int  # rows lost to missing values
    table: pd.DataFrame | None  # with a formula, the raw columns that rebuild the design
    gaps: tuple[str, ...] = ()  # the columns that lost the dropped rows


def plain(value: object) -> Label:
    """A label as JSON can hold it. Intervals, dates and the like become their text."""
    if isinstance(value, np.bool_ | np.integer | np.floating | np.str_):
        value = value.item()
    return value if isinstance(value, str | int | float) else str(value)


def write_json(recipe: Recipe, learnt: Learnt) -> dict[str, Any]:
    """A copy. The name of each field of `Recipe` and of `Learnt` is part of the file format."""
    classes, declared = learnt.classes, recipe.classes
    state = vars(learnt) | {
        "recipe": vars(recipe) | {"classes": declared and tuple(map(plain, declared))},
        "variables": [(name, each.kind, each.levels) for name, each in learnt.variables.items()],
        "classes": None if classes is None else classes.tolist(),
        "class_dtype": None if classes is None else classes.dtype.str,
    }
    return _with_sequences(list, state)


def read_json(state: dict[str, Any]) -> tuple[Recipe, Learnt]:
    found = {
        "sorts_classes": True,
        "left_out": {},
        "redundant": (),
        "labels": {},
        **_with_sequences(tuple, state),
    }
    found["recipe"].setdefault("conditional", False)
    found["recipe"].setdefault("errors", None)
    found["states"] = dict(state["states"])
    found["labels"] = {name: str(text) for name, text in found["labels"].items()}
    found["variables"] = {name: Variable(kind, seen) for name, kind, seen in found["variables"]}
    if state["classes"] is not None:
        dtype = np.dtype(state["class_dtype"])
        if dtype.kind not in "biufUO" or dtype.itemsize > 2**16:
            raise ValueError(f"classes cannot have the type {dtype}")
        found["classes"] = np.array(state["classes"], dtype=dtype)
    # Older files lack the entries that were given defaults above. Any other gap is damage.
    recipe = Recipe(**{each.name: found["recipe"][each.name] for each in fields(Recipe)})
    return recipe, Learnt(**{each.name: found[each.name] for each in fields(Learnt)})


def _with_sequences(kind: type, value: Any) -> Any:
    """JSON has lists where the records have tuples."""
    if isinstance(value, list | tuple):
        return kind(_with_sequences(kind, each) for each in value)
    if isinstance(value, dict):
        return {key: _with_sequences(kind, each) for key, each in value.items()}
    return value
