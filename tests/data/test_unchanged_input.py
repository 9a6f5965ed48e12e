"""What reaches the model is what the user had: gaps stay gaps, and labels stay distinct."""

import datetime as dt
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyreadstat
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from pyarrow import parquet

import bayeslin as bl
from bayeslin.cli import main
from bayeslin.data.partitions.batches import Batches
from bayeslin.data.reading.files import read_chunks

SAMPLES = Path(__file__).with_name("samples")
RNG = np.random.default_rng(0)
GROUP = np.arange(60) % 12
X = RNG.normal(size=(60, 1))
Y = X[:, 0] + GROUP + RNG.normal(size=60)


def mle(formula=None, **options):
    return bl.LinearRegression(formula, method="map", **options)


def hidden(values):
    return np.ma.masked_equal(np.r_[-999, values[1:]], -999)


@pytest.mark.parametrize("shape", [(60,), (60, 1)])
@pytest.mark.filterwarnings("ignore:A column-vector")
def test_a_masked_response_is_missing(shape):
    with pytest.raises(bl.DataError, match=r"y contains NaN.*row 0"):
        mle().fit(X, hidden(Y).reshape(shape))
    with pytest.raises(bl.DataError, match=r"y contains NaN.*row 0"):
        bl.LogisticRegression(method="map").fit(X, hidden(GROUP % 2).reshape(shape))


def test_masked_weights_and_predictors_are_missing():
    with pytest.raises(bl.DataError, match="sample_weight contains NaN in row 0"):
        mle().fit(X, Y, sample_weight=np.ma.array(np.ones(60), mask=Y[0] == Y))
    with pytest.raises(bl.DataError, match="masked cells"):
        mle().fit(hidden(Y)[:, None], Y)
    with pytest.raises(bl.DataError, match="y contains NaN"):
        mle().fit(X, Y).score(X, hidden(Y))
    with pytest.warns(bl.DataWarning, match="missing"):
        fit = mle("y ~ x").fit({"x": X[:, 0], "y": hidden(Y)})
    assert_allclose(fit.coef_, np.polyfit(X[1:, 0], Y[1:], 1)[0])


def test_a_mask_reaches_dask_partitions():
    rows = pytest.importorskip("dask.array").from_array(X, chunks=(20, 1))
    with pytest.raises(bl.DataError, match="y contains NaN"):
        mle().fit(rows, hidden(Y))


def test_dask_fits_the_rows_that_compute_gives(tmp_path):
    dd = pytest.importorskip("dask.dataframe")
    for number in range(10):
        cells = np.random.default_rng(number).normal(size=(30, 12))
        pd.DataFrame(cells, columns=list("yxabcdefghij")).to_parquet(tmp_path / f"{number}.parquet")
    files = dd.read_parquet(tmp_path)[["y", "x"]]
    for train in files.random_split([0.7, 0.3], 0)[0], files.sample(frac=0.7, random_state=0):
        rows = train.compute()
        slope = np.polyfit(rows["x"], rows["y"], 1)[0]
        assert_allclose(mle("y ~ x").fit(train).coef_, slope)
        assert_allclose(mle().fit(train[["x"]], train["y"]).coef_, slope)


def with_large_ids(kind, path):
    first = 2**100 if kind == "int128" else 2**63 if "uint" in kind else 2**60
    ids = [None, *(first + int(each) for each in GROUP[1:])]
    if kind in ("polars", "int128"):
        pl = pytest.importorskip("polars")
        ids = pl.Series(ids, dtype=pl.Int128 if kind == "int128" else pl.Int64)
        return pl.DataFrame({"y": Y, "id": ids})
    table = pa.table({"y": Y, "id": pa.array(ids, "uint64" if "uint" in kind else "int64")})
    if "file" in kind:
        parquet.write_table(table, path)
        return bl.read_table(path)
    return table


@pytest.mark.parametrize("kind", ["arrow", "uint", "polars", "int128", "file", "uint file"])
def test_large_ids_with_a_null_stay_distinct(kind, tmp_path):
    table = with_large_ids(kind, tmp_path / "t")
    with pytest.warns(bl.DataWarning, match="missing"):
        fit = mle("y ~ 0 + C(id)").fit(table)
    assert_allclose(fit.coef_, pd.Series(Y[1:]).groupby(GROUP[1:]).mean())
    fit.save(tmp_path / "fit.nc", include_data=True)
    assert_allclose(bl.load(tmp_path / "fit.nc").predict(table[1:]), fit.predict(table[1:]))


def test_int128_is_a_number_and_a_response(tmp_path):
    pl = pytest.importorskip("polars")
    table = pl.DataFrame({"n": pl.Series(GROUP).cast(pl.Int128)})
    assert_allclose(mle().fit(table, Y).coef_, np.polyfit(GROUP, Y, 1)[0])
    assert_allclose(mle().fit(X, table["n"]).coef_, np.polyfit(X[:, 0], GROUP, 1)[0])
    table.write_parquet(tmp_path / "t")
    with pytest.raises(bl.DataError, match=r"Arrow cannot read.*Polars"):
        bl.read_table(tmp_path / "t")


