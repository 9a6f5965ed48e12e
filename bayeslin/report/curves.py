"""The prediction as one predictor varies."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayeslin.analysis import naming
from bayeslin.analysis.labels import wording
from bayeslin.errors import OptionError, Unsupported
from bayeslin.fit import Fit
from bayeslin.prediction.groups import factors_asked_about, only_grouping
from bayeslin.prediction.requests import Request
from bayeslin.prediction.survival import MEAN_TIMES, has_follow_up, speaks_of_time
from bayeslin.regression.step_baseline import has_step_baseline
from bayeslin.report import canvas
from bayeslin.report.adequacy import level_ticks
from bayeslin.report.canvas import COLOURS, GREY
from bayeslin.report.coefficients import slope_sizes
from bayeslin.report.material import Axis, Names, Sample, class_names, positions, value_text
from bayeslin.report.observed import Observed
from bayeslin.report.roles import Exposure, explanatory_columns

_MOST_PANELS = 6
_MOST_LEVELS = 100
_MOST_HEADROOM = 2  # times the highest point or curve


@dataclass(frozen=True)
class _Curve:
    key: str
    setting: dict[str, Any]
    rows: np.ndarray  # which of the sampled rows are its data


def plot_effect(fit: Fit, names: Names = None, by: str | None = None, prob: float = 0.95) -> Figure:
    encoding, sample = fit.model.encoding, Sample(fit, 2000)
    asked, words = _predictors(fit, names, by), sample.words
    # Against the exposure itself a rate would be flat, so that plot is of the counts.
    sizing = set(encoding.variables) - set(explanatory_columns(fit)) - encoding.grouping
    exposure = Exposure() if sizing & {*asked, by} else Exposure.of(fit)
    observed = Observed(sample, exposure, small=len(asked) > 1)
    every = curves_by(observed, by)
    curves = every[: len(COLOURS)]
    labels = class_names(fit) if fit.is_classifier else []
    outputs = list(range(len(labels)))[: len(COLOURS)] if len(labels) > 2 else [len(labels) - 1]
    # Colour tells the classes apart unless `by` needs it, and then each class has a panel.
    facets = [[each] for each in outputs] if by is not None else [outputs]
    shown = asked[: max(_MOST_PANELS * (1 if names is None else 3) // len(facets), 1)]
    count, columns = len(shown) * len(facets), 3 if len(facets) in (3, 5, 6) else 2
    figure, axes = canvas.panels(count, 3.2 if count <= columns else 2, columns, sharey=True)
    drawn = []
    for at, name in enumerate(shown):
        whole = sample.axis(name, 60)
        axis = Axis(whole.values[:_MOST_LEVELS], True) if whole.discrete else whole
        predicted = [predictions(observed, c.setting | {name: axis.values}, prob) for c in curves]
        drawn.append(np.reshape(predicted, (-1, 3)))
        cut = len(axis.values) < len(whole.values)
        for each, facet in zip(axes[at * len(facets) :], facets, strict=False):
            lines = [(c, p, k) for c, p in zip(curves, predicted, strict=True) for k in facet]
            _panel(each, observed, name, axis, lines, 60 // columns)
            cap = f" (first {len(axis.values)} of {len(whole.values):,})" * cut
            each.set_xlabel(canvas.label(words.variable(name), 70 // min(count, columns)) + cap)
            if len(facets) > 1:
                each.set_title(canvas.label(f"{words.response} = {labels[facet[0]]}"), size=10)
    title, steps = response_title(fit, exposure), has_step_baseline(fit.model)
    for each in axes[::columns]:
        each.set_ylabel(canvas.label("Probability" if len(labels) > 2 else title, 24, 3))
    keys = [curve.key for curve in curves] if by is not None else labels[: len(outputs)]
    if len(keys) > 1:
        canvas.colour_legend(
            figure, keys, COLOURS, words.response if by is None else words.variable(by)
        )
    ends = np.vstack(drawn)
    varied = [*(shown if len(shown) == 1 else ()), *filter(None, [by])]
    held = sample.held([*varied, *(sizing if exposure else ()), *only_grouping(encoding)])
    across = words.variable(shown[0]) if len(shown) == 1 else "each predictor"
    banded = not np.isnan(ends[:, 1]).all()
    return canvas.finish(
        figure,
        f"Predicted {words.outcome} by {across}",
        f"Predictions with {canvas.percent(prob)} intervals." if banded else "Point predictions.",
        groups_note(sample, [*shown, *filter(None, [by])]),
        MEAN_TIMES * (has_follow_up(fit) and not steps),
        held.replace("Held fixed", "Held fixed unless varied", len(shown) > 1),
        observed.note(adjusted=bool(held)),
        _limit_axis(axes[0], observed, ends) or observed.keep_in_view(axes[0], ends),
        sample.note,
        canvas.capped(len(curves), len(every), "curves"),
        canvas.capped(len(outputs), len(labels), "classes") if len(labels) > 2 else "",
        canvas.capped(len(shown), len(asked), "predictors", "; choose others with names="),
    )


def response_title(fit: Fit, exposure: Exposure) -> str:
    response = "time to the event" if speaks_of_time(fit) else wording(fit.model).outcome
    if has_step_baseline(fit.model):
        response = f"time up to {value_text(fit.step_baseline.horizon)}"
    if fit.is_classifier:
        return f"P({response} = {class_names(fit)[1]})"
    return exposure.title(response)


def _limit_axis(axes: Axes, observed: Observed, curves: np.ndarray) -> str:
    """With few groups, an average's interval can reach so high that it would flatten the rest."""
    fit, rows = observed.sample.fit, observed.sample.rows
    if not (fit.model.encoding.groups and fit.model.link == "log"):
        return ""
    top = _MOST_HEADROOM * max(
        curves[:, 0].max(), (rows.response / observed.exposure.sizes(rows)).max()
    )
    if not curves[:, 2].max() > top:
        return ""
    axes.set_ylim(-0.05 * top, top)
    return "The intervals run beyond the axis."


