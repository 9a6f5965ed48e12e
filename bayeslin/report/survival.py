"""The model's survival curves, over those that the rows give with no model."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from bayeslin.analysis.censoring import turnbull
from bayeslin.analysis.follow_up import FollowUp, followed_rows, log_risks
from bayeslin.analysis.labels import wording
from bayeslin.analysis.predictive_check import some_draws
from bayeslin.analysis.subsample import raw_predictors, repeated
from bayeslin.data.design import ENTRY, Design
from bayeslin.data.schema import plain
from bayeslin.errors import Unsupported
from bayeslin.fit import Fit
from bayeslin.posterior import Params
from bayeslin.prediction.blocks import equal_tails
from bayeslin.prediction.horizons import Horizon
from bayeslin.prediction.step_curves import StepCurve
from bayeslin.prediction.survival import speaks_of_time, survival_model
from bayeslin.regression.censoring import intervals, log_survival
from bayeslin.regression.step_baseline import has_step_baseline
from bayeslin.report import canvas
from bayeslin.report.canvas import COLOURS
from bayeslin.report.material import positions, value_text

_AVERAGED_ROWS, _TURNBULL_ROWS, _DRAWS, _TIMES = 300, 20_000, 400, 100
_MOST_LEVELS, _MOST_MARKS = 6, 300
_LINE = 0.2  # inches, for each group's numbers at risk


def plot_survival(fit: Fit, by: str | None = None, prob: float = 0.95) -> Figure:
    sample, model = followed_rows(fit), survival_model(fit)
    words = wording(model)
    rows, every = sample.rows, {"All": np.arange(len(sample.rows))}
    if by is not None:
        positions([by], list(model.encoding.variables), "predictor")
        every = _groups(fit, raw_predictors(fit, rows, sample.positions)[by])
    groups = dict([*every.items()][: len(COLOURS)])
    try:
        followed = FollowUp.of(fit, rows)
    except Unsupported:  # some rows are left- or interval-censored
        followed = None
    after, upper = intervals(model, rows)
    seen = np.where(np.isinf(upper), after, upper)
    start = min(0, seen.min(), after[np.isfinite(after)].min(initial=0))
    if ENTRY in rows.extras:
        start = rows.extras[ENTRY].min()

    table = 0.45 + _LINE * len(groups) if followed else 0
    figure, axes = canvas.panels(2 if table else 1, (3.4 + table) / (2 if table else 1))
    # Rows that enter late, or whose stratum ends early, speak only for their own time at risk.
    among = followed if ENTRY in rows.extras or model.encoding.strata else None
    curves, risks = _Curves(fit, rows, among, start, prob), log_risks(fit, rows)
    for at, colour in zip(groups.values(), COLOURS, strict=False):
        if followed:
            times, shares = followed[at].kaplan_meier()
        else:
            times, shares = turnbull(
                *(e[_spread(rows, at, _TURNBULL_ROWS)] for e in (after, upper))
            )
        last, times, shares = seen[at].max(), np.r_[start, times], np.r_[1, shares]
        axes[0].step(np.r_[times, last], np.r_[shares, shares[-1]], where="post", c=colour, lw=1)
        marks = np.unique(after[at][np.isinf(upper[at])])
        if ENTRY in rows.extras:  # a row that another continues was not lost
            marks = np.setdiff1d(marks, rows.extras[ENTRY])
        marks = marks[:: len(marks) // _MOST_MARKS + 1]
        axes[0].plot(marks, shares[np.searchsorted(times, marks, "right") - 1], "|", c=colour, ms=5)
        curves.draw(axes[0], at[np.lexsort([seen[at], risks[at]])], last, colour)
    low, high = axes[0].get_ylim()
    axes[0].set_ylim(max(low, -0.02), min(high, 1.02))
    axes[0].set_ylabel("Survival" if model.speaks_of_time else "Share of rows above")
    axes[0].set_xlabel(canvas.label(words.outcome, 60))
    if followed:
        axes[1].get_gridspec().set_height_ratios([3.0, table - 0.3])  # type: ignore[union-attr]
        _numbers_at_risk(fit, axes, {name: followed[at] for name, at in groups.items()}, start)
    estimate = "Kaplan–Meier" if followed else "Turnbull"
    if by is not None:
        canvas.colour_legend(figure, list(groups), COLOURS, words.variable(by))
    else:
        keys = [Line2D([], [], color=COLOURS[0], linewidth=width) for width in (1, 2.5)]
        canvas.legend(figure, keys, [estimate, "Model"])
    title = "Survival" if model.speaks_of_time else f"Distribution of {words.outcome}"
    band = f", with {canvas.percent(prob)} intervals" * fit.has_spread
    return canvas.finish(
        figure,
        title + (f", by {words.variable(by)}" if by else ""),
        f"Thin steps are the {estimate} estimate, and ticks are "
        "right-censored rows. Thick lines are the model's, averaged over the same rows"
        f"{' while they are at risk' * bool(among)}{band}.",
        canvas.capped(len(groups), len(every), "levels"),
        "" if sample.is_all else f"Based on {sample.note}.",
    )


def plot_survival_by_arm(fit: Fit) -> Figure:
    """By the first predictor that has few levels, which in a trial is usually the treatment."""
    if fit.table is None:
        return plot_survival(fit)
    few = (name for name in fit.model.encoding.variables if 1 < fit.table[name].nunique() <= 4)
    return plot_survival(fit, next(few, None))


def _groups(fit: Fit, column: pd.Series) -> dict[str, np.ndarray]:
    """The rows at each level, or in each third of them if the column has many numbers."""
    values = column.reset_index(drop=True)
    variable = fit.model.encoding.variables[str(column.name)]
    if variable.kind != "number" or values.nunique() <= _MOST_LEVELS:
        by_level = values.groupby(values, observed=True).indices
        rank = {level: at for at, level in enumerate(variable.values or sorted(by_level))}
        order = sorted(by_level, key=lambda level: rank.get(plain(level), len(rank)))
        return {value_text(level): by_level[level] for level in order}
    thirds = pd.Series(values.rank(pct=True) * 3).clip(upper=2.5).astype(int)
    return {
        f"{value_text(values[at].min())} to {value_text(values[at].max())}": at
        for _, at in sorted(values.groupby(thirds).indices.items())
    }


def _spread(rows: Design, at: np.ndarray, most: int) -> np.ndarray:
    """Some of these positions, evenly spread by weight, so that each counts once."""
    ends = rows.frequencies[at].cumsum()
    count = min(max(round(ends[-1]), len(at)), most)
    return at[np.searchsorted(ends, (np.arange(count) + 0.5) * ends[-1] / count)]


@dataclass(frozen=True)
class _Curves:
    fit: Fit
    rows: Design
    among: FollowUp | None  # if given, each stretch of time averages over the rows then at risk
    start: float
    prob: float

    def draw(self, axes: Axes, by_risk: np.ndarray, last: float, colour: str) -> None:
        """Rows that are evenly spread in risk give the average of them all."""
        fit, steps = self.fit, has_step_baseline(self.fit.model)
        grid, params = np.linspace(self.start, last, _TIMES), some_draws(fit, _DRAWS)
        if steps:
            events = fit.step_baseline.times
            events = np.unique(events[(self.start <= events) & (events <= last)])
            grid = np.r_[self.start, events, last] if len(events) < 3 * _TIMES else grid
            grid[0] = np.nextafter(self.start, -np.inf)  # before any event at the very start
            params = StepCurve.at(fit, grid).with_noise(params) if fit.has_spread else params
        draws = self._average(params, by_risk, grid)
        lower, upper = equal_tails(draws, self.prob).T
        axes.fill_between(grid, lower, upper, fc=colour, alpha=0.15, step="post" if steps else None)
        if fit.posterior.is_point:
            draws = self._average(fit.point, by_risk, grid)
        axes.plot(grid, draws.mean(axis=0), c=colour, lw=2, ds="steps-post" if steps else "default")

    def _average(self, params: Params, by_risk: np.ndarray, grid: np.ndarray) -> np.ndarray:
        """(draws, times)"""
        fit, bare = self.fit, replace(self.rows, y=None)
        steps = StepCurve.at(fit, grid) if has_step_baseline(fit.model) else None
        if self.among is None:
            curve = steps or Horizon(grid, False).curve(fit)
            chosen = _spread(bare, by_risk, _AVERAGED_ROWS)
            parts = np.array_split(chosen, -(-len(chosen) // 20))
            totals = [curve(params, repeated(bare, at)).sum(axis=2) for at in parts]
            return np.sum(totals, axis=0) / len(chosen)
        among, strata, bare = self.among, self.among.strata, replace(bare, extras={})
        logs = None if steps is None else steps.log_hazards(params)
        survival = [np.ones(len(next(iter(params.values()))))]
        for step in range(1, len(grid)):
            time = grid[step] if steps else grid[step - 1 : step + 1].mean()
            at = by_risk[(among.entry[by_risk] < time) & (time <= among.stop[by_risk])]
            if not len(at):
                survival.append(survival[-1])
                continue
            some = repeated(bare, at := _spread(bare, at, _AVERAGED_ROWS))
            if logs is None:
                before, now = log_survival(
                    fit.regression, params, some, grid[step - 1 : step + 1]
                ).T
                kept = np.exp(now - before).T
            else:
                eta = fit.regression.linear_predictor(params, some)
                before, now = (np.exp(eta + logs[:, strata[at], k]) for k in (step - 1, step))
                kept = np.exp(before - now)
            survival.append(survival[-1] * kept.mean(axis=1))
        return np.column_stack(survival)


def _numbers_at_risk(fit: Fit, axes: list[Axes], groups: dict[str, FollowUp], start: float) -> None:
    curves, table = axes
    last = max(each.stop.max() for each in groups.values())
    ticks = np.array(MaxNLocator(7, steps=[1, 2, 2.5, 5, 10]).tick_values(start, last))
    ticks = ticks[(start <= ticks) & (ticks <= last)]
    curves.set_xticks(ticks)
    # Those who enter at the very start count there.
    times = np.where(ticks == start, np.nextafter(start, np.inf), ticks)
    for line, (followed, colour) in enumerate(zip(groups.values(), COLOURS, strict=False)):
        counts = followed.at_risk(times if np.isfinite(followed.entry).all() else ticks)
        for tick, count in zip(ticks, counts, strict=True):
            table.text(tick, line, f"{count:z,.0f}", c=colour, size=9, ha="center", va="center")
    table.set(xlim=curves.get_xlim(), ylim=(len(groups) - 0.5, -0.5), xticks=[])
    table.set_yticks(range(len(groups)), [canvas.label(name[:18]) for name in groups])
    table.tick_params(length=0, pad=12)
    table.spines[:].set_visible(False)
    counted = "Number at risk" if speaks_of_time(fit) else "Rows at or above"
    table.set_title(counted + ", weighted" * fit.is_design_based, loc="left", size=9)
