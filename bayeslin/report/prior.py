"""What the priors imply: for the response, and for each parameter beside its posterior."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayeslin.analysis.labels import by_label, wording
from bayeslin.analysis.predictive_check import probabilities, some_draws
from bayeslin.analysis.prior import prior_fit
from bayeslin.analysis.subsample import sample_observations
from bayeslin.analysis.summary import ENDS, summarise
from bayeslin.fit import Fit
from bayeslin.report import canvas
from bayeslin.report.adequacy import CURVES, draw_distributions, simulated_responses
from bayeslin.report.canvas import BLUE, COLOURS, GREY, ORANGE
from bayeslin.report.estimates import draw_pair
from bayeslin.report.material import Names, class_names, label_positions

_MOST_PARAMETERS = 8
_DRAWS, _ROWS = 500, 200  # behind a histogram of probabilities

type _Described = tuple[str, dict[str, str]]  # a note, and colours by their keys in the legend


def plot_prior(fit: Fit, names: Names = None, prob: float = 0.95) -> Figure:
    labels = by_label(fit.model)
    asked = np.array(label_positions(names, labels))
    shown, prior = asked[: _MOST_PARAMETERS * (1 if names is None else 3)], prior_fit(fit)
    heights = [2.4, *[0.5] * len(shown)]
    figure, (top, *rows) = canvas.panels(
        len(heights), sum(heights) / len(heights), height_ratios=heights
    )
    note, keys = (_probabilities if fit.is_classifier else _responses)(top, prior)
    with np.errstate(all="ignore"):  # a heavy tail can overflow a prior's mean, which is not shown
        before, after = (summarise(f, prob, rows=shown, diagnostics=False) for f in (prior, fit))
    before["estimate"] = np.median(fit.model.tabulate(prior.params)[:, shown], axis=0)
    for axes, name in zip(rows, after.index, strict=True):
        draw_pair(axes, labels[name].text, before.loc[name, ENDS], after.loc[name, ENDS], GREY)
    fitted = "Mode" if fit.posterior.is_point else "Posterior"
    canvas.colour_legend(figure, ["Prior", fitted, *keys], [GREY, BLUE, *keys.values()])
    return canvas.finish(
        figure,
        f"What the priors imply for {wording(fit.model).outcome}",
        f"Above: {note} Below: {canvas.percent(prob)} intervals, each row on its own scale.",
        canvas.capped(len(shown), len(asked), "parameters", "; choose others with names="),
    )


def _responses(axes: Axes, prior: Fit) -> _Described:
    rows, observed, simulated, title = simulated_responses(prior, CURVES)
    is_known = not rows.censored.any()
    draw_distributions(axes, observed if is_known else None, simulated, GREY)
    axes.set(xlabel=canvas.label(title, 60), ylabel="Cumulative share")
    keys = {"Observed": ORANGE} if is_known else {}
    return f"{CURVES} data sets that the prior simulates.", keys


def _probabilities(axes: Axes, prior: Fit) -> _Described:
    rows, names = sample_observations(prior, _ROWS)[0], class_names(prior)
    proba = probabilities(prior.model, some_draws(prior, _DRAWS), rows)
    shown = [1] if len(names) == 2 else range(min(len(names), len(COLOURS) - 3))
    colours = [GREY] if len(shown) == 1 else COLOURS[2:]
    for k, colour in zip(shown, colours, strict=False):
        counts, edges = np.histogram(proba[..., k], 20, (0, 1))
        axes.stairs(counts / counts.sum(), edges, fill=len(shown) == 1, color=colour, alpha=0.7)
    response = wording(prior.model).response
    title = f"P({response} = {names[1]})" if len(names) == 2 else "Probability of the class"
    axes.set(xlabel=canvas.label(title, 60), ylabel="Share")
    keys = {f"P({names[k]})": colour for k, colour in zip(shown, colours, strict=False)}
    return "the probabilities that draws from the prior give the rows.", keys if len(
        keys
    ) > 1 else {}
