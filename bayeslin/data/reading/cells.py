"""Turn columns of text into numbers, booleans and labels."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bayeslin.data.reading.layout import Rows
from bayeslin.errors import DataError, DataWarning, listing, suggestion, warn

# Missing among labels. "None", "-" and the like are common levels, so they stay.
MISSING_LABELS = ("NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "#N/A", "<NA>", r"\N")
# Missing among numbers and booleans. The doubtful ones may mean zero, or a broken formula.
MISSING = ("na", "Na", "NAN", "Null", "n.a.", "N.A.", ".", "?", "missing", "Missing", "缺失")
ERRORS = ("#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!")
DOUBTFUL = ("None", "none", "NONE", "-", "--", "–", "—", "无", *ERRORS)
ABSENT = pa.array(("", *MISSING_LABELS, *MISSING, *DOUBTFUL))
NULL = pa.scalar(None, pa.string())
SAMPLE = 24
CURRENCY = "$€£¥￥"
ASCII_FORMS = str.maketrans("−－．，＋\xa0\u2009\u202f’", "--.,+   '")
WITH_UNIT = re.compile(rf"[-+(]?[{CURRENCY}]?\d[\d.,\s]*(?:[^\d\s]{{1,6}})?")
SPELLINGS = {
    mark: re.compile(
        rf"(?:\d+|[1-9]\d{{0,2}}(?:[{group} ']\d{{3}})+|(?=[{mark}]\d))(?:[{mark}]\d*)?"
        r"(?:[eE][-+]?\d+)?|(?i:inf|infinity)"
    )
    for mark, group in (".,", ",.")
}


class CellReader:
    """Types the columns of one file, and holds later chunks to what earlier ones showed."""

    def __init__(
        self,
        names: list[str],
        text: list[str],
        decimal: str | None,
        separator: str | None,
        stored: set[int],
    ) -> None:
        """`stored` lists the columns in which a workbook holds numbers, which have no locale."""
        self.header = names
        self.names = _distinct(names)
        require_columns(text, self.names)
        self.text = text
        self.decimal = decimal
        self.separator = separator
        self.stored = {self.names[position] for position in stored}
        self.kept: list[int] = []
        self.kinds: dict[str, str] = {}
        self.marks: dict[str, str] = {}
        self.warned: set[tuple[str, str]] = set()

    def frame(self, rows: Rows) -> pd.DataFrame:
        self.lines = rows.lines
        cells = self._named_columns(rows)
        values = {
            name: _without(column, ABSENT)
            for name, column in cells.items()
            if name not in self.text and self.kinds.get(name) != "text"
        }
        readings = {name: self._readings(name, column) for name, column in values.items()}
        for name, by_mark in readings.items():
            if len(by_mark) == 1 and "" not in by_mark:
                self.marks[name] = next(iter(by_mark))
        columns = {}
        for name, column in cells.items():
            typed = None
            if name in values:
                typed = self._typed(name, column, values[name], readings[name])
            columns[name] = self._labels(name, column) if typed is None else typed
        return to_frame(columns)

    def _named_columns(self, rows: Rows) -> dict[str, pa.ChunkedArray]:
        """All but the columns with neither a name nor a value."""
        kept = []
        for position, column in enumerate(rows.cells.columns):
            name = self.names[position]
            if not self.header[position] and position not in self.kept:
                filled = pc.not_equal(column, "")
                if not pc.any(filled).as_py():
                    continue
                where = self._cell(name, column, filled)
                if self.kept:
                    raise DataError(f"{where}, but has no name. Name it, or delete the cell.")
                warn(f"{where}. It has no name in the file, so it was given that one.", DataWarning)
            kept.append(position)
        self.kept = kept
        return {self.names[position]: rows.cells.column(position) for position in kept}

    def _readings(self, name: str, values: pa.ChunkedArray) -> dict[str, pa.ChunkedArray]:
        """The column as numbers under each decimal mark that fits, or under "" if no matter."""
        if name in self.stored:
            numbers = _cast(values)
            return {} if numbers is None else {"": numbers}
        sample = _sample(values)
        if all(re.fullmatch(r"-?[0-9]+", cell) for cell in sample):
            numbers = _cast(values)
            if numbers is not None and pa.types.is_integer(numbers.type):
                return {"": numbers}
        marks = self.marks.get(name) or self.decimal or ".,"
        tried = {mark: _numbers(values, sample, mark) for mark in marks}
        found = {mark: numbers for mark, numbers in tried.items() if numbers is not None}
        return {"": found["."]} if len(found) == 2 and found["."].equals(found[","]) else found

    def _typed(
        self,
        name: str,
        cells: pa.ChunkedArray,
        values: pa.ChunkedArray,
        readings: dict[str, pa.ChunkedArray],
    ) -> pa.ChunkedArray | None:
        """The column as numbers or booleans, or None if it is text."""
        known = self.kinds.get(name)
        if values.null_count == len(values):
            if not known and pc.any(pc.is_in(cells, pa.array(DOUBTFUL))).as_py():
                return None
            return values.cast(pa.bool_() if known == "booleans" else pa.float64())
        if readings:
            kind, typed = "numbers", self._choose(name, values, readings)
        else:
            kind, typed = "booleans", _booleans(values)
        if known and (typed is None or kind != known):
            raise self._contradiction(name, values)
        if typed is not None:
            self.kinds[name] = kind
            if values.null_count:
                doubtful = pc.is_in(cells, pa.array(DOUBTFUL))
                advice = "which was read as missing. Write the value if it has one."
                self._warn(name, cells, doubtful, advice)
        elif not readings:
            sample = set(_sample(values))
            decorated = all(map(WITH_UNIT.fullmatch, sample)) and not any(map(str.isdigit, sample))
            if decorated and len(sample) > SAMPLE // 2:
                advice = "so it was kept as text. Remove units and signs to use it as numbers."
                self._warn(name, values, pc.match_substring_regex(values, r"[^\d.+-]"), advice)
        return typed

    def _choose(
        self, name: str, values: pa.ChunkedArray, readings: dict[str, pa.ChunkedArray]
    ) -> pa.ChunkedArray | None:
        """The reading that the file's other numbers support."""
        if "" in readings:
            return readings[""]
        shown = set(self.marks.values())
        fix = "Pass decimal='.' or decimal=',' (--decimal) to name the decimal mark."
        if len(readings) == 1:
            if "," in readings and len(shown) == 2:
                advice = f"read with a decimal comma, though other columns have points. {fix}"
                self._warn(name, values, pc.match_substring(values, ","), advice)
            return next(iter(readings.values()))
        marked = pc.match_substring_regex(values, "[.,]")
        points_only = not pc.any(pc.match_substring(values, ",")).as_py()
        if len(shown) == 1:
            (mark,) = shown
            if mark == "," and points_only and self.separator == ",":
                self._warn(name, values, marked, f"whose point was read as thousands. {fix}")
        elif points_only and self.separator != ";":
            mark = "."
            if self.separator != ",":
                self._warn(name, values, marked, f"whose point was read as decimal. {fix}")
        else:
            doubt = "which may show thousands or decimals"
            if name in self.kinds:
                raise DataError(f"{self._cell(name, values, marked)}, {doubt}. {fix}")
            self._warn(name, values, marked, f"{doubt}, so it was kept as text. {fix}")
            return None
        self.marks[name] = mark
        return readings[mark]

    def _labels(self, name: str, cells: pa.ChunkedArray) -> pa.ChunkedArray:
        self.kinds[name] = "text"
        missing = [""]
        if name not in self.text:
            missing += MISSING_LABELS
            advice = f"which was read as missing. If it is a level, pass text=[{name!r}] (--text)."
            self._warn(name, cells, pc.is_in(cells, pa.array(MISSING_LABELS)), advice)
        if not pc.all(pc.string_is_ascii(cells)).as_py():
            # Text that looks the same is one level, however its accents and spaces are coded.
            distinct = pc.unique(cells)
            same = [
                unicodedata.normalize("NFC", cell).replace("\xa0", " ")
                for cell in distinct.to_pylist()
            ]
            cells = pc.take(pa.array(same), pc.index_in(cells, distinct))
        return _without(cells, pa.array(missing))

    def _contradiction(self, name: str, values: pa.ChunkedArray) -> DataError:
        kind = self.kinds[name]
        mark = self.marks.get(name) or self.decimal or "."
        cells = values.to_pylist()
        fits = (
            (lambda cell: cell.lower() in ("true", "false"))
            if kind == "booleans"
            else (lambda cell: _plain([cell, "0" + mark], mark) is not None)
        )
        odd = pa.array([cell is not None and not fits(cell) for cell in cells])
        return DataError(
            f"{self._cell(name, values, odd)}, but the rows above it hold {kind}"
            + (f" with the decimal mark {mark!r}" if name in self.marks else "")
            + f". Correct the cell, empty it if it is missing, or pass text=[{name!r}] (--text)."
        )

    def _cell(self, name: str, cells: pa.ChunkedArray, flagged: pa.ChunkedArray) -> str:
        at = max(pc.index(flagged, True).as_py(), 0)
        return f"Column {name!r} has {str(cells[at])[:60]!r} on line {self.lines[at]}"

    def _warn(
        self, name: str, cells: pa.ChunkedArray, flagged: pa.ChunkedArray, advice: str
    ) -> None:
        if (name, advice) not in self.warned and pc.any(flagged).as_py():
            self.warned.add((name, advice))
            warn(f"{self._cell(name, cells, flagged)}, {advice}", DataWarning)


