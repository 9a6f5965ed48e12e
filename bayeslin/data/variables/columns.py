"""Users' frames and their columns, of any dtype, read as numbers or as labels."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from numbers import Real
from typing import Any, Literal

import numpy as np
import pandas as pd

from bayeslin import limits
from bayeslin.data.schema import Label, plain
from bayeslin.data.variables.matching import as_fitted
from bayeslin.data.variables.record import Record
from bayeslin.errors import DataError, DataTypeError, listing, suggestion

type Content = Literal["number", "boolean", "text", "time", "empty"]

UNSEEN = -2
EXACT_INTEGERS = 2**53  # a float holds every whole number below this
_WIDER_THAN_ARROW = ("int128", "uint128")  # Polars has them
_WIDE = {"int64": "Int64", "uint64": "UInt64", **dict.fromkeys(_WIDER_THAN_ARROW, "object")}

_CONTENTS: dict[str, Content] = {
    **dict.fromkeys(["integer", "floating", "mixed-integer-float", "decimal"], "number"),
    **dict.fromkeys(["datetime", "datetime64", "date", "time", "period"], "time"),
    **dict.fromkeys(["timedelta", "timedelta64"], "time"),
    **dict.fromkeys(["string", "interval"], "text"),
    "boolean": "boolean",
    "empty": "empty",
}


@dataclass(frozen=True)
class Unreadable:
    """Fills a file's column that could not be read, and stops only a model that uses it."""

    reason: str

    @classmethod
    def undecoded(cls) -> Unreadable:
        return cls("its text is in another encoding. Pass encoding (--encoding), such as 'cp1252'")

    def __repr__(self) -> str:
        return "<unreadable>"


