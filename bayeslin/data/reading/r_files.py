"""R's .rds and .rda files. Each column is converted alone, so that a bad one spoils no other."""

import codecs
import warnings
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, BinaryIO

import numpy as np
import pandas as pd
from rdata import conversion, parser
from rdata.parser import RObject, RObjectType

from bayeslin.data.reading.layout import ROW_NAMES, choose_table
from bayeslin.data.reading.value_labels import Coded
from bayeslin.data.variables.columns import Unreadable

_NOT_PLAIN = Unreadable(
    "R does not store it as one number or label for each row. Save its parts as columns, such as "
    "the time and the event of a Surv"
)


def read_r(file: BinaryIO, encoding: str | None, name: str | None) -> list[Coded]:
    """`encoding` is that of text which R did not mark, if the user named one."""
    expanders = {**parser.DEFAULT_ALTREP_MAP, b"deferred_string": _numbers_as_text}
    with warnings.catch_warnings(action="ignore"):  # of classes that only change how R prints
        parsed = parser.parse_file(file, altrep_constructor_dict=expanders)
        # Version 2 states no encoding, and R in the C locale states ASCII whatever it holds.
        encoding = encoding or parsed.extra.encoding or "ascii"
        encoding = "utf-8" if codecs.lookup(encoding).name == "ascii" else encoding
        convert = partial(conversion.convert, constructor_dict=_CLASSES, default_encoding=encoding)
        top = parsed.object
        objects = dict(_named(top, convert)) if top.info.type is RObjectType.LIST else {"": top}
        tables = [key for key, each in objects.items() if _is_table(each, convert)]
        table = objects[choose_table(tables, name, "data frame")]
        about = dict(_named(table.attributes, convert))
        rows, names = convert(about["row.names"]), convert(about["names"]).tolist()
        count = abs(rows[1]) if (automatic := np.ma.is_masked(rows)) else len(rows)
        columns = [] if automatic else [Coded(ROW_NAMES, pd.Series(_text(rows)).astype(str))]
        for key, stored in zip(_text(names), table.value, strict=True):
            try:
                column = _column(key, convert(stored), count)
                columns.append(replace(column, title=_title(stored, convert)))
            except MemoryError:
                raise
            except Exception as error:  # rdata raises almost anything on a type that it lacks.
                cell = Unreadable.undecoded() if isinstance(error, UnicodeError) else _NOT_PLAIN
                columns.append(Coded(key, pd.Series([cell] * count)))
    return columns


def _named(pairs: RObject | None, convert: Any) -> Iterator[tuple[str, RObject]]:
    """The entries of a workspace, or an object's attributes, unconverted."""
    while pairs is not None and pairs.info.type is RObjectType.LIST:
        tag, (value, pairs) = pairs.tag, pairs.value
        yield str(convert(tag)), value


def _is_table(stored: RObject, convert: Any) -> bool:
    is_list = stored.info.type is RObjectType.VEC
    return is_list and "row.names" in dict(_named(stored.attributes, convert))


def _title(stored: RObject, convert: Any) -> str | None:
    """The label that haven and Hmisc give a column."""
    label = dict(_named(stored.attributes, convert)).get("label")
    texts = convert(label).tolist() if label and label.info.type is RObjectType.STR else []
    return texts[0] if texts and isinstance(texts[0], str) else None


def _column(name: str, converted: Any, count: int) -> Coded:
    values, about = converted if isinstance(converted, tuple) else (converted, {})
    # scale() leaves a matrix of one column.
    if isinstance(values, list | dict) or np.shape(values) not in ((count,), (count, 1)):
        raise TypeError(name)
    column = pd.Series(_text(np.ravel(values) if np.ndim(values) == 2 else values))
    if column.dtype.kind == "c":
        raise TypeError(name)
    if "na_range" in about:
        column = column.mask(column.between(*about["na_range"]))
    column = column.mask(column.isin(about.get("na_values", ())))
    if not hasattr(about.get("labels"), "to_series"):  # rdata drops the labels of text codes
        return Coded(name, column)
    return Coded(name, column, {code: text for text, code in about["labels"].to_series().items()})


def _text(values: Any) -> Any:
    """rdata leaves as bytes the text that it cannot decode."""
    may_be_text = isinstance(values, list) or values.dtype.kind in "SO"
    if may_be_text and any(isinstance(each, bytes) for each in values):
        raise UnicodeError
    return values


def _factor(codes: np.ndarray, about: Any) -> pd.Categorical:
    # After addNA(), NA is a level that R's models keep.
    levels = ["<NA>" if each is None else each for each in _text(about["levels"].tolist())]
    positions = pd.Series(codes).fillna(0).to_numpy(int) - 1
    return pd.Categorical.from_codes(positions, levels, "ordered" in about["class"])


def _numbers_as_text(state: RObject) -> tuple[Any, list[RObject]]:
    """What as.character() gives. rdata spells NA as text, and keeps more digits than R's 15."""
    numbers = state.value[0]
    stored = np.ma.filled(np.ma.asarray(numbers.value, float), np.nan)
    numbers.value = np.array([float(f"{each:.15g}") for each in stored])
    info, cells = parser.DEFAULT_ALTREP_MAP[b"deferred_string"](state)
    for cell, number in zip(cells, stored, strict=True):
        if np.isnan(number):
            cell.value = None
        elif numbers.info.type is RObjectType.INT:
            cell.value = b"%d" % number
    return info, cells


_CLASSES: dict[Any, Any] = {
    "factor": _factor,
    "haven_labelled": lambda values, about: (values, about),
    "Date": lambda days, _: pd.to_datetime(pd.array(days, "Float64"), unit="D").date,
    "POSIXct": lambda seconds, _: pd.to_datetime(seconds, unit="s"),
    "integer64": lambda bits, _: pd.arrays.IntegerArray(n := bits.view("i8"), n == -(2**63)),
}
