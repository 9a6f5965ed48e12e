"""Whether the model's predictions resemble the data."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from bayeslin.analysis.labels import wording
from bayeslin.analysis.misfit.replicates import Replicates
from bayeslin.data.design import Design
from bayeslin.errors import Unsupported
from bayeslin.fit import Fit
from bayeslin.report import canvas
from bayeslin.report.canvas import BLUE, ORANGE
from bayeslin.report.material import class_names
from bayeslin.report.roles import Exposure

NO_VALUES = "censored rows have no value to set beside simulated ones; see the 'survival' plot"
_REPLICATES = 200
CURVES = 30
_WIDEST = 100  # times a data set's range, past which the axis is logarithmic
_HUGE = 1e30
_MOST_BARS = 30


def simulated_responses(fit: Fit, count: int) -> tuple[Design, np.ndarray, np.ndarray, str]:
    """Rows, their responses, (count, rows) more, and a title. Any exposure is divided out."""
    found = Replicates.of(fit, count)
    rows, simulated = found.rows, found.responses[1]
    observed, title = rows.response, wording(fit.model).outcome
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
    return canvas.finish(
        figure,
        f"Observed and simulated {wording(fit.model).outcome}",
        note,
        f"Based on {len(rows):,} rows.",
    )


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
    """Label positions 0, 1, ..., slanted and thinned if they need more than `room` characters."""
    crowded = len(names) * (1 + max(map(len, names))) > room
    named = range(0, len(names), -(-2 * len(names) // room) if crowded else 1)
    axes.set_xticks(named, [canvas.label(names[at], 20) for at in named])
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
        axes.locator_params(axis="x", nbins=6)
    axes.set(ylim=(-0.03, 1.03), ylabel="Share of rows at or below")
