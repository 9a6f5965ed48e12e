"""The forest plot of estimates with known standard errors."""

from __future__ import annotations

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from scipy.special import ndtri

from bayeslin.analysis.labels import wording
from bayeslin.analysis.subsample import row_labels
from bayeslin.analysis.summary import ENDS, describe_draws
from bayeslin.data.design import Design
from bayeslin.families.known_errors import term_of_rows
from bayeslin.fit import Fit
from bayeslin.prediction.groups import with_groups
from bayeslin.report import canvas
from bayeslin.report.canvas import BLUE, GREY, ORANGE
from bayeslin.report.coefficients import figures
from bayeslin.report.material import with_few_draws
from bayeslin.report.roles import explanatory_columns
from bayeslin.streams import stream

_MOST_ROWS, _MOST_POOLED = 60, 2000


def plot_forest(fit: Fit, prob: float = 0.95) -> Figure:
    every = fit.rows.in_memory()
    rows, count = every[:_MOST_ROWS], min(len(every), _MOST_ROWS)
    y, se = rows.response, rows.extras["se"]
    reported = y + np.outer([0, -1, 1], ndtri((1 + prob) / 2) * se)
    fit = with_few_draws(fit, 4000)
    shrunken = describe_draws(_true_values(fit, rows), prob)[ENDS].to_numpy().T
    pooled, new = np.array(describe_draws(np.column_stack(_overall(fit, every)), prob)[ENDS])
    new[0] = pooled[0]  # they differ only by Monte Carlo error

    figure, (axes,) = canvas.panels(1, 0.3 * (count + 3) + 0.4)
    at = np.arange(count)
    axes.hlines(at - 0.17, *reported[1:], color=GREY, linewidth=1.2)
    axes.scatter(y, at - 0.17, 8 + 50 * (se.min() / se) ** 2, GREY, marker="s", zorder=3)
    axes.hlines(at + 0.17, *shrunken[1:], color=BLUE, linewidth=1.8)
    axes.plot(shrunken[0], at + 0.17, "o", color=BLUE, markersize=4)
    foot = count + 0.5
    axes.fill(pooled[[1, 0, 2, 0]], foot + np.array([0, -0.3, 0, 0.3]), color=ORANGE)
    axes.hlines(foot + 1, *new[1:], color=ORANGE, linewidth=1.8)
    axes.axvline(0, color=GREY, linewidth=0.8, linestyle=":")

    places = [*at, foot, foot + 1]
    names = [canvas.label(name, 26) for name in _names(fit, every)[:count]]
    axes.set_yticks(places, [*names, "Pooled", "A new study"])
    axes.set(ylim=(foot + 1.7, -0.8), xlabel=canvas.label(wording(fit.model).response))
    axes.locator_params(axis="x", nbins=5)  # the names and figures leave the axis narrow
    beside = axes.secondary_yaxis("right")
    texts = [figures(*each).replace("-", "−") for each in [*reported.T, pooled, new]]
    beside.set_yticks(places, texts, fontsize=9)
    for each, side in (axes, "left"), (beside, "right"):
        each.spines[side].set_visible(False)
        each.tick_params(axis="y", length=0)
    keys = [Line2D([], [], color=GREY, marker="s"), Line2D([], [], color=BLUE, marker="o")]
    canvas.legend(figure, keys, ["Reported", "Shrunken by the model"])
    return canvas.finish(
        figure,
        f"Each study's estimate of {wording(fit.model).response}, and the pooled one",
        f"Estimates with {canvas.percent(prob)} intervals. Each row's figures are as reported.",
        "The last two rows average over the predictors." if explanatory_columns(fit) else "",
        canvas.capped(count, len(every), "rows"),
    )


def _true_values(fit: Fit, rows: Design) -> np.ndarray:
    """(draws, rows): what each row estimates, given its own estimate and all the others."""
    mean, se = fit.regression.mean(fit.spread, rows), rows.extras["se"]
    trust = np.maximum(1 - se**2 / fit.regression.variance(fit.spread, rows), 0)
    noise = stream(fit.posterior.seed).standard_normal(mean.shape)
    return mean + trust * (rows.response - mean) + np.sqrt(trust) * se * noise


def _overall(fit: Fit, rows: Design) -> tuple[np.ndarray, np.ndarray]:
    """Draws of the average true value, and of one more study's."""
    encoding, model, params = fit.model.encoding, fit.regression, fit.spread
    rows = rows[:: -(-len(rows) // _MOST_POOLED)]
    centres = model.mean(params, with_groups(encoding, rows, "zero"))
    new = with_groups(encoding, rows, "new")
    between = np.maximum(model.variance(params, new) - rows.extras["se"] ** 2, 0)
    pooled, moved, variance = (
        np.average(each, 1, rows.weights) for each in (centres, model.mean(params, new), between)
    )
    noise = stream(fit.posterior.seed).standard_normal(len(pooled))
    return pooled, moved + np.sqrt(variance) * noise


def _names(fit: Fit, rows: Design) -> list:
    """The levels of a term that has one for each row, or else the rows' own labels."""
    encoding = fit.model.encoding
    term = term_of_rows(encoding, fit.model.count)
    if term is not None:
        codes = rows.blocks[encoding.blocks.index(term)].codes
        assert codes is not None
        return [term.levels[code] for code in codes]
    return list(row_labels(fit, np.arange(len(rows))))
