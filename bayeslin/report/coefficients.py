"""The estimates, with those that can be compared on one axis."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from bayeslin.analysis.labels import by_label, readable, wording
from bayeslin.analysis.summary import ENDS, summarise
from bayeslin.fit import Fit
from bayeslin.model import Model
from bayeslin.regression.record import Regression
from bayeslin.report import canvas
from bayeslin.report.canvas import BLUE, GREY
from bayeslin.report.estimates import draw_interval, style_axis, write_beside
from bayeslin.report.material import Names, label_positions

_MOST_ROWS, _MOST_OTHERS = 20, 8
# Rows share an axis unless that would shrink one to less than this part of the widest.
_COMPARABLE = 1 / 25
# Slopes stay per unit unless one's column spreads over this many times another's.
_LIKE_UNITS = 5


@dataclass(frozen=True)
class _Layout:
    """For each label: the kind of quantity, and for a slope how its column varies."""

    kinds: np.ndarray
    spreads: np.ndarray  # the column's sd, or NaN if this is no slope
    indicators: np.ndarray

    @classmethod
    def of(cls, model: Model) -> _Layout:
        count = len(model.labels)
        kinds = np.full(count, "real", object)
        spreads, indicators = np.full(count, np.nan), np.zeros(count, bool)
        if model.generative:
            kinds[:] = [label.partition("[")[0] for label in model.labels]
        if not isinstance(model, Regression):
            return cls(kinds, spreads, indicators)
        kinds[:], start = model.supports, 0
        for fixed in model.fixed:
            mean, sd = fixed.moments.mean[:-1], fixed.moments.scale[:-1]
            for _ in range(fixed.scores.count):
                slopes = slice(start + fixed.first, start + fixed.width)
                kinds[start : slopes.start] = f"{fixed.stem}real"
                kinds[slopes], spreads[slopes] = f"{fixed.stem}slope", sd
                indicators[slopes] = np.isclose(sd**2, mean * (1 - mean), rtol=1e-6, atol=0)
                start = slopes.stop
        return cls(kinds, spreads, indicators)

    def steps(self, rows: np.ndarray) -> np.ndarray:
        """A power of ten near each column's sd, if these slopes cannot be compared per unit."""
        spreads = np.where(self.indicators[rows], 0.5, self.spreads[rows])
        if not spreads.max() > _LIKE_UNITS * spreads.min():
            return np.ones(len(rows))
        return 10 ** np.round(np.log10(spreads))


def plot_coefficients(fit: Fit, names: Names = None, prob: float = 0.95) -> Figure:
    labels, layout = readable(fit.model), _Layout.of(fit.model)
    asked = np.array(label_positions(names, by_label(fit.model)))
    folds = _folds(fit) if names is None else {}
    shown = _strongest(fit, layout, folds) if names is None else asked[: 3 * _MOST_ROWS]
    table = summarise(fit, prob, rows=shown, diagnostics=False)
    values = np.full((len(labels), 3), np.nan)
    values[shown] = table[ENDS]
    dots = {row: fit.model.tabulate(fit.point)[0, folds[row]] for row in shown if row in folds}
    for row, estimates in dots.items():
        values[row] = np.nan, estimates.min(), estimates.max()
    steps = np.ones(len(values))
    panels: list[np.ndarray] = []
    slopes_first = shown[np.argsort(np.isnan(layout.spreads[shown]), kind="stable")]
    for kind in dict.fromkeys(layout.kinds[slopes_first]):
        rows = shown[layout.kinds[shown] == kind]
        steps[rows] = layout.steps(rows)
        values[rows] *= steps[rows, None]
        panels += _comparable(rows, values) if np.isnan(layout.spreads[rows[0]]) else [rows]
    titles = {}
    for row in shown:
        text = labels[row].fold() if row in dots else labels[row].text
        titles[row] = canvas.label(text + f", per {steps[row]:,.12g}" * int(steps[row] != 1), 32, 3)
    line = 0.11 + 0.14 * max(len(text.splitlines()) for text in titles.values())
    heights, tall = [len(rows) for rows in panels], line * len(shown) / len(panels) + 0.27
    figure, axes = canvas.panels(len(panels), tall, height_ratios=heights)
    for each, rows in zip(axes, panels, strict=True):
        strips = {at: dots[row] * steps[row] for at, row in enumerate(rows) if row in dots}
        _panel(each, [titles[row] for row in rows], values[rows], strips)
    _align_zeros(axes, [values[rows] for rows in panels])
    kind = "Point estimates" if fit.posterior.is_point else "Posterior means"
    bare = table["lower"].isna().all()
    drawn = np.concatenate([folds.get(row, [row]) for row in shown])
    words = wording(fit.model)
    subject = "survival" if words.response.startswith("Surv(") else words.outcome
    chosen = names is None and np.isfinite(np.delete(layout.spreads, drawn)).any()
    which = ", with the slopes that are largest per sd of their column" if chosen else ""
    return canvas.finish(
        figure,
        f"{fit.model.title}: estimates for {subject}",
        f"{kind}." if bare else f"{kind} with {canvas.percent(prob)} intervals.",
        _scale_note(fit.model),
        "Each axis has its own scale." * (len(panels) > 1),
        "A slope marked 'per' is for that step in its column." * bool((steps != 1).any()),
        "A factor with many levels has a tick for each coefficient, and their range." * bool(dots),
        canvas.capped(len(drawn), len(asked), "parameters", f"{which}; choose others with names="),
    )


