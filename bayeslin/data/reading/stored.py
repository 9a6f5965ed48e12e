"""Formats that store their columns' types: Parquet, Arrow, Stata, SPSS, SAS and R."""

import codecs
import datetime
import json
import threading
from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import feather

from bayeslin.data.reading.cells import spelt_as, to_frame
from bayeslin.data.reading.options import Options
from bayeslin.data.reading.value_labels import Coded, labelled_frame
from bayeslin.data.variables.columns import Unreadable, as_series, require_columns
from bayeslin.data.variables.labels import with_labels
from bayeslin.errors import DataError

_INTERVAL = "pandas.interval"
_REGISTRY = threading.Lock()


def stored_frames(kind: str, stream: Any, rows: int, options: Options) -> Iterator[pd.DataFrame]:
    unreadable: dict[str, Unreadable] = {}
    titles: dict[str, str] = {}
    if kind == "Parquet":
        from pyarrow.parquet import ParquetFile

        file = ParquetFile(stream, pre_buffer=False, buffer_size=2**22)
        parts = [file.read()] if rows >= file.metadata.num_rows else file.iter_batches(rows)
    else:
        if kind == "Arrow":
            table = _read_arrow(stream)
        else:
            table, unreadable, titles = _read(kind, stream, options)
        parts = (table[start : start + rows] for start in range(0, len(table), rows))
    names: list[str] = []
    for part in parts:
        stored = [name for name in part.column_names if not name.startswith("__index_level_")]
        names = names or spelt_as(options.expected, stored)
        require_columns(pd.DataFrame(columns=names), [*options.text, *names])
        described = (part.schema.pandas_metadata or {}).get("columns", ())
        factors = {each["name"] for each in described if each["pandas_type"] == "categorical"}
        renamed = dict(zip(names, stored, strict=True))
        frame = to_frame(
            {
                name: _typed(part[own], name in options.text, own in factors)
                for name, own in renamed.items()
            }
        )
        for name, own in renamed.items():
            if own in unreadable:
                frame[name] = unreadable[own]
        yield with_labels(frame, {name: titles.get(own) for name, own in renamed.items()})


def _typed(column: Any, as_text: bool, was_categorical: bool) -> Any:
    if as_text and not pa.types.is_nested(column.type):
        return column.cast(pa.string())
    if pa.types.is_decimal(column.type):
        return _as_printed(column)
    # Arrow lists a dictionary's levels as they come, unless pandas had them in an order.
    if pa.types.is_dictionary(column.type):
        return column if was_categorical else pa.array(as_series(column))
    # Parquet gives back a dictionary for text alone.
    if was_categorical and not pa.types.is_null(column.type):
        return pa.array(as_series(column.dictionary_encode()))
    return column


def _as_printed(column: pa.Array) -> pa.Array:
    """The doubles nearest to the printed digits, which a direct cast does not give."""
    return column.cast(pa.string()).cast(pa.float64())


def _read_arrow(stream: BinaryIO) -> pa.Table:
    """Intervals become text, as they do in a fit."""
    # pandas registers a type for intervals that cannot read its own pd.cut columns.
    registered = pa.array(pd.interval_range(0, 1)).type
    with _REGISTRY:
        pa.unregister_extension_type(_INTERVAL)
        try:
            table = feather.read_table(stream)
        finally:
            pa.register_extension_type(registered)
    for position, field in enumerate(table.schema):
        about = field.metadata or {}
        if about.get(b"ARROW:extension:name") == _INTERVAL.encode():
            closed = json.loads(about[b"ARROW:extension:metadata"])["closed"]
            column = table[position].combine_chunks()
            cut = pa.types.is_dictionary(column.type)
            ends = (column.dictionary if cut else column).flatten()
            intervals = pd.IntervalIndex.from_arrays(*(each.to_pandas() for each in ends), closed)
            texts = pa.array([None if pd.isna(each) else str(each) for each in intervals])
            if cut:
                ordered = column.type.ordered
                texts = pa.DictionaryArray.from_arrays(column.indices, texts, ordered=ordered)
            table = table.set_column(position, field.name, texts)
    return table


