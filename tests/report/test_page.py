import base64
import html
import os
import re
import shutil
import warnings

import matplotlib as mpl
import pandas as pd
import pytest
from matplotlib import pyplot

import bayeslin as bl
from bayeslin.analysis.diagnosis import Diagnosis
from bayeslin.analysis.labels import readable
from tests.analysis.support import events, logistic
from tests.models import CASES, each

LONG = "a_column_whose_name_goes_on_and_on_" * 4
NAMES = {"u": "<script>", "v": "年龄 $x$", "tree": LONG}


def verdict(path):
    page = path.read_text(encoding="utf-8")
    return html.unescape(re.search(r'<main>\s*<section id="verdict".*?</section>', page, re.S)[0])


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    data = CASES["logistic"].data().rename(columns=NAMES)
    data["y"] = data["y"].replace("yes", "z</dd><img src=x>")
    formula = "y ~ " + " + ".join(f"`{name}`" for name in NAMES.values())
    path = tmp_path_factory.mktemp("report") / "report.html"
    before = pyplot.get_fignums(), dict(mpl.rcParams)
    bl.LogisticRegression(formula, random_state=0).fit(data).report(path)
    assert (pyplot.get_fignums(), dict(mpl.rcParams)) == before
    return path


def test_a_sound_fit_leads_with_that(awkward):
    assert "The diagnosis found no problem" in verdict(awkward)
    assert 'class="ok"' in verdict(awkward)


def test_pictures_hold_labels_as_text(awkward):
    first = re.search(r'base64,([^"]+)', awkward.read_text(encoding="utf-8"))[1]
    picture = base64.b64decode(first).decode()
    assert ">年龄 $x$, per 10</text>" in picture
    assert "&lt;script&gt;" in picture


def test_problems_lead_the_page(tmp_path):
    prior = {"u": bl.Prior("Normal", mu=-3, sigma=0.05)}
    model = CASES["linear"].make("y ~ u", prior=prior).fit(CASES["linear"].data())
    model.report(tmp_path / "r.html")
    problems, reasons = model.diagnose().problems, model.compare_mle().reasons
    assert problems
    for sentence in ("Take care", "disagree", *problems, *reasons):
        assert sentence in verdict(tmp_path / "r.html")


def test_parts_that_do_not_apply_are_explained(tmp_path):
    data = pd.DataFrame({"x": [0, 1, 3, 4], "y": [0, 0, 1, 1]})
    bl.Perceptron("y ~ x", method="map").fit(data).report(tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert "MLE check: this model has no likelihood" in page
    assert "<h2>Loss history</h2>" in page


def test_odds_ratios_are_shown(tmp_path, binary):
    bl.LogisticRegression("y ~ x", method="map").fit(binary).report(tmp_path / "r.html")
    ratios = (tmp_path / "r.html").read_text(encoding="utf-8").partition("<h2>Odds ratio")[2]
    assert '<tbody>\n<tr><th scope="row">x</th><td>8.000</td>' in ratios


def test_a_bad_path_is_refused(tmp_path, line):
    model = bl.LinearRegression("y ~ x", method="map").fit(line)
    with pytest.raises(bl.StorageError, match="absent"):
        model.report(tmp_path / "absent" / "r.html")
    with pytest.raises(bl.OptionError, match="Name a file"):
        model.report(None)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["sample", "map"])
@each()
def test_every_model_has_a_report(case, method, tmp_path):
    with warnings.catch_warnings(action="ignore", category=bl.ConvergenceWarning):
        model = case.make(method=method).fit(case.data())
    model.report(tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert all(f">{each.text}</th>" in html.unescape(page) for each in readable(model._fit.model))
    assert ("<h2>Effect of each predictor</h2>" in page) == case.has_mle


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not on PATH")
    from playwright.sync_api import sync_playwright

    flags = "gpu quic background-networking component-update sync"
    args = ["--no-first-run", *(f"--disable-{flag}" for flag in flags.split())]
    args += ["--no-sandbox"] * (os.name == "posix" and os.geteuid() == 0)
    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=chromium, args=args)
        yield launched
        launched.close()


@pytest.mark.parametrize("width", [1280, 360])
@pytest.mark.slow
def test_the_page_in_a_browser(browser, awkward, width):
    page, requests = browser.new_page(viewport={"width": width, "height": 740}), []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(awkward.as_uri())
    assert page.get_by_role("rowheader", name="<script>").first.is_visible()
    assert "z</dd><img src=x>" in page.inner_text("#model")
    assert "<script>i" in page.inner_text("#notation")
    assert page.locator("script").count() == 0
    assert page.locator("#verdict").bounding_box()["y"] < 400
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    drawn = page.evaluate("[...document.images].map(image => image.naturalWidth > 0)")
    assert drawn == [True] * 8
    assert [url for url in requests if not url.startswith("data:")] == [awkward.as_uri()]


def test_agreement_by_luck_is_explained_and_not_shown_as_sound(tmp_path, monkeypatch):
    monkeypatch.setattr("bayeslin.report.page._PICTURES", {})
    monkeypatch.setattr("bayeslin.report.page.diagnose", lambda fit: Diagnosis([], []))
    logistic(events(2000, intercept=-6, slope=0.5)).report(tmp_path / "report.html")
    shown = verdict(tmp_path / "report.html")
    assert "posterior agree." in shown and "agree only because" in shown
    assert 'class="care"' in shown and "Take care" in shown