def _scale_note(model: Model) -> str:
    if model.ratio_name == Model.ratio_name or not model.encoding.columns:
        return ""
    which = " of the main formula" * any(block.parameter for block in model.encoding.blocks)
    return f"Each slope{which} is the log of the {model.ratio_name.lower()}."


def _folds(fit: Fit) -> dict[int, list[int]]:
    """The labels of each folded factor, by the first of them."""
    found: dict[str, list[int]] = {}
    for row, label in enumerate(readable(fit.model)):
        found.setdefault(label.fold(), []).append(row)
    return {rows[0]: rows for fold, rows in found.items() if fold}


def slope_sizes(fit: Fit) -> np.ndarray:
    """For each label, its slope's size per sd of its column; NaN if it is no slope."""
    return np.abs(fit.model.tabulate(fit.point)[0] * _Layout.of(fit.model).spreads)


def _strongest(fit: Fit, layout: _Layout, folds: dict[int, list[int]]) -> np.ndarray:
    """The labels to show by default, in their own order."""
    is_slope, sizes = np.isfinite(layout.spreads), slope_sizes(fit)
    has_row = np.ones(len(sizes), bool)
    for first, rows in folds.items():
        has_row[rows[1:]], sizes[first] = False, sizes[rows].max()
    slopes, others = np.flatnonzero(is_slope & has_row), np.flatnonzero(~is_slope & has_row)
    others = others[: max(_MOST_ROWS - len(slopes), _MOST_OTHERS)]
    largest = slopes[np.argsort(-sizes[slopes], kind="stable")[: _MOST_ROWS - len(others)]]
    return np.sort(np.r_[largest, others])


def _comparable(rows: np.ndarray, values: np.ndarray) -> list[np.ndarray]:
    """Runs of rows that are of like size."""
    reach = np.abs(np.nan_to_num(values, posinf=0, neginf=0)).max(axis=1)
    runs = [rows[:1]]
    for row in rows[1:]:
        joined = np.r_[runs[-1], row]
        if reach[joined].min() >= _COMPARABLE * reach[joined].max():
            runs[-1] = joined
        else:
            runs.append(joined[-1:])
    return runs


def _panel(
    axes: Axes, titles: list[str], values: np.ndarray, strips: dict[int, np.ndarray]
) -> None:
    axes.axvline(0, color=GREY, linewidth=0.8, linestyle=":")
    for height, row in enumerate(values):
        if height in strips:
            axes.vlines(strips[height], height - 0.22, height + 0.22, color=BLUE, lw=1, alpha=0.6)
            write_beside(axes, f"{row[1]:.3g} to {row[2]:.3g}", height)
        else:
            draw_interval(axes, row, height, BLUE)
            write_beside(axes, figures(*row), height)
    axes.set_ylim(len(titles) - 0.5, -0.5)
    axes.set_yticks(range(len(titles)), titles)
    style_axis(axes)


def _align_zeros(axes: list[Axes], panels: list[np.ndarray]) -> None:
    """Give every axis the limits that put zero at the same place, which the first one chooses."""
    finite = [np.r_[0, each[np.isfinite(each)]] for each in panels]
    below, above = np.array([(-each.min(), each.max()) for each in finite]).T
    share = below[0] / (below[0] + above[0]) if below[0] else 0
    share = np.clip(share, 0.25 if below.any() else 0, 0.75 if above.any() else 1)
    for each, low, high in zip(axes, below, above, strict=True):
        span = max(low and low / share, high and high / (1 - share)) or 1
        if share and not low:  # an sd has no use for negative ticks
            locator = MaxNLocator(round(5 * (1 - share)) + 1, steps=[1, 2, 5, 10])
            each.set_xticks(locator.tick_values(0, (1 - share) * span or 1))
        each.set_xlim(-(share + 0.04) * span, (1.04 - share) * span)


def figures(estimate: float, lower: float, upper: float) -> str:
    """Three significant digits, or as many more as tell the ends apart."""
    digits = next((n for n in range(3, 10) if f"{lower:.{n}g}" != f"{upper:.{n}g}"), 3)
    texts = [
        f"{value:.0f}" if 10**digits <= abs(value) < 1e7 else f"{value:.{digits}g}"
        for value in (estimate, lower, upper)
    ]
    return texts[0] if np.isnan(lower) else "{} [{}, {}]".format(*texts)
