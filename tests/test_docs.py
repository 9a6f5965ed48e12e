"""The manual's examples run, and warn of nothing that their page does not expect."""

import re
from pathlib import Path

import pytest

import bayeslin.terms  # noqa: F401  (registers the shipped bases)
from bayeslin.data.basis import BASES
from bayeslin.families import FAMILIES

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
EXAMPLES = ROOT / "docs" / "examples.md"  # which test_examples.py runs


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


def as_case(page):
    compiles = any("pm.sample(" in block for block in blocks(page, "python"))
    return pytest.param(page, id=page.stem, marks=[pytest.mark.slow] * compiles)


@pytest.mark.parametrize(
    "page", [as_case(page) for page in PAGES if blocks(page, "python") and page != EXAMPLES]
)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "docs" / "images").mkdir(parents=True)
    families, bases, names = set(FAMILIES), set(BASES), {}
    for block in blocks(page, "python"):
        exec(compile(block, page.name, "exec"), names)
    for added in set(FAMILIES) - families:
        del FAMILIES[added]
    for added in set(BASES) - bases:
        del BASES[added]


def test_the_readme_shows_its_examples_real_output(capsys):
    exec(blocks(PAGES[0], "python")[0], {})
    printed, shown = capsys.readouterr().out.split(), blocks(PAGES[0], "text")[0].split()
    for ours, theirs in zip(printed, shown, strict=True):
        if re.fullmatch(r"-?[\d.]+\d", ours):  # another machine's rounding may change a chain
            assert float(ours) == pytest.approx(float(theirs), rel=0.2, abs=0.01)
        else:
            assert ours == theirs
