"""Plots along time: a series with its forecast, and the residuals' autocorrelation."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.dates import ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator
from scipy.special import ndtri

from bayeslin.analysis.labels import wording
from bayeslin.analysis.residuals import residuals
from bayeslin.data.clusters import times_of
from bayeslin.data.design import Design
from bayeslin.data.formulas.groups import level_labels
from bayeslin.data.formulas.structure import SeriesTerm
from bayeslin.data.time_column import find_time
from bayeslin.data.variables.columns import Column, require_frame
from bayeslin.errors import OptionError, Unsupported
from bayeslin.fit import Fit
from bayeslin.prediction import numbers
from bayeslin.prediction.groups import grouping_columns, with_groups
from bayeslin.report import canvas
from bayeslin.report.canvas import BLUE, GREY, ORANGE
from bayeslin.report.material import Names, positions, with_few_draws

_MOST_SERIES, _MOST_TIMES = 6, 500
_SHARE_AHEAD, _LEAST_AHEAD = 0.2, 3
_MOST_LAGS, _LEAST_PAIRS = 30, 5


def plot_series(fit: Fit, names: Names = None, prob: float = 0.95, data: Any = None) -> Figure:
    """`names` are of series, and `data` holds rows to forecast."""
    encoding, fit = fit.model.encoding, with_few_draws(fit, 2000)
    term, rows, table = encoding.parsed.series[0], fit.rows.in_memory(), _table(fit)
    keys, words = encoding.learnt.groups[term.label], wording(fit.model)
    known = [str(each) for each in level_labels(keys)] if term.group else [encoding.response]
    wanted, (series, times) = positions(names, known, "series"), _places(fit, rows)
    shown, notes = wanted[:_MOST_SERIES], list[str]()
    pasts = [np.flatnonzero(series == each) for each in shown]
    pasts = [at[np.argsort(times[at], kind="stable")][-_MOST_TIMES:] for at in pasts]
    if data is None:
        parts = [_continued(fit, term, table.iloc[at]) for at in pasts]
        data = None if any(each is None for each in parts) else pd.concat(parts)
        notes += ["For a forecast, pass later rows as data=."] * (data is None)
    if data is not None:
        encoded = encoding.encode(data)
        later, data = encoded.design, require_frame(data)[encoded.complete]
        later_series, later_times = _places(fit, later)

    figure, panels = canvas.panels(
        len(shown), 3.2 if len(shown) == 1 else 1.9, 1 + (len(shown) > 2)
    )
    for axes, code, at in zip(panels, shown, pasts, strict=True):
        x, size = _axis(table[term.time].iloc[at]), 3 if len(at) < 200 else 1.5
        axes.plot(x, rows.response[at], "o", color=GREY, markersize=size)
        axes.plot(x, numbers.estimate(fit, rows[at]), color=BLUE, linewidth=1.2)
        if data is not None and len(own := np.flatnonzero(later_series == code)):
            own = own[np.argsort(later_times[own], kind="stable")]
            _draw_forecast(axes, fit, _axis(data[term.time].iloc[own]), later[own], prob)
        if x.dtype.kind == "M":
            axes.xaxis.set_major_formatter(ConciseDateFormatter(axes.xaxis.get_major_locator()))
        axes.set(
            xlabel=canvas.label(words.variable(term.time)), ylabel=canvas.label(words.outcome, 22)
        )
        axes.set_title(canvas.label(known[code]) if term.group else "", fontsize=9)

    is_noise = fit.regression.noise is not None
    entries = {
        "Observed": Line2D([], [], color=GREY, marker="o", markersize=3, linestyle=""),
        "Given the earlier times" if is_noise else "Fitted mean": Line2D([], [], color=BLUE),
    }
    if data is not None:
        entries["Forecast"] = Line2D([], [], color=ORANGE)
        notes += [f"The band is the {canvas.percent(prob)} interval for a new observation."]
    canvas.legend(figure, list(entries.values()), list(entries))
    notes += [canvas.capped(len(shown), len(wanted), "series", "; choose others with names=")]
    if any(len(at) < (series == code).sum() for code, at in zip(shown, pasts, strict=True)):
        notes += [f"Only the last {_MOST_TIMES} rows of a series are shown."]
    title = f"The series of {words.outcome} over {words.block(encoding.series[0])}"
    return canvas.finish(figure, title + ", with a forecast" * (data is not None), *notes)


def _draw_forecast(axes: Axes, fit: Fit, x: np.ndarray, rows: Design, prob: float) -> None:
    lower, upper = numbers.interval(fit, rows, prob, "observation").T
    if len(rows) == 1:
        axes.vlines(x, lower, upper, color=ORANGE, alpha=0.4, linewidth=3)
    axes.fill_between(x, lower, upper, color=ORANGE, alpha=0.2, linewidth=0)
    axes.plot(x, numbers.estimate(fit, rows), color=ORANGE, marker="o" * (len(rows) == 1))


def _table(fit: Fit) -> pd.DataFrame:
    if fit.table is None:
        raise Unsupported("the fit does not hold its raw rows")
    return fit.table


def _places(fit: Fit, rows: Design) -> tuple[np.ndarray, np.ndarray]:
    """Each row's series, and its time in steps."""
    encoding = fit.model.encoding
    block = rows.blocks[encoding.blocks.index(schema := encoding.series[0])]
    if block.places is not None:
        return block.places[:, 0].astype(int), block.places[:, 1]
    assert schema.timing is not None
    return schema.timing.series[block.codes], schema.timing.times[block.codes]


