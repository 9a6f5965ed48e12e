"""Saved fits, ranked by how well they predict."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import pandas as pd

from bayeslin.cli.sources import DataFiles
from bayeslin.errors import OptionError
from bayeslin.estimators.comparing import compare
from bayeslin.estimators.fitted import fit_of
from bayeslin.estimators.storing import load


def load_all(paths: list[str]) -> dict[str, Any]:
    if len(set(paths)) < len(paths):
        raise OptionError("FIT names a file twice. Give each fit once.")
    return {path: load(path) for path in paths}


def ranking(
    paths: list[str], source: DataFiles | None, folds: int | None, by: str | None, time: str | None
) -> pd.DataFrame:
    if source is not None and (folds, by, time) != (None, None, None):
        raise OptionError(
            "--time, --folds and --by split the training rows. Leave them out, or --data."
        )
    fits = load_all(paths)
    return compare(
        fits, None if source is None else held_out(source, fits), folds=folds, by=by, time=time
    )


def held_out(source: DataFiles, fits: dict[str, Any]) -> pd.DataFrame:
    """Read once, with every fit's text columns as text."""
    for path, fitted in fits.items():
        encoding = fit_of(fitted).model.encoding
        if encoding.formula is None:
            raise OptionError(f"{path!r} has no formula, so --data cannot tell its response.")
        typed = source.typed_as(encoding, labelled=True)
        levels, expected = {**source.levels, **typed.levels}, [*source.expected, *typed.expected]
        source = replace(typed, levels=levels, expected=list(dict.fromkeys(expected)))
    return source.table()
