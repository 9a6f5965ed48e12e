"""The blocks that a formula gives beside X: groups, bases and other parameters' fixed terms."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Protocol

import numpy as np

from bayeslin import limits
from bayeslin.data.design import Block
from bayeslin.data.formulas.expressions import Factor
from bayeslin.data.formulas.groups import group_codes
from bayeslin.data.formulas.matrix import ModelMatrix
from bayeslin.data.formulas.structure import FormulaTerms, GroupTerm, RightSide
from bayeslin.data.formulas.values import Values
from bayeslin.data.schema import BlockSchema, Learnt


class BlockCoder(Protocol):
    """One term of a formula, which may give several blocks."""

    schemas: list[BlockSchema]

    def fill(self, values: Values) -> list[Block]: ...


def block_coders(side: RightSide, learnt: Learnt) -> Iterator[BlockCoder]:
    if side.parameter is not None:
        yield _FixedCoder(side.fixed, learnt, side.parameter)
    for group in side.groups:
        for part in _by_term(group) if group.independent and learnt.split_by_term else [group]:
            yield _GroupCoder(part, learnt, side.parameter)
    for basis in side.bases:
        yield _BasisCoder(basis, learnt, side.parameter)


def _by_term(group: GroupTerm) -> list[GroupTerm]:
    parts = [FormulaTerms(True, ())] * group.effects.intercept
    parts += [FormulaTerms(False, (term,)) for term in group.effects.terms]
    return [replace(group, effects=part, independent=False) for part in parts]


class _Effects:
    """The columns of some terms, after a column of ones if they have an intercept."""

    def __init__(self, terms: FormulaTerms, learnt: Learnt) -> None:
        self.intercept, self.matrix = terms.intercept, ModelMatrix(terms, learnt.levels)
        self.names = ("Intercept",) * terms.intercept + self.matrix.columns

    def fill(self, values: Values) -> np.ndarray:
        ones = np.ones((len(values.index), int(self.intercept)))
        return np.hstack([ones, self.matrix.fill(values)])


class _FixedCoder:
    def __init__(self, terms: FormulaTerms, learnt: Learnt, parameter: str) -> None:
        self.effects = _Effects(terms, learnt)
        schema = BlockSchema("fixed", parameter, self.effects.names, parameter=parameter)
        self.schemas = [schema] if schema.effects else []

    def fill(self, values: Values) -> list[Block]:
        return [Block(self.effects.fill(values)) for _ in self.schemas]


class _GroupCoder:
    def __init__(self, group: GroupTerm, learnt: Learnt, parameter: str | None) -> None:
        self.group, self.keys = group, learnt.groups[group.key]
        self.effects = _Effects(group.effects, learnt)
        names, label = self.effects.names, ":".join(group.columns)
        levels = tuple(key[0] if len(key) == 1 else ":".join(map(str, key)) for key in self.keys)
        singly = [slice(at, at + 1) for at in range(len(names))]
        self.spans = singly if group.independent else [slice(None)]
        self.schemas = [
            BlockSchema("group", label, names[span], levels, parameter) for span in self.spans
        ]

    def fill(self, values: Values) -> list[Block]:
        effects, codes = self.effects.fill(values), np.zeros(len(values.index), np.intp)
        if not values.leniency.ungrouped:
            codes = group_codes(self.group, values, self.keys)
        return [Block(np.ascontiguousarray(effects[:, span]), codes) for span in self.spans]


class _BasisCoder:
    def __init__(self, factor: Factor, learnt: Learnt, parameter: str | None) -> None:
        assert factor.basis is not None
        self.factor, self.by, labels = factor, None, [factor.label]
        if factor.by is not None:
            self.by = ModelMatrix(FormulaTerms(False, ((factor.by,),)), learnt.levels)
            if levels := learnt.levels.get(factor.by.key):
                labels = [f"{factor.label}[{level}]" for level in levels]
        call, state = factor.basis, learnt.states[factor.label]
        effects, levels = tuple(state["effects"]), call.levels(state)
        self.schemas = [BlockSchema(call.name, each, effects, levels, parameter) for each in labels]

    def fill(self, values: Values) -> list[Block]:
        cells = len(values.index) * sum(len(schema.effects) for schema in self.schemas)
        limits.require_memory(cells, repr(self.factor.label), "Give it fewer columns or levels.")
        columns, codes = values.numbers(self.factor), None
        if self.schemas[0].levels:
            columns, codes = columns[:, :-1], columns[:, -1].astype(np.intp)
        if self.by is None:
            return [Block(np.ascontiguousarray(columns), codes)]
        return [Block(columns * each[:, None], codes) for each in self.by.fill(values).T]
