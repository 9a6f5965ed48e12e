"""Find the table in a grid of text: its header, and the rows that are not data."""

import bisect
import itertools
import re
import statistics
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bayeslin.errors import DataError, DataWarning, listing, warn

HEAD_ROWS = 100
TAIL_ROWS = 20
PADDING = " \t\n\r\0\x1a\xa0\u2009\u200b\u202f\u3000\ufeff"
NUMBER = re.compile(r"[-+−(]?[$€£¥]?[.,]?\d[\d.,\s']*(?:[eE][-+]?\d+)?[-)%]?")
NO_UNIT = re.compile(r"[-–—]*|[(\[（].*[)\]）]")
TOTAL = r"(?i)^(?:(?:grand |sub-? ?)?totals?|sum|summe|gesamt|[合总總小][计計])\s*[:：]?$"
AVERAGE = r"(?i)^(?:mean|average|平均值?)\s*[:：]?$"

type Record = tuple[int, list[str]]


@dataclass(frozen=True)
class Rows:
    """Cells as text, with each row's line in the file."""

    cells: pa.Table
    lines: np.ndarray

    def __len__(self) -> int:
        return len(self.lines)

    def __getitem__(self, part: slice) -> "Rows":
        start, stop, _ = part.indices(len(self))
        return Rows(self.cells.slice(start, stop - start), self.lines[part])

    def records(self) -> list[Record]:
        rows = map(list, zip(*(column.to_pylist() for column in self.cells.columns), strict=True))
        return list(zip(self.lines.tolist(), rows, strict=True))


def pack(records: list[Record], width: int) -> Rows:
    columns = {
        str(at): pa.array([row[at] if at < len(row) else "" for _, row in records], pa.string())
        for at in range(width)
    }
    return Rows(pa.table(columns), np.array([line for line, _ in records], dtype=int))


def find_header(records: list[Record], header_row: int | None) -> Record:
    """The line of column names, and the names. A column without one has ""."""
    records = [(line, [cell.strip(PADDING) for cell in cells]) for line, cells in records]
    records = [record for record in records if any(record[1])]
    if header_row is not None and header_row not in dict(records):
        raise DataError(f"Line {header_row} is empty. Check header_row (--header-row).")
    if not records:
        raise DataError("The file is empty. Export it again.")
    line = header_row or _guess_header(records)
    names = [" ".join(name.split()) for name in dict(records)[line]]
    return line, [unicodedata.normalize("NFC", name) for name in names]