def test_ids_that_floats_have_already_rounded_are_named():
    with pytest.warns(bl.DataWarning, match="may have merged"):
        mle("y ~ C(id)").fit(pd.DataFrame({"y": Y, "id": 2.0**53 + GROUP}))


@pytest.mark.parametrize(
    "labels", [["1.1", "1.10", "1.2"], ["1", "01", "001"], [f"{10**20 + n}" for n in range(3)]]
)
def test_labels_that_read_as_one_number(labels, tmp_path, capsys):
    path = tmp_path / "t.csv"
    pd.DataFrame({"y": Y, "g": np.take(labels, GROUP % 3)}).to_csv(path, index=False)
    with pytest.warns(bl.DataWarning, match=rf"text=\['g'\].*'{labels[1]}' on line 3"):
        bl.read_table(path)
    assert bl.read_table(path, text=["g"])["g"].nunique() == 3
    for formula in ("y ~ C(g)", "y ~ (1 | g)"):
        command = ["fit", str(path), formula, "--method", "map"]
        assert main(command) == 2
        assert "same number" in capsys.readouterr().err
        assert main([*command, "--text", "g"]) == 0


def test_labels_that_read_as_one_number_in_two_files(tmp_path, capsys):
    for name, labels in (("a", ["1.1", "1.2"]), ("b", ["1.10", "1.2"])):
        table = pd.DataFrame({"y": Y, "g": np.take(labels, GROUP % 2)})
        table.to_csv(tmp_path / f"{name}.csv", index=False)
    assert main(["fit", str(tmp_path), "y ~ C(g)"]) == 2
    assert "same number" in capsys.readouterr().err


@pytest.mark.filterwarnings("error")
def test_one_value_written_in_two_ways_is_no_label(tmp_path):
    (path := tmp_path / "t.csv").write_text("x,n\n" + "2,01\n2.0,02\n0.50,10\n" * 3)
    assert bl.read_table(path)["x"].tolist() == [2, 2, 0.5] * 3


