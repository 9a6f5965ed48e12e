import bz2
import decimal
import gzip
import io
import lzma
import random
import sys
import warnings
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from pandas.testing import assert_frame_equal

from bayeslin import LinearRegression
from bayeslin.data.reading import delimited
from bayeslin.data.reading.files import read_chunks, read_table
from bayeslin.errors import DataError, DataWarning, OptionError

PLAIN = "x,n,等级,ok\n1234.5,1,高,True\n-0.25,2,a b,False\n,3,低,True\n"
TABLE = pd.DataFrame(
    {
        "x": [1234.5, -0.25, np.nan],
        "n": [1, 2, 3],
        "等级": ["高", "a b", "低"],
        "ok": [True, False, True],
    }
)
EUROPEAN = PLAIN.replace(",", ";").replace(".", ",")


@pytest.fixture
def save(tmp_path):
    def write(content):
        path = tmp_path / "table"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


def zipped(**members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def workbook(**sheets):
    book, buffer = openpyxl.Workbook(), io.BytesIO()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(buffer)
    return buffer.getvalue()


SHEET = [
    ["Survey"],
    [],
    [None, "x ", "n", "等级", "ok"],
    [None, 1234.5, 1, "高", True],
    [None, -0.25, "2", " a b", False],
    [None, "n/a", 3, "低", True],
]
FORMS = {
    "plain": PLAIN,
    "utf-8 mark": PLAIN.encode("utf-8-sig"),
    "utf-16 tabs": PLAIN.replace(",", "\t").replace("1234.5", "1234.50").encode("utf-16"),
    "crlf": PLAIN.replace("\n", "\r\n"),
    "cr": PLAIN.replace("\n", "\r"),
    "no last line end": PLAIN.rstrip(),
    "decimal commas": EUROPEAN,
    "thousands points": EUROPEAN.replace("1234", "1.234"),
    "thousands spaces": EUROPEAN.replace("1234", "1\xa0234"),
    "thousands commas": PLAIN.replace("1234.5", '"1,234.5"'),
    "accounts": PLAIN.replace("1234.5", "$1234.5").replace("-0.25", "($0.25)"),
    "typography": PLAIN.replace("1234", "１２３４").replace("-", "−"),
    "sep line": "sep=;\n" + EUROPEAN,
    "title": "Survey, 2020\n\n" + EUROPEAN,
    "padded title": "Survey,,,\n,,,\n" + PLAIN,
    "blank rows": PLAIN.replace("\n", "\n\n,,,\n  \n"),
    "empty column": PLAIN.replace("\n", ",\n"),
    "padding": PLAIN.replace(",", " , ").replace("a b", '"a\xa0b"'),
    "capitals": PLAIN.replace("True", "TRUE").replace("\n,", "\nNA,"),
    "gzip": gzip.compress(PLAIN.encode()),
    "bzip2": bz2.compress(PLAIN.encode()),
    "xz": lzma.compress(PLAIN.encode()),
    "zstd": pa.compress(PLAIN.encode(), "zstd", asbytes=True),
    "zip": zipped(table=PLAIN),
    "excel": workbook(data=SHEET),
    "parquet": TABLE.set_axis([7, 3, 9]).to_parquet(),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_table(form, save, monkeypatch):
    path = save(FORMS[form])
    assert_frame_equal(read_table(path), TABLE, check_index_type=True)
    stdin = io.TextIOWrapper(io.BufferedReader(io.BytesIO(path.read_bytes())))
    monkeypatch.setattr(sys, "stdin", stdin)
    assert_frame_equal(read_table("-"), TABLE)
    assert_frame_equal(pd.concat(read_chunks(path, rows=2)), TABLE)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (PLAIN + PLAIN[: PLAIN.index("\n")], "line 5 .* repeats the header"),
        (PLAIN + "Source: a survey\n", "line 5 .*Source"),
        (PLAIN + "\nSource: a survey,,,\n", "line 6 .*Source"),
        (PLAIN.replace("ok\n", "ok\nkg,count,,\n"), "line 2 .* units"),
        ("Exported,today,,\n" + PLAIN, "header_row=2"),
        (PLAIN.replace("\n,", "\n#DIV/0!,"), "'#DIV/0!' on line 4"),
    ],
)
def test_what_is_left_out_is_named(content, message, save):
    with pytest.warns(DataWarning, match=message):
        assert_frame_equal(read_table(save(content)), TABLE)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("a,b\n", "no rows"),
        ("1.5,2,yes\n2.5,3,no\n", "Line 1 .* looks like data"),
        ("a,b,c\n1,2,3\n4,5\n6,7,8\n", "Line 3 has 2 cells"),
        ("a,b\n1,2\n4\n6,7\n", "Line 3 has 1 cells"),
        ('a,b\n1,"x\ny"\n4,5,6\n7,8\n', "Line 4 has 3 cells"),
        ('a,b\n1,x\n2,"y\n3,z\n', "Line 3 opens a quotation"),
        ('a,b\n1,"x\n2,y\n3,"z\n', "Line 2 opens a quotation"),
        (PLAIN.encode("gbk"), "--encoding gbk"),
        ("a,b\n1,2\n".encode("utf-16-le"), "utf-16-le"),
        (FORMS["gzip"][:-9], "cut short"),
        (FORMS["parquet"][:-9], "cut short"),
        (FORMS["excel"][:-99], "cut short"),
        (zipped(one=PLAIN, two=PLAIN), "'one', 'two'"),
        (workbook(one=SHEET, two=SHEET), "--sheet"),
    ],
    ids=lambda value: value if isinstance(value, str) else "bytes",
)
def test_refusals_name_the_cause(content, message, save):
    with pytest.raises(DataError, match=message):
        read_table(save(content))


