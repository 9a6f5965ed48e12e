"""Read a formula into its response, terms, offsets and group terms. Nothing is evaluated."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache

from bayeslin import limits
from bayeslin.data.formulas.algebra import Expander, require_terms
from bayeslin.data.formulas.expressions import (
    STRING,
    Factor,
    Match,
    Name,
    column_factor,
    quote,
    read_factor,
    walk,
)
from bayeslin.errors import FormulaError, LimitError

_TOKEN = re.compile(r"`[^`]+`|[\w.]+\(?|\*\*|\|\||%in%|\S")
_BRACKET = re.compile(rf"{STRING}|`[^`]*`|[(){{}}]")
_OPERATORS = {"+", "-", "*", "/", ":", "**", "^", "%in%", "~", "|", "||", "(", ")", "."}

type Token = str | Factor
type Term = tuple[Factor, ...]


@dataclass(frozen=True)
class Terms:
    intercept: bool
    terms: tuple[Term, ...]


@dataclass(frozen=True)
class Group:
    columns: tuple[str, ...]  # crossed, they name each row's group
    effects: Terms

    @property
    def key(self) -> str:
        return ":".join(map(quote, self.columns))


@dataclass(frozen=True)
class ParsedFormula:
    response: Factor
    fixed: Terms
    offsets: tuple[Factor, ...]
    groups: tuple[Group, ...]
    mentioned: tuple[str, ...]  # every column, even those that "-" takes away
    has_dot: bool

    @cached_property
    def factors(self) -> tuple[Factor, ...]:
        """The factors of the fixed terms and of the groups' effects."""
        parts = [self.fixed, *(group.effects for group in self.groups)]
        return tuple(dict.fromkeys(f for part in parts for term in part.terms for f in term))

    @cached_property
    def matches(self) -> tuple[Match, ...]:
        """The predictors' tests for labels, such as g == 'a'."""
        nodes = (node for factor in self.factors + self.offsets for node in walk(factor.node))
        return tuple(node for node in nodes if isinstance(node, Match))

    @cached_property
    def predictors(self) -> tuple[str, ...]:
        """The columns that the right-hand side reads."""
        names = [name for factor in self.factors + self.offsets for name in factor.columns]
        return tuple(dict.fromkeys(names + [n for group in self.groups for n in group.columns]))


def parse(formula: str, header: tuple[str, ...]) -> ParsedFormula:
    """`header` lists the columns from which "." takes all but the response and the groups."""
    if not isinstance(formula, str):
        raise FormulaError(
            f"A formula is text such as 'y ~ x', not {type(formula).__name__}. "
            "Pass the data to fit()."
        )
    if len(formula) > limits.FORMULA_CHARACTERS:
        raise LimitError(
            f"The formula has {len(formula):,} characters, and the limit is "
            f"{limits.FORMULA_CHARACTERS:,}. Write 'y ~ .' to use every column."
        )
    return _parse(formula, header)


@lru_cache(maxsize=64)
def _parse(formula: str, header: tuple[str, ...]) -> ParsedFormula:
    tokens = list(_tokens(formula))
    if tokens.count("~") != 1 or tokens[0] == "~":
        raise FormulaError(
            f"The formula {formula[:80]!r} needs a response, one '~' and then the predictors, "
            "as in 'y ~ x1 + x2'."
        )
    response = _response(tokens[: tokens.index("~")])
    right = tokens[tokens.index("~") + 1 :]
    if not right:
        raise FormulaError("The formula has nothing after '~'. Write 'y ~ 1' for no predictors.")
    algebra = _Algebra()
    outer, groups = algebra.split_groups(right)
    taken = {*response.columns, *(name for group in groups for name in group.columns)}
    dot = [name for name in header if name not in taken] if "." in outer else []
    whole = algebra.expand(outer, dot)
    offsets = tuple(factor for factor in algebra.factors if factor.offset)
    if any((offset,) not in whole.terms for offset in offsets) or any(
        len(term) > 1 and factor.offset for term in whole.terms for factor in term
    ):
        raise FormulaError("An offset must be added on its own, as in y ~ x + offset(log(t)).")
    terms = tuple(term for term in whole.terms if not term[0].offset)
    mentioned = [name for token in tokens if isinstance(token, Factor) for name in token.columns]
    parsed = ParsedFormula(
        response,
        Terms(whole.intercept, terms),
        offsets,
        tuple(groups),
        tuple(dict.fromkeys(mentioned)),
        has_dot="." in outer,
    )
    # A change from baseline, I(after - before) ~ before, shares a column and is sound.
    if set(response.columns) <= set(parsed.predictors):
        raise FormulaError(
            f"The response {response.columns[0]!r} is also among the predictors. "
            "Remove it from the right of '~'."
        )
    return parsed


def _tokens(formula: str) -> Iterator[Token]:
    """Operators and numbers as text, and everything else as checked factors."""
    position = 0
    while match := _TOKEN.search(formula, position):
        text, position = match[0], match.end()
        if text in _OPERATORS or (text.isascii() and text.isdecimal() and len(text) < 10):
            yield text
        elif text == "{" or text.endswith("("):
            position = _closing(formula, position)
            source = formula[match.start() : position]
            if text == "cbind(":
                raise FormulaError(
                    "A formula takes one response, so cbind() is not allowed. For successes out "
                    "of a total, name the total with trials=."
                )
            yield read_factor(source[1:-1] if text == "{" else source)
        elif len(text) > 2 and text[0] == "`":
            yield column_factor(text[1:-1])
        elif re.fullmatch(r"[\w.]+", text) and not re.fullmatch(r"[\d.]+", text):
            yield column_factor(text)
        else:
            raise FormulaError(
                f"{text[:40]!r} at character {match.start() + 1} of the formula is not allowed "
                "there. Put arithmetic inside I(), and back-quote unusual column names."
            )


