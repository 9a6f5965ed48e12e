"""What plots are drawn from: bounded samples of the rows and draws, and the names asked for."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayeslin.analysis.labels import Label, wording
from bayeslin.analysis.predictive_check import some_draws
from bayeslin.analysis.subsample import raw_predictors, repeated, sample_rows
from bayeslin.data.design import STRATA, Design
from bayeslin.errors import OptionError, listing, suggestion
from bayeslin.fit import Fit
from bayeslin.limits import require_memory
from bayeslin.posterior import count_draws
from bayeslin.prediction.groups import factors_asked_about, only_grouping, with_groups
from bayeslin.report.text import printable
from bayeslin.streams import stream

type Names = str | Sequence[str] | None


def positions(names: Names, known: Sequence[str], what: str) -> list[int]:
    """Where each name stands among the known ones. None stands for all of them."""
    if names is None:
        return list(range(len(known)))
    wanted = list(names) if np.iterable(names) and not isinstance(names, str) else [names]
    if not wanted:
        raise OptionError(f"names= is empty. Name at least one {what}, or leave it out.")
    where = {name: position for position, name in enumerate(known)}
    for name in wanted:
        if not isinstance(name, str) or name not in where:
            raise OptionError(
                f"{name!r} is not a {what} of this model, which has {listing(known)}."
                + suggestion(name, known)
            )
    return [where[str(name)] for name in dict.fromkeys(wanted)]


def label_positions(names: Names, labels: Mapping[str, Label]) -> list[int]:
    """A name is the summary's label, the one that is shown, or a term's. Folded ones come last."""
    if names is None:
        folded = [bool(each.fold()) for each in labels.values()]
        return sorted(range(len(labels)), key=folded.__getitem__)

    def meant(name: Any) -> list[Any]:
        if not isinstance(name, str) or name in labels:
            return [name]
        found = [raw for raw, each in labels.items() if name in (each.text, *each.term_names)]
        return found or [name]

    wanted = list(names) if np.iterable(names) and not isinstance(names, str) else [names]
    return positions([raw for name in wanted for raw in meant(name)], list(labels), "parameter")


def with_few_draws(fit: Fit, most: int) -> Fit:
    """The fit on some of its draws. A point estimate stays as it is."""
    if fit.posterior.size <= most:
        return fit
    draws = some_draws(fit, most)
    return replace(
        fit, posterior=replace(fit.posterior, draws=draws, shape=(1, count_draws(draws)))
    )


class Sample:
    """At most `most` unweighted rows, in which a row of weight 2 counts twice."""

    def __init__(self, fit: Fit, most: int) -> None:
        self.fit, self.encoding, self.words = fit, fit.model.encoding, wording(fit.model)
        if isinstance(fit.rows, Design):  # plots take rows one by one, whatever their strata
            extras = {name: each for name, each in fit.rows.extras.items() if name != STRATA}
            fit = replace(fit, rows=replace(fit.rows, extras=extras))
        pool = sample_rows(fit, 10 * most)
        rows = pool.rows
        order = stream(0).permutation(len(rows))
        ends = np.cumsum(rows.frequencies[order])
        total = max(round(ends[-1]), 2)
        size = min(total, most)
        chosen = order[np.searchsorted(ends, (np.arange(size) + 0.5) * ends[-1] / size)]
        self.rows, self._chosen = repeated(rows, chosen), pool.positions[chosen]
        whole = pool.is_all and size == total
        self.note = "" if whole else f"Based on {size:,} rows chosen at random."

    @cached_property
    def table(self) -> pd.DataFrame:
        return raw_predictors(self.fit, self.rows, self._chosen)

    def numbers(self, name: str) -> np.ndarray:
        return self.table[name].to_numpy(dtype=float)

    def axis(self, name: str, points: int) -> Axis:
        """The values over which to vary a predictor."""
        if values := self.encoding.variables[name].values:
            return Axis(list(values), discrete=True)
        seen = np.unique(self.numbers(name))
        if len(seen) <= 2:
            return Axis(seen.tolist(), discrete=True)
        grid = np.linspace(seen[0], seen[-1], points)
        recipe = self.encoding.recipe
        whole = any(recipe.extras[extra] == name for extra in recipe.counts)
        return Axis((np.unique(grid.round()) if whole else grid).tolist(), discrete=False)

    @cached_property
    def _typical(self) -> dict[str, Any]:
        """Medians of numbers and the commonest of other values, all of them values that occur."""
        times = (term.time for term in self.encoding.parsed.series) if self.encoding.series else ()
        dates = {t: self.table[t].iloc[0] for t in times if t in only_grouping(self.encoding)}
        typical = {
            name: np.quantile(self.numbers(name), 0.5, method="lower")
            if variable.kind == "number"
            else self.table[name].value_counts().idxmax()
            for name, variable in self.encoding.variables.items()
            if name not in dates
        } | dates
        if not self.encoding.absorbed:
            return typical
        # Levels that never occur together may have no effect, so one row gives them all.
        names = list({name: 0 for each in self.encoding.parsed.absorbed for name in each.columns})
        likeness = sum((self.table[name] == typical[name]).to_numpy(int) for name in names)
        return typical | {name: self.table[name].iloc[np.argmax(likeness)] for name in names}

    def varying(self, changes: dict[str, Any], groups: str = "zero") -> Design:
        """Rows with these columns, and every other predictor at its typical value.

        `groups` says which effects a grouping factor gets, unless it is itself being varied.
        """
        count = max(np.size(values) for values in changes.values())
        require_memory(3 * count * len(self.encoding.columns), "This plot's grid", "Use summary().")
        frame = pd.DataFrame(self._typical | changes, index=range(count))
        if self.encoding.formula is not None:
            own = factors_asked_about(self.encoding, changes)
            return with_groups(self.encoding, self.encoding.encode(frame).design, groups, own)
        header = self.encoding.learnt.header
        given = frame.to_numpy(float) if header is None else frame.set_axis(header, axis=1)
        return self.encoding.encode(given).design

    def held(self, varied: Sequence[str]) -> str:
        """The note on the predictors that stay fixed, if any do."""
        typical = self._typical | dict.fromkeys(only_grouping(self.encoding), "typical")
        rest = [
            f"{self.words.variable(name)}\N{NO-BREAK SPACE}=\N{NO-BREAK SPACE}{value_text(value)}"
            for name, value in typical.items()
            if name not in varied
        ]
        more = f" and {len(rest) - 6:,} more at typical values" if len(rest) > 6 else ""
        return f"Held fixed: {', '.join(rest[:6])}{more}." if rest else ""


@dataclass(frozen=True)
class Axis:
    values: list[Any]
    discrete: bool


def value_text(value: object) -> str:
    if not isinstance(value, float):
        return printable(value)
    return f"{value:.0f}" if 1000 <= abs(value) < 1e9 else f"{value:.4g}"


def class_names(fit: Fit) -> list[str]:
    classes = fit.model.encoding.classes
    assert classes is not None
    return [printable(name) for name in classes.tolist()]