def test_options_settle_what_is_ambiguous(save):
    assert_frame_equal(read_table(save(PLAIN.encode("gbk")), encoding="gbk"), TABLE)
    assert_frame_equal(read_table(save(workbook(one=[[1]], two=SHEET)), sheet="two"), TABLE)
    assert_frame_equal(read_table(save("a,b,c,d\n" + PLAIN), header_row=2), TABLE)
    assert_frame_equal(read_table(save(PLAIN.replace(",", ":")), separator=":"), TABLE)


@pytest.mark.parametrize(
    "option",
    [{"encoding": "hex"}, {"separator": ";;"}, {"decimal": ""}, {"header_row": 0}, {"sheet": "a"}],
)
def test_bad_options(option, save):
    with pytest.raises(OptionError, match=next(iter(option))):
        read_table(save(PLAIN), **option)


def test_only_local_files_are_read(tmp_path, save):
    with pytest.raises(DataError, match="only local files"):
        read_table(save(PLAIN).as_uri())
    with pytest.raises(DataError, match="No such file"):
        read_table(tmp_path / "absent.csv")


@pytest.mark.parametrize(
    ("cell", "point", "comma"), [("1,234", 1234, 1.234), ("1.234", 1.234, 1234)]
)
def test_thousands_or_decimals(cell, point, comma, save):
    path = save(f"a;b\n{cell};1\n")
    with pytest.warns(DataWarning, match=f"--decimal.*'{cell}' on line 2"):
        assert read_table(path)["a"][0] == cell
    assert read_table(path, decimal=".")["a"][0] == point
    assert read_table(path, decimal=",")["a"][0] == comma
    assert read_table(save(f"a;b\n{cell};0.5\n"))["a"][0] == point
    assert read_table(save(f"a;b\n{cell};0,5\n"))["a"][0] == comma


def test_a_sheet_of_notes_is_passed_over(save):
    with pytest.warns(DataWarning, match="sheet 'data'"):
        table = read_table(save(workbook(notes=[["Read me"], ["Units: kg"]], data=SHEET)))
    assert_frame_equal(table, TABLE)


