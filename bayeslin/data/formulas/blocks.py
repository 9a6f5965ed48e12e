"""The blocks that a formula gives beside X: groups, bases and other parameters' fixed terms."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from bayeslin import limits
from bayeslin.data.design import Block
from bayeslin.data.formulas.expressions import Factor
from bayeslin.data.formulas.groups import group_codes, level_labels
from bayeslin.data.formulas.matrix import ModelMatrix
from bayeslin.data.formulas.series import SeriesCoder
from bayeslin.data.formulas.structure import FormulaTerms, GroupTerm, RightSide
from bayeslin.data.formulas.values import Values
from bayeslin.data.schema import BlockSchema, Learnt


def block_coders(
    side: RightSide, learnt: Learnt
) -> Iterator[_EffectsCoder | _BasisCoder | SeriesCoder]:
    """One for each term of the formula, which may give several blocks."""
    if side.parameter is not None:
        yield _EffectsCoder(side.fixed, None, learnt, side.parameter)
    for group in side.groups:
        for part in _by_term(group) if group.independent and learnt.split_by_term else [group]:
            yield _EffectsCoder(part.effects, part, learnt, side.parameter)
    for basis in side.bases:
        yield _BasisCoder(basis, learnt, side.parameter)
    for term in side.series:
        yield SeriesCoder(term, learnt, side.parameter)


def _by_term(group: GroupTerm) -> list[GroupTerm]:
    parts = [FormulaTerms(True, ())] * group.effects.intercept
    parts += [FormulaTerms(False, (term,)) for term in group.effects.terms]
    return [replace(group, effects=part, independent=False) for part in parts]


class _EffectsCoder:
    """A group's effects, or with no group a parameter's fixed terms. An intercept has a column."""

    def __init__(
        self, terms: FormulaTerms, group: GroupTerm | None, learnt: Learnt, parameter: str | None
    ) -> None:
        self.intercept, self.matrix = terms.intercept, ModelMatrix(terms, learnt.levels)
        self.group, self.keys = group, learnt.groups[group.key] if group else ()
        names = ("Intercept",) * terms.intercept + self.matrix.columns
        levels = level_labels(self.keys)
        kind, label = ("group", ":".join(group.columns)) if group else ("fixed", str(parameter))
        self.spans = [slice(None)] if group or names else []
        if group and group.independent:
            self.spans = [slice(at, at + 1) for at in range(len(names))]
        structure = group.structure if group else ""
        self.schemas = [
            BlockSchema(kind, label, names[at], levels, parameter, structure=structure)
            for at in self.spans
        ]

    def fill(self, values: Values) -> list[Block]:
        rows = len(values.index)
        effects = np.hstack([np.ones((rows, int(self.intercept))), self.matrix.fill(values)])
        if self.group is None:
            return [Block(effects) for _ in self.spans]
        if values.leniency.ungrouped:
            codes = np.zeros(rows, np.intp)
        else:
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
        roughness = map(tuple, call.basis.roughness(state["learnt"]))
        penalties = tuple(zip((each.label for each in factor.operands), roughness, strict=False))
        self.schemas = [
            BlockSchema(call.name, each, effects, levels, parameter, penalties=penalties)
            for each in labels
        ]

    def fill(self, values: Values) -> list[Block]:
        cells = len(values.index) * sum(len(schema.effects) for schema in self.schemas)
        limits.require_memory(cells, repr(self.factor.label), "Give it fewer columns or levels.")
        columns, codes = values.numbers(self.factor), None
        if self.schemas[0].levels:
            columns, codes = columns[:, :-1], columns[:, -1].astype(np.intp)
        if self.by is None:
            return [Block(np.ascontiguousarray(columns), codes)]
        return [Block(columns * each[:, None], codes) for each in self.by.fill(values).T]
