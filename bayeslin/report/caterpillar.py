"""Each group's effect with its interval, in order of size."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from scipy.special import ndtri

from bayeslin.analysis.derived import conditional_draws
from bayeslin.analysis.labels import group_effects, wording
from bayeslin.data.design import NoRows
from bayeslin.fit import Fit
from bayeslin.posterior import Params
from bayeslin.regression.record import Regression
from bayeslin.report import canvas
from bayeslin.report.canvas import BLUE, GREY
from bayeslin.report.material import Names, class_names, positions

_MOST_PANELS = 6
_MOST_LABELLED, _MOST_LEVELS = 40, 400
_CONDITIONAL_CELLS = 4_000_000


@dataclass(frozen=True)
class _Effect:
    """One varying coefficient of one grouping factor."""

    name: str  # as in the summary
    title: str
    factor: str
    levels: tuple
    estimate: np.ndarray  # (levels,)
    draws: np.ndarray  # (draws, levels)


def plot_groups(fit: Fit, names: Names = None, prob: float = 0.95) -> Figure:
    every = list(_effects(fit, _draws(fit)))
    known = list(dict.fromkeys(name for each in every for name in (each.factor, each.name)))
    wanted = {known[at] for at in positions(names, known, "grouping factor or group effect")}
    asked = [each for each in every if wanted & {each.factor, each.name}]
    shown = asked[: _MOST_PANELS * (1 if names is None else 3)]
    labelled = [len(each.levels) for each in shown if len(each.levels) <= _MOST_LABELLED]
    height = max(0.7 + 0.15 * max(labelled, default=0), 1.6 if len(labelled) == len(shown) else 2.6)
    figure, axes = canvas.panels(len(shown), height, 3 if len(shown) == 3 else 2)
    for each, effect in zip(axes, shown, strict=True):
        _panel(each, effect, prob, fit.posterior.is_point)
    if not fit.posterior.is_point:
        kind = f"Posterior means with {canvas.percent(prob)} intervals."
    elif isinstance(fit.rows, NoRows):
        kind = f"Conditional modes. Intervals need the training rows, and {fit.rows.why}."
    else:
        kind = f"Conditional modes with {canvas.percent(prob)} intervals, given the estimates."
    most = max(len(each.levels) for each in shown)
    thinned = f"Of more than {_MOST_LEVELS} levels, that many are drawn, at evenly spaced ranks."
    return canvas.finish(
        figure,
        f"Group effects on {wording(fit.model).outcome}",
        "How far each group lies from the average one, on the linear predictor's scale.",
        kind,
        thinned * (most > _MOST_LEVELS),
        canvas.capped(len(shown), len(asked), "effects", "; choose others with names="),
    )


def _draws(fit: Fit) -> Params:
    if not fit.posterior.is_point:
        return fit.params
    return conditional_draws(
        fit, int(np.clip(_CONDITIONAL_CELLS // fit.model.draw_size, 200, 2000))
    )


def _effects(fit: Fit, params: Params) -> Iterator[_Effect]:
    model = fit.model
    assert isinstance(model, Regression)
    for term in model.effects.terms:
        if term.schema not in model.encoding.groups:
            continue
        owners = class_names(fit) if term.scores.several else [term.schema.parameter or ""]
        shape = -1, len(owners), term.levels, term.size
        point, draws = (
            model.effects.share(term, each)["effects"].reshape(shape)
            for each in (fit.point, params)
        )
        schema, block = term.schema, wording(model).block(term.schema)
        for at, effect in enumerate(group_effects(model, term)):
            for k, owner in enumerate(owners):
                name = f"{owner}: " * bool(owner) + term.prior.sd_names[at]
                mark = f" ({owner}{' part' * bool(schema.parameter)})" * bool(owner)
                own = point[0, k, :, at], draws[:, k, :, at]
                yield _Effect(name, f"{effect} by {block}{mark}", schema.label, schema.levels, *own)


def _panel(axes: Axes, effect: _Effect, prob: float, is_point: bool) -> None:
    count = len(effect.levels)
    ranks = np.unique(np.linspace(0, count - 1, _MOST_LEVELS).round().astype(int))
    order = np.argsort(effect.estimate, kind="stable")[ranks]
    estimate, draws = effect.estimate[order], effect.draws[:, order]
    if is_point:  # the draws are normal, so their sd is more precise than their quantiles
        lower, upper = estimate + np.outer([-1, 1], ndtri((1 + prob) / 2) * draws.std(axis=0))
    else:
        lower, upper = np.quantile(draws, [(1 - prob) / 2, (1 + prob) / 2], axis=0)
    few = count <= _MOST_LABELLED
    width = min(1.5, 130 / len(ranks))
    axes.hlines(ranks, lower, upper, color=BLUE, linewidth=width, alpha=1 if few else 0.55)
    axes.plot(estimate, ranks, "o", color=BLUE, markersize=4 if few else 1.5)
    axes.axvline(0, color=GREY, linewidth=0.8, linestyle=":")
    named = slice(None) if few else [0, -1]
    axes.set_yticks(ranks[named], [canvas.label(effect.levels[at], 16) for at in order[named]])
    axes.tick_params(axis="y", length=0, labelsize=8)
    axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    axes.margins(y=max(0.5 / count, 0.02))
    axes.set_title(canvas.label(effect.title, 28, 3), size=10)
    if not few:
        middle = f"{count:,} levels"
        text = axes.text(-0.03, 0.5, middle, transform=axes.transAxes, size=9, color=GREY)
        text.set(rotation=90, horizontalalignment="right", verticalalignment="center")
