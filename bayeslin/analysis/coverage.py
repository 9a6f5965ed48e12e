"""How often intervals and sets hold the truth, in each fifth of the predictions."""

from __future__ import annotations

import numpy as np
import pandas as pd
from scipy.special import bdtrc

from bayeslin.analysis.calibrating import left_out_or_advice, weights_of
from bayeslin.analysis.left_out import Classes, Numbers, held_out, left_out, ranks
from bayeslin.data.borrowed import BorrowedRows
from bayeslin.data.design import Design
from bayeslin.errors import CalibrationWarning, Unsupported, warn
from bayeslin.fit import Fit
from bayeslin.prediction import calibrated, numbers, sets
from bayeslin.prediction.blocks import by_blocks
from bayeslin.streams import stream

MOST_SCORED = 10_000
_LEAST_OUTCOMES, _MOST_OUTCOMES = 399, 3999
# The check is paid for by the first intervals of every fit, so it reads little.
_CHECKED_ROWS, _CHECKED_OUTCOMES, _LEAST_CHECKED = 2000, 199, 50
# A fifth's misses must be this many times those claimed, this share of it more, and this unlikely.
_TIMES, _SHARE, _BY_CHANCE = 1.5, 0.025, 0.002
_ORDINALS = "lowest", "second", "middle", "fourth", "highest"


def coverage(fit: Fit, rows: Design | None, prob: float) -> pd.DataFrame:
    """Of held-out rows, or else of the training rows, each left out."""
    if rows is None:
        table = left_out_coverage(fit, left_out_or_advice(fit, MOST_SCORED), prob)
    elif fit.is_classifier:
        table = left_out_coverage(fit, held_out(fit, rows), prob)
    else:
        ends = calibrated.interval(fit, rows, prob)
        table = by_fifths(numbers.estimate(fit, rows), rows.response, ends, rows.frequencies, prob)
    table.attrs |= {"prob": prob, "rows": "left-out rows" if rows is None else "held-out rows"}
    return table


def left_out_coverage(fit: Fit, found: Numbers | Classes, prob: float) -> pd.DataFrame:
    rows = found.rows
    if isinstance(found, Classes):
        chosen = sets.sets(fit, rows, found.logs, prob)
        measures = {
            "probability": np.exp(found.logs.max(axis=1)),
            "coverage": chosen[np.arange(len(rows)), rows.response],
            "size": chosen.sum(axis=1),
        }
        table = _averaged(sets.sureness(found.places), weights_of(fit, rows), measures)
        return table if fit.model.probabilistic else table.drop(columns="probability")
    if fit.calibration is None:
        if not fit.has_spread:
            raise Unsupported("this point estimate has no intervals until it is calibrated")
        count = int(np.clip(round(20 / (1 - prob)) - 1, _LEAST_OUTCOMES, _MOST_OUTCOMES))
        ends = _own_ends(fit, found, prob, count)
    else:
        ends = calibrated.interval_around(fit, rows, found.forecast, prob)
    return by_fifths(found.places, rows.response, ends, rows.frequencies, prob)


def by_fifths(
    predictions: np.ndarray, y: np.ndarray, ends: np.ndarray, weights: np.ndarray, prob: float
) -> pd.DataFrame:
    """The interval score is that of Gneiting and Raftery: the width, plus a price for each miss."""
    lower, upper = ends.T
    missed_by = np.maximum(lower - y, 0) + np.maximum(y - upper, 0)
    measures = {
        "prediction": predictions,
        "coverage": 1 - np.sign(missed_by),  # NaN if the ends are
        "width": upper - lower,
        "interval_score": upper - lower + 2 / (1 - prob) * missed_by,
    }
    return _averaged(predictions, weights, measures)


