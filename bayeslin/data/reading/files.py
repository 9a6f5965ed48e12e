"""Read a table from a file: its container, its encoding and its format."""

import bz2
import codecs
import gzip
import io
import lzma
import os
import re
import sys
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any
from zipfile import BadZipFile, ZipFile

import pandas as pd
import pyarrow as pa
import webencodings
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from bayeslin.data.reading import layout
from bayeslin.data.reading.cells import CellReader
from bayeslin.data.reading.delimited import split_text
from bayeslin.data.reading.options import Options
from bayeslin.data.reading.stored import stored_frames
from bayeslin.errors import DataError, DataWarning, OptionError, listing, warn

DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError, BadZipFile, CalamineError, pa.ArrowInvalid)
# First bytes decide, since a pipe has no extension.
PACKINGS: dict[bytes, Any] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d1AY": bz2.open,
    rb"\xfd7zXZ": lzma.open,
    rb"\x28\xb5\x2f\xfd": lambda packed: pa.CompressedInputStream(packed, "zstd"),
}
SIGNATURES = {
    "Parquet": rb"PAR1\x15",
    "Arrow": rb"ARROW1\0",
    "workbook": rb"PK\x03\x04|\xd0\xcf\x11\xe0",
    "Stata": rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01",
    "SPSS": rb"\$FL[23]",
    "SAS": rb"\0{12}\xc2\xea\x81\x60",
    "XPORT": rb"HEADER RECORD\*{7}",
    "R": rb"RD[XA][23]\r?\n|X\n\0\0\0|A\n[23]\n\d{6}\n\d{6}\n",
    "text": rb"",
}


def read_table(
    path: str | os.PathLike[str],
    *,
    encoding: str = "utf-8",
    separator: str | None = None,
    decimal: str | None = None,
    header_row: int | None = None,
    sheet: str | None = None,
    text: Sequence[str] = (),
    header: bool = True,
) -> pd.DataFrame:
    """Read a text, Excel, Parquet, Arrow, Stata, SPSS, SAS or R file as people save it.

    Parameters
    ----------
    path
        A local file, or "-" for standard input.
    encoding
        The encoding of a text file that has no byte-order mark.
    separator
        The character between cells. By default a comma, semicolon, tab, bar or spaces.
    decimal
        "." or ",". By default the one that the file's numbers show.
    header_row
        The line, counted from 1, that holds the column names.
    sheet
        The sheet to read, where a workbook has several; or an R file's data frame.
    text
        Columns to keep as text, such as IDs with leading zeros.
    header
        False if the file has no column names. They become `column_1`, `column_2` and so on.

    Notes
    -----
    The file's first bytes decide its format, whatever its extension.

    - Text: Separated by commas, semicolons, tabs, bars or spaces, or as Excel's `sep=` line says.
    - Excel, OpenDocument: The one visible sheet that has a table. Error cells are missing. A number
      is a date only if formatted as one.
    - Parquet, Feather, Arrow: Types are kept, but decimals become floats. Levels are sorted unless
      they are ordered or came from pandas. Parquet keeps the order of text levels only. Files with
      Polars' 128-bit integers are refused, though its frames are not.
    - Stata `.dta`, SPSS `.sav`: Value labels become categories, and missing codes are missing.
      Times are durations.
    - SAS `.sas7bdat`, `.xpt`: Missing codes are missing. Catalogs of value labels (`.sas7bcat`) are
      not read, so codes stay codes.
    - R `.rds`, `.rda`: A data frame, with its factors, dates, row names and haven's labels of
      numbers. The level that `addNA` makes is `<NA>`.
    - Compressed: Any of these in gzip, bzip2, xz, Zstandard, or a zip of one file.

    Labels and factors keep the order of their codes, so the reference level is the one that Stata
    or R would use. Codes that share a label stay apart, as `other (1)` and `other (3)`, and a blank
    label becomes its code. A column with labels for only some values keeps its codes, with a
    warning. A column that cannot be read, such as a `Surv`, a list or text in another encoding,
    stops only a model that uses it. Two columns of one name are an error, except in text and
    workbooks.

    The header is looked for in the first 100 lines. Other layouts are read as follows.

    - A title, blank rows, or empty columns without a name. Skipped.
    - Other lines above the header, a row of units, a repeated header, or notes or totals at the
      end. Skipped, with a warning.
    - Columns with no name or the same name. Named by position, as `column_1` or `x_2`, with a
      warning.
    - Subtotals, or an unlabelled last row that sums the others. Kept, with a warning.
    - A header one cell short, as from R's `write.table`. Each row's first cell becomes the index,
      unless it counts from 1. Its escaped quote is a quotation mark only if spaces separate the
      cells; otherwise it is an error, so write with `qmethod = "double"`.
    - A header whose cells recur in their columns. Taken as the header, with a warning.
    - Numbers for a header, too few or too many cells in a row, or an unclosed quote. Error.

    Floats are read exactly, and integers up to 64 bits. Numbers may have thousands marks, one
    currency sign, full-width digits or a typographic minus. `(1.50)` and `1.50-` are negative in a
    column that has decimal or thousands marks. Padding is removed, and accents and no-break spaces
    are normalised. If no cell shows whether `01/02/2024` has the day or the month first, the column
    stays text, with a warning. Times with a zone become UTC.

    Labels such as `1.1` and `1.10`, or `1` and `01`, read as one number, so name their column in
    `text`. Reading warns of them, unless they are decimals that seldom repeat. On the command line
    they are always an error in a column that the formula uses as a group or in `C()`.

    `1.234` and `1,234` each have two readings. Another cell such as `0,5` settles it, first in the
    same column and then in the rest of the file. The `decimal` argument settles it too. With
    neither, `1,234` stays text, with a warning, and so does `1.234` in a file separated by
    semicolons. Elsewhere `1.234` is a decimal, with a warning unless the separator is a comma.

    Examples
    --------
    >>> (points / 2).to_csv("points.csv", sep=";", decimal=",", index=False)
    >>> bl.read_table("points.csv")["y"].tolist()
    [0.5, 1.5, 1.0, 2.5, 2.0]
    """
    options = Options(encoding, separator, decimal, header_row, sheet, text, header)
    (frame,) = read_chunks(path, sys.maxsize, options)
    return frame


