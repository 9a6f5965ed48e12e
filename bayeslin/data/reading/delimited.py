"""Split delimited text into cells, keeping the line on which each row starts."""

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from bayeslin.data.reading import layout
from bayeslin.data.reading.layout import PADDING, Record, TextRows
from bayeslin.data.reading.options import Options
from bayeslin.errors import DataError, DataWarning, listing, warn

BLOCK_SIZE = 2**20
# A tie goes to the earlier one, because commas also stand inside numbers and names.
SEPARATORS = "\t;|,"
ESCAPED_QUOTE = '\\"'  # as R's write.table has it


def split_text(text: TextIO, options: Options) -> tuple[Record, Iterator[TextRows], str]:
    """The header's last line and its names, the blocks of rows below it, and the separator."""
    head = list(itertools.islice(text, layout.head_size(options))) or [""]
    head[0] = head[0].removeprefix("\ufeff")
    if "\0" in head[0].rstrip("\0\n"):
        raise UnicodeError("Line 1 holds NUL characters, as UTF-16 does when read as UTF-8.")
    separator, above = options.separator, (options.header_row or 1) - 1
    if declared := re.fullmatch(r'"?sep=([\t -!#-~])"?[,;\t ]*\n', head[0], re.I):
        separator, above = separator or declared[1], above or 1
    separator = separator or _find_separator("".join(head[above:]))
    records, following = _parse(head[above:], text, separator, above + 1)
    if options.header and layout.has_row_names(records):
        records[0][1].insert(0, layout.ROW_NAMES)
        if not head[(first := records[1][0]) - 1].startswith('"'):
            warn(
                f"Name the first column if it holds data. Line {first} has a cell more than the "
                "header: took it as a name.",
                DataWarning,
            )
    line, names = layout.find_header(records, options)
    end = line + sum(cell.count("\n") for cell in dict(records)[line]) if line else above
    rows = _split_body([r for r in records if r[0] > line], text, separator, names, following)
    # A single column has no separator that could hint at its decimal mark.
    return (end, names), rows, separator if names[1:] else ","


def _only_spaces(text: str) -> str:
    """Also doubles the quotation marks that R's write.table escapes."""
    return re.sub(r"(?m)(?<! ) +$", "", text.replace("\t", " ").replace(ESCAPED_QUOTE, '""'))


