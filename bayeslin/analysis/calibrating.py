"""From a fit's errors on rows that it did not see to its `Calibration`."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import ndtri, stdtrit

from bayeslin import progress
from bayeslin.analysis.left_out import (
    MOST_ROWS,
    Classes,
    Numbers,
    held_out,
    left_out,
    observations,
    require_errors,
)
from bayeslin.analysis.local_quantiles import Neighbours
from bayeslin.calibration import LEVELS, MIDDLE, Bounds, Calibration, ErrorTable
from bayeslin.data.design import Design
from bayeslin.data.schema import Leniency
from bayeslin.errors import CalibrationWarning, DataError, OptionError, Unsupported, warn
from bayeslin.families.censored import uncensored
from bayeslin.fit import Fit
from bayeslin.prediction import sets
from bayeslin.prediction.calibrated import Forecast, ceilings, in_new_groups
from bayeslin.prediction.groups import with_groups

_LEAST_ROWS = 20
_LEAST_PILE, _LEAST_PILED_SHARE = 10, 0.01


def given_rows(fit: Fit, data: Any, y: Any, weights: Any, leniency: Leniency) -> Design | None:
    """The user's held-out rows, if they gave any."""
    encoding = fit.model.encoding
    if data is None:
        if y is not None or weights is not None:
            raise OptionError("y= and sample_weight= go with data=, which is missing. Pass it too.")
        return None
    if isinstance(data, tuple) and len(data) in (2, 3) and y is None:  # as for `bl.compare`
        data, y, weights = (*data, weights)[:3]
    weights = encoding.weight_column_in(data) if weights is None else weights
    held = encoding.encode_labelled(data, y, weights, leniency=leniency)
    if not len(held.design):
        raise DataError("data= has no complete rows.")
    fit.model.specification.require_possible(held)
    require_errors(fit, held.design)
    return held.design


def left_out_or_advice(fit: Fit, most: int = MOST_ROWS) -> Numbers | Classes:
    require_errors(fit)
    try:
        return left_out(fit, most)
    except Unsupported as why:
        raise Unsupported(f"{why}; pass held-out rows as data=") from None


def calibrated(fit: Fit, other: Design | None = None) -> Fit:
    """By its errors on the `other` rows, or else on its own, each left out."""
    progress.stage("Calibrating")
    encoding = fit.model.encoding
    if other is None:
        found = left_out_or_advice(fit)
        rows = found.rows
    else:
        rows = observations(fit, other, MOST_ROWS)[0]
        known = np.flatnonzero(~in_new_groups(encoding, rows))
        found = held_out(fit, rows[known] if len(known) >= _LEAST_ROWS else rows)
    if len(rows) < _LEAST_ROWS:
        raise DataError(
            f"Calibration needs the errors of at least {_LEAST_ROWS} rows, and there are "
            f"{len(rows)}. With so few, use the model's own predictions."
        )
    bounds = Bounds() if fit.is_classifier else _bounds(fit, rows)
    table = _table(fit, found, bounds)
    of_new = _for_new_groups(fit, rows, bounds, other is None) if encoding.groups else None
    count, prevalence = len(found.rows), fit.decision.prevalence
    calibration = Calibration(table, of_new, count, other is not None, bounds, prevalence)
    return replace(fit, calibration=calibration)


def warn_of_lost_calibration(why: str) -> None:
    warn(
        f"Call with_calibration again. The calibration was dropped, since {why}.",
        CalibrationWarning,
    )


def weights_of(fit: Fit, rows: Design) -> np.ndarray:
    """The rows' own, moved to any prevalence that the fit's decision assumes."""
    if (prevalence := fit.decision.prevalence) is None:
        return rows.frequencies
    totals = np.bincount(rows.response, rows.frequencies, len(prevalence))
    return rows.frequencies * np.array(prevalence)[rows.response] / totals[rows.response]


