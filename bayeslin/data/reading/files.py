"""Read a table from a file: its container, its encoding and its format."""

import bz2
import codecs
import gzip
import io
import lzma
import os
import re
import sys
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from typing import Any

import pandas as pd
import pyarrow as pa
import webencodings

from bayeslin.data.reading.cells import CellReader, require_columns, spelt_as, to_frame
from bayeslin.data.reading.delimited import split_text
from bayeslin.data.reading.layout import (
    HEAD_ROWS,
    Record,
    Rows,
    find_header,
    in_step,
    pack,
    tidy,
    warn_of_sums,
)
from bayeslin.errors import DataError, OptionError, listing, require_choice, suggestion

BLOCK_BYTES = 2**22
DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, pa.ArrowInvalid)


def read_table(
    path: str | os.PathLike[str],
    *,
    encoding: str = "utf-8",
    separator: str | None = None,
    decimal: str | None = None,
    header_row: int | None = None,
    sheet: str | None = None,
    text: Sequence[str] = (),
) -> pd.DataFrame:
    """Read a CSV, TSV, Excel, Parquet or compressed CSV file as people save it.

    Parameters
    ----------
    path
        A local file, or "-" for standard input.
    encoding
        The encoding of a text file that has no byte-order mark.
    separator
        The character between cells. By default a comma, semicolon, tab or bar.
    decimal
        "." or ",". By default the one that the file's numbers show.
    header_row
        The line, counted from 1, that holds the column names.
    sheet
        The sheet to read, where a workbook has several.
    text
        Columns to keep as text, such as IDs with leading zeros.

    Examples
    --------
    >>> (points / 2).to_csv("points.csv", sep=";", decimal=",", index=False)
    >>> bl.read_table("points.csv")["y"].tolist()
    [0.5, 1.5, 1.0, 2.5, 2.0]
    """
    (frame,) = read_chunks(
        path,
        rows=sys.maxsize,
        encoding=encoding,
        separator=separator,
        decimal=decimal,
        header_row=header_row,
        sheet=sheet,
        text=text,
    )
    return frame


def read_chunks(
    path: str | os.PathLike[str],
    *,
    rows: int = 200_000,
    encoding: str = "utf-8",
    separator: str | None = None,
    decimal: str | None = None,
    header_row: int | None = None,
    sheet: str | None = None,
    text: Sequence[str] = (),
    expected: Sequence[str] = (),
    by_line: bool = False,
    aligned: bool = False,
) -> Iterator[pd.DataFrame]:
    """`read_table` in frames of at most `rows` rows, with a running index.

    The first chunk with a value in a column fixes it as numbers, booleans or text. Whole
    numbers still widen to floats in a chunk that holds a fraction or a missing value.

    `expected` names columns that the file may have in another letter case. `by_line` indexes the
    rows by their lines. `aligned` is for results that will stand beside the file: rows of empty
    cells are kept, in addition to `rows`, and gaps get a warning.
    """
    if rows < 1:
        raise OptionError(f"rows={rows!r} is not valid. Use a positive number of rows.")
    separator = "\t" if separator in ("tab", r"\t") else separator
    _check_options(separator, decimal, header_row)
    text = [text] if isinstance(text, str) else list(text)
    name = os.fspath(path)
    try:
        with ExitStack() as stack:
            kind, stream = _open(name, stack)
            if sheet is not None and kind != "workbook":
                raise OptionError(f"{name!r} is not a workbook. Leave out sheet (--sheet).")
            if kind == "parquet":
                frames = _parquet_frames(stream, rows, text, expected)
            else:
                stored: set[int] = set()
                if kind == "workbook":
                    header, blocks, stored = _split_sheet(stream, sheet, header_row)
                else:
                    decoded = _decode(stream, encoding)
                    header, blocks, separator = split_text(decoded, separator, header_row)
                reader = CellReader(spelt_as(expected, header[1]), text, decimal, separator, stored)
                empty: list[int] = []
                chunks = tidy(blocks, header[1], rows, empty)
                chunks = in_step(chunks, empty, header) if aligned else chunks
                frames = warn_of_sums(map(reader.frame, chunks))
            done = 0
            for frame in frames:
                if by_line and kind != "parquet":
                    frame.index = pd.Index(reader.lines)
                else:
                    frame.index = pd.RangeIndex(done, done + len(frame)) + int(by_line)
                done += len(frame)
                yield frame
            if not done:
                raise DataError(f"{name!r} has column names but no rows. Export it again.")
    except UnicodeError as error:
        raise DataError(
            f"{name!r} is not {encoding} text. Name its encoding: pass encoding='gbk' "
            "(--encoding gbk) for Chinese Windows, 'cp1252' for Western Windows, or 'big5', "
            "'cp932' or 'utf-16-le'. Or save it as CSV UTF-8."
        ) from error
    except DAMAGE as error:
        cause = getattr(error, "strerror", None) or f"it is damaged or cut short ({str(error)!r})"
        raise DataError(f"Cannot read {name!r}: {cause}. Check the path and the file.") from error