def _find_separator(head: str) -> str:
    """The one that gives the most rows the same number of cells."""
    bare = re.sub(r'(?<![^\s,;|])(?:"(?:\\"|[^"])*")+', '""', head)
    lines = [line for line in bare.split("\n") if line.strip(PADDING)]
    # Spaces count only where no other mark could separate. 1,5 may be a number.
    if lines[1:] and not re.search(r"[\t;|]|\A.*,|(?<!\d),|,(?!\d)", "\n".join(lines)):
        counts = Counter(len(line.split()) for line in lines[len(lines) // 2 :])
        [(usual, count)] = counts.most_common(1)
        titled = len(lines[0].split()) > 1 or lines[-1].startswith('"" ')
        if titled and usual > 1 and count >= 0.9 * counts.total():
            return " "
    votes = {}
    for separator in SEPARATORS:
        counts = Counter(line.count(separator) for line in lines if separator in line)
        # A separator that most rows lack is part of the cells, unless the first row has it.
        if counts and (separator in lines[0] or 2 * counts.total() >= len(lines)):
            votes[separator] = max(counts.values())
    return max(votes, key=votes.__getitem__, default="\t")


def _parse(lines: list[str], rest: TextIO, separator: str, first: int) -> tuple[list[Record], int]:
    """The rows but for blank lines, and the next line's number. A quote may run on in `rest`."""
    split = partial(csv.reader, delimiter=separator, skipinitialspace=True)
    source = itertools.chain(lines, rest, ["\n"])
    ahead, behind = itertools.tee(map(_only_spaces, source) if separator == " " else source)
    reader, records = split(ahead), []
    try:
        while (done := reader.line_num) < len(lines):
            cells = next(reader)
            spanned = list(itertools.islice(behind, reader.line_num - done))
            # Two stray quotes would otherwise swallow the rows between them, and one that is
            # escaped would move within its cell.
            if spanned[1:] or ESCAPED_QUOTE in spanned[0]:
                list(split(spanned, strict=True))
            if (cells[1:] or spanned[0].strip(PADDING)) and not cells[0].startswith("```"):
                records.append((first + done, cells))
    except csv.Error as error:
        if separator != " " and ESCAPED_QUOTE in lines[done]:
            raise DataError(
                f'Line {first + done} writes a quotation mark as {ESCAPED_QUOTE}, not as "". '
                'In R, write the file with write.csv, or give write.table qmethod = "double".'
            ) from error
        raise DataError(
            f"Line {first + done} opens a quotation mark that is not closed where its cell ends, "
            "or holds a cell of over 131,072 characters. Close or remove the mark."
        ) from error
    return records, first + done


def _split_body(
    records: list[Record], text: TextIO, separator: str, names: list[str], line: int
) -> Iterator[TextRows]:
    """The rows in `records`, and then those in `text`, which goes on at `line`."""
    notes: list[Record] = []
    yield _full_rows(records, separator, names, notes)
    while block := text.read(BLOCK_SIZE) + text.readline():
        if not notes and (table := _parse_regular(block, separator, len(names))):
            padded = any(mark in block for mark in PADDING.replace("\n", ""))
            yield layout.as_rows(table.columns, np.arange(len(table)) + line, padded)
            line += len(table)
        else:
            records, line = _parse(list(io.StringIO(block)), text, separator, line)
            yield _full_rows(records, separator, names, notes)
    if notes:
        layout.warn_of_skipped(*notes[0], "starts the notes at the end")


def _full_rows(
    records: list[Record], separator: str, names: list[str], notes: list[Record]
) -> TextRows:
    """Lines of one cell are added to `notes`, and are broken rows if a full one follows."""
    width, rows = len(names), []
    named = max(position for position, name in enumerate(names, 1) if name)
    for line, cells in records:
        full = len(cells) >= named and not "".join(cells[width:]).strip(PADDING)
        if (full and not notes) or not "".join(cells).strip(PADDING):
            rows.append((line, cells))
        elif len(cells) == 1:
            notes.append((line, cells))
        else:
            line, cells = notes[0] if notes else (line, cells)
            raise DataError(
                f"Line {line} has {len(cells)} cells ({listing(cells, 4)}), and the header "
                f"has {width}. Mend the line and quote cells that hold {separator!r}, or pass "
                "separator (--separator) or header_row (--header-row) if those were misread."
            )
    return layout.pack(rows, width)


def _parse_regular(block: str, separator: str, width: int) -> pa.Table | None:
    """Arrow's fast reading, if each line is one full row with nothing odd in its quoting."""
    block = (_only_spaces(block) if separator == " " else block).removesuffix("\n") + "\n"
    # Arrow does not skip the spaces that start a cell, as the csv module does.
    spaced = "^ |  " if separator == " " else f'(^|{re.escape(separator)}) +"'
    if " " in block and pc.match_substring_regex(pa.scalar(block), f"(?m){spaced}").as_py():
        return None
    if "\\" in block and ESCAPED_QUOTE in block:
        return None
    types = {str(position): pa.string() for position in range(width)}
    data = np.frombuffer(block.encode(), np.uint8)
    half = len(data) // 2 + 1  # for each of two threads; a line may not span three parts
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(column_names=list(types), block_size=max(half, 2**16)),
            pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values='"' in block),
            pyarrow.csv.ConvertOptions(column_types=types, check_utf8=False),
        )
    except pa.ArrowInvalid:
        return None
    # A blank line or a quotation mark left open is for the csv module to report.
    lines = np.count_nonzero(data == ord("\n"))
    whole = len(table) == lines and "\n" not in str(table.columns[-1][-1])
    return table if whole and not ("`" in block and "```" in block) else None
