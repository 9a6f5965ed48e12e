import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import sparse

import bayeslin as bl
from tests.analysis.support import events, linear, logistic, numbers, weighted_and_repeated
from tests.models import CASES, each


@pytest.fixture(scope="module")
def patients():
    table = events(3000)
    return table.assign(b=1 * (table.b > 0), g=np.resize(list("pqr"), 3000))


@pytest.mark.parametrize("method", ["map", "sample"])
def test_effects_match_statsmodels_margins(patients, method):
    theirs = smf.logit("y ~ a + b", patients).fit(disp=0).get_margeff(dummy=True)
    model = logistic(patients, method=method)
    ours = pd.concat([model.effects("a"), model.effects("b")])
    assert list(ours.index) == ["a", "b: 1 vs 0"]
    in_errors = 1e-4 if method == "map" else 0.1
    assert (abs(ours.estimate - theirs.margeff) < in_errors * theirs.margeff_se).all()
    np.testing.assert_allclose(ours.sd, theirs.margeff_se, rtol=in_errors)


def test_each_class_matches_statsmodels():
    data = CASES["softmax"].data(1000)
    coded = data.assign(y=pd.factorize(data.y, sort=True)[0])
    theirs = smf.mnlogit("y ~ u + v", coded).fit(disp=0).get_margeff()
    ours = logistic(data, "y ~ u + v", method="map").effects("v")
    np.testing.assert_allclose(ours.estimate, theirs.margeff[1], rtol=1e-4)
    np.testing.assert_allclose(ours.sd, theirs.margeff_se[1], rtol=1e-3)


def test_transforms_and_interactions_follow_the_chain_rule(patients):
    data = patients.assign(a=np.exp(patients.a))
    model = linear(data, "y ~ log(a) * b + I(a ** 2)", method="map")
    c = model.summary().estimate
    slope = (c["log(a)"] + c["log(a):b"] * data.b) / data.a + 2 * c["I(a ** 2)"] * data.a
    found = model.effects("a", by="b").estimate
    np.testing.assert_allclose(found, slope.groupby(data.b).mean(), rtol=1e-4)


@pytest.fixture(scope="module")
def skewed():
    """A column with zeros and a long tail, beside calendar years."""
    rng = np.random.default_rng(0)
    a, year = rng.lognormal(0, 3, 200) * (rng.random(200) < 0.6), rng.integers(2015, 2021, 200)
    y = a / a.std() - 0.3 * (year - 2017) ** 2 + rng.normal(size=200)
    return pd.DataFrame({"a": a, "year": year, "g": np.resize(list("pq"), 200), "y": y})


@pytest.mark.parametrize("start", ["", "0 + g +"])
@pytest.mark.parametrize(
    ("term", "slope"), [("a", lambda a: 1 + 0 * a), ("log(a + 5)", lambda a: 1 / (a + 5))]
)
def test_a_skewed_column_keeps_its_digits_beside_raw_years_squared(skewed, start, term, slope):
    centred = skewed.assign(year=skewed.year - 2017)
    columns = "year + I(year ** 2)"
    theirs = smf.ols(f"y ~ {start} {columns} + {term.replace('log', 'np.log')}", centred).fit()
    expected = np.array([theirs.params.iloc[-1], theirs.bse.iloc[-1]]) * slope(skewed.a).mean()
    ours = linear(skewed, f"y ~ {start} {term} + {columns}", method="map").effects("a")
    np.testing.assert_allclose(ours.iloc[0, :2], expected, rtol=2e-3)


@pytest.mark.parametrize("start", ["", "0 +"])
def test_an_effects_error_needs_no_centred_years_or_intercept(skewed, start):
    data = skewed.assign(y=1 * (skewed.y > -0.5))
    formula = "g + a + year + I(year ** 2)"
    theirs = smf.logit(f"y ~ {formula}", data.assign(year=data.year - 2017)).fit(disp=0)
    ours = logistic(data, f"y ~ {start} {formula}", method="map").effects("a")
    assert ours.sd.item() == pytest.approx(theirs.get_margeff().margeff_se[1], rel=1e-3)


@pytest.mark.parametrize("formula", ["y ~ log(a)", "y ~ g + offset(log(a))"])
def test_steps_stay_short_where_a_logarithm_bends(skewed, formula):
    data = skewed[skewed.a > 0.01]
    model = linear(data, formula, method="map")
    expected = model.summary().estimate.get("log(a)", 1) * (1 / data.a).mean()
    assert model.effects("a").estimate.item() == pytest.approx(expected, rel=1e-3)


def test_levels_are_set_for_every_row_within_each_draw(patients):
    data = patients[:300]
    model = logistic(data, "y ~ a * g")
    risk = {g: model.predict_draws(data.assign(g=g), "mean")[..., 1].mean("row") for g in "pr"}
    difference = model.effects("g").loc["g: r vs p"]
    ratio = model.effects("g", "ratio").loc["g: r vs p"]
    ends = np.quantile(risk["r"] - risk["p"], [0.025, 0.975])
    np.testing.assert_allclose(difference[["lower", "upper"]], ends)
    assert ratio.estimate == pytest.approx(np.median(risk["r"] / risk["p"]))


