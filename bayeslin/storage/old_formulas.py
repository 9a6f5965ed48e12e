"""Respell a formula saved in format 1 or 2, so that it means today what it meant then.

Then, `b %in% a` was `a / b`, and a `- 1` or a 0 in brackets took nothing from the terms outside.
"""

from collections.abc import Iterable
from itertools import pairwise

from bayeslin.data.formulas.algebra import Expander, drops_intercept
from bayeslin.data.formulas.parsing import is_syntax, split_words

_BARS = ("|", "||")
_ENDS = ("+", "-", "~", ";", *_BARS)  # of a product


def respelt(formula: str) -> str:
    words = [word for _, word in split_words(formula)]
    changed = list(words)
    while "%in%" in changed:
        at = changed.index("%in%")
        start = _reach(changed, at, -1, _ENDS) + 1
        end = _reach(changed, at, 1, (*_ENDS, "*", "/", "%in%"))
        inner, outer = changed[start:at], changed[at + 1 : end]
        changed[start:end] = ["(", *outer, "/", "(", *inner, ")", ")"]
    for at in reversed(range(len(changed))):
        if changed[at] == "~":
            _keep_intercept(changed, at + 1, _reach(changed, at, 1, [";"]))
        elif changed[at] in _BARS:
            _keep_intercept(changed, _reach(changed, at, -1, []) + 1, at)
    if changed == words:
        return formula
    pairs = pairwise(["(", *changed])
    return "".join(word if last == "(" or word == ")" else f" {word}" for last, word in pairs)


def _reach(words: list[str], at: int, step: int, stops: Iterable[str]) -> int:
    """The nearest of `stops` outside brackets, or else the enclosing bracket or the end."""
    depth, at = 0, at + step
    while 0 <= at < len(words):
        depth += step * ((words[at] == "(") - (words[at] == ")"))
        if depth < 0 or (not depth and words[at] in stops):
            break
        at += step
    return at


def _keep_intercept(words: list[str], start: int, end: int) -> None:
    terms = [word if is_syntax(word) else f"f{at}" for at, word in enumerate(words[start:end])]
    for at in reversed(range(len(terms))):  # A group term has an intercept of its own.
        if terms[at] in _BARS:
            first, last = _reach(terms, at, -1, []), _reach(terms, at, 1, [])
            terms[first : last + 1] = ["f0"] + [""] * (last - first)
    terms = [word for word in terms if word]
    # The expander still applies the old rule, and "." stands for any two columns.
    if drops_intercept(terms) and Expander().expand(" ".join(terms), [end, end + 1])[0]:
        words[end:end] = ["+", "1"]