def _closing(formula: str, start: int) -> int:
    depth = 1
    for match in _BRACKET.finditer(formula, start):
        depth += (match[0] in ("(", "{")) - (match[0] in (")", "}"))
        if not depth:
            return match.end()
    raise FormulaError(f"The bracket at character {start} of the formula is never closed.")


def _response(tokens: list[Token]) -> Factor:
    while tokens[:1] == ["("] and tokens[-1:] == [")"]:
        tokens = tokens[1:-1]
    match tokens:
        case [Factor(offset=False, basis=None) as response]:
            return response
    raise FormulaError(
        "A formula takes one response. Fit each response on its own; put arithmetic inside I(), "
        "as in I(a / b) ~ x; back-quote a name that holds spaces."
    )


class _Algebra:
    """Numbers the factors of one formula, so that formulaic never sees a user's expression."""

    def __init__(self) -> None:
        self.factors: list[Factor] = []
        self._numbers: dict[str, int] = {}
        self._expander = Expander()

    def _number(self, factor: Factor) -> int:
        number = self._numbers.setdefault(factor.key, len(self.factors))
        if number == len(self.factors):
            self.factors.append(factor)
        return number

    def expand(self, tokens: list[Token], dot: list[str] | None = None) -> Terms:
        require_terms(max(len(dot or ()) * tokens.count("."), len(tokens) // 4))
        words = []
        for before, token in zip(["", *tokens], tokens, strict=False):
            if isinstance(token, Factor):
                words.append(f"f{self._number(token)}")
            elif token.isdecimal() and token not in ("0", "1") and before not in ("**", "^"):
                raise FormulaError(
                    f"The number {token} is not a term. Put arithmetic inside I(), as in "
                    f"I({token} * x), or back-quote a column that is named so."
                )
            else:
                words.append(token)
        numbers = [self._number(column_factor(name)) for name in dot or ()]
        intercept, terms = self._expander.expand(" ".join(words), numbers)
        return Terms(intercept, tuple(tuple(self.factors[n] for n in term) for term in terms))

    def split_groups(self, tokens: list[Token]) -> tuple[list[Token], list[Group]]:
        """Take out each (effects | group), with the "+" that joins it to the rest."""
        outer: list[Token] = []
        groups: list[Group] = []
        depth = start = 0
        for position, token in enumerate(tokens):
            if not depth:
                start = len(outer)
            outer.append(token)
            depth += (token == "(") - (token == ")")
            if depth or not {"|", "||"}.intersection(outer[start:]):
                continue
            before, after = outer[:start][-1:], tokens[position + 1 : position + 2]
            if token != ")" or before not in ([], ["+"]) or after not in ([], ["+"], ["-"]):
                raise FormulaError(
                    "'|' belongs in a group term, which is added on its own in brackets, as in "
                    "y ~ x + (1 | g). For an interaction, write x:g."
                )
            groups += self._groups(outer[start + 1 : -1])
            require_terms(sum(len(group.effects.terms) + 1 for group in groups))
            del outer[max(start - 1, 0) :]
        if depth:
            raise FormulaError("The formula's brackets do not pair up.")
        _refuse_repeats(groups)
        return outer or ["1"], groups

    def _groups(self, tokens: list[Token]) -> list[Group]:
        bars = [position for position, token in enumerate(tokens) if token in ("|", "||")]
        left, right = tokens[: bars[0]], tokens[bars[0] + 1 :]
        names = [token for token in right if isinstance(token, Factor)]
        if (
            len(bars) > 1
            or not (left and names)
            or "." in tokens
            or any(isinstance(token, Factor) and token.offset for token in tokens)
            or any(factor.node != Name(factor.label) for factor in names)
        ):
            raise FormulaError(
                "A group term has effects, one '|' and plain column names, as in (1 | g), "
                "(1 + x | g), (1 | a:b) or (1 | a/b)."
            )
        effects = self.expand(left)
        if not (effects.intercept or effects.terms):
            raise FormulaError("A group term has no effects. Write (1 | g) or (0 + x | g).")
        parts = [effects]
        if tokens[bars[0]] == "||":
            parts = [Terms(True, ())] * effects.intercept
            parts += [Terms(False, (term,)) for term in effects.terms]
        return [
            Group(tuple(factor.label for factor in term), part)
            for term in self.expand(right).terms
            for part in parts
        ]


def _refuse_repeats(groups: list[Group]) -> None:
    seen = set()
    for group in groups:
        for effect in [()] * group.effects.intercept + list(group.effects.terms):
            if (key := (frozenset(group.columns), frozenset(effect))) in seen:
                name = ":".join(factor.label for factor in effect) or "Intercept"
                raise FormulaError(
                    f"The effect {name!r} varies by {group.key!r} in two group terms. Keep one; "
                    "(0 + x | g) is a slope without an intercept."
                )
            seen.add(key)
