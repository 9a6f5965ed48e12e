"""Which columns a formula's terms become, and the filling of them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from math import prod
from typing import Any

import numpy as np
from scipy import sparse

from bayeslin import limits
from bayeslin.data.formulas.algebra import full_rank_codings
from bayeslin.data.formulas.expressions import Contrast, Factor
from bayeslin.data.formulas.structure import FormulaTerm, FormulaTerms
from bayeslin.data.formulas.values import Values
from bayeslin.data.variables.columns import UNSEEN
from bayeslin.errors import DataError, FormulaError, LimitError, listing

_REMEDY = "An ID column or an interaction of large factors is the usual cause: leave it out."
_SPARSE_WIDTH, _SPARSE_DENSITY = 1000, 0.1  # from how many columns, and up to what share filled


@dataclass(frozen=True)
class Part:
    """One factor's share of a run of columns."""

    factor: Factor
    names: tuple[str, ...]
    levels: tuple | None = None
    dummies: tuple[int, ...] | None = None  # the levels with a column; None gives level codes
    negative: int | None = None  # the level that sum coding marks with -1

    def evaluate(self, values: Values) -> np.ndarray:
        if self.levels is None:
            numbers = values.numbers(self.factor)
            return numbers if numbers.ndim == 2 else numbers[:, None]
        codes = values.column(self.factor).positions(self.levels, lenient=values.leniency.unseen)
        if self.dummies is None:
            return np.where(codes < 0, np.nan, codes)[:, None]
        return self._coded(codes)

    def _coded(self, codes: np.ndarray) -> np.ndarray:
        assert self.levels is not None
        columns = (np.array(self.dummies)[:, None] == codes).T
        if self.negative is None and (codes >= 0).all():
            return columns
        columns = columns.astype(np.float64)
        columns[codes == self.negative] = -1
        columns[codes < 0] = np.nan
        # The mean of the known levels' rows.
        columns[codes == UNSEEN] = 1 / len(self.levels) if self.negative is None else 0
        return columns

    def evaluate_sparse(self, values: Values) -> Any:
        """Only rows whose level is missing, unseen or coded by -1 are filled in full."""
        if self.levels is None or self.dummies is None:
            return sparse.csr_array(self.evaluate(values))
        codes = values.column(self.factor).positions(self.levels, lenient=values.leniency.unseen)
        present, rows = np.unique(codes, return_inverse=True)
        return sparse.csr_array(self._coded(present), dtype=np.float64)[rows]


class ModelMatrix:
    """The columns of some terms, given the levels of the categorical factors."""

    def __init__(self, terms: FormulaTerms, levels: dict[str, tuple], coded: bool = False) -> None:
        runs = list(_coded_runs(terms, levels) if coded else _runs(terms, levels))
        width = sum(prod(len(part.names) for part in parts) for _, parts in runs)
        if width > limits.FORMULA_COLUMNS:
            raise LimitError(
                f"The formula gives {width:,} columns, and the limit is "
                f"{limits.FORMULA_COLUMNS:,}. {_REMEDY}"
            )
        names: list[str] = []
        self.terms: dict[str, tuple[int, ...]] = {_label(term): () for term in terms.terms}
        self.codes: dict[int, tuple] = {}
        self.runs: list[tuple[str, list[Part], slice]] = []
        for term, parts in runs:
            start = len(names)
            # As in formulaic and R, the first factor varies fastest.
            names += [":".join(each[::-1]) for each in product(*(p.names for p in parts[::-1]))]
            self.terms[_label(term)] += tuple(range(start, len(names)))
            self.runs.append((_label(term), parts, slice(start, len(names))))
            if coded and parts[0].levels is not None:
                self.codes[start] = parts[0].levels
        if repeated := [name for name, count in Counter(names).items() if count > 1]:
            raise FormulaError(f"Two terms are both named {listing(repeated)}. Rename the column.")
        self.columns = tuple(names)

    def require_memory(self, rows: int) -> None:
        width = len(self.columns)
        what = f"A design of {rows:,} rows and {width:,} columns"
        widest = max((span.stop - span.start for _, _, span in self.runs), default=0)
        limits.require_memory(rows * (width + widest), what, _REMEDY)

    def fill(self, values: Values) -> np.ndarray:
        rows = len(values.index)
        self.require_memory(rows)
        X = np.empty((rows, len(self.columns)), order="F")
        for label, parts, span in self.runs:
            block, *others = (part.evaluate(values) for part in parts)
            for other in others:
                with np.errstate(all="ignore"):
                    crossed = other.T[:, None, :] * block.T[None, :, :]
                block = crossed.reshape(other.shape[1] * block.shape[1], rows).T
            X[:, span] = block
            if others:
                names = [name for part in parts for name in part.factor.columns]
                values.require_usable(X[:, span], label, names)
        return X

    @property
    def is_mostly_zero(self) -> bool:
        """Whether factors with many levels make it worth storing sparsely."""
        runs = (parts for _, parts, _ in self.runs)
        filled = sum(prod(1 if p.dummies else len(p.names) for p in parts) for parts in runs)
        return len(self.columns) >= _SPARSE_WIDTH and filled < _SPARSE_DENSITY * len(self.columns)

    def fill_sparse(self, values: Values) -> Any:
        blocks = []
        for label, parts, _ in self.runs:
            block, *others = (part.evaluate_sparse(values) for part in parts)
            for other in others:
                block = _crossed(block, other)
            if others:
                names = [name for part in parts for name in part.factor.columns]
                values.require_usable(abs(block).max(axis=1).toarray().reshape(-1, 1), label, names)
            blocks.append(block)
        return sparse.hstack(blocks, format="csr")


