"""Whether probabilities and prediction intervals mean what they say."""

from __future__ import annotations

from contextlib import suppress

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.stats import beta, binom

from bayeslin.analysis.coverage import MOST_SCORED, coverage, left_out_coverage
from bayeslin.analysis.labels import wording
from bayeslin.analysis.left_out import Classes, left_out, require_errors
from bayeslin.analysis.misfit.replicates import Replicates
from bayeslin.errors import OptionError, Unsupported
from bayeslin.fit import Fit
from bayeslin.prediction import classes
from bayeslin.report import canvas
from bayeslin.report.canvas import BLUE, GREY
from bayeslin.report.material import Sample, class_names, with_few_draws
from bayeslin.streams import stream

_REPLICATES = 200
_MOST_CLASSES = 6
_DRAWS = 1000


def coverage_without_refits(fit: Fit, prob: float = 0.95) -> pd.DataFrame:
    return left_out_coverage(fit, left_out(fit, MOST_SCORED, draws=_DRAWS, refit=False), prob)


def plot_calibration(fit: Fit, prob: float = 0.95, *, held_out: bool = False) -> Figure:
    """`held_out` says that the fit's rows are not those that it was fitted to."""
    if not fit.is_classifier:
        return _plot_coverage(fit, prob, held_out)
    names, (proba, y, basis) = class_names(fit), _probabilities(fit, held_out)
    response = wording(fit.model).response
    shown = [1] if len(names) == 2 else list(range(len(names)))[:_MOST_CLASSES]
    figure, axes = canvas.panels(len(shown), 3.6 if len(shown) == 1 else 2.1, columns=3)
    for each, k in zip(axes, shown, strict=True):
        _reliability(each, proba[:, k], y == k, prob)
        each.set_title(canvas.label(names[k], 22) * (len(shown) > 1), size=10)
        each.set_xlabel("Predicted probability")
    for each in axes[::3]:
        each.set_ylabel("Observed share")
    return canvas.finish(
        figure,
        f"Calibration of the probabilities of {response}" + f" = {names[1]}" * (len(shown) == 1),
        f"Rows are grouped by prediction; bars are {canvas.percent(prob)} intervals for each "
        "group's share. A calibrated model follows the diagonal.",
        canvas.capped(len(shown), len(names), "classes") if len(names) > 2 else "",
        "The predictions assume another prevalence." if fit.decision.prevalence else "",
        basis,
    )


def _probabilities(fit: Fit, held_out: bool) -> tuple[np.ndarray, np.ndarray, str]:
    """Those of unweighted rows, the rows' classes, and a note."""
    if not held_out:
        with suppress(Unsupported):
            found = left_out(fit, MOST_SCORED, draws=_DRAWS, refit=False)
            assert isinstance(found, Classes)
            if (rows := found.rows).weights is None:
                note = f"Each of {len(rows):,} rows is predicted as if it had been left out."
                return np.exp(found.places), rows.response, note
    sample = Sample(fit, 20_000)
    proba = classes.estimate(with_few_draws(fit, _DRAWS), sample.rows)
    trained = "" if held_out else "These are the training rows, which flatter a flexible model. "
    return proba, sample.rows.response, trained + sample.note


def _reliability(axes: Axes, predicted: np.ndarray, happened: np.ndarray, prob: float) -> None:
    # Bins hold equal shares of the predicted variance, so that rare events still spread over them.
    values, which = np.unique(predicted, return_inverse=True)
    mass = np.bincount(which) * (values * (1 - values) + 1e-12)
    bins = int(np.clip(mass.sum() / 3, 3, 10))
    place = ((np.cumsum(mass) - mass / 2) / mass.sum() * bins).astype(int)[which]
    group = np.unique(np.minimum(place, bins - 1), return_inverse=True)[1]
    size, events = np.bincount(group), np.bincount(group, happened)
    mean, share = np.bincount(group, predicted) / size, events / size
    lower, upper = beta.interval(prob, events + 0.5, size - events + 0.5)  # Jeffreys' interval
    axes.axline((0, 0), slope=1, color=GREY, linewidth=0.8, linestyle=":")
    axes.vlines(mean, np.minimum(lower, share), np.maximum(upper, share), color=BLUE)
    axes.plot(mean, share, "o", color=BLUE, markersize=5)
    top = min(1, 1.1 * max(upper.max(), mean.max()))
    axes.set(xlim=(-0.03 * top, 1.03 * top), ylim=(-0.03 * top, 1.03 * top))