class Column:
    """One column of raw values."""

    def __init__(self, name: str, series: pd.Series, declared: bool = False) -> None:
        self.name = name
        self.series = _from_dictionary(series)
        self.categorical = isinstance(self.series.dtype, pd.CategoricalDtype)
        self.declared = declared or self.categorical  # the user says that these are labels

    def take(self, rows: np.ndarray) -> Column:
        return Column(self.name, self.series.iloc[rows], self.declared)

    def row(self, position: int | np.integer) -> str:
        return row_name(self.series.index, position)

    def cell(self, position: int | np.integer) -> str:
        return f"{plain(self.series.iloc[position])!r:.60} in {self.row(position)}"

    @cached_property
    def content(self) -> Content:
        values = self.series.cat.categories if self.categorical else self.series
        match values.dtype.kind:
            case "f" | "i" | "u":
                return "number"
            case "b":
                return "boolean"
            case "m" | "M":
                return "time"
            case "c":
                raise DataError(f"Complex data not supported: column {self.name!r} is complex.")
        if isinstance(values.dtype, pd.StringDtype):
            return "text"
        cells = values.dropna().to_numpy(dtype=object)
        if content := _CONTENTS.get(pd.api.types.infer_dtype(cells)):
            return content
        for cell in cells:
            if isinstance(cell, Unreadable):
                raise DataError(f"Column {self.name!r} could not be read: {cell.reason}.")
            if not isinstance(cell, str | Real | Decimal | np.bool_):
                raise DataTypeError(
                    f"Column {self.name!r} holds a {type(cell).__name__}, but each argument must "
                    "be a string or a real number. Convert the column, or leave it out."
                )
        return "text" if any(isinstance(cell, str) for cell in cells) else "number"

    @cached_property
    def is_usable(self) -> bool:
        """Whether one quick pass shows floats that are all finite and not huge."""
        return self.series.dtype.kind == "f" and _squares_are_finite(self.numbers())

    @cached_property
    def missing(self) -> np.ndarray:
        if self.is_usable:
            return np.zeros(len(self.series), dtype=bool)
        if self.series.dtype.kind == "f":  # nullable floats can hold NaN beside their own null
            return np.isnan(self.numbers())
        return np.asarray(pd.isna(self.series.array))

    def numbers(self) -> np.ndarray:
        """The values as float64, with NaN where missing. It may be a view of the user's data."""
        series = self.series
        if self.content in ("text", "time"):
            if self.missing.all():
                return np.full(len(series), np.nan)
            self.refuse_time()
            words = self.words()
            culprit = np.argmax(words if words.any() else ~self.missing)
            raise DataError(
                f"Column {self.name!r} must hold numbers, but has the text {self.cell(culprit)}. "
                "Correct the cell, or convert the column to numbers."
            )
        if isinstance(series.dtype, np.dtype) and series.dtype.kind != "O":
            return np.asarray(series.to_numpy(), dtype=np.float64)
        if series.dtype.kind == "O":
            series = series.astype(object).mask(self.missing, np.nan)
        try:
            return series.to_numpy(dtype=np.float64, na_value=np.nan)
        except OverflowError:
            raise DataError(f"Column {self.name!r} holds a huge integer. Rescale it.") from None

    def refuse_time(self) -> None:
        if self.content == "time":
            raise DataError(
                f"Column {self.name!r} holds dates or times. Convert it to a number, such as the "
                "days since a start date, or to text if each date is a category."
            )

    def words(self) -> np.ndarray:
        """Which cells hold text that does not read as a number."""
        codes, labels = self.labelled
        parsed = pd.to_numeric(pd.Series(labels, dtype=object), errors="coerce")
        return np.append(parsed.isna().to_numpy(), False)[codes]

    @cached_property
    def labelled(self) -> tuple[np.ndarray, tuple[Label, ...]]:
        """Codes (-1 where missing) and their labels: sorted, or a Categorical's categories."""
        if self.categorical:
            categories = map(str if self.content == "text" else plain, self.series.cat.categories)
            return self.series.cat.codes.to_numpy(dtype=np.intp), tuple(categories)
        series = self.series
        if len(series) == 1 and not self.missing[0]:  # as in serving, where pandas is the slow part
            label = series.tolist()[0]
            return np.zeros(1, np.intp), (str(label) if self.content == "text" else plain(label),)
        if self.content == "text" and series.dtype == object:
            series = series.astype("str")
        codes, labels = pd.factorize(series.mask(self.missing) if self.missing.any() else series)
        order = labels.argsort()
        ranks = np.append(np.argsort(order), -1)
        ordered = labels[order].tolist()
        return ranks[codes], tuple(ordered if labels.dtype.kind in "iu" else map(plain, ordered))

    def labelled_as(self, known: Collection[Label]) -> tuple[np.ndarray, list[Label]]:
        """As `labelled`, with each label in the form that it has among the fitted ones."""
        self.require_type_of(known)
        codes, labels = self.labelled
        return codes, as_fitted(self.name, labels, known)

    def levels(self, unused: bool = False) -> tuple[Label, ...]:
        codes, labels = self.labelled
        if self.categorical and not unused:
            labels = tuple(labels[code] for code in np.unique(codes) if code >= 0)
        if np.inf in labels or -np.inf in labels:
            raise DataError(
                f"Column {self.name!r} has infinity among its levels. Correct or remove those rows."
            )
        return labels

    def positions(
        self, levels: Iterable[Label], noun: str = "level", *, lenient: bool = False
    ) -> np.ndarray:
        """Each row's position among `levels`: -1 where missing and, if `lenient`, UNSEEN if new."""
        known = {level: position for position, level in enumerate(levels)}
        codes, labels = self.labelled_as(known)
        positions = np.array([known.get(label, UNSEEN) for label in labels] + [-1])[codes]
        if not lenient and (unseen := positions == UNSEEN).any():
            first = np.argmax(unseen)
            hint = suggestion(labels[codes[first]], known) if self.content == "text" else ""
            option = " set_params(unseen='average') (--unseen average) allows a new level."
            raise DataError(
                f"Column {self.name!r} has the {noun} {self.cell(first)}, which the model does "
                f"not know. It knows {listing(known)}.{hint} Correct or remove such rows, or fit "
                f"with that {noun} included.{option if noun == 'level' else ''}"
            )
        return positions

    def require_type_of(self, levels: Iterable[Label]) -> None:
        """Refuse numbers where the levels are text, and text where they are numbers."""
        was_text, is_text = (
            any(issubclass(kind, str) for kind in set(map(type, each)))
            for each in (levels, self.labelled[1])
        )
        if was_text != is_text and not self.missing.all():
            now, then = ("numbers", "text") if was_text else ("text", "numbers")
            raise DataError(
                f"Column {self.name!r} holds {now}, such as {self.cell(np.argmax(~self.missing))}"
                f", but its levels are {then}: {listing(levels)}. Convert it to {then}."
            )


def row_name(index: pd.Index, position: int | np.integer) -> str:
    name = f"row {plain(index[position])!r}"
    return name if index.is_unique else f"{name} (position {position})"


def first_unusable(values: np.ndarray, excused: np.ndarray | None = None) -> tuple | None:
    """Where the first NaN, infinite or huge value is, outside the `excused` rows."""
    if _squares_are_finite(values):
        return None
    bad = ~((values >= -limits.LARGEST_VALUE) & (values <= limits.LARGEST_VALUE))
    if excused is not None:
        bad[excused] = False
    return np.unravel_index(np.argmax(bad), bad.shape) if bad.any() else None


def _squares_are_finite(values: np.ndarray) -> bool:
    """One pass, and no temporary."""
    flat = values.ravel(order="K")
    with np.errstate(all="ignore"):
        return bool(flat @ flat < limits.LARGEST_VALUE**2)