def require_columns(wanted: Iterable[str], names: list[str]) -> None:
    for name in wanted:
        if name not in names:
            raise DataError(
                f"The file has no column {name!r}, only {listing(names)}.{suggestion(name, names)}"
            )


def spelt_as(expected: Iterable[str], names: list[str]) -> list[str]:
    """Rename a column that differs from an expected one only by case, if no other does."""
    names, expected = list(names), set(expected)
    for wanted in sorted(expected.difference(names)):
        alike = [at for at, name in enumerate(names) if name.casefold() == wanted.casefold()]
        if len(alike) == 1 and names[alike[0]] not in expected:
            warn(f"Read the column {names[alike[0]]!r} as {wanted!r}.", DataWarning)
            names[alike[0]] = wanted
    return names


def to_frame(columns: dict[str, pa.ChunkedArray]) -> pd.DataFrame:
    """NumPy types, except where a missing value would cost booleans or digits."""
    frame = pa.table(columns).to_pandas(use_threads=False)
    for name, column in columns.items():
        if column.null_count and pa.types.is_boolean(column.type):
            frame[name] = frame[name].astype("boolean")
        elif column.null_count and column.type == pa.int64() and np.any(abs(frame[name]) >= 2**53):
            frame[name] = pd.array(column.to_pylist(), dtype="Int64")
    return frame