def _plot_coverage(fit: Fit, prob: float, held_out: bool) -> Figure:
    title = f"Calibration of the prediction intervals for {wording(fit.model).outcome}"
    try:
        require_errors(fit, rows := Sample(fit, MOST_SCORED).rows)
        table = coverage(fit, rows, prob) if held_out else coverage_without_refits(fit, prob)
    except (Unsupported, OptionError):  # the rows have no errors, or the fit no intervals
        figure, (axes,) = canvas.panels(1, 3.6)
        return canvas.finish(figure, title, _by_probability(axes, fit, prob, held_out))
    figure, (levels, shares, widths) = canvas.panels(3, 2.3, columns=3)
    note = _by_probability(levels, fit, prob, held_out)
    _by_fifth(shares, widths, table.drop(index="all"), prob)
    whose = "model's" if fit.calibration is None else "calibrated"
    return canvas.finish(
        figure,
        title,
        f"Left, the model's own intervals. {note} Middle and right: the {whose} "
        f"{canvas.percent(prob)} intervals of {'held' if held_out else 'left'}-out rows.",
    )


def _by_fifth(shares: Axes, widths: Axes, table: pd.DataFrame, prob: float) -> None:
    fifths, rows = table.index.to_numpy(int), table["rows"].to_numpy()
    chance = np.array(binom.interval(prob, rows, prob)) / rows
    shares.bar(fifths, chance[1] - chance[0], 1, chance[0], color=GREY, alpha=0.2)
    shares.axhline(prob, color=GREY, linewidth=0.8, linestyle=":")
    shares.plot(fifths, table["coverage"], "o-", color=BLUE, markersize=4)
    shares.use_sticky_edges = False
    widths.bar(fifths, table["width"], color=BLUE)
    for axes, name in (shares, "Share of rows inside"), (widths, "Mean width"):
        axes.set(xlabel="Fifth of predictions", ylabel=name, xticks=range(1, 6))


def _by_probability(axes: Axes, fit: Fit, prob: float, held_out: bool) -> str:
    found = Replicates.of(fit, _REPLICATES)
    rows, replicates = found.rows, found.responses[1]
    which = "held-out rows" if held_out else "training rows, which flatter a flexible model"
    basis = f"Based on {len(rows):,} {which}."
    # The observation's rank among the replicates, at random within its bounds or ties, is uniform.
    (lower, upper), count = rows.bounds, len(rows)
    below, within = (replicates < lower).sum(axis=0), (replicates <= upper).sum(axis=0)
    jitter = stream(fit.posterior.seed).random(count)
    distance = np.abs(2 * (below + jitter * (within - below + 1)) / (len(replicates) + 1) - 1)
    if rows.censored.any():
        basis += " A censored row takes a random place within its bounds, as the model expects."
    nominal = np.linspace(0, 1, 21)
    covered = (distance[:, None] <= nominal).mean(axis=0)
    chance = np.array(binom.interval(prob, count, nominal)) / count
    axes.fill_between(nominal, *chance, color=GREY, alpha=0.2, linewidth=0)
    axes.axline((0, 0), slope=1, color=GREY, linewidth=0.8, linestyle=":")
    axes.plot(nominal, covered, "o-", color=BLUE, markersize=4)
    axes.set(xlabel="Interval's probability", ylabel="Share of rows inside")
    return (
        "A calibrated model follows the dotted line; at each point it is within the band "
        f"{canvas.percent(prob)} of the time. {basis}"
    )
