"""Turn columns of text into numbers, booleans, dates and labels."""

import bisect
from collections import Counter
from collections.abc import Iterable

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bayeslin.data.reading import spellings
from bayeslin.data.reading.layout import ROW_NAMES, TOTAL, TextRows
from bayeslin.data.reading.options import Options
from bayeslin.data.reading.spellings import SAMPLE, Cells
from bayeslin.data.variables.columns import as_series, require_columns
from bayeslin.errors import DataError, DataWarning, listing, remedy_first, warn
from bayeslin.parallel import parallel_map

# Missing among labels. "None", "-" and the like are common levels, so they stay.
MISSING_LABELS = ("NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "#N/A", "<NA>", r"\N")
# Missing among numbers and booleans. The doubtful ones may mean zero, or a broken formula.
MISSING = ("na", "Na", "NAN", "Null", "n.a.", "N.A.", ".", "?", "missing", "Missing", "缺失")
ERRORS = ("#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!")
DOUBTFUL = ("None", "none", "NONE", "-", "--", "–", "—", "无", *ERRORS)
ABSENT = pa.array(("", *MISSING_LABELS, *MISSING, *DOUBTFUL))
# Numbers as labels are written. 2 and 2.0, or 1000 and 1,000, are plainly one value.
CODE = r"^-?\d+(?:\.\d*[1-9]\d*)?$"
MOST_SPELLINGS = 10_000
_ROWS_FOR_THREADS = 10_000


class CellReader:
    """Types the columns of one file, and holds later chunks to what earlier ones showed."""

    def __init__(
        self, header: list[str], options: Options, separator: str | None, stored: set[int]
    ) -> None:
        """`stored` lists the columns in which a workbook holds numbers, which have no locale."""
        header = spelt_as(options.expected, header)
        self.names = _distinct(header)
        require_columns(pd.DataFrame(columns=self.names), options.text)
        self.text = {*options.text, ROW_NAMES}
        self.decimal, self.separator = options.decimal, separator
        self.stored = {self.names[position] for position in stored}
        self.unnamed = [new for old, new in zip(header, self.names, strict=True) if not old]
        self.kept: list[str] = []
        self.labels = options.labels
        self.spelt: dict[str, dict[float, str]] = {}  # as `labels`, for the other columns
        # The forms that fit each column's cells so far. A column of labels has none.
        self.forms: dict[str, list[str]] = {name: [] for name in self.text}
        self.warned: set[tuple[str, str]] = set()

    def frame(self, rows: TextRows) -> pd.DataFrame:
        self.lines = rows["line"].to_numpy()
        cells, columns = self._named_columns(rows), {}
        each = parallel_map if len(rows) > _ROWS_FOR_THREADS else map
        read = each(lambda name: self._readings(name, cells[name]), list(cells))
        readings = dict(zip(cells, list(read), strict=True))
        shown = {mark for mark in ".," for found in readings.values() if list(found) == [mark]}
        for name, column in cells.items():
            if not readings[name] and name not in self.forms:
                self._warn_of_text(name, _without(column, ABSENT))
            found = readings[name] and self._choose(name, column, readings[name], shown)
            columns[name] = next(iter(found.values())) if found else self._labels(name, column)
            if not found or columns[name].null_count < len(column):
                self.forms[name] = list(found)
            if found and pa.types.is_primitive(columns[name].type):
                self._check_merging(name, column, columns[name])
            if found and columns[name].null_count:
                advice = "which was read as missing. Write the value if the cell has one."
                self._warn(name, column, pc.is_in(column, pa.array(DOUBTFUL)), advice)
        return to_frame(columns).set_axis(self.lines)

    def _named_columns(self, rows: TextRows) -> dict[str, Cells]:
        """All but the columns with neither a name nor a value."""
        cells = dict(zip(self.names, rows.columns, strict=False))
        for name in self.unnamed:
            filled = pc.not_equal(cells[name], "")
            if self.kept and name not in self.kept and pc.any(filled).as_py():
                where = self._cell(name, cells[name], filled)
                raise DataError(f"{where}, but has no name. Name it, or delete the cell.")
            advice = "but no name in the file, so it got that one. Name the column."
            self._warn(name, cells[name], filled, advice)
            if name not in self.kept and not pc.any(filled).as_py():
                del cells[name]
        self.kept = list(cells)
        return cells

    def _readings(self, name: str, cells: Cells) -> dict[str, Cells]:
        """The column under each form that fits it and fitted the rows above."""
        if (known := self.forms.get(name)) == []:
            return {}
        values = _without(cells, ABSENT)
        if not known and values.null_count == len(values) and set(cells.to_pylist()) & {*DOUBTFUL}:
            return {}
        # A typed 1,234.5 shows its marks, which a workbook's own numbers do not.
        own = name in self.stored and not pc.any(pc.match_like(values, "%,___.%")).as_py()
        marks = [spellings.STORED] if own else list(self.decimal or ".,")
        forms = known or spellings.likely_forms(values, marks)
        if found := spellings.read(values, forms):
            return found
        if known:
            rows = np.arange(len(values))
            at = bisect.bisect(rows, 0, key=lambda n: not spellings.read(values[: n + 1], forms))
            raise DataError(
                f"{self._cell(name, values, pa.array(rows == at))}, unlike the rows above it. "
                f"Correct the cell, empty it if it is missing, or pass text=[{name!r}] (--text)."
            )
        return {}

    def _warn_of_text(self, name: str, values: Cells) -> None:
        sample = set(spellings.first_cells(values))
        if all(map(spellings.DATE.fullmatch, sample)):
            advice = (
                "but not every cell is a date, so it was kept as text. Write dates as YYYY-MM-DD."
            )
            self._warn(name, values, pc.is_valid(values), advice)
        elif len(sample) > SAMPLE // 2 and all(map(spellings.WITH_UNIT.fullmatch, sample)):
            advice = "so it was kept as text. Remove units and signs to read numbers."
            self._warn(name, values, pc.match_substring_regex(values, r"[^\d.+-]"), advice)

    def _choose(self, name: str, cells: Cells, found: dict[str, Cells], shown: set[str]) -> dict:
        """The readings that agree, or the one that the decimal marks `shown` so far support."""
        doubt = "which may show thousands or decimals"
        fix = "Pass decimal='.' or decimal=',' (--decimal) to name the decimal mark."
        if list(found) == [","] and len(shown) == 2:
            advice = f"read with a decimal comma, though other columns have points. {fix}"
            self._warn(name, cells, pc.match_substring(cells, ","), advice)
        first, *others = found.values()
        if all(map(first.equals, others)):
            return found
        marked = pc.match_substring_regex(cells, r"\d[-/.,]")
        points_only = not pc.any(pc.match_substring(cells, ",")).as_py()
        if "." not in found:
            doubt, fix = "whose day and month could be swapped", "Write dates as YYYY-MM-DD."
        elif len(shown) == 1:
            if "," in shown and points_only and self.separator == ",":
                self._warn(name, cells, marked, f"whose point was read as thousands. {fix}")
            return {mark: found[mark] for mark in shown}
        elif points_only and self.separator != ";":
            if self.separator != ",":
                self._warn(name, cells, marked, f"whose point was read as decimal. {fix}")
            shown.add(".")
            return {".": found["."]}
        if name in self.forms:
            raise DataError(f"{self._cell(name, cells, marked)}, {doubt}. {fix}")
        self._warn(name, cells, marked, f"{doubt}, so it was kept as text. {fix}")
        return {}

    def _check_merging(self, name: str, cells: Cells, numbers: Cells) -> None:
        """Labels such as 1.1 and 1.10, or 1 and 01, become one number."""
        if (is_label := name in self.labels) or _may_be_labels(cells, numbers):
            seen = self.labels[name] if is_label else self.spelt.setdefault(name, {})
            distinct = pc.unique(cells)
            distinct = distinct.filter(pc.match_substring_regex(distinct, CODE))
            read = pc.take(numbers, pc.index_in(distinct, cells.combine_chunks()))
            for text, number in zip(distinct.to_pylist(), read.to_pylist(), strict=True):
                if seen.setdefault(number, text) != text:
                    flagged = pc.equal(cells, text)
                    advice = (
                        f"which is the same number as its {seen[number]!r}. For labels that "
                        f"differ, pass text=[{name!r}] (--text)"
                    )
                    if is_label:
                        where = self._cell(name, cells, flagged)
                        raise DataError(f"{where}, {advice}. Otherwise write them alike.")
                    if (name, "merged") not in self.warned:
                        self.warned.add((name, "merged"))
                        self._warn(name, cells, flagged, f"{advice}.")
            if not is_label and len(seen) > MOST_SPELLINGS:
                seen.clear()

    def _labels(self, name: str, cells: Cells) -> Cells:
        if name not in self.text:
            advice = (
                f"which was read as missing. To keep every level, pass text=[{name!r}] (--text)."
            )
            self._warn(name, cells, pc.is_in(cells, pa.array(MISSING_LABELS)), advice)
        if name == self.kept[0]:
            advice = "which was read as data. Delete any rows that add up other rows."
            self._warn(name, cells, pc.match_substring_regex(cells, TOTAL), advice)
        if not pc.all(pc.string_is_ascii(cells)).as_py():
            # Text that looks the same is one level, however its accents and spaces are coded.
            cells = pc.replace_substring(pc.utf8_normalize(cells, "NFC"), "\xa0", " ")
        return _without(cells, pa.array([""] if name in self.text else ["", *MISSING_LABELS]))

    def _cell(self, name: str, cells: Cells, flagged: Cells) -> str:
        at = max(pc.index(flagged, True).as_py(), 0)
        return f"Column {name!r} has {str(cells[at])[:60]!r} on line {self.lines[at]}"

    def _warn(self, name: str, cells: Cells, flagged: Cells, advice: str) -> None:
        """`advice` ends the sentence about the first flagged cell, and adds one of remedy."""
        if (name, advice) not in self.warned and pc.any(flagged).as_py():
            self.warned.add((name, advice))
            warn(remedy_first(f"{self._cell(name, cells, flagged)}, {advice}"), DataWarning)


def _may_be_labels(cells: Cells, numbers: Cells) -> bool:
    """A quick test that spares measurements and plain integers a search of all their cells."""
    if pa.types.is_integer(numbers.type):
        padded = pc.and_(pc.starts_with(cells, "0"), pc.greater(pc.binary_length(cells), 1))
        return bool(pc.any(padded).as_py())
    first = cells[:1000]
    return pa.types.is_floating(numbers.type) and len(pc.unique(first)) <= 0.75 * len(first)


def spelt_as(expected: Iterable[str], names: list[str]) -> list[str]:
    """Rename a column that differs from an expected one only by case, if no other does."""
    names, expected = list(names), set(expected)
    for wanted in sorted(expected.difference(names)):
        alike = [at for at, name in enumerate(names) if name.casefold() == wanted.casefold()]
        if len(alike) == 1 and names[alike[0]] not in expected:
            warn(
                f"Check that the names mean the same. Read the column {names[alike[0]]!r} as "
                f"{wanted!r}.",
                DataWarning,
            )
            names[alike[0]] = wanted
    return names


def to_frame(columns: dict[str, Cells]) -> pd.DataFrame:
    """NumPy types, except where a missing value would cost booleans or digits."""
    frame = pa.table(columns).to_pandas(use_threads=False)
    for name, column in columns.items():
        if column.null_count and pa.types.is_boolean(column.type):
            frame[name] = frame[name].astype("boolean")
        elif column.null_count and column.type in (pa.int64(), pa.uint64()):
            frame[name] = as_series(column)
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
            "Give each column its own name. Renamed by position the columns that share a name: "
            f"{listing(renamed)}.",
            DataWarning,
        )
    return names


def _without(cells: Cells, absent: pa.Array) -> Cells:
    missing = pc.is_in(cells, absent)
    return pc.if_else(missing, None, cells) if pc.any(missing).as_py() else cells