def test_typed_numbers_among_a_workbooks_own(save):
    rows = [["a", "b"], [1.234, 1.234], ["−1", "1,234"], ["(2)", 1], ["３．５", 1]]
    assert read_table(save(workbook(data=rows))).to_dict("list") == {
        "a": [1.234, -1, -2, 3.5],
        "b": ["1.234", "1,234", "1", "1"],
    }


def test_typed_thousands_among_a_workbooks_own_numbers(save):
    rows = [["a"], [800.5], ["3,380.34"], ["8,455"]]
    assert read_table(save(workbook(data=rows)))["a"].tolist() == [800.5, 3380.34, 8455]


def test_a_workbooks_own_numbers_have_no_locale(save):
    frame = read_table(save(workbook(data=[["a", "b"], [1.234, "0,5"]])))
    assert frame.iloc[0].tolist() == [1.234, 0.5]


@pytest.mark.parametrize("style", [{}, {"sep": ";", "decimal": ","}])
def test_floats_round_trip(style, save):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=500) * 10.0 ** rng.integers(-300, 300, 500), "n": 1})
    path = save(frame.to_csv(index=False, **style))
    assert_frame_equal(read_table(path), frame, check_exact=True)


def test_long_integers_keep_their_digits_beside_a_gap(save):
    assert read_table(save(f"a,b\n{2**53 + 1},1\n,2\n"))["a"][0] == 2**53 + 1


@pytest.mark.parametrize("odd", ["about 3", "0x1F", "10³", "(1)", "2-", "1_0", "1,2,3"])
def test_a_stray_cell_leaves_the_column_as_text(odd, save):
    frame = read_table(save("a;b\n" + "1;2\n" * 40 + f"{odd};2\n"))
    assert frame["a"].tolist() == ["1"] * 40 + [odd]


def test_no_level_is_lost_silently(save):
    path = save("g,id\nNone,007\nNA,010\nEU,\n")
    with pytest.warns(DataWarning, match="'NA' on line 3"):
        assert read_table(path)["g"].fillna("gap").tolist() == ["None", "gap", "EU"]
    frame = read_table(path, text=["g", "id"]).fillna("gap")
    assert frame.to_dict("list") == {"g": ["None", "NA", "EU"], "id": ["007", "010", "gap"]}
    with pytest.raises(DataError, match="Did you mean 'id'"):
        read_table(path, text=["ID"])


def test_a_level_named_average_is_data(save):
    assert len(read_table(save("g,x,\nGood,1,\nPoor,2,\nAverage,3,\n"))) == 3


def test_repeated_and_absent_names(save):
    with pytest.warns(DataWarning, match="'a_1', 'a_3'"):
        assert list(read_table(save("a,b,a\n1,2,3\n"))) == ["a_1", "b", "a_3"]
    with pytest.warns(DataWarning, match="no name"):
        assert list(read_table(save(",b\nx,2\ny,3\n"))) == ["column_1", "b"]
    with pytest.warns(DataWarning, match="no name"):
        assert list(read_table(save("a,,c\n1,2,3\n4,5,6\n"))) == ["a", "column_2", "c"]


def test_last_rows_of_totals_are_skipped(save):
    with pytest.warns(DataWarning, match="Skipped line [45] .*(Total|合计)"):
        table = read_table(save("g,x\na,1\nb,2\n合计,3\nTotal,3\n"))
    assert table.to_dict("list") == {"g": ["a", "b"], "x": [1, 2]}


@pytest.mark.parametrize("typed", ["elm.", "ｅｌｍ"])
def test_a_level_typed_another_way_gets_a_warning(typed, save):
    table = read_table(save(f"g,y\nelm,1\n{typed},2\nash,4\nash,3\n"))
    with pytest.warns(DataWarning, match=f"'elm', '{typed}'"):
        LinearRegression("y ~ g", method="map").fit(table)


