import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bayeslin as bl
from bayeslin.cli import sources
from tests.models import CASES


def saved(formula="y ~ u + v", name="linear", data=None, **options):
    data = CASES[name].data() if data is None else data
    fit = CASES[name].make(formula, **{"method": "map"} | options).fit(data)
    fit.save("fit.nc")
    return fit


def test_intervals_are_the_estimators_across_batches(cli, monkeypatch):
    monkeypatch.setattr(sources, "BATCH_ROWS", 70)
    fit = saved(method="sample")
    table = cli("predict", "fit.nc", "linear.csv", "--prob", 0.8, "--kind", "mean").table()
    pd.testing.assert_frame_equal(table, fit.predict_interval(CASES["linear"].data(), 0.8, "mean"))
    rows = json.loads(cli("predict", "fit.nc", "linear.csv", "--format", "json").out)
    np.testing.assert_allclose([row["estimate"] for row in rows], table["estimate"])


def test_a_new_groups_interval_needs_no_group_column(cli):
    fit, data = saved("y ~ u + (1 | site)", "mixed"), CASES["mixed"].data(5)[["u"]]
    data.to_csv("new.csv", index=False)
    table = cli("predict", "fit.nc", "new.csv", "--groups", "new").table()
    np.testing.assert_allclose(table, fit.predict_interval(data, groups="new"))


def test_classes_get_probabilities_and_follow_the_saved_decision(cli):
    fit, data = saved(name="logistic").with_decision(threshold=0.9), CASES["logistic"].data()
    fit.save("fit.nc")
    assert cli("predict", "fit.nc", "logistic.csv", "--out", "p.csv").out == ""
    table = pd.read_csv("p.csv")
    assert list(table)[:5] == ["prediction", "p_no", "lower_no", "upper_no", "p_yes"]
    np.testing.assert_allclose(table.iloc[:, 1:], fit.predict_interval(data))
    assert ((table["prediction"] == "yes") == (table["p_yes"] > 0.9)).all()
    quick = cli("predict", "fit.nc", "logistic.csv", "--no-intervals").table()
    pd.testing.assert_frame_equal(quick, table[["prediction", "p_no", "p_yes"]])


@pytest.mark.parametrize("batch", [1, 100])
@pytest.mark.parametrize("name", ["linear", "logistic"])
@pytest.mark.parametrize(
    ("formula", "text"),
    [("y ~ u + v", "u,v\n,\n1,50\n,\n2,\n3,50\n,\n"), ("y ~ u", 'u\n""\n1\n""\nNA\n3\n""\n\n')],
)
def test_empty_rows_keep_their_places(cli, monkeypatch, formula, text, name, batch):
    monkeypatch.setattr(sources, "BATCH_ROWS", batch)
    saved(formula, name)
    Path("new.csv").write_text(text)
    outcome = cli("predict", "fit.nc", "new.csv")
    assert outcome.table().notna().all(axis=1).tolist() == [0, 1, 0, 0, 1, 0]
    assert "move up" not in outcome.err


@pytest.mark.parametrize(
    ("text", "line"),
    [("u,v,n\n\n1,2,a\n", 2), ('u,v,n\n1,2,"a\nb"\n1,2,a\n\n3,4,a\n', 5), ("u,v\n1,2\n\n\n", None)],
)
def test_a_line_that_gets_no_result_is_named(cli, text, line):
    saved()
    Path("new.csv").write_text(text)
    warning = cli("predict", "fit.nc", "new.csv").err
    assert f"Line {line} is not a row" in warning if line else not warning


def test_kept_cells_stay_as_written_but_never_become_formulas(cli):
    saved("y ~ u")
    cells = ["007", "-5", "-1.5e3", "NA", "=1+1", "@A1", "+cmd", "-2+3"]
    pd.DataFrame({"=id": cells, "u": -1.5}).to_csv("new.csv", index=False)
    outcome = cli("predict", "fit.nc", "new.csv", "--keep", "=id", "--keep", "u")
    table = outcome.table(dtype=str, keep_default_na=False)
    assert table["'=id"].tolist() == cells[:4] + ["'" + cell for cell in cells[4:]]
    assert set(table["u"]) == {"-1.5"} and table["lower"][0].startswith("-")


