"""Estimates with their intervals, one parameter to a row."""

from __future__ import annotations

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from bayeslin.analysis.summary import summarise
from bayeslin.fit import Fit
from bayeslin.report import canvas
from bayeslin.report.canvas import BLUE, GREY, ORANGE
from bayeslin.report.material import Names, positions

_MOST_ROWS = 20
# Rows share an axis unless that would shrink one to less than this part of the widest.
_COMPARABLE = 1 / 25
_ENDS = ["estimate", "lower", "upper"]
_MLE = ["mle", "mle_lower", "mle_upper"]
_POSTERIOR = ["posterior", "posterior_lower", "posterior_upper"]


def plot_coefficients(fit: Fit, names: Names = None, prob: float = 0.95) -> Figure:
    asked = positions(names, fit.model.labels, "parameter")
    shown = asked[:_MOST_ROWS] if names is None else asked[: 3 * _MOST_ROWS]
    table = summarise(fit, prob, first=max(shown) + 1, diagnostics=False).iloc[shown][_ENDS]
    values = table.to_numpy()
    reach = np.where(np.isfinite(values), np.abs(values), 0).max(axis=1)
    shared = bool(reach.min() >= _COMPARABLE * reach.max())
    figure, axes = _rows(table.index, 0.3 if shared else 0.46, shared)
    for each, row in zip(axes, values, strict=True):
        each.axvline(0, color=GREY, linewidth=0.8, linestyle=":")
        _interval(each, row, 0, BLUE)
        _beside(each, _figures(*row))
    kind = "Point estimates" if fit.posterior.is_point else "Posterior means"
    bare = np.isnan(values[:, 1]).all()
    return canvas.finish(
        figure,
        f"{kind}." if bare else f"{kind} with {canvas.percent(prob)} intervals.",
        "" if shared else "Each row has its own scale.",
        canvas.capped(len(shown), len(asked), "parameters", "; choose others with names="),
    )


def plot_mle_check(table: pd.DataFrame, names: Names = None) -> Figure:
    """Draw the table of `compare_mle`. If it is long, the rows that differ most are kept."""
    table = table.iloc[positions(names, list(table.index), "parameter")]
    largest = np.argsort(-table["shift"].abs().fillna(0).to_numpy(), kind="stable")[:_MOST_ROWS]
    shown = table.iloc[np.sort(largest)]
    figure, axes = _rows(shown.index, 0.56, shared=False)
    for each, (_, row) in zip(axes, shown.iterrows(), strict=True):
        _interval(each, row[_MLE].to_numpy(float), 0.4, ORANGE, "s")
        _interval(each, row[_POSTERIOR].to_numpy(float), -0.4, BLUE)
        low, high = each.get_xlim()
        if low < 0 < high:
            each.axvline(0, color=GREY, linewidth=0.8, linestyle=":")
        lines = [f"shift {row['shift']:+.2f} sd"] if np.isfinite(row["shift"]) else []
        lines += [f"width ×{row['width_ratio']:.2f}"] if np.isfinite(row["width_ratio"]) else []
        _beside(each, "no MLE" if np.isnan(row["mle"]) else "\n".join(lines))
    keys = [Line2D([], [], color=ORANGE, marker="s"), Line2D([], [], color=BLUE, marker="o")]
    canvas.legend(figure, keys, ["Maximum likelihood", "Posterior"])
    which = ", those that shift most" if table["shift"].notna().any() else ""
    return canvas.finish(
        figure,
        "Estimates with their intervals. Each row has its own scale.",
        canvas.capped(len(shown), len(table), "parameters", which),
    )


def _rows(names: pd.Index, height: float, shared: bool) -> tuple[Figure, list[Axes]]:
    figure, axes = canvas.panels(len(names), height, sharex=shared)
    for each, name in zip(axes, names, strict=True):
        each.set_ylim(-1, 1)
        each.set_yticks([0], [canvas.label(name, 26)])
        each.tick_params(axis="y", length=0, labelsize=10)
        each.tick_params(axis="x", color="#bbbbbb", labelcolor=GREY, labelsize=8, length=2, pad=2)
        each.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
        # Whole labels: a common factor in the corner would be read as the next row's.
        each.xaxis.set_major_formatter(lambda value, _: f"{value:.10g}".replace("-", "−"))
        each.spines["left"].set_visible(False)
        each.spines["bottom"].set_color("#bbbbbb")
        if shared and each is not axes[-1]:
            each.spines["bottom"].set_visible(False)
            each.tick_params(bottom=False)
    return figure, axes


def _interval(axes: Axes, row: np.ndarray, height: float, colour: str, marker: str = "o") -> None:
    axes.plot(row[1:], [height, height], color=colour, linewidth=2.2, solid_capstyle="butt")
    axes.plot(row[0], height, marker, color=colour, markeredgecolor="white", markersize=7)


def _beside(axes: Axes, text: str) -> None:
    axes.annotate(
        text.replace("-", "−"),
        (1, 0.5),
        xycoords="axes fraction",
        xytext=(8, 0),
        textcoords="offset points",
        verticalalignment="center",
        fontsize=9,
    )


def _figures(estimate: float, lower: float, upper: float) -> str:
    """Three significant digits, or as many more as tell the ends apart."""
    digits = next((n for n in range(3, 10) if f"{lower:.{n}g}" != f"{upper:.{n}g}"), 3)
    texts = [
        f"{value:.0f}" if 10**digits <= abs(value) < 1e7 else f"{value:.{digits}g}"
        for value in (estimate, lower, upper)
    ]
    return texts[0] if np.isnan(lower) else "{} [{}, {}]".format(*texts)
