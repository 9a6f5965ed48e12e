import datetime as dt

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import bayeslin as bl
from bayeslin.data.reading.files import read_chunks


@pytest.fixture
def read(tmp_path):
    def written(text, /, **options):
        (tmp_path / "table").write_text(text, encoding="utf-8")
        return bl.read_table(tmp_path / "table", **options)

    return written


@pytest.mark.parametrize(
    "text",
    [
        "x y\n0 1.5\n10 2\n",
        "   x     y  \n   0   1.5  \n\n  10     2\n",
        "x y\n0 1,5\n10 2\n",
        '"x";"y"\n"1";0;1,5\n"2";10;2\n',
        '"x" "y"\n"1" 0 1.5\n"2" 10 2\n',
        '"x"\t"y"\n"1"\t0\t1.5\n"2"\t10\t2\n',
        '"x","y"\n"1",0,1.5\n"2",10,2\n',
        '"Title"\n"x","y"\n"0",1.5\n"10",2\n',
        "x,y\n0,1.5,\n10,2,\n",
    ],
)
def test_spaces_and_row_numbers(text, read):
    assert read(text).to_dict() == {"x": {0: 0, 1: 10}, "y": {0: 1.5, 1: 2}}


def test_row_names_become_the_index(read):
    expected = {"mpg": {"Fiat 128": 32.4, "007": 15}}
    assert read('"mpg"\n"Fiat 128" 32.4\n"007" 15\n').to_dict() == expected
    with pytest.warns(bl.DataWarning, match="Line 2 has a cell more"):
        assert read("mpg;n\nFiat 128;32.4;1\n007;15;2\n")[["mpg"]].to_dict() == expected
    with pytest.raises(bl.DataError):  # decimal commas, and no names since the first cell repeats
        read("x,y\n1,2,5\n1,3,5\n")


@pytest.mark.parametrize(
    "text",
    [
        "city\nNew York\nSan Jose\n",
        "body mass\n12\n13\n",
        "full name,n\nA B,1\nC D,2\n",
        "a b\tc\nd e\t1\n",
    ],
)
def test_spaces_inside_cells_do_not_separate(text, read):
    assert len(read(text).columns) == 1 + ("," in text or "\t" in text)


def test_spaces_mixed_with_tabs(read):
    table = read('18.0   8\t"a b"\n15.5   6\t"c"\n', header=False, separator="space")
    assert table.to_numpy().tolist() == [[18, 8, "a b"], [15.5, 6, "c"]]


@pytest.mark.parametrize("separator", [",", ", ", " ", "\t"])
def test_no_header(separator, read):
    text = "5.1,3,setosa\n4.9,?,setosa\n".replace(",", separator)
    with pytest.raises(bl.DataError, match="--no-header"):
        read(text)
    expected = {"column_1": [5.1, 4.9], "column_2": [3, None], "column_3": ["setosa"] * 2}
    assert_frame_equal(read(text, header=False), pd.DataFrame(expected))
    with pytest.raises(bl.OptionError, match="header"):
        read(text, header=False, header_row=1)


def test_a_header_that_recurs_in_its_columns_gets_a_warning(read):
    text = "p,x,s\ne,x,y\np,b,s\n"
    with pytest.warns(bl.DataWarning, match="--no-header.*recur"):
        read(text)
    assert (len(read(text, header=False)), len(read(text, header_row=1))) == (3, 2)
    assert len(read("smoker,age\nsmoker,31\nnever,40\n")) == 2


DAYS = [dt.date(2024, 2, 1), dt.date(2024, 1, 15)] * 2


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%d",
        "%d/%m/%Y",
        "%m/%d/%Y",
        "%d.%m.%Y",
        "%Y/%m/%d",
        "%d %b %Y",
        "%b %d, %Y",
        "%d%b%Y",
        "%m/%d/%y",
        "%Y年%m月%d日",
        "%d-%b-%y",
    ],
)
def test_dates_are_refused_as_predictors_unless_declared_labels(form, read):
    text = "y;day\n" + "".join(f"{y};{day:{form}}\n" for y, day in enumerate(DAYS))
    assert read(text)["day"].tolist() == DAYS
    with pytest.raises(bl.DataError, match="'day' holds dates"):
        bl.LinearRegression("y ~ day").fit(read(text))
    for formula, table in (("y ~ C(day)", read(text)), ("y ~ day", read(text, text="day"))):
        assert abs(bl.LinearRegression(formula, method="map").fit(table).coef_[0]) == pytest.approx(
            1
        )


def test_times_and_a_workbooks_dates(read, tmp_path):
    times = [dt.datetime(2024, 1, 15), dt.datetime(2024, 1, 15, 10, 30)]
    assert read("t,n\n2024-01-15,1\n2024-01-15T10:30:00,2\n")["t"].tolist() == times
    table = pd.DataFrame({"day": DAYS[:2], "t": times})
    table.to_excel(tmp_path / "t.xlsx", index=False)
    assert bl.read_table(tmp_path / "t.xlsx").to_dict() == table.to_dict()


def test_day_and_month_are_never_guessed(read, tmp_path):
    with pytest.warns(bl.DataWarning, match="YYYY-MM-DD.*'01/02/2024' on line 2"):
        assert read("d,n\n01/02/2024,1\n01/03/2024,2\n")["d"][0] == "01/02/2024"
    read("d,n\n15/01/2024,1\n01/02/2024,2\n")
    _, later = read_chunks(tmp_path / "table", rows=1)
    assert later["d"].tolist() == [dt.date(2024, 2, 1)]
