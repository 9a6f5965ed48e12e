"""A formula's variables, terms and columns in a reader's words."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import TYPE_CHECKING

from bayeslin.data.encoding import Encoding
from bayeslin.data.formulas.expressions import Factor, Name, Stateful
from bayeslin.data.formulas.transforms import Poly, Scaling
from bayeslin.data.schema import BlockSchema

if TYPE_CHECKING:
    from bayeslin.data.formulas.matrix import Part
    from bayeslin.data.formulas.structure import FormulaTerms

# Quoted text, or a name that is neither a function's nor an option's.
_TOKEN = re.compile(r"""'[^']*'|"[^"]*"|`[^`]+`|[\w.]++(?!\s*(?:\(|=[^=]))""")


@dataclass(frozen=True)
class Column:
    """One column of a design."""

    text: str  # as "race: black vs white"
    summand: str  # in an equation, as "[race = black]"
    term: str
    term_names: tuple[str, ...] = ()  # by which a user may ask for its term
    levels: int = 0  # of its term's largest factor
    reference: str = ""  # the level that it is set against, if its term is one such factor


class Wording:
    def __init__(self, encoding: Encoding) -> None:
        self.encoding, given = encoding, encoding.learnt.labels
        uses = Counter(given.get(name, name) for name in {*encoding.variables, *given})
        self._variables = {
            name: text if uses[text] == 1 else f"{text} ({name})" for name, text in given.items()
        }

    def variable(self, name: str) -> str:
        return self._variables.get(name, name)

    def crossed(self, names: Iterable[str]) -> str:
        return " × ".join(map(self.variable, names))

    @property
    def response(self) -> str:
        if self.encoding.formula is None:
            return self.variable(self.encoding.response)
        return self.factor(self.encoding.parsed.response)

    @property
    def outcome(self) -> str:
        """What a row's value is: the time of Surv(), the successes of cbind(), or the response."""
        response = self.encoding.parsed.response if self.encoding.formula else None
        if response and response.call and not response.call.allows_gaps:
            return self.factor(response.arguments[0])
        return self.response

    def factor(self, factor: Factor) -> str:
        match factor.node:
            case Name(column):
                return self.variable(column)
            case Stateful(_, Scaling(center=True, scale=bool(scaled)), Name(column)):
                return f"{self.variable(column)} ({'standardised' if scaled else 'centred'})"
            case Stateful(_, how, Name(column)) if how.wide and not factor.basis:
                kind = "polynomial" if isinstance(how, Poly) else "spline"
                return f"{self.variable(column)} ({kind})"
        text = factor.label
        if wrapped := re.fullmatch(r"I\((.*)\)|C\(([^,]*)\)|offset\((.*)\)", text):
            text = next(filter(None, wrapped.groups()))
        text = re.sub(r" ?\*\* ?([23])(?![\d.])", lambda power: "²³"[int(power[1]) - 2], text)
        names = {name: self.variable(name) for name in factor.columns}
        text = _TOKEN.sub(lambda token: names.get(token[0].strip("`"), token[0]), text)
        return re.sub(r"\bnp\.(?=\w+\()", "", text)

    def column(self, name: str) -> Column:
        """A model back-quotes a column that has a parameter's name."""
        found = self._columns.get(name) or self._columns.get(name.strip("`"))
        text = self.variable(name)
        return found or Column(text, text, text)

    def is_column(self, name: str) -> bool:
        return name in self._columns or name in self.encoding.variables

    def term(self, label: str) -> str:
        return self.terms.get(label) or self.variable(label)

    def block(self, schema: BlockSchema | Factor) -> str:
        """A grouping factor, a series' times, or a basis."""
        return self._blocks.get(schema.label, schema.label)

    @cached_property
    def _blocks(self) -> dict[str, str]:
        parsed, levels = self.encoding.parsed, self.encoding.learnt.levels
        groups = parsed.groups + parsed.absorbed
        found = {":".join(each.columns): self.crossed(each.columns) for each in groups}
        for each in parsed.series:
            within = f" within {self.crossed(each.group.columns)}" if each.group else ""
            found[each.label] = self.variable(each.time) + within
        for basis in (basis for side in parsed.sides for basis in side.bases):
            assert basis.basis is not None
            if basis.basis.name != "s":
                found[basis.label] = self.factor(basis)
                continue
            text = f"smooth of {' and '.join(map(self.factor, basis.operands))}"
            found[basis.label] = text + (f" by {self.factor(basis.by)}" if basis.by else "")
            for level in levels.get(basis.by.key, ()) if basis.by else ():
                found[f"{basis.label}[{level}]"] = f"{found[basis.label]}: {level}"
        return found

    @property
    def _formulas(self) -> list[FormulaTerms]:
        if self.encoding.formula is None:
            return []
        parsed = self.encoding.parsed
        return [*(side.fixed for side in parsed.sides), *(each.effects for each in parsed.groups)]

    @cached_property
    def terms(self) -> dict[str, str]:
        return {
            ":".join(each.label for each in term): _product([*map(self.factor, term)], term)
            for formula in self._formulas
            for term in formula.terms
        }

    @cached_property
    def _columns(self) -> dict[str, Column]:
        return dict(pair for each in self._formulas for pair in self._columns_of(each))

    def _columns_of(self, terms: FormulaTerms) -> Iterator[tuple[str, Column]]:
        from bayeslin.data.formulas.matrix import ModelMatrix  # formulaic is slow to import

        matrix = ModelMatrix(terms, self.encoding.learnt.levels, self.encoding.recipe.coded)
        for label, parts, span in matrix.runs:
            factors, term = [part.factor for part in parts], self.term(label)
            levels = max(len(part.levels or ()) * bool(part.dummies) for part in parts)
            names = label, term, ":".join(name for each in factors for name in each.columns)
            crossed = product(*(self._pieces(part) for part in parts[::-1]))
            for name, pieces in zip(matrix.columns[span], crossed, strict=True):
                texts, summands, references = zip(*pieces[::-1], strict=True)
                reference = references[0] * (len(parts) == 1)
                text, summand = _product(texts, factors), _product(summands, factors)
                yield name, Column(text, summand, term, names, levels, reference)

    def _pieces(self, part: Part) -> list[tuple[str, str, str]]:
        """For each of a factor's own columns: its text, its summand and its reference."""
        name, count = self.factor(part.factor), len(part.names)
        if part.levels is None or part.dummies is None:
            if not part.factor.expansion:
                return [(name, name, "")]
            stem = name[:-1] if name.endswith((" (spline)", " (polynomial)")) else f"{name} (term"
            return [(text := f"{stem} {at} of {count})", text, "") for at in range(1, count + 1)]
        levels = [*map(level_text, part.levels)]
        own = [levels[at] for at in part.dummies]
        mark = {level: f"[{name}\xa0=\xa0{level}]" for level in levels}
        marks = [mark[level] for level in own]
        against = reference = ""
        if part.negative is not None:
            against = " vs the mean"
            marks = [f"({each} − {mark[levels[part.negative]]})" for each in marks]
        elif count < len(part.levels):
            (at,) = set(range(len(part.levels))).difference(part.dummies)
            against, reference = f" vs {levels[at]}", f"{name}: {levels[at]}"
        pairs = zip(own, marks, strict=True)
        return [(f"{name}: {level}{against}", each, reference) for level, each in pairs]


def level_text(level: object) -> str:
    """A gap in a column of whole codes makes them floats, which a reader need not see."""
    return str(level).removesuffix(".0") if isinstance(level, float) else str(level)


def _product(texts: Iterable[str], factors: Iterable[Factor]) -> str:
    """A level's contrast and an expression get brackets beside another factor."""
    pairs = list(zip(texts, factors, strict=True))
    return " × ".join(
        f"({text})" if pairs[1:] and (": " in text or factor.label.startswith("I(")) else text
        for text, factor in pairs
    )
