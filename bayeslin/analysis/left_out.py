"""What a fit would have predicted for each training row, had it not seen that row.

A regression needs no refit. One Newton step takes the row's likelihood out of the normal
approximation to its linear predictors, which is exact for least squares. Other models are refitted
on ten folds, and so is a regression that all but passes through its rows.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import log_softmax

from bayeslin import progress
from bayeslin.analysis.kfold import reweighted, with_new_groups
from bayeslin.analysis.predictive_check import some_draws
from bayeslin.analysis.subsample import require_means, sample_rows
from bayeslin.data.borrowed import BorrowedRows
from bayeslin.data.design import ENTRY, Design
from bayeslin.errors import Unsupported
from bayeslin.families.base import ClassFamily
from bayeslin.fit import Fit
from bayeslin.posterior import count_draws
from bayeslin.prediction import sets
from bayeslin.prediction.blocks import by_blocks
from bayeslin.prediction.calibrated import Forecast, own_parameters
from bayeslin.regression.record import Regression
from bayeslin.streams import stream

MOST_ROWS = 50_000
_FOLDS = 10
_DRAWN_CELLS, _LEAST_DRAWS, _MOST_DRAWS = 20_000_000, 400, 4000
# Leverages come from draws, so one near 1 says little. A few such rows are passed over.
_HIGH_LEVERAGE, _MOST_HIGH = 0.85, 0.05
_LARGE_CELL = 10


@dataclass(frozen=True)
class Numbers:
    rows: Design
    forecast: Forecast
    places: np.ndarray  # the predictions by which to sort the rows


@dataclass(frozen=True)
class Classes:
    rows: Design
    logs: np.ndarray  # as from `sets.class_logs`
    places: np.ndarray  # the logs by which to sort the rows


def require_errors(fit: Fit, rows: Design | None = None) -> None:
    """Of the training rows, or else of these."""
    require_means(fit)
    counts = fit.model.outcome_counts.items()
    trained = any(count for kind, count in counts if kind.endswith("censored"))
    if trained if rows is None else rows.censored.any():
        raise Unsupported("some rows are censored, and so their errors are unknown")
    if ENTRY in fit.model.encoding.extras:
        raise Unsupported("under delayed entry, the rows with the shortest times are never seen")


def left_out(
    fit: Fit, most: int = MOST_ROWS, *, draws: int | None = None, refit: bool = True
) -> Numbers | Classes:
    """For at most `most` observations. Their rows keep weights only if those are not counts."""
    require_errors(fit)
    model = fit.model
    if series := model.encoding.series:
        raise Unsupported(
            f"under {series[0].label}, a row that is left out of the middle has other errors "
            "than a new one; pass later rows as data"
        )
    if isinstance(model, Regression):
        if model.noise:
            raise Unsupported(
                f"under {model.noise.title}, a row's error depends on which of its subject's "
                "other rows are known"
            )
        most //= min(model.response.channels, 10)
    in_memory = isinstance(fit.rows, Design | BorrowedRows)
    whole = fit.rows.in_memory() if in_memory else sample_rows(fit, most).rows
    rows, positions = observations(fit, whole, most)
    try:
        modelled = fit.without_errors if refit and in_memory else fit
        rows, found = _by_newton_step(fit, modelled, rows, draws)
    except Unsupported:
        if not refit:
            raise
        found = _by_folds(fit, fit.rows.in_memory(), rows, positions)
    if isinstance(found, Forecast):
        fitted = Forecast(fit.regression.eta(fit.point, rows)[:, 0], found.variance)
        within, without = (each.centre_and_spread(fit, rows)[0] for each in (fitted, found))
        return Numbers(rows, found, np.where(_in_large_cell(within), within, without))
    logs = sets.class_logs(fit, rows)
    return Classes(rows, found, np.where(_in_large_cell(sets.sureness(logs))[:, None], logs, found))


def held_out(fit: Fit, rows: Design) -> Numbers | Classes:
    """The same record, of rows as the fit predicts them."""
    if fit.is_classifier:
        return Classes(rows, logs := sets.class_logs(fit, rows), logs)
    forecast = Forecast.of(fit, rows)
    return Numbers(rows, forecast, forecast.centre_and_spread(fit, rows)[0])


def observations(fit: Fit, rows: Design, most: int) -> tuple[Design, np.ndarray]:
    """At most `most`, and their positions. A row that stands for several comes that many times.

    They are evenly spaced in the order of their residuals, so the rows' own order does not matter.
    """
    if isinstance(fit.model, Regression):
        eta = by_blocks(lambda at: fit.regression.eta(fit.point, rows[at])[0, 0], len(rows), 4)
        residuals = rows.response - eta
    else:
        logs = sets.class_logs(fit, rows)
        residuals = 100 * rows.response + np.arcsinh(logs[:, 0] - logs[:, -1])
    order, weights = np.argsort(residuals), rows.weights
    if weights is None or fit.is_design_based or (weights % 1).any():
        ends = np.arange(1, len(rows) + 1.0)
    else:
        rows, ends = replace(rows, weights=None), weights[order].cumsum()
    size = int(min(ends[-1], most))
    marks = np.floor((np.arange(size) + 0.5) * ends[-1] / size)
    positions = order[np.searchsorted(ends, marks, side="right")]
    return rows[positions], positions


def cells(values: np.ndarray) -> np.ndarray:
    """Each value's place among the distinct ones. Values that differ by rounding share one."""
    order = np.argsort(values)
    ordered, codes = values[order], np.empty(len(values), np.intp)
    least = 1e-10 * (ordered[-1] - ordered[0]) + 1e-14 * abs(ordered[1:])
    codes[order] = np.r_[0, np.cumsum(np.diff(ordered) > least)]
    return codes


