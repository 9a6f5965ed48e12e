import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayeslin as bl
from tests.classical.cases import each_of
from tests.models import CASES

LINEAR, LOGISTIC, COUNTS, MIXED = map(CASES.get, ("linear", "logistic", "poisson-log", "mixed"))
NO_RATIOS = "ovr", "perceptron", "fisher", "gda-shared", "gda-class", "naive-bayes"
pytestmark = pytest.mark.filterwarnings("ignore::bayeslin.BayeslinWarning")


def mles(case, *formulas, rows=None, **options):
    rows = case.data() if rows is None else rows
    return [case.make(each, method="map", **options).fit(rows) for each in formulas]


def last(table):
    return table[["statistic", "df", "p_value"]].iloc[-1]


@each_of({"ordinal", "softmax"}, without=NO_RATIOS)
def test_holding_a_term_at_zero_is_fitting_without_it(case):
    small, large = mles(case, case.formula.replace(" + tree", ""), case.formula)
    for test in "likelihood-ratio", "wald":
        expected = large.anova(test).loc["tree", ["statistic", "df"]]
        assert_allclose(last(bl.anova(small, large, test=test))[:2], expected, rtol=1e-5)
        assert_allclose(
            last(bl.anova(small.compact(), large.compact(), test=test))[:2], expected, 1e-5
        )


@pytest.mark.slow
def test_a_variance_can_leave_its_edge_when_a_term_is_dropped():
    rows = MIXED.data().assign(w=lambda t: t.site.str[1:].astype(int))
    noise = rows.y - rows.groupby("site").y.transform("mean")
    small, large = mles(
        MIXED, "y ~ (1 | site)", "y ~ w + (1 | site)", rows=rows.assign(y=rows.w + noise)
    )
    assert_allclose(last(large.anova("likelihood-ratio")), last(bl.anova(small, large)), rtol=1e-4)


def test_shifts_and_codings_change_nothing():
    rows = COUNTS.data().assign(year=lambda t: 2000 + t.trials)
    plain, other = mles(
        COUNTS,
        "y ~ trials * tree + I(trials**2)",
        "y ~ year * C(tree, contr.sum) + I(trials**2)",
        rows=rows,
    )
    squares = mles(COUNTS, "y ~ poly(trials, 1)", "y ~ year + I(year**2)", rows=rows)
    for test in "likelihood-ratio", "wald":
        assert_allclose(other.anova(test), plain.anova(test), rtol=1e-5)
        assert_allclose(last(bl.anova(*squares, test=test)), last(squares[1].anova(test)), 1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("case", [LINEAR, COUNTS], ids=["linear", "poisson"])
def test_absorbed_effects_count_as_their_dummies_do(case):
    formulas = "y ~ u", "y ~ u | site", "y ~ u + v | site", "y ~ u + v | site + tree"
    absorbed, dummies = mles(case, *formulas), mles(case, *(f.replace("|", "+") for f in formulas))
    assert_allclose(bl.anova(*absorbed), bl.anova(*dummies), rtol=1e-6)
    assert_allclose(absorbed[3].anova(), dummies[3].anova()[:2], rtol=1e-6)
    assert_allclose(absorbed[3].residuals("deviance"), dummies[3].residuals("deviance"), atol=1e-5)
    walds = (bl.anova(*fits[1:3], test="wald") for fits in (absorbed, dummies))
    assert_allclose(*walds, rtol=1e-5)
    with pytest.raises(bl.OptionError, match="absorbed effects"):
        bl.anova(absorbed[1], *mles(case, "y ~ u * tree * v * trials"))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("small", "large", "why"),
    [
        ("y ~ u", "y ~ v", "same number"),
        ("y ~ u", "y ~ v + tree", "cannot express 'u'"),
        ("y ~ u", "y ~ 0 + u + v + trials", "cannot express 'Intercept'"),
        ("y ~ u + offset(v)", "y ~ u + tree", "offsets"),
        ("y ~ (1 | site)", "y ~ site", "no term that includes"),
        ("y ~ (1 | site)", "y ~ u + (1 | tree)", "no term that includes"),
        ("y ~ (u | site)", "y ~ u + v + tree + (u || site)", "no term that includes"),
        ("y ~ 1; sigma ~ u", "y ~ u + v + tree", "formula for 'sigma'"),
    ],
)
def test_fits_that_are_not_nested_are_refused(small, large, why):
    fits = mles(MIXED, small, large)
    with pytest.raises(bl.OptionError, match=why):
        bl.anova(*fits)
    with pytest.raises(bl.BayeslinError, match=r"same number|by name|offsets"):
        bl.anova(*(fit.compact() for fit in fits))


@pytest.mark.slow
def test_families_nest_only_where_one_becomes_the_other():
    rows = CASES["zero-inflated-negative-binomial-log"].data()

    def fit(family, formula="y ~ u"):
        return bl.GeneralizedLinearModel(formula, family=family, method="map").fit(rows)

    plain = fit("poisson")
    found = bl.anova(plain, fit("zero-inflated-negative-binomial"))
    assert "2 parameters" in found.attrs["caption"]
    assert "upper bound" in found.attrs["caption"]
    with pytest.raises(bl.OptionError, match="no special case"):
        bl.anova(plain, fit("hurdle-poisson"))
    with pytest.raises(bl.OptionError, match="no meaning where"):
        bl.anova(plain, fit("zero-inflated-poisson", "y ~ u; zero ~ u"))
    probit = CASES["bernoulli-probit"].make(method="map").fit(LOGISTIC.data())
    with pytest.raises(bl.OptionError, match="no special case"):
        bl.anova(*mles(LOGISTIC, "y ~ u"), probit)