def test_totals_that_stay_get_a_warning(save):
    with pytest.warns(DataWarning, match="sums the rows above"):
        read_table(save("a,b\n" + "1,2.5\n" * 6 + "6,15\n"))
    with pytest.warns(DataWarning, match="'Subtotal' on line 3"):
        read_table(save("g,x\na,1\nSubtotal,1\nb,2\n"))


def test_parquet_keeps_level_order_and_a_named_index(save):
    levels = pd.Categorical(["low", "high"], ["low", "high"], ordered=True)
    amounts = [decimal.Decimal("0.30"), decimal.Decimal("1.15")]
    source = pd.DataFrame({"g": levels, "d": amounts}, index=pd.Index(["p", "q"], name="id"))
    frame = read_table(save(source.to_parquet()))
    assert frame.to_dict("list") == {"g": ["low", "high"], "d": [0.3, 1.15], "id": ["p", "q"]}
    assert list(frame["g"].cat.categories) == ["low", "high"]


def test_blocks_may_end_anywhere(save, monkeypatch):
    labels = ["高", 'say "a"', "two\nlines", "a,b", "c", "d", "e"] * 60
    frame = pd.DataFrame({"n": range(len(labels)), "g": labels})
    path = save(frame.to_csv(index=False, lineterminator="\r\n"))
    for size in (7, 64):
        monkeypatch.setattr(delimited, "BLOCK_SIZE", size)
        chunks = list(read_chunks(path, rows=100))
        assert [len(chunk) for chunk in chunks] == [100, 100, 100, 100, 20]
        assert_frame_equal(pd.concat(chunks), frame)


@pytest.mark.parametrize("middle", ["a\n1,2,b\n" * 2000, "long" * 50_000], ids=["lines", "long"])
def test_a_large_file_is_read_alike_on_threads(save, middle):
    frame = pd.DataFrame({"n": range(12_000), "x": [0.25, -1.5, None] * 4000, "g": "a"})
    frame.loc[6000, "g"] = middle.strip()
    assert_frame_equal(read_table(save(frame.to_csv(index=False, na_rep="NA"))), frame)


@pytest.mark.parametrize(
    ("usual", "odd"), [("1", "many"), ("1,5", "2.5"), ("TRUE", "1"), ("15/01/2024", "01/15/2024")]
)
def test_a_later_chunk_cannot_change_a_column(usual, odd, save):
    path = save("a;b\n" + f"{usual};1\n" * 5 + f"{odd};1\n{usual};1\n")
    with pytest.raises(DataError, match=f"'a' has '{odd}' on line 7"):
        list(read_chunks(path, rows=4))


@pytest.mark.parametrize("cell", ["1.5", "TRUE", "2024-01-15"])
def test_a_chunk_of_missing_cells_fixes_no_type(cell, save):
    path = save(f"a,b\nNA,1\n{cell},2\nNA,3\n{cell},4\n")
    chunks = [chunk["a"].dropna().tolist() for chunk in read_chunks(path, rows=1)]
    assert chunks == [[], [read_table(path)["a"][1]]] * 2


def test_later_chunks_follow_the_first(save):
    _, second = read_chunks(save("a;g\n1,5;x\n1.234;07\n"), rows=1)
    assert second.loc[1].tolist() == [1234, "07"]


def test_scrambled_text_gives_a_table_or_a_data_error(save):
    rng = random.Random(0)
    parts = [*',,,;\t\n\n\n"  .-()$\0\r1205aé高', "NA", "True", "Total", "1,234", "1.234", "e9"]
    read = 0
    for _ in range(400):
        path = save(rng.choice(["", "a,b\n", "a;b\n"]) + "".join(rng.choices(parts, k=12)))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DataWarning)
            try:
                read += len(read_table(path)) > 0
                list(read_chunks(path, rows=1))
            except DataError:
                continue
    assert read > 20
