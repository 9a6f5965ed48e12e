"""Formats that store their columns' types: Parquet, Arrow, Stata, SPSS, SAS and R."""

import warnings
from collections.abc import Iterator, Mapping
from typing import Any, BinaryIO

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import feather

from bayeslin.data.reading.cells import spelt_as, to_frame
from bayeslin.data.reading.layout import ROW_NAMES, choose_table
from bayeslin.data.reading.options import Options
from bayeslin.data.variables.columns import as_series, require_columns
from bayeslin.errors import DataError, DataWarning, listing, warn


def stored_frames(kind: str, stream: Any, rows: int, options: Options) -> Iterator[pd.DataFrame]:
    if kind == "Parquet":
        from pyarrow.parquet import ParquetFile

        file = ParquetFile(stream, pre_buffer=False, buffer_size=2**22)
        parts = [file.read()] if rows >= file.metadata.num_rows else file.iter_batches(rows)
    else:
        table = feather.read_table(stream) if kind == "Arrow" else _read(kind, stream, options)
        parts = (table[start : start + rows] for start in range(0, len(table), rows))
    names: list[str] = []
    for part in parts:
        stored = [name for name in part.column_names if not name.startswith("__index_level_")]
        names = names or spelt_as(options.expected, stored)
        require_columns(pd.DataFrame(columns=names), [*options.text, *names])
        # Arrow lists a dictionary's levels as they come, unless pandas had them in an order.
        described = (part.schema.pandas_metadata or {}).get("columns", ())
        chosen = {each["name"] for each in described if each["pandas_type"] == "categorical"}
        columns = {}
        for name, own in zip(names, stored, strict=True):
            column = columns[name] = part[own]
            if name in options.text and not pa.types.is_nested(column.type):
                columns[name] = column.cast(pa.string())
            elif pa.types.is_decimal(column.type):
                columns[name] = _as_printed(column)
            elif pa.types.is_dictionary(column.type) and own not in chosen:
                columns[name] = pa.array(as_series(column))
        yield to_frame(columns)


def _as_printed(column: pa.Array) -> pa.Array:
    """The doubles nearest to the printed digits, which a direct cast does not give."""
    return column.cast(pa.string()).cast(pa.float64())


def _read(kind: str, file: BinaryIO, options: Options) -> pa.Table:
    encoding = None if options.encoding == "utf-8" else options.encoding  # None: as the file says
    try:
        if kind == "R":
            frame, labels = _read_r(file, encoding, options.sheet)
        else:
            frame, labels = _read_package(kind, file, encoding)
        _apply_labels(frame, labels)
        # As in a CSV, empty text is missing and whole numbers are integers.
        frame = frame.replace("", np.nan).convert_dtypes()
        return pa.Table.from_pandas(frame, preserve_index=False, nthreads=1)
    except (DataError, MemoryError):
        raise
    except Exception as error:  # These libraries raise almost anything on a damaged file.
        raise DataError(
            f"The {kind} file is damaged, cut short, or not a plain table ({str(error)!r:.150}). "
            "Save the table alone, with one value in each cell, or pass encoding (--encoding)."
        ) from error


def _read_package(kind: str, file: BinaryIO, encoding: str | None) -> tuple[pd.DataFrame, Any]:
    """The table, with missing codes as NaN, and each column's value labels."""
    from pyreadstat import read_dta, read_sas7bdat, read_sav, read_xport

    read: Any = {"Stata": read_dta, "SPSS": read_sav, "SAS": read_sas7bdat, "XPORT": read_xport}
    frame, about = read[kind](file, encoding=encoding)
    for name, stored in about.readstat_variable_types.items():
        if stored == "float" and frame[name].dtype.kind == "f":
            frame[name] = _as_printed(pa.array(frame[name].to_numpy(np.float32))).to_numpy()
    return frame, about.variable_value_labels


def _read_r(file: BinaryIO, encoding: str | None, name: str | None) -> tuple[pd.DataFrame, Any]:
    from rdata import conversion, read_rda

    classes: dict[Any, Any] = {
        **{name: conversion.DEFAULT_CLASS_MAP[name] for name in ("factor", "ordered")},
        **dict.fromkeys(["data.frame", "haven_labelled"], lambda values, about: (values, about)),
        "Date": lambda days, _: pd.to_datetime(pd.array(days, "Float64"), unit="D").date,
        "POSIXct": lambda seconds, _: pd.to_datetime(seconds, unit="s"),
        "integer64": lambda bits, _: pd.arrays.IntegerArray(n := bits.view("i8"), n == -(2**63)),
    }
    with warnings.catch_warnings(action="ignore"):  # of classes that only change how R prints
        found = read_rda(file, constructor_dict=classes, default_encoding=encoding)
    objects = found if isinstance(found, dict) else {"": found}
    tables = [str(k) for k, v in objects.items() if isinstance(v, tuple) and "row.names" in v[1]]
    stored, about = objects[choose_table(tables, name, "data frame")]
    automatic = np.ma.is_masked(about["row.names"])
    columns, labels = {} if automatic else {ROW_NAMES: about["row.names"].astype(str)}, {}
    for key, each in stored.items():
        values, about = each if isinstance(each, tuple) else (each, {})
        # scale() leaves a matrix of one column.
        column = pd.Series(np.ravel(values) if np.shape(values)[1:] == (1,) else values)
        if "na_range" in about:
            column = column.mask(column.between(*about["na_range"]))
        columns[str(key)] = column.mask(column.isin(about.get("na_values", ())))
        if hasattr(about.get("labels"), "to_series"):  # rdata drops the labels of text codes
            labels[str(key)] = {code: label for label, code in about["labels"].to_series().items()}
    return pd.DataFrame(columns), labels


def _apply_labels(frame: pd.DataFrame, labels: Mapping[str, Mapping[Any, str]]) -> None:
    partly = []
    for name, by_code in labels.items():
        codes = sorted(set(frame[name].dropna()) - {""})
        named = {code: by_code[code] for code in codes if code in by_code}
        if levels := list(named.values()):
            if len(levels) < len(codes):
                partly.append(f"{name} ({levels[0]})")
            else:
                frame[name] = pd.Categorical(frame[name].map(named), list(dict.fromkeys(levels)))
    if partly:
        kept = f"Only some values have labels in {listing(partly)}, so the codes were kept."
        warn(f"{kept} If a labelled code stands for a missing value, make it missing.", DataWarning)