def test_fits_of_other_rows_are_refused():
    rows = LINEAR.data()
    (small,) = mles(LINEAR, "y ~ u", rows=rows)
    large = LINEAR.make(method="map")
    others = [
        mles(LINEAR, LINEAR.formula, rows=table)[0]
        for table in (
            rows.assign(v=rows.v.mask(rows.index == 3)),
            rows.assign(y=rows.y[::-1].array),
        )
    ]
    others.append(large.set_params(weight_kind="precision").fit(rows, sample_weight="trials"))
    for other in others:
        for pair in (small, other), (small.compact(), other.compact()):
            with pytest.raises(bl.DataError, match="rows"):
                bl.anova(*pair)


def test_an_estimate_at_the_edge_is_no_evidence():
    rows = LINEAR.data().assign(y=lambda t: t.y - t.groupby("site").y.transform("mean"))
    found = bl.anova(*mles(LINEAR, "y ~ 1", "y ~ (1 | site)", rows=rows))
    assert last(found).tolist() == [0, 1, 1]


@pytest.mark.slow
def test_a_curve_is_tested_whole_only_against_a_fit_without_it():
    rows = LINEAR.data().assign(y=lambda t: t.y - 0.8 * t.u + t.u**2 - t.u.pow(2).corr(t.u) * t.u)
    level, curve = mles(LINEAR, "y ~ 1", "y ~ s(u)", rows=rows)
    assert curve.anova().index.tolist() == ["u (trend)"]
    assert last(bl.anova(level, curve))["p_value"] < 1e-10


@pytest.mark.slow
def test_bad_arguments():
    (fit,) = mles(LINEAR, "y ~ 1")
    with pytest.raises(bl.OptionError, match="no fixed term"):
        fit.anova()
    with pytest.raises(bl.OptionError, match="two or more"):
        bl.anova(fit)
    with pytest.raises(bl.OptionError, match="not a fitted"):
        bl.anova(fit, LINEAR.make())
    with pytest.raises(bl.OptionError, match="not a regression"):
        mles(CASES["fisher"], None)[0].anova()
    separated = LOGISTIC.make("y ~ u").fit(LOGISTIC.data(40).assign(y=lambda t: t.u > 0))
    with pytest.raises(bl.OptionError, match="tests are of the MLE"):
        separated.anova()


def test_the_caption_says_when_the_models_errors_are_too_small():
    (sound,), (spread,) = (
        mles(COUNTS, COUNTS.formula, rows=COUNTS.data().assign(y=lambda t, k=k: k * t.y))
        for k in (1, 6)
    )
    assert "too small" in spread.anova().attrs["caption"]
    assert "too small" not in sound.anova().attrs["caption"]


def test_errors_reach_the_tests():
    small, large = mles(COUNTS, "y ~ u + v", "y ~ u + v + tree", errors="cluster(site)")
    tests, summary = large.anova(), large.summary()
    assert_allclose(np.sqrt(np.diag(large.vcov())), summary["sd"])
    assert_allclose(tests.loc["u", "p_value"], summary.loc["u", "p_value"])
    trees = summary.index[-2:]
    wald = (b := summary.estimate[trees]) @ np.linalg.solve(large.vcov().loc[trees, trees], b)
    assert_allclose(last(bl.anova(small, large))["statistic"], wald / 2 * 10 / 11)  # 12 sites
    with pytest.raises(bl.OptionError, match="errors= replaces"):
        bl.anova(small, large, test="likelihood-ratio")
    with pytest.raises(bl.OptionError, match="different errors="):
        bl.anova(small, *mles(COUNTS, COUNTS.formula))
    (few,) = mles(LINEAR, "y ~ u + site", errors="cluster(tree)")
    assert few.anova()["p_value"].isna().tolist() == [False, True]


def rejected_by_six_coefficients_of_ten_clusters(slope, repeats):
    rng, groups, p_values = np.random.default_rng(1), np.arange(100) % 10, []
    for _ in range(repeats):
        values = rng.standard_normal((10, 7))[groups] + rng.standard_normal((100, 7))
        rows = pd.DataFrame(values, columns=[*"yabcdef"]).assign(g=groups)
        rows["y"] += slope * rows["a"]
        fits = mles(LINEAR, "y ~ 1", "y ~ a + b + c + d + e + f", rows=rows, errors="cluster(g)")
        p_values.append(last(bl.anova(*fits))["p_value"])
    return np.mean(np.array(p_values) < 0.05)


@pytest.mark.calibration
def test_many_coefficients_of_few_clusters_are_rejected_at_most_as_often_as_stated():
    most = 0.05 + 2 * np.sqrt(0.05 * 0.95 / 300)
    assert rejected_by_six_coefficients_of_ten_clusters(slope=0, repeats=300) < most


@pytest.mark.calibration
def test_many_coefficients_of_few_clusters_still_show_a_large_effect():
    assert rejected_by_six_coefficients_of_ten_clusters(slope=2, repeats=100) > 0.5


@pytest.mark.calibration
def test_a_zero_variance_is_rejected_at_most_as_often_as_stated():
    rng, groups, p_values = np.random.default_rng(0), np.arange(300) % 50, []
    for _ in range(400):
        rows = pd.DataFrame({"g": groups, "y": rng.standard_normal(300)})
        p_values.append(last(bl.anova(*mles(LINEAR, "y ~ 1", "y ~ (1 | g)", rows=rows)))["p_value"])
    rate = np.mean(np.array(p_values) < 0.1)
    assert abs(rate - 0.1) < 2.5 * np.sqrt(0.1 * 0.9 / 400)
