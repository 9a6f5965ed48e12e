"""An expression in the summary's labels. It is read as a tree of data, and never run as Python."""

from __future__ import annotations

import ast
import re
from collections.abc import Sequence
from functools import reduce
from itertools import pairwise

import numpy as np
import pandas as pd
from scipy.special import stdtr

from bayeslin import limits
from bayeslin.analysis.derived import (
    Linearised,
    Sampled,
    conditional_draws,
    linearise,
    with_absorbed_error,
)
from bayeslin.analysis.summary import COLUMNS, at_boundary, effect_labels, tabulate_effects
from bayeslin.errors import OptionError, Unsupported, listing, suggestion
from bayeslin.fit import Fit
from bayeslin.posterior import Params

_ARITHMETIC = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
}
_SIGNS = {ast.Gt: 1, ast.GtE: 1, ast.Lt: -1, ast.LtE: -1}
_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_CONDITIONAL_DRAWS = 2000


def hypothesis(fit: Fit, text: str, prob: float) -> pd.Series:
    model = fit.model
    if not model.probabilistic:
        raise Unsupported(f"{model.title} gives no probabilities")
    labels = [*model.labels, *effect_labels(model)]
    expression = _Expression(text, labels)
    used = np.array(expression.used)
    of_groups = bool((used >= len(model.labels)).any())

    def parameters(params: Params) -> np.ndarray:
        table = model.tabulate(params)
        return (np.hstack([table, tabulate_effects(model, params)]) if of_groups else table)[
            :, used
        ]

    def quantities(params: Params) -> np.ndarray:
        return expression.quantities(parameters(params))

    found: Sampled | Linearised
    if not fit.posterior.is_point:
        found = Sampled(quantities(fit.params))
    else:
        edge = [labels[at] for at in np.intersect1d(used, np.flatnonzero(at_boundary(fit)))]
        if edge:
            raise Unsupported(
                f"the estimate of {listing(edge)} is at the boundary of its range, where the delta "
                "method fails; use method='sample'"
            )
        found = linearise(fit, quantities, of_groups)
        if of_groups and model.encoding.absorbed:
            found = with_absorbed_error(found, quantities, _CONDITIONAL_DRAWS)
        elif of_groups and found.deviations is not None:
            found = found.widened(quantities(conditional_draws(fit, _CONDITIONAL_DRAWS)))
    result = found.describe(prob).iloc[0] if expression.subject else pd.Series(np.nan, COLUMNS)
    if expression.is_claim:
        result["probability"] = _probability(expression, found)
    return result.rename(text)


def _probability(expression: _Expression, found: Sampled | Linearised) -> float:
    if isinstance(found, Linearised):
        if found.deviations is None:
            return np.nan
        if len(expression.margins) == 1:
            with np.errstate(divide="ignore", invalid="ignore"):
                return float(stdtr(found.dof, found.estimate / found.sd)[-1])
    return float(expression.holds(found.draws()).mean())


