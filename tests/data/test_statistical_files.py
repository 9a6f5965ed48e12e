import datetime as dt
import gzip
import io
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyreadstat
import pytest
from pandas.testing import assert_frame_equal
from pyarrow import feather, parquet

import bayeslin as bl
from bayeslin.data.reading.files import read_chunks

SAMPLES = Path(__file__).with_name("samples")
TRIALS = sorted(each.name for each in SAMPLES.glob("trial*") if each.suffix != ".csv")
GRADES = ["mid", "high", "low", "low", "mid", "low", "high", "mid", "high", "low", "mid", "high"]
X = [1, 2, 0, 1, 0, 0, 1, 2, 2, 0, 1, 0.5]


def estimates(table):
    with pytest.warns(bl.DataWarning, match="missing"):
        return bl.LinearRegression("y ~ .", method="map").fit(table).summary()


@pytest.mark.filterwarnings("ignore:.*Column 'arm' has 'NA'")
@pytest.mark.parametrize("name", TRIALS)
def test_what_r_writes_gives_the_table_and_the_fit_of_the_csv(name):
    table, plain = bl.read_table(SAMPLES / name), bl.read_table(SAMPLES / "trial.csv")
    assert_frame_equal(table.astype({"arm": "str", "dose": float}), plain)
    assert_frame_equal(estimates(table), estimates(plain))
    assert_frame_equal(pd.concat(read_chunks(SAMPLES / name, rows=4)), table)