def _read(
    kind: str, file: BinaryIO, options: Options
) -> tuple[pa.Table, dict[str, Unreadable], dict[str, str]]:
    """The table; why its empty columns could not be read; and the variables' labels."""
    # iconv knows an encoding by its standard name, and not as "latin-1". None: as the file says.
    standard = codecs.lookup(options.encoding).name
    encoding = None if standard in ("utf-8", "utf-8-sig") else standard.replace("_", "-")
    try:
        if kind == "R":
            from bayeslin.data.reading.r_files import read_r

            columns = read_r(file, encoding, options.sheet)
        else:
            columns = _read_package(kind, file, encoding)
        frame = labelled_frame(columns)
        require_columns(frame, frame.columns)
        first = frame.iloc[0].items() if len(frame) else ()
        unreadable = {str(name): cell for name, cell in first if isinstance(cell, Unreadable)}
        frame[list(unreadable)] = np.nan
        # As in a CSV, empty text is missing and whole numbers are integers.
        frame = frame.replace("", np.nan).convert_dtypes()
        titles = {each.name: each.title for each in columns if each.title}
        return pa.Table.from_pandas(frame, preserve_index=False, nthreads=1), unreadable, titles
    except (DataError, MemoryError):
        raise
    except UnicodeError:
        raise DataError(
            f"The {kind} file has names or labels that are not {options.encoding} text. Pass its "
            "encoding (--encoding), such as 'cp1252' for Western Windows or 'gbk' for Chinese."
        ) from None
    except Exception as error:  # These libraries raise almost anything on a damaged file.
        raise DataError(
            f"The {kind} file is damaged, cut short, or not a plain table ({str(error)!r:.150}). "
            "Save the table alone, with one value in each cell, or pass encoding (--encoding)."
        ) from error


def _read_package(kind: str, file: BinaryIO, encoding: str | None) -> list[Coded]:
    """Missing codes become NaN."""
    from pyreadstat import read_dta, read_sas7bdat, read_sav, read_xport

    readers: Any = {"Stata": read_dta, "SPSS": read_sav, "SAS": read_sas7bdat, "XPORT": read_xport}

    def read(**options: Any) -> Any:
        file.seek(0)
        return readers[kind](file, encoding=encoding, **options)

    try:
        frame, about = read()
    except UnicodeError:
        frame, about = _read_decodable(read)
    for name, stored in about.readstat_variable_types.items():
        if stored == "float" and frame[name].dtype.kind == "f":
            frame[name] = _as_printed(pa.array(frame[name].to_numpy(np.float32))).to_numpy()
    # pyreadstat makes a duration a time of day, which drops its whole days and its sign.
    if times := [name for name in frame.select_dtypes(object, "str") if _are_times(frame[name])]:
        counts, _ = read(usecols=times, disable_datetime_conversion=True)
        for name in times:
            frame[name] = pd.to_timedelta(counts[name], "ms" if kind == "Stata" else "s")
    values, titles = about.variable_value_labels, about.column_names_to_labels
    return [Coded(name, frame[name], values.get(name, {}), titles.get(name)) for name in frame]


def _read_decodable(read: Any) -> tuple[pd.DataFrame, Any]:
    """One column of text in another encoding must not keep the others from being read."""
    types = read(metadataonly=True)[1].readstat_variable_types
    frame, about = read(usecols=[name for name, stored in types.items() if stored != "string"])
    texts: dict[str, Any] = {}
    for name in types.keys() - set(frame):
        try:
            texts[name] = read(usecols=[name])[0][name]
        except UnicodeError:
            texts[name] = Unreadable.undecoded()
    return frame.assign(**texts)[list(types)], about


def _are_times(column: pd.Series) -> bool:
    return isinstance(next(iter(column.dropna()), None), datetime.time)
