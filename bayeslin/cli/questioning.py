"""A column's effects and adjusted means, from a fit."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from bayeslin.cli.options import Averaging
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


def print_answer(
    fitted: Any, column: str | None, source: DataFiles | None, options: Averaging, format: str
) -> None:
    """The effects of `column`, or without one the means."""
    fit, prob = fit_of(fitted), probability("--prob", options.prob)
    encoding, rows, given = fit.model.encoding, None, dict(vars(options))
    if source is not None:
        rows = predictors_in(fitted, source.typed_as(encoding).table(), [])
    elif isinstance(fit.rows, NoRows):
        raise OptionError("The saved fit has no rows to average over. Pass some with --data.")
    given |= {name: given[name] or None for name in ("by", "at_time", "up_to")}
    by, asked = list(options.by or ()), {}
    if column is None:
        table = fitted.means(data=rows, **given)
    else:
        between = [_value(encoding, column, str(text)) for text in given["between"] or ()]
        table = fitted.effects(column, data=rows, **given | {"between": between or None})
        asked = {"kind": given["kind"]}
    # A column in `by` may have the name of a field, or of another level of the index.
    names = list(table.index.names)
    at = slice(0, len(by)) if column is None else slice(len(names) - len(by), None)
    names[at] = shown_names(by, [*names[: at.start], *names[at.start + len(by) :], *table])
    flat = table.rename_axis(columns=None).reset_index(names=names)
    if format == "csv":
        show(as_csv(flat), end="")
    elif format == "json":
        results = {"means" if column is None else "effects": records(flat)}
        show_json({**asked, "prob": prob, **table.attrs, **results})
    else:
        notes = [table.attrs["caption"], f"Intervals are {prob * 100:g}%."]
        shown = flat.set_index(names[0]) if column or not by else flat.set_axis([""] * len(flat))
        show("\n".join([table_text(shown), "", *notes]))


def _value(encoding: Encoding, column: str, text: str) -> Any:
    """The level that is written so, or else a number. Other text is left to be refused."""
    levels = encoding.variables.get(column, NUMBER).values
    if text in (by_text := {str(level): level for level in levels}):
        return by_text[text]
    with suppress(ValueError):
        return int(number) if (number := float(text)).is_integer() else number
    return text
