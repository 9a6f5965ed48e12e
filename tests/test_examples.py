"""Each worked example is short, saves a figure, and finds what the classical analysis does."""

import re

import pandas as pd
import pytest

from tests.test_docs import EXAMPLES, blocks

SETUP, *BLOCKS = blocks(EXAMPLES, "python")
TITLES = re.findall("^## (.*)", EXAMPLES.read_text(encoding="utf-8"), re.M)

# R's estimates and standard errors, from each example's own data and formula.
FINDINGS = {
    # lme4::glmer(family = binomial)
    "A logistic mixed model": {
        "C(period)[T.2]": (-0.9919, 0.3032),
        "C(period)[T.4]": (-1.5797, 0.422),
    },
    # glm(family = poisson)
    "Counts with exposure": {"type[T.B]": (-0.5433, 0.1776), "C(period)[T.75]": (0.3845, 0.1183)},
    # pscl::zeroinfl(art ~ fem + mar + kid5 + phd + ment | ment), with sandwich::sandwich()
    "Zero inflation": {
        "fem[T.Women]": (-0.2185, 0.0718),
        "kid5": (-0.163, 0.058),
        "ment": (0.0183, 0.0041),
        "zero: ment": (-0.1303, 0.0555),
    },
    # survival::survreg(dist = "weibull")
    "Survival": {"treat[T.control]": (-1.2673, 0.3106)},
    # predict(mgcv::gam(method = "REML"), se.fit = TRUE), by time
    "A smooth": {21: (-117.36, 6.886), 31: (36.82, 7.637)},
    # metafor::rma(measure = "RR")
    "A meta-analysis": {"Intercept": (-0.7145, 0.1798)},
    # MASS::polr()
    "An ordinal model": {"Infl[T.High]": (1.2888, 0.1272), "Type[T.Tower]": (0.5724, 0.1192)},
    # glm(family = quasibinomial, weights = weight) with sandwich::sandwich()
    "A survey": {"airbag[T.none]": (-0.0653, 0.144), "seatbelt[T.none]": (1.0617, 0.1561)},
    # mice::pool() of lm() on mice(m = 50, method = "norm", seed = 1)
    "Missing predictors": {"Sun": (0.0614, 0.023), "Wind": (-3.095, 0.622), "Temp": (1.659, 0.244)},
    # weighted.mean() of the provinces' shares, with the stratified standard error
    "Poststratification": {"abortion": (0.1786, 0.0086)},
    # lm(log(homicide) ~ post + factor(sid) + factor(year), weights = popwt), with the jackknife
    # error of its refits without each state. fixest::feols(cluster = ~sid) has 0.0332.
    "A difference in differences": {"post": (0.07553, 0.03727)},
    # survival::coxph()
    "A predictor that changes with time": {
        "age": (0.02717, 0.01371),
        "surgery": (-0.6372, 0.3672),
        "transplant": (-0.0103, 0.3138),
    },
    # nlme::gls(correlation = corSymm(form = ~ as.integer(visit) | id),
    #           weights = varIdent(form = ~ 1 | visit))
    "A trial with repeated visits": {
        "before": (0.62039, 0.07848),
        "treatment[T.TAU]": (3.1069, 1.7857),
        "treatment[T.TAU]:visit[T.bdi.8m]": (-2.9144, 1.8814),
    },
    # predict(arima(LakeHuron, c(1, 0, 0), xreg = time(LakeHuron) - 1920, method = "ML"), 2, 53:54)
    "A forecast": {1973: (579.536, 0.7046), 1974: (579.199, 0.8952)},
    # lm() on the odd rows, with sandwich::vcovHC()
    "Calibrated prices": {"Gr_Liv_Area": (94.03, 7.617), "Year_Built": (1081.3, 42.26)},
}
MEANS = {
    "A smooth": lambda names: {"by": "times", "data": pd.DataFrame({"times": [21, 31]})},
    "Poststratification": lambda names: {"data": names["provinces"], "weights": "population"},
}
# R's errors are the sandwich's or the model's, and ours the jackknife's, widened to t.
ROBUST = "Zero inflation", "Missing predictors", "Calibrated prices"
SLOW = "A survey", "Missing predictors"


def check_coverage(plain, calibrated, rows):
    before, after = (fit.coverage(rows, prob=0.9) for fit in (plain, calibrated))
    # predict(lm, interval = "prediction", level = 0.9) on the even rows, by fifth of the prediction
    in_r = [0.9966, 0.9863, 0.9659, 0.9454, 0.7543]
    assert list(before["coverage"])[:5] == pytest.approx(in_r, abs=0.02)
    assert after["coverage"].between(0.83, 0.95).all()
    assert after.loc["all", "coverage"] == pytest.approx(0.9, abs=0.02)
    assert after.loc["all", "width"] < before.loc["all", "width"]


@pytest.mark.parametrize(
    ("title", "block"),
    [
        pytest.param(title, block, id=title, marks=[pytest.mark.slow] * (title in SLOW))
        for title, block in zip(TITLES, BLOCKS, strict=True)
    ],
)
def test_the_example_gives_the_classical_finding(title, block, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(SETUP + block, names)
    assert len(block.splitlines()) <= 10
    assert list(tmp_path.glob("*.png"))
    fit = names["fit"]
    found = fit.means(**MEANS[title](names)) if title in MEANS else fit.summary()
    if title == "A forecast":
        found = fit.predict_interval(names["future"]).eval("sd = (upper - lower) / 3.92")
    if title == "Calibrated prices":
        check_coverage(names["model"], fit, names["test"])
    for label, (estimate, se) in FINDINGS[title].items():
        assert found.loc[label, "estimate"] == pytest.approx(estimate, abs=0.4 * se)
        assert 0.75 < found.loc[label, "sd"] / se < (1.6 if title in ROBUST else 1.25)