@pytest.mark.parametrize("name", ["trial.dta", "trial.sav", "trial.rds"])
def test_packed_piped_and_cut_short(name, tmp_path, monkeypatch):
    path, content = tmp_path / "table", (SAMPLES / name).read_bytes()
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(name, content)
    assert_frame_equal(bl.read_table(path), bl.read_table(SAMPLES / name))
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
    assert_frame_equal(bl.read_table("-"), bl.read_table(SAMPLES / name))
    content = gzip.decompress(content) if name.endswith("rds") else content
    path.write_bytes(content[: len(content) // 2])
    with pytest.raises(bl.DataError, match="cut short"):
        bl.read_table(path)


def test_rs_kinds_of_column():
    with pytest.raises(bl.DataError, match=r"'kinds', 'trial'. .*--sheet"):
        bl.read_table(SAMPLES / "workspace.RData")
    table = bl.read_table(SAMPLES / "workspace.RData", sheet="kinds")
    assert table["grade"].dtype == pd.CategoricalDtype(["low", "mid", "high"], ordered=True)
    assert table.loc["Ann"].to_dict() == {
        "grade": "low",
        "day": dt.date(2024, 1, 15),
        "time": dt.datetime(2024, 1, 15, 10, 30),
        "flag": True,
        "id": 2**53 + 1,
        "z": -1,
        "answer": "no",
    }
    assert list(table.loc["Bo"].dropna().index) == ["grade", "z"]


@pytest.mark.filterwarnings("error")
def test_havens_labels_of_text_and_of_missing_codes():
    vote = pd.Categorical(["no", None, "yes"], ["yes", "no"])
    expected = pd.DataFrame({"sex": ["M", "F", "M"], "vote": vote})
    assert_frame_equal(bl.read_table(SAMPLES / "labelled.rds"), expected)


@pytest.mark.parametrize("version", [114, 117, 118, 119])
def test_stata_labels_keep_the_order_of_their_codes(version, tmp_path):
    table = pd.DataFrame({"grade": pd.Categorical(GRADES, ["low", "mid", "high"]), "x": X})
    table["x"] += 0.1
    table.astype({"x": "float32"}).to_stata(tmp_path / "t", version=version, write_index=False)
    assert_frame_equal(bl.read_table(tmp_path / "t"), table, check_exact=True)


def test_missing_codes_are_missing(tmp_path):
    table = pd.DataFrame({"age": [31, 999, 40], "vote": [2, 1, -9], "name": ["a", "", "c"]})
    labels = {"vote": {1: "yes", 2: "no", -9: "refused"}}
    ranges = {"age": [{"lo": 997, "hi": 999}], "vote": [-9]}
    pyreadstat.write_sav(
        table, tmp_path / "spss", variable_value_labels=labels, missing_ranges=ranges
    )
    tagged = table.assign(age=[31, "a", 40], vote=[2, 1, "b"])
    codes = {"age": ["a"], "vote": ["b"]}
    labels = {"vote": {1: "yes", 2: "no", "b": "refused"}}
    pyreadstat.write_dta(
        tagged, tmp_path / "stata", variable_value_labels=labels, missing_user_values=codes
    )
    expected = pd.DataFrame(
        {
            "age": [31, np.nan, 40],
            "vote": pd.Categorical(["no", "yes", None], ["yes", "no"]),
            "name": ["a", None, "c"],
        }
    )
    for name in ("spss", "stata"):
        assert_frame_equal(bl.read_table(tmp_path / name), expected)


def test_a_number_with_one_labelled_value_stays_a_number(tmp_path):
    table = pd.DataFrame({"age": [31, 99, 40]})
    pyreadstat.write_dta(table, tmp_path / "t", variable_value_labels={"age": {99: "unknown"}})
    with pytest.warns(bl.DataWarning, match=r"age \(unknown\)"):
        assert_frame_equal(bl.read_table(tmp_path / "t"), table)


def test_only_whole_numbers_become_integers(tmp_path):
    table = pd.DataFrame({"n": [1, 2], "huge": [1e30, 2], "x": [1 + 1e-12, 2], "gap": [np.nan, 2]})
    pyreadstat.write_sav(table.astype(float), tmp_path / "t")
    assert_frame_equal(bl.read_table(tmp_path / "t"), table, check_exact=True)


def test_sas_transport(tmp_path):
    table = pd.DataFrame({"x": [1.5, np.nan], "g": ["a", "b"], "n": [0, 2]})
    pyreadstat.write_xport(table, tmp_path / "t")
    assert_frame_equal(bl.read_table(tmp_path / "t"), table)


@pytest.mark.parametrize("write", [parquet.write_table, feather.write_feather])
def test_the_order_of_first_appearance_is_not_a_scale(write, tmp_path):
    path, model = tmp_path / "t", bl.OrdinalRegression("grade ~ x", method="map")
    write(pa.table({"grade": pa.array(GRADES).dictionary_encode(), "x": X}), path)
    with pytest.raises(bl.DataError, match="no order"):
        model.fit(bl.read_table(path))
    for ordered in (False, True):
        chosen = pd.DataFrame(
            {"grade": pd.Categorical(GRADES, ["low", "mid", "high"], ordered), "x": X}
        )
        write(pa.Table.from_pandas(chosen), path)
        assert model.fit(bl.read_table(path)).summary()["estimate"]["x"] > 0


def test_nor_are_statas_alphabetical_codes(tmp_path):
    pd.DataFrame({"grade": pd.Categorical(GRADES), "x": X}).to_stata(tmp_path / "t")
    with pytest.raises(bl.DataError, match="no order"):
        bl.OrdinalRegression("grade ~ x").fit(bl.read_table(tmp_path / "t"))


@pytest.mark.parametrize("stdin", [None, io.StringIO()])
def test_a_path_needs_no_standard_input(stdin, monkeypatch):
    monkeypatch.setattr(sys, "stdin", stdin)
    assert len(bl.read_table(SAMPLES / "trial.csv")) == 8
    with pytest.raises(bl.DataError, match="no standard input"):
        bl.read_table("-")


def test_quotation_marks_as_write_table_escapes_them(tmp_path):
    (path := tmp_path / "disks.txt").write_text('"size" "y"\n"1" "5\\" disk" 1\n"2" "\\"b\\"" 2\n')
    assert bl.read_table(path)["size"].tolist() == ['5" disk', '"b"']