def _guess_header(records: list[Record]) -> int:
    """The first row as full as the rows of data. Row labels may go without a name."""
    filled = [sum(map(bool, cells)) for _, cells in records]
    usual = statistics.median_low(filled[len(filled) // 2 :])
    margin = min(next(i for i, cell in enumerate(cells) if cell) for _, cells in records)
    at = next(
        at
        for at, (_, cells) in enumerate(records)
        if filled[at] + (not "".join(cells[: margin + 1])) >= usual
    )
    line, names = records[at]
    numeric = _numeric_columns(records[at + 1 : at + 11])
    numbers = [name for name in names if NUMBER.fullmatch(name)]
    years = all(re.fullmatch(r"(19|20)\d\d", name) for name in numbers)
    counted = len(numbers) > 2 and numbers == [str(i) for i in range(len(numbers))]
    if not (years or counted) and 2 * len(numbers) > len(numeric):
        # The header may be less full than the data, where some columns have no name.
        for above in reversed(range(at)):
            if filled[above] > 1 and not any(map(NUMBER.fullmatch, records[above][1])):
                return records[above][0]
        raise DataError(
            f"Line {line} ({listing(names, 4)}) looks like data, not column names. Add a header, "
            "or pass its line as header_row (--header-row). If this is one column with decimal "
            "commas, pass separator=';' (--separator ';')."
        )
    if at and (numbers or not numeric or max(filled[:at]) > 1):
        warn(
            f"Took line {line} ({listing(names, 4)}) as the header and skipped the lines above. "
            f"Pass header_row={line} (--header-row {line}) to confirm, or another line.",
            DataWarning,
        )
    return line


def _numeric_columns(records: list[Record]) -> set[int]:
    columns = itertools.zip_longest(*(cells for _, cells in records), fillvalue="")
    return {
        position
        for position, cells in enumerate(columns)
        if 2 * sum(bool(NUMBER.fullmatch(cell)) for cell in cells) > sum(map(bool, cells))
    }


def tidy(blocks: Iterator[Rows], names: list[str], size: int, empty: list[int]) -> Iterator[Rows]:
    """The rows of data, unpadded, `size` at a time. `empty` gathers the lines of empty cells."""
    held: list[Rows] = []
    started = False
    for block in itertools.chain(blocks, [None]):
        if block is not None:
            held.append(_without_filler(block, names, empty))
            if sum(map(len, held)) < size + TAIL_ROWS:
                continue
        if not sum(map(len, held)):
            return
        rows = Rows(
            pa.concat_tables(each.cells for each in held),
            np.concatenate([each.lines for each in held]),
        )
        if not started:
            rows, started = _without_units(rows), True
        if block is None:
            rows = _without_footer(rows)
        # The last rows wait, since only the end of the file shows whether they are a footer.
        while len(rows) >= (1 if block is None else size + TAIL_ROWS):
            _warn_of_subtotals(rows[:size])
            yield rows[:size]
            rows = rows[size:]
        held = [rows]


def in_step(chunks: Iterator[Rows], empty: list[int], header: Record) -> Iterator[Rows]:
    """Put the rows of empty cells back, and warn if other lines are left out between rows."""
    expected, width = header[0] + 1, len(header[1])
    warned = False
    for rows, later in itertools.pairwise(itertools.chain(chunks, [None])):
        assert rows is not None
        count = len(empty) if later is None else bisect.bisect(empty, rows.lines[-1])
        if count:
            added = pack([(line, []) for line in empty[:count]], width)
            del empty[:count]
            lines = np.concatenate([rows.lines, added.lines])
            cells = pa.concat_tables([rows.cells, added.cells]).take(np.argsort(lines))
            rows = Rows(cells, np.sort(lines))
        breaks = sum(pc.count_substring(column, "\n").to_numpy() for column in rows.cells.columns)
        following = np.r_[expected, rows.lines + 1 + breaks]
        if not warned and (late := rows.lines > following[:-1]).any():
            warned = True
            warn(
                f"Line {following[late.argmax()]} is not a row of data and gets no result, so the "
                "results below it move up. Match them to the rows by an ID (--keep).",
                DataWarning,
            )
        expected = following[-1]
        yield rows


def _without_filler(rows: Rows, names: list[str], empty: list[int]) -> Rows:
    """Strip padding, and drop blank rows and repeats of the header."""
    columns = [pc.utf8_trim(column, PADDING) for column in rows.cells.columns]
    cells = pa.table(columns, names=rows.cells.column_names)

    def rows_equal_to(values: list[str]) -> np.ndarray:
        same = np.ones(len(rows), dtype=bool)
        for column, value in zip(columns, values, strict=True):
            if same.any():
                same &= pc.equal(column, pa.scalar(value, pa.string())).to_numpy()
        return same

    drop = rows_equal_to([""] * len(names))
    empty += rows.lines[drop].tolist()
    if len(names) == 1:
        if (gaps := np.flatnonzero(np.diff(rows.lines) > 1)).size:
            line = rows.lines[gaps[0]] + 1
            warn(f"Skipped blank line {line}. Write NA if a value is missing.", DataWarning)
    elif (repeats := rows_equal_to(names)).any():
        line = rows.lines[repeats][0]
        warn(f"Skipped line {line} and any other line that repeats the header.", DataWarning)
        drop |= repeats
    return Rows(cells.filter(~drop), rows.lines[~drop]) if drop.any() else Rows(cells, rows.lines)


def _without_units(rows: Rows) -> Rows:
    """Drop a first row that has words above the numbers and nothing above the labels."""
    ((line, cells),) = rows[:1].records()
    if sum(map(bool, cells)) < 2 or any(map(NUMBER.fullmatch, cells)):
        return rows
    numeric = _numeric_columns(rows[1:11].records())
    labels = [cell for position, cell in enumerate(cells) if position not in numeric]
    missing = any(cell.lower() in ("na", "n/a", "#n/a", "nan", "null", "none") for cell in cells)
    if missing or not numeric or not all(map(NO_UNIT.fullmatch, labels)):
        return rows
    warn(f"Skipped line {line} ({listing(cells, 4)}), which looks like units.", DataWarning)
    return rows[1:]


def _without_footer(rows: Rows) -> Rows:
    """Drop notes below the table, and last rows of totals."""
    tail = rows[-TAIL_ROWS:].records()
    end = len(tail)
    while end and sum(map(bool, tail[end - 1][1])) == 1:
        end -= 1
    if not end:
        return rows
    numeric = _numeric_columns(tail[:end])
    for at in range(end, len(tail)):
        line, cells = tail[at]
        note = "".join(cells)
        apart = line > tail[at - 1][0] + 1 or cells.index(note) in numeric
        if apart and len(note) > 4 and not NUMBER.fullmatch(note):
            warn_of_note(line, note)
            rows = rows[: at - len(tail)]
            break
    line, cells = tail[end - 1]
    label, *rest = filter(None, cells)
    position = cells.index(label)
    # "Average" is also a common level, so it takes more to count as a summary.
    sparse = all(sum(map(bool, row)) > 1 + len(rest) for _, row in tail[: end - 1])
    average = re.match(AVERAGE, label) and (position in numeric or sparse)
    if (
        (re.match(TOTAL, label) or average)
        and all(NUMBER.fullmatch(cell) or NO_UNIT.fullmatch(cell) for cell in rest)
        and not any(row[position] == label for _, row in tail[: end - 1])
        and end > 1
    ):
        warn(
            f"Skipped line {line} ({listing(cells, 4)}), which looks like a summary of the rows "
            "above. Move it up if it is data.",
            DataWarning,
        )
        return _without_footer(rows[: int(np.searchsorted(rows.lines, line))])
    return rows


def _warn_of_subtotals(rows: Rows) -> None:
    labels = rows.cells.column(0)
    if (at := pc.index(pc.match_substring_regex(labels, TOTAL), True).as_py()) >= 0:
        warn(
            f"Line {rows.lines[at]} starts with {labels[at].as_py()!r} and was read as data. "
            "Delete such rows if they add up other rows.",
            DataWarning,
        )


def warn_of_sums(frames: Iterator[pd.DataFrame]) -> Iterator[pd.DataFrame]:
    """Pass the frames on, and warn if the last row adds up the others without saying so."""
    sums: dict[str, float] = {}
    last: dict[str, float] = {}
    count = 0
    for frame in frames:
        count += len(frame)
        for name, column in frame.items():
            if column.dtype.kind in "if":
                values = column.to_numpy(float, na_value=np.nan)
                with np.errstate(all="ignore"):
                    sums[name] = sums.get(name, 0.0) + float(np.nansum(values))
                last[name] = float(values[-1])
        yield frame
    filled = {name: value for name, value in last.items() if 1 < abs(value) < np.inf}
    matches = sum(abs(sums[name] - 2 * value) < 1e-4 * abs(value) for name, value in filled.items())
    if count > 5 and matches >= max(2, len(filled) / 2):
        warn("The last row is the sum of the rows above. Delete it if it is a total.", DataWarning)


def warn_of_note(line: int, note: str) -> None:
    warn(f"Skipped the end of the file from line {line} ({note[:60]!r}) as a note.", DataWarning)