def read_chunks(
    path: str | os.PathLike[str],
    rows: int,
    options: Options | None = None,
    *,
    by_line: bool = False,
    aligned: bool = False,
) -> Iterator[pd.DataFrame]:
    """`read_table` in frames of at most `rows` rows, with a running index.

    The first chunk with a value in a column fixes its type, though whole numbers still widen to
    floats. `by_line` indexes the rows by their lines. `aligned` is for results that will stand
    beside the file: rows of empty cells are kept, and gaps get a warning.
    """
    name, options, done = os.fspath(path), options or Options(), 0
    try:
        with ExitStack() as stack:
            kind, stream = _open(name, stack)
            if options.sheet is not None and kind not in ("workbook", "R"):
                raise OptionError(f"{name!r} is not a workbook. Leave out sheet (--sheet).")
            if written := kind in ("text", "workbook"):
                frames = _written_frames(kind, stream, rows, options, aligned, stack)
            else:
                frames = stored_frames(kind, stream, rows, options)
            for frame in frames:
                index = count = pd.RangeIndex(done, done + len(frame))
                if layout.ROW_NAMES in frame:
                    given = pd.Index(frame.pop(layout.ROW_NAMES).array)
                    index = count if given.equals((count + 1).astype(str)) else given
                if by_line:
                    index = frame.index if written else count + 1
                done += len(frame)
                yield frame.set_axis(index)
            if not done:
                raise DataError(f"{name!r} has column names but no rows. Export it again.")
    except UnicodeError as error:
        raise DataError(
            f"{name!r} is not {options.encoding} text. Name its encoding: pass encoding='gbk' "
            "(--encoding gbk) for Chinese Windows, 'cp1252' for Western Windows, or 'big5', "
            "'cp932' or 'utf-16-le'. Or save it as CSV UTF-8."
        ) from error
    except pa.ArrowNotImplementedError as error:
        raise DataError(
            f"{name!r} has a type of column that Arrow cannot read ({error}). Save it again with "
            "that column as 64-bit numbers or text, or load it with Polars and pass the frame."
        ) from error
    except DAMAGE as error:
        fault = f"it is damaged, cut short or locked with a password ({str(error)!r})"
        cause = getattr(error, "strerror", None) or fault
        raise DataError(f"Cannot read {name!r}: {cause}. Check the path and the file.") from error


