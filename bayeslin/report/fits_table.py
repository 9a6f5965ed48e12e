"""Several fits side by side, written as text, Markdown, HTML or LaTeX."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable, Sequence

import pandas as pd

from bayeslin.report.text import escaped, printable, wrapped

# Every dialect reads a numeric entity, and not all take a backslash before each of these.
_MARKDOWN = re.compile(r"[\\`*_\[\]]|([<>&|~$^@{}]|:(?=\w+:|//)|(?<=www)\.)")
_LATEX = str.maketrans(
    {each: "\\" + each for each in "&%$#_{}"}
    | {each: f"{{{each}}}" for each in "[]*"}  # which would be read as options of the \\ before
    | {each: f"${each}$" for each in "<>|"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"`": r"\textasciigrave{}", '"': r"\texttt{\char34}", "×": r"$\times$", "²": "$^2$"}
    | {"³": "$^3$"}
)


class FitsTable:
    """What `bl.table` returns. It prints as text, and a notebook shows it as HTML.

    Examples
    --------
    >>> print(bl.table([line]).to_text().splitlines()[2].split())
    ['Intercept', '1.40']
    """

    def __init__(self, parts: Sequence[pd.DataFrame], notes: Sequence[str]) -> None:
        self._parts, self._notes = parts, notes

    def to_frame(self) -> pd.DataFrame:
        """The cells as text, with nothing escaped and without the notes.

        Examples
        --------
        >>> bl.table({"line": line}).to_frame().loc["x", "line"]
        '0.80'
        """
        return pd.concat(self._parts)

    def _cells(self, escape: Callable[[str], str]) -> tuple[list[str], list[list[list[str]]]]:
        """The heading, and each part's lines."""
        lines = (part.itertuples(name=None) for part in self._parts)
        parts = [[[escape(cell) for cell in line] for line in part] for part in lines]
        return ["", *map(escape, self._parts[0].columns)], parts

    def to_text(self) -> str:
        """For a terminal.

        Examples
        --------
        >>> bl.table([line]).to_text().splitlines()[-1]
        'Beneath each estimate is its 95% confidence interval.'
        """
        head, parts = self._cells(printable)
        columns = zip(head, *(line for part in parts for line in part), strict=True)
        widths = [max(map(_width, column)) for column in columns]

        def padded(line: list[str]) -> str:
            gaps = [" " * (width - _width(cell)) for cell, width in zip(line, widths, strict=True)]
            rest = (gap + cell for gap, cell in zip(gaps[1:], line[1:], strict=True))
            return "  ".join([line[0] + gaps[0], *rest]).rstrip()

        rule = "-" * (sum(widths) + 2 * len(widths) - 2)
        body = (text for part in [[head], *parts] for text in [*map(padded, part), rule])
        return "\n".join([*body, wrapped(" ".join(self._notes))])

    def to_markdown(self) -> str:
        """A pipe table.

        Examples
        --------
        >>> bl.table([line]).to_markdown().splitlines()[2]
        '| Intercept | 1.40 |'
        """
        head, parts = self._cells(_markdown)
        lines = [head, [":--", *["--:"] * (len(head) - 1)], *(x for part in parts for x in part)]
        table = "\n".join(f"| {' | '.join(line)} |" for line in lines)
        return f"{table}\n\n{_markdown(' '.join(self._notes))}"

    def to_html(self) -> str:
        """A `table` element, which a word processor opens too.

        Examples
        --------
        >>> "<td>0.80</td>" in bl.table([line]).to_html()
        True
        """
        head, parts = self._cells(escaped)

        def row(label: str, *cells: str) -> str:
            first = f'<th scope="row" style="text-align: left">{label}</th>'
            return f"<tr>{first}{''.join(f'<td>{cell}</td>' for cell in cells)}</tr>"

        names = "".join(f'<th scope="col">{name}</th>' for name in head[1:])
        # The classes keep MathJax from reading what lies between two $ in users' names as TeX.
        style = "border-collapse: collapse; text-align: right"
        lines = [f'<table class="tex2jax_ignore mathjax_ignore" cellpadding="3" style="{style}">']
        lines.append(f"<thead><tr><td></td>{names}</tr></thead>")
        for part in parts:
            lines += ['<tbody style="border-top: 1px solid">', *(row(*x) for x in part), "</tbody>"]
        notes = escaped(" ".join(self._notes))
        foot = f'<td colspan="{len(head)}" style="text-align: left">{notes}</td>'
        return "\n".join([*lines, f"<tfoot><tr>{foot}</tr></tfoot>", "</table>"])

    def to_latex(self) -> str:
        r"""A `tabular` and a paragraph of notes, which need no package.

        Examples
        --------
        >>> print(bl.table([line]).to_latex().splitlines()[4])
        Intercept & 1.40 \\
        """
        head, parts = self._cells(_latex)
        lines = [rf"\begin{{tabular}}{{l{'r' * (len(head) - 1)}}}", r"\hline"]
        for part in [[head], *parts]:
            lines += [*(" & ".join(line) + r" \\" for line in part), r"\hline"]
        notes = rf"{{\footnotesize {_latex(' '.join(self._notes))}\par}}"
        return "\n".join([*lines, r"\end{tabular}", "", notes])

    def __repr__(self) -> str:
        return self.to_text()

    def _repr_html_(self) -> str:
        return self.to_html()


def _width(text: str) -> int:
    wide = sum(unicodedata.east_asian_width(each) in "WF" for each in text)
    return len(text) + wide - sum(map(bool, map(unicodedata.combining, text)))


def _markdown(text: str) -> str:
    return _MARKDOWN.sub(lambda at: f"&#{ord(at[0])};" if at[1] else "\\" + at[0], printable(text))


def _latex(text: str) -> str:
    """A number gets a true minus sign, and two hyphens stay apart."""
    text = re.sub(r"(?<![^ (])-(?=\d)", "$-$", printable(text).translate(_LATEX))
    return re.sub("-(?=-)", "-{}", text)
