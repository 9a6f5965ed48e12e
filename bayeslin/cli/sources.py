"""The data that a command reads: one file or many, whole or in batches.

A folder is searched to any depth for files with those formats' endings. It skips `.txt` and `.dat`
files, and names that start with `.` or `_`. Files that are read together need the same columns, in
any order.

Messages name a row by its line in the text file or spreadsheet. In other formats, and when several
files are fitted in memory, they count rows from 1.
"""

from __future__ import annotations

import glob
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any

import pandas as pd

from bayeslin import progress
from bayeslin.cli.options import Reading
from bayeslin.cli.output import say
from bayeslin.data.encoding import Encoding
from bayeslin.data.formulas.parsing import parse
from bayeslin.data.partitions.batches import Batches
from bayeslin.data.reading.cells import MISSING_LABELS
from bayeslin.data.reading.files import estimated_bytes, read_chunks, standard_input
from bayeslin.data.reading.options import Options
from bayeslin.errors import DataError, DataWarning, LimitError, OptionError, listing, recording
from bayeslin.limits import memory_budget

BATCH_ROWS = 100_000
# Reading and fitting in memory peak at about this many times the table.
_COPIES = 8
_TABLES = (
    ".csv", ".tsv", ".parquet", ".pq", ".feather", ".arrow", ".xlsx", ".xls", ".ods",
    ".dta", ".sav", ".zsav", ".sas7bdat", ".xpt", ".rds", ".rda", ".rdata",
)  # fmt: skip
_ANY_COLUMNS = ("first column", "second column")  # for "." to stand for, before a file is read
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d(?: \d\d:\d\d:\d\d)?")
_PACKED = ("", ".gz", ".bz2", ".xz", ".zst", ".zip")


@dataclass(frozen=True)
class DataFiles:
    paths: Sequence[str]
    reading: Reading
    formula: str | None = None  # its columns must have one type in all the files
    levels: Mapping[str, tuple] = field(default_factory=dict)  # of a fit's text columns
    expected: Sequence[str] = ()  # the model's columns, which a file may have in another case
    labels: Sequence[str] = ()  # the columns that the formula uses as groups or in C()

    @classmethod
    def find(
        cls,
        patterns: Iterable[str],
        reading: Reading,
        formula: str | None = None,
        others: Sequence[str] = (),
    ) -> DataFiles:
        """`others` are the columns that the model reads beside the formula's."""
        paths = [path for each in patterns for path in _expand(os.path.expanduser(each))]
        if len({os.path.realpath(path) for path in paths}) < len(paths):
            raise OptionError("DATA names a file twice, which would count its rows twice.")
        if formula is None:
            return cls(paths, reading, expected=others)
        parsed = parse(formula, _ANY_COLUMNS)
        factors = [each for each in (parsed.response, *parsed.factors) if each.contrast]
        labels = [name for factor in factors for name in factor.columns]
        labels += [name for group in parsed.groups for name in group.columns]
        labels += [name for term in parsed.series for name in term.columns[1:]]
        return cls(paths, reading, formula, expected=[*parsed.mentioned, *others], labels=labels)

    def typed_as(
        self,
        encoding: Encoding,
        *,
        labelled: bool = False,
        text: Sequence[str] = (),
        unused: Collection[str] = (),
    ) -> DataFiles:
        """Read as the fit's data were: a level 007 stays text in a file of nothing but codes."""
        levels = {name: each.levels or () for name, each in encoding.variables.items()}
        levels = {name: seen for name, seen in levels.items() if name not in unused}
        if encoding.formula is not None:
            response = encoding.parsed.response
            # Prediction reads cbind()'s columns too, for the trials.
            if labelled or (response.call is not None and response.call.defaults):
                classes = () if encoding.classes is None else tuple(encoding.classes.tolist())
                levels = dict.fromkeys(response.columns, classes) | levels
        worded = {name: seen for name, seen in levels.items() if seen and isinstance(seen[0], str)}
        # Levels that were read as dates are saved in this form, however the file writes them.
        worded = {n: seen for n, seen in worded.items() if not all(map(_ISO_DATE.fullmatch, seen))}
        reading = replace(self.reading, text=[*(self.reading.text or ()), *worded, *text])
        return replace(self, reading=reading, levels=worded, expected=[*levels, *text])

    def by_file(
        self, rows: int | None = None, aligned: bool = False
    ) -> Iterator[tuple[str, pd.DataFrame]]:
        """Batches indexed by line, each with its file."""
        labels: dict[str, dict] = {name: {} for name in self.labels}
        options = Options(**vars(self.reading), expected=self.expected, labels=labels)
        for path in self.paths:
            for batch in read_chunks(
                path, rows or BATCH_ROWS, options, by_line=True, aligned=aligned
            ):
                for name, seen in self.levels.items():
                    missing = set(MISSING_LABELS).difference(seen)
                    batch[name] = batch[name].mask(batch[name].isin(missing))
                yield path, batch

    def batches(self, rows: int | None = None) -> Iterator[pd.DataFrame]:
        first, kinds = None, dict[str, str]()
        for path, batch in self.by_file(rows):
            first = batch.columns if first is None else first
            yield self.agreeing(path, batch, first, kinds)

    def agreeing(
        self, path: str, batch: pd.DataFrame, columns: pd.Index, kinds: dict[str, str]
    ) -> pd.DataFrame:
        """Hold a batch to the columns and to the types seen so far, which it adds to."""
        if len(odd := columns.symmetric_difference(batch.columns)):
            raise DataError(
                f"{path!r} and the first file differ in the columns {listing(odd)}. Files that "
                "are read together need the same columns."
            )
        if self.formula is not None:
            parsed = parse(self.formula, tuple(columns))
            for name in columns.intersection([*parsed.response.columns, *parsed.predictors]):
                kind = "text" if batch[name].dtype.kind == "O" else "numbers"
                if kinds.get(name) != kind and batch[name].count():
                    if name in kinds:
                        raise DataError(
                            f"Column {name!r} holds {kind} in {path!r}, but {kinds[name]} before "
                            f"it. Correct the cells or, for labels, pass --text {name!r} and wrap "
                            "the column in C()."
                        )
                    kinds[name] = kind
        return batch[columns]

    def table(self) -> pd.DataFrame:
        """Indexed by line, or for several files by the rows' numbers."""
        with progress.showing("auto"):
            progress.stage("Reading the data")
            table = pd.concat(_with_shared_levels(list(self.batches(sys.maxsize))))
        return table.set_axis(pd.RangeIndex(1, len(table) + 1)) if self.paths[1:] else table

    @contextmanager
    def opened(self, stream: bool = False) -> Iterator[pd.DataFrame | Batches]:
        """The rows for `fit`: whole if they fit in memory and `stream` is off."""
        size = sum(map(estimated_bytes, filter(os.path.isfile, self.paths)))
        if not stream and size > 2**22 and _COPIES * size > memory_budget():
            say(f"Reading in batches, since the data take about {size / 1e9:,.1f} GB.")
            stream = True
        if not stream:
            try:
                table = self.table()
            except MemoryError:
                raise LimitError("The memory ran out in reading the data. Use --stream.") from None
            yield table
            return
        with tempfile.TemporaryDirectory() as folder:
            paths = [_rereadable(path, f"{folder}/input-{n}") for n, path in enumerate(self.paths)]
            yield Batches(replace(self, paths=paths).batches)

    @contextmanager
    def on_cluster(self, address: str) -> Iterator[Any]:
        """A Dask frame with a partition for each file, which the workers read themselves."""
        try:
            import dask.dataframe as dd
            from distributed import Client
        except ImportError:
            raise OptionError("--scheduler needs Dask: pip install 'bayeslin[dask]'") from None
        if others := [path for path in self.paths if not os.path.isfile(path)]:
            raise OptionError(f"--scheduler needs files that workers can open, not {others[0]!r}.")
        start = next(self.batches())
        try:
            client = Client(address, timeout="15s")
        except (OSError, ValueError, TypeError) as error:
            raise OptionError(f"No Dask scheduler answers at {address!r}: {error}") from None
        with client:
            paths, read = map(os.path.abspath, self.paths), _OnWorker(self, start)
            yield dd.from_map(read, list(paths), meta=start.iloc[:0], enforce_metadata=False)