def _crossed(fast: Any, slow: Any) -> Any:
    """Row by row, the product of each column of one with each of the other."""
    cells = slow.tocoo()
    paired = fast[cells.row].tocoo()
    with np.errstate(all="ignore"):
        data = paired.data * cells.data[paired.row]
    at = cells.row[paired.row], cells.col[paired.row].astype(int) * fast.shape[1] + paired.col
    return sparse.csr_array((data, at), shape=(fast.shape[0], fast.shape[1] * slow.shape[1]))


def _label(term: FormulaTerm) -> str:
    return ":".join(factor.label for factor in term)


def _runs(
    terms: FormulaTerms, levels: dict[str, tuple]
) -> Iterator[tuple[FormulaTerm, list[Part]]]:
    factors = list(dict.fromkeys(factor for term in terms.terms for factor in term))
    categorical = frozenset(n for n, factor in enumerate(factors) if factor.key in levels)
    if not categorical:
        yield from ((term, list(map(_numeric, term))) for term in terms.terms)
        return
    numbers = {factor: number for number, factor in enumerate(factors)}
    numbered = tuple(tuple(numbers[factor] for factor in term) for term in terms.terms)
    parts: dict[tuple[int, bool], Part] = {}
    codings = full_rank_codings(numbered, categorical, terms.intercept)
    for term, blocks in zip(terms.terms, codings, strict=True):
        for coding in blocks:
            for number, reduced in set(coding) - parts.keys():
                factor = factors[number]
                parts[number, reduced] = (
                    _dummies(factor, levels[factor.key], reduced)
                    if number in categorical
                    else _numeric(factor)
                )
            yield term, [parts[each] for each in coding]


def _coded_runs(
    terms: FormulaTerms, levels: dict[str, tuple]
) -> Iterator[tuple[FormulaTerm, list[Part]]]:
    for term in terms.terms:
        if not any(factor.key in levels for factor in term):
            yield term, list(map(_numeric, term))
        elif len(term) == 1:
            yield term, [Part(term[0], (term[0].label,), levels[term[0].key])]
        else:
            raise FormulaError(
                f"This model takes each categorical column on its own, so the interaction "
                f"{_label(term)!r} is not allowed. Combine the columns into one in the data."
            )


def _numeric(factor: Factor) -> Part:
    if factor.expansion is None:
        return Part(factor, (factor.label,))
    first = factor.expansion.first_name
    return Part(
        factor, tuple(f"{factor.label}[{first + k}]" for k in range(factor.expansion.width))
    )


def _dummies(factor: Factor, levels: tuple, reduced: bool) -> Part:
    contrast = factor.contrast or Contrast()
    if contrast.reference is not None and contrast.reference not in levels:
        raise DataError(
            f"The reference {contrast.reference!r} in {factor.label!r} is not among the levels "
            f"in the rows used: {listing(levels)}. Choose one of them."
        )
    omitted, prefix = None, ""
    if reduced and contrast.sum_to_zero:
        omitted, prefix = len(levels) - 1, "S."
    elif reduced:
        omitted = 0 if contrast.reference is None else levels.index(contrast.reference)
        prefix = "T."
    dummies = tuple(code for code in range(len(levels)) if code != omitted)
    names = tuple(f"{factor.label}[{prefix}{levels[code]}]" for code in dummies)
    return Part(factor, names, levels, dummies, omitted if contrast.sum_to_zero else None)
