"""Several fits in one table: by LOO, by refitting on folds, or on held-out rows."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from itertools import permutations
from typing import Any

import numpy as np
import pandas as pd

from bayeslin.analysis.coverage import by_fifths
from bayeslin.analysis.kfold import Folds, warn_if_flattered
from bayeslin.analysis.loo import checked_pointwise
from bayeslin.analysis.scoring import (
    is_discrete,
    log_predictive,
    rounding_nodes,
    total,
    total_of_groups,
)
from bayeslin.analysis.subsample import sample_units, scored, unit_count
from bayeslin.data.design import ENTRY, STRATA, Design
from bayeslin.data.events import Events
from bayeslin.data.response_scales import ORIGINAL, ResponseScale
from bayeslin.data.schema import Leniency, Training
from bayeslin.errors import DataError, OptionError, Unsupported
from bayeslin.families.abilities import Atoms
from bayeslin.fit import Fit
from bayeslin.prediction import calibrated, classes, numbers
from bayeslin.regression.record import Regression

type Scored = tuple[np.ndarray, dict[str, float]]  # each row's log density, and other measures

_COVERAGE = 0.9
_FOLDS = 10


def compare(
    fits: Mapping[Any, Fit],
    data: Any,
    most: int,
    folds: int | None,
    by: Any,
    leniencies: Mapping[Any, Leniency],
    time: Any = None,
) -> pd.DataFrame:
    """The best fit comes first."""
    refits = folds is not None or by is not None or time is not None
    if refits and data is not None:
        raise OptionError(
            "time=, folds= and by= split the training rows. Leave them out, or data=."
        )
    rows, indexes, counts, note = {}, {}, {}, "held-out rows"
    for name, fit in fits.items():
        if data is None:
            sample = sample_units(fit, len(fit.rows.in_memory()) if refits else most)
            rows[name], note = sample.rows, sample.note
            indexes[name], counts[name] = fit.index, unit_count(fit)
        else:
            held = labelled_rows(fit, data, leniencies[name])
            rows[name], indexes[name] = scored(fit, held.design), held.index
            counts[name] = float(rows[name].unit_weights.sum())
            if not len(rows[name]):
                lacking = "events" if len(held.design) else "complete rows"
                raise DataError(f"The held-out data have no {lacking} for {name!r}.")
    wholes = {name: each.among if isinstance(each, Events) else each for name, each in rows.items()}
    scales = _scales(fits)
    require_comparable(fits, wholes, indexes, counts, scales)
    slopes = {name: _log_slopes(name, fits[name], rows[name], scales[name]) for name in fits}
    nodes, first = _common_measure(fits, rows), next(iter(fits))
    split = (
        Folds.of(fits.values(), _FOLDS if folds is None else folds, by, time) if refits else None
    )

    def score(name: Any) -> Scored:
        if split is not None:
            return split.scores(fits[name], nodes[name]), {}
        if data is None:
            warn_if_flattered(fits[name], "Leaving out one row")
            return _by_loo(name, fits[name], most, nodes[name])
        return _held_out(fits[name], rows[name], nodes[name], scales[name])

    def summed(values: np.ndarray) -> tuple[float, float, float]:
        if split is not None:
            return *split.total(values), 0
        if fits[first].is_design_based:  # a row is one draw, whatever its weight
            return *total_of_groups(values, rows[first].frequencies, np.arange(len(values))), 0
        return total(values, rows[first].unit_weights, counts[first])

    found = {}
    for name in fits:
        density, measures = score(name)
        found[name] = density if nodes[name] else density + slopes[name], measures
    sums = pd.Series([summed(found[name][0])[0] for name in fits])
    order = [list(fits)[at] for at in sums.sort_values(ascending=False, kind="stable").index]
    lines = []
    for name in order:
        density, measures = found[name]
        with np.errstate(invalid="ignore"):
            difference, spread, sampling = summed(density - found[order[0]][0])
        elpd, se, _ = summed(density)
        line = {
            "elpd": elpd,
            "se": se,
            "elpd_diff": difference,
            "diff_se": np.hypot(spread, sampling),
        }
        count = len(density) if split is None else int(split.is_scored.sum())
        lines.append(line | measures | {"rows_scored": count})
    table = pd.DataFrame(lines, pd.Index(order, name="model", tupleize_cols=False))
    if split is not None:
        note += f", in {split.count} folds" + " of whole groups" * (by is not None)
        note += " of the later times, each from the earlier rows" * split.is_forward
    if any(scale is not ORIGINAL for scale in scales.values()):
        note += ", with the response on its original scale"
    table.attrs["rows"] = note
    return table


def _scales(fits: Mapping[Any, Fit]) -> dict[Any, ResponseScale]:
    """What to undo of each response, so that all are of one column. Like ones stay as they are."""
    own = {name: fit.model.encoding.response_scale for name, fit in fits.items()}
    if len(set(own.values())) == 1 or any(fit.is_classifier for fit in fits.values()):
        return dict.fromkeys(fits, ORIGINAL)
    return {name: scale or ORIGINAL for name, scale in own.items()}


def _log_slopes(name: Any, fit: Fit, rows: Design, scale: ResponseScale) -> np.ndarray | float:
    """The log Jacobian. A censored row or a risk set has a probability, which needs none."""
    if scale is ORIGINAL or fit.model.encoding.recipe.conditional:
        return 0.0
    with np.errstate(divide="ignore", invalid="ignore"):
        slopes = np.where(rows.censored, 0, scale.log_slope(rows.response))
    if not np.isfinite(slopes).all():
        raise DataError(
            f"{name!r} models {fit.model.encoding.response!r}, which gives a response of 0 an "
            "infinite density on the original scale. Use log1p, or a family for counts."
        )
    return slopes


def _common_measure(fits: Mapping[Any, Fit], rows: Mapping[Any, Design]) -> dict[Any, int]:
    """Beside a model of counts, a density must become the probability of each whole number.

    This gives the quadrature nodes for that, or 0 where a fit's likelihood serves as it is.
    """
    _require_same_atoms(fits, rows)
    nodes = dict.fromkeys(fits, 0)
    counting = [name for name, fit in fits.items() if is_discrete(fit, rows[name])]
    encodings = [fit.model.encoding for fit in fits.values()]
    if len(counting) < len(fits) or len({each.response_scale for each in encodings}) > 1:
        for name in counting:
            _require_plain_count(name, fits[name])
    for name in fits if counting else ():
        try:
            nodes[name] = 0 if name in counting else rounding_nodes(fits[name], rows[name])
        except Unsupported as why:
            raise DataError(f"{name!r} cannot be compared with {counting[0]!r}: {why}.") from None
    return nodes


def _require_same_atoms(fits: Mapping[Any, Fit], rows: Mapping[Any, Design]) -> None:
    """A probability against a density would rank the fits by the response's units."""
    atoms = {
        name: set(Atoms.of(fit.model.family).atoms if isinstance(fit.model, Regression) else ())
        for name, fit in fits.items()
    }
    for name, other in permutations(fits, 2):
        for atom in atoms[name] - atoms[other]:
            if (rows[name].response == atom).any():
                raise DataError(
                    f"{name!r} cannot be compared with {other!r}: it gives a response of exactly "
                    f"{atom:g} a probability, and its neighbours a density, so their scores are "
                    "in different units. Compare the errors of their predictions instead."
                )


