"""Every invalid option, and every undefined cell of model x method x prior, says why."""

import re
from pathlib import Path

import pytest

import bayeslin as bl
from bayeslin.errors import recording
from tests.models import CASES, GROUP_CASES

P = bl.Prior


@pytest.mark.parametrize(
    ("model", "named"),
    [
        (bl.LinearRegression("y ~ uu"), "'uu'.*Did you mean 'u'"),
        (bl.LogisticRegression("I(u > 99) ~ v"), "1 class"),
        (bl.LinearRegression("u ~ v", method="mle"), "method='mle'.*'map'"),
        (bl.LinearRegression("u ~ v", engine="sgd"), "engine='sgd'.*method='sample'.*'nuts'"),
        (
            bl.LinearRegression("u ~ v", method="map", engine=bl.engines.NUTS()),
            "NUTS.*method='map'",
        ),
        (bl.LinearRegression("u ~ v", draws=0), "draws=0"),
        (bl.LinearRegression("u ~ v", chains=2.5), "chains=2.5"),
        (bl.LinearRegression("u ~ v", random_state="x"), "random_state='x'"),
        (bl.LinearRegression("u ~ v", progress="yes"), "progress='yes'"),
        (bl.LinearRegression("u ~ v", fit_intercept=False), "'- 1'"),
        (bl.LinearRegression("u ~ v", prior="vague"), "prior='vague'.*'weak'"),
        (bl.LinearRegression("u ~ v", prior=P("Normal")), "dict"),
        (bl.LinearRegression("u ~ v", prior={"v": 3}), "'v'.*bl.Prior"),
        (bl.LinearRegression("u ~ v", prior={"v": P("Nromal")}), "'Nromal'.*'Normal'"),
        (bl.LinearRegression("u ~ v", prior={"v": P("Normal", sd=1)}), "'v'.*sd"),
        (bl.LinearRegression("u ~ v", prior={"v": P("Normal", sigma=-1)}), "sigma=-1"),
        (bl.LinearRegression("u ~ v", prior={"v": P("Logistic", s=-1)}), "Logistic.*not valid"),
        (bl.LinearRegression("u ~ v", prior={"v": P("Normal", mu=[1, 2])}), "one number"),
        (bl.LinearRegression("u ~ v", prior={"v": P("Horseshoe")}), "expected_nonzero"),
        (bl.LinearRegression("u ~ v", prior={"v": P("Horseshoe", expected_nonzero=1)}), "smaller"),
        (
            bl.LinearRegression(
                "u ~ v", method="map", prior={"v": P("Normal", sigma=P("HalfNormal"))}
            ),
            "no peak",
        ),
        (bl.LogisticRegression("y ~ u", multiclass="ovo"), "multiclass='ovo'"),
        (bl.LogisticRegression("y ~ u", engine="exact"), "no closed form"),
        (bl.LogisticRegression("y ~ u", prior={"u": P("Normal", mu=1)}), "sum to zero"),
        (bl.LogisticRegression("y ~ u + offset(v)"), "no offset"),
        (bl.Perceptron("y ~ u"), "binary"),
        (bl.Perceptron("I(u > 0) ~ v", temperature=0), "temperature=0"),
        (bl.GeneralizedLinearModel("u ~ v", family="poison"), "'poison'.*'poisson'"),
        (bl.GeneralizedLinearModel("u ~ v", family="gamma", link="probit"), "'probit'.*'log'"),
        (bl.GeneralizedLinearModel("u ~ v", trials="trials"), "does not take trials"),
        (bl.GeneralizedLinearModel("trials ~ v", family="binomial"), "two classes.*trials="),
    ],
)
def test_one_line_names_the_fault(model, named):
    with pytest.raises(bl.BayeslinError, match=named) as raised:
        model.fit(CASES["softmax"].data())
    assert "\n" not in str(raised.value)


def test_the_printed_fit_spells_out_its_costs(binary):
    fit = bl.LogisticRegression("y ~ x", method="map").fit(binary)
    printed = " ".join(str(fit.with_decision(costs=[[0, 1], [10, 0]])).split())
    assert "choosing 1 for a true 0 costs 1; choosing 0 for a true 1 costs 10" in printed


def test_a_failed_fit_leaves_the_old_one(line):
    fit = bl.LinearRegression("y ~ x", method="map").fit(line)
    with pytest.raises(bl.CollinearityError):
        fit.fit(line.assign(x=1))
    assert fit.predict(line)[0] == pytest.approx(1.4)


def test_the_strongest_key_wins_and_the_rest_is_weak():
    data = CASES["linear"].data().rename(columns={"v": "sigma"})
    column, term, slopes, shadowed = (P("Normal", sigma=width) for width in (1, 2, 3, 4))
    prior = {"coef": slopes, "tree": term, "tree[T.oak]": column, "`sigma`": shadowed}
    used = bl.LinearRegression("y ~ u + sigma + tree", method="map", prior=prior).fit(data).prior_
    assert [used[key] for key in ("tree[T.oak]", "tree[T.elm]", "u", "`sigma`")] == [
        column,
        term,
        slopes,
        shadowed,
    ]
    mean, sd = data["y"].mean(), data["y"].std(ddof=0)
    assert used["sigma"].parameters == pytest.approx({"nu": 3, "sigma": 2.5 * sd})
    assert used["Intercept at the means"].parameters == pytest.approx(
        {"mu": mean, "sigma": 10 * sd}
    )
    weak = bl.LinearRegression("y ~ sigma").fit(data).prior_["`sigma`"]
    assert weak.parameters == pytest.approx({"mu": 0, "sigma": 10 * sd / data["sigma"].std(ddof=0)})


ROWS = {
    "Linear": "linear",
    "Binary logistic": "logistic",
    "Softmax, one-vs-rest": "softmax",
    "Other families, ordinal": "poisson-log",
    "Student-t": "student-t-identity",
    "Linear with groups": "mixed",
    "Other families with groups; smooths": "logistic-groups",
    "Perceptron": "perceptron",
    "GDA, Fisher, naive Bayes": "gda-shared",
}


@pytest.mark.parametrize(
    "row", [pytest.param(row, marks=[pytest.mark.slow] * ("GDA" in row)) for row in ROWS]
)
@pytest.mark.slow
def test_the_documented_table_of_methods_and_priors(row):
    page = (Path(__file__).parent.parent / "docs" / "priors.md").read_text(encoding="utf-8")
    cells = re.search(rf"^\| {row} \|(.*)\|$", page, re.M)[1].split("|")
    case = (CASES | GROUP_CASES)[ROWS[row]]
    for method, cell in zip(("map", "laplace", "sample"), cells, strict=True):
        for prior in ("flat", "weak", "jeffreys"):
            model = case.make(method=method, prior=prior, draws=100)
            if prior in cell:
                with recording(show=False):
                    assert model.fit(case.data()).summary()["estimate"].notna().all()
            else:
                with pytest.raises(bl.OptionError, match=r"\. Use "):
                    model.fit(case.data())
