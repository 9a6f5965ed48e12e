"""Split delimited text into cells, keeping the line on which each row starts."""

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from bayeslin.data.reading.layout import (
    HEAD_ROWS,
    PADDING,
    Record,
    Rows,
    find_header,
    pack,
    warn_of_note,
)
from bayeslin.errors import DataError, listing

# A tie goes to the earlier one, because commas also stand inside numbers and names.
SEPARATORS = "\t;|,"


def split_text(
    pieces: Iterator[str], separator: str | None, header_row: int | None
) -> tuple[Record, Iterator[Rows], str]:
    """The header's last line and its names, the blocks of rows below it, and the separator."""
    blocks = _whole_lines(pieces)
    wanted = HEAD_ROWS + (header_row or 0)
    start = ""
    for block in blocks:
        start += block
        if start.count("\n") > wanted:
            break
    head = [line + "\n" for line in start.split("\n", wanted)[:-1]]
    if head and "\0" in head[0].rstrip("\0\n"):
        raise DataError(
            "Line 1 holds NUL characters, so this is not a text table in this encoding. "
            "For UTF-16, pass encoding='utf-16-le' (--encoding utf-16-le)."
        )
    lines = list(head)
    if lines and (declared := re.fullmatch(r'"?sep=([\t -!#-~])"?[,;\t ]*\n', lines[0], re.I)):
        separator, lines[0] = separator or declared[1], "\n"
    if header_row:
        lines[: header_row - 1] = ["\n"] * len(lines[: header_row - 1])
    separator = separator or _find_separator(lines)
    records, unclosed = _parse(lines, separator, 1)
    if unclosed and not records:
        raise _unclosed_quote(len(lines) - len(unclosed) + 1)
    line, names = find_header(records, header_row)
    end = line + sum(cell.count("\n") for cell in dict(records)[line])
    body = itertools.chain([start[sum(map(len, head[:end])) :]], blocks)
    rows = _split_body(body, separator, names, end + 1)
    # A single column has no separator that could hint at its decimal mark.
    return (end, names), rows, separator if names[1:] else ","


def _whole_lines(pieces: Iterator[str]) -> Iterator[str]:
    newlines = io.IncrementalNewlineDecoder(None, translate=True)
    rest = ""
    for piece in pieces:
        piece = rest + newlines.decode(piece)
        end = piece.rfind("\n") + 1
        rest = piece[end:]
        yield piece[:end]
    if rest:
        yield rest + "\n"


def _find_separator(lines: list[str]) -> str:
    """The one that gives the most rows the same number of cells."""
    votes = {}
    for separator in SEPARATORS:
        if not any(separator in line for line in lines):
            continue
        try:
            rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
            widths = [len(row) for row in rows if any(row)]
        except csv.Error:
            continue
        counts = Counter(width for width in widths if width > 1)
        # A separator that most rows lack is part of the cells, unless the first row has it.
        if counts and (widths[0] > 1 or 2 * counts.total() >= len(widths)):
            votes[separator] = max(counts.values())
    return max(votes, key=votes.__getitem__, default="\t")


def _parse(lines: list[str], separator: str, first: int) -> tuple[list[Record], list[str]]:
    """The rows but for blank lines, and the last lines if they end inside quotes."""
    reader = csv.reader([*lines, "\n"], delimiter=separator, skipinitialspace=True)
    records, done = [], 0
    try:
        for cells in reader:
            if reader.line_num > len(lines):
                break
            if reader.line_num > done + 1:
                # Two stray quotes would otherwise swallow the rows between them.
                spanned = lines[done : reader.line_num]
                list(csv.reader(spanned, delimiter=separator, skipinitialspace=True, strict=True))
            blank = len(cells) < 2 and not lines[done].strip(PADDING)
            if not (blank or cells[0].startswith("```")):
                records.append((first + done, cells))
            done = reader.line_num
    except csv.Error as error:
        raise _unclosed_quote(first + done) from error
    return records, lines[done:]


def _unclosed_quote(line: int) -> DataError:
    return DataError(
        f"Line {line} opens a quotation mark that is not closed where its cell ends, or holds a "
        "cell of over 131,072 characters. Close or remove the mark."
    )


def _split_body(
    blocks: Iterator[str], separator: str, names: list[str], line: int
) -> Iterator[Rows]:
    width = len(names)
    named = max(position for position, name in enumerate(names, 1) if name)
    unclosed: list[str] = []
    notes: list[Record] = []
    for block in filter(None, blocks):
        table = None if unclosed or notes else _parse_regular(block, separator, width)
        if table is not None:
            yield Rows(table, np.arange(line, line + len(table)))
            line += block.count("\n")
            continue
        lines = unclosed + list(io.StringIO(block))
        records, unclosed = _parse(lines, separator, line)
        line += len(lines) - len(unclosed)
        rows = []
        for record in records:
            cells = record[1]
            if not "".join(cells).strip(PADDING):
                rows.append(record)
            elif len(cells) == 1 < named:  # A note if no row follows it, else a broken row.
                notes.append(record)
            elif notes or len(cells) < named or "".join(cells[width:]).strip(PADDING):
                number, cells = notes[0] if notes else record
                raise DataError(
                    f"Line {number} has {len(cells)} cells ({listing(cells, 4)}), and the header "
                    f"has {width}. Mend the line and quote cells that hold {separator!r}, or pass "
                    "separator (--separator) or header_row (--header-row) if those were misread."
                )
            else:
                rows.append(record)
        yield pack(rows, width)
    if unclosed:
        raise _unclosed_quote(line)
    if notes:
        warn_of_note(notes[0][0], notes[0][1][0])


def _parse_regular(block: str, separator: str, width: int) -> pa.Table | None:
    """Arrow's fast reading, if each line is one full row with nothing odd in its quoting."""
    if block.endswith("\n\n"):
        block = block.rstrip("\n") + "\n"
    if separator == " " or "```" in block or "\n\n" in block or block.startswith("\n"):
        return None
    if '"' in block:
        mark = f"\\x{ord(separator):02x}"
        pattern = rf'^(?:(?:"(?:[^"\n]|"")*"|[^"\n{mark}]*)[\n{mark}])*$'
        if not pc.match_substring_regex(pa.scalar(block), pattern).as_py():
            return None
    names = [str(position) for position in range(width)]
    try:
        return pyarrow.csv.read_csv(
            pa.BufferReader(block.encode()),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=2**24),
            pyarrow.csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()), check_utf8=False
            ),
        )
    except pa.ArrowInvalid:
        return None