def _check_options(separator: str | None, decimal: str | None, header_row: int | None) -> None:
    if decimal is not None:
        require_choice("decimal", decimal, ".,")
    if separator is not None and not re.fullmatch(r"[\x01-\t -!#-~]", str(separator)):
        raise OptionError(f"separator={separator!r} is not valid. Use one character, or 'tab'.")
    if header_row is not None and not (isinstance(header_row, int) and header_row >= 1):
        raise OptionError(f"header_row={header_row!r} is not valid. The first line is 1.")


def estimated_bytes(path: str) -> int:
    """Roughly what a file's table takes in memory, without reading it."""
    try:
        with open(path, "rb") as file:
            start, size = file.read(8), os.fstat(file.fileno()).st_size
        if start.startswith(b"PAR1"):
            import pyarrow.parquet

            metadata = pyarrow.parquet.read_metadata(path)
            return 8 * metadata.num_rows * metadata.num_columns
    except DAMAGE:
        return 0  # reading will say what is wrong
    return 5 * size if start.startswith((b"\x1f\x8b", b"BZh", b"\xfd7z", b"(\xb5", b"PK")) else size


def _open(name: str, stack: ExitStack) -> tuple[str, Any]:
    """The format and the unpacked bytes. Signatures decide, since a pipe has no extension."""
    if re.match(r"\w{2,}://", name):
        raise DataError(f"{name!r} is a URL, and only local files are read. Download it first.")
    stream: Any = sys.stdin.buffer
    if name != "-":
        stream = stack.enter_context(open(os.path.expanduser(name), "rb"))  # noqa: SIM115
    if not hasattr(stream, "peek"):
        stream = io.BytesIO(stream.read())
        start = stream.getvalue()[:8]
    else:
        start = stream.peek(8)
    for signature, unpack in (
        (rb"\x1f\x8b", gzip.open),
        (rb"BZh\d1AY", bz2.open),
        (rb"\xfd7zXZ", lzma.open),
        (rb"\x28\xb5\x2f\xfd", lambda packed: pa.CompressedInputStream(packed, "zstd")),
    ):
        if re.match(signature, start):
            return "text", unpack(stream)
    if not start.startswith((b"PAR1\x15", b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return "text", stream
    if not stream.seekable():
        stream = io.BytesIO(stream.read())
    if not start.startswith(b"PK"):
        return "parquet" if start.startswith(b"PAR1") else "workbook", stream
    archive = stack.enter_context(zipfile.ZipFile(stream))
    members = [each for each in archive.namelist() if not re.search(r"^__MACOSX/|/$", each)]
    if {"[Content_Types].xml", "mimetype"} & set(members):
        stream.seek(0)
        return "workbook", stream
    if len(members) != 1:
        raise DataError(f"{name!r} holds the files {listing(members)}. Unpack the one to read.")
    try:
        return "text", stack.enter_context(archive.open(members[0]))
    except RuntimeError as error:
        raise DataError(f"{name!r} is encrypted or oddly packed. Unpack it first.") from error


def _decode(stream: Any, encoding: str) -> Iterator[str]:
    try:
        "a".encode(encoding)  # Unlike the look-up, this refuses codecs that are not for text.
    except LookupError:
        raise OptionError(
            f"encoding={encoding!r} is not known. Use a name such as 'utf-8', 'gbk' or 'cp1252'."
        ) from None
    codec = webencodings.Encoding(encoding, codecs.lookup(encoding))
    blocks = iter(lambda: stream.read(BLOCK_BYTES), b"")
    return webencodings.iter_decode(blocks, codec, errors="strict")[0]


def _parquet_frames(
    stream: Any, rows: int, text: list[str], expected: Sequence[str]
) -> Iterator[pd.DataFrame]:
    import pyarrow.parquet

    file = pyarrow.parquet.ParquetFile(stream, pre_buffer=False, buffer_size=BLOCK_BYTES)
    stored = [name for name in file.schema_arrow.names if not name.startswith("__index_level_")]
    names = spelt_as(expected, stored)
    require_columns(text, names)
    if repeated := {name for name in names if names.count(name) > 1}:
        raise DataError(f"Several columns are named {listing(sorted(repeated))}. Rename them.")
    whole = rows >= file.metadata.num_rows
    for batch in [file.read()] if whole else file.iter_batches(rows):
        columns = {name: batch[own] for name, own in zip(names, stored, strict=True)}
        for name, column in columns.items():
            if name in text and not pa.types.is_nested(column.type):
                columns[name] = column.cast(pa.string())
            elif pa.types.is_decimal(column.type):
                # Through text, because the direct cast does not give the nearest float.
                columns[name] = column.cast(pa.string()).cast(pa.float64())
        yield to_frame(columns)


def _split_sheet(
    stream: Any, sheet: str | None, header_row: int | None
) -> tuple[Record, Iterator[Rows], set[int]]:
    """A sheet's names and cells as text, and the columns in which it stores fractions."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    try:
        book = CalamineWorkbook.from_filelike(stream)
        if sheet is not None and sheet not in book.sheet_names:
            raise DataError(
                f"The workbook has no sheet {sheet!r}, only {listing(book.sheet_names)}."
                + suggestion(sheet, book.sheet_names)
            )
        visible = [
            each.name
            for each in book.sheets_metadata
            if each.visible == SheetVisibleEnum.Visible and each.typ == SheetTypeEnum.WorkSheet
        ]
        sheets = [book.get_sheet_by_name(name) for name in ([sheet] if sheet else visible)]
        filled = [each for each in sheets if each.height]
        if len(filled) > 1:
            raise DataError(
                f"The workbook has data on the sheets {listing(each.name for each in filled)}. "
                f"Choose one: pass sheet={filled[0].name!r} (--sheet {filled[0].name!r})."
            )
        grid = filled[0].to_python(skip_empty_area=False) if filled else []
    except CalamineError as error:
        raise DataError(
            f"The workbook cannot be opened ({str(error)!r}). Save it again without a password."
        ) from error
    records = [(line, [_written(cell) for cell in row]) for line, row in enumerate(grid, 1)]
    written = [record for record in records if any(record[1])]
    line, names = find_header(written[: HEAD_ROWS + (header_row or 0)], header_row)
    stored = {
        position
        for position, column in enumerate(zip(*grid[line:], strict=True))
        if any(isinstance(cell, float) and not cell.is_integer() for cell in column)
    }
    return (line, names), iter([pack(records[line:], len(names))]), stored


def _written(cell: object) -> str:
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53:
        return str(int(cell))
    return str(cell)