DAYS = pd.Series(pd.Timestamp("2024-01-01") + pd.to_timedelta(GROUP, "D"))
TENTHS = pd.Series(GROUP / 10 + 0.01)
SAME_GROUPS = {
    "dates": [DAYS, DAYS.dt.date, DAYS.dt.strftime("%F"), DAYS.dt.strftime("%FT%T")],
    "zones": [DAYS.dt.tz_localize("UTC"), DAYS.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")],
    "floats": [TENTHS, TENTHS.astype("float32")],
}


@pytest.mark.parametrize("formula", ["y ~ (1 | g)", "y ~ C(g)"])
@pytest.mark.parametrize("kind", SAME_GROUPS)
def test_a_label_is_known_in_another_type(kind, formula):
    tables = [pd.DataFrame({"y": Y, "g": each}) for each in SAME_GROUPS[kind]]
    for fitted in tables[0], tables[-1]:
        fit = mle(formula).fit(fitted)
        for table in tables:
            assert_allclose(fit.predict(table), fit.predict(fitted))


def test_dates_that_cannot_be_matched_are_refused():
    written, zoned = DAYS.dt.strftime("%d/%m/%Y"), DAYS.dt.tz_localize("UTC")
    for fitted, given in ((DAYS, written), (written, DAYS), (DAYS, zoned)):
        fit = mle("y ~ (1 | g)").fit(pd.DataFrame({"y": Y, "g": fitted}))
        with pytest.raises(bl.DataError, match="the type that it had in the fit"):
            fit.predict(pd.DataFrame({"g": given}))


@pytest.mark.parametrize(
    ("fitted", "new"), [(DAYS, ["2025-01-01", "new"]), (TENTHS, [0.11 + 1e-12, 9.5])]
)
@pytest.mark.filterwarnings("ignore::bayeslin.DataWarning")
def test_a_new_group_is_still_new(fitted, new):
    fit = mle("y ~ (1 | g)").fit(pd.DataFrame({"y": Y, "g": fitted}))
    assert_allclose(fit.predict(pd.DataFrame({"g": new})), fit.intercept_)


@pytest.mark.parametrize("levels", [[10, 20, 5], [0.5, 2.0, 1.5]])
def test_a_categorical_of_numbers_in_parquet_is_a_factor(levels, tmp_path, capsys):
    table = pd.DataFrame({"y": Y, "g": pd.Categorical(np.take(levels, np.sort(GROUP) % 3))})
    table.to_parquet(path := tmp_path / "whole")
    assert_frame_equal(bl.read_table(path), table)
    in_batches = mle("y ~ g").fit(Batches(lambda: read_chunks(path, 7)))
    assert_allclose(in_batches.coef_, mle("y ~ g").fit(table).coef_)
    table[:7].to_parquet(tmp_path / "a.parquet")
    table[7:].to_parquet(tmp_path / "b.parquet")
    assert main(["fit", str(tmp_path), "y ~ g", "--method", "map"]) == 0
    assert f"g[T.{max(levels)}]" in capsys.readouterr().out


def test_feather_with_intervals(tmp_path):
    cut = pd.cut([1, 9, np.nan, 5], [0, 4, 8, 12])
    pd.DataFrame({"cut": cut, "span": pd.interval_range(0, 4)}).to_feather(tmp_path / "t")
    table = bl.read_table(tmp_path / "t")
    assert table["cut"].equals(pd.Series(cut.rename_categories(str)))
    assert table["span"][0] == "(0, 1]"
    # pandas must still read its own.
    pd.DataFrame({"span": pd.interval_range(0, 4)}).to_feather(tmp_path / "t")
    assert pd.read_feather(tmp_path / "t")["span"].dtype == "interval"


@pytest.mark.parametrize("write", [pyreadstat.write_dta, pyreadstat.write_sav])
def test_each_code_keeps_a_level_of_its_own(write, tmp_path):
    labels = {"q": {1: "other", 2: "", 3: "other", 4: "yes"}}
    write(pd.DataFrame({"q": [4, 3, 2, 1]}), tmp_path / "t", variable_value_labels=labels)
    levels = ["other (1)", "2", "other (3)", "yes"]
    assert bl.read_table(tmp_path / "t")["q"].equals(
        pd.Series(pd.Categorical(levels[::-1], levels))
    )


@pytest.mark.parametrize("form", ["TIME8", "DTIME11"])
def test_an_spss_duration_keeps_its_days(form, tmp_path):
    table = pd.DataFrame({"stay": [30 * 3600.0, np.nan, -90.0], "n": [1, 2, 3]})
    pyreadstat.write_sav(table, tmp_path / "t", variable_format={"stay": form})
    stay = bl.read_table(tmp_path / "t")["stay"]
    assert stay.dropna().tolist() == [dt.timedelta(hours=30), dt.timedelta(seconds=-90)]


@pytest.mark.parametrize("version", [114, 118])
def test_stata_in_latin_1(version, tmp_path):
    table, path = pd.DataFrame({"y": [1, 2.5], "site": ["Z?rich", "Bern"]}), tmp_path / "t"
    table.to_stata(path, version=version, write_index=False)
    path.write_bytes(path.read_bytes().replace(b"Z?r", b"Z\xfcr"))
    assert bl.read_table(path, encoding="latin-1")["site"].tolist() == ["Zürich", "Bern"]
    assert bl.read_table(path)["y"].tolist() == [1, 2.5]
    if version == 118:  # It claims to be UTF-8.
        with pytest.raises(bl.DataError, match=r"'site' could not be read.*encoding"):
            mle("y ~ site").fit(bl.read_table(path))


def test_rs_odd_columns():
    table = bl.read_table(SAMPLES / "odd.rda")
    assert table["digits"].fillna("gap").tolist() == ["1", "0.3", "gap"]
    assert table["counts"].fillna("gap").tolist() == ["100000", "gap", "3"]
    assert table["gap"].tolist() == ["a", "<NA>", "b"]
    assert_allclose(mle("y ~ 1").fit(table).intercept_, 8 / 3)
    for name, why in (("survived", "Surv"), ("nested", "each row"), ("latin", "encoding")):
        with pytest.raises(bl.DataError, match=f"'{name}' could not be read.*{why}"):
            mle(f"y ~ {name}").fit(table)
    assert bl.read_table(SAMPLES / "odd.rda", encoding="latin-1")["latin"][1] == "Zü"


def test_rs_unmarked_text_and_repeated_names():
    table = bl.read_table(SAMPLES / "unmarked.rds")
    assert table.to_numpy().tolist() == [["Zürich", "Zürich"], ["Bern", "Bern"]]
    with pytest.raises(bl.DataError, match="2 columns are named 'x'"):
        bl.read_table(SAMPLES / "twice.rds")


@pytest.mark.parametrize("cell", [r'"5\" pipe"', r'"5\""', r'"a \"b\""'])
@pytest.mark.parametrize("before", [0, 150])
def test_write_tables_escaped_quotation_mark_is_not_moved(cell, before, tmp_path):
    (path := tmp_path / "t").write_text('"size";"y"\n' + '"a";1\n' * before + f'{cell};2\n"b";3\n')
    with pytest.raises(bl.DataError, match=f"Line {before + 2} .*qmethod"):
        bl.read_table(path)


def test_a_backslash_may_end_a_quoted_cell(tmp_path):
    (path := tmp_path / "t").write_text('"folder";"y"\n' + '"C:\\data\\";1\n' * 150)
    assert set(bl.read_table(path)["folder"]) == {"C:\\data\\"}
