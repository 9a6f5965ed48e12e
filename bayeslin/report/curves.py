"""The prediction as one predictor varies."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from bayeslin.data.design import Design
from bayeslin.errors import OptionError, Unsupported
from bayeslin.fit import Fit
from bayeslin.prediction import classes, numbers
from bayeslin.report import canvas
from bayeslin.report.adequacy import level_ticks
from bayeslin.report.canvas import COLOURS, GREY
from bayeslin.report.material import Names, Sample, class_names, positions, value_text

_MOST_PANELS = 6
_MOST_LEVELS = 20


def plot_effect(fit: Fit, names: Names = None, by: str | None = None, prob: float = 0.95) -> Figure:
    encoding, sample = fit.model.encoding, Sample(fit, 2000)
    known = list(encoding.variables)
    asked = [known[at] for at in positions(names, known, "predictor") if known[at] != by]
    settings = _settings(sample, by)
    if not asked:
        raise OptionError(f"by={by!r} leaves no other predictor to vary. Leave by= out.")
    shown = asked[:_MOST_PANELS] if names is None else asked[: 3 * _MOST_PANELS]
    labels = class_names(fit) if fit.is_classifier else []
    if len(labels) > 2:
        if by is not None:
            raise OptionError("by= needs one curve for each value, but here each class has one.")
        title, keys, outputs = "Probability", labels, list(range(len(labels)))
    else:
        title = f"P({encoding.response} = {labels[1]})" if labels else f"Mean {encoding.response}"
        keys, outputs = [f"{by} = {value_text(each.get(by))}" for each in settings], [-1]
    lines = [(setting, output) for setting in settings for output in outputs][: len(COLOURS)]
    figure, axes = canvas.panels(len(shown), 3.2 if len(shown) == 1 else 2, 2, sharey=True)
    banded = False
    for each, name in zip(axes, shown, strict=True):
        banded |= _panel(each, sample, name, lines, prob)
    for each in axes[::2]:
        each.set_ylabel(canvas.label(title, 24))
    if len(lines) > 1:
        handles = [Line2D([], [], color=colour, linewidth=2) for colour in COLOURS[: len(lines)]]
        canvas.legend(figure, handles, keys[: len(lines)])
    varied = [*shown, *filter(None, [by])] if len(shown) == 1 else list(filter(None, [by]))
    return canvas.finish(
        figure,
        f"Predictions with {canvas.percent(prob)} intervals." if banded else "Point predictions.",
        sample.held(varied).replace("Held fixed", "Held fixed unless varied", len(shown) > 1),
        canvas.capped(len(lines), len(keys), "curves"),
        canvas.capped(len(shown), len(asked), "predictors", "; choose others with names="),
    )


def _settings(sample: Sample, by: str | None) -> list[dict[Any, Any]]:
    """One for each curve: the levels of `by`, or its 10th, 50th and 90th percentiles."""
    if by is None:
        return [{}]
    positions([by], list(sample.encoding.variables), "predictor")
    if (axis := sample.axis(by, 2)).discrete:
        return [{by: value} for value in axis.values]
    marks = np.unique(np.quantile(sample.numbers(by), [0.1, 0.5, 0.9], method="nearest"))
    return [{by: value} for value in marks.tolist()]


def _panel(
    axes: Axes, sample: Sample, name: str, lines: list[tuple[dict, int]], prob: float
) -> bool:
    """Draw one predictor's curves, and say whether they have intervals."""
    axis = sample.axis(name, 60)
    grid = axis.values[:_MOST_LEVELS] if axis.discrete else axis.values
    for line, (setting, output) in enumerate(lines):
        if output <= 0:  # further classes reuse the first one's predictions
            predicted = _predict(sample.fit, sample.varying(setting | {name: grid}), prob)
        estimate, lower, upper = predicted[:, output].T
        if axis.discrete:
            at = np.arange(len(grid)) + 0.5 * ((line + 0.5) / len(lines) - 0.5)
            axes.plot(at, estimate, "o", color=COLOURS[line])
            axes.vlines(at, lower, upper, color=COLOURS[line])
        else:
            axes.plot(grid, estimate, color=COLOURS[line], linewidth=2)
            axes.fill_between(grid, lower, upper, color=COLOURS[line], alpha=0.18, linewidth=0)
    if axis.discrete:
        level_ticks(axes, [value_text(value) for value in grid], room=30)
        axes.set_xlim(-0.5, len(grid) - 0.5)
    else:
        seen, foot = sample.numbers(name)[:300], axes.get_xaxis_transform()
        axes.vlines(seen, 0, 0.025, color=GREY, alpha=0.4, linewidth=0.6, transform=foot)
    cap = f" (first {len(grid)} of {len(axis.values):,})" if len(grid) < len(axis.values) else ""
    axes.set_xlabel(canvas.label(name) + cap)
    return not np.isnan(lower).all()


def _predict(fit: Fit, rows: Design, prob: float) -> np.ndarray:
    """(rows, classes or 1, 3): the estimate and its interval, as `predict_interval` gives them."""
    rule = classes if fit.is_classifier else numbers
    estimate = rule.estimate(fit, rows).reshape(len(rows), -1, 1)
    ends = np.full((*estimate.shape[:2], 2), np.nan)
    with suppress(Unsupported, OptionError):  # some point estimates have no intervals
        ends = rule.interval(fit, rows, prob, "mean").reshape(ends.shape)
    return np.concatenate([estimate, ends], axis=-1)
