"""A formula's expressions, as small trees of data."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from bayeslin.data.formulas.bases import BasisCall
from bayeslin.data.formulas.responses import ResponseCall
from bayeslin.data.formulas.transforms import Transform
from bayeslin.data.schema import Label

CONNECTIVES = (np.logical_and, np.logical_or, np.logical_not)
_COMPARISONS = (np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal)


@dataclass(frozen=True)
class Name:
    column: str


@dataclass(frozen=True)
class Operation:
    function: np.ufunc
    operands: tuple[Node, ...]


@dataclass(frozen=True)
class Match:
    """Whether a column holds one of some labels."""

    column: str
    labels: tuple[Label, ...]


@dataclass(frozen=True)
class SideBySide:
    """The columns of a call such as s(x, z), as one matrix."""

    operands: tuple[Node, ...]


@dataclass(frozen=True)
class Stateful:
    source: str
    transform: Transform
    operand: Node


@dataclass(frozen=True)
class CompoundResponse:
    """A response that is made of several columns, such as Surv(time, event)."""

    call: ResponseCall
    arguments: tuple[Factor, ...]  # in the order of `call.arguments`


type Node = float | Name | Operation | Match | SideBySide | Stateful | CompoundResponse


@dataclass(frozen=True)
class Contrast:
    """The arguments of C()."""

    sum_to_zero: bool = False
    reference: Label | None = None
    levels: tuple[Label, ...] | None = None


@dataclass(frozen=True, eq=False)
class Factor:
    """One operand of a formula's own operators: a column or a call."""

    label: str
    node: Node
    contrast: Contrast | None = None  # set by C()
    offset: bool = False
    strata: bool = False
    series: str | None = None  # the kind of a call such as ar1(t | g), whose columns begin with t
    by: Factor | None = None  # of a basis
    operands: tuple[Factor, ...] = ()  # of a basis
    unpenalised: tuple[tuple[Factor, ...], ...] = ()  # what a basis adds to the fixed terms

    @property
    def key(self) -> str:
        """Unlike the label, this tells log(x) from a column that is named so."""
        return quote(self.label) if self.node == Name(self.label) else self.label

    @property
    def columns(self) -> list[str]:
        return [node.column for node in walk(self.node) if isinstance(node, Name | Match)]

    @property
    def expansion(self) -> Transform | None:
        """The transform that gives it several columns, if it has one."""
        node = self.node
        return node.transform if isinstance(node, Stateful) and node.transform.wide else None

    @property
    def basis(self) -> BasisCall | None:
        return self.expansion if isinstance(self.expansion, BasisCall) else None

    @property
    def call(self) -> ResponseCall | None:
        return self.node.call if isinstance(self.node, CompoundResponse) else None

    @property
    def arguments(self) -> tuple[Factor, ...]:
        """Those of a response's call."""
        return self.node.arguments if isinstance(self.node, CompoundResponse) else ()


def walk(node: Node) -> Iterator[Node]:
    """Every node, operands first."""
    if isinstance(node, Operation | SideBySide):
        for operand in node.operands:
            yield from walk(operand)
    elif isinstance(node, Stateful):
        yield from walk(node.operand)
    elif isinstance(node, CompoundResponse):
        for argument in node.arguments:
            yield from walk(argument.node)
    yield node


def is_logical(node: Node) -> bool:
    return isinstance(node, Match) or (
        isinstance(node, Operation) and node.function in CONNECTIVES + _COMPARISONS
    )


def quote(name: str) -> str:
    return name if name.replace(".", "_").isidentifier() else f"`{name}`"


def column_factor(name: str) -> Factor:
    return Factor(name, Name(name))


def treatment(reference: Label | None = None, *, base: Label | None = None) -> Contrast:
    reference = base if reference is None else reference
    if reference is not None and not are_labels([reference]):
        raise ValueError("the reference must be one level")
    return Contrast(reference=reference)


def contrast_of(contrasts: Contrast | None = None, *, levels: list | None = None) -> Contrast:
    contrasts = Contrast() if contrasts is None else contrasts
    if not isinstance(contrasts, Contrast):
        raise ValueError("the contrasts are Treatment, Treatment('level') and Sum")
    if levels is None:
        return contrasts
    if not are_labels(levels) or len(set(levels)) < len(levels):
        raise ValueError("levels must list distinct labels, all text or all numbers")
    return Contrast(contrasts.sum_to_zero, contrasts.reference, tuple(levels))


def are_labels(values: object) -> bool:
    if not (isinstance(values, list | tuple) and values):
        return False
    return any(all(isinstance(value, kind) for value in values) for kind in (str, int | float))