def _written_frames(
    kind: str, stream: Any, rows: int, options: Options, aligned: bool, stack: ExitStack
) -> Iterator[pd.DataFrame]:
    """Frames indexed by line, from a file whose layout and types must be worked out."""
    separator, stored = options.separator, set[int]()
    if kind == "workbook":
        (line, names), blocks, stored = _split_sheet(stream, options)
    else:
        codec = webencodings.Encoding(options.encoding, codecs.lookup(options.encoding))
        _, codec = webencodings.decode(stream.peek(3)[:3], codec)  # a byte-order mark overrides it
        text = io.TextIOWrapper(stream, codec.name)
        stack.callback(text.detach)  # Standard input must stay open.
        (line, names), blocks, separator = split_text(text, options)
    chunks = layout.tidy(blocks, names, rows, keep_empty=aligned)
    if aligned or not names[1:]:
        moved = "Match the results to the rows by an ID (--keep), since later ones move up."
        advice = moved if aligned else "Write NA if a value is missing."
        chunks = layout.warn_of_gaps(chunks, line + 1, advice)
    return layout.warn_of_sums(map(CellReader(names, options, separator, stored).frame, chunks))


def estimated_bytes(path: str) -> int:
    """Roughly what a file's table takes in memory, without reading it."""
    with suppress(*DAMAGE), open(path, "rb") as file:  # Reading will say what is wrong.
        start, size = file.read(8), os.path.getsize(path)
        if start.startswith(b"PAR1"):
            import pyarrow.parquet

            metadata = pyarrow.parquet.read_metadata(path)
            return 8 * metadata.num_rows * metadata.num_columns
        return 5 * size if re.match(b"|".join([*PACKINGS, b"PK"]), start) else size
    return 0


def _open(name: str, stack: ExitStack) -> tuple[str, Any]:
    """The format and the unpacked bytes."""
    if re.match(r"\w{2,}://", name):
        raise DataError(f"{name!r} is a URL, and only local files are read. Download it first.")
    path = os.path.expanduser(name)
    stream = standard_input() if name == "-" else stack.enter_context(open(path, "rb"))  # noqa: SIM115
    stream = stream if hasattr(stream, "peek") else io.BufferedReader(stream)
    if stream.peek(4).startswith(b"PK\x03\x04"):
        stream = _unzipped(name, _seekable(stream), stack)
    for signature, unpack in PACKINGS.items():
        if re.match(signature, stream.peek(32)):
            stream = io.BufferedReader(unpack(stream))
    kind = next(kind for kind, start in SIGNATURES.items() if re.match(start, stream.peek(32)))
    return kind, stream if kind == "text" else _seekable(stream)


def standard_input() -> Any:
    if not hasattr(sys.stdin, "buffer"):
        raise DataError("There is no standard input to read '-' from. Name a file.")
    return sys.stdin.buffer


def _seekable(stream: Any) -> Any:
    on_disk = isinstance(getattr(stream, "raw", None), io.FileIO) and stream.seekable()
    return stream if on_disk else io.BufferedReader(io.BytesIO(stream.read()))


def _unzipped(name: str, stream: Any, stack: ExitStack) -> Any:
    """The archive's one file, unless the archive is itself a workbook."""
    archive = stack.enter_context(ZipFile(stream))
    members = [each for each in archive.namelist() if not re.search(r"^__MACOSX/|/$", each)]
    if {"[Content_Types].xml", "mimetype"} & set(members):
        stream.seek(0)
        return stream
    if len(members) != 1:
        raise DataError(f"{name!r} holds the files {listing(members)}. Unpack the one to read.")
    try:
        return stack.enter_context(archive.open(members[0]))
    except RuntimeError as error:
        raise DataError(f"{name!r} is encrypted or oddly packed. Unpack it first.") from error


def _split_sheet(stream: Any, options: Options) -> tuple[layout.Record, Any, set[int]]:
    """A sheet's names and cells as text, and the columns in which it stores fractions."""
    book = CalamineWorkbook.from_filelike(stream)
    shown = (SheetVisibleEnum.Visible, SheetTypeEnum.WorkSheet)
    visible = (each.name for each in book.sheets_metadata if (each.visible, each.typ) == shown)
    sheet_named = partial(book.get_sheet_by_name, load_merged_cells=False)
    filled = [each for each in map(sheet_named, visible) if each.height]
    tables = [each for each in filled if min(each.height, each.width) > 1] or filled
    offered = book.sheet_names if options.sheet else [each.name for each in tables]
    sheet = layout.choose_table(offered, options.sheet)
    if filled[1:] and not options.sheet:
        warn(
            f"Pass sheet (--sheet) to choose. Read the sheet {sheet!r}, since the others look like "
            "notes.",
            DataWarning,
        )
    grid = sheet_named(sheet).to_python(skip_empty_area=False)
    records = [(line, [_written(cell) for cell in row]) for line, row in enumerate(grid, 1)]
    line, names = layout.find_header(records, options)
    stored = {at for row in grid[line:] for at, c in enumerate(row) if type(c) is float and c % 1}
    return (line, names), [layout.pack(records[line:], len(names))], stored


def _written(cell: object) -> str:
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)
