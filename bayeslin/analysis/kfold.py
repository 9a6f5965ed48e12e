"""Cross-validation by refitting, which leaves out units, whole groups or later times."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from bayeslin import progress
from bayeslin.analysis.scoring import log_predictive, total, total_of_groups
from bayeslin.analysis.subsample import scored, unit_count, unit_labels
from bayeslin.data.clusters import times_of
from bayeslin.data.design import STRATA, Block, Design
from bayeslin.data.events import Events
from bayeslin.data.schema import BlockSchema
from bayeslin.data.variables.columns import Column
from bayeslin.decision import Decision
from bayeslin.errors import (
    BayeslinError,
    ConvergenceWarning,
    DataError,
    OptionError,
    Unsupported,
    prefaced,
    suggestion,
    warn,
)
from bayeslin.fit import Fit
from bayeslin.streams import stream


@dataclass(frozen=True)
class Folds:
    """A split of the training rows' units, which depends on the data alone."""

    count: int
    rows: Design
    assigned: np.ndarray | None  # each unit's fold, unless units stand for several observations
    groups: np.ndarray | None = None  # each unit's group, if whole groups are left out
    classes: np.ndarray | None = None  # each unit's class, if its observations are dealt out
    of_rows: np.ndarray | None = None  # each row's fold, if the units are events of whole groups
    is_forward: bool = False  # a fold is predicted from the earlier ones, and from those in -1

    @classmethod
    def of(cls, fits: Iterable[Fit], count: object, by: Any, time: Any = None) -> Folds:
        """For fits of the same rows. `by` or `time` may be a column of any of them."""
        if isinstance(count, bool) or not isinstance(count, Integral) or int(count) < 2:
            raise OptionError(f"folds={count!r} is not valid. Use a whole number, 2 or more.")
        first, *others = fits
        rows, rng = scored(first, first.rows.in_memory()), stream(0)
        unit_count(first)
        units, weights = rows.units, rows.unit_weights
        if time is not None:
            if by is not None:
                raise OptionError("by= and time= are two ways to make the folds. Pass one.")
            if first.model.encoding.recipe.conditional:
                raise Unsupported("time= would split the rows that its likelihood compares")
            folds = _stretches(_column([first, *others], "time", time, len(rows)), int(count))
            return cls(int(folds.max()) + 1, rows, folds, folds, is_forward=True)
        for fit in (first, *others) if by is None else ():
            warn_if_flattered(fit, "A random fold")
        if by is not None and isinstance(rows, Events):
            codes = _group_codes([first, *others], by, len(rows.among))
            size = min(int(count), int(codes.max()) + 1)
            folds = rng.permutation(codes.max() + 1)[codes] % size
            return cls(size, rows, folds[rows.places], codes[rows.places], of_rows=folds)
        if by is not None:
            by_row = _group_codes([first, *others], by, len(rows))
            if (units.spread(groups := units.first(by_row)) != by_row).any():
                raise DataError("by= splits a stratum. Give all its rows the same group.")
            size = min(int(count), int(groups.max()) + 1)
            return cls(size, rows, rng.permutation(groups.max() + 1)[groups] % size, groups)
        # Every fold gets its share of each class, so that it trains on a rare one too.
        classes = (
            pd.factorize(rows.response)[0] if first.is_classifier else np.zeros(len(units), int)
        )
        if weights.max() > 1 and not first.is_design_based:
            return cls(int(min(int(count), np.ceil(weights).sum())), rows, None, None, classes)
        order, size = rng.permutation(len(units)), min(int(count), len(units))
        order = order[np.argsort(classes[order], kind="stable")]
        # Under sampling weights a row is one draw, whatever its weight.
        singly = np.arange(len(units)) if first.is_design_based else None
        return cls(size, rows, np.argsort(order) % size, singly)

    def held_out(self) -> Iterator[np.ndarray]:
        """For each fold, the weight that it takes from each unit."""
        if self.classes is not None:
            return _dealt(self.rows.unit_weights, self.classes, self.count)
        return (self.rows.unit_weights * (self.assigned == fold) for fold in range(self.count))

    def scores(self, fit: Fit, nodes: int = 0) -> np.ndarray:
        """Of each unit, by the refits that leave it out."""
        if self.is_forward:
            return refitted_scores(fit, self.held_out(), nodes, self.assigned)
        if self.of_rows is None:
            return refitted_scores(fit, self.held_out(), nodes)
        return _within_folds(fit, self.of_rows)

    def total(self, values: np.ndarray) -> tuple[float, float]:
        """The sum over the rows and its standard error, for which a group is one observation."""
        weights = self.rows.unit_weights
        if self.groups is None:
            return total(values, weights, weights.sum())[:2]
        at = self.is_scored
        return total_of_groups(values[at], weights[at], self.groups[at])

    @property
    def is_scored(self) -> np.ndarray:
        return np.full(len(self.rows.units), True) if self.groups is None else self.groups >= 0