def _table(
    fit: Fit, found: Numbers | Classes, bounds: Bounds, design_effect: float = 1.0
) -> ErrorTable:
    rows, y = found.rows, found.rows.response
    if isinstance(found, Classes):
        near = Neighbours(sets.sureness(found.places), weights_of(fit, rows))
        quantiles = near.upper_quantiles(sets.depths(found.logs)[np.arange(len(y)), y])
        return ErrorTable(near.knots, quantiles, np.zeros((len(quantiles), 2)))
    centre, spread = found.forecast.centre_and_spread(fit, rows)
    near = Neighbours(found.places, rows.frequencies, design_effect)
    at_bounds = np.column_stack([y <= bounds.floor, y >= ceilings(bounds, rows)])
    quantiles = near.smooth_quantiles((y - centre) / spread)
    return ErrorTable(near.knots, quantiles, near.rates(at_bounds))


def _for_new_groups(fit: Fit, rows: Design, bounds: Bounds, trained: bool) -> ErrorTable:
    """From the errors of predictions that are not told the rows' groups."""
    encoding = fit.model.encoding
    found = held_out(fit, with_groups(encoding, rows, "new"))
    if isinstance(found, Classes):
        return _table(fit, found, bounds)
    forecast = found.forecast
    if trained:  # the coefficients' error adds to a new row's variance, and takes from these rows'
        fixed = Forecast.of(fit, with_groups(encoding, rows, "zero")).variance
        forecast = replace(forecast, variance=np.maximum(forecast.variance - 2 * fixed, 0))
    centre, spread = forecast.centre_and_spread(fit, found.rows)
    errors = (rows.response - centre) / spread
    pairs = zip(encoding.blocks, rows.blocks, strict=True)
    codes = [block.codes for schema, block in pairs if schema.kind == "group"]
    effects, vagueness = zip(*(_clustering(errors, each) for each in codes), strict=True)
    table = _table(fit, replace(found, forecast=forecast), bounds, max(effects))
    # Few groups show little of how groups differ, so the quantiles widen as Student's t does.
    outer = np.maximum(LEVELS, 1 - LEVELS).clip(0.6)
    stretch = stdtrit(1 / max(*vagueness, 1e-6), outer) / ndtri(outer)
    middle = table.quantiles[:, [MIDDLE]]
    return replace(table, quantiles=middle + (table.quantiles - middle) * stretch)


def _clustering(errors: np.ndarray, codes: Any) -> tuple[float, float]:
    """The groups' design effect, and one over Satterthwaite's degrees of freedom."""
    codes = np.unique(codes, return_inverse=True)[1]
    sizes, centred = np.bincount(codes), errors - errors.mean()
    pairs, squares = sizes @ (sizes - 1.0), centred @ centred
    if not (pairs and squares):
        return 1.0, 0.0
    covariance = ((np.bincount(codes, centred) ** 2).sum() - squares) / pairs
    correlation = np.clip(covariance * len(errors) / squares, 0, 1)
    groups = len(errors) ** 2 / (sizes @ sizes)
    return 1 + correlation * pairs / len(errors), correlation**2 / max(groups - 1, 1)


def _bounds(fit: Fit, rows: Design) -> Bounds:
    """The family's, or else values at which the responses pile up and stop."""
    family = uncensored(fit.regression.family)
    probes = np.array([-2.5, -2, 0.5, 1, 2, 2.5])
    given = {name: np.full(len(probes), 10.0) for name in rows.extras}
    barred = dict(zip(probes.tolist(), family.invalid(probes, given)[0].tolist(), strict=True))
    floor = 0.0 if barred[-2.5] and barred[-2] else _pile(rows.response)
    ceiling = 1.0 if barred[2.5] and barred[2] else -_pile(-rows.response)
    whole = barred[0.5] and barred[2.5] and not barred[1]
    return Bounds(floor, np.inf if "trials" in rows.extras else ceiling, whole)


def _pile(y: np.ndarray) -> float:
    """The least response, if it is common and no rarer than the next. Otherwise -inf."""
    values, counts = np.unique(y, return_counts=True)
    least = max(_LEAST_PILE, _LEAST_PILED_SHARE * len(y), *counts[1:2])
    return float(values[0]) if counts[0] >= least else -np.inf
