import shutil
from pathlib import Path

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

SAMPLES = Path(__file__).parents[1] / "data" / "samples"
MAP = ("--method", "map", "--format", "csv")


@pytest.mark.parametrize("name", ["trial.dta", "trial.sav", "trial.rds", "trial.sas7bdat.gz"])
def test_a_statistical_file_fits_and_predicts_as_its_csv_does(cli, name):
    Path("folder").mkdir()
    shutil.copy(SAMPLES / name, "folder")
    plain = cli("fit", SAMPLES / "trial.csv", "y ~ .", *MAP).table()
    assert_frame_equal(cli("fit", "folder", "y ~ .", *MAP, "--out", "fit.nc").table(), plain)
    assert_frame_equal(cli("fit", "folder", "y ~ .", *MAP, "--stream").table(), plain)
    predicted = [
        cli("predict", "fit.nc", each).table() for each in ("folder", SAMPLES / "trial.csv")
    ]
    assert_frame_equal(*predicted)


@pytest.mark.parametrize("formula", ["y ~ I(v**2) + tree", "y ~ ."])
@pytest.mark.parametrize("how", [(), ("--stream",)])
def test_a_header_in_another_case(cli, formula, how):
    table = pd.read_csv("linear.csv")[["y", "v", "tree"]].assign(w=2)
    table.to_csv("lower.csv", index=False)
    table.rename(columns=str.upper).to_csv("upper.csv", index=False)
    lower, upper = (
        cli("fit", f"{n}.csv", formula.replace(".", ". - w"), "--weights", "w", *MAP, *how)
        for n in ("lower", "upper")
    )
    assert upper.table()["estimate"].tolist() == lower.table()["estimate"].tolist()
    assert "'Y' as 'y'" in upper.err


def test_weights_in_another_case_and_two_columns_that_match(cli):
    Path("t.csv").write_text("y,Pay,PAY,W\n1,2,3,1\n2,3,5,2\n4,4,4,1\n3,1,0,1\n")
    cli("fit", "t.csv", "y ~ pay").refused("no column 'pay'")
    assert "'W' as 'w'" in cli("fit", "t.csv", "y ~ PAY", "--weights", "w", *MAP).err


def test_no_header(cli, line):
    line.to_csv("t.data", index=False, header=False, sep=" ")
    cli("fit", "t.data", "column_2 ~ .").refused("--no-header")
    table = cli("fit", "t.data", "column_2 ~ .", "--no-header", *MAP).table()
    assert table["estimate"][:2].tolist() == pytest.approx([1.4, 0.8])
    Path("a.toml").write_text(
        'formula = "column_2 ~ ."\nmethod = "map"\n[data]\nfile = "t.data"\nheader = false'
    )
    assert_frame_equal(cli("run", "a.toml", "--format", "csv").table(), table)


@pytest.mark.parametrize("days", [("2024-01-15", "2024-02-01"), ("15/01/2024", "01/02/2024")])
@pytest.mark.parametrize("declared", [("y ~ C(day)",), ("y ~ day", "--text", "day")])
def test_dates_as_labels_predict_again(cli, days, declared):
    pd.DataFrame({"y": [1, 5, 3, 7], "day": days * 2}).to_csv("t.csv", index=False)
    cli("fit", "t.csv", "y ~ day").refused("'day' holds dates")
    cli("fit", "t.csv", *declared, *MAP, "--out", "fit.nc")
    assert cli("predict", "fit.nc", "t.csv").table()["estimate"].tolist() == pytest.approx(
        [2, 6] * 2
    )


def test_the_trials_of_cbind_in_another_case_are_predicted_for(cli):
    Path("lower.csv").write_text("hits,misses\n1,9\n5,5\n")
    Path("upper.csv").write_text("HITS,MISSES\n1,9\n5,15\n")
    cli("fit", "lower.csv", "cbind(hits, misses) ~ 1", *MAP, "--out", "fit.nc")
    found = cli("predict", "fit.nc", "upper.csv").table()["estimate"]
    assert found.tolist() == pytest.approx([3, 6])
