from html.parser import HTMLParser

import pytest
import statsmodels.formula.api as smf
from markdown_it import MarkdownIt

import bayeslin as bl
from tests.models import CASES

LINEAR, LOGISTIC = CASES["linear"], CASES["logistic"]
ODD = r"<b>a|b</b> *c* _d_ [e](f) `g` $h$ &amp; 5% \i{j} ~k~ #l^"


class Cells(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts = set(), []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, text):
        self.texts.append(text)


def test_each_number_is_in_its_own_row_and_column():
    rows, formulas = LINEAR.data(), ["y ~ u + v", "y ~ tree + v", "y ~ u + v | site"]
    fits = [LINEAR.make(each, method="map").fit(rows) for each in formulas]
    cells = bl.table(fits, spread="sd", stars=True, digits=3).to_frame()
    labels = [
        "Intercept",
        "u",
        "tree: ash",
        "tree: elm vs ash",
        "tree: oak vs ash",
        "v",
        "Residual SD",
    ]
    assert [label for label in cells.index if label][:7] == labels
    for column, formula in zip(cells, formulas, strict=True):
        peer, at = smf.ols(formula.replace("|", "+"), rows).fit(), cells.index.tolist().index("v")
        assert cells[column].iloc[at] == f"{peer.params['v']:.3f}***"
        assert cells[column].iloc[at + 1] == f"({peer.bse['v']:.3f})"
        assert cells.loc["R²", column] == f"{peer.rsquared:.3f}"
        assert cells.loc["AIC", column] == f"{peer.aic + 2:.1f}"  # statsmodels leaves sigma out
    assert cells.loc["tree: ash"].tolist() == ["", "reference", ""]
    assert cells.loc["Absorbed (site)"].tolist() == ["", "", "12"]


def test_ratios_can_be_asked_of_some_fits():
    line, odds = LINEAR.make().fit(LINEAR.data()), LOGISTIC.make(method="map").fit(LOGISTIC.data())
    cells = bl.table([line, odds], exponentiate=[False, True]).to_frame()
    own = line.table().loc["u", "Estimate"], odds.table(exponentiate=True).loc["u", "Odds ratio"]
    assert tuple(cells.loc["u"]) == own
    assert cells.loc["AIC", "(1)"] == ""
    with pytest.raises(bl.OptionError, match="one for each fit"):
        bl.table([line, odds], exponentiate=[True])


def test_users_text_stays_text():
    rows = LINEAR.data().replace({"elm": ODD, "oak": "oak\n\x1b[2J"})
    table = bl.table({ODD: LINEAR.make(method="map").fit(rows)})
    markdown = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    for html in table.to_html(), markdown.render(table.to_markdown()):
        page = Cells(html)
        assert page.tags <= {"table", "thead", "tbody", "tfoot", "tr", "th", "td", "p"}
        assert {ODD, f"tree: {ODD}", rf"tree: oak\n\x1b[2J vs {ODD}"} <= set(page.texts)
    assert "\x1b" not in table.to_text() + table.to_latex()
    assert table.to_latex().splitlines()[2] == (
        r" & $<$b$>$a$|$b$<$/b$>$ {*}c{*} \_d\_ {[}e{]}(f) \textasciigrave{}g\textasciigrave{} "
        r"\$h\$ \&amp; 5\% \textbackslash{}i\{j\} \textasciitilde{}k\textasciitilde{} "
        r"\#l\textasciicircum{} \\"
    )
