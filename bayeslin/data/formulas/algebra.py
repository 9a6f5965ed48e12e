"""Formulaic's term algebra and its full-rank coding, run on placeholders and within limits."""

from collections.abc import Sequence
from functools import lru_cache, reduce
from itertools import pairwise
from math import comb
from operator import mul
from typing import Any

import pandas as pd
from formulaic import Formula
from formulaic.errors import FormulaicError
from formulaic.parser import DefaultFormulaParser, DefaultOperatorResolver
from formulaic.parser.types import Factor, Operator, OrderedSet, Term

from bayeslin import limits
from bayeslin.errors import FormulaError, LimitError

_MOST_PRODUCTS = 40 * limits.FORMULA_TERMS
_PRODUCTS_PER_COPY = 1 / 80  # each + or - copies the terms so far, which is cheap but adds up
_MOST_CODING_STEPS = 16 * limits.FORMULA_TERMS

type Coding = tuple[tuple[int, bool], ...]  # factors, and whether each loses its reference level


def require_terms(count: int) -> None:
    if count > limits.FORMULA_TERMS:
        raise LimitError(
            f"The formula expands past the limit of {limits.FORMULA_TERMS:,} terms. Use fewer "
            "interactions, or pass very wide data without a formula."
        )


def drops_intercept(words: Sequence[str]) -> bool:
    """R's rule: the last 0 or 1 decides, however deep in brackets, with the signs before it."""
    dropped, outer, sign = False, [1], 1
    for before, word in pairwise(["", *words]):
        if word in ("+", "-"):
            sign = (sign if before in ("+", "-") else outer[-1]) * (1 if word == "+" else -1)
        elif word == "(":
            outer.append(sign)
        elif word == ")" and outer[1:]:
            sign = outer.pop()
        elif word in ("0", "1") and before not in ("**", "^"):
            dropped = (word == "0") == (sign > 0)
    return dropped


def _within(inner: Any, outer: Any) -> OrderedSet[Term]:
    whole = reduce(mul, outer)
    return OrderedSet(whole * term for term in inner)


class _BoundedResolver(DefaultOperatorResolver):
    """Counts each expansion before it is made."""

    products = 0.0
    dot: Sequence[int] = ()  # the factors that "." stands for

    @property
    def operators(self) -> list[Operator]:
        others = [
            self._bound(operator) if operator.arity == 2 and not operator.structural else operator
            for operator in super().operators
            if operator.symbol not in (".", "in")
        ]
        # As in R. Formulaic's own adds the outer terms too, and binds no tighter than "*".
        within = Operator("in", arity=2, precedence=250, associativity="left", to_terms=_within)
        dot = Operator(".", arity=0, precedence=1000, fixity="postfix", to_terms=self._dot)
        return [*others, self._bound(within), dot]

    def _dot(self) -> OrderedSet[Term]:
        return OrderedSet(Term([Factor(f"f{n}", eval_method="lookup")]) for n in self.dot)

    def _bound(self, operator: Operator) -> Operator:
        def to_terms(left: Any, right: Any) -> Any:
            if operator.symbol in ("+", "-"):
                self._spend((len(left) + len(right)) * _PRODUCTS_PER_COPY)
                return operator.to_terms(left, right)
            if not (left and right):
                raise FormulaError(f"The formula has no term on one side of {operator.symbol!r}.")
            if operator.symbol in ("**", "^"):
                return self._power(left, right)
            self._spend(len(left) * len(right))
            terms = operator.to_terms(left, right)
            require_terms(len(terms))
            return terms

        return Operator(
            operator.symbol,
            arity=2,
            precedence=operator.precedence,
            associativity=operator.associativity,
            to_terms=to_terms,
        )

    def _power(self, base: Any, exponent: Any) -> Any:
        written = "+".join(map(str, exponent))
        if not written.isdecimal():
            raise FormulaError("The power in a formula must be a whole number, as in (a + b)**2.")
        if len(base) == 1:
            raise FormulaError(
                "In a formula, x^2 and x**2 cross x with itself, which is just x. "
                "Write I(x**2) for the square, or poly(x, 2)."
            )
        order, count = min(int(written), len(base)), 0
        for size in range(1, order + 1):
            require_terms(count := count + comb(len(base), size))
        terms = base
        for _ in range(order - 1):
            self._spend(len(terms) * len(base))
            terms = OrderedSet(term * other for term in terms for other in base)
        return terms

    def _spend(self, products: float) -> None:
        self.products += products
        if self.products > _MOST_PRODUCTS:
            raise LimitError(
                "The formula takes too many steps to expand. Use fewer interactions, or write "
                "'y ~ .' to use every column."
            )


class Expander:
    """Expands the parts of one formula, in which factor number i is written fi."""

    def __init__(self) -> None:
        self._resolver = _BoundedResolver()
        self._parser = DefaultFormulaParser(operator_resolver=self._resolver)

    def expand(self, text: str, dot: Sequence[int]) -> tuple[bool, list[tuple[int, ...]]]:
        """Whether there is an intercept, and the terms, main effects first."""
        self._resolver.dot = dot
        try:
            found: Any = self._parser.get_terms(text)
            names = [[factor.expr for factor in term.factors] for term in found]
        except (FormulaicError, RecursionError):
            raise FormulaError(
                "The formula is malformed. Look for a missing operator, term or bracket, and "
                "back-quote names that hold spaces, as in y ~ `body mass` + x."
            ) from None
        require_terms(len(names) - 1)
        terms = [tuple(int(name[1:]) for name in term if name != "1") for term in names]
        distinct: dict[frozenset[int], tuple[int, ...]] = {}
        for term in filter(None, terms):
            distinct.setdefault(frozenset(term), term)
        return () in terms, sorted(distinct.values(), key=len)


@lru_cache(maxsize=64)
def full_rank_codings(
    terms: tuple[tuple[int, ...], ...], categorical: frozenset[int], intercept: bool
) -> list[list[Coding]]:
    """For each term, the blocks of columns that it adds to the span of those before it."""
    crossed = [len(categorical.intersection(term)) for term in terms]
    if (
        max(crossed) > limits.CROSSED_FACTORS
        or sum(4**count for count in crossed) > _MOST_CODING_STEPS
    ):
        raise LimitError(
            "The formula crosses too many categorical columns: the limit is "
            f"{limits.CROSSED_FACTORS} in one term, and fewer if there are many such terms. "
            "Use fewer interactions."
        )
    # The coding depends only on which factors are categorical, so one made-up row settles it.
    # With a single level, no term is wider than a column.
    one_level = pd.Categorical(["a"])
    probe = pd.DataFrame(
        {f"f{each}": one_level if each in categorical else [1.0] for term in terms for each in term}
    )
    written = [":".join(f"f{each}" for each in term) for term in terms]
    formula: Any = Formula(["1"] * intercept + written)
    structure = formula.get_model_matrix(probe, output="numpy", context={}).model_spec.structure
    return [
        [
            tuple((int(each.factor.expr[1:]), each.reduced) for each in scoped.factors)
            for scoped in row.scoped_terms
        ]
        for row in structure[intercept:]
    ]
