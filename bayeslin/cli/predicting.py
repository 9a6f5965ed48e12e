"""Predictions as a flat table, one row for each row of the input."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import pandas as pd

from bayeslin.cli.options import Predictions
from bayeslin.cli.output import say
from bayeslin.cli.sources import DataFiles
from bayeslin.data.variables.columns import require_columns
from bayeslin.decision import probability
from bayeslin.errors import DataError, OptionError, listing, warn
from bayeslin.estimators.fitted import fit_of
from bayeslin.prediction.groups import only_grouping
from bayeslin.prediction.survival import NO_CURVE, has_curve
from bayeslin.report.text import facts


def by_batch(fitted: Any, source: DataFiles, options: Predictions) -> Iterator[pd.DataFrame]:
    probability("--prob", options.prob)
    if options.unseen is not None:
        fitted.set_params(unseen=options.unseen)
    if options.costs is not None:
        fitted = _with_costs(fitted, options.costs)
    encoding = fit_of(fitted).model.encoding
    kept = list(dict.fromkeys(options.keep or ()))
    # A kept column is copied as written, unless the model needs it as numbers.
    text = [name for name in kept if name not in encoding.variables]
    unused = set() if options.groups == "own" else only_grouping(encoding) - {*kept}
    for path, batch in source.typed_as(encoding, text=text, unused=unused).by_file(aligned=True):
        try:
            table = predictions(fitted, predictors_in(fitted, batch, kept), options)
        except DataError as error:
            raise (
                DataError(f"{error} This is in {path!r}.") if source.paths[1:] else error
            ) from None
        if clashes := [name for name in kept if name in table]:
            raise OptionError(f"--keep {listing(clashes)} is also a column of results. Rename it.")
        yield pd.concat([batch[kept], table.set_axis(batch.index)], axis="columns")


def _with_costs(fitted: Any, matrix: str) -> Any:
    fit = fit_of(fitted)
    if not fit.is_classifier:
        raise OptionError("--costs chooses among classes, and this fit predicts numbers.")
    costs = [row.split(",") for row in matrix.split(";")]
    deciding = fitted.with_decision(costs=costs, prevalence=fit.decision.prevalence)
    say(f"Using these costs: {facts(fit_of(deciding)).get('Decision', 'none')}.")
    return deciding


def predictors_in(fitted: Any, batch: pd.DataFrame, kept: list[str]) -> Any:
    """A fit without a formula takes exactly its own columns."""
    encoding = fit_of(fitted).model.encoding
    if encoding.formula is not None:
        return batch
    if encoding.feature_names is not None:
        require_columns(batch, encoding.feature_names)
        return batch[list(encoding.feature_names)]
    rest = batch.drop(columns=kept)
    if rest.shape[1] != encoding.n_features:
        raise DataError(
            f"The fit has {encoding.n_features} unnamed columns, and the file has {rest.shape[1]}. "
            "Remove the others, or pass them to --keep."
        )
    warn(
        f"Check the columns' order. The fit has no column names, so {listing(rest.columns)} are "
        "matched by position."
    )
    return rest.to_numpy()


def _survival(fitted: Any, X: Any, options: Predictions) -> pd.DataFrame:
    if not has_curve(fit_of(fitted).model):
        raise OptionError(f"--times does not apply to this fit: {NO_CURVE}.")
    labels = list(dict.fromkeys(each.strip() for each in str(options.times).split(",")))
    try:
        times = list(map(float, labels))
    except ValueError:
        raise OptionError(f"--times {options.times!r} must be numbers, as in '180,365'.") from None
    fields = ["survival"] if options.no_intervals else ["survival", "lower", "upper"]
    curves = fitted.predict_survival(X, times, options.prob, groups=options.groups)
    values = curves.to_numpy()[:, : len(fields)]
    names = [f"{field}_{label}" for label in labels for field in fields]
    return pd.DataFrame(values.reshape(-1, len(names)), columns=names)


def predictions(fitted: Any, X: Any, options: Predictions) -> pd.DataFrame:
    fit = fit_of(fitted)
    if options.sets and not fit.is_classifier:
        raise OptionError("--sets chooses among classes, and this fit predicts numbers.")
    if options.times is not None:
        return _survival(fitted, X, options)
    intervals = None
    if fit.model.probabilistic and not options.no_intervals:
        try:
            intervals = fitted.predict_interval(
                X, options.prob, options.kind, scale=options.scale, groups=options.groups
            )
        except OptionError as error:
            table = predictions(fitted, X, replace(options, no_intervals=True))
            warn(
                "Pass --no-intervals to ask for the predictions alone. The predictions have no "
                f"intervals. {error}"
            )
            return table
        if not fit.is_classifier:
            return intervals.reset_index(drop=True)
    name = "prediction" if fit.is_classifier else "estimate"
    columns = {name: fitted.predict(X, scale=options.scale, groups=options.groups)}
    if fit.is_classifier and fit.model.probabilistic:
        labels = fitted.levels_.tolist()
        fields = ["p"] if intervals is None else ["p", "lower", "upper"]
        by_level = fit.model.encoding.class_order.argsort()
        if intervals is None:
            values = fitted.predict_proba(X, groups=options.groups)[:, by_level]
        else:
            values = intervals.to_numpy()
        names = [f"{field}_{label}" for label in labels for field in fields]
        columns.update(zip(names, values.T, strict=True))
    if options.sets:
        chosen = fitted.predict_set(X, options.prob, groups=options.groups)
        columns |= {f"in_set_{label}": marks.array for label, marks in chosen.items()}
    return pd.DataFrame(columns)
