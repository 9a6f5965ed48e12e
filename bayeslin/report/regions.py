"""Classes in a plane: the decision boundary, and Fisher's projection."""

from __future__ import annotations

from itertools import islice
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from scipy.ndimage import zoom

from bayeslin.analysis.labels import wording
from bayeslin.data.design import Design
from bayeslin.errors import OptionError, Unsupported, recording
from bayeslin.fit import Fit
from bayeslin.generative.fisher import Fisher
from bayeslin.posterior import count_draws, take_draws
from bayeslin.prediction import classes
from bayeslin.report import canvas
from bayeslin.report.material import Names, Sample, class_names, positions, with_few_draws
from bayeslin.report.roles import explanatory_columns

_DRAWS = 400
_MOST_KEYS = 16
_MARKERS = "os^Dv<>P"


def numeric_predictors(fit: Fit) -> list[str]:
    return [name for name, each in fit.model.encoding.variables.items() if each.kind == "number"]


def plane(sample: Sample, names: list[str]) -> list[str]:
    """The first two of these columns that are continuous."""
    return list(islice((n for n in dict.fromkeys(names) if not sample.axis(n, 2).discrete), 2))


def plot_boundary(fit: Fit, names: Names = None, prob: float = 0.95) -> Figure:
    sample, known = Sample(fit, 1000), numeric_predictors(fit)
    if names is None:
        # Offsets and numbered groups come last, so they are used only for want of others.
        pair = plane(sample, explanatory_columns(fit) + known)
    else:
        pair = [known[at] for at in positions(names, known, "numeric predictor")]
        if len(pair) != 2:
            raise OptionError(f"names={names!r} is not valid. Name two numeric predictors.")
    if len(pair) < 2 or any(sample.axis(name, 2).discrete for name in pair):
        raise Unsupported("it needs two predictors that each take more than two values")
    few, count = with_few_draws(fit, _DRAWS), len(class_names(fit))
    # One hard vote cannot be interpolated, so it needs a finer grid.
    side = 360 if fit.posterior.is_point and not fit.model.probabilistic else 90
    x, y = np.meshgrid(*(sample.axis(name, side).values for name in pair))
    grid = sample.varying({pair[0]: x.ravel(), pair[1]: y.ravel()})
    proba = classes.estimate(few, grid).reshape(side, side, count)
    fine = np.stack([zoom(each, 720 / side, order=1) for each in np.moveaxis(proba, -1, 0)], -1)
    chosen, box = fit.decision.choose(fine), (x.min(), x.max(), y.min(), y.max())

    figure, (axes,) = canvas.panels(1, 4.2)
    tints = ListedColormap([_colour(k) for k in range(count)])
    axes.imshow(
        tints(chosen), alpha=0.16, extent=box, origin="lower", aspect="auto", interpolation="none"
    )
    for k in np.unique(chosen)[:-1]:
        axes.contour(chosen == k, [0.5], extent=box, colors="#222222", linewidths=1.1)
    note = _shade_doubt(axes, few, grid, x, y, prob)
    _points(figure, axes, fit, sample, *map(sample.numbers, pair))
    across, up = map(sample.words.variable, pair)
    axes.set(xlabel=canvas.label(across, 60), ylabel=canvas.label(up, 40))
    if np.ptp(chosen) == 0:
        note = f"No boundary is in view: the decision is {class_names(fit)[chosen[0, 0]]}. {note}"
    held = sample.held(pair)
    apart = "The points have their own values of these." if held else ""
    return canvas.finish(
        figure, f"Decision boundary for {sample.words.response}", note, held, apart, sample.note
    )


def _shade_doubt(axes: Axes, fit: Fit, grid: Design, x: Any, y: Any, prob: float) -> str:
    """Grey out where the draws disagree on the decision, and describe that."""
    try:
        spread = fit.spread
    except Unsupported:
        return "This estimate comes without an uncertainty."
    count, level = count_draws(spread), (1 + prob) / 2
    spread = take_draws(spread, slice(None, None, -(-count // _DRAWS)))

    def agreement(proba: np.ndarray, _: slice) -> np.ndarray:
        votes = fit.decision.choose(proba)
        return np.max([(votes == k).mean(axis=0) for k in range(proba.shape[-1])], axis=0)

    with recording(show=False) as thin:
        sure = classes.over_draws(fit, spread, grid, agreement).reshape(x.shape)
    axes.contourf(x, y, sure, [0, level], colors=[canvas.GREY], alpha=0.25)
    return (
        f"In the grey band, fewer than {canvas.percent(level)} of "
        f"the draws agree on the decision.{' The band is rough far from the data.' if thin else ''}"
    )


def plot_projection(fit: Fit) -> Figure:
    sample, model = Sample(fit, 2000), fit.model
    assert isinstance(model, Fisher)
    scores = model.project(fit.point, sample.rows)
    shares = model.attributes(fit.point)["explained_variance_ratio_"]
    titles = [f"LD{k + 1} ({share:.0%} of the separation)" for k, share in enumerate(shares)]
    figure, (axes,) = canvas.panels(1, 3.8 if len(titles) > 1 else 2.8)
    if len(titles) > 1:
        _points(figure, axes, fit, sample, scores[:, 0], scores[:, 1])
        axes.set(xlabel=titles[0], ylabel=titles[1])
    else:
        edges, names = np.histogram_bin_edges(scores, 30).tolist(), class_names(fit)
        bars = [
            axes.hist(scores[sample.rows.response == k, 0], edges, color=_colour(k), alpha=0.55)[2]
            for k in range(len(names))
        ]
        _legend(figure, fit, bars)
        axes.set(xlabel=titles[0], ylabel="Rows")
    note = "The rows along Fisher's directions, in standard deviations within a class."
    return canvas.finish(
        figure, f"Fisher's projection of {sample.words.response}", note, sample.note
    )


def _colour(position: int) -> str:
    return canvas.COLOURS[position % len(canvas.COLOURS)]


def _points(figure: Figure, axes: Axes, fit: Fit, sample: Sample, x: Any, y: Any) -> None:
    names, handles = class_names(fit), []
    for k in range(len(names)):
        own, marker = sample.rows.response == k, _MARKERS[(k + k // len(_MARKERS)) % len(_MARKERS)]
        handles += axes.plot(x[own], y[own], marker, color=_colour(k), ms=4.5, mec="white", mew=0.4)
        handles[-1].set(rasterized=own.sum() > 200, clip_on=False, in_layout=False)
    _legend(figure, fit, handles)


def _legend(figure: Figure, fit: Fit, handles: list[Any]) -> None:
    names = class_names(fit)[:_MOST_KEYS]
    cap = f" (first {len(names)} of {len(handles)} classes)" if len(handles) > len(names) else ""
    canvas.legend(figure, handles[:_MOST_KEYS], names, f"{wording(fit.model).response}{cap}")
