"""What the commands print and write."""

from __future__ import annotations

import json
import os
import re
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pandas as pd
import typer

from bayeslin.analysis.criteria import criteria_to_show
from bayeslin.atomic import is_read_only, replacing
from bayeslin.cli.options import Results
from bayeslin.decision import probability
from bayeslin.errors import OptionError
from bayeslin.estimators.fitted import fit_of
from bayeslin.report.text import facts, heading, printable, table_text

# What a spreadsheet would evaluate, unless it is only a signed number.
_FORMULA = re.compile(r"\s*(?:[=@＝＠]|[-+＋－](?![\d.,]*(?:[eE][-+]?\d+)?%?$))")
_NOT_TEXT = (".parquet", ".pq", ".xlsx", ".xls", ".ods", ".gz", ".bz2", ".xz", ".zst", ".zip")


def say(message: str) -> None:
    print(printable(message), file=sys.stderr)


def check_destinations(paths: Mapping[str, str | None], inputs: Iterable[str]) -> None:
    """Refuse, before the work, a path that cannot be written or that holds something in use."""
    taken = {_identity(path): "an input" for path in inputs}
    for option, path in paths.items():
        if path is None:
            continue
        target = Path(os.path.realpath(os.path.expanduser(path)))
        if path == "-" or (os.path.exists(target) and not target.is_file()):
            raise OptionError(f"{option} {path!r} is not a file. Give a file's name.")
        if (holder := taken.get(_identity(path))) is not None:
            raise OptionError(f"{option} {path!r} would overwrite {holder}. Choose another name.")
        if not (os.path.isdir(target.parent) and os.access(target.parent, os.W_OK)):
            raise OptionError(f"{option} {path!r} is not in a folder that exists and is writable.")
        if is_read_only(target):
            raise OptionError(f"{option} {path!r} is read-only. Choose another name.")
        taken[_identity(path)] = f"the file of {option}"


def _identity(path: str) -> object:
    """The same for all the names of one file."""
    try:
        status = os.fstat(0) if path == "-" else os.stat(os.path.expanduser(path))
    except OSError:
        return os.path.realpath(os.path.expanduser(path))
    return status.st_dev, status.st_ino


def check_results(results: Results, inputs: Iterable[str]) -> None:
    probability("--prob", results.prob)
    check_destinations({"--out": results.out, "--report": results.report}, inputs)
    if results.out is not None and results.out.lower().endswith((".csv", ".json", *_NOT_TEXT)):
        raise OptionError(
            f"--out saves the fit as netCDF, so name it like 'fit.nc', not {results.out!r}. "
            "For the table of estimates, redirect --format csv or --format json."
        )
    if results.no_data and results.out is None:
        raise OptionError("--no-data applies to a saved fit. Add --out FILE.")


def deliver(fitted: Any, results: Results) -> None:
    """Save, report and print a fit. The files come first, so a closed pipe cannot lose them."""
    if results.out is not None:
        fitted.save(results.out, include_data=not results.no_data)
        say(f"Saved the fit as {results.out}")
    if results.report is not None:
        fitted.report(results.report)
        say(f"Wrote the report {results.report}")
    fit = fit_of(fitted)
    table = fitted.summary(results.prob, results.exponentiate, groups=results.groups)
    if results.format == "csv":
        show(as_csv(table.reset_index()), end="")
    elif results.format == "json":
        described = {name.lower(): text for name, text in facts(fit).items()}
        numbers = {"rows": fit.model.count, "dropped": fit.dropped}
        numbers |= {k: v for k, v in criteria_to_show(fit).items() if np.isfinite(v)}
        show_json(
            {"model": fit.model.title, **described, **numbers, "prob": results.prob}
            | {"warnings": fit.warnings}
            | {"summary": records(table.reset_index())}
        )
    else:
        note = f"Intervals are {results.prob * 100:g}%, equal-tailed."
        note += f" {table.attrs['caption']}" if results.exponentiate else ""
        show("\n".join([*heading(fit), "", table_text(table), "", note]))


def print_comparison(comparison: Any, format: str) -> None:
    table = comparison.table.reset_index()
    if format == "table":
        show(str(comparison))
    elif format == "json":
        verdict = {"agrees": bool(comparison.agrees), "reasons": list(comparison.reasons)}
        show_json(verdict | {"table": records(table)})
    else:
        show(as_csv(table), end="")
        for reason in comparison.reasons:
            say(reason)


def print_ranking(table: pd.DataFrame, format: str) -> None:
    if format == "table":
        show(f"{table_text(table)}\n\nThe best comes first. Scored on {table.attrs['rows']}.")
    else:
        write_rows([table.reset_index()], None, format)


def write_rows(frames: Iterable[pd.DataFrame], path: str | None, format: str) -> None:
    """Write each frame as it arrives. A file appears under its name only when it is whole."""
    if path is None:
        return _write_rows(frames, None, format)
    if path.lower().endswith((".csv" if format == "json" else ".json", ".nc", *_NOT_TEXT)):
        raise OptionError(f"--out {path!r} would hold {format}. Change its ending, or --format.")
    with replacing(path) as temporary, temporary.open("w", encoding="utf-8", newline="") as file:
        _write_rows(frames, file, format)


def _write_rows(frames: Iterable[pd.DataFrame], file: TextIO | None, format: str) -> None:
    for number, frame in enumerate(frames):
        if format == "csv":
            show(as_csv(frame, header=not number), file, end="")
        else:
            rows = ",\n".join(json.dumps(row, default=str) for row in records(frame))
            show((",\n" if number else "[\n") + rows, file, end="")
    if format == "json":
        show("\n]", file)


def show(text: str, file: TextIO | None = None, end: str = "\n") -> None:
    try:
        print(text, file=file, end=end, flush=True)
    except BrokenPipeError:
        # Python flushes again on exit, and would print that failure.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise typer.Exit(141) from None


def as_csv(table: pd.DataFrame, header: bool = True) -> str:
    labels = {
        name: column.astype(object).map(_inert, na_action="ignore")
        for name, column in table.items()
        if column.dtype.kind == "O"
    }
    table = pd.DataFrame({name: labels.get(name, table[name]) for name in table})
    return table.rename(columns=_inert).to_csv(index=False, header=header, lineterminator="\n")


def _inert(label: object) -> str:
    """Text that neither a spreadsheet nor a terminal will act on."""
    text = printable(label)
    return "'" + text if _FORMULA.match(text) else text


def records(table: pd.DataFrame) -> list[dict[Any, Any]]:
    """Rows for JSON, which has no NaN or infinity."""
    known = table.notna() & ~table.isin([np.inf, -np.inf])
    return table.astype(object).where(known, None).to_dict("records")


def show_json(value: Mapping[str, Any]) -> None:
    show(json.dumps(value, indent=2, allow_nan=False, default=str))
