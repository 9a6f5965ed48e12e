"""The allow-list. A formula's expressions become small trees of data, and never run as Python."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from bayeslin import limits
from bayeslin.data.basis import BASES
from bayeslin.data.formulas.bases import BasisCall
from bayeslin.data.formulas.expressions import (
    CONNECTIVES,
    CompoundResponse,
    Contrast,
    Factor,
    Match,
    Name,
    Node,
    Operation,
    SideBySide,
    Stateful,
    are_labels,
    column_factor,
    contrast_of,
    is_logical,
    quote,
    treatment,
)
from bayeslin.data.formulas.hints import HINTS, operator_hint, smooth_hint
from bayeslin.data.formulas.responses import RESPONSE_CALLS, ResponseCall
from bayeslin.data.formulas.transforms import STATEFUL
from bayeslin.errors import FormulaError, LimitError, suggestion

_UFUNCS = (
    *("log", "log2", "log10", "log1p", "exp", "exp2", "expm1", "sqrt", "cbrt", "square", "abs"),
    *("sign", "floor", "ceil", "sin", "cos", "tan", "tanh", "arcsin", "arctan", "arcsinh"),
    *("minimum", "maximum", "power"),
)
FUNCTIONS: dict[str, np.ufunc] = {name: getattr(np, name) for name in _UFUNCS} | {"round": np.rint}
_OPERATORS: dict[type, np.ufunc] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
    ast.Mod: np.mod,
    ast.FloorDiv: np.floor_divide,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
    ast.Eq: np.equal,
    ast.NotEq: np.not_equal,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
    **dict.fromkeys([ast.And, ast.BitAnd], np.logical_and),
    **dict.fromkeys([ast.Or, ast.BitOr], np.logical_or),
    **dict.fromkeys([ast.Not, ast.Invert], np.logical_not),
}
_CONSTANTS = {"np.pi": np.pi, "np.e": np.e}
_KEYWORDS = {"True", "False", "None", "and", "or", "not", "in"}
_CONTRASTS = {"Treatment": False, "contr.treatment": False, "Sum": True, "contr.sum": True}

STRING = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_WORD = re.compile(
    rf"{STRING}|`(?P<quoted>[^`]*)`|\.?\d[\w.]*|(?P<name>[^\W\d][\w.]*+)(?P<use>\s*(?:\(|=(?!=)))?"
)


def read_factor(source: str) -> Factor:
    """Check a call, or the inside of braces, against the allow-list."""
    return _Reader(source).factor()


class _Reader:
    def __init__(self, source: str) -> None:
        self.source = source
        self.names: dict[str, str] = {}

    def refuse(self, why: str) -> FormulaError:
        return FormulaError(f"{self.source[:80]!r} is not allowed in a formula: {why}")

    def factor(self) -> Factor:
        root = self.parse()
        label, called = ast.unparse(root), self.called(root)
        if isinstance(root, ast.Call) and called == "C" and root.args:
            contrast = self.call(contrast_of, root, self.contrast_argument)
            factor = Factor(label, self.node(root.args[0]), contrast)
        elif called == "offset":
            factor = Factor(label, self.node(*self.arguments(root, 1)), offset=True)
        elif isinstance(root, ast.Call) and called == "strata":
            if len(root.args) != 1 or root.keywords or not isinstance(root.args[0], ast.Name):
                raise self.refuse(
                    "strata() takes one column. For two, write strata(a) + strata(b)."
                )
            factor = Factor(label, self.node(root.args[0]), strata=True)
        elif isinstance(root, ast.Call) and called in BASES:
            factor = self.basis(root, called)
        elif isinstance(root, ast.Call) and called in RESPONSE_CALLS:
            factor = Factor(label, self.response(root, RESPONSE_CALLS[called]))
        else:
            node = self.node(root, outermost=True)
            bare = isinstance(root, ast.Name) and isinstance(node, Name)
            factor = column_factor(self.names[label]) if bare else Factor(label, node)
        if not factor.columns:
            raise self.refuse("it uses no column.")
        return factor

    def basis(self, call: ast.Call, name: str) -> Factor:
        hint = smooth_hint(call) if name == "s" else ""
        most = BASES[name].most_columns
        if not 1 <= len(call.args) <= most or any(isinstance(a, ast.Constant) for a in call.args):
            count = "one column" if most == 1 else "one or two columns"
            raise self.refuse(f"{name}() takes {count}, and then options by name.{hint}")
        label, operands = ast.unparse(call), tuple(map(self.argument, call.args))
        if len({each.key for each in operands}) < len(operands):
            raise self.refuse("it names the same column twice.")
        named = {str(keyword.arg): keyword.value for keyword in call.keywords}
        by = self.argument(named.pop("by"), labels=True) if "by" in named else None
        try:
            transform = BasisCall(name, {key: self.literal(node) for key, node in named.items()})
            terms = transform.basis.fixed_terms(len(operands), transform.options)
        except FormulaError:
            raise
        except ValueError as error:
            raise self.refuse(f"{error}.{hint}") from None
        keys = {slot: f"({each.key})" for slot, each in zip("xz", operands, strict=False)}
        unpenalised = tuple(
            tuple(read_factor(part.format(**keys)) for part in term.split(":")) for term in terms
        )
        nodes = tuple(each.node for each in operands)
        node = Stateful(label, transform, SideBySide(nodes) if len(nodes) > 1 else nodes[0])
        return Factor(label, node, by=by, operands=operands, unpenalised=unpenalised)

    def response(self, call: ast.Call, forms: list[ResponseCall]) -> CompoundResponse:
        orders = {kind: kind.written or kind.arguments for kind in forms}
        for kind, order in orders.items():
            given = dict(zip(order, call.args, strict=False))
            given |= {str(keyword.arg): keyword.value for keyword in call.keywords}
            if len(call.args) + len(call.keywords) == len(order) and given.keys() == set(order):
                arguments = (self.argument(given[name]) for name in kind.arguments)
                return CompoundResponse(kind, tuple(arguments))
        ways = " or ".join(f"{kind.name}({', '.join(order)})" for kind, order in orders.items())
        raise self.refuse(f"write {ways}.{forms[0].other_uses}")

    def argument(self, node: ast.expr, labels: bool = False) -> Factor:
        """An argument that is one column, which may be wrapped in C() if it can hold `labels`."""
        if not (labels and self.called(node) == "C"):
            self.node(node)  # refuses the calls that cannot be nested
        return read_factor(ast.unparse(node))

    def parse(self) -> ast.expr:
        # Columns stand in as _0, _1...: they may be keywords, or hold dots and spaces.
        spelt: list[str] = []

        def placeholder(word: re.Match[str]) -> str:
            name = word["name"] if word["quoted"] is None else word["quoted"]
            # Before parsing, since names such as as.factor are not Python.
            if name in HINTS and name not in BASES and "(" in (word["use"] or ""):
                raise self.refuse(f"{name!r} is not a known transform. {HINTS[name]}")
            if name is None or word["use"] or word["name"] in _KEYWORDS:
                return word[0]
            if word["name"] and ".__" in name:
                raise self.refuse("attributes cannot be read.")
            spelt.append(name)
            return f" _{len(spelt) - 1} "

        try:
            root = ast.parse(f"({_WORD.sub(placeholder, self.source)})", mode="eval").body
        except (SyntaxError, UnicodeError, RecursionError, MemoryError):
            hint = operator_hint(self.source) or "Back-quote unusual names."
            raise self.refuse(f"it is not a valid expression. {hint}") from None
        placeholders = {f"_{position}": name for position, name in enumerate(spelt)}
        layer: list[ast.AST] = [root]
        for _ in range(limits.FORMULA_DEPTH):
            for node in layer:
                if isinstance(node, ast.Name) and node.id in placeholders:
                    name = placeholders[node.id]
                    node.id = quote(name)
                    self.names[node.id] = name
                elif isinstance(node, ast.Constant) and _is_huge(node.value):
                    raise self.refuse("a number in it is too large.")
            if not (layer := [child for node in layer for child in ast.iter_child_nodes(node)]):
                return root
        raise LimitError(
            f"{self.source[:80]!r} nests more than {limits.FORMULA_DEPTH} operations. "
            "Compute it as a column of the data."
        )

    def called(self, node: ast.expr) -> str | None:
        return ast.unparse(node.func) if isinstance(node, ast.Call) else None

    def arguments(self, call: Any, count: int) -> list[ast.expr]:
        if len(call.args) != count or call.keywords:
            raise self.refuse(f"{self.called(call)}() takes {count} unnamed argument(s).")
        return list(call.args)

    def node(self, node: ast.expr, *, outermost: bool = False) -> Node:
        match node:
            case ast.Constant(value=int() | float() as number):
                return float(number)
            case ast.Name(id=name) if name in self.names:
                return _CONSTANTS.get(name) or Name(self.names[name])
            case ast.BinOp(op=ast.BitXor()):
                raise self.refuse("write powers with **, as in I(x**2).")
            case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
                return self.operation(op, self.node(left), self.node(right))
            case ast.UnaryOp(op, operand):
                return self.operation(op, self.node(operand))
            case ast.BoolOp(op, values):
                return self.operation(op, *map(self.node, values))
            case ast.Compare(left, ops, rights):
                parts = list(map(self.comparison, [left, *rights], ops, rights))
                return parts[0] if len(parts) == 1 else Operation(np.logical_and, tuple(parts))
            case ast.Call():
                return self.function(node, outermost)
        raise self.refuse("use only columns, numbers, arithmetic, comparisons and transforms.")

    def operation(self, op: ast.AST, *operands: Node) -> Operation:
        function = _OPERATORS[type(op)]
        if function in CONNECTIVES and not all(
            isinstance(operand, Name) or is_logical(operand) for operand in operands
        ):
            raise self.refuse("put each comparison in brackets, as in (a > 1) & (b < 2).")
        return Operation(function, operands)

    def comparison(self, left: ast.expr, op: ast.cmpop, right: ast.expr) -> Node:
        if _is_text(left):
            left, right = right, left
        among = isinstance(op, ast.In | ast.NotIn)
        if among or (_is_text(right) and isinstance(op, ast.Eq | ast.NotEq)):
            column, labels = self.node(left), self.literal(right)
            labels = labels if among else [labels]
            if not isinstance(column, Name) or not are_labels(labels):
                raise self.refuse("match a column, as in g == 'a' or g in ['a', 'b'].")
            match = Match(column.column, tuple(labels))
            negated = isinstance(op, ast.NotIn | ast.NotEq)
            return Operation(np.logical_not, (match,)) if negated else match
        for side in (left, right):
            if isinstance(side, ast.BinOp) and isinstance(side.op, ast.BitAnd | ast.BitOr):
                raise self.refuse("put each comparison in brackets, as in (a > 1) & (b < 2).")
        return self.operation(op, self.node(left), self.node(right))

    def function(self, call: ast.Call, outermost: bool) -> Node:
        name = ast.unparse(call.func)
        if function := FUNCTIONS.get(name.removeprefix("np.")):
            return Operation(function, tuple(map(self.node, self.arguments(call, function.nin))))
        if name == "I":
            return self.node(*self.arguments(call, 1))
        if name == "Q":
            if not isinstance(column := self.literal(*self.arguments(call, 1)), str):
                raise self.refuse("Q() takes a column's name in quotes.")
            return Name(column)
        if name in STATEFUL and call.args:
            transform = self.call(STATEFUL[name], call, self.literal)
            if outermost or not transform.wide:
                return Stateful(ast.unparse(call), transform, self.node(call.args[0]))
        known = [*FUNCTIONS, *STATEFUL, *BASES, *RESPONSE_CALLS, "C", "I", "Q", "offset", "strata"]
        if name in known:
            raise self.refuse(f"{name}() takes a column first, and cannot be inside another call.")
        raise self.refuse(f"{name[:40]!r} is not a known transform.{suggestion(name, known)}")

    def call(self, build: Callable, call: ast.Call, read: Callable, skip: int = 1) -> Any:
        """Build an object from a call's options."""
        options = [read(argument) for argument in call.args[skip:]]
        named = {str(keyword.arg): read(keyword.value) for keyword in call.keywords}
        try:
            return build(*options, **named)
        except ValueError as error:
            raise self.refuse(f"{error}.") from None
        except TypeError:
            raise self.refuse(f"{self.called(call)}() does not take these arguments.") from None

    def literal(self, node: ast.expr) -> Any:
        try:
            return ast.literal_eval(node)
        except (ValueError, TypeError):
            raise self.refuse(
                "options must be plain numbers, quoted text, True, False or lists, as in [1, 2]."
            ) from None

    def contrast_argument(self, node: ast.expr) -> Any:
        name = self.called(node) or ast.unparse(node)
        if name not in _CONTRASTS:
            if isinstance(node, ast.Call | ast.Name):
                raise self.refuse("the contrasts are Treatment, Treatment('level') and Sum.")
            return self.literal(node)
        build = (lambda: Contrast(sum_to_zero=True)) if _CONTRASTS[name] else treatment
        return self.call(build, node, self.literal, 0) if isinstance(node, ast.Call) else build()


def _is_text(node: ast.expr) -> bool:
    return isinstance(node, ast.Constant) and isinstance(node.value, str)


def _is_huge(value: object) -> bool:
    return isinstance(value, int | float) and value > 1e300
