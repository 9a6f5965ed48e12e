"""Find the table in a grid of text: its header, and the rows that are not data."""

import itertools
import re
import statistics
from collections.abc import Iterable, Iterator
from unicodedata import normalize

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bayeslin.data.reading.options import Options
from bayeslin.errors import DataError, DataWarning, listing, suggestion, warn

ROW_NAMES = "(row names)"  # a column until it becomes the index
TAIL_ROWS = 20
PADDING = " \t\n\r\0\x1a\xa0\u2009\u200b\u202f\u3000\ufeff"
NUMBER = re.compile(r"[-+−(]?[$€£¥]?[.,]?\d[\d.,\s']*(?:[eE][-+]?\d+)?[-)%]?")
NO_UNIT = re.compile(r"[-–—]*|[(\[（].*[)\]）]")
TOTAL = r"(?i)^(?:(?:grand |sub-? ?)?totals?|sum|summe|gesamt|[合总總小][计計])\s*[:：]?$"
AVERAGE = r"(?i)^(?:mean|average|平均值?)\s*[:：]?$"

type Record = tuple[int, list[str]]
type TextRows = pa.Table  # a column of text for each of the file's, and last each row's "line"


def head_size(options: Options) -> int:
    return 100 + (options.header_row or 0)


def pack(records: list[Record], width: int) -> TextRows:
    cells = [[row[at] if at < len(row) else "" for _, row in records] for at in range(width)]
    return as_rows([pa.array(each, pa.string()) for each in cells], [n for n, _ in records])


def as_rows(columns: list[pa.Array], lines: Iterable[int], padded: bool = True) -> TextRows:
    cells = {str(at): pc.utf8_trim(c, PADDING) if padded else c for at, c in enumerate(columns)}
    return pa.table(cells | {"line": pa.array(lines, pa.int64())})


def _records(rows: TextRows) -> list[Record]:
    return [(line, cells) for *cells, line in zip(*rows.to_pydict().values(), strict=True)]


def choose_table(names: list[str], wanted: str | None, noun: str = "sheet") -> str:
    if not names:
        raise DataError(f"The file has no {noun} with data. Export it again.")
    if wanted not in names and (wanted or names[1:]):
        fix = f"Pass one as sheet (--sheet).{suggestion(wanted or '', names)}"
        raise DataError(f"The file has the {noun}s {listing(names)}. {fix}")
    return wanted or names[0]


def find_header(records: list[Record], options: Options) -> Record:
    """The line of column names, which is 0 if there is none, and the names, which may be ""."""
    bare = ((line, [cell.strip(PADDING) for cell in cells]) for line, cells in records)
    records = list(itertools.islice((each for each in bare if any(each[1])), head_size(options)))
    if options.header_row is not None and options.header_row not in dict(records):
        raise DataError(f"Line {options.header_row} is empty. Check header_row (--header-row).")
    if not records:
        raise DataError("The file is empty. Export it again.")
    if not options.header:
        return 0, [f"column_{at}" for at, _ in enumerate(records[0][1], 1)]
    line = options.header_row or _guess_header(records)
    return line, [" ".join(normalize("NFC", name).split()) for name in dict(records)[line]]


def has_row_names(records: list[Record]) -> bool:
    """Whether each row has a cell more than the first, to name it, as R's write.table does."""
    rows = [cells for _, cells in records[1:]]
    if not rows or {len(cells) - 1 for cells in rows} != {len(records[0][1])}:
        return False
    named = len({cells[0] for cells in rows} - {""}) == len(rows) and any(row[-1] for row in rows)
    # Under a title comes a header, which has words above the numbers.
    below = [rows[0][at] for at in _numeric_columns(records[1:11])]
    return named and bool(below) and all(NUMBER.fullmatch(c) or c in ("NA", "") for c in below)