def _axis(times: pd.Series) -> np.ndarray:
    column = Column(str(times.name), times)
    if column.content in ("number", "boolean") or times.dtype.kind == "m":
        return times_of(column)
    if column.categorical and times.cat.ordered and column.content == "text":
        return times.astype(str).to_numpy()
    return pd.to_datetime(times_of(column), unit="s").to_numpy()


def _continued(fit: Fit, term: SeriesTerm, past: pd.DataFrame) -> pd.DataFrame | None:
    """Rows for the next steps of one series, if only its time changes from row to row."""
    encoding = fit.model.encoding
    state, others = encoding.learnt.states[term.label], set(encoding.variables) - {term.time}
    is_factor = any(
        term.time in each.columns and each.key in encoding.learnt.levels
        for each in encoding.parsed.factors
    )
    if is_factor or state["clock"] == "level" or (past[list(others)].nunique() > 1).any():
        return None
    steps = np.arange(1, max(int(_SHARE_AHEAD * past[term.time].nunique()), _LEAST_AHEAD) + 1)
    last, steps = _axis(past[term.time])[-1], steps * state["step"]
    if state["clock"] == "month":
        lead = pd.Timedelta(seconds=state["lead"])
        times = [pd.Timestamp(last) + lead + pd.DateOffset(months=int(n)) - lead for n in steps]
    elif past[term.time].dtype.kind == "m":
        times = pd.to_timedelta(last + steps, unit="s")
    else:
        times = last + (steps if state["clock"] == "number" else pd.to_timedelta(steps, unit="s"))
    return past.iloc[[-1] * len(steps)].assign(**{term.time: times})


def plot_autocorrelation(fit: Fit, names: Names = None, prob: float = 0.95) -> Figure:
    """Without a series in the formula, `names` is its column of times."""
    encoding, rows = fit.model.encoding, fit.rows.in_memory()
    versions = {"Residuals": rows}
    if encoding.series:
        schema = encoding.series[0]
        if names is not None:
            raise OptionError(f"names= has no meaning here, as {schema.label} gives the times.")
        assert schema.timing is not None
        (series, times), unit = _places(fit, rows), f"steps of {schema.timing.step}"
        others = grouping_columns(encoding).keys() - {schema.label}
        without = with_groups(encoding, rows, "zero", others)
        versions = {"Without the model's series": without, "With it": rows}
    else:
        series, (times, unit) = np.zeros(len(rows), int), _order_of_time(fit, names)

    figure, (axes,) = canvas.panels(1, 3.0)
    colours = [GREY, BLUE][-len(versions) :]
    for place, (some, colour) in enumerate(zip(versions.values(), colours, strict=True)):
        found = residuals(replace(fit, rows=some), "quantile", some, pd.RangeIndex(len(some)))
        lags, correlations, pairs = autocorrelation(found.to_numpy(), series, times)
        x = lags + 0.3 * (place - (len(versions) - 1) / 2)
        axes.vlines(x, 0, correlations, color=colour, linewidth=2.5)
    reach = ndtri((1 + prob) / 2) / np.sqrt(pairs)
    edges = np.column_stack([lags - 0.5, lags + 0.5]).ravel()
    axes.fill_between(edges, -reach.repeat(2), reach.repeat(2), color=BLUE, alpha=0.12, linewidth=0)
    axes.axhline(0, color=GREY, linewidth=0.8)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set(xlabel=canvas.label(f"Lag, in {unit}", 60), ylabel="Autocorrelation")
    if encoding.series:
        canvas.colour_legend(figure, list(versions), colours)
    is_latent = bool(encoding.series) and not fit.regression.noise
    return canvas.finish(
        figure,
        f"Autocorrelation of the residuals of {wording(fit.model).outcome}",
        f"Of quantile residuals. Were they independent, {canvas.percent(prob)} of the bars would "
        "end in the band.",
        "Fitted effects follow their rows, which pulls short lags below zero." * is_latent,
    )


def _order_of_time(fit: Fit, names: Names) -> tuple[np.ndarray, str]:
    """Each row's rank among the distinct times."""
    table, found = fit.table, None
    if names is not None:
        table = _table(fit)
        name = table.columns[positions(names, list(table.columns), "column")[0]]
        found = name, times_of(Column(name, table[name]))
    elif table is not None:
        found = find_time(table, table.index, fit.model.encoding.parsed.response.columns)
    if found is None:
        return np.arange(len(fit.rows.in_memory())), "rows"
    return np.unique_inverse(found[1])[
        1
    ], f"distinct values of {wording(fit.model).variable(found[0])}"


def autocorrelation(
    values: np.ndarray, series: np.ndarray, times: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The lags that enough pairs have, the correlation at each, and the number of those pairs.

    Rows at one step of one series count as their mean.
    """
    first = pd.Series(times).groupby(series).transform("min").to_numpy()
    keys, cells = np.unique_inverse(series + 1j * np.round(times - first))
    means = np.bincount(cells, values) / np.bincount(cells)
    means = (means - means.mean()) / (means.std() or 1)
    longest, found = np.bincount(keys.real.astype(int)).max(), []
    for lag in range(1, int(np.clip(longest // 4, 5, _MOST_LAGS)) + 1):
        later = np.searchsorted(keys, keys + 1j * lag).clip(max=len(keys) - 1)
        if (is_pair := keys[later] == keys + 1j * lag).sum() >= _LEAST_PAIRS:
            found.append((lag, (means * means[later])[is_pair].mean(), is_pair.sum()))
    if not found:
        raise Unsupported("there are too few times")
    lags, correlations, pairs = np.array(found).T
    return lags, correlations.clip(-1, 1), pairs