def _distinct(header: list[str]) -> list[str]:
    """No copy keeps a repeated name, so that a formula cannot pick the wrong one."""
    counts = Counter(header)
    names = []
    for position, name in enumerate(header, 1):
        if not name or counts[name] > 1:
            name = f"{name or 'column'}_{position}"
            while name in counts:
                name += "_"
        names.append(name)
    if renamed := [new for old, new in zip(header, names, strict=True) if old and old != new]:
        warn(
            f"Columns that share a name were renamed by position: {listing(renamed)}.", DataWarning
        )
    return names


def _without(cells: pa.ChunkedArray, spellings: pa.Array) -> pa.ChunkedArray:
    missing = pc.is_in(cells, spellings)
    return pc.if_else(missing, NULL, cells) if pc.any(missing).as_py() else cells


def _sample(values: pa.ChunkedArray) -> list[str]:
    return (values.drop_null() if values.null_count else values)[:SAMPLE].to_pylist()


def _booleans(values: pa.ChunkedArray) -> pa.ChunkedArray | None:
    for part in (pa.array(_sample(values)), values):
        words = pc.ascii_lower(part)
        if not set(pc.unique(words).to_pylist()) <= {"true", "false", None}:
            return None
    return pc.equal(words, "true")


def _cast(values: pa.ChunkedArray) -> pa.ChunkedArray | None:
    """Numbers as programs write them."""
    # Arrow's integer parser alone would take codes such as 0x1F.
    whole = all(cell.lstrip("-").isdigit() for cell in _sample(values)) and (
        pc.all(pc.ascii_is_decimal(pc.ascii_ltrim(values, "-"))).as_py()
    )
    for kind in (pa.int64(), pa.float64()) if whole else (pa.float64(),):
        try:
            return values.cast(kind)
        except pa.ArrowInvalid:
            continue
    return None


def _numbers(values: pa.ChunkedArray, sample: list[str], mark: str) -> pa.ChunkedArray | None:
    """The column as numbers with this decimal mark, if every cell is one."""
    if _plain([*sample, "0" + mark], mark) is None:
        return None
    if mark == ".":
        numbers = _cast(values)
    elif pc.any(pc.match_substring(values, ".")).as_py():
        numbers = None
    else:
        numbers = _cast(pc.replace_substring(values, ",", "."))
    if numbers is not None:
        return numbers
    distinct = pc.unique(values).drop_null()
    plain = _plain(distinct.to_pylist(), mark)
    return None if plain is None else _cast(pc.take(pa.array(plain), pc.index_in(values, distinct)))


def _plain(cells: list[str], mark: str) -> list[str] | None:
    """Respell numbers as people write them, or give None if one is not a number."""
    plain, currencies = [], set()
    # Without marks to show amounts, "(1)" and "2-" may as well be codes or grades.
    amounts = any("." in cell or "," in cell for cell in cells)
    respell = str.maketrans(mark, ".", " '" + ".,".replace(mark, ""))
    for cell in cells:
        sign = ""
        if not cell.isascii():
            cell = re.sub("[０-９]", lambda digit: str(int(digit[0])), cell.translate(ASCII_FORMS))
        bare = cell.strip(CURRENCY + " ")
        if amounts and bare.startswith("(") and bare.endswith(")"):
            sign, bare = "-", bare[1:-1]
        elif bare.startswith(("-", "+")):
            sign, bare = bare[0].strip("+"), bare[1:]
        elif amounts and bare.endswith("-") and not bare.endswith((",-", ".-")):
            sign, bare = "-", bare[:-1]
        bare = bare.strip(CURRENCY + " ")
        currencies.update(set(cell).intersection(CURRENCY))
        if len(currencies) > 1 or not SPELLINGS[mark].fullmatch(bare):
            return None
        plain.append(sign + bare.translate(respell))
    return plain