class _Expression:
    """A number, or a claim: inequalities joined by `and` and `or`."""

    def __init__(self, text: str, labels: Sequence[str]) -> None:
        if not isinstance(text, str) or len(text) > limits.FORMULA_CHARACTERS:
            raise OptionError(
                f"A hypothesis is a short text such as 'a - b > 0', not {text!r:.80}."
            )
        self.text, self.labels = text, labels
        self.used: list[int] = []  # the labels' positions; the k-th stands in the tree as _k
        self.root = self._parse()
        if not self.used:
            raise self._refusal(f"it names no parameter. Use some of {listing(labels)}.")
        self.is_claim = isinstance(self.root, ast.Compare | ast.BoolOp)
        # For each inequality, the side that should be larger less the other.
        self.margins: dict[tuple[ast.expr, int], ast.expr] = {}
        if self.is_claim:
            self._gather(self.root)
        self.subject = self._subject()

    def _refusal(self, why: str) -> OptionError:
        return OptionError(f"The hypothesis {self.text[:80]!r} cannot be used: {why}")

    def _parse(self) -> ast.expr:
        position = {label: at for at, label in enumerate(self.labels) if label in self.text}
        # Longest first, so that log(x) or a:b is a label wherever the fit has one so named.
        bare = [each for each in position if each and not re.fullmatch(_NUMBER, each)]
        known = "|".join(map(re.escape, sorted(bare, key=len, reverse=True))) or "(?!)"
        words = rf"`(?P<quoted>{known})`|(?<![\w.])(?P<label>{known})(?![\w.(\[:|])|{_NUMBER}"
        words += r"|`(?P<other>[^`]*)`|(?P<name>[^\W\d][\w.:]*+(?:\[[^\]]*\])?+)(?!\s*\()|[\w.]+"

        def placeholder(word: re.Match[str]) -> str:
            name = word[0] if word[0] in position and word["quoted"] else word[word.lastgroup or 0]
            if word.lastgroup is None or word["name"] in ("and", "or"):
                return word[0]
            if name not in position:
                raise self._refusal(
                    f"{name[:40]!r} is not in the summary.{suggestion(name[:80], self.labels)} "
                    f"Use some of {listing(self.labels)}."
                )
            self.used.append(position[name])
            return f" _{len(self.used) - 1} "

        source = re.sub(words, placeholder, self.text).replace("^", "**")
        if re.search(r"(?<![<>])=", source):
            raise self._refusal(
                "an equality has probability zero. Ask for the difference, as in 'a - b', or for "
                "a range, as in '-0.1 < a - b < 0.1'."
            )
        try:  # the brackets also keep a # from hiding the rest as a comment
            root = ast.parse(f"({' '.join(source.split())})", mode="eval").body
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            raise self._refusal(
                "it is not a valid expression. Back-quote unusual labels."
            ) from None
        layer: list[ast.AST] = [root]
        for _ in range(limits.FORMULA_DEPTH):
            if not (layer := [child for node in layer for child in ast.iter_child_nodes(node)]):
                return root
        raise self._refusal(f"it nests more than {limits.FORMULA_DEPTH} operations.")

    def _gather(self, claim: ast.expr) -> None:
        match claim:
            case ast.BoolOp(values=claims):
                for each in claims:
                    self._gather(each)
            case ast.Compare(left, ops, rights) if all(type(op) in _SIGNS for op in ops):
                for at, (op, sides) in enumerate(zip(ops, pairwise([left, *rights]), strict=True)):
                    larger, smaller = sides[:: _SIGNS[type(op)]]
                    self.margins[claim, at] = ast.BinOp(larger, ast.Sub(), smaller)
            case _:
                raise self._refusal("`and` and `or` join inequalities, as in 'a > 0 and b > 0'.")

    def _subject(self) -> ast.expr | None:
        """The number to estimate: the left side less the right, or the middle of a range."""
        match self.root:
            case ast.Compare(left, [_], [right]):
                return ast.BinOp(left, ast.Sub(), right)
            case ast.Compare(_, [_, _], [middle, _]):
                return middle
        return None if self.is_claim else self.root

    def quantities(self, parameters: np.ndarray) -> np.ndarray:
        """(draws, used) -> (draws, quantities): the subject if there is one, then the margins."""
        nodes = [*filter(None, [self.subject]), *self.margins.values()]
        with np.errstate(all="ignore"):
            values = [self._number(node, parameters) for node in nodes]
        found = np.column_stack([np.broadcast_to(each, len(parameters)) for each in values])
        if not np.isfinite(found).all():
            raise self._refusal(
                "it is undefined or infinite for values that the parameters can take, as the log "
                "of a negative number is."
            )
        return found

    def holds(self, quantities: np.ndarray) -> np.ndarray:
        """(draws,): whether the claim is true."""
        met = dict(zip(self.margins, quantities.T[-len(self.margins) :] > 0, strict=True))

        def truth(claim: ast.expr) -> np.ndarray:
            if isinstance(claim, ast.BoolOp):
                join = np.logical_and if isinstance(claim.op, ast.And) else np.logical_or
                return reduce(join, map(truth, claim.values))
            return np.all([each for (owner, _), each in met.items() if owner is claim], axis=0)

        return truth(self.root)

    def _number(self, node: ast.expr, parameters: np.ndarray) -> np.ndarray:
        from bayeslin.data.formulas.allowed import FUNCTIONS

        operands: list[ast.expr]
        match node:
            case ast.Constant(value=int() | float() as number) if abs(number) < 1e300:
                return np.array(float(number))
            case ast.Name(id=name) if re.fullmatch(r"_\d+", name):
                return parameters[:, int(name[1:])]
            case ast.BinOp(left, op, right) if type(op) in _ARITHMETIC:
                function, operands = _ARITHMETIC[type(op)], [left, right]
            case ast.UnaryOp(op, operand) if type(op) in _ARITHMETIC:
                function, operands = _ARITHMETIC[type(op)], [operand]
            case ast.Call(ast.Name(id=name), operands, []) if (
                name in FUNCTIONS and len(operands) == FUNCTIONS[name].nin
            ):
                function = FUNCTIONS[name]
            case _:
                raise self._refusal(
                    "use only labels, numbers, + - * / **, functions such as exp and log, and "
                    "inequalities joined by `and` or `or`."
                )
        return function(*(self._number(operand, parameters) for operand in operands))