def test_predicted_labels_never_become_formulas(cli):
    saved(name="logistic", data=CASES["logistic"].data().replace({"yes": "=A1", "no": "-1"}))
    table = cli("predict", "fit.nc", "logistic.csv").table(dtype=str)
    assert set(table["prediction"]) == {"'=A1", "-1"}


def test_columns_are_read_as_they_were_fitted(cli):
    data = CASES["linear"].data().replace({"ash": "007", "elm": "7", "oak": "NA"})
    fit = saved("y ~ C(tree) + flag", data=data.assign(flag=data["u"] > 0))
    Path("new.csv").write_text("TREE,flag\n007,TRUE\n7,false\nNA,true\nN/A,true\n")
    outcome = cli("predict", "fit.nc", "new.csv")
    expected = fit.predict(pd.DataFrame({"tree": ["007", "7", "NA"], "flag": [True, False, True]}))
    np.testing.assert_allclose(outcome.table()["estimate"], [*expected, np.nan])
    assert "'TREE' as 'tree'" in outcome.err


def test_fits_without_a_formula(cli):
    data = CASES["linear"].data()
    fit = bl.LinearRegression(method="map").fit(data[["v", "u"]], data["y"])
    fit.save("named.nc")
    table = cli("predict", "named.nc", "linear.csv").table()
    np.testing.assert_allclose(table["estimate"], fit.predict(data[["v", "u"]]))
    fit.fit(data[["v", "u"]].to_numpy(), data["y"]).save("bare.nc")
    cli("predict", "bare.nc", "linear.csv").refused("2 unnamed columns")
    data[["v", "u"]].to_csv("two.csv", index=False)
    outcome = cli("predict", "bare.nc", "two.csv")
    pd.testing.assert_frame_equal(outcome.table(), table)
    assert "by position" in outcome.err


def test_a_fit_without_intervals_says_so(cli):
    saved(prior={"coef": bl.Prior("Laplace", mu=0, b=0.01)})
    outcome = cli("predict", "fit.nc", "linear.csv")
    assert list(outcome.table()) == ["estimate"] and "no intervals" in outcome.err


def test_a_late_error_leaves_the_old_output(cli, monkeypatch):
    monkeypatch.setattr(sources, "BATCH_ROWS", 10)
    saved("y ~ tree")
    Path("new.csv").write_text("tree\n" + "ash\n" * 99 + "fir\n")
    Path("p.csv").write_text("old")
    cli("predict", "fit.nc", "new.csv", "--out", "p.csv").refused("'fir'")
    assert Path("p.csv").read_text() == "old" and not list(Path().glob(".partial*"))


@pytest.mark.parametrize(
    ("arguments", "phrase"),
    [
        ("linear.csv fit.nc", "not a bayeslin fit"),
        ("fit.nc absent.csv", "absent.csv"),
        ("fit.nc linear.csv --keep sight", "Did you mean 'site'"),
        ("fit.nc linear.csv --out linear.csv", "overwrite"),
        ("fit.nc linear.csv --out fit.nc", "overwrite"),
        ("fit.nc linear.csv --out p.xlsx", "would hold csv"),
    ],
)
def test_bad_input(cli, arguments, phrase):
    saved()
    cli("predict", *arguments.split()).refused(phrase)


def test_an_unseen_level_is_averaged_on_request(cli):
    table = pd.DataFrame({"g": [*"aabb"], "y": [1.0, 3, 5, 7]})
    saved("y ~ g", data=table)
    pd.DataFrame({"g": ["a", "c"]}).to_csv("new.csv", index=False)
    cli("predict", "fit.nc", "new.csv").refused("--unseen average")
    found = cli("predict", "fit.nc", "new.csv", "--unseen", "average").table()
    np.testing.assert_allclose(found["estimate"], [2, 4])
