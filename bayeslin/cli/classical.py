"""Tests, tables and residuals, from saved fits."""

from __future__ import annotations

from typing import Any

import pandas as pd

from bayeslin.cli.comparing import held_out, load_all
from bayeslin.cli.output import as_csv, records, show, show_json, write_rows
from bayeslin.cli.sources import DataFiles
from bayeslin.data.design import NoRows
from bayeslin.errors import OptionError
from bayeslin.estimators.comparing import anova, table
from bayeslin.estimators.fitted import fit_of
from bayeslin.report.text import table_text, wrapped


def print_anova(paths: list[str], test: str | None, format: str) -> None:
    fits = load_all(paths)
    found = anova(fits, test=test) if len(fits) > 1 else fits[paths[0]].anova(test)
    if format == "csv":
        show(as_csv(found.reset_index()), end="")
    elif format == "json":
        show_json(found.attrs | {"anova": records(found.reset_index())})
    else:
        show(f"{table_text(found)}\n\n{wrapped(found.attrs['caption'])}")


def print_table(paths: list[str], names: list[str] | None, format: str, **options: Any) -> None:
    if names and (len(names) != len(paths) or len(set(names)) < len(names)):
        raise OptionError("Give a different --name for each FIT, or none.")
    fits = list(load_all(paths).values())
    found = table(dict(zip(names, fits, strict=True)) if names else fits, **options)
    show(getattr(found, f"to_{format}")())


def write_residuals(
    path: str, source: DataFiles | None, kind: str, out: str | None, format: str
) -> None:
    fits = load_all([path])
    if source is None and isinstance(fit_of(fits[path]).rows, NoRows):
        raise OptionError("The saved fit has no rows. Pass some with --data.")
    found = pd.DataFrame(fits[path].residuals(kind, source and held_out(source, fits)))
    found.columns = [kind] if found.shape[1] == 1 else [f"{kind}_{each}" for each in found]
    write_rows(
        [found.set_axis(found.index.to_flat_index().rename("row")).reset_index()], out, format
    )
