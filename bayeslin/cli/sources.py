"""The data that a command reads: one file or many, whole or in batches."""

from __future__ import annotations

import glob
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from bayeslin.cli.options import Reading
from bayeslin.data.cells import MISSING_LABELS
from bayeslin.data.encoding import Encoding
from bayeslin.data.files import read_chunks
from bayeslin.data.formula import parse
from bayeslin.errors import DataError, OptionError, listing

BATCH_ROWS = 100_000
_TABLES = (".csv", ".tsv", ".parquet", ".pq", ".xlsx", ".xls", ".ods")
_PACKED = ("", ".gz", ".bz2", ".xz", ".zst", ".zip")


@dataclass(frozen=True)
class Source:
    paths: Sequence[str]
    reading: Reading

    @classmethod
    def find(cls, patterns: Iterable[str], reading: Reading) -> Source:
        paths = [path for each in patterns for path in _expand(os.path.expanduser(each))]
        if len({os.path.realpath(path) for path in paths}) < len(paths):
            raise OptionError("DATA names a file twice, which would count its rows twice.")
        return cls(paths, reading)

    def batches(self, rows: int = BATCH_ROWS, text: Sequence[str] = ()) -> Iterator[pd.DataFrame]:
        options = vars(self.reading) | {"text": [*(self.reading.text or ()), *text]}
        columns = None
        for path in self.paths:
            for batch in read_chunks(path, rows=rows, **options):
                columns = batch.columns if columns is None else columns
                if len(odd := columns.symmetric_difference(batch.columns)):
                    raise DataError(
                        f"{path!r} and {self.paths[0]!r} differ in the columns {listing(odd)}. "
                        "Files that are read together need the same columns."
                    )
                yield batch[columns]

    def table(self) -> pd.DataFrame:
        return pd.concat(self.batches(2**62), ignore_index=True)

    def for_fitting(self, stream: bool) -> Any:
        return self.table()

    def batches_for(
        self, encoding: Encoding, *, labelled: bool = False, text: Sequence[str] = ()
    ) -> Iterator[pd.DataFrame]:
        """Batches typed as the fit's data were: a level 007 stays text in a file of such codes."""
        levels = {name: each.levels or () for name, each in encoding.variables.items()}
        if labelled and encoding.formula is not None and encoding.classes is not None:
            response = parse(encoding.formula, encoding.learnt.header or ()).response
            levels |= dict.fromkeys(response.columns, tuple(encoding.classes.tolist()))
        levels = {name: seen for name, seen in levels.items() if seen and isinstance(seen[0], str)}
        for batch in self.batches(text=[*levels, *text]):
            for name, seen in levels.items():
                batch[name] = batch[name].mask(batch[name].isin(set(MISSING_LABELS) - set(seen)))
            yield batch


def batches_of(data: Any) -> Iterable[pd.DataFrame]:
    return [data]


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
        raise DataError(f"There are no CSV, Excel or Parquet files at {pattern!r}.")
    return files