def test_a_linear_effect_is_its_coefficient_with_the_t_interval():
    model = linear(numbers(12), method="map")
    np.testing.assert_allclose(model.effects("a").iloc[0], model.summary().loc["a"][:4], rtol=1e-6)


def test_a_ratio_under_a_log_link_is_the_rate_ratio():
    case = CASES["poisson-log"]
    model = case.make(method="map").fit(case.data())
    expected = model.summary(exponentiate=True).loc["u"][:4]
    np.testing.assert_allclose(model.effects("u", "ratio").iloc[0], expected, rtol=1e-5)


def test_weights_count_rows(patients):
    weighted, repeated = weighted_and_repeated(patients[:200])
    ours = logistic(weighted, "y ~ a + g", "w", method="map")
    theirs = logistic(repeated, "y ~ a + g", method="map")
    for data in None, weighted:
        found = ours.effects("a", by="g", data=data)
        pd.testing.assert_frame_equal(found, theirs.effects("a", by="g"), rtol=1e-4)
    pd.testing.assert_frame_equal(ours.table(), theirs.table())


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_array_fits_agree_with_formulas(patients, container):
    X = container(patients[["a", "b"]].to_numpy())
    model = bl.LogisticRegression(method="map").fit(X, patients.y)
    for ours, theirs in ("x0", "a"), ("x1", "b"):
        expected = logistic(patients, method="map").effects(theirs).estimate
        np.testing.assert_allclose(model.effects(ours).estimate, expected, rtol=1e-5)


def test_other_rows_keep_a_continuous_column_continuous(patients):
    model, row = logistic(patients, method="map"), pd.DataFrame({"a": [0], "b": [0]})
    p = model.predict_proba(row)[0, 1]
    assert model.effects("a", data=row).estimate["a"] == pytest.approx(
        model.coef_[0, 0] * p * (1 - p), rel=1e-5
    )


@each(without=("perceptron",))
def test_every_model_has_effects_and_a_table(case):
    model = case.make(method="map").fit(case.data())
    found = model.effects("u").estimate
    if "class" in found.index.names:
        assert found.sum() == pytest.approx(0, abs=1e-8)
        assert found.abs().max() > 0.05
    else:
        shortens = getattr(model, "family", None) == "spline-hazard"  # a higher hazard
        assert found.item() * (-1 if shortens else 1) > 0.05
    assert model.table().loc["Observations", "Estimate"] == "300"


def test_refusals():
    model = linear(numbers(100), "y ~ a + I(b > 0)")
    for message, arguments in {
        "Did you mean 'a'": ("A",),
        "no slope": ("b",),
        "positive mean": ("a", "ratio", None, numbers(100).assign(a=-5.0)),
        "limit is 50": ("a", "difference", "b"),
        "no column 'z'": ("a", "difference", "z"),
        "kind=": ("a", "odds"),
    }.items():
        with pytest.raises(bl.OptionError, match=message):
            model.effects(*arguments)


def test_the_table_has_clean_labels_references_and_counts(patients):
    data = patients[:300].assign(a=lambda t: t.a.mask(t.index < 4))
    with pytest.warns(bl.DataWarning):
        table = logistic(data, "y ~ a * C(g)").table(exponentiate=True, mle=True)
    kept = data.dropna()
    theirs = smf.logit("y ~ a * C(g)", kept).fit(disp=0)
    assert list(table.index) == [
        *("Intercept", "a", "g: p", "g: q vs p", "g: r vs p", "a × (g: q vs p)", "a × (g: r vs p)"),
        *("Observations", "Events (y = 1)", "Rows dropped"),
    ]
    assert table.loc["g: p", "Odds ratio"] == "1 (reference)"
    assert table.loc["g: q vs p", "MLE"] == f"{np.exp(theirs.params['C(g)[T.q]']):.2f}"
    counts = kept.groupby("g").y.agg(["size", "sum"]).astype(str)
    np.testing.assert_array_equal(table.loc["g: p":"g: r vs p", ["n", "Events"]], counts)
    assert table["Odds ratio"][-3:].tolist() == ["296", str(kept.y.sum()), "4"]


def test_a_small_coefficient_does_not_print_as_zero():
    model = linear(numbers(100).assign(a=lambda t: 1e5 * t.a), method="map")
    assert float(model.table().loc["a", "Estimate"]) == pytest.approx(model.coef_[0], rel=0.02)


@pytest.mark.parametrize("formula", ["y ~ x + z", None])
def test_other_rows_are_weighted_by_the_column_that_weighted_the_fit(formula):
    table = pd.DataFrame(
        {"x": [0, 1] * 4, "z": [0, 0, 1, 1] * 2, "n": [900, 800, 9, 2, 10, 60, 6, 20]}
    )
    y = np.repeat([0, 1], 4)
    X = table.assign(y=y) if formula else table
    fit = bl.LogisticRegression(formula, method="map").fit(X, y, sample_weight="n")
    pd.testing.assert_frame_equal(fit.effects("x", data=X), fit.effects("x"))