class _OnWorker:
    def __init__(self, source: DataFiles, start: pd.DataFrame) -> None:
        self.source, self.columns, self.kinds = source, start.columns, dict[str, str]()
        source.agreeing(source.paths[0], start, self.columns, self.kinds)

    def __call__(self, path: str) -> pd.DataFrame:
        import distributed

        with recording(show=False) as messages:
            table = replace(self.source, paths=[path]).table()
        for message in messages:
            distributed.warn(message, DataWarning)  # shown by the client
        return self.source.agreeing(path, table, self.columns, dict(self.kinds))


def _with_shared_levels(tables: list[pd.DataFrame]) -> list[pd.DataFrame]:
    """pandas would join factors whose levels differ as plain numbers or text."""
    for name in tables[0].select_dtypes("category") if tables[1:] else ():
        types = [table[name].dtype for table in tables]
        if all(isinstance(each, pd.CategoricalDtype) for each in types) and len(set(types)) > 1:
            levels = reduce(pd.Index.union, (each.categories for each in types))
            # A file that has all the levels gives their order.
            whole = (each for each in types if len(each.categories) == len(levels))
            shared = next(whole, pd.CategoricalDtype(levels))
            tables = [table.astype({name: shared}) for table in tables]
    return tables


def _rereadable(path: str, spare: str) -> str:
    """A fit makes several passes, and a pipe allows one."""
    if path != "-" and (os.path.isfile(path) or not os.path.exists(path)):
        return path
    with (
        nullcontext(standard_input()) if path == "-" else open(path, "rb") as pipe,
        open(spare, "wb") as copy,
    ):
        shutil.copyfileobj(pipe, copy)
    return spare


def batches_of(rows: Any) -> Iterable[pd.DataFrame]:
    """Whatever `DataFiles` gave for fitting, as frames."""
    if isinstance(rows, pd.DataFrame):
        return [rows]
    return rows.open() if isinstance(rows, Batches) else (p.compute() for p in rows.partitions)


def _expand(pattern: str) -> list[str]:
    if os.path.isdir(pattern):
        endings = tuple(table + packed for table in _TABLES for packed in _PACKED)
        found = [
            path
            for path in glob.glob(os.path.join(glob.escape(pattern), "**", "*"), recursive=True)
            if path.lower().endswith(endings) and not os.path.basename(path).startswith(("_", "~$"))
        ]
    elif os.path.exists(pattern) or glob.escape(pattern) == pattern or "://" in pattern:
        return [pattern]
    else:
        found = glob.glob(pattern, recursive=True)
    if not (files := sorted(filter(os.path.isfile, found))):
        raise DataError(f"There are no data files at {pattern!r}.")
    return files
