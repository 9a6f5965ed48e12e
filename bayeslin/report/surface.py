"""The prediction over two predictors, beside a map of its uncertainty."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from scipy.spatial import KDTree

from bayeslin.errors import OptionError, Unsupported
from bayeslin.fit import Fit
from bayeslin.prediction.groups import only_grouping
from bayeslin.regression.step_baseline import has_step_baseline
from bayeslin.report import canvas
from bayeslin.report.curves import curves_by, groups_note, predictions, response_title
from bayeslin.report.material import Names, Sample, class_names, positions, with_few_draws
from bayeslin.report.observed import Observed
from bayeslin.report.regions import numeric_predictors, plane
from bayeslin.report.roles import Exposure, explanatory_columns

_SIDE, _DRAWS, _MOST_MAPS = 50, 1000, 4
_TOO_FAR = 0.1  # from the nearest row, in widths of the panel


def surface_columns(fit: Fit) -> list[str]:
    """Those of the formula's first s(x, z), if it has one."""
    encoding = fit.model.encoding
    bases = [b for side in encoding.parsed.sides for b in side.bases] if encoding.formula else []
    return next((basis.columns for basis in bases if len(basis.operands) == 2), [])


def plot_surface(
    fit: Fit, names: Names = None, by: str | None = None, prob: float = 0.95
) -> Figure:
    # A step baseline's draws are tied to the posterior's.
    sample = Sample(fit if has_step_baseline(fit.model) else with_few_draws(fit, _DRAWS), 2000)
    pair, words = _pair(sample, names, by), sample.words
    across, up = map(words.variable, pair)
    observed = Observed(sample, Exposure.of(fit), small=True)
    labels = class_names(fit) if fit.is_classifier else []
    outputs = range(len(labels)) if len(labels) > 2 else [-1]
    every = [(curve, output) for curve in curves_by(observed, by) for output in outputs]
    maps = every[:_MOST_MAPS]

    x, z = np.meshgrid(*(sample.axis(name, _SIDE).values for name in pair))
    grid, seen = np.c_[x.ravel(), z.ravel()], np.column_stack([*map(sample.numbers, pair)])
    setting, widths = dict(zip(pair, grid.T, strict=True)), np.ptp(grid, axis=0)
    values = np.full((len(maps), 2, len(grid)), np.nan)
    for own, (curve, output) in zip(values, maps, strict=True):
        estimate, lower, upper = predictions(observed, curve.setting | setting, prob)[:, output].T
        near = KDTree(seen[curve.rows] / widths).query(grid / widths)[0] < _TOO_FAR
        own[:, near] = estimate[near], (upper - lower)[near]

    # The fringes can run far beyond the rest, so only places with rows set the colours.
    has_rows = KDTree(grid / widths).query(seen / widths)[1]
    title = response_title(fit, observed.exposure) if len(labels) < 3 else "Probability"
    kinds = [(title, "viridis"), (f"Width of the {canvas.percent(prob)} interval", "Oranges")]
    kinds = kinds if np.isfinite(values[:, 1]).any() else kinds[:1]
    figure, axes = canvas.panels(len(maps) * len(kinds), 2.7, len(kinds), sharex=True, sharey=True)
    for at, (name, colours) in enumerate(kinds):
        column, levels = axes[at :: len(kinds)], _levels(values[:, at, has_rows])
        for each, heights, (curve, output) in zip(column, values[:, at], maps, strict=True):
            filled = each.contourf(
                x, z, heights.reshape(x.shape), levels, cmap=colours, extend="both"
            )
            if at == len(kinds) - 1:
                _dots(each, seen[curve.rows])
            keys = [
                by and f"{words.variable(by)} = {curve.key}",
                labels[output] if len(labels) > 2 else "",
            ]
            each.set_title(canvas.label(", ".join(filter(None, keys))), size=10)
        bar = figure.colorbar(filled, ax=column, location="top", aspect=25, ticks=MaxNLocator(5))
        bar.set_label(canvas.label(name))
        bar.ax.tick_params(labelsize=9)
        column[-1].set_xlabel(canvas.label(across))
    for each in axes[:: len(kinds)]:
        each.set_ylabel(canvas.label(up, 24, 3))
    varied = [*pair, *filter(None, [by])]
    return canvas.finish(
        figure,
        f"Predicted {words.outcome} by {across} and {up}",
        "Dots are the rows, and places far from them are blank.",
        groups_note(sample, varied),
        sample.held([*varied, *_left_unsaid(sample, observed.exposure)]),
        sample.note,
        canvas.capped(len(maps), len(every), "surfaces"),
    )


def _pair(sample: Sample, names: Names, by: str | None) -> list[str]:
    known = numeric_predictors(sample.fit)
    if names is None:
        usual = surface_columns(sample.fit) + explanatory_columns(sample.fit)
        pair = plane(sample, [name for name in usual if name != by])
    else:
        pair = [known[at] for at in positions(names, known, "numeric predictor")]
        if len(pair) != 2 or by in pair:
            raise OptionError(
                f"names={names!r} is not valid. Name two numeric predictors, other than by=."
            )
    if len(pair) < 2 or any(sample.axis(name, 2).discrete for name in pair):
        raise Unsupported("it needs two predictors that each take more than two values")
    return pair


def _left_unsaid(sample: Sample, exposure: Exposure) -> set[str]:
    """Groups are averaged over, and a rate is the same at any exposure."""
    encoding = sample.encoding
    sizing = set(encoding.variables) - set(explanatory_columns(sample.fit)) - encoding.grouping
    return {*only_grouping(encoding), *(sizing if exposure else ())}


def _levels(heights: np.ndarray) -> Any:
    return MaxNLocator(12).tick_values(np.nanmin(heights), np.nanmax(heights))


def _dots(axes: Axes, places: np.ndarray) -> None:
    size = 3 if len(places) < 300 else 1.5
    axes.plot(*places.T, ".", color="#222222", ms=size, mew=0, alpha=0.7, rasterized=True)