def _require_plain_count(name: Any, fit: Fit) -> None:
    encoding = fit.model.encoding
    if encoding.response_scale not in (None, ORIGINAL) and not encoding.recipe.conditional:
        raise DataError(
            f"{name!r} counts {encoding.response!r}, and the fits are compared on the column "
            "itself. Put those counts in a column of their own."
        )


def labelled_rows(fit: Fit, data: Any, leniency: Leniency) -> Training:
    """From a frame, or from (X, y) or (X, y, weights)."""
    held = fit.model.encoding.encode_labelled(*_arguments(data, fit), leniency=leniency)
    fit.model.specification.require_possible(held)
    return held


def _arguments(data: Any, fit: Fit) -> tuple[Any, ...]:
    if isinstance(data, tuple) and len(data) in (2, 3):
        return data
    if isinstance(data, tuple) or fit.model.encoding.formula is None:
        raise OptionError(
            "Without a formula, pass held-out data as data=(X, y) or (X, y, weights)."
        )
    return data, None, fit.model.encoding.weight_column_in(data)


def require_comparable(
    fits: Mapping[Any, Fit],
    rows: Mapping[Any, Design],
    indexes: Mapping[Any, pd.Index | None],
    counts: Mapping[Any, float],
    scales: Mapping[Any, ResponseScale] | None = None,
) -> None:
    """The responses must be equal once any `scales` are undone."""
    undone, scales = scales is not None, scales or dict.fromkeys(fits, ORIGINAL)
    first, *others = fits
    for other in others:
        pair = f"{first!r} and {other!r}"
        ours, theirs = (fits[name].model.encoding for name in (first, other))
        if ours.recipe.conditional != theirs.recipe.conditional:
            raise DataError(
                f"{pair} cannot be compared: one has a partial or conditional likelihood, of which "
                "rows have the events, and the other a full likelihood of each row's response."
            )
        if (ours.classes is None) != (theirs.classes is None):
            raise DataError(f"{pair} cannot be compared: one predicts classes and one numbers.")
        firsts = [_first_of_unit(rows[name]) for name in (first, other)]
        if len(firsts[0]) == len(firsts[1]) and (firsts[0] != firsts[1]).any():
            raise DataError(
                f"{pair} cannot be compared: they do not condition on the same strata, so their "
                "likelihoods are of different events."
            )
        left, right = indexes[first], indexes[other]
        labelled = ours.formula and theirs.formula
        same_rows = (
            np.isclose(counts[first], counts[other], rtol=1e-12)
            and np.array_equal(rows[first].frequencies, rows[other].frequencies)
            and (not labelled or left is None or right is None or left.equals(right))
        )
        y, other_y = (_responses(fits[name], rows[name]) for name in (first, other))
        is_exact = scales[first] is scales[other]
        same: Callable[..., bool] = np.array_equal if is_exact else _same_but_for_rounding
        if same_rows and same(scales[first].inverse(y), scales[other].inverse(other_y)):
            bounds = (_original_bounds(rows[name], scales[name]) for name in (first, other))
            if ours.classes is None and not same(*bounds):
                raise DataError(
                    f"{pair} censor different rows, with {ours.response!r} and "
                    f"{theirs.response!r}, so one has a probability where the other has a density. "
                    "Give both the same response."
                )
            entries = (_original_entries(rows[name], scales[name]) for name in (first, other))
            if not same(*entries):
                raise DataError(
                    f"In {pair} the rows enter at different times, with {ours.response!r} and "
                    f"{theirs.response!r}. Give both the same response."
                )
            continue
        if same_rows and ours.response != theirs.response:
            raise DataError(
                f"{pair} have different responses, {ours.response!r} and {theirs.response!r}, so "
                "their densities are on different scales. Give both the same response."
                + " The formula may take its log, log2, log10, log1p or sqrt."
                * undone
            )
        raise DataError(
            f"{pair} use different rows, responses or weights ({counts[first]:,.15g} and "
            f"{counts[other]:,.15g} observations). Give both the same rows in the same order, and "
            "first drop those with a missing value in any column that either uses."
        )


