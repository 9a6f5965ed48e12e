"""Intervals drawn one to a row, and the MLE's beside the posterior's."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from bayeslin.analysis.labels import Label
from bayeslin.report import canvas
from bayeslin.report.canvas import BLUE, GREY, ORANGE
from bayeslin.report.material import Names, label_positions

_MOST_ROWS = 20
_MLE = ["mle", "mle_lower", "mle_upper"]
_POSTERIOR = ["posterior", "posterior_lower", "posterior_upper"]


def plot_mle_check(table: pd.DataFrame, labels: Mapping[str, Label], names: Names = None) -> Figure:
    """Draw the table of `compare_mle`. If it is long, the rows that differ most are kept."""
    labels = {name: labels.get(name, Label(name)) for name in table.index}
    table = table if names is None else table.iloc[label_positions(names, labels)]
    largest = np.argsort(-table["shift"].abs().fillna(0).to_numpy(), kind="stable")
    if names is None:  # a folded factor gets one row
        keys = pd.Index([labels[name].fold() or name for name in table.index[largest]])
        largest = largest[~keys.duplicated()]
    shown = table.iloc[np.sort(largest[:_MOST_ROWS])]
    figure, axes = canvas.panels(len(shown), 0.56)
    for each, (name, row) in zip(axes, shown.iterrows(), strict=True):
        draw_pair(each, labels[str(name)].text, row[_MLE], row[_POSTERIOR], ORANGE)
        lines = [f"shift {row['shift']:+z.2f} sd"] if np.isfinite(row["shift"]) else []
        lines += [f"width ×{row['width_ratio']:.2f}"] if np.isfinite(row["width_ratio"]) else []
        write_beside(each, "no MLE" if np.isnan(row["mle"]) else "\n".join(lines))
    keys = [Line2D([], [], color=ORANGE, marker="s"), Line2D([], [], color=BLUE, marker="o")]
    canvas.legend(figure, keys, ["Maximum likelihood", "Posterior"])
    which = ", those that shift most" if table["shift"].notna().any() else ""
    return canvas.finish(
        figure,
        "Maximum likelihood against the posterior",
        "Estimates with their intervals. Each row has its own scale.",
        canvas.capped(len(shown), len(table), "parameters", which),
    )


def draw_pair(axes: Axes, name: object, other: pd.Series, own: pd.Series, colour: str) -> None:
    """A posterior's estimate and interval, beneath another of this colour."""
    axes.set_ylim(-1, 1)
    axes.set_yticks([0], [canvas.label(name, 26, 3)])
    style_axis(axes)
    draw_interval(axes, other.to_numpy(float), 0.4, colour, "s")
    draw_interval(axes, own.to_numpy(float), -0.4, BLUE)
    low, high = axes.get_xlim()
    if low < 0 < high:
        axes.axvline(0, color=GREY, linewidth=0.8, linestyle=":")


def style_axis(axes: Axes) -> None:
    axes.tick_params(axis="y", length=0, labelsize=10)
    axes.tick_params(axis="x", color="#bbbbbb", labelcolor=GREY, labelsize=8, length=2, pad=2)
    axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    # Whole labels: a common factor in the corner would be read as the next row's.
    axes.xaxis.set_major_formatter(lambda value, _: f"{value:.10g}".replace("-", "−"))
    axes.spines["left"].set_visible(False)
    axes.spines["bottom"].set_color("#bbbbbb")


def draw_interval(
    axes: Axes, row: np.ndarray, height: float, colour: str, marker: str = "o"
) -> None:
    axes.plot(row[1:], [height, height], color=colour, linewidth=2.2, solid_capstyle="butt")
    axes.plot(row[0], height, marker, color=colour, markeredgecolor="white", markersize=7)


def write_beside(axes: Axes, text: str, height: float = 0) -> None:
    axes.annotate(
        text.replace("-", "−"),
        (1, height),
        xycoords=("axes fraction", "data"),
        xytext=(8, 0),
        textcoords="offset points",
        verticalalignment="center",
        fontsize=9,
    )
