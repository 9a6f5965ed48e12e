"""Several fits in one table, by LOO or on held-out rows."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayeslin.analysis.loo import MOST_ROWS, checked_pointwise, total
from bayeslin.analysis.subsample import sample_rows
from bayeslin.data.design import Design
from bayeslin.errors import DataError, OptionError, Unsupported
from bayeslin.fit import Fit
from bayeslin.likelihoods.base import log_sum_exp
from bayeslin.prediction import classes, numbers
from bayeslin.prediction.blocks import by_blocks

type Scored = tuple[np.ndarray, dict[str, float]]  # each row's log density, and other measures

_COVERAGE = 0.9


def compare(fits: Mapping[Any, Fit], data: Any = None, most: int = MOST_ROWS) -> pd.DataFrame:
    """The best fit comes first."""
    rows, indexes, counts, note = {}, {}, {}, "held-out rows"
    for name, fit in fits.items():
        if data is None:
            rows[name], _, note = sample_rows(fit, most)
            indexes[name], counts[name] = fit.index, float(fit.model.statistics["count"])
        else:
            held = fit.model.encoding.encode_labelled(*_arguments(data, fit))
            rows[name], indexes[name] = held.design, held.index
            counts[name] = float(held.design.frequencies.sum())
            if not len(held.design):
                raise DataError(f"The held-out data have no complete rows for {name!r}.")
    _require_comparable(fits, rows, indexes, counts)
    scored = {
        name: _by_loo(name, fit, rows[name]) if data is None else _held_out(fit, rows[name])
        for name, fit in fits.items()
    }
    sums = pd.Series([total(scored[n][0], rows[n], counts[n])[0] for n in fits])
    order = [list(fits)[at] for at in sums.sort_values(ascending=False, kind="stable").index]
    lines = []
    for name in order:
        density, measures = scored[name]
        with np.errstate(invalid="ignore"):
            behind = density - scored[order[0]][0]
        elpd, se, _ = total(density, rows[name], counts[name])
        difference, spread, sampling = total(behind, rows[name], counts[name])
        line = {
            "elpd": elpd,
            "se": se,
            "elpd_diff": difference,
            "diff_se": np.hypot(spread, sampling),
        }
        lines.append(line | measures | {"rows_scored": len(density)})
    table = pd.DataFrame(lines, pd.Index(order, name="model", tupleize_cols=False))
    table.attrs["rows"] = note
    return table


def _arguments(data: Any, fit: Fit) -> tuple[Any, ...]:
    if isinstance(data, tuple) and len(data) in (2, 3):
        return data
    if isinstance(data, tuple) or fit.model.encoding.formula is None:
        raise OptionError(
            "Without a formula, pass held-out data as data=(X, y) or (X, y, weights)."
        )
    return data, None, fit.model.encoding.weight_column_in(data)


def _require_comparable(
    fits: Mapping[Any, Fit],
    rows: Mapping[Any, Design],
    indexes: Mapping[Any, pd.Index | None],
    counts: Mapping[Any, float],
) -> None:
    first, *others = fits
    for other in others:
        pair = f"{first!r} and {other!r}"
        ours, theirs = (fits[name].model.encoding for name in (first, other))
        if (ours.classes is None) != (theirs.classes is None):
            raise DataError(f"{pair} cannot be compared: one predicts classes and one numbers.")
        left, right = indexes[first], indexes[other]
        labelled = ours.formula and theirs.formula
        same_rows = (
            np.isclose(counts[first], counts[other], rtol=1e-12)
            and np.array_equal(rows[first].frequencies, rows[other].frequencies)
            and (not labelled or left is None or right is None or left.equals(right))
        )
        y, other_y = (_responses(fits[name], rows[name]) for name in (first, other))
        if same_rows and np.array_equal(y, other_y):
            continue
        if same_rows and ours.response != theirs.response:
            raise DataError(
                f"{pair} have different responses, {ours.response!r} and {theirs.response!r}, so "
                "their densities are on different scales. Give both the same response."
            )
        raise DataError(
            f"{pair} use different rows, responses or weights ({counts[first]:,.15g} and "
            f"{counts[other]:,.15g} observations). Give both the same rows in the same order, and "
            "first drop those with a missing value in any column that either uses."
        )


def _responses(fit: Fit, rows: Design) -> np.ndarray:
    labels = fit.model.encoding.classes
    return rows.response if labels is None else labels.astype(object)[rows.response]


def _by_loo(name: Any, fit: Fit, rows: Design) -> Scored:
    try:
        found = checked_pointwise(fit, rows, repr(name))
    except Unsupported as why:
        raise OptionError(f"{name!r} has no LOO: {why}. Or pass held-out rows as data=.") from None
    p_loo = total(found.fitted - found.elpd, rows, float(fit.model.statistics["count"]))[0]
    return found.elpd, {"p_loo": p_loo, "unreliable": int(found.unreliable.sum())}


def _held_out(fit: Fit, rows: Design) -> Scored:
    from sklearn.metrics import roc_auc_score

    def mean(values: np.ndarray) -> float:
        return float(np.average(values, weights=rows.weights))

    y, size = rows.response, fit.posterior.size
    if not fit.is_classifier:
        density = by_blocks(
            lambda span: log_sum_exp(fit.model.log_likelihood(fit.params, rows[span]), axis=0),
            len(rows),
            size,
        )
        try:
            lower, upper = numbers.interval(fit, rows, _COVERAGE, "observation").T
            coverage = mean((lower <= y) & (y <= upper))
        except (Unsupported, OptionError):  # a point estimate with no intervals
            coverage = np.nan
        rmse = mean((y - numbers.estimate(fit, rows)) ** 2) ** 0.5
        return density - np.log(size), {"rmse": rmse, "coverage_90": coverage}
    logs = classes.log_proba(fit, rows)
    proba, truth = np.exp(logs), y[:, None] == np.arange(logs.shape[1])
    measures = dict.fromkeys(["log_loss", "brier", "auc"], np.nan)
    measures["accuracy"] = mean(fit.decision.choose(proba) == y)
    if not fit.model.probabilistic:
        return np.full(len(rows), np.nan), measures
    judged = slice(1 if logs.shape[1] == 2 else 0, None)
    measures["log_loss"] = -mean(logs[truth])
    measures["brier"] = mean(((proba - truth)[:, judged] ** 2).sum(axis=1))
    if truth.any(axis=0).all():
        measures["auc"] = roc_auc_score(
            truth[:, judged], proba[:, judged], sample_weight=rows.weights
        )
    return logs[truth], measures