def _fifths(places: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """From 0 to 4. Equal predictions stay together, so some fifths may be empty."""
    return (5 * ranks(places, weights) + 1e-9).astype(int).clip(max=4)


def _averaged(
    places: np.ndarray, weights: np.ndarray, measures: dict[str, np.ndarray]
) -> pd.DataFrame:
    fifths, values = _fifths(places, weights), np.column_stack(list(measures.values()))
    parts: dict[int | str, np.ndarray] = {int(k) + 1: fifths == k for k in np.unique(fifths)}
    parts["all"] = np.ones(len(fifths), bool)
    means = [np.average(values[at], axis=0, weights=weights[at]) for at in parts.values()]
    table = pd.DataFrame(means, pd.Index(list(parts), name="fifth"), list(measures))
    return table.assign(rows=[int(at.sum()) for at in parts.values()])


def _own_ends(fit: Fit, found: Numbers, prob: float, count: int) -> np.ndarray:
    """(rows, 2): the model's own intervals. Unless they are normal, from `count` outcomes a row.

    An outcome from the model falls below the kth of them with probability k / (count + 1).
    """
    if fit.regression.mean_is_linear:
        centre, spread = found.forecast.centre_and_spread(fit, found.rows)
        return (centre + fit.regression.wald_reach(spread, prob)).T
    outside = max(int((count + 1) * (1 - prob) / 2 + 1e-9), 1)
    eta, variance = found.forecast.eta, found.forecast.variance

    def of_block(span: slice) -> np.ndarray:
        rng, rows = stream([4, span.start]), found.rows[span]
        # A row's moves are a run of one long sample, which is quicker than a sample for each.
        moves = np.lib.stride_tricks.sliding_window_view(
            rng.standard_normal(count + len(rows) - 1), len(rows)
        )
        at = calibrated.Forecast(eta[:, span], variance[span]).arguments(fit, rows, moves)
        with np.errstate(over="ignore"):
            outcomes = np.ascontiguousarray(fit.regression.family.simulate(*at, rng).T)
        outcomes.sort(axis=1)
        return outcomes[:, [outside - 1, -outside]]

    return by_blocks(of_block, len(found.rows), count)


def is_unchecked(fit: Fit, prob: float) -> bool:
    """A fit is checked once for each probability, and no more after it has warned."""
    checked = vars(fit).get("misses", {})
    return fit.calibration is None and prob not in checked and not any(checked.values())


def warn_of_misses(fit: Fit, prob: float) -> None:
    """If the model's own intervals miss too many left-out rows. It never refits."""
    checked = vars(fit).setdefault("misses", {})
    try:
        checked[prob] = _misses(fit, prob)
    except Unsupported:
        checked[prob] = None
    if checked[prob]:
        warn(checked[prob], CalibrationWarning)


def _misses(fit: Fit, prob: float) -> str | None:
    if not isinstance(fit.rows, Design | BorrowedRows) or fit.model.count < _LEAST_CHECKED:
        return None
    # The draws give the leverages, which hardly matter where the rows far outnumber the parameters.
    size = max(fit.model.draw_size, fit.model.parameter_count)
    draws = int(np.clip(2000 * size / fit.model.count, 30, 400))
    found = left_out(fit, _CHECKED_ROWS, draws=draws, refit=False)
    assert isinstance(found, Numbers)
    prob = min(prob, 1 - 2 / (_CHECKED_OUTCOMES + 1))
    lower, upper = _own_ends(fit, found, prob, _CHECKED_OUTCOMES).T
    y, weights = found.rows.response, found.rows.frequencies
    fifths = _fifths(found.places, weights)
    totals, squares, missed = (
        np.bincount(fifths, each, 5)
        for each in (weights, weights**2, weights * ((y < lower) | (y > upper)))
    )
    counts = np.round(totals**2 / np.maximum(squares, 1e-300)).astype(int)
    rates, claimed = missed / np.maximum(totals, 1e-300), 1 - prob
    unlikely = bdtrc(np.round(rates * counts) - 1, counts, claimed) < _BY_CHANCE
    bad = unlikely & (rates > max(_TIMES * claimed, claimed + _SHARE))
    if not bad.any():
        return None
    worst = int((rates * bad).argmax())
    places = found.places[fifths == worst]
    return (
        f"{_remedy(fit)} The model's {100 * prob:g}% prediction intervals hold only "
        f"{1 - rates[worst]:.0%} of left-out rows in the {_ORDINALS[worst]} fifth of the "
        f"predictions, from {places.min():,.6g} to {places.max():,.6g}. coverage() shows each "
        "fifth, and diagnose() the misfit."
    )


def _remedy(fit: Fit) -> str:
    model = fit.regression
    # A family's first parameter sets its spread.
    spread = [each.name for each in model.family.parameters(1.0)[:1] if not each.dim]
    free = [name for name in spread if name not in {p.name for p in model.response.predicted}]
    formula = "".join(f"a formula for {name}, as in 'y ~ x; {name} ~ x', or " for name in free)
    return (
        "Use with_calibration(), whose intervals follow the errors made, or mend the model with "
        f"{formula}another family."
    )
