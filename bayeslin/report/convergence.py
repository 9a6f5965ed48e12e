"""How the engine got there: the chains of a sampler, and the loss of an optimiser."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from functools import partial
from itertools import cycle, islice
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from bayeslin.analysis.labels import by_label, readable
from bayeslin.errors import Unsupported
from bayeslin.fit import Fit
from bayeslin.limits import require_memory
from bayeslin.report import canvas
from bayeslin.report.material import Names, label_positions

_MOST_PANELS = 8


def plot_trace(fit: Fit, names: Names = None) -> Figure:
    import arviz_plots

    note = "One colour for each chain. Healthy chains overlap and show no trend."
    visuals = {"trace": {"linewidth": 0.5, "alpha": 0.7, "rasterized": True}}
    return _by_chain(
        fit, names, arviz_plots.plot_trace, visuals, "Draw", "Trace of the chains", note
    )


def plot_rank(fit: Fit, names: Names = None) -> Figure:
    import arviz_plots

    note = (
        "Each chain's distribution of ranks, minus the uniform one. Healthy chains stay near "
        "zero; dots mark where ArviZ's test at the 1% level finds that they differ."
    )
    visuals = {"ecdf_lines": {"linewidth": 1, "rasterized": True}}
    thinned = partial(arviz_plots.plot_rank, thin=True)  # or autocorrelation raises false alarms
    return _by_chain(fit, names, thinned, visuals, "Fractional rank", "Ranks of the chains", note)


def _by_chain(
    fit: Fit,
    names: Names,
    draw: Callable[..., Any],
    visuals: dict,
    across: str,
    title: str,
    note: str,
) -> Figure:
    import xarray as xr

    posterior, labels = fit.posterior, readable(fit.model)
    asked = label_positions(names, by_label(fit.model))
    shown = asked[:_MOST_PANELS] if names is None else asked[: 3 * _MOST_PANELS]
    if not posterior.draws:
        size = posterior.size * len(labels)
        require_memory(3 * size, "Making all the draws", "They are exact, so they need no check.")
    draws = posterior.by_chain(fit.model.tabulate(fit.params)[:, shown])
    chains, length = posterior.shape
    coords = {"chain": np.arange(chains), "draw": np.arange(length)}
    variables = {f"v{at}": (tuple(coords), draws[..., at]) for at in range(len(shown))}
    data = xr.Dataset(variables, coords)
    groups = {"posterior": data}
    if (diverging := posterior.sample_stats.get("diverging")) is not None and diverging.any():
        flags = (tuple(coords), diverging.reshape(posterior.shape))
        groups["sample_stats"] = xr.Dataset({"diverging": flags}, coords)
    figure, axes = canvas.panels(len(shown), 1.3, columns=2)
    colours = list(islice(cycle(canvas.COLOURS), chains))
    on = _arviz_canvas(data, figure, axes, colours)
    # ArviZ's use of xarray warns.
    with canvas.shared_settings, warnings.catch_warnings(action="ignore", category=FutureWarning):
        visuals = visuals | {"title": False, "xlabel": False}
        draw(xr.DataTree.from_dict(groups), plot_collection=on, visuals=visuals)
    for each, at in zip(axes, shown, strict=True):
        each.set_title(canvas.label(labels[at].text, 34), fontsize=10)
        each.tick_params(labelsize=8)
        for p_value in list(each.texts):  # ArviZ writes it across the curves
            p_value.remove()
    for each in axes[-2:]:
        each.set_xlabel(across)
    if chains <= len(canvas.COLOURS):
        canvas.colour_legend(figure, [f"Chain {at + 1}" for at in range(chains)], colours)
    cap = canvas.capped(len(shown), len(asked), "parameters", "; choose others with names=")
    return canvas.finish(figure, title, note, cap)


def _arviz_canvas(data: Any, figure: Figure, axes: list[Axes], colours: list[str]) -> Any:
    """Our own axes, one for each variable, as ArviZ takes them. It would otherwise use pyplot."""
    import xarray as xr
    from arviz_plots import PlotCollection

    plots = {name: np.array(each, dtype=object) for name, each in zip(data, axes, strict=True)}
    parts = {"/": xr.Dataset({"figure": np.array(figure, dtype=object)}), "plot": xr.Dataset(plots)}
    tree, by_chain = xr.DataTree.from_dict(parts), {"color": ["chain"], "overlay": ["chain"]}
    return PlotCollection(data, tree, aes=by_chain, backend="matplotlib", color=colours)


def plot_loss(fit: Fit) -> Figure:
    if (history := fit.posterior.history) is None:
        raise Unsupported("no optimiser ran")
    figure, (axes,) = canvas.panels(1, 2.8)
    marker = "o" if len(history) <= 40 else ""
    axes.plot(np.arange(1, len(history) + 1), history, color=canvas.BLUE, marker=marker)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.set(xlabel="Iteration", ylabel="Loss")
    loss = "the misclassified rows' total distance from the plane, in standard units"
    if fit.model.probabilistic:
        loss = f"minus the log {'likelihood' if fit.is_mle else 'posterior'}, up to a constant"
    return canvas.finish(
        figure, "Loss at each iteration", f"Engine: {fit.posterior.engine}. The loss is {loss}."
    )
