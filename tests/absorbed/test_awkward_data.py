"""What absorbed effects leave out or refuse, and the places that they reach."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayeslin as bl
from bayeslin.cli import main
from tests.absorbed.panels import model, panel, quietly

TABLE = panel()


def test_redundant_columns_are_left_out_and_cannot_be_asked_about():
    table = TABLE.assign(treated=TABLE.firm < 5, after=TABLE.year > 2002)
    with pytest.warns(bl.DataWarning, match="Left out 'treated', 'after', which the absorbed"):
        fit = model("y", "treated * after + x | firm + year").fit(table)
    plain = model("y", "x + treated:after | firm + year").fit(table)
    pd.testing.assert_frame_equal(fit.summary(), plain.summary())
    assert_allclose(fit.predict(table), plain.predict(table))
    assert "which replace 'treated', 'after'" in str(fit)
    with pytest.raises(bl.OptionError, match="replace a term of 'treated'"):
        fit.effects("treated")


def test_of_columns_that_the_effects_tie_together_the_last_is_left_out():
    with pytest.warns(bl.DataWarning, match="Left out 'shifted', which"):
        model("y", "x + shifted + z | firm").fit(TABLE.assign(shifted=TABLE.x + TABLE.firm))
    with pytest.raises(bl.CollinearityError, match="'x', 'twice'"):
        model("y", "x + twice | firm").fit(TABLE.assign(twice=2 * TABLE.x))


def test_levels_with_no_variation_are_left_out_with_what_only_they_have():
    table = TABLE.assign(event=TABLE.event.mask(TABLE.firm < 2, TABLE.firm), kind="a")
    table.loc[table.z > 0, "kind"], table.loc[table.firm == 0, "kind"] = "b", "c"
    table.loc[table.index[table.firm == 5][0], "firm"] = np.nan
    with pytest.warns(bl.DataWarning) as said:
        fit = model("event", "kind | firm").fit(table)
    assert [str(each.message).split(". ")[1][:11] for each in said] == [
        "Dropped 1 o",
        "Left out " + str((table.firm < 2).sum()),
    ]
    assert_allclose(fit.coef_, model("event", "kind | firm").fit(table[table.firm >= 2]).coef_)
    with pytest.warns(bl.DataWarning, match="their predictions are missing"):
        missing = np.isnan(fit.predict_proba(table := table.dropna())[:, 0])
    assert (missing == (table.firm < 2)).all()


def test_rows_that_two_factors_separate_together_are_left_out():
    # The only rows that link the two halves have no counts.
    is_link = (TABLE.firm < 6) & (TABLE.year > 2002)
    table = TABLE.assign(count=(TABLE["count"] + 1) * ~is_link)
    table = table[(table.firm < 6) | (table.year > 2002)]
    with pytest.warns(bl.DataWarning, match=f"Left out {is_link.sum()} of"):
        fit = model("count", "x | firm + year").fit(table)
    apart = model("count", "x | firm + year").fit(table[table["count"] > 0])
    assert_allclose(fit.coef_, apart.coef_)
    with pytest.raises(bl.DataError, match="No training rows link"):
        fit.predict(table)


def test_a_column_that_separates_only_beside_the_effects_is_named():
    with pytest.raises(bl.SeparationError, match="perfectly by 'leak'"):
        model("event", "x + leak | firm").fit(TABLE.assign(leak=TABLE.event + TABLE.firm))


def test_short_binary_panels_are_said_to_be_biased():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"id": np.arange(2000) // 2, "x": rng.normal(size=2000)})
    table["event"] = 1 * (table.x > rng.logistic(size=2000))
    with pytest.warns(bl.DataWarning), pytest.warns(match=r"strata\(id\).*roughly 100%"):
        fit = model("event", "x | id").fit(table)
    conditional = quietly(bl.LogisticRegression("event ~ x + strata(id)", method="map").fit, table)
    assert_allclose(fit.coef_, 2 * conditional.coef_, rtol=1e-6)  # Andersen (1973)


@pytest.mark.parametrize(
    ("estimator", "error", "message"),
    [
        (model("count", "x | z", family="zero-inflated-poisson"), bl.FormulaError, "zero ~ z"),
        (model("count", "x | firm", family="negative-binomial"), bl.FormulaError, r"C\(firm\)"),
        (model("y", "x | firm; sigma ~ z"), bl.FormulaError, "no formula for 'sigma'"),
        (model("y", "x | firm | z"), bl.FormulaError, "factors to absorb"),
        (model("y", "x | log(firm)"), bl.FormulaError, "factors to absorb"),
        (model("y", "x | z"), bl.DataError, "fit all 240 rows exactly"),
        (model("event", "x | z"), bl.DataError, "no rows are left"),
        (model("y", "s(x) | firm"), bl.OptionError, "Use method='sample'"),
        (bl.NaiveBayes("event ~ x | firm"), bl.FormulaError, "Use LogisticRegression"),
        (bl.Perceptron("event ~ x | firm"), bl.OptionError, "takes no offset or groups"),
        (bl.LogisticRegression("region ~ x | firm"), bl.FormulaError, "binary or binomial"),
    ],
)
def test_what_cannot_work_is_refused(estimator, error, message):
    with pytest.raises(error, match=message):
        quietly(estimator.fit, TABLE)


def test_a_response_that_the_effects_fit_is_refused():
    with pytest.raises(bl.DataError, match="does not vary once"):
        model("y", "x | firm + year").fit(TABLE.assign(y=TABLE.firm / 7 + TABLE.year / 3))


def test_a_flat_prior_predicts_nothing():
    fit = model("y", "x | firm", "sample").fit(TABLE.assign(firm=[99, *TABLE.firm[1:]]))
    with pytest.raises(bl.DataError, match=r"level '50' in row 0.*unseen='average'"):
        fit.predict(TABLE.assign(firm=50))
    with pytest.raises(bl.OptionError, match="only row"):
        fit.loo()
    with pytest.raises(bl.DataError, match="absorbed effect of 'firm' at '99'"):
        fit.kfold(3)
    with pytest.raises(bl.OptionError, match="absorbed effects is flat"):
        fit.prior_predictive(TABLE)


def test_loo_is_that_of_least_squares():
    from scipy.stats import t

    fit = model("y", "x | firm + year", "sample", prior="jeffreys").fit(TABLE)
    X = pd.get_dummies(TABLE[["x", "firm", "year"]], columns=["firm", "year"]).to_numpy(float)
    hat = X @ np.linalg.pinv(X)
    errors, left, dof = TABLE.y - hat @ TABLE.y, 1 - hat.diagonal(), len(X) - 1 - 17
    scales = np.sqrt((errors @ errors - errors**2 / left) / dof / left)
    assert_allclose(fit.loo().elpd, t.logpdf(errors / left, dof, scale=scales).sum(), atol=0.5)


@pytest.mark.parametrize("method", ["map", "sample"])
def test_a_sound_short_panel_is_found_sound(method):
    table = panel(rows=300).assign(firm=np.arange(300) // 2)
    fit = model("y", "x | firm", method).fit(table)
    assert fit.diagnose().problems == []
    (reason,) = fit.compare_mle().reasons
    assert reason.startswith("Absorbed effects: the MLE of 'sigma' divides by all 300 rows")


@pytest.mark.slow
@pytest.mark.parametrize(("response", "method"), [("y", "sample"), ("count", "map")])
def test_a_fit_saved_without_its_rows_predicts_the_same(response, method, tmp_path):
    table = TABLE.assign(count=TABLE["count"] * (TABLE.firm > 0))
    fit = quietly(model(response, "x + I(firm > 4) | firm + year", method).fit, table)
    fit.save(tmp_path / "fit.nc", include_data=False)
    for ask in lambda m: m.predict_interval(table[:20]), lambda m: m.means(data=table[:20]):
        pd.testing.assert_frame_equal(quietly(ask, bl.load(tmp_path / "fit.nc")), quietly(ask, fit))
    # A row's draws do not depend on which other rows are asked about.
    alone = fit.predict_interval(table[:1], kind="mean")
    assert_allclose(alone, quietly(fit.predict_interval, table[:50], kind="mean")[:1])


def test_plots_hold_levels_that_occur_together():
    table = TABLE.assign(sector=TABLE.firm % 3, firm=TABLE.firm.replace({4: 1}))
    table = table[(table.sector != 1) | (table.firm == 1)]
    assert table.firm.mode()[0] % 3 != table.sector.mode()[0]
    figure = model("y", "x | firm + sector^year").fit(table).plot("effect")
    assert figure.axes[0].get_xlabel() == "x"


def test_a_fit_cannot_be_continued():
    with pytest.raises(bl.OptionError, match="Absorbed effects have no statistics"):
        bl.LinearRegression("y ~ x | firm", method="map").fit(TABLE).partial_fit(TABLE)


def test_the_command_line_absorbs(tmp_path, capsys):
    TABLE.to_csv(path := str(tmp_path / "panel.csv"), index=False)
    assert main(["fit", path, "y ~ x | firm + year", "--errors", "cluster(firm)"]) == 0
    assert "firm (12), year (5)" in capsys.readouterr().out