def ranks(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """From 0 to 1, by weight. Ties share the middle of their run."""
    codes = cells(values)
    mass = np.bincount(codes, weights)
    return ((mass.cumsum() - mass / 2) / mass.sum())[codes]


def _in_large_cell(fitted: np.ndarray) -> np.ndarray:
    """Left-out predictions would sort the rows that share a prediction by their own errors."""
    codes = cells(fitted)
    return np.bincount(codes)[codes] >= _LARGE_CELL


def _by_newton_step(
    fit: Fit, modelled: Fit, rows: Design, draws: int | None
) -> tuple[Design, Forecast | np.ndarray]:
    """A row's pull on the fit follows the `modelled` spread, whatever errors= makes of that."""
    if not (isinstance(model := fit.model, Regression) and fit.has_spread):
        raise Unsupported("leaving out this model's rows takes refits")
    response, own, size = model.response, own_parameters(fit, rows), model.response.channels
    affordable = int(np.clip(_DRAWN_CELLS / (len(rows) * size), _LEAST_DRAWS, _MOST_DRAWS))
    reduced = modelled.row_space_draws
    params = some_draws(modelled, draws or affordable) if reduced is None else reduced.params
    eta = model.eta(fit.point, rows)

    def step(span: slice) -> np.ndarray:
        """For each row: the move of each channel, the first's variance, and the leverage."""
        block, at = rows[span], eta[..., span]
        drawn = model.eta(params, block if reduced is None else reduced.rows(block))
        drawn = np.ascontiguousarray((drawn - drawn.mean(axis=1, keepdims=True)).transpose(2, 0, 1))
        covariance = drawn @ drawn.mT / count_draws(params)
        slope = (response.slope(block, at, own)[:, 0] * block.frequencies).T[..., None]
        curvature = np.moveaxis(response.curvature(block, at, own)[:, :, 0], -1, 0)
        share = covariance @ (curvature * block.frequencies[:, None, None])
        leverage = np.trace(share, axis1=1, axis2=2)
        share[~(leverage < _HIGH_LEVERAGE)] = 0
        without = np.linalg.solve(np.eye(size) - share, covariance)
        return np.column_stack([-(without @ slope)[..., 0], without[:, 0, 0], leverage])

    def quiet_step(span: slice) -> np.ndarray:
        with np.errstate(all="ignore"):  # an exact fit has no noise, and so no usable row
            return step(span)

    steps = by_blocks(quiet_step, len(rows), count_draws(params) * size)
    usable = np.isfinite(steps).all(axis=1) & (steps[:, -1] < _HIGH_LEVERAGE)
    if usable.mean() < 1 - _MOST_HIGH:
        raise Unsupported("the fit follows its rows so closely that leaving them out takes refits")
    rows, eta, steps = rows[np.flatnonzero(usable)], eta[..., usable], steps[usable]
    moved = eta + steps[:, :size].T[:, None]
    if not isinstance(family := model.family, ClassFamily):
        variance = steps[:, size].clip(0)
        if modelled.posterior is not fit.posterior:  # as a new row's will be, it is the jackknife's
            variance = Forecast.of(fit, rows).variance / (1 - steps[:, -1])
        return rows, Forecast(moved[:, 0], variance)
    before, after = (family.log_proba(*response.arguments(rows, at, own))[0] for at in (eta, moved))
    return rows, log_softmax(sets.class_logs(fit, rows) + after - before, axis=1)


def _by_folds(
    fit: Fit, whole: Design, rows: Design, positions: np.ndarray
) -> Forecast | np.ndarray:
    order = stream(0).permutation(len(rows))
    if fit.is_classifier:  # so that every fold trains on a rare class too
        order = order[np.argsort(rows.response[order], kind="stable")]
    folds = [order[fold::_FOLDS] for fold in range(min(_FOLDS, len(rows)))]
    restored = np.argsort(np.concatenate(folds))

    def refits() -> Iterator[tuple[Fit, Design]]:
        for number, held in enumerate(folds, 1):
            progress.stage(f"Refit {number}")
            taken = np.bincount(positions[held], rows.frequencies[held], len(whole))
            refit = reweighted(fit, whole, whole.frequencies - taken)
            yield replace(refit, decision=fit.decision), with_new_groups(refit, rows[held])

    if fit.is_classifier:
        return np.vstack([sets.class_logs(*each) for each in refits()])[restored]
    forecasts = [Forecast.of(*each) for each in refits()]
    eta = np.hstack([each.eta for each in forecasts])
    return Forecast(eta[:, restored], np.hstack([each.variance for each in forecasts])[restored])
