"""The model in mathematical notation, read as a browser's text."""

import html
import re
import subprocess
import sys

import numpy as np
import pytest
import scipy.stats

import bayeslin as bl
from bayeslin.data.basis import BASES, Basis
from bayeslin.families import FAMILIES
from tests.analysis.support import normal
from tests.models import CASES, each

DATA = CASES["linear"].data(80)


def equations(fit):
    """Each line without its remark, with _ before a subscript and ^ before a superscript."""
    table = re.search(r"<table style.*?</table>", fit._repr_mimebundle_()["text/html"])[0]
    table = re.sub("&emsp;<span.*?</span>", "", table)
    table = table.replace("<sub>", "_").replace("<sup>", "^").replace("</td>", " ")
    rows = (html.unescape(re.sub("<.*?>", "", row)) for row in table.split("</tr>")[:-1])
    return [" ".join(row.split()) for row in rows]


def fitted(case, formula=None, **options):
    return CASES[case].make(formula, **{"method": "map"} | options).fit(CASES[case].data(80))


def test_a_linear_model_with_its_priors_numbers():
    prior = {"Intercept": normal(-1, 20), "u": normal(0, 3e-7), "v": bl.Prior("Laplace", mu=0, b=2)}
    assert equations(fitted("linear", "y ~ u + v", prior=prior | {"sigma": normal(1, 4)})) == [
        "y_i ~ Normal(μ_i, σ^2)",
        "μ_i = β_0 + β_1 u_i + β_2 v_i",
        "β_0 ~ Normal(−1, 20^2)",
        "β_1 ~ Normal(0, (3×10^−7)^2)",
        "β_2 ~ Laplace(mu=0, b=2)",
        "σ ~ Normal(1, 4^2) cut to (0, ∞)",
    ]


@pytest.mark.parametrize(
    ("case", "formula", "expected"),
    [
        ("logistic", "y ~ u", ["y_i ~ Bernoulli(p_i)", "logit p_i = β_0 + β_1 u_i"]),
        ("softmax", "y ~ u", ["y_i ~ Categorical(softmax(η_i))", "η_ik = β_k0 + β_k1 u_i"]),
        ("ordinal", "y ~ u", ["logit P(y_i ≤ k) = cutpoints_k − η_i", "η_i = β_1 u_i"]),
        ("binomial-probit", "y ~ 1", ["y_i ~ Binomial(trials_i, p_i)", "probit p_i = β_0"]),
        ("poisson-log", "y ~ offset(u)", ["y_i ~ Poisson(μ_i)", "log μ_i = β_0 + offset_i"]),
        ("lognormal-log", "y ~ 1", ["y_i ~ Lognormal(η_i, σ)", "η_i = β_0"]),
        ("known-errors", "y ~ 1", ["y_i ~ Normal(μ_i, σ^2 + se_i^2)", "μ_i = β_0"]),
        (
            "sigma-formula",
            "y ~ 1; sigma ~ u",
            ["y_i ~ Normal(μ_i, σ_i^2)", "μ_i = β_0", "log σ_i = β_0^(σ) + β_1^(σ) u_i"],
        ),
        (
            "mixed",
            "y ~ (1 | site)",
            [
                "y_i ~ Normal(μ_i, σ^2)",
                "μ_i = β_0 + u_site[i]",
                "u_l ~ Normal(0, (SD across site: Intercept)^2)",
            ],
        ),
        ("gda-class", None, ["y_i ~ Categorical(π)", "x_i | y_i = k ~ Normal(μ_k, Σ_k)"]),
    ],
)
def test_the_likelihood_is_the_textbooks(case, formula, expected):
    assert equations(fitted(case, formula)) == expected


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::bayeslin.errors.BayeslinWarning")
@each(with_relatives=True)
def test_every_model_shows_each_of_its_priors(case):
    fit = case.make(draws=20, chains=1).fit(case.data(100))
    shown = [line.partition(" ~ ")[2] for line in equations(fit)]
    priors = [prior for prior in fit.prior_.values() if prior.distribution != "Design"]
    for line, prior in zip(shown[-len(priors) :], priors, strict=True):
        assert line.startswith(prior.distribution)
        if prior.distribution == "Normal":
            sd = float(re.fullmatch(r"Normal\(.*, (.*)\^2\)", line)[1])
            assert sd == pytest.approx(prior.parameters["sigma"], rel=0.005)


def test_your_own_family_and_term(monkeypatch):
    for registry, name in (FAMILIES, "long-tailed"), (BASES, "waves"):
        monkeypatch.setitem(registry, name, {})

    class LongTailed(bl.Family):
        name, link = "long-tailed", "identity"

        def parameters(self, scale):
            return [bl.Parameter("width", bl.Prior("Exponential", lam=0.5))]

        def declare(self, eta, given):
            import pymc as pm

            return pm.Logistic, {"mu": eta, "s": given["width"]}

        def distribution(self, eta, given):
            return scipy.stats.logistic(eta, given["width"])

    class Waves(Basis):
        name = "waves"

        def columns(self, x, state):
            return np.column_stack([np.sin(x), np.cos(x)])

    options = {"family": "long-tailed", "method": "map", "prior": "weak"}
    lines = equations(bl.GeneralizedLinearModel("y ~ waves(u)", **options).fit(DATA))
    assert lines[:3] == [
        "y_i ~ LongTailed(μ_i, width)",
        "μ_i = β_0 + ∑ u_jb_ij",
        "u_j ~ Normal(0, (SD of waves(u))^2)",
    ]
    assert "width ~ Exponential(lam=0.5)" in lines


def test_many_columns_are_counted_and_the_scales_kept():
    rng = np.random.default_rng(0)
    fit = bl.LinearRegression(method="map", prior="weak").fit(
        rng.random((900, 50)), rng.random(900)
    )
    lines = equations(fit)
    assert lines[1].endswith("β_10 x9_i + … (40 more columns)")
    assert len(lines) == 15 and lines[-2].startswith("σ ~ HalfStudentT")


def test_names_stay_text():
    names = {"u": "<i>$a$", "v": "sigma", "site": "<b>&\x1b", "y": "</table>"}
    formula = "`</table>` ~ `<i>$a$` + sigma + (1 | `<b>&\x1b`)"
    data = CASES["mixed"].data(80).rename(columns=names)
    fit = bl.LinearRegression(formula, method="map", prior="weak").fit(data)
    assert equations(fit)[1] == r"μ_i = β_0 + β_1 <i>$a$_i + β_2 sigma_i + u_<b>&\x1b[i]"
    page = fit._repr_mimebundle_()["text/html"]
    assert page.count("</table>") == 2 and "<b>&" not in page and "\x1b" not in page


@pytest.mark.slow
def test_showing_a_fit_does_not_import_pymc():
    code = (
        "import sys, bayeslin as bl\n"
        "bl.LinearRegression().fit([[0], [1], [2], [4]], [1, 3, 2, 5])._repr_mimebundle_()\n"
        "assert 'pymc' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_linked_levels_are_not_written_as_independent():
    import tests.extensions.random_walk  # noqa: F401  (allows rw)

    data = DATA.assign(t=np.arange(80) // 4).eval("y = y + t")
    fit = bl.LinearRegression("y ~ rw(t)", method="map").fit(data)
    assert "u ~ Normal(0, Σ)" in equations(fit)
