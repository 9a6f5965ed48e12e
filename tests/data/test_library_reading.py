"""What Arrow, calamine and the standard library read for us must be read as the docs say."""

import datetime as dt
import gc
import io
import sys

import openpyxl
import pytest

import bayeslin as bl


@pytest.mark.parametrize("form", ["mm-dd-yy", "d-mmm-yy", "dd/mm/yyyy", 'yyyy"年"m"月"d"日"'])
def test_a_serial_number_with_a_date_format_is_a_date(form, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["day", "n"])
    book.active.append([45306, 45306])
    book.active["A2"].number_format = form
    book.save(tmp_path / "t.xlsx")
    table = bl.read_table(tmp_path / "t.xlsx")
    assert table.to_dict("list") == {"day": [dt.date(2024, 1, 15)], "n": [45306]}


# The csv module splits the first 100 lines, and Arrow those below.
ABOVE = pytest.mark.parametrize("above", [1, 98, 99, 150])


@ABOVE
@pytest.mark.parametrize(
    ("written", "read"),
    [(' "x"', "x"), ('"say ""x"""', 'say "x"'), ('5" nail', '5" nail'), ('"a\nb"', "a\nb")],
)
def test_quotation_marks(written, read, above, tmp_path):
    (tmp_path / "t").write_text("n,g\n" + "1,a\n" * above + f"2,{written}\n3,c")
    assert bl.read_table(tmp_path / "t")["g"].tolist() == ["a"] * above + [read, "c"]


@ABOVE
@pytest.mark.parametrize(
    ("end", "fault"),
    [
        ('2,"b\n', "opens a quotation"),
        ('2,"b', "opens a quotation"),
        ('2,"b\n3,c\n4,"d\n', "opens a quotation"),
        ("2\n3,c\n", "has 1 cells"),
    ],
)
def test_a_broken_row_is_named(end, fault, above, tmp_path):
    (tmp_path / "t").write_text("n,g\n" + "1,a\n" * above + end)
    with pytest.raises(bl.DataError, match=f"Line {above + 2} {fault}"):
        bl.read_table(tmp_path / "t")


@ABOVE
@pytest.mark.parametrize("row", ["1 a\n", "1 a  \n", "  1   a\n", "1 , a\n", '"1";"a"\n'])
def test_padding(row, above, tmp_path):
    (tmp_path / "t").write_text(row.replace("1", "n").replace("a", "g") + row * (above + 2))
    table = bl.read_table(tmp_path / "t")
    assert table.to_dict("list") == {"n": [1] * (above + 2), "g": ["a"] * (above + 2)}


@pytest.mark.parametrize("above", [0, 98, 99, 150])
@pytest.mark.parametrize("gap", ["", '""'])
def test_a_gap_in_a_single_column_gets_a_warning(gap, above, tmp_path):
    (tmp_path / "t").write_text("n\n" + "1\n" * above + f"{gap}\n2\n")
    with pytest.warns(bl.DataWarning, match=f"Write NA.*Line {above + 2} "):
        assert len(bl.read_table(tmp_path / "t")) == above + 1


def test_standard_input_stays_open(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(b"a\n1\n"))))
    bl.read_table("-")
    gc.collect()
    assert not sys.stdin.closed
