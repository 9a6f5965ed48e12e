"""The effects of a column, from a saved fit."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from bayeslin.cli.options import Contrasts
from bayeslin.cli.output import as_csv, records, show, show_json
from bayeslin.cli.predicting import predictors_in
from bayeslin.cli.sources import DataFiles
from bayeslin.data.design import NoRows
from bayeslin.data.encoding import Encoding
from bayeslin.data.schema import NUMBER
from bayeslin.decision import probability
from bayeslin.errors import OptionError
from bayeslin.estimators.fitted import fit_of
from bayeslin.model import shown_names
from bayeslin.report.text import table_text


def print_effects(
    fitted: Any, column: str, source: DataFiles | None, options: Contrasts, format: str
) -> None:
    fit, prob = fit_of(fitted), probability("--prob", options.prob)
    encoding, rows = fit.model.encoding, None
    if source is not None:
        rows = predictors_in(fitted, source.typed_as(encoding).table(), [])
    elif isinstance(fit.rows, NoRows):
        raise OptionError("The saved fit has no rows to average over. Pass some with --data.")
    between = options.between and [_value(encoding, column, text) for text in options.between]
    table = fitted.effects(
        column, data=rows, **vars(options) | {"between": between or None}
    ).rename_axis(columns=None)
    own = table.index.names[: table.index.nlevels - len(options.by or ())]
    flat = table.reset_index(names=[*own, *shown_names(options.by or (), [*own, *table])])
    if format == "csv":
        show(as_csv(flat), end="")
    elif format == "json":
        asked = {"kind": options.kind, "prob": prob, **table.attrs}
        show_json(asked | {"effects": records(flat)})
    else:
        notes = [table.attrs["caption"], f"Intervals are {prob * 100:g}%."]
        show("\n".join([table_text(flat.set_index("effect")), "", *notes]))


def _value(encoding: Encoding, column: str, text: str) -> Any:
    """The level that is written so, or else a number. Other text is left to be refused."""
    levels = encoding.variables.get(column, NUMBER).values
    if text in (by_text := {str(level): level for level in levels}):
        return by_text[text]
    with suppress(ValueError):
        return int(number) if (number := float(text)).is_integer() else number
    return text
