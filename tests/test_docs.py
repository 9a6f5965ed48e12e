"""The manual's examples run, and warn of nothing that their page does not expect."""

import re
from pathlib import Path

import pytest

from bayeslin.likelihoods.conditional.family import FAMILIES

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.stem)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "docs" / "images").mkdir(parents=True)
    families, names = set(FAMILIES), {}
    for block in blocks(page, "python"):
        exec(compile(block, page.name, "exec"), names)
    for added in set(FAMILIES) - families:
        del FAMILIES[added]


def test_the_readme_shows_its_examples_real_output(capsys):
    exec(blocks(PAGES[0], "python")[0], {})
    printed, shown = capsys.readouterr().out.split(), blocks(PAGES[0], "text")[0].split()
    for ours, theirs in zip(printed, shown, strict=True):
        if re.fullmatch(r"-?[\d.]+\d", ours):  # another machine's rounding may change a chain
            assert float(ours) == pytest.approx(float(theirs), rel=0.2, abs=0.01)
        else:
            assert ours == theirs
