"""An optimiser's path over the contours of its loss."""

from __future__ import annotations

import numpy as np
from matplotlib.figure import Figure

from bayeslin.analysis.labels import wording
from bayeslin.engines.optimise.search import search
from bayeslin.engines.targets import target_of
from bayeslin.engines.textbook.loss import CoefficientLoss, textbook_loss
from bayeslin.errors import OptionError
from bayeslin.fit import Fit
from bayeslin.report import canvas
from bayeslin.report.material import Names, positions

_GRID, _LEVELS, _MOST_MARKED = 101, 12, 60


def plot_path(fit: Fit, names: Names = None) -> Figure:
    assert fit.posterior.path is not None
    path, (labels, titles) = fit.posterior.path.reshape(len(fit.posterior.path), -1), _labels(fit)
    shown = positions(names, labels, "coefficient")
    if names is not None and len(shown) > 2:
        raise OptionError(f"The 'path' plot shows one or two coefficients, not {len(shown)}.")
    shown = shown[:2]
    axes_values = [_span(path[:, at]) for at in shown]
    grid = np.meshgrid(*axes_values)
    loss = _losses(fit, path[-1], shown, np.column_stack([each.ravel() for each in grid]))

    figure, (axes,) = canvas.panels(1, 4.0)
    if len(shown) == 1:
        axes.plot(axes_values[0], loss, color=canvas.GREY, linewidth=1)
        x, y = path[:, shown[0]], _losses(fit, path[-1], shown, path[:, shown])
        axes.set_ylabel("Loss")
    else:
        x, y = path[:, shown].T
        axes.set_ylabel(canvas.label(titles[shown[1]]))
        # Contours at quantiles show the floor of a valley as well as its walls.
        shares = np.linspace(0.12, 0.95, _LEVELS) ** 2
        levels = np.unique(np.quantile(loss[np.isfinite(loss)], shares))
        levels = levels[levels > np.nanmin(loss)]  # a level floor has no outline
        lines = axes.contour(
            *grid, loss.reshape(_GRID, _GRID), levels, colors=canvas.GREY, linewidths=0.6,
            linestyles="solid",
        )  # fmt: skip
        axes.clabel(lines, levels[1::2], fmt="%.4g", fontsize=7)
    few = len(path) <= _MOST_MARKED
    style = {"marker": "o", "markersize": 3.5} if few else {"linewidth": 0.8}
    handles = [
        *axes.plot(x, y, color=canvas.BLUE, **style),
        *axes.plot(x[0], y[0], "s", color=canvas.GREY),
        *axes.plot(x[-1], y[-1], "*", color=canvas.ORANGE, markersize=11),
    ]
    axes.set_xlabel(canvas.label(titles[shown[0]], 60))
    canvas.legend(figure, handles, ["Path", "Start", f"Step {len(path) - 1:,}"])
    others = len(labels) > len(shown)
    held = "The other coefficients are held at their last values; choose with names=." * others
    return canvas.finish(
        figure,
        "The optimiser's path",
        f"Engine: {fit.posterior.engine}. Grey lines show the loss.",
        held,
    )


def _labels(fit: Fit) -> tuple[list[str], list[str]]:
    """The names that choose the coefficients, and those that are shown."""
    model = fit.model
    names = ["Intercept"] * ("intercept" in model.dims) + list(model.coords["term"])
    titles = [wording(model).column(name).text for name in names]
    if "class" not in model.dims["coef"]:
        return names, titles
    classes = model.coords["class"]
    names = [f"{each}: {name}" for each in classes for name in names]
    return names, [f"{title} ({each})" for each in classes for title in titles]


def _span(values: np.ndarray) -> np.ndarray:
    """The path's range, with room to see the loss beyond its end."""
    width = np.ptp(values) or abs(values[0]) or 1.0
    low, high = min(values.min(), values[-1] - width / 2), max(values.max(), values[-1] + width / 2)
    return np.linspace(low - width / 10, high + width / 10, _GRID)


def _losses(fit: Fit, last: np.ndarray, shown: list[int], values: np.ndarray) -> np.ndarray:
    """With the shown coefficients at `values`, and any scales at their best."""
    target = target_of(fit.model, fit.rows, jacobian=False)
    loss = textbook_loss(target, fit.rows, standardise=False)
    points = np.tile(loss.point_at(last), (len(values), 1))
    points[:, shown] = values
    if type(loss) is CoefficientLoss and points.shape[1] > len(last):
        rest = slice(len(last), None)
        points[:, rest] = search(target, by_mass=False).best.theta @ loss.basis[:, rest]
    with np.errstate(all="ignore"):
        return loss.value(points)