def _guess_header(records: list[Record]) -> int:
    """The first row as full as the rows of data. Row labels may go without a name."""
    filled = [sum(map(bool, cells)) for _, cells in records]
    usual = statistics.median_low(filled[len(filled) // 2 :])
    margin = min(next(i for i, cell in enumerate(cells) if cell) for _, cells in records)
    unnamed = [not "".join(cells[: margin + 1]) for _, cells in records]
    at = next(at for at, count in enumerate(filled) if count + unnamed[at] >= usual)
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
            f"Line {line} ({listing(names, 4)}) looks like data, not column names. Pass "
            "header=False (--no-header), or the names' line as header_row (--header-row). If this "
            "is one column with decimal commas, pass separator=';' (--separator ';')."
        )
    below = {cell for _, cells in records[at + 1 :] if cells != names for cell in enumerate(cells)}
    recur = sum((position, name) in below for position, name in enumerate(names) if name)
    took = f"Took line {line} ({listing(names, 4)}) as the header"
    if 2 * recur >= len(names) and len(numbers) >= len(numeric):
        fix = f"Pass header=False (--no-header) if there is no header, or header_row={line}."
        warn(f"{fix} {took}, but its cells recur in their columns.", DataWarning)
    if at and (numbers or not numeric or max(filled[:at]) > 1):
        fix = (
            f"Pass header_row={line} (--header-row {line}) to confirm the header, or another line."
        )
        warn(f"{fix} {took} and skipped the lines above.", DataWarning)
    return line


def _numeric_columns(records: list[Record]) -> set[int]:
    columns = itertools.zip_longest(*(cells for _, cells in records), fillvalue="")
    return {
        position
        for position, cells in enumerate(columns)
        if 2 * sum(bool(NUMBER.fullmatch(cell)) for cell in cells) > sum(map(bool, cells))
    }


def tidy(
    blocks: Iterable[TextRows], names: list[str], size: int, keep_empty: bool
) -> Iterator[TextRows]:
    """The rows of data, `size` at a time."""
    blocks = (_without_filler(block, names, keep_empty) for block in blocks)
    rows = _without_units(next(blocks))
    for block in blocks:
        rows = pa.concat_tables([rows, block])
        # The last rows wait, since only the end of the file shows whether they are a footer.
        while len(rows) >= size + TAIL_ROWS:
            yield rows[:size]
            rows = rows[size:]
    rows = _without_footer(rows)
    yield from (rows[start : start + size] for start in range(0, len(rows), size))


def warn_of_gaps(chunks: Iterator[TextRows], expected: int, advice: str) -> Iterator[TextRows]:
    """Pass the rows on, and warn of the first line from `expected` on that is left out."""
    for rows in chunks:
        yield rows
        breaks = sum(pc.count_substring(column, "\n").to_numpy() for column in rows.columns[:-1])
        *due, expected = np.r_[expected, rows["line"].to_numpy() + 1 + breaks]
        if (late := rows["line"].to_numpy() > due).any():
            warn(f"{advice} Line {due[late.argmax()]} is not a row of data.", DataWarning)
            yield from chunks


def _equal_to(rows: TextRows, values: Iterable[str] = itertools.repeat("")) -> np.ndarray:
    """Which rows hold these values, or by default are empty."""
    same = np.ones(len(rows), dtype=bool)
    for column, value in zip(rows.columns[:-1], values, strict=False):
        if same.any():
            same &= pc.equal(column, pa.scalar(value, pa.string())).to_numpy()
    return same


def _drop(rows: TextRows, which: np.ndarray) -> TextRows:
    return rows.filter(~which) if which.any() else rows


def _without_filler(rows: TextRows, names: list[str], keep_empty: bool) -> TextRows:
    """Drop rows of empty cells and repeats of the header."""
    drop = _equal_to(rows) & (not keep_empty)
    if names[1:] and (repeats := _equal_to(rows, names)).any():
        line = rows["line"][repeats.argmax()]
        warn_of_skipped(line, names, "repeats the header, and any line like it")
        drop |= repeats
    return _drop(rows, drop)


def _without_units(rows: TextRows) -> TextRows:
    """Drop a first row that has words above the numbers and nothing above the labels."""
    (line, cells), *below = _records(rows[:11]) or [(0, [])]
    if sum(map(bool, cells)) < 2 or any(map(NUMBER.fullmatch, cells)):
        return rows
    numeric = _numeric_columns(below)
    labels = [cell for position, cell in enumerate(cells) if position not in numeric]
    missing = any(cell.lower() in ("na", "n/a", "#n/a", "nan", "null", "none") for cell in cells)
    if missing or not numeric or not all(map(NO_UNIT.fullmatch, labels)):
        return rows
    warn_of_skipped(line, cells, "looks like units")
    return rows[1:]


def _without_footer(rows: TextRows) -> TextRows:
    """Drop notes below the table, and last rows of totals."""
    lines, empty = rows["line"].to_numpy(), _equal_to(rows)
    tail = _records(_drop(rows, empty)[-TAIL_ROWS:])
    end = max((at for at, (_, row) in enumerate(tail, 1) if sum(map(bool, row)) > 1), default=0)
    if not end:
        return rows
    numeric = _numeric_columns(tail[:end])
    for (previous, _), (line, cells) in itertools.pairwise(tail[end - 1 :]):
        note = "".join(cells)
        apart = line > previous + 1 or cells.index(note) in numeric
        if apart and len(note) > 4 and not NUMBER.fullmatch(note):
            warn_of_skipped(line, [note], "starts the notes at the end")
            return _without_footer(_drop(rows, (lines >= line) & ~empty))
    *above, (line, cells) = tail[:end]
    label, *rest = filter(None, cells)
    position = cells.index(label)
    # "Average" is also a common level, so it takes more to count as a summary.
    sparse = all(sum(map(bool, row)) > 1 + len(rest) for _, row in above)
    average = re.match(AVERAGE, label) and (position in numeric or sparse)
    figures = all(NUMBER.fullmatch(cell) or NO_UNIT.fullmatch(cell) for cell in rest)
    new = above and not any(row[position] == label for _, row in above)
    if (re.match(TOTAL, label) or average) and figures and new:
        warn_of_skipped(line, cells, "looks like a summary. Move it up if it is data")
        return _without_footer(_drop(rows, (lines >= line) & ~empty))
    return rows


def warn_of_sums(frames: Iterator[pd.DataFrame]) -> Iterator[pd.DataFrame]:
    """Pass the frames on, and warn of a last row that adds up the others."""
    sums, count = pd.Series(dtype=float), 0
    for frame in frames:
        numbers = frame.select_dtypes("number").astype(float)
        with np.errstate(all="ignore"):
            sums, count = sums.add(numbers.sum(), fill_value=0), count + len(frame)
        yield frame
    if count > 5:
        last = numbers.iloc[-1].loc[lambda row: row.abs().between(1, np.inf, "neither")]
        if np.isclose(sums[last.index] - last, last, rtol=1e-4).sum() >= max(2, len(last) / 2):
            warn("Delete any row of totals. The last row sums the rows above.", DataWarning)


def warn_of_skipped(line: int, cells: list[str], why: str) -> None:
    skipped = f"Skipped line {line} ({listing((c[:60] for c in cells), 4)}), which {why}."
    warn(f"Check that no data were lost. {skipped}", DataWarning)
