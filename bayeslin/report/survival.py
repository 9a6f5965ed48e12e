"""The model's survival curves, over those that the rows give with no model."""

from __future__ import annotations

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayeslin.analysis.censoring import observed_curve
from bayeslin.analysis.predictive_check import some_draws
from bayeslin.data.design import Design
from bayeslin.fit import Fit
from bayeslin.prediction.blocks import equal_tails
from bayeslin.prediction.survival import survival_model
from bayeslin.regression.censoring import intervals, log_survival
from bayeslin.report import canvas
from bayeslin.report.canvas import COLOURS
from bayeslin.report.material import Sample, positions, value_text

_MOST_ROWS, _AVERAGED_ROWS, _DRAWS = 20_000, 200, 300
_MOST_LEVELS, _MOST_MARKS = 6, 300


def plot_survival(fit: Fit, by: str | None = None, prob: float = 0.95) -> Figure:
    sample, model = Sample(fit, _MOST_ROWS), survival_model(fit)
    groups = _groups(sample, by)
    figure, (axes,) = canvas.panels(1, 3.6)
    bounds = np.concatenate(intervals(model, sample.rows))
    bounds = bounds[np.isfinite(bounds)]
    start = 0 if bounds.min() >= 0 else bounds.min()
    methods = {
        _draw(axes, fit, sample.rows[at], start, prob, colour): None
        for at, colour in zip(groups.values(), COLOURS, strict=False)
    }
    axes.set_ylim(max(axes.get_ylim()[0], -0.02), min(axes.get_ylim()[1], 1.02))
    axes.set_ylabel("Survival" if model.is_time_to_event else "Share of rows above")
    axes.set_xlabel(canvas.label(_time_label(fit), 60))
    shown = list(groups)[: len(COLOURS)]
    if by is not None:
        canvas.colour_legend(figure, shown, COLOURS, by)
    band = f", with {canvas.percent(prob)} intervals" * fit.has_spread
    return canvas.finish(
        figure,
        f"Steps are the {' or '.join(methods)} estimate, and ticks are right-censored rows. "
        f"Curves are the model's, averaged over the same rows{band}.",
        canvas.capped(len(shown), len(groups), "levels"),
        sample.note,
    )


def _time_label(fit: Fit) -> str:
    encoding = fit.model.encoding
    response = encoding.formula and encoding.parsed.response
    if response and response.call and response.call.name == "Surv":
        return response.arguments[0].label
    return encoding.response


def _groups(sample: Sample, by: str | None) -> dict[str, np.ndarray]:
    """The rows at each level of `by`, or in each third of them if it has many numbers."""
    if by is None:
        return {"": np.arange(len(sample.rows))}
    variables = sample.encoding.variables
    positions([by], list(variables), "predictor")
    values = sample.table[by].reset_index(drop=True)
    if variables[by].kind != "number" or values.nunique() <= _MOST_LEVELS:
        by_level = values.groupby(values, observed=True).indices
        return {value_text(level): at for level, at in by_level.items()}
    thirds = pd.Series(values.rank(pct=True) * 3).clip(upper=2.5).astype(int)
    return {
        f"{value_text(values[at].min())} to {value_text(values[at].max())}": at
        for at in values.groupby(thirds).indices.values()
    }


def _draw(axes: Axes, fit: Fit, rows: Design, start: float, prob: float, colour: str) -> str:
    """Both curves of these rows. It returns the name of the one with no model."""
    model = survival_model(fit)
    after, upper = intervals(model, rows)
    times, shares, method = observed_curve(after, upper)
    last = np.where(np.isinf(upper), after, upper).max()
    times, shares = np.r_[start, times], np.r_[1, shares]
    axes.step(np.r_[times, last], np.r_[shares, shares[-1]], where="post", color=colour, lw=1)
    marks = np.unique(after[np.isinf(upper)])
    marks = marks[:: len(marks) // _MOST_MARKS + 1]
    axes.plot(marks, shares[np.searchsorted(times, marks, "right") - 1], "|", color=colour, ms=5)

    grid = np.linspace(start, last, 80)
    # Rows that are evenly spread in risk give the average of them all.
    by_risk = np.argsort(log_survival(model, fit.point, rows, grid[[len(grid) // 2]])[0, :, 0])
    count = min(len(rows), _AVERAGED_ROWS)
    rows = rows[by_risk[((np.arange(count) + 0.5) * len(rows) / count).astype(int)]]
    draws = np.exp(log_survival(model, some_draws(fit, _DRAWS), rows, grid)).mean(axis=1)
    axes.fill_between(grid, *equal_tails(draws, prob).T, color=colour, alpha=0.18, linewidth=0)
    if fit.posterior.is_point:
        draws = np.exp(log_survival(model, fit.point, rows, grid)).mean(axis=1)
    axes.plot(grid, draws.mean(axis=0), color=colour, linewidth=2)
    return method
