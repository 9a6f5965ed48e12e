"""Whether the model's predictions resemble the data."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from scipy.stats import beta, binom

from bayeslin.analysis.misfit.replicates import Replicates
from bayeslin.data.design import Design
from bayeslin.errors import Unsupported
from bayeslin.fit import Fit
from bayeslin.prediction import classes
from bayeslin.report import canvas
from bayeslin.report.canvas import BLUE, GREY, ORANGE
from bayeslin.report.material import Sample, class_names, with_few_draws
from bayeslin.report.roles import Exposure
from bayeslin.streams import stream

NO_VALUES = "censored rows have no value to set beside simulated ones; see the 'survival' plot"
_REPLICATES = 200
CURVES = 30
_WIDEST = 100  # times a data set's range, past which the axis is logarithmic
_HUGE = 1e30
_MOST_BARS = 30
_MOST_CLASSES = 6


def simulated_responses(fit: Fit, count: int) -> tuple[Design, np.ndarray, np.ndarray, str]:
    """Rows, their responses, (count, rows) more, and a title. Any exposure is divided out."""
    found = Replicates.of(fit, count)
    rows, simulated = found.rows, found.responses[1]
    observed, title = rows.response, fit.model.encoding.response
    if exposure := Exposure.of(fit):
        sizes, title = exposure.sizes(rows), exposure.title(title, observed=True)
        kept = sizes > 0
        observed, simulated = observed[kept] / sizes[kept], simulated[:, kept] / sizes[kept]
    return rows, observed, simulated, title


def plot_predictive(fit: Fit, prob: float = 0.95) -> Figure:
    rows, observed, replicates, title = simulated_responses(fit, _REPLICATES)
    if rows.censored.any():
        raise Unsupported(NO_VALUES)
    figure, (axes,) = canvas.panels(1, 3.2)
    whole = (replicates == np.round(replicates)).all() and (observed == np.round(observed)).all()
    if whole and np.ptp(observed) <= 3 * _MOST_BARS:
        note = _counts(axes, fit, observed.astype(int), replicates, prob)
    else:
        draw_distributions(axes, observed, replicates[:CURVES], BLUE)
        note = f"The observed curve should look like one of the {CURVES} simulated ones."
    axes.set_xlabel(canvas.label(title, 60))
    canvas.colour_legend(figure, ["Observed", "Simulated by the model"], [ORANGE, BLUE])
    return canvas.finish(figure, note, f"Based on {len(rows):,} rows.")


def _counts(axes: Axes, fit: Fit, observed: np.ndarray, replicates: np.ndarray, prob: float) -> str:
    names = class_names(fit) if fit.is_classifier else []
    values = np.arange(len(names)) if names else np.arange(observed.max() + 2)
    if not names and observed.min() > _MOST_BARS:
        values = values[observed.min() - 1 :]
    counts = np.array([(replicates == value).sum(axis=1) for value in values])
    lower, middle, upper = np.quantile(counts, [(1 - prob) / 2, 0.5, (1 + prob) / 2], axis=1)
    axes.bar(values, [(observed == value).sum() for value in values], color=ORANGE, alpha=0.5)
    axes.errorbar(values, middle, [middle - lower, upper - middle], fmt="o", color=BLUE, ms=4)
    axes.set_ylabel("Rows")
    if 0 < len(names) <= _MOST_BARS:
        level_ticks(axes, names)
    elif names:
        axes.set_xticks([])
    else:
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    return f"Rows with each value, and the {canvas.percent(prob)} range of simulated data sets."


def level_ticks(axes: Axes, names: list[str], room: int = 60) -> None:
    """Label positions 0, 1, ..., slanted if more than `room` characters stand side by side."""
    crowded = len(names) * (1 + max(map(len, names))) > room
    axes.set_xticks(range(len(names)), [canvas.label(name, 20) for name in names])
    if crowded:
        axes.tick_params(axis="x", labelrotation=40, labelrotation_mode="xtick")


def draw_distributions(
    axes: Axes, observed: np.ndarray | None, simulated: np.ndarray, colour: str
) -> None:
    """Cumulative curves need no bandwidth, so skew, bounds and wild draws cannot distort them."""
    ends = np.quantile(simulated, [0.005, 0.995], method="nearest").clip(-_HUGE, _HUGE)
    for each in simulated.clip(-_HUGE, _HUGE):
        axes.ecdf(each, color=colour, linewidth=0.8, alpha=0.35, rasterized=True)
    if observed is not None:
        axes.ecdf(observed, color=ORANGE, linewidth=2)
        ends = np.r_[ends, observed.min(), observed.max()]
    typical = np.ptp(simulated[0] if observed is None else observed)
    typical = min(typical, np.median(np.ptp(simulated.clip(-_HUGE, _HUGE), axis=1))) or 1
    low, high = ends.min(), ends.max()
    if high - low > _WIDEST * typical:  # as under a wide prior and a log link
        axes.set_xscale("symlog", linthresh=10 ** np.floor(np.log10(typical / 10)))
        axes.locator_params(axis="x", numticks=8)
        axes.set_xlim(low, high)
    else:
        margin = 0.04 * (high - low) or 1
        axes.set_xlim(low - margin, high + margin)
    axes.set(ylim=(-0.03, 1.03), ylabel="Share of rows at or below")


def plot_calibration(fit: Fit, prob: float = 0.95) -> Figure:
    if not fit.is_classifier:
        return _coverage(fit, prob)
    sample, names = Sample(fit, 20_000), class_names(fit)
    proba = classes.estimate(with_few_draws(fit, 1000), sample.rows)
    shown = [1] if len(names) == 2 else list(range(len(names)))[:_MOST_CLASSES]
    figure, axes = canvas.panels(len(shown), 3.6 if len(shown) == 1 else 2.1, columns=3)
    for each, k in zip(axes, shown, strict=True):
        _reliability(each, proba[:, k], sample.rows.response == k, prob)
        each.set_title(canvas.label(f"{fit.model.encoding.response} = {names[k]}", 22), size=10)
        each.set_xlabel("Predicted probability")
    for each in axes[::3]:
        each.set_ylabel("Observed share")
    return canvas.finish(
        figure,
        f"Rows are grouped by prediction; bars are {canvas.percent(prob)} intervals for each "
        "group's share. A calibrated model follows the diagonal.",
        canvas.capped(len(shown), len(names), "classes") if len(names) > 2 else "",
        "The predictions assume another prevalence." if fit.decision.prevalence else "",
        sample.note,
    )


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


def _coverage(fit: Fit, prob: float) -> Figure:
    found = Replicates.of(fit, _REPLICATES)
    rows, replicates = found.rows, found.responses[1]
    basis = f"Based on {len(rows):,} rows."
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
    figure, (axes,) = canvas.panels(1, 3.6)
    axes.fill_between(nominal, *chance, color=GREY, alpha=0.2, linewidth=0)
    axes.axline((0, 0), slope=1, color=GREY, linewidth=0.8, linestyle=":")
    axes.plot(nominal, covered, "o-", color=BLUE, markersize=4)
    axes.set(xlabel="Probability of the prediction interval", ylabel="Share of rows inside it")
    return canvas.finish(
        figure,
        "A calibrated model follows the diagonal; at each point it is within the band "
        f"{canvas.percent(prob)} of the time.",
        basis,
    )