def groups_note(sample: Sample, varied: list[str]) -> str:
    own = factors_asked_about(sample.encoding, varied)
    others = (term for term in sample.encoding.groups if term.label not in own)
    factors = dict.fromkeys(map(sample.words.block, others), "average")
    return "".join(f"Averaged {phrase}." for phrase in naming.groups(factors))


def _predictors(fit: Fit, names: Names, by: str | None) -> list[str]:
    known = list(fit.model.encoding.variables)
    asked = [known[at] for at in positions(names, known, "predictor") if known[at] != by]
    if not asked:
        raise OptionError(f"by={by!r} leaves no other predictor to vary. Leave by= out.")
    usual = [name for name in explanatory_columns(fit) if name != by]
    if names is not None or not usual:
        return asked
    # Where each column has one slope of its own, those that matter most get the few panels.
    if len(usual) > _MOST_PANELS and set(usual) <= set(fit.model.labels):
        sizes = dict(zip(fit.model.labels, np.nan_to_num(slope_sizes(fit)), strict=True))
        return sorted(usual, key=lambda name: -sizes[name])
    return usual


def curves_by(observed: Observed, by: str | None) -> list[_Curve]:
    """One for each level of `by`, or for its 10th, 50th and 90th percentiles."""
    sample = observed.sample
    if by is None:
        return [_Curve("", {}, np.ones(len(sample.rows), bool))]
    positions([by], list(sample.encoding.variables), "predictor")
    if (axis := sample.axis(by, 2)).discrete:
        marks, nearest = axis.values, observed.places(by, axis.values)
    else:
        seen = sample.numbers(by)
        marks = np.unique(np.quantile(seen, [0.1, 0.5, 0.9], method="nearest")).tolist()
        nearest = np.abs(seen[:, None] - marks).argmin(axis=1)
    return [_Curve(value_text(value), {by: value}, nearest == at) for at, value in enumerate(marks)]


def _panel(
    axes: Axes,
    observed: Observed,
    name: str,
    axis: Axis,
    lines: list[tuple[_Curve, np.ndarray, int]],
    room: int,
) -> None:
    """Each line is a curve, its predictions, and the class to draw."""
    grid = axis.values
    dodges = 0.7 * ((np.arange(len(lines)) + 0.5) / len(lines) - 0.5)
    for (_, predicted, output), colour, dodge in zip(lines, COLOURS, dodges, strict=False):
        estimate, lower, upper = predicted[:, output].T
        if axis.discrete:
            axes.plot(np.arange(len(grid)) + dodge, estimate, "o", color=colour, markersize=5)
            axes.vlines(np.arange(len(grid)) + dodge, lower, upper, color=colour)
        else:
            axes.plot(grid, estimate, color=colour, linewidth=2)
            axes.fill_between(grid, lower, upper, color=colour, alpha=0.18, linewidth=0)
    x = observed.places(name, grid) if axis.discrete else observed.sample.numbers(name)
    for (curve, _, output), colour, dodge in zip(lines, COLOURS, dodges, strict=False):
        colour = colour if len(lines) > 1 else GREY
        if axis.discrete:
            observed.draw(axes, x + dodge, curve.rows & (x >= 0), output, colour, 0.4 / len(lines))
        else:
            observed.draw(axes, x, curve.rows, output, colour, 0)
    if axis.discrete:
        level_ticks(axes, [value_text(value) for value in grid], room)
        axes.set_xlim(-0.5, len(grid) - 0.5)


def predictions(observed: Observed, changes: dict[str, Any], prob: float) -> np.ndarray:
    """(rows, classes or 1, 3): the estimate and its interval, for one unit of any exposure."""
    fit, exposure = observed.sample.fit, observed.exposure
    rows = exposure.for_prediction(observed.sample.varying(changes, "average"))
    rule = Request().predictor(fit)
    estimate = rule.estimate(fit, rows).reshape(len(rows), -1, 1)
    ends = np.full((*estimate.shape[:2], 2), np.nan)
    with suppress(Unsupported, OptionError):  # some point estimates have no intervals
        ends = rule.interval(fit, rows, prob, "mean").reshape(ends.shape)
    return np.concatenate([estimate, ends], axis=-1) / exposure.sizes(rows)[:, None, None]