def describe_unusable(value: float) -> str:
    if np.isnan(value):
        return "NaN"
    return "infinity" if np.isinf(value) else f"a value too large to square ({value:.3g})"


def finite_numbers(column: Column) -> np.ndarray:
    """The column's numbers, which may be missing but not infinite or huge."""
    values = column.numbers()
    if not column.is_usable and (where := first_unusable(values, column.missing)):
        raise DataError(
            f"Column {column.name!r} contains {describe_unusable(values[where])} in "
            f"{column.row(where[0])}. Correct or remove that row, or rescale the column."
        )
    return values


def as_frame(X: Any) -> pd.DataFrame | None:
    """A pandas, Polars or Arrow table as a pandas frame. None for anything else."""
    if isinstance(X, pd.DataFrame):
        return X
    if not (hasattr(X, "to_pandas") and hasattr(X, "columns")):
        return None
    types = X.dtypes if hasattr(X, "dtypes") else X.schema.types
    names = X.column_names if hasattr(X, "column_names") else X.columns
    sources = {name: str(each).lower() for name, each in zip(names, types, strict=True)}
    too_wide = {name: float for name, source in sources.items() if source in _WIDER_THAN_ARROW}
    frame = (X.cast(too_wide) if too_wide else X).to_pandas()
    for name, source in sources.items():
        if source in _WIDE and name in frame and _is_inexact(frame[name], source):
            frame[name] = _exact_integers(X[name], source).array
    for position, dtype in enumerate(frame.dtypes):
        if isinstance(dtype, pd.CategoricalDtype):
            frame.isetitem(position, _sort_unordered(frame.iloc[:, position]))
    return frame


def as_series(values: Any) -> pd.Series | None:
    """A vector that carries its own dtype, as a pandas Series. None for anything else."""
    if isinstance(values, pd.Series):
        return values
    if isinstance(values, pd.Index | pd.api.extensions.ExtensionArray):
        return pd.Series(values)
    if not hasattr(values, "to_pandas"):
        return None
    source = str(getattr(values, "dtype", None) or getattr(values, "type", None)).lower()
    series = (values.cast(float) if source in _WIDER_THAN_ARROW else values).to_pandas()
    if not isinstance(series, pd.Series):
        return None
    if source in _WIDE and _is_inexact(series, source):
        return _exact_integers(values, source).rename(series.name)
    return _sort_unordered(series)


def _is_inexact(converted: pd.Series, source: str) -> bool:
    """A null turns integers into floats, which merge IDs beyond 2**53."""
    if source in _WIDER_THAN_ARROW:
        return True
    is_float = isinstance(converted, pd.Series) and converted.dtype.kind == "f"
    return is_float and converted.abs().max() >= EXACT_INTEGERS


def _exact_integers(column: Any, source: str) -> pd.Series:
    cells = column.to_pylist() if hasattr(column, "to_pylist") else column.to_list()
    return pd.Series(cells, dtype=_WIDE[source])


def require_frame(X: Any) -> pd.DataFrame:
    """The table that a formula reads, with its column names as text."""
    if isinstance(X, Mapping):
        try:
            X = pd.DataFrame(X)
        except ValueError as error:
            raise DataError(f"X cannot be read as a table: {error}.") from None
    frame = as_frame(X)
    if frame is None:
        raise DataTypeError(
            f"A formula needs a pandas or Polars frame with named columns, not {type(X).__name__}"
            ". Pass a frame, or leave the formula out for dense and sparse arrays."
        )
    return with_text_names(frame)


def with_text_names(frame: pd.DataFrame) -> pd.DataFrame:
    names = frame.columns.tolist()
    if all(type(name) is str for name in names):
        return frame
    return frame.set_axis([str(name) for name in names], axis="columns")


def require_columns(frame: pd.DataFrame | Record, names: Iterable[str]) -> None:
    counts = Counter(frame.columns.tolist())
    for name in names:
        if not counts[name]:
            raise DataError(
                f"The data have no column {name!r}.{suggestion(name, counts)} "
                f"The columns are {listing(counts)}."
            )
        if counts[name] > 1:
            raise DataError(f"{counts[name]} columns are named {name!r}. Rename all but one.")


def _sort_unordered(series: pd.Series) -> pd.Series:
    """Polars and Arrow list categories as they come, which must not decide the reference."""
    if isinstance(series.dtype, pd.CategoricalDtype) and not series.dtype.ordered:
        return series.cat.reorder_categories(series.cat.categories.sort_values())
    return series


def _from_dictionary(series: pd.Series) -> pd.Series:
    if isinstance(series.dtype, pd.ArrowDtype):
        import pyarrow

        if pyarrow.types.is_dictionary(series.dtype.pyarrow_dtype):
            return _sort_unordered(pyarrow.array(series).to_pandas().set_axis(series.index))
    return series