def warn_if_flattered(fit: Fit, what: str) -> None:
    """`what` leaves rows out from among their neighbours in time."""
    if series := fit.model.encoding.series:
        time = fit.model.encoding.parsed.series[0].time
        warn(
            f"To judge forecasts, pass time={time!r} to kfold() or bl.compare(). {what} flatters a "
            f"model of time: under {series[0].label}, each row is predicted with the help of its "
            "neighbours, which a forecast of several steps lacks."
        )


def _stretches(times: pd.Series, count: int) -> np.ndarray:
    """The earlier half of the distinct times is in -1, and the rest are cut into even folds."""
    if (column := Column(str(times.name or "time="), times)).missing.any():
        raise DataError("time= is missing for some rows. Give each a time, under its own index.")
    distinct, ranks = np.unique_inverse(times_of(column))
    if (later := len(distinct) // 2) < 2:
        raise DataError(f"time= has {len(distinct)} distinct values, and needs at least 4.")
    return ((ranks - len(distinct) + later) * min(count, later) // later).clip(min=-1)


def _dealt(weights: np.ndarray, classes: np.ndarray, folds: int) -> Iterator[np.ndarray]:
    """Observations go to folds at random, as they would if each had a row of its own.

    An even share of every row would make each fold a small copy of the rows that it is fitted on.
    """
    rng, (whole, part) = stream(0), np.divmod(weights, 1)
    left = np.column_stack([whole, part > 0]).astype(np.int64)  # a fraction is one observation
    members = [np.flatnonzero(classes == each) for each in range(classes.max() + 1)]
    ends = np.cumsum([0, *(left[at].sum() for at in members)])
    for fold in range(folds):
        taken = np.zeros_like(left)
        for at, size in zip(members, np.diff((ends + fold) // folds), strict=True):
            taken[at] = rng.multivariate_hypergeometric(left[at].ravel(), size).reshape(-1, 2)
        left -= taken
        yield taken[:, 0] + taken[:, 1] * part


def _column(fits: list[Fit], option: str, by: Any, count: int) -> pd.Series:
    if isinstance(by, str):
        columns = {
            name: fit.table[name] for fit in fits if fit.table is not None for name in fit.table
        }
        if by not in columns:
            raise OptionError(
                f"{option}={by!r} is not a column of the formula.{suggestion(by, columns)} For any "
                f"other column pass its values, as in {option}=data[{by!r}]."
            )
        by = columns[by]
    elif isinstance(by, pd.Series) and by.index.is_unique and fits[0].index is not None:
        by = by.reindex(fits[0].index)  # without the rows that the fit dropped
    if np.ndim(by) != 1 or len(by) != count:
        raise OptionError(
            f"{option}= must name one column, or give one label for each of the {count:,} rows "
            "fitted."
        )
    return pd.Series(by)


def _group_codes(fits: list[Fit], by: Any, count: int) -> np.ndarray:
    codes = pd.factorize(_column(fits, "by", by, count))[0]
    if codes.min() < 0:
        raise DataError("by= is missing for some rows. Give each a group, under its own index.")
    if codes.max() == 0:
        raise DataError("by= has only one group, so leaving it out leaves no rows.")
    return codes


def refitted_scores(
    fit: Fit, held_out: Iterable[np.ndarray], nodes: int = 0, order: np.ndarray | None = None
) -> np.ndarray:
    """Each unit's mean log predictive density under the refits that leave it out; else NaN.

    Each of `held_out` gives the weight that one refit takes from each unit. If the units have an
    `order`, it also lacks all that come later than those.
    """
    fit.model.require_likelihood()
    rows = scored(fit, fit.rows.in_memory())
    sums, taken, unconverged = np.zeros(len(rows.units)), np.zeros(len(rows.units)), list[str]()
    for number, held in enumerate(held_out, 1):
        progress.stage(f"Refit {number:,}")
        kept = rows.frequencies - rows.units.spread(held)
        refit = reweighted(
            fit, rows, kept if order is None else kept * (order < order[held > 0][0])
        )
        left_out = with_new_groups(refit, rows.take_units(at := np.flatnonzero(held)))
        sums[at] += held[at] * log_predictive(refit, left_out, nodes)
        taken += held
        unconverged += refit.posterior.convergence_warnings[:1]
    _warn_of(unconverged)
    return sums / np.where(taken > 0, taken, np.nan)


def _within_folds(fit: Fit, folds: np.ndarray) -> np.ndarray:
    """Each event's score among its own fold's rows, as if they were a study of their own.

    Among the training rows it would be flattered, since the refit has seen who of them survived.
    """
    fit.model.require_likelihood()
    rows, unconverged = fit.rows.in_memory(), list[str]()
    scores, is_event = np.zeros(len(rows)), ~rows.censored
    for number, fold in enumerate(np.unique(folds[is_event]), 1):
        progress.stage(f"Refit {number:,}")
        refit = reweighted(fit, rows, rows.frequencies * (folds != fold))
        left_out = with_new_groups(refit, rows.take_rows(folds == fold))
        scores[is_event & (folds == fold)] = log_predictive(refit, Events.of(left_out))
        unconverged += refit.posterior.convergence_warnings[:1]
    _warn_of(unconverged)
    return scores[is_event]


def _warn_of(unconverged: list[str]) -> None:
    if unconverged:
        warn(prefaced(unconverged[0], f"In {len(unconverged):,} of the refits"), ConvergenceWarning)


def with_new_groups(refit: Fit, rows: Design) -> Design:
    """A group that lost all its rows is a new one. A point estimate would take it as average."""

    def moved(schema: BlockSchema, block: Block, trained: Block) -> Block:
        if not schema.is_random or block.codes is None or trained.codes is None:
            return block
        lost = np.isin(codes := block.codes, trained.codes, invert=True)
        if timing := schema.timing:
            block = replace(block, places=np.column_stack([timing.series, timing.times])[codes])
        return replace(block, codes=codes + lost * len(schema.levels))

    schemas, trained = refit.model.encoding.blocks, refit.rows.in_memory().blocks
    return replace(rows, blocks=tuple(map(moved, schemas, rows.blocks, trained)))


def reweighted(fit: Fit, rows: Design, weights: np.ndarray, method: str | None = None) -> Fit:
    """A refit of its own `rows`, with some of their weight taken away."""
    fit.posterior.require_our_priors()
    if isinstance(rows, Events):
        kept = rows.thinned_to(weights)
    else:
        kept = replace(rows, weights=None if rows.weights is None else weights)
        kept = kept.take_rows(np.flatnonzero(weights > 0))
    try:
        return fit.redone(kept, fit.model.encoding, method)
    except BayeslinError as error:
        raise type(error)(f"A refit on {len(kept):,} of the rows failed. {error}") from None


def _apart(events: Design, folds: np.ndarray) -> Events:
    """With each fold a stratum of its own."""
    assert isinstance(events, Events)
    rows = events.among
    strata = rows.extras[STRATA] * (folds.max() + 1) + folds
    return Events.of(replace(rows, extras={**rows.extras, STRATA: strata}))


def kfold(fit: Fit, count: object, by: Any, time: Any = None) -> Any:
    """ArviZ's `ELPDData`."""
    import xarray as xr
    from arviz_stats import ELPDDataLOOKFold

    folds = Folds.of([fit], count, by, time)
    scores, rows = folds.scores(fit), folds.rows
    elpd, se = folds.total(scores)
    fitted = rows if folds.of_rows is None else _apart(rows, folds.of_rows)
    optimism = log_predictive(replace(fit, decision=Decision()), fitted) - scores
    at = np.flatnonzero(folds.is_scored)
    coords = {rows.units.noun: unit_labels(fit, at)}
    return ELPDDataLOOKFold(
        elpd=elpd,
        se=se,
        p=folds.total(optimism)[0],
        n_samples=fit.posterior.size,
        n_data_points=round(rows.unit_weights[at].sum()),
        scale="log",
        warning=False,
        good_k=None,  # type: ignore[arg-type]  # as ArviZ documents it
        elpd_i=xr.DataArray(scores[at], coords, name="elpd_i"),
        p_kfold_i=xr.DataArray(optimism[at], coords, name="p_kfold_i"),
        n_folds=folds.count,
    )