def _same_but_for_rounding(ours: Any, theirs: Any) -> bool:
    return np.allclose(ours, theirs, rtol=1e-12, atol=0)


def _original_bounds(rows: Design, scale: ResponseScale) -> np.ndarray:
    bounds = np.array(rows.bounds)
    return np.where(np.isinf(bounds), bounds, scale.inverse(bounds))


def _original_entries(rows: Design, scale: ResponseScale) -> np.ndarray | float:
    return scale.inverse(rows.extras[ENTRY]) if ENTRY in rows.extras else 0.0


def _first_of_unit(rows: Design) -> np.ndarray:
    return rows.units.spread(rows.units.first(np.arange(len(rows))))


def _responses(fit: Fit, rows: Design) -> np.ndarray:
    labels = fit.model.encoding.classes
    return rows.response if labels is None else labels.astype(object)[rows.response]


def _by_loo(name: Any, fit: Fit, most: int, nodes: int) -> Scored:
    try:
        found, sample = checked_pointwise(fit.as_modelled, most, repr(name), nodes=nodes)
    except Unsupported as why:
        raise OptionError(
            f"{name!r} has no LOO: {why}. Or pass folds=10, or held-out rows as data=."
        ) from None
    p_loo = total(found.fitted - found.elpd, sample.rows.unit_weights, unit_count(fit))[0]
    return found.elpd, {"p_loo": p_loo, "unreliable": int(found.unreliable.sum())}


def _measures_of_numbers(fit: Fit, rows: Design, scale: ResponseScale) -> dict[str, float]:
    y, estimate = scale.inverse(rows.response), scale.inverse(numbers.estimate(fit, rows))
    try:
        ends = scale.inverse(calibrated.interval(fit, rows, _COVERAGE))
    except (Unsupported, OptionError):  # a point estimate with no intervals
        ends = np.full((len(rows), 2), np.nan)
    fifths = by_fifths(estimate, y, ends, rows.frequencies, _COVERAGE)
    return {
        "rmse": np.average((y - estimate) ** 2, weights=rows.weights) ** 0.5,
        "coverage_90": fifths.loc["all", "coverage"],
        "worst_fifth_90": fifths["coverage"].min(),
        "interval_score_90": fifths.loc["all", "interval_score"],
    }


def _held_out(fit: Fit, rows: Design, nodes: int, scale: ResponseScale) -> Scored:
    from sklearn.metrics import roc_auc_score

    def mean(values: np.ndarray) -> float:
        return float(np.average(values, weights=rows.weights))

    y = rows.response
    # A bound has no error, and may lie on either side of an interval's end.
    if rows.censored.any() or STRATA in rows.extras:
        return log_predictive(fit, rows, nodes), {}
    if not fit.is_classifier:
        return log_predictive(fit, rows, nodes), _measures_of_numbers(fit, rows, scale)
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
