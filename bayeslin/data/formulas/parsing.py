"""Read a formula into its response, terms, offsets and group terms. Nothing is evaluated."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import accumulate, pairwise

import numpy as np

from bayeslin import limits
from bayeslin.data.formulas.algebra import Expander, drops_intercept, require_terms
from bayeslin.data.formulas.allowed import STRING, read_factor
from bayeslin.data.formulas.expressions import Factor, Name, Operation, column_factor, quote
from bayeslin.data.formulas.structure import (
    SERIES_KINDS,
    UNSTRUCTURED,
    FormulaTerm,
    FormulaTerms,
    GroupTerm,
    ParsedFormula,
    RightSide,
    SeriesTerm,
)
from bayeslin.errors import FormulaError, LimitError

_TOKEN = re.compile(r"`[^`]+`|[\w.]+\(?|\*\*|\|\||%in%|\S")
_BRACKET = re.compile(rf"{STRING}|`[^`]*`|[(){{}}]")
_OPERATORS = {"+", "-", "*", "/", ":", "**", "^", "%in%", "~", "|", "||", "(", ")", ".", ";"}

type Token = str | Factor


def parse(formula: str, header: tuple[str, ...]) -> ParsedFormula:
    """`header` lists the columns from which "." takes all but the response and the groups."""
    _require_text(formula)
    return _parse(formula, header)


def parse_response(formula: str) -> Factor:
    """The left side alone, which needs no header."""
    _require_text(formula)
    return _response(formula, _split(list(_tokens(formula)))[0])


def _require_text(formula: str) -> None:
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


@lru_cache(maxsize=64)
def _parse(formula: str, header: tuple[str, ...]) -> ParsedFormula:
    tokens = list(_tokens(formula))
    main, *others = _split(tokens)
    response = _response(formula, main)
    rights: dict[str | None, list[Token]] = {None: main[main.index("~") + 1 :]}
    for other in filter(None, others):
        if (parameter := _parameter(other)) in rights:
            raise FormulaError(f"{parameter!r} has two formulas. Join their terms with '+'.")
        rights[parameter] = other[2:]
    algebra, rest = _Algebra(), [name for name in header if name not in response.columns]
    sides = tuple(algebra.side(parameter, right, rest) for parameter, right in rights.items())
    named = [response, *(t for right in rights.values() for t in right if isinstance(t, Factor))]
    named += [factor.by for factor in named if factor.by]
    mentioned = dict.fromkeys(name for factor in named for name in factor.columns)
    parsed = ParsedFormula(response, sides, tuple(mentioned), has_dot="." in tokens)
    # A change from baseline, I(after - before) ~ before, shares a column and is sound.
    outcome = (*response.arguments, response)[0].columns
    if set(outcome) <= set(parsed.predictors):
        raise FormulaError(
            f"The response {outcome[0]!r} is also among the predictors. "
            "Remove it from the right of '~'."
        )
    return parsed


def _split(tokens: list[Token]) -> list[list[Token]]:
    ends = [-1, *(at for at, token in enumerate(tokens) if token == ";"), len(tokens)]
    return [tokens[start + 1 : end] for start, end in pairwise(ends)]


def _parameter(tokens: list[Token]) -> str:
    match tokens:
        case [Factor(node=Name(name), label=label), "~", *rest] if (
            label == name and "~" not in rest
        ):
            return name
    raise FormulaError(
        "After ';' comes the name of one of the family's parameters, '~' and its predictors, as in "
        "'y ~ x; sigma ~ z'."
    )


def split_words(formula: str) -> Iterator[tuple[int, str]]:
    """Each operator, number, name and whole call, and where it starts."""
    position = 0
    while match := _TOKEN.search(formula, position):
        position = match.end()
        if match[0] == "{" or match[0][1:].endswith("("):
            position = _closing(formula, position)
        yield match.start(), formula[match.start() : position]


def is_syntax(word: str) -> bool:
    return word in _OPERATORS or (word.isascii() and word.isdecimal() and len(word) < 10)


def _tokens(formula: str) -> Iterator[Token]:
    """Operators and numbers as text, and everything else as checked factors."""
    for start, text in split_words(formula):
        if is_syntax(text):
            yield text
        elif text[-1] == ")" and text.partition("(")[0] in SERIES_KINDS:
            yield _series(text)
        elif text[1:] and text[-1] in ")}":
            yield read_factor(text[1:-1] if text[0] == "{" else text)
        elif len(text) > 2 and text[0] == "`":
            yield column_factor(text[1:-1])
        elif re.fullmatch(r"[\w.]+", text) and not re.fullmatch(r"[\d.]+", text):
            yield column_factor(text)
        else:
            raise FormulaError(
                f"{text[:40]!r} at character {start + 1} of the formula is not allowed "
                "there. Put arithmetic inside I(), and back-quote unusual column names."
            )


def _series(text: str) -> Factor:
    kind, _, inside = text[:-1].partition("(")
    words = [word for _, word in split_words(inside)]
    names, marks = [word.strip("`") for word in words[::2]], words[1::2]
    if not (
        marks == ["|", *":" * len(marks)][: len(marks)]
        and len(set(names)) == len(marks) + 1
        and all(re.fullmatch(r"`[^`]+`|(?![\d.]+$)[\w.]+", word) for word in words[::2])
    ):
        raise FormulaError(
            f"{text[:80]!r} is not allowed in a formula: {kind}() takes the plain name of a column "
            f"of times, and after '|' any that tell the series apart, as in {kind}(t), "
            f"{kind}(t | g) or {kind}(t | a:b). Make any other time a column of the data."
        )
    time, *groups = map(quote, names)
    label = f"{kind}({time} | {':'.join(groups)})" if groups else f"{kind}({time})"
    return Factor(label, Operation(np.add, tuple(map(Name, names))), series=kind)


def _visits(factor: Factor) -> GroupTerm:
    """unstructured(visit | id) has the columns of (0 + C(visit) | id)."""
    visit, *subject = factor.columns
    if not subject:
        raise FormulaError(
            f"{factor.label!r} needs to know whose visits they are. Name that column too, as in "
            f"unstructured({quote(visit)} | id)."
        )
    columns = FormulaTerms(False, ((read_factor(f"C({quote(visit)})"),),))
    return GroupTerm(tuple(subject), columns, False, UNSTRUCTURED)


def _closing(formula: str, start: int) -> int:
    depth = 1
    for match in _BRACKET.finditer(formula, start):
        depth += (match[0] in ("(", "{")) - (match[0] in (")", "}"))
        if not depth:
            return match.end()
    raise FormulaError(f"The bracket at character {start} of the formula is never closed.")


def _response(formula: str, tokens: list[Token]) -> Factor:
    if tokens.count("~") != 1 or tokens[0] == "~":
        raise FormulaError(
            f"The formula {formula[:80]!r} needs a response, one '~' and then the predictors, "
            "as in 'y ~ x1 + x2'."
        )
    tokens = tokens[: tokens.index("~")]
    while tokens[:1] == ["("] and tokens[-1:] == [")"]:
        tokens = tokens[1:-1]
    match tokens:
        case [Factor(offset=False, strata=False, series=None, expansion=None) as response]:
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

    def side(self, parameter: str | None, tokens: list[Token], header: list[str]) -> RightSide:
        if not tokens:
            raise FormulaError(
                "The formula has nothing after '~'. Write 'y ~ 1' for no predictors."
            )
        tokens, absorbed = self.split_absorbed(tokens) if parameter is None else (tokens, ())
        written = [token for token in tokens if isinstance(token, Factor)]
        for factor in written:
            if factor.call is not None:
                raise FormulaError(f"{factor.label!r} is a response, and belongs before the '~'.")
        outer, groups = self.split_groups(tokens)
        stratified = [factor for factor in written if factor.strata]
        strata = tuple(dict.fromkeys(factor.columns[0] for factor in stratified))
        timed = [factor for factor in written if factor.series]
        grouping = {*strata, *(name for group in (*groups, *absorbed) for name in group.columns)}
        grouping |= {name for factor in timed for name in factor.columns}
        whole = self.expand(outer, [n for n in header if n not in grouping] if "." in outer else [])
        offsets = _alone(whole, [factor for factor in written if factor.offset])
        if offsets is None or (offsets and parameter is not None):
            raise FormulaError(
                "An offset must be added on its own to the response's formula, as in "
                "y ~ x + offset(log(t))."
            )
        if _alone(whole, stratified) is None or (stratified and parameter is not None):
            raise FormulaError(
                "strata() must be added on its own to the response's formula, as in "
                "y ~ x + strata(g). For a slope in each stratum, write x:g."
            )
        bases = _alone(whole, [factor for factor in written if factor.basis])
        if bases is None:
            raise FormulaError(
                "A term such as s(x) must be added on its own. For a curve that depends on g, "
                "write s(x, by=g)."
            )
        if (series := _alone(whole, timed)) is None:
            raise FormulaError(
                "A term such as ar1(t) must be added on its own. For a series in each group, write "
                "ar1(t | g)."
            )
        terms = [
            term
            for term in whole.terms
            if not (term[0].offset or term[0].basis or term[0].strata or term[0].series)
        ]
        if bases:
            terms = self._with_unpenalised(terms, bases, grouping)
        # Absorbed effects hold the level, so factors are coded as beside an intercept.
        fixed = FormulaTerms(whole.intercept or bool(absorbed), tuple(terms))
        visits = [_visits(factor) for factor in series if factor.series == UNSTRUCTURED]
        chains = (SeriesTerm.of(factor) for factor in series if factor.series != UNSTRUCTURED)
        others = (*groups, *visits), bases, strata, absorbed, tuple(chains)
        return RightSide(parameter, fixed, offsets, *others)

    def split_absorbed(self, tokens: list[Token]) -> tuple[list[Token], tuple[GroupTerm, ...]]:
        """Take off the factors after a bar outside brackets. There a^b is a:b, as in fixest."""
        depths = accumulate((token == "(") - (token == ")") for token in tokens)
        bars = [at for at, depth in enumerate(depths) if tokens[at] == "|" and not depth]
        if not bars:
            return tokens, ()
        right = [":" if token == "^" else token for token in tokens[bars[0] + 1 :]]

        def is_allowed(token: Token) -> bool:
            if not isinstance(token, Factor):
                return token in ("+", ":", "*", "/", "(", ")")
            return isinstance(token.node, Name) and not (token.offset or token.strata)

        if not (bars[0] and right and all(map(is_allowed, right))):
            raise FormulaError(
                "One '|' goes between the predictors and the plain names of the factors to absorb, "
                "as in y ~ x | firm + year or y ~ 1 | firm^year. A group term goes in brackets, as "
                "in y ~ x + (1 | g). For the second part of pscl's or betareg's y ~ x | z, write "
                "'y ~ x; zero ~ z' or '; dispersion ~ z'."
            )
        right = [column_factor(t.columns[0]) if isinstance(t, Factor) else t for t in right]
        names = (tuple(factor.columns[0] for factor in term) for term in self.expand(right).terms)
        level = FormulaTerms(True, ())
        return tokens[: bars[0]], tuple(GroupTerm(each, level, False) for each in names)

    def _with_unpenalised(
        self, terms: list[FormulaTerm], bases: tuple[Factor, ...], grouping: set[str]
    ) -> list[FormulaTerm]:
        """Add each basis's unpenalised terms, and the main effect of its `by` if there is none."""
        added = [
            (*each, basis.by) if basis.by else each for basis in bases for each in basis.unpenalised
        ]
        modelled = [term[0].columns for term in terms + added if len(term) == 1]
        modelled += [[name] for name in grouping]
        added += [(basis.by,) for basis in bases if basis.by and basis.by.columns not in modelled]
        distinct: dict[frozenset[int], FormulaTerm] = {}
        for term in terms + added:
            numbers = list(dict.fromkeys(map(self._number, term)))
            distinct.setdefault(frozenset(numbers), tuple(self.factors[n] for n in numbers))
        return sorted(distinct.values(), key=len)

    def expand(self, tokens: list[Token], dot: list[str] | None = None) -> FormulaTerms:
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
        intercept &= not drops_intercept(words)
        return FormulaTerms(
            intercept, tuple(tuple(self.factors[n] for n in term) for term in terms)
        )

    def split_groups(self, tokens: list[Token]) -> tuple[list[Token], list[GroupTerm]]:
        """Take out each (effects | group), with the "+" that joins it to the rest."""
        outer: list[Token] = []
        groups: list[GroupTerm] = []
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

    def _groups(self, tokens: list[Token]) -> list[GroupTerm]:
        bars = [position for position, token in enumerate(tokens) if token in ("|", "||")]
        left, right = tokens[: bars[0]], tokens[bars[0] + 1 :]
        names = [token for token in right if isinstance(token, Factor)]
        if (
            len(bars) > 1
            or not (left and names)
            or "." in tokens
            or any(isinstance(t, Factor) and (t.offset or t.basis or t.series) for t in tokens)
            or any(factor.node != Name(factor.label) for factor in names)
        ):
            raise FormulaError(
                "A group term has effects, one '|' and plain column names, as in (1 | g), "
                "(1 + x | g), (1 | a:b) or (1 | a/b)."
            )
        effects = self.expand(left)
        if not (effects.intercept or effects.terms):
            raise FormulaError("A group term has no effects. Write (1 | g) or (0 + x | g).")
        return [
            GroupTerm(tuple(factor.label for factor in term), effects, tokens[bars[0]] == "||")
            for term in self.expand(right).terms
        ]


def _alone(whole: FormulaTerms, factors: list[Factor]) -> tuple[Factor, ...] | None:
    """These factors once each, or None unless each is a term by itself and in no other."""
    keys = {factor.key for factor in factors}
    terms = [term for term in whole.terms if any(factor.key in keys for factor in term)]
    alone = len(terms) == len(keys) and all(len(term) == 1 for term in terms)
    return tuple(term[0] for term in terms) if alone else None


def _refuse_repeats(groups: list[GroupTerm]) -> None:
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
